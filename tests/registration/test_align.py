import numpy as np
import pytest
from scipy import ndimage

from tests.synthetic_frames import add_noise, generate_texture
from unstill import UsageError, estimate_motion
from unstill.registration.align import align
from unstill.registration.pyramid import Pyramid
from unstill.registration.warp import IDENTITY, compose, compute_max_shift, invert

SCENE = generate_texture(300, 400)[..., 1]


def create_camera_matrix(rotation=0.0, zoom=1.0, x=0.0, y=0.0):
    cosine, sine = zoom * np.cos(np.radians(rotation)), zoom * np.sin(np.radians(rotation))
    linear = np.array([[cosine, -sine], [sine, cosine]])
    return np.c_[linear, np.array([160 + x, 120 + y]) - linear @ (160, 120)]


def render_view(matrix=IDENTITY):
    back = invert(matrix)
    return ndimage.affine_transform(SCENE, back[::-1, 1::-1], back[::-1, 2] + (30, 40), (240, 320), mode="reflect")


def create_pyramids(*images, finest=1):
    random = np.random.default_rng(0)
    return [Pyramid(image.shape, finest).fill(add_noise(image, random)) for image in images]


def compute_max_error(estimate, truth):
    return compute_max_shift(compose(invert(truth), estimate.matrix), (240, 320))


@pytest.mark.parametrize("shape", [(240, 320), (97, 131)])
def test_each_level_is_the_one_before_filtered_and_halved(shape):
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    pyramid, expected = Pyramid(shape, 1).fill(image), image @ [0.25, 0.5, 0.25]
    for origin, height, width in pyramid.levels[1:]:
        weights = np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 64
        expected = ndimage.correlate(expected, weights, mode="nearest")[1::2, 1::2]
        assert np.allclose(pyramid.buffer[origin : origin + height * width].reshape(height, width), expected)


@pytest.mark.parametrize("finest", [0, 1])
@pytest.mark.parametrize(
    "truth",
    [
        create_camera_matrix(x=0.4),
        create_camera_matrix(1.5, 1.02, 5, -3),
        create_camera_matrix(x=-22, y=19),
        create_camera_matrix(-4, 0.95),
    ],
)
def test_motion_is_recovered_despite_uneven_light_and_a_new_object(truth, finest):
    frame = render_view(truth) * np.linspace(0.5, 1.3, 320)
    frame[40:200, 30:130] = generate_texture(160, 100, seed=5)[..., 0] * 1.4
    estimate = align(*create_pyramids(render_view(), frame, finest=finest))
    assert compute_max_error(estimate, truth) < 0.2 * 2**finest  # at the worst corner, in pixels of the finest level
    assert 0.5 < estimate.explained < 0.9


def test_static_camera_returns_the_initial_estimate():
    estimate = align(*create_pyramids(render_view(), render_view()))
    assert not estimate.moved
    assert np.array_equal(estimate.matrix, IDENTITY)
    assert estimate.explained > 0.9


def test_initial_estimate_extends_the_search_range():
    truth = create_camera_matrix(zoom=1.4, x=60)
    assert (
        compute_max_error(
            align(*create_pyramids(render_view(), render_view(truth)), start=create_camera_matrix(zoom=1.38, x=55)),
            truth,
        )
        < 0.2
    )


def test_weights_exclude_a_large_moving_object():
    reference, frame, trusted = render_view(), render_view(create_camera_matrix(x=3)), np.ones((240, 320), np.float32)
    reference[:, 50:270] = frame[:, 42:262] = generate_texture(240, 220, seed=5)[..., 0]
    trusted[:, 35:275] = 0
    pair = create_pyramids(reference, frame)
    assert compute_max_error(align(*pair), create_camera_matrix(x=-8)) < 1
    assert (
        compute_max_error(align(*pair, weights=Pyramid((240, 320), 1).fill(trusted)), create_camera_matrix(x=3)) < 0.3
    )


@pytest.mark.parametrize("other", [generate_texture(seed=9)[..., 0], np.full((240, 320), 90.0)])
def test_unrelated_images_give_low_quality_and_no_motion(other):
    estimate = align(*create_pyramids(render_view(), other))
    assert estimate.explained < 0.1
    assert not estimate.moved


@pytest.mark.parametrize("shape", [(1, 1), (8, 8), (9, 300), (300, 9), (17, 17)])
def test_tiny_and_thin_images_give_no_motion(shape):
    pyramid = Pyramid(shape).fill(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    assert np.array_equal(align(pyramid, pyramid).matrix, IDENTITY)


@pytest.mark.parametrize("scale", [np.float64(1 / 255), np.uint16(20)])
def test_the_public_function_takes_any_depth_and_is_exact(scale):
    truth = create_camera_matrix(1.5, 1.02, 5, -3)
    assert (
        compute_max_error(
            estimate_motion(*((each * scale).astype(scale.dtype) for each in (render_view(), render_view(truth)))),
            truth,
        )
        < 0.03
    )


def test_images_of_different_sizes_are_rejected():
    with pytest.raises(UsageError, match=r"\(240, 320\) and \(300, 400\)"):
        estimate_motion(render_view(), SCENE)
