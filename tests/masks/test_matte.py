import itertools

import numpy as np
import pytest

import unstill
from tests.synthetic_frames import add_noise, generate_texture
from unstill.masks import matte
from unstill.masks.matte import MatteEstimator

COLOUR = np.array([210, 60, 40])


def create_disc(radius=20, blur=3, size=(64, 80)):
    rows, columns = np.indices(size)
    return np.clip((radius - np.hypot(rows - 32, columns - 40)) / blur + 0.5, 0, 1)


def render_frame(alpha, rng, noise=2.0):
    scene = generate_texture(*alpha.shape)
    return add_noise(scene + alpha[..., None] * (COLOUR - scene), rng, noise), np.rint(scene).astype(np.uint8)


def compute_reference_alpha(frame, background, prior, radius):
    """The first frame's alpha, a pixel at a time."""
    (height, width), frame = prior.shape, frame.astype(float)

    def list_neighbours(y, x, distance):
        steps = itertools.product((-distance, 0, distance), repeat=2)
        return [(min(max(y + dy, 0), height - 1), x + dx) for dy, dx in steps if (dy or dx) and 0 <= x + dx < width]

    def compute_weight(difference):
        return (48 / (48 + difference @ difference)) ** 2

    trimap = {}
    for position in np.ndindex(height, width):
        labels = {prior[neighbour] >= 0.5 for neighbour in [position, *list_neighbours(*position, radius)]}
        trimap[position] = labels.pop() if len(labels) == 1 else None
    alpha = np.zeros(prior.shape)
    for position, label in trimap.items():
        probability, pixel_difference = prior[position], frame[position] - background[position]
        samples = [(probability, compute_weight(np.full(3, 12)))]
        for ring in (1, 2, 3) if label is None else ():
            for neighbour in list_neighbours(*position, ring * radius):
                contrast = frame[neighbour] - background[position]
                fraction = np.clip(
                    (pixel_difference @ contrast + 108 * probability) / (contrast @ contrast + 108), 0, 1
                )
                if trimap[neighbour]:
                    samples.append((fraction, compute_weight(pixel_difference - fraction * contrast) / ring))
                elif trimap[neighbour] is not None:
                    samples.append((0, compute_weight(frame[position] - frame[neighbour]) * (1 - probability) / ring))
        fractions, weights = zip(*samples, strict=True)
        alpha[position] = (
            np.clip((np.average(fractions, weights=weights) - 0.1) / 0.8, 0, 1) if label is None else label
        )
    return alpha


def test_the_kernel_matches_the_reference(monkeypatch):
    monkeypatch.setattr(matte, "_MIN_WEAK_PROBABILITY", 0.499)
    frame, background = render_frame(create_disc(size=(64, 57)), np.random.default_rng(0))
    prior = create_disc(21, 5, size=(64, 57)).astype(np.float32)
    actual = MatteEstimator(background, 2).extract_foreground(frame, prior)[..., 3]
    assert np.abs(actual - 255 * compute_reference_alpha(frame, background, prior, 2)).max() < 0.6


@pytest.mark.parametrize("error", [-1, 0, 1])
def test_a_hard_mask_that_is_slightly_off_gives_the_true_soft_edge_and_colour(error):
    alpha = create_disc()
    frame, background = render_frame(alpha, np.random.default_rng(0))
    mask, edge = create_disc(20 + error) > 0.5, (alpha > 0) & (alpha < 1)
    rgba = MatteEstimator(background, 3).extract_foreground(frame, mask)
    assert np.abs(rgba[..., 3] / 255 - alpha)[edge].mean() < 0.07 < 0.2 < np.abs(mask - alpha)[edge].mean()
    half = (alpha > 0.3) & (alpha < 0.7)
    assert np.abs(rgba[half][:, :3] - COLOUR).mean() < np.abs(frame[half] - COLOUR).mean() / 4
    assert (rgba[create_disc(15) == 1, 3] == 255).all()
    assert not rgba[create_disc(30) == 0].any()


def test_alpha_is_stable_under_mask_jitter():
    rng, alpha = np.random.default_rng(0), create_disc()
    estimator, edge = MatteEstimator(render_frame(alpha, rng)[1], 3), (alpha > 0) & (alpha < 1)
    masks = np.array([create_disc(20 + rng.uniform(-1, 1)) > 0.5 for _ in range(20)])
    actual = np.array([estimator.extract_foreground(render_frame(alpha, rng)[0], mask)[..., 3] / 255 for mask in masks])
    assert np.abs(np.diff(actual, axis=0))[:, edge].mean() < np.diff(masks, axis=0)[:, edge].mean() / 10


def test_a_hole_is_kept_only_if_it_shows_the_background():
    ring = create_disc() - create_disc(10)
    for true_alpha, centre_alpha in [(ring, 0), (create_disc(), 255)]:
        frame, background = render_frame(true_alpha, np.random.default_rng(0))
        assert (MatteEstimator(background).extract_foreground(frame, ring)[create_disc(6) > 0, 3] == centre_alpha).all()


def test_alpha_clears_as_soon_as_the_object_leaves():
    rng = np.random.default_rng(0)
    frame, background = render_frame(create_disc(), rng)
    estimator = MatteEstimator(background)
    estimator.extract_foreground(frame, create_disc() > 0.5)
    assert not estimator.extract_foreground(render_frame(0 * create_disc(), rng)[0], 0 * create_disc())[..., 3].any()


@pytest.mark.parametrize("size", [(1, 1), (2, 15), (5, 16), (3, 17), (40, 1), (900, 131)])
def test_compositing_matches_the_rgba_result_at_any_size_and_thread_count(size):
    rng = np.random.default_rng(0)
    frame, background, replacement = rng.integers(0, 256, (3, *size, 3), np.uint8)
    prior = rng.random(size)
    unstill.set_threads(1)
    rgba = MatteEstimator(background).extract_foreground(frame, prior)
    unstill.set_threads(3)
    blended = replacement + rgba[..., 3:] / 255 * (rgba[..., :3] - replacement.astype(float))
    assert np.abs(MatteEstimator(background).extract_foreground(frame, prior, replacement) - blended).max() <= 1.01


@pytest.mark.parametrize(("is_present", "expected_alpha"), [(True, 255), (False, 0)])
def test_weak_pixels_next_to_the_foreground_are_kept_if_they_differ(is_present, expected_alpha):
    is_top = np.arange(64)[:, None] < 26
    frame, background = render_frame(create_disc() * (is_present | ~is_top), np.random.default_rng(0))
    probability = (create_disc() > 0.5) * np.where(is_top, 0.1, 1.0)
    assert (MatteEstimator(background).extract_foreground(frame, probability)[18:21, 35:45, 3] == expected_alpha).all()


def test_sixteen_bit_output_matches_the_reference():
    rng = np.random.default_rng(0)
    frame, background = render_frame(create_disc(), rng)
    full_depth = np.clip(frame * 257.0 + rng.integers(-128, 128, frame.shape), 0, 65535).astype(np.uint16)
    replacement = rng.integers(0, 65536, frame.shape, np.uint16)
    rgba, rgba_16_bit, composite = (
        MatteEstimator(background).extract_foreground(frame, create_disc() > 0.5, *arguments).astype(int)
        for arguments in [(), (None, full_depth), (replacement, full_depth)]
    )
    colour = np.clip(full_depth + 257 * (rgba[..., :3] - frame), 0, 65535) * rgba.any(axis=2, keepdims=True)
    assert np.array_equal(rgba_16_bit, np.dstack([colour, 257 * rgba[..., 3]]))
    assert np.abs(composite - (replacement + rgba[..., 3:] / 255 * (colour - replacement))).max() <= 0.51
