"""Sparse 8-bit convolutions: 16 output channels in the lanes, and several pixels at a time."""

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel, kernel
from unstill.kernels.lanes import Lanes
from unstill.kernels.lanes.arithmetic import from_float_bits
from unstill.kernels.lanes.dot_product import accumulate_dot, widen_sums
from unstill.kernels.stack import allocate_stack_array
from unstill.models.fusion.layout import CELL, MAX_ACTIVATION, MAX_STEPS_PER_SUM
from unstill.models.fusion.network import ACTIVATION_ZERO, LEAKY_SLOPE, LOGIT_SCALE, LOGIT_ZERO

_GROUP_SIZE = 8 if lanes.HAS_AVX512 else 5  # pixels whose sums fit in the registers
_SUMS_SIZE = 8 * WIDTH


@inline_kernel
def _list_positions(cells: np.ndarray, level: int, width: int, start: int, stop: int, positions: np.ndarray) -> int:
    """List the (y, x) of the pixels of `level` that overlap a selected cell. Return their count."""
    count, run, side = 0, max(CELL >> level, 1), max((1 << level) // CELL, 1)
    for y in range(start, stop):
        top = (y << level) // CELL
        for first in range(0, width, run):
            left, selected = (first << level) // CELL, 0
            for row in range(top, min(top + side, cells.shape[0])):
                for column in range(left, min(left + side, cells.shape[1])):
                    selected |= cells[row, column]
            if selected:
                for x in range(first, first + run):
                    positions[count, 0], positions[count, 1] = y, x
                    count += 1
    return count


@inline_kernel
def _locate_window(geometry: np.ndarray, positions: np.ndarray, index: int) -> int:
    """Return the offset of a pixel's window. An incomplete last group repeats its final pixel."""
    index = min(index, len(positions) - 1)
    return geometry[0, 0] + positions[index, 0] * geometry[0, 1] + positions[index, 1] * geometry[0, 2]


@inline_kernel
def _add_sums(totals: np.ndarray, index: int, sums: Lanes) -> None:
    if index < _GROUP_SIZE:  # otherwise the compiler removes the work for these sums
        lanes.store(totals, index * WIDTH, lanes.load_ints(totals, index * WIDTH) + widen_sums(sums))


@inline_kernel
def _compute_dot_products(windows: tuple, taps: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> None:
    for index in range(_GROUP_SIZE):
        lanes.store(totals, index * WIDTH, lanes.as_ints(0))
    for first in range(0, len(taps), MAX_STEPS_PER_SUM):
        a = b = c = d = e = f = g = h = lanes.as_ints(0)
        for step in range(first, min(first + MAX_STEPS_PER_SUM, len(taps))):
            tap, row = taps[np.uintp(step)], lanes.load_ints(weights, (step + 2) * WIDTH)
            a, b = accumulate_dot(a, windows[0], tap, row), accumulate_dot(b, windows[1], tap, row)
            c, d = accumulate_dot(c, windows[2], tap, row), accumulate_dot(d, windows[3], tap, row)
            e, f = accumulate_dot(e, windows[4], tap, row), accumulate_dot(f, windows[5], tap, row)
            g, h = accumulate_dot(g, windows[6], tap, row), accumulate_dot(h, windows[7], tap, row)
        _add_sums(totals, 0, a)
        _add_sums(totals, 1, b)
        _add_sums(totals, 2, c)
        _add_sums(totals, 3, d)
        _add_sums(totals, 4, e)
        _add_sums(totals, 5, f)
        _add_sums(totals, 6, g)
        _add_sums(totals, 7, h)


@inline_kernel
def _add_upsampled(buffer: np.ndarray, target: np.ndarray, y: int, x: int, channel: int, value: Lanes) -> None:
    for row in range(2 * y, min(2 * y + 2, target[3])):
        for column in range(2 * x, min(2 * x + 2, target[4])):
            offset = target[0] + row * target[1] + column * target[2] + channel
            lanes.store(
                buffer,
                offset,
                lanes.clamp(lanes.load_ints(buffer, offset) + value - ACTIVATION_ZERO, 0, MAX_ACTIVATION),
            )


@kernel
def convolve_rows(
    buffer: np.ndarray,
    weights: np.ndarray,
    taps: np.ndarray,
    geometry: np.ndarray,
    cells: np.ndarray,
    scratch: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Compute rows of one layer in the selected `cells`. `scratch` has a row for each pixel of level 1.

    The rows of `geometry` are: the origin and strides of the input windows, the level and the maximum output; the
    output's `FeatureMap`; and that of the skip connection, or zeros.
    """
    level, max_output, width = geometry[0, 3], geometry[0, 4], geometry[1, 4]
    origin, row_stride, column_stride = geometry[1, 0], geometry[1, 1], geometry[1, 2]
    slope, zero = (LEAKY_SLOPE, ACTIVATION_ZERO) if max_output == MAX_ACTIVATION else (1.0, LOGIT_ZERO)
    positions = scratch[start * width :]
    positions = positions[: _list_positions(cells, level, width, start, stop, positions)]
    totals = allocate_stack_array(_SUMS_SIZE, np.int32)
    for first in range(0, len(positions), _GROUP_SIZE):
        windows = (
            buffer[_locate_window(geometry, positions, first) :],
            buffer[_locate_window(geometry, positions, first + 1) :],
            buffer[_locate_window(geometry, positions, first + 2) :],
            buffer[_locate_window(geometry, positions, first + 3) :],
            buffer[_locate_window(geometry, positions, first + 4) :],
            buffer[_locate_window(geometry, positions, first + 5) :],
            buffer[_locate_window(geometry, positions, first + 6) :],
            buffer[_locate_window(geometry, positions, first + 7) :],
        )
        for group in range(len(weights)):
            table = weights[group]
            _compute_dot_products(windows, taps, table, totals)
            scale, bias = from_float_bits(lanes.load_ints(table, 0)), from_float_bits(lanes.load_ints(table, WIDTH))
            for index in range(min(_GROUP_SIZE, len(positions) - first)):
                y, x = positions[first + index, 0], positions[first + index, 1]
                output = lanes.load(totals, index * WIDTH) * scale + bias
                value = lanes.as_ints(lanes.clamp(lanes.maximum(output, output * slope) + zero, 0, max_output) + 0.5)
                lanes.store(buffer, origin + y * row_stride + x * column_stride + group * WIDTH, value)
                if geometry[2, 3]:
                    _add_upsampled(buffer, geometry[2], y, x, group * WIDTH, value)


@kernel
def dilate_cells(counts: np.ndarray, min_count: int, selected: np.ndarray) -> int:
    """Select the cells whose count is at least `min_count`, and their eight neighbours. Return the sum of `counts`."""
    height, width = counts.shape
    total = 0
    for y in range(height):
        for x in range(width):
            selected[y, x] = 0
    for y in range(height):
        for x in range(width):
            total += counts[y, x]
            if counts[y, x] >= min_count:
                for row in range(max(y - 1, 0), min(y + 2, height)):
                    selected[row, max(x - 1, 0)] = selected[row, x] = selected[row, min(x + 1, width - 1)] = 1
    return total


@kernel
def write_probabilities(
    buffer: np.ndarray, logits: np.ndarray, bias: float, partial: np.ndarray, full: np.ndarray, output: np.ndarray
) -> None:
    """Fill `output` from the `FeatureMap` `logits` in `partial` cells, with 1 in `full` cells, and 0 elsewhere."""
    origin, row_stride, column_stride = logits[0], logits[1], logits[2]
    height, width = output.shape
    lane = lanes.iota()
    for y in range(height // CELL):
        for column in range(0, width, WIDTH):
            x = column // CELL
            is_partial = lanes.where(lane < CELL, partial[y, x], partial[y, x + 1]) > 0
            constant = lanes.where(lane < CELL, full[y, x], full[y, x + 1])
            for row in range(y * CELL, (y + 1) * CELL):
                probability = constant
                if partial[y, x] or partial[y, x + 1]:
                    first = origin + row // 2 * row_stride + column // 2 * column_stride + row % 2 * 2
                    stored = lanes.gather(buffer[first:], (lane >> 1) * column_stride + (lane & 1))
                    logit = (stored - LOGIT_ZERO) * (1 / LOGIT_SCALE) + bias
                    probability = lanes.where(is_partial, 1 / (1 + lanes.exp(-logit)), constant)
                lanes.store(output, row * width + column, probability)
