"""Threads, forks and processors do not change what a model does."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import unstill
from tests.commands import run_python
from tests.models.contract import FRAMES, apply_sequentially, for_each_model, serialize_model
from tests.synthetic_frames import compute_iou
from unstill.models.registry import MODELS

LARGE = np.tile(FRAMES[33:45:2], (1, 13, 11, 1))  # enough for every model to use its threads


def run_on_large_frames(name):
    model = unstill.create(name)
    return np.concatenate([apply_sequentially(model, LARGE[:3]), model.apply_batch(LARGE[3:])]), model


def compute_large_masks(name):
    return run_on_large_frames(name)[0]


@for_each_model
def test_thread_count_never_changes_a_result(name):
    results = []
    for threads in 1, 3:
        unstill.set_threads(threads)
        masks, model = run_on_large_frames(name)
        results.append((masks.tobytes(), serialize_model(model), model.background().tobytes()))
    assert results[0] == results[1]


def test_sixteen_models_run_in_threads_at_once():
    unstill.set_threads(2)
    names, expected = (list(MODELS) * 2)[-16:], {name: compute_large_masks(name) for name in MODELS}
    with ThreadPoolExecutor(16) as pool:
        for name, masks in zip(names, pool.map(compute_large_masks, names), strict=True):
            assert (masks == expected[name]).all(), name


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@for_each_model
def test_model_in_use_continues_in_a_forked_child(name):
    unstill.set_threads(2)
    _, model = run_on_large_frames(name)
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(apply_sequentially(model, LARGE[:2])), daemon=True)
    child.start()
    assert receiver.poll(60)
    assert (receiver.recv() == apply_sequentially(model, LARGE[:2])).all()
    child.join()


@pytest.mark.slow
def test_generic_processor_gives_the_same_masks(tmp_path):
    script = (
        "import sys, numpy, unstill\n"
        "from tests.models.contract import FRAMES, MODELS\n"
        "numpy.savez(sys.argv[1], **{name: unstill.create(name).apply_batch(FRAMES) for name in MODELS})"
    )
    run_python("-c", script, tmp_path / "masks.npz", NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
    with np.load(tmp_path / "masks.npz") as generic:
        for name in MODELS:
            # Only mog2 promises every label. The others may use a fused multiply-add where there is one.
            agreement = compute_iou(generic[name] == 255, unstill.create(name).apply_batch(FRAMES) == 255)
            assert agreement >= (1 if name == "mog2" else 0.99), name


@pytest.mark.slow
@pytest.mark.parametrize(("name", "parameters"), [("fusion", {}), ("median", {}), ("mog2", {"modes": 2})])
def test_8k_frames_work(name, parameters):
    model, frame = unstill.create(name, **parameters), np.tile(FRAMES[0], (89, 93, 1))[:4320, :7680].copy()
    model.seed(frame)
    frame[3400:4200, 7000:7600] = 235, 60, 20
    mask = model.apply(frame) == 255
    assert mask[3500:4100, 7100:7500].mean() > 0.9
    assert not mask[:3200].any()
