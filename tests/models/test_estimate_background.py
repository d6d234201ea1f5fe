import numpy as np
import pytest
from scipy import ndimage

from tests.synthetic_frames import add_noise, draw_block, generate_texture
from unstill import UsageError, estimate_background

SCENE = generate_texture(120, 160)


def render_frames(images):
    random = np.random.default_rng(0)
    return [add_noise(image, random) for image in images]


def compute_max_patch_error(image, truth=SCENE):
    """The largest error that is more than one pixel's noise."""
    return abs(ndimage.uniform_filter(image.astype(np.float32) - truth, (3, 3, 1)[: truth.ndim])).max()


def draw_animal(x, y, width=44, height=36):
    image = SCENE.copy()
    fur = 2 * (generate_texture(height, width, seed=3) - 120) + (60, 55, 45)
    image[y : y + height, x : x + width] = fur[:, : max(160 - x, 0)]
    return image


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("stays", [9, 12])
def test_an_animal_that_sways_for_most_of_the_clip_is_removed(grey, stays):
    places = [(50 + n * 2 % 5, 40 + n % 3) for n in range(stays)] + [(80 + 25 * n, 42) for n in range(16 - stays)]
    frames, truth = np.array(render_frames(draw_animal(*place) for place in places)), SCENE
    if grey:
        frames, truth = frames[..., 1], SCENE[..., 1]
    assert compute_max_patch_error(np.median(frames, axis=0), truth) > 30
    assert compute_max_patch_error(estimate_background(frames), truth) < 8


def test_an_animal_that_fills_the_view_is_not_taken_for_camera_shake():
    images = [draw_animal(10 + n * 2 % 7, 5 + n % 3, 130, 100) for n in range(7)] + [SCENE] * 9
    assert compute_max_patch_error(estimate_background(render_frames(images))) < 8


def test_late_object_is_excluded():
    assert (
        compute_max_patch_error(estimate_background(render_frames([SCENE] * 4 + [draw_block(SCENE, 60, 30)[0]] * 12)))
        < 8
    )


def test_briefly_occluded_background_is_kept():
    wall = np.full_like(SCENE, 200)
    room = draw_block(wall, 60, 30, colour=30)[0]
    assert compute_max_patch_error(estimate_background(render_frames([room] * 8 + [wall] + [room] * 7)), room) < 8


def test_traffic_that_covers_a_lane_most_of_the_time_is_removed():
    random = np.random.default_rng(0)
    cars = [draw_block(SCENE, 0, 40, 160, 30, random.choice([10, 40, 200, 240], 3))[0] for _ in range(10)]
    assert compute_max_patch_error(estimate_background(render_frames(cars[:5] + [SCENE] * 5 + cars[5:]))) < 8


@pytest.mark.parametrize(("exposure", "gain"), [("usual", 1), ("first", 0.6)])
def test_exposure_is_normalised(exposure, gain):
    gains = [0.6, 0.7, 0.8, 1, 1, 1, 1.2, 1.3, 1.4]
    images = [draw_block(SCENE, 16 * n, 30)[0] * each for n, each in enumerate(gains)]
    assert compute_max_patch_error(estimate_background(render_frames(images), exposure=exposure), SCENE * gain) < 6


def test_a_fade_from_black_does_not_darken_the_image():
    assert (
        compute_max_patch_error(estimate_background(render_frames([SCENE * 0] * 2 + [SCENE] * 10), exposure="first"))
        < 6
    )


def test_a_shaking_camera_gives_a_sharp_image_of_the_first_view():
    shifts = [(0, 0), *np.random.default_rng(0).integers(-6, 7, (11, 2))]
    images = [ndimage.shift(SCENE, (*shift, 0), order=0, mode="nearest") for shift in shifts]
    assert compute_max_patch_error(estimate_background(render_frames(images))) < 8


@pytest.mark.parametrize("shape", [(1, 1), (3, 17, 1), (33, 15, 4)])
@pytest.mark.parametrize("count", [1, 2, 150])
def test_static_scene_keeps_its_shape_and_dtype(shape, count):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    image[..., 3:] = 255
    result = estimate_background(image for _ in range(count))
    assert result.dtype == np.uint8
    assert np.array_equal(result, image)


def test_floats_keep_their_scale_and_nan_is_left_out():
    frames = np.array([SCENE / 255] * 6)
    frames[:4, 50, 60] = np.nan
    assert np.allclose(estimate_background(frames), SCENE / 255, atol=1e-4)


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([], "no frames"),
        ("clip.mp4", "several frames"),
        (np.zeros((4, 4), np.uint8), "shape of one frame"),
        ([np.zeros((4, 4), np.uint8), np.zeros((4, 5), np.uint8)], r"\(4, 4\) and uint8 \(4, 5\)"),
    ],
)
def test_invalid_input_is_named(frames, message):
    with pytest.raises(UsageError, match=message):
        estimate_background(frames)


def test_rippling_water_comes_out_as_smooth_as_its_median():
    ripples = [SCENE + 2 * (generate_texture(120, 160, seed=n + 1)[..., :1] - 120) for n in range(15)]
    errors = [
        (image - SCENE).std() for image in (estimate_background(render_frames(ripples)), np.median(ripples, axis=0))
    ]
    assert errors[0] < 1.3 * errors[1]


def test_swaying_animal_is_removed_from_ground_with_stronger_edges():
    random = np.random.default_rng(0)
    ground = random.uniform(60, 180, (15, 20, 3)).repeat(8, 0).repeat(8, 1)
    images = [draw_block(ground, *random.integers(37, 44, 2), 50, 40, 60)[0] for _ in range(9)] + [ground] * 6
    assert compute_max_patch_error(estimate_background(render_frames(images)), ground) < 8


def test_a_clipped_sky_stays_white_when_the_exposure_swings():
    bright = SCENE.copy()
    bright[:80] = 600
    estimate = estimate_background(render_frames(bright * gain for gain in (0.8, 0.9, 1, 1, 1, 1.4, 1.4, 1.4, 0.7)))
    assert compute_max_patch_error(estimate, bright.clip(0, 255)) < 8
