"""The global illumination change from the background image to a frame: a robust fit on a grid of samples."""

import math

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel, kernel
from unstill.kernels.lanes import Lanes
from unstill.kernels.planes import load_colours
from unstill.models.fusion.colour_kernel import apply_illumination, compute_squared_norm
from unstill.models.fusion.layout import HISTOGRAM_BINS, SAME_ILLUMINATION, SAMPLE_GRID, Illumination

_MAX_LOG_GAIN = 2.5
_TOLERANCES = (16.0, 10.0, 6.0, 5.0)  # levels; each iteration of the fit has fewer inliers
_MIN_SCORE_RATIO, _MIN_INLIER_FRACTION = 1.12, 0.25
_LUMA_PRIOR, _COLOUR_PRIOR = 15.0, 0.5  # variances below which the fit tends to a pure gain


@inline_kernel
def _collect_samples(
    image: np.ndarray, background: np.ndarray, confidence: np.ndarray, valid_mask: np.ndarray, samples: np.ndarray
) -> float:
    """Fill the samples with means of 2x2 pixels. Return the median gain."""
    height, width = confidence.shape
    weights, histogram = samples[6, 0], samples[6, 0, SAMPLE_GRID * SAMPLE_GRID :]
    histogram[:] = 0
    total = 0.0
    for index in range(SAMPLE_GRID * SAMPLE_GRID):
        y = (2 * (index // SAMPLE_GRID) + 1) * (height - 1) // (2 * SAMPLE_GRID)
        x = (2 * (index % SAMPLE_GRID) + 1) * (width - 1) // (2 * SAMPLE_GRID)
        for row in range(6):
            plane = image[row] if row < 3 else background[row - 3]
            samples[row, 0, index] = (plane[y, x] + plane[y, x + 1] + plane[y + 1, x] + plane[y + 1, x + 1]) / 4
        current, reference = samples[0, 0, index], samples[3, 0, index]
        is_valid = valid_mask[y, x] and 0 <= reference < 250 and current < 250
        weights[index] = 0.1 + confidence[y, x] if is_valid else 0
        if is_valid:
            bin_index = (math.log((current + 2) / (reference + 2)) / _MAX_LOG_GAIN + 1) * (HISTOGRAM_BINS / 2)
            histogram[min(max(int(bin_index), 0), HISTOGRAM_BINS - 1)] += weights[index]
            total += weights[index]
    bin_index, cumulative = 0, histogram[0]
    while bin_index < HISTOGRAM_BINS - 1 and cumulative < total / 2:
        bin_index += 1
        cumulative += histogram[bin_index]
    return math.exp(((bin_index + 0.5) * 2 / HISTOGRAM_BINS - 1) * _MAX_LOG_GAIN)


@inline_kernel
def _load_weighted_samples(
    samples: np.ndarray, offset: int, illumination: Illumination, tolerance: float
) -> tuple[Lanes, Lanes, Lanes]:
    current, reference = load_colours(samples, offset), load_colours(samples[3:], offset)
    similarity = 1 / (
        1 + compute_squared_norm(current - apply_illumination(reference, illumination)) * (1 / tolerance**2)
    )
    return current, reference, lanes.load(samples[6], offset) * similarity * similarity


@inline_kernel
def _score_fit(samples: np.ndarray, illumination: Illumination, tolerance: float) -> float:
    total = lanes.splat(0.0)
    for offset in range(0, SAMPLE_GRID * SAMPLE_GRID, WIDTH):
        total += _load_weighted_samples(samples, offset, illumination, tolerance)[2]
    return lanes.reduce_sum(total)


@inline_kernel
def _compute_means(sums: Lanes, total: float) -> tuple[float, float, float]:
    y, u, v = lanes.unpack_channels(sums)
    return lanes.reduce_sum(y) / total, lanes.reduce_sum(u) / total, lanes.reduce_sum(v) / total


@inline_kernel
def _refine_fit(samples: np.ndarray, illumination: Illumination, tolerance: float) -> Illumination:
    current_sum = reference_sum = products = squares = lanes.pack_channels(0, 0, 0)
    weights = lanes.splat(0.0)
    for offset in range(0, SAMPLE_GRID * SAMPLE_GRID, WIDTH):
        current, reference, weight = _load_weighted_samples(samples, offset, illumination, tolerance)
        weights += weight
        current_sum, reference_sum = current_sum + weight * current, reference_sum + weight * reference
        products, squares = products + weight * current * reference, squares + weight * reference * reference
    total = lanes.reduce_sum(weights) + 1e-6
    (y, u, v), (old_y, old_u, old_v) = _compute_means(current_sum, total), _compute_means(reference_sum, total)
    (yy, uu, vv), (old_yy, old_uu, old_vv) = _compute_means(products, total), _compute_means(squares, total)
    mean_gain = (y + 2) / (old_y + 2)
    gain = (yy - y * old_y + _LUMA_PRIOR * mean_gain) / (old_yy - old_y * old_y + _LUMA_PRIOR)
    colour_variance = old_uu + old_vv - old_u * old_u - old_v * old_v
    colour = (uu + vv - u * old_u - v * old_v + _COLOUR_PRIOR * mean_gain) / (colour_variance + _COLOUR_PRIOR)
    colour = min(max(colour, 0.0), 8.0)
    return gain, y - gain * old_y, colour, (u - colour * old_u) / (y + 4), (v - colour * old_v) / (y + 4)


@kernel
def fit_illumination(
    image: np.ndarray, background: np.ndarray, confidence: np.ndarray, valid_mask: np.ndarray, samples: np.ndarray
) -> Illumination:
    """Return the change that fits most of `image`, or `SAME_ILLUMINATION` if none fits clearly better than that."""
    gain = _collect_samples(image, background, confidence, valid_mask, samples)
    illumination = gain, 0.0, gain, 0.0, 0.0
    for tolerance in _TOLERANCES:
        illumination = _refine_fit(samples, illumination, tolerance)
    score, min_tolerance = _score_fit(samples, illumination, _TOLERANCES[-1]), _TOLERANCES[-1]
    max_score = _score_fit(samples, illumination, np.inf)
    is_significant = (
        score > _MIN_SCORE_RATIO * _score_fit(samples, SAME_ILLUMINATION, min_tolerance)
        and score > _MIN_INLIER_FRACTION * max_score
    )
    # A uniform object that fills the view would otherwise fit as a change that removes all contrast.
    return illumination if is_significant and 0.4 * gain < illumination[0] < 2.5 * gain else SAME_ILLUMINATION
