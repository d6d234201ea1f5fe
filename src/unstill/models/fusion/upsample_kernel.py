"""Upsampling probabilities to a mask of the frame's size, guided by the frame's edges."""

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.bits import count_trailing_zeros
from unstill.kernels.jit import inline_kernel, kernel
from unstill.kernels.lanes import Lanes
from unstill.kernels.planes import load_clamped

_MIN_PROBABILITY = 0.02
_REGULARIZATION = 20.0  # variance of luma below which the frame has little effect on the mask


@inline_kernel
def _fit_guide_slope(probability: np.ndarray, luma: np.ndarray, y: int, x: int) -> float:
    """Return the regression slope of probability on luma in 3x3 pixels: the guided filter of He, Sun and Tang."""
    sum_p = sum_l = sum_pl = sum_ll = 0.0
    for row in range(y - 1, y + 2):
        for column in range(x - 1, x + 2):
            position = min(max(row, 0), luma.shape[0] - 1), min(max(column, 0), luma.shape[1] - 1)
            p, level = probability[position], luma[position] - luma[y, x]
            sum_p, sum_l, sum_pl, sum_ll = sum_p + p, sum_l + level, sum_pl + p * level, sum_ll + level * level
    return (sum_pl - sum_p * sum_l / 9) / (sum_ll - sum_l * sum_l / 9 + 9 * _REGULARIZATION)


@inline_kernel
def _interpolate_bilinear(plane: np.ndarray, y: int, x: int, offset_y: float, offset_x: Lanes) -> Lanes:
    """Return bilinear samples up to half a pixel from the centre of (y, x)."""
    neighbour_row = min(max(y + (1 if offset_y > 0 else -1), 0), plane.shape[0] - 1)
    before, after, fraction = max(x - 1, 0), min(x + 1, plane.shape[1] - 1), abs(offset_y)
    left = plane[y, before] + fraction * (plane[neighbour_row, before] - plane[y, before])
    centre = plane[y, x] + fraction * (plane[neighbour_row, x] - plane[y, x])
    right = plane[y, after] + fraction * (plane[neighbour_row, after] - plane[y, after])
    return centre + abs(offset_x) * (lanes.where(offset_x < 0, left, right) - centre)


@inline_kernel
def _upsample_pixel(
    probability: np.ndarray,
    luma: np.ndarray,
    y: int,
    x: int,
    frame: np.ndarray,
    guide: tuple,
    factor: int,
    outputs: tuple,
) -> None:
    soft_mask, mask = outputs
    height, width = mask.shape
    row_length, weights = guide
    slope = _fit_guide_slope(probability, luma, y, x)
    end = min((x + 1) * factor, width)
    for row in range(y * factor, min((y + 1) * factor, height)):
        offset_y = (row + 0.5) / factor - 0.5 - y
        for column in range(x * factor, end, WIDTH):
            offset_x = (lanes.iota() + (column + 0.5)) * (1 / factor) - (x + 0.5)
            # Whole blocks are faster to load than partial ones.
            first, second, third = lanes.unpack_channels(
                lanes.load_pixels(frame, row * row_length + column, width - column)
            )
            level = first * weights[0] + second * weights[1] + third * weights[2] + weights[3]
            detail = level - _interpolate_bilinear(luma, y, x, offset_y, offset_x)
            value = lanes.clamp(_interpolate_bilinear(probability, y, x, offset_y, offset_x) + slope * detail, 0, 1)
            in_pixel, offset = lanes.iota() < end - column, row * width + column
            levels = lanes.where(in_pixel, lanes.rint(value * 255), lanes.load(soft_mask, offset, width - column))
            lanes.store(soft_mask, offset, levels, width - column)
            lanes.store(mask, offset, lanes.where(levels > 127, 255, 0), width - column)


@kernel
def upsample_rows(
    probability: np.ndarray,
    luma: np.ndarray,
    frame: np.ndarray,
    guide: tuple,
    factor: int,
    outputs: tuple,
    start: int,
    stop: int,
) -> None:
    """Write rows of the soft mask (0 to 255) and the mask, which both start as zeros.

    `guide` is the frame's row length in pixels, and the weights and offset that make its luma match `luma`.
    """
    soft_mask, mask = outputs
    height, width = probability.shape
    for y in range(start, stop):
        rows = slice(y * factor, (y + 1) * factor)
        for first in range(0, width, WIDTH):
            low, high = lanes.splat(1.0), lanes.splat(0.0)
            for row in range(max(y - 1, 0), min(y + 2, height)):
                for dx in range(-1, 2):
                    neighbours = load_clamped(probability, row * width, first + dx, width)
                    low, high = lanes.minimum(low, neighbours), lanes.maximum(high, neighbours)
            inside = lanes.iota() + first < -(-mask.shape[1] // factor)
            pending, solid = (
                lanes.to_bitmask(inside & (high > _MIN_PROBABILITY)),
                lanes.to_bitmask(low > 1 - _MIN_PROBABILITY),
            )
            while pending:
                lane = int(count_trailing_zeros(pending))
                run = int(count_trailing_zeros(~(solid >> lane)))
                if run:
                    columns = slice((first + lane) * factor, (first + lane + run) * factor)
                    soft_mask[rows, columns] = mask[rows, columns] = 255
                else:
                    _upsample_pixel(probability, luma, y, first + lane, frame, guide, factor, outputs)
                pending &= -1 << (lane + max(run, 1))
