import copy

import numpy as np
import pytest
from scipy import ndimage

import unstill
from tests.synthetic_frames import add_noise, compute_iou, draw_block, generate_moving_block_clip, generate_texture

WORLD = (generate_texture(180, 420) - 120) * 1.8 + 110


def render_panning_clip(offsets, block=lambda n: (-99, 0)):
    """Frames of 200x120 from a camera at these offsets, with a block at places in the world, and the true masks."""
    random, frames, truths = np.random.default_rng(0), [], []
    for n, (x, y) in enumerate(offsets):
        image, truth = draw_block(WORLD, *block(n), colour=(255, 255, 0))
        left, top = 30 + int(np.floor(x)), 30 + int(np.floor(y))
        columns = image[top : top + 121, left : left + 201]
        columns = columns[:, :-1] * (1 - x % 1) + columns[:, 1:] * (x % 1)
        frames.append(add_noise(columns[:-1] * (1 - y % 1) + columns[1:] * (y % 1), random))
        truths.append(truth[top : top + 120, left : left + 200])
    return np.array(frames), np.array(truths)


@pytest.fixture(scope="module")
def shaking_clip():
    return render_panning_clip(np.random.default_rng(0).uniform(-5, 5, (50, 2)), lambda n: (4 * n - 70, 70))


@pytest.mark.parametrize("name", ["median", "mog2"])
def test_shake_is_compensated_and_masks_are_in_frame_coordinates(name, shaking_clip):
    frames, truths = shaking_clip
    assert compute_iou(unstill.create(name).apply_batch(frames)[30:] == 255, truths[30:]) < 0.6
    assert compute_iou(unstill.create(name, stabilize=True).apply_batch(frames)[30:] == 255, truths[30:]) > 0.85


def test_probability_is_in_frame_coordinates(shaking_clip):
    model = unstill.create("lee", stabilize=True)
    mask = model.apply_batch(shaking_clip[0])[-1]
    assert compute_iou(model.probability() > 0.5, mask > 0) > 0.9


def test_a_still_camera_changes_nothing():
    frames, _ = generate_moving_block_clip(40, 120, 200)
    assert np.array_equal(*(unstill.Median(stabilize=on).apply_batch(frames) for on in (False, True)))


def test_an_object_before_a_blank_wall_is_not_followed():
    random, coat = np.random.default_rng(0), generate_texture(50, 30, seed=2) + 80
    frames = np.full((20, 120, 200, 3), 60.0)
    for n, frame in enumerate(frames):
        frame[30:80, 20 + 2 * n : 50 + 2 * n] = coat
    frames = add_noise(frames, random)
    assert np.array_equal(*(unstill.Median(stabilize=on).apply_batch(frames) for on in (False, True)))


def test_saving_and_frozen_calls_do_not_change_later_masks(shaking_clip, tmp_path):
    frames, _ = shaking_clip
    expected = unstill.Median(stabilize=True).apply_batch(frames)
    model = unstill.Median(stabilize=True)
    model.apply(frames[9], learn=False)
    model.apply_batch(frames[:20])
    model.save(tmp_path / "model.npz")
    for resumed in unstill.load(tmp_path / "model.npz"), copy.deepcopy(model):
        resumed.apply_batch(frames[::-7], learn=False)
        assert np.array_equal([resumed.apply(frame) for frame in frames[20:]], expected[20:])


def test_a_no_learn_map_is_in_the_frames_coordinates():
    frames, truths = render_panning_clip([(0, 0)] + [(8, -6)] * 30, lambda n: (100, 70) if n else (-99, 0))
    model = unstill.Median(stabilize=True, step=20)
    for frame, truth in zip(frames, truths, strict=True):
        mask = model.apply(frame, learn=~truth)
    assert compute_iou(mask == 255, truths[-1]) > 0.9


@pytest.mark.parametrize(("speed", "fps"), [(0.15, 2), (2.5, 25)])
def test_the_view_follows_a_camera_that_drifts_away(speed, fps):
    end = 30 + round(70 * speed)
    frames, truths = render_panning_clip(
        [(speed * n, 0) for n in range(70)], lambda n: (end + 160, 70) if n > 67 else (-99, 0)
    )
    masks = unstill.Plate(plate=frames[0], stabilize=True, fps=fps).apply_batch(frames) == 255
    assert masks[:68].mean() < 0.002
    assert compute_iou(masks[-1], truths[-1]) > 0.8


def test_an_object_at_the_border_is_whole():
    frames, truths = render_panning_clip([(0, 0), (7, 0)], lambda n: (220, 70) if n else (-99, 0))
    assert compute_iou(unstill.Median(stabilize=True).apply_batch(frames)[1] == 255, truths[1]) > 0.95


def test_clean_up_on_a_model_is_clean_mask(shaking_clip):
    steps = {"median_radius": 1, "open_radius": 1, "close_radius": 2, "fill_holes": True, "min_area": 30}
    raw = unstill.Median().apply_batch(shaking_clip[0][:6])
    cleaned = unstill.Median(**steps).apply_batch(shaking_clip[0][:6])
    assert np.array_equal(cleaned, [unstill.clean_mask(mask, **steps) for mask in raw])
    assert 0 < ndimage.label(cleaned[-1])[1] < ndimage.label(raw[-1])[1]
