"""The caller decides what every model learns, and with which parameters."""

import numpy as np
import pytest

import unstill
from tests.models.contract import (
    FRAMES,
    apply_sequentially,
    create_trained_model,
    for_each_model,
    for_each_model_except,
    serialize_model,
)
from tests.synthetic_frames import add_noise, compute_iou, draw_block, generate_moving_block_clip, generate_texture
from unstill.models.parameters import get_parameters
from unstill.models.registry import create_from_spec, get_model_class

SCENE = generate_texture(49, 83)
PARKED, UNDER_BLOCK = draw_block(SCENE, 30, 12, 20, 24, colour=(235, 60, 20))


def render_frames(image, count=10):
    random = np.random.default_rng(1)
    return np.stack([add_noise(image, random) for _ in range(count)])


@for_each_model
def test_frozen_model_keeps_a_parked_block_and_changes_nothing(name):
    model, frames = create_trained_model(name, 35), render_frames(PARKED)
    before, first = serialize_model(model), model.apply_batch(frames, learn=False)
    for _ in range(10):
        last = apply_sequentially(model, frames, learn=False)
    assert (last == first).all()
    assert np.mean(last[:, UNDER_BLOCK] == 255) > 0.8
    assert serialize_model(model) == before


@for_each_model
def test_frozen_model_gives_a_frame_the_same_mask_in_any_order(name):
    model, twin, order = (
        create_trained_model(name),
        create_trained_model(name),
        np.random.default_rng(0).permutation(20),
    )
    in_order = model.apply_batch(FRAMES[40:], learn=False)
    assert in_order.any()
    assert (apply_sequentially(model, FRAMES[40:][order], learn=False) == in_order[order]).all()
    assert (model.apply_batch(FRAMES[45:]) == twin.apply_batch(FRAMES[45:])).all()


@for_each_model
def test_model_frozen_from_the_start_finds_nothing_and_learns_nothing(name):
    model = unstill.create(name)
    assert not model.apply_batch(FRAMES[40:], learn=False).any()
    assert (model.apply_batch(FRAMES[30:, 1:]) == unstill.create(name).apply_batch(FRAMES[30:, 1:])).all()


@for_each_model
def test_map_that_allows_everything_is_plain_learning(name):
    masks = unstill.create(name).apply_batch(FRAMES, learn=np.ones(UNDER_BLOCK.shape, bool))
    assert (masks == unstill.create(name).apply_batch(FRAMES)).all()


@for_each_model_except("difference")
def test_block_under_a_no_learn_map_stays_and_leaves_no_ghost_while_the_rest_adapts(name):
    model, frames, outside = create_trained_model(name, 35), render_frames(PARKED), ~UNDER_BLOCK
    for light in np.linspace(0, 12, 100).astype(np.uint8):
        masks = model.apply_batch(frames + light * outside[..., None], learn=outside)
    if name != "hybrid":  # which drops what does not move, whatever its plate shows
        assert np.mean(masks[:, UNDER_BLOCK] == 255) > 0.8
    assert np.mean(masks[:, outside] == 255) < 0.03
    assert np.mean((model.background() - SCENE)[outside]) > 4
    assert np.abs(model.background() - SCENE)[UNDER_BLOCK].mean() < 4
    assert np.mean(model.apply_batch(render_frames(SCENE + 12 * outside[..., None]))[-1, UNDER_BLOCK] == 255) < 0.05


@for_each_model
def test_times_at_the_frame_rate_equal_no_times(name):
    timed = unstill.create(name, fps=8).apply_batch(FRAMES, times=100 + np.arange(len(FRAMES)) / 8)
    assert (timed == unstill.create(name, fps=8).apply_batch(FRAMES)).all()


@for_each_model
def test_model_is_a_public_class_that_its_text_and_parameters_rebuild(name):
    model = create_from_spec(f"{name.upper()}:fps=12.5, value-range=0:4095")
    assert type(model) is getattr(unstill, type(model).__name__)
    assert (model.name, model.fps, model.value_range) == (name, 12.5, (0, 4095))
    assert unstill.create(name, **model.parameters).parameters == model.parameters
    assert eval(f"unstill.{model!r}").parameters == model.parameters


@for_each_model
def test_bad_parameters_are_rejected_by_name(name):
    with pytest.raises(unstill.UsageError, match="Did you mean channels"):
        unstill.create(name, chanels="bgr")
    for key, metadata in get_parameters(get_model_class(name)).items():
        out_of_range = [limit + step for limit, step in ((metadata.low, -1), (metadata.high, 1)) if limit is not None]
        for value in [*out_of_range, *([] if metadata.convert else ["nonsense", float("nan"), float("inf")])]:
            with pytest.raises(unstill.UsageError, match=key):
                unstill.create(name, **{key: value})


@pytest.mark.slow
@for_each_model
def test_every_parameter_works_at_its_limits(name):
    for key, metadata in get_parameters(get_model_class(name)).items():
        limits = [limit for limit in (metadata.low, metadata.high) if limit is not None]
        for value in [*limits, *metadata.choices, *(metadata.search or ())]:
            try:
                model = unstill.create(name, **{key: value})
            except unstill.UsageError:
                assert value not in (metadata.search or ())  # a limit may clash with another parameter
                continue
            assert set(np.unique(model.apply_batch(FRAMES[30:45]))) <= {0, 127, 255}, (key, value)
            assert 60 < np.median(model.background()) < 180, (key, value)


@pytest.mark.parametrize("way", ["map", "nan"])
def test_a_pixel_that_never_learns_does_not_keep_fusion_blind_after_a_cut(way):
    before, (after, truth) = (
        generate_moving_block_clip(20, enters=99, seed=7)[0],
        generate_moving_block_clip(45, enters=30),
    )
    frames, learn = np.concatenate([before, after]) / np.float32(255), np.ones(truth.shape[1:], bool)
    if way == "map":
        learn[0, 0] = False
    else:
        frames[:, 0, 0] = np.nan
    masks = unstill.create(name="fusion", fps=10).apply_batch(frames, learn=learn)
    assert compute_iou(masks[-1] == 255, truth[-1]) > 0.7
