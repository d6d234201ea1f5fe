"""Every model resumes bit for bit, and a bad file is an error that says so."""

import copy
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import unstill
from tests.models.contract import FRAMES, create_trained_model, for_each_model, serialize_model
from unstill.models.registry import MODELS


@for_each_model
@pytest.mark.parametrize("count", [0, 45])
def test_saved_pickled_and_copied_models_resume(name, count, tmp_path):
    model = create_trained_model(name, count, fps=10, channels="bgr")
    model.save(tmp_path / "model")
    restored_models = (
        unstill.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
        copy.copy(model),
    )
    expected = model.apply_batch(FRAMES[count:])
    for restored in restored_models:
        assert (restored.apply_batch(FRAMES[count:]) == expected).all()
        assert serialize_model(restored) == serialize_model(model)


def test_models_resume_in_a_new_process(tmp_path):
    models = {name: create_trained_model(name) for name in MODELS}
    for name, model in models.items():
        model.save(tmp_path / f"{name}.npz")
    np.save(tmp_path / "frames.npy", FRAMES[45:])
    script = (
        "import sys, numpy as np, unstill\n"
        "for name in sys.argv[1:]: np.save(name, unstill.load(f'{name}.npz').apply_batch(np.load('frames.npy')))"
    )
    expected = {name: model.apply_batch(FRAMES[45:]) for name, model in models.items()}
    subprocess.run([sys.executable, "-c", script, *MODELS], cwd=tmp_path, check=True)
    for name, masks in expected.items():
        assert (np.load(tmp_path / f"{name}.npy") == masks).all(), name


@pytest.fixture
def saved_path(tmp_path):
    model = unstill.create("mog2")
    model.apply_batch(FRAMES[:5, :3, :5])
    model.save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def test_damage_anywhere_is_reported_or_harmless(saved_path):
    original, expected, random = (
        saved_path.read_bytes(),
        serialize_model(unstill.load(saved_path)),
        np.random.default_rng(0),
    )
    truncated = [original[:length] for length in range(0, len(original), 97)]
    changed = [original[:offset] + random.bytes(2) + original[offset + 2 :] for offset in range(0, len(original), 7)]
    refused = 0
    for content in [*truncated, *changed, b"plain text"]:
        saved_path.write_bytes(content)
        try:
            assert serialize_model(unstill.load(saved_path)) == expected
        except unstill.InputError as error:
            assert saved_path.name in str(error)
            refused += 1
    assert refused > len(truncated) + len(changed) / 2


class _CodeExecutionProbe:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize(
    ("tamper", "cause"),
    [
        (lambda header, arrays, _: header.update(format_version=99), "format 99"),
        (lambda header, arrays, _: header.update(model="os:system"), "no model named"),
        (lambda header, arrays, _: header["parameters"].update(modes=10**9), "modes"),
        (lambda header, arrays, _: header["parameters"].update(modes=6), "damaged"),
        (lambda header, arrays, _: header["parameters"].update(surprise=1), "surprise"),
        (lambda header, arrays, _: header["learned"].update(shape=[30, 50, 3]), "damaged"),
        (lambda header, arrays, _: header["learned"].update(shape=[10**6, 10**6]), "16384"),
        (lambda header, arrays, _: header["learned"].update(shape=[-3, -5, 3]), "side"),
        (lambda header, arrays, _: header["learned"].update(dtype="object"), "object"),
        (lambda header, arrays, _: header["learned"].update(seen=-1), "damaged"),
        (lambda header, arrays, _: arrays.pop("state.weights"), "damaged"),
        (lambda header, arrays, _: arrays.update({"state.counts": arrays["state.counts"] * 1.0}), "float64"),
        (lambda header, arrays, probe: arrays.update({"state.counts": np.array([probe])}), "damaged"),
    ],
)
def test_tampered_file_is_rejected_and_runs_no_code(saved_path, tamper, cause):
    with np.load(saved_path) as file:
        arrays = dict(file)
    header, probe = json.loads(arrays.pop("header").tobytes()), _CodeExecutionProbe(saved_path.with_name("sprung"))
    tamper(header, arrays, probe)
    np.savez(saved_path, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    with pytest.raises(unstill.InputError, match=cause):
        unstill.load(saved_path)
    assert not probe.path.exists()


def test_array_that_claims_a_huge_shape_is_rejected(saved_path):
    with zipfile.ZipFile(saved_path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["state.counts.npy"] = members["state.counts.npy"].replace(
        b"(1, 16), }" + b" " * 14, b"(1, 16" + b"0" * 14 + b"), }"
    )
    with zipfile.ZipFile(saved_path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    with pytest.raises(unstill.InputError, match="damaged"):
        unstill.load(saved_path)


def test_missing_file_and_unwritable_path_are_named(saved_path):
    with pytest.raises(unstill.InputError, match=r"absent\.npz"):
        unstill.load(saved_path.with_name("absent.npz"))
    with pytest.raises(unstill.OutputError, match=r"inside\.npz"):
        unstill.load(saved_path).save(saved_path / "inside.npz")


def test_failed_save_leaves_the_old_file(saved_path, monkeypatch):
    def raise_disk_full(file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    before = saved_path.read_bytes()
    monkeypatch.setattr(np, "savez", raise_disk_full)
    with pytest.raises(unstill.OutputError, match="No space"):
        unstill.load(saved_path).save(saved_path)
    assert [path.read_bytes() for path in saved_path.parent.iterdir()] == [before]


def test_state_that_cannot_fit_is_rejected_before_it_is_allocated():
    with pytest.raises(unstill.UsageError, match="MB of memory"):
        unstill.create("lee", modes=255).apply(np.broadcast_to(np.uint8(0), (8192, 8192)))
