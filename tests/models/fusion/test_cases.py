"""Masks of typical scenes: 320x240 with noise of standard deviation 2, and a moving block of 20x40."""

import numpy as np
import pytest
from scipy import ndimage

import unstill
from tests.synthetic_frames import add_noise, compute_iou, draw_block, generate_texture

SCENE = generate_texture()
ROWS, COLUMNS = np.indices(SCENE.shape[:2])
EMPTY_MASK = np.zeros(SCENE.shape[:2], bool)
NOISE = np.random.default_rng(0).normal(0, 2, (SCENE.size + 50_000)).astype(np.float32)


def draw_moving_block(time, image=SCENE, start=2.0, speed=60, stop=np.inf, **block):
    x = round((min(time, stop) - start) * speed) - 20
    return draw_block(image, x, 100, **block)


def run_model(render_frame, seconds, fps=25, **parameters):
    """Yield the time, mask and ground truth of each frame. `render_frame(time)` returns an image and its truth."""
    model, rng = unstill.create("fusion", fps=fps, **parameters), np.random.default_rng(1)
    for n in range(round(seconds * fps)):
        image, truth = render_frame(n / fps)
        noise = NOISE[rng.integers(50_000) :][: image.size].reshape(image.shape)
        yield n / fps, model.apply(np.clip(image + noise + 0.5, 0, 255).astype(np.uint8)) == 255, truth


def assert_masks_match(results, since=0.0):
    """Assert that the block is detected from `since` seconds on, with under 0.1% false foreground."""
    scored = [(mask, truth) for time, mask, truth in results if time >= since]
    ious = [compute_iou(mask, truth) for mask, truth in scored if truth.sum() >= 800]
    false_fraction = np.mean([(mask & ~truth).sum() / (~truth).sum() for mask, truth in scored])
    assert np.percentile(ious, 5) >= 0.7
    assert false_fraction < 0.001


@pytest.mark.parametrize("fps", [5, 25, 60])
@pytest.mark.parametrize("colour", [(190, 175, 160), (60, 60, 60)])
def test_moving_block_is_detected_at_any_frame_rate(fps, colour):
    assert_masks_match(run_model(lambda time: draw_moving_block(time, start=1, colour=colour), 3, fps))


def test_still_scene_has_no_foreground_at_all():
    assert not any(mask.any() for _, mask, _ in run_model(lambda _: (SCENE, EMPTY_MASK), 2))


def test_stopped_object_is_foreground_for_60_seconds():
    results = list(run_model(lambda time: draw_moving_block(time, stop=4), 66, fps=5))
    assert_masks_match([result for result in results if result[0] < 63])
    assert not results[-1][1].any()


def test_stopped_object_is_absorbed_after_hold():
    foreground_times = [
        time
        for time, mask, truth in run_model(lambda t: draw_moving_block(t, stop=3), 9, 10, hold=4)
        if compute_iou(mask, truth) > 0.7
    ]
    assert foreground_times[-1] == pytest.approx(7, abs=0.6)


def test_object_that_appears_after_a_long_gap_is_held_from_then():
    model, rng = unstill.create("fusion"), np.random.default_rng(0)
    model.apply_batch([add_noise(SCENE, rng) for _ in range(25)])
    image, truth = draw_block(SCENE, 100, 100)
    masks = model.apply_batch([add_noise(image, rng) for _ in range(3)], times=[500, 500.04, 500.08])
    assert compute_iou(masks[-1] == 255, truth) > 0.7


@pytest.mark.parametrize("stationary_seconds", [0, 4])
def test_ghost_clears_within_three_seconds(stationary_seconds):
    def render_frame(time):
        return draw_block(SCENE, 40 + round(max(time - stationary_seconds, 0) * 50), 100)

    assert_masks_match(run_model(render_frame, stationary_seconds + 4.5, fps=12), since=stationary_seconds + 3)


def test_lamp_and_night_mode_are_background():
    def render_frame(time):
        image, truth = draw_moving_block(time, start=4)
        if time >= 3:
            return np.repeat(255 * (image.mean(axis=2, keepdims=True) / 255) ** 0.6, 3, axis=2), truth
        return image * (0.5 if time >= 1.5 else 1), truth

    assert_masks_match(run_model(render_frame, 5.5))


def test_moving_block_is_detected_through_an_illumination_step():
    def render_frame(time):
        image, truth = draw_moving_block(time, start=1)
        return image * (1.2 if time >= 2.5 else 0.6), truth

    assert_masks_match(run_model(render_frame, 4))


@pytest.mark.parametrize(("gain", "offset"), [((1.35, 0.9, 0.6), 0), (0.5, 0), (1, 60), (0, (40, 60, 150))])
def test_close_object_is_not_fitted_as_illumination(gain, offset):
    object_texture = generate_texture(seed=7) * gain + offset

    def render_frame(time):
        truth = np.clip((time - 1) * 150, 0, 192) > COLUMNS
        return np.where(truth[..., None], np.roll(object_texture, truth[0].sum(), axis=1), SCENE), truth

    assert_masks_match(run_model(render_frame, 4.5))


def test_broad_glow_on_a_bare_wall_is_background():
    wall = np.where((ROWS < 90)[..., None], np.float32([200, 210, 235]), SCENE)
    glow = np.exp(-(((COLUMNS - 200) / 130) ** 2) - (ROWS / 90) ** 2)[..., None] * (0.25, 0.2, 0.1)

    def render_frame(time):
        image, truth = draw_moving_block(time, wall)
        return image * (1 + glow * np.clip(time - 1.5, 0, 1)), truth

    assert_masks_match(run_model(render_frame, 4, fps=12))


def test_drifting_cloud_is_background():
    def render_frame(time):
        image, truth = draw_moving_block(time)
        cloud = np.exp(-(((COLUMNS - 70 * time + 40) / 70) ** 2) - ((ROWS - 110) / 60) ** 2)
        return image * (1 - 0.3 * cloud[..., None]), truth

    assert_masks_match(run_model(render_frame, 5))


def test_cast_shadow_is_background():
    def render_frame(time):
        image, truth = draw_moving_block(time, start=1)
        shadow = np.roll(truth, 20, axis=1) & ~truth & (time > 1.3)
        return image * np.where(shadow, 0.6, 1)[..., None], truth

    assert_masks_match(run_model(render_frame, 3.5))


def test_rain_is_background():
    rng = np.random.default_rng(2)

    def render_frame(time):
        image, truth = draw_moving_block(time)
        for row, column in rng.integers(0, (232, 320), (100, 2)):
            image[row : row + 8, column] = 220
        return image, truth

    assert_masks_match(run_model(render_frame, 4))


def test_shake_is_background():
    rng, large_scene = np.random.default_rng(3), generate_texture(246, 326)

    def render_frame(time):
        row, column = rng.integers(0, 7, 2)
        return tuple(result[row : row + 240, column : column + 320] for result in draw_moving_block(time, large_scene))

    assert_masks_match(run_model(render_frame, 4))


def render_pan(time):
    return np.roll(generate_texture(240, 640, seed=4), -round(np.clip(time - 1.5, 0, 1) * 200), axis=1)[:, :320]


def render_zoom(time):
    scale = 1 - 0.35 * np.clip(time - 1.5, 0, 1)
    return ndimage.affine_transform(SCENE, [scale, scale, 1], [120 * (1 - scale), 160 * (1 - scale), 0], order=1)


def render_cut(time):
    return SCENE if time < 2.5 else generate_texture(seed=5)


@pytest.mark.parametrize("camera", [render_pan, render_zoom, render_cut])
def test_recovers_within_two_seconds_when_the_camera_moves(camera):
    views = {}

    def render_frame(time):
        camera_time = np.clip(time, 1.5, 2.5)
        if camera_time not in views:
            views[camera_time] = camera(camera_time)
        return draw_moving_block(time, views[camera_time], start=4)

    assert_masks_match(run_model(render_frame, 5.5, fps=15), since=4.5)


@pytest.mark.parametrize(("side", "size"), [(16, 512), (3, 1920)])
def test_small_object_is_detected_in_a_large_frame(side, size):
    rng, sky = np.random.default_rng(0), np.full((1080, 1920), 30, np.float32)
    model, noisy_frames = unstill.create("fusion", size=size), [add_noise(sky, rng) for _ in range(3)]
    for n in range(20):
        frame, truth = draw_block(noisy_frames[n % 3], 500 + 2 * n if n > 8 else -50, 301, side, side, colour=200)
        mask = model.apply(frame) == 255
    assert compute_iou(mask, truth) > (0.85 if side > 3 else 0.3)


def test_sensitivity_trades_misses_for_false_alarms():
    def count_foreground_pixels(sensitivity):
        def render_frame(time):
            _, truth = draw_moving_block(time, start=1)
            return SCENE + 14 * truth[..., None] * np.float32([1, 0, -1]), truth

        return sum(mask.sum() for _, mask, _ in run_model(render_frame, 2, sensitivity=sensitivity))

    assert count_foreground_pixels(0) < count_foreground_pixels(0.5) <= count_foreground_pixels(1)


def test_lamp_in_a_pitch_dark_room_is_background():
    assert_masks_match(
        run_model(lambda time: draw_moving_block(time, SCENE * (0.01 if time < 2 else 1), start=3), 5, fps=10)
    )


def test_repeated_frames_get_the_mask_of_their_first_occurrence():
    model, rng = unstill.create("fusion"), np.random.default_rng(0)
    for index in range(30):
        image, truth = draw_moving_block(index / 25, start=0.4)
        masks = model.apply_batch([add_noise(image, rng)] * 3)
        assert (masks == masks[0]).all()
    assert compute_iou(masks[0] == 255, truth) > 0.8


def test_static_noiseless_object_is_absorbed_although_frames_are_skipped():
    model, image = unstill.create("fusion", hold=1), draw_block(SCENE, 100, 100)[0].astype(np.uint8)
    model.seed(SCENE.astype(np.uint8))
    is_detected = model.apply_batch([image] * 50).any(axis=(1, 2))
    assert is_detected[:24].all()
    assert not is_detected[40:].any()


def test_low_contrast_object_is_detected_in_haze():
    def render_frame(time):
        image, truth = draw_moving_block(time, start=1)
        return 0.25 * image + 140, truth

    assert_masks_match(run_model(render_frame, 3))


def test_black_object_on_a_plain_floor_is_not_taken_for_a_shadow():
    floor = np.full_like(SCENE, 190)
    assert_masks_match(run_model(lambda time: draw_moving_block(time, floor, start=1, stop=2.5, colour=25), 4))
