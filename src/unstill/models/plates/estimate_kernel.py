"""Kernels that estimate the empty scene. Thumbnails are planar: (N, channels, height, width)."""

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel, kernel
from unstill.kernels.lanes import Lanes
from unstill.models.plates.constants import WHITE

_REWEIGHTINGS = 2
_UNSELECTED_WEIGHT = 1e-9  # the weight of a sample that is not selected; it counts only where all others are NaN


@kernel
def downsample_image(image: np.ndarray, cell: int, line: np.ndarray, thumbnail: np.ndarray) -> None:
    """Average square cells of an image (1, H, W[, 3]); the last cells may be smaller. `line` is scratch for a row."""
    height, width = image.shape[1], image.shape[2]
    channels = len(thumbnail)
    for y in range(thumbnail.shape[1]):
        rows = min(cell, height - y * cell)
        for offset in range(0, width * channels, WIDTH):
            total, count = lanes.splat(0.0), width * channels - offset
            for row in range(y * cell, y * cell + rows):
                total += lanes.load(image, row * width * channels + offset, count)
            lanes.store(line, offset, total, count)
        for x in range(thumbnail.shape[2]):
            columns = min(cell, width - x * cell)
            for channel in range(channels):
                level, first = np.float32(0), np.uint64(x * cell * channels + channel)
                for column in range(columns):
                    level += line[first + np.uint64(column * channels)]
                thumbnail[channel, y, x] = level / np.float32(rows * columns)


@kernel
def count_similar_samples(thumbnails: np.ndarray, tolerance: float, support: np.ndarray) -> None:
    """For each sample and cell, sum the similarity of the other samples: 1 if equal, 0 at twice `tolerance`."""
    samples, channels, area = thumbnails.shape[0], thumbnails.shape[1], support[0].size
    for offset in range(0, area, WIDTH):
        count = area - offset
        for first in range(samples):
            total = lanes.splat(-1.0)
            for second in range(samples):
                distance = lanes.splat(0.0)
                for channel in range(channels):
                    value = lanes.load(thumbnails, (first * channels + channel) * area + offset, count)
                    other = lanes.load(thumbnails, (second * channels + channel) * area + offset, count)
                    distance = lanes.maximum(distance, abs(value - other))
                total += lanes.maximum(1 - distance * distance * (0.25 / tolerance**2), 0)
            lanes.store(support, first * area + offset, total, count)


@kernel
def count_differing_cells(
    thumbnails: np.ndarray, image: np.ndarray, runs: np.ndarray, tolerance: float, counts: np.ndarray
) -> None:
    """Add to `counts` (regions, N) the cells of each region in which each sample differs from the image."""
    channels, area = image.shape[0], image[0].size
    for run in range(len(runs)):
        first, stop = runs[run, 0] * image.shape[2] + runs[run, 1], runs[run, 0] * image.shape[2] + runs[run, 2]
        for offset in range(first, stop, WIDTH):
            for sample in range(len(thumbnails)):
                differing = lanes.splat(False)
                for channel in range(channels):
                    value = lanes.load(thumbnails, (sample * channels + channel) * area + offset, area - offset)
                    differing |= abs(value - lanes.load(image, channel * area + offset, area - offset)) > tolerance
                counts[runs[run, 3], sample] += lanes.reduce_sum(
                    lanes.as_floats(differing & (lanes.iota() < stop - offset))
                )


@inline_kernel
def _compute_robust_mean(scratch: np.ndarray, samples: int, centre: Lanes, scale: float) -> Lanes:
    total, weights = centre * 0, lanes.splat(1e-20)
    for sample in range(samples):
        value = lanes.load_like(scratch, 4 * WIDTH * sample + WIDTH, centre)
        distance = lanes.channel_max(abs(value - centre)) * (1 / scale)
        penalty = 1 + distance * distance
        weight = lanes.load(scratch, 4 * WIDTH * sample) / (penalty * penalty)
        total, weights = total + weight * value, weights + weight
    return total / weights


@kernel
def blend_samples(
    band: np.ndarray, is_selected: np.ndarray, gains: np.ndarray, tolerance: float, scratch: np.ndarray, out: np.ndarray
) -> None:
    """Compute a robust mean of the samples (N, rows, W[, 3]) that `is_selected` (N, W) marks in each column.

    Negative levels are missing. `gains` is (N, 3, 16), and `scratch` (N, 4, 16).
    """
    samples, rows, width = band.shape[0], band.shape[1], band.shape[2]
    for row in range(rows):
        for column in range(0, width, WIDTH):
            count = width - column
            total, weights = lanes.load_pixels(band, 0, 0), lanes.splat(1e-20)
            for sample in range(samples):
                value = lanes.load_pixels(band, (sample * rows + row) * width + column, count)
                weight = lanes.where(lanes.load(is_selected, sample * width + column, count), 1.0, _UNSELECTED_WEIGHT)
                weight = lanes.where(lanes.channel_max(value) >= 0, weight, 0.0)
                clipped = lanes.clamp(value - (WHITE - 1), 0, 1)
                corrected = value * lanes.load_like(gains, 3 * WIDTH * sample, value)
                value = lanes.clamp(corrected, clipped * value, 255)
                lanes.store(scratch, 4 * WIDTH * sample, weight)
                lanes.store(scratch, 4 * WIDTH * sample + WIDTH, value)
                total, weights = total + weight * value, weights + weight
            mean = total / weights
            for _ in range(_REWEIGHTINGS):
                mean = _compute_robust_mean(scratch, samples, mean, 2 * tolerance)
            mean = lanes.clamp(mean, 0, 255)
            lanes.store_pixels(out, row * width + column, lanes.rint(mean) if out.itemsize == 1 else mean, count)
