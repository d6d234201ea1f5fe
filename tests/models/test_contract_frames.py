"""Every model takes every kind of frame, and the form of a call never changes its result."""

import numpy as np
import pytest

import unstill
from tests.models.contract import (
    FRAMES,
    GREY,
    TRUTH,
    apply_sequentially,
    create_trained_model,
    for_each_model,
    get_probability_or_none,
    serialize_model,
)
from tests.synthetic_frames import add_noise, compute_iou, generate_moving_block_clip, generate_texture
from unstill.video.frame_conversion import create_frame


@for_each_model
@pytest.mark.parametrize("frames", [FRAMES, GREY], ids=["colour", "grey"])
def test_first_mask_is_empty_and_the_moving_block_is_found(name, frames):
    masks = apply_sequentially(unstill.create(name), frames)
    assert (masks.dtype, masks.shape) == (np.uint8, TRUTH.shape)
    assert set(np.unique(masks)) <= {0, 127, 255}
    assert not masks[0].any()
    assert np.mean(masks[20:35] == 255) < 0.002
    assert compute_iou(masks[45:] == 255, TRUTH[45:]) > (0.12 if name == "difference" else 0.3)


@for_each_model
def test_batches_equal_single_calls(name):
    single, batched = unstill.create(name), unstill.create(name)
    parts = FRAMES[:1], FRAMES[1:20], FRAMES[20:20], list(FRAMES[20:41]), iter(FRAMES[41:])
    assert (np.concatenate([batched.apply_batch(part) for part in parts]) == apply_sequentially(single, FRAMES)).all()
    assert serialize_model(batched) == serialize_model(single)
    assert np.array_equal(get_probability_or_none(batched), get_probability_or_none(single))


@for_each_model
def test_results_do_not_alias_the_state(name):
    model, reference = create_trained_model(name), create_trained_model(name)
    mask = model.apply(FRAMES[45])
    mask_copy, later = mask.copy(), model.apply(FRAMES[46])
    assert (mask == mask_copy).all()
    for result in later, model.background(), get_probability_or_none(model):
        if result is not None:
            result[...] = 1
    assert (model.apply_batch(FRAMES[47:]) == reference.apply_batch(FRAMES[45:])[2:]).all()


@for_each_model
def test_a_frame_buffer_may_be_reused(name):
    model, buffer, masks = unstill.create(name), np.empty_like(FRAMES[0]), []
    for frame in FRAMES:
        buffer[...] = frame
        masks.append(model.apply(buffer))
        assert (buffer == frame).all()
    assert (np.stack(masks) == unstill.create(name).apply_batch(FRAMES)).all()
    refilled = (np.positive(frame, out=buffer) for frame in FRAMES)
    assert (np.stack(masks) == unstill.create(name).apply_batch(refilled)).all()


def _create_reversed_view(frames):
    return frames[:, ::-1, ::-1, ::-1].copy()[:, ::-1, ::-1, ::-1]


CONVERSIONS = {
    "fortran": (FRAMES, np.asfortranarray, {}),
    "reversed": (FRAMES, _create_reversed_view, {}),
    "channels reversed": (FRAMES, lambda frames: frames[..., ::-1].copy()[..., ::-1], {}),
    "cropped": (FRAMES, lambda frames: np.pad(frames, [(0, 0), (1, 2), (3, 4), (0, 0)])[:, 1:-2, 3:-4], {}),
    "alpha": (FRAMES, lambda frames: np.concatenate([frames, ~frames[..., :1]], axis=3), {}),
    "one channel": (GREY, lambda frames: frames[..., None], {}),
    "grey and alpha": (GREY, lambda frames: np.stack([frames, ~frames], axis=3), {}),
    "uint16": (FRAMES, lambda frames: frames.astype(np.uint16) * 257, {}),
    "big-endian": (FRAMES, lambda frames: (frames.astype(np.uint16) * 257).astype(">u2"), {}),
    "float32": (FRAMES, lambda frames: frames.astype(np.float32) / 255, {}),
    "float64 to 255": (FRAMES, lambda frames: frames.astype(float), {"value_range": (0, 255)}),
}


@for_each_model
def test_layout_and_type_do_not_change_the_masks(name):
    expected = {frames.ndim: unstill.create(name).apply_batch(frames[25:]) for frames in (FRAMES, GREY)}
    for conversion, (original, convert, parameters) in CONVERSIONS.items():
        model, frames = unstill.create(name, **parameters), convert(original[25:])
        masks = np.concatenate([apply_sequentially(model, frames[:20]), model.apply_batch(frames[20:])])
        if frames.dtype == np.uint8:
            assert (masks == expected[original.ndim]).all(), conversion
        else:
            assert compute_iou(masks == 255, expected[original.ndim] == 255) >= 0.98, conversion
        background = model.background()
        assert (background.shape, background.dtype) == (frames.shape[1:], frames.dtype), conversion


@for_each_model
def test_bgr_and_video_frames_agree_with_rgb_arrays(name):
    expected = unstill.create(name).apply_batch(FRAMES) == 255
    bgr = unstill.create(name, channels="bgr")
    assert (
        compute_iou(bgr.apply_batch(FRAMES[..., ::-1]) == 255, expected) > 0.99
    )  # sums round differently in another order
    assert np.abs(bgr.background()[..., ::-1] - create_trained_model(name, 60).background().astype(int)).mean() < 0.1
    frames = [create_frame(array, index, index / 25) for index, array in enumerate(FRAMES)]
    assert compute_iou(apply_sequentially(unstill.create(name, channels="bgr"), frames) == 255, expected) > 0.9


@for_each_model
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257), np.float32(1 / 255)], ids=lambda s: s.dtype.name)
def test_background_shows_the_scene_in_the_frames_own_scale(name, scale):
    model = unstill.create(name)
    model.apply_batch(FRAMES[:35] * scale)
    assert np.abs(model.background() / scale - generate_texture(49, 83)).mean() < 3


@for_each_model
def test_faint_moving_block_in_sixteen_bits_is_found_with_a_value_range(name):
    frames = np.random.default_rng(0).normal(8000, 5, TRUTH.shape) + 100 * TRUTH
    model = unstill.create(name, value_range=(7850, 8150))
    masks = model.apply_batch(np.repeat(frames[..., None], 3, axis=3).astype(np.uint16))
    assert compute_iou(masks[45:] == 255, TRUTH[45:]) > (0.12 if name == "difference" else 0.3)


@for_each_model
def test_nan_pixels_are_background_and_are_not_learned(name):
    frames = np.concatenate([FRAMES[:35]] * 4) / np.float32(255)
    frames[20:-1, 10:30, 10:30, 1] = frames[:5, 30:, 50:] = np.nan
    model = unstill.create(name)
    masks = model.apply_batch(frames[:-1])
    assert not masks[20:, 10:30, 10:30].any()
    assert (probability := get_probability_or_none(model)) is None or not probability[10:30, 10:30].any()
    assert np.mean(model.apply(frames[-1]) == 255) < 0.005
    assert np.abs(model.background() * 255 - generate_texture(49, 83)).max() < 15


@for_each_model
@pytest.mark.parametrize("size", [(1, 1), (1, 15), (16, 1), (3, 17), (33, 31), (1, 16384), (16384, 1)])
def test_any_size_works(name, size):
    random = np.random.default_rng(0)
    frames = np.stack([add_noise(np.full((*size, 3), 90.0), random, noise=1) for _ in range(12)])
    model = unstill.create(name)
    masks = model.apply_batch(frames)
    assert masks.shape == (12, *size)
    assert not (masks[-3:] == 255).any()
    assert np.abs(model.background() - 90.0).max() <= 4


@for_each_model
def test_soft_mask_is_a_probability_that_agrees_with_the_mask(name):
    model = create_trained_model(name, 50)
    mask, probability = model.apply(FRAMES[50]), get_probability_or_none(model)
    assert (probability is not None) == (name in ("lee", "fusion"))
    if probability is not None:
        assert (probability.dtype, probability.shape) == (np.float32, mask.shape)
        assert 0 <= probability.min() <= probability.max() <= 1
        assert compute_iou(probability > 0.5, mask == 255) > 0.9


@for_each_model
def test_seed_gives_the_moving_block_from_the_first_frame(name):
    frames, truth = generate_moving_block_clip(12, enters=-15, width=83, height=49)
    model = create_trained_model(name)
    model.seed(generate_texture(49, 83).round().astype(np.uint8))
    masks = model.apply_batch(frames[: 1 if name == "difference" else 4])
    assert compute_iou(masks[-1] == 255, truth[len(masks) - 1]) > 0.5
    assert name == "hybrid" or compute_iou(masks[0] == 255, truth[0]) > 0.5  # hybrid waits to see it move


@for_each_model
def test_invalid_call_names_its_cause_and_keeps_the_state(name):
    model, frame = create_trained_model(name), FRAMES[45]
    before = serialize_model(model)
    for cause, call in {
        "83x48 colour.*83x49 colour": lambda: model.apply(frame[1:]),
        "83x49 grey": lambda: model.apply(frame[..., 0]),
        "int64": lambda: model.apply(frame.astype(np.int64)),
        "None": lambda: model.apply(None),
        "not this str": lambda: model.apply("frame.png"),
        "apply_batch": lambda: model.apply(FRAMES),
        r"\(3, 49, 83\)": lambda: model.apply(frame.transpose(2, 0, 1)),
        "0x0": lambda: model.apply(frame[:0, :0]),
        "16384": lambda: model.apply(np.zeros((1, 16385), np.uint8)),
        "value_range": lambda: model.apply(frame.astype(np.float32)),
        "learn": lambda: model.apply(frame, learn=TRUTH[0, 1:]),
        "time": lambda: model.apply(frame, time=float("nan")),
        "2 frames but 1 times": lambda: model.apply_batch(FRAMES[:2], times=[0]),
        "shape of one frame": lambda: model.apply_batch(frame),
        r"\(49, 83, 1\) is the shape of one": lambda: model.apply_batch(frame[..., :1]),
        "one shape": lambda: model.apply_batch([frame, frame[1:]]),
        "time must": lambda: model.apply_batch([frame, frame], times=[9, "soon"]),
    }.items():
        with pytest.raises(unstill.UsageError, match=cause):
            call()
        assert serialize_model(model) == before, cause


@for_each_model
def test_an_untrained_model_has_no_background_and_reset_forgets_all(name):
    model = create_trained_model(name)
    model.reset()
    for call in model.background, model.probability:
        with pytest.raises(unstill.UsageError, match="apply"):
            call()
    assert (model.apply_batch(FRAMES[30:, 5:]) == unstill.create(name).apply_batch(FRAMES[30:, 5:])).all()
