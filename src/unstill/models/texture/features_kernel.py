"""The texture model's features, in 16-bit fixed point: a double local binary pattern, and hue vectors."""

from typing import Any

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel
from unstill.kernels.lanes import Lanes, int16
from unstill.models.frame_conversion_kernel import compute_luma
from unstill.models.texture.constants import BITS, CELLS

ONE = 32767.0
"""Features are kept as int16, with this for 1."""

_HALF_ROOT_THREE = 0.8660254
_LUMA_SCALE = 128
_DARK_LEVEL = 64.0  # saturation is noise in the dark, so it fades below this level


@inline_kernel
def fill_line(frame: np.ndarray, row: int, is_bgr: bool, lines: np.ndarray) -> None:
    """Write a row's luma and hue vectors to `lines[row % 3]`, after one block of padding that repeats the border."""
    height, width = frame.shape[1], frame.shape[2]
    line, first = lines[(row + 3) % 3], min(max(row, 0), height - 1) * width
    for column in range(0, width, WIDTH):
        pixels = lanes.load_pixels(frame, first + column, width - column)
        lanes.store(line[0], WIDTH + column, compute_luma(pixels, is_bgr) * _LUMA_SCALE)
        if frame.ndim == 4:
            # Angles start from green, so the other channel order only mirrors the circle.
            red, green, blue = lanes.unpack_channels(pixels)
            hue_x, hue_y = green - (red + blue) * 0.5, (red - blue) * _HALF_ROOT_THREE
            brightest = lanes.channel_max(pixels)
            chroma = brightest + lanes.channel_max(-pixels)
            scale = (
                (ONE - 1)
                * chroma
                / (lanes.maximum(brightest, _DARK_LEVEL) * lanes.sqrt(hue_x * hue_x + hue_y * hue_y) + 1e-9)
            )
            lanes.store(line[1], WIDTH + column, hue_x * scale)
            lanes.store(line[2], WIDTH + column, hue_y * scale)
    for plane in range(3):
        line[plane, WIDTH - 1], line[plane, WIDTH + width] = line[plane, WIDTH], line[plane, WIDTH + width - 1]


@inline_kernel
def _splat(value: float) -> Any:
    return int16.from_ints(lanes.as_ints(int(value)))


@inline_kernel
def compute_features(
    lines: np.ndarray, row: int, column: int, tolerance: float, in_colour: bool, current_features: np.ndarray
) -> None:
    """Write a block's features: a brighter and a darker bit for each neighbour, then each cell's hue vector."""
    stride = lines.shape[2]
    centre = int16.load(lines, row % 3 * 3 * stride + WIDTH + column)
    upper_limit, lower_limit = _splat(tolerance * _LUMA_SCALE), _splat(-tolerance * _LUMA_SCALE)
    for cell_row in range(3):
        for cell_column in range(3):
            cell = 3 * cell_row + cell_column
            offset = (row + 2 + cell_row) % 3 * 3 * stride + WIDTH + column + cell_column - 1
            if cell != CELLS // 2:
                difference, bit = int16.subtract(int16.load(lines, offset), centre), 2 * (cell - (cell > CELLS // 2))
                int16.store(current_features, bit * WIDTH, int16.compare_greater(difference, upper_limit))
                int16.store(current_features, (bit + 1) * WIDTH, int16.compare_greater(lower_limit, difference))
            if in_colour:
                int16.store(current_features, (BITS + 2 * cell) * WIDTH, int16.load(lines, offset + stride))
                int16.store(current_features, (BITS + 2 * cell + 1) * WIDTH, int16.load(lines, offset + 2 * stride))


@inline_kernel
def _load_difference(current_features: np.ndarray, features: np.ndarray, offset: int, index: int) -> Any:
    current, stored = int16.load(current_features, index * WIDTH), int16.load(features, offset + index * WIDTH)
    return int16.absolute_difference(current, stored)


@inline_kernel
def compute_texture_distance(current_features: np.ndarray, features: np.ndarray, offset: int) -> Lanes:
    """Return the mean absolute difference of the bits."""
    mean = _splat(0)
    for bit in range(0, BITS, 2):
        brighter = _load_difference(current_features, features, offset, bit)
        pair_sum = int16.add(brighter, _load_difference(current_features, features, offset, bit + 1))
        mean = int16.add(mean, int16.multiply_high(pair_sum, _splat(65536 / BITS)))
    return int16.unsigned_to_floats(mean) * (1 / ONE)


@inline_kernel
def compute_colour_distance(current_features: np.ndarray, features: np.ndarray, offset: int) -> Lanes:
    """Return the mean distance of the hue vectors. A 16-sided norm is within 1% of the Euclidean one."""
    mean = _splat(0)
    for cell in range(CELLS):
        x = _load_difference(current_features, features, offset, BITS + 2 * cell)
        y = _load_difference(current_features, features, offset, BITS + 2 * cell + 1)
        larger, smaller = int16.unsigned_maximum(x, y), int16.unsigned_minimum(x, y)
        near_axis, near_diagonal = _project(larger, smaller, 0.9903, 0.197), _project(larger, smaller, 0.8395, 0.561)
        mean = int16.add(mean, int16.unsigned_maximum(near_axis, near_diagonal))
    return int16.unsigned_to_floats(mean) * (2 / ONE)


@inline_kernel
def _project(x: Any, y: Any, cosine: float, sine: float) -> Any:
    """Return half of one cell's share of the mean, which cannot overflow."""
    scale = 32768 / CELLS
    return int16.add(int16.multiply_high(x, _splat(cosine * scale)), int16.multiply_high(y, _splat(sine * scale)))


@inline_kernel
def update_features(current_features: np.ndarray, features: np.ndarray, offset: int, gain: Lanes) -> None:
    """Move the features at `offset` toward the current ones by `gain`, from 0 to 1."""
    factor, bias = int16.from_ints(lanes.as_ints(lanes.minimum(gain * 65536 + 0.5, 65535))), _splat(32768)
    for index in range(0, features.shape[2] * WIDTH, WIDTH):
        old, target = int16.load(features, offset + index), int16.load(current_features, index)
        # Scaling each value, not their difference, cannot overflow, and the two truncation errors cancel on average.
        scaled_target = int16.multiply_high(int16.add(target, bias), factor)
        step = int16.subtract(scaled_target, int16.multiply_high(int16.add(old, bias), factor))
        int16.store(features, offset + index, int16.add(old, step))
