"""Downsampling a frame to the working image: box means, in full-range BT.601 YUV."""

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel, kernel
from unstill.kernels.lanes import Lanes
from unstill.kernels.planes import load_colours, store_colours


@kernel
def _sum_columns(line: np.ndarray, length: int, factor: int, output: np.ndarray) -> None:
    """Fill `output` with sums of `factor` values, padding `length` values with the last. `line` is overwritten."""
    line[length : output.size * factor] = line[length - 1]
    while factor % 2 == 0:
        factor //= 2
        for offset in range(0, output.size * factor, WIDTH):
            even, odd = lanes.load_pairs(line, 2 * offset)
            lanes.store(line, offset, even + odd)
    for offset in range(0, output.size, WIDTH):
        if factor == 1:
            total = lanes.load(line, offset)
        else:
            total = lanes.splat(0.0)
            for phase in range(factor):
                total += lanes.gather(line, (lanes.iota() + offset) * factor + phase)
        lanes.store(output, offset, total)


@inline_kernel
def _convert_channel(matrix: np.ndarray, channel: int, value: Lanes) -> Lanes:
    first, second, third = lanes.unpack_channels(value)
    return first * matrix[channel, 0] + second * matrix[channel, 1] + third * matrix[channel, 2] + matrix[channel, 3]


@inline_kernel
def _convert_row(image: np.ndarray, row: int, matrix: np.ndarray, factor: int) -> None:
    width = image.shape[2]
    for offset in range(row * width, (row + 1) * width, WIDTH):
        mean = load_colours(image, offset) * (1 / factor**2)
        y = lanes.clamp(_convert_channel(matrix, 0, mean), 0, 255)
        store_colours(
            image, offset, lanes.pack_channels(y, _convert_channel(matrix, 1, mean), _convert_channel(matrix, 2, mean))
        )


@kernel
def downsample_pixels(
    frames: np.ndarray, matrix: np.ndarray, factor: int, image: np.ndarray, lines: np.ndarray, start: int, stop: int
) -> None:
    """Fill rows of `image` from one frame, (1, H, W[, 3]). `lines` is scratch: three long rows."""
    height, width = frames.shape[1:3]
    for row in range(start, stop):
        for column in range(0, width, WIDTH):
            total = lanes.pack_channels(0, 0, 0)
            for source in range(row * factor, (row + 1) * factor):
                total += lanes.load_pixels(frames, min(source, height - 1) * width + column, width - column)
            store_colours(lines, column, total)
        for channel in range(3):
            _sum_columns(lines[channel, 0], width, factor, image[channel, row])
        _convert_row(image, row, matrix, factor)


@inline_kernel
def _sum_rows(plane: np.ndarray, first: int, count: int, row_shift: int, column: int) -> Lanes:
    height, width = plane.shape
    total = lanes.splat(0.0)
    for source in range(first, first + count):
        total += lanes.load(plane, min(source >> row_shift, height - 1) * plane.strides[0] + column, width - column)
    return total


@kernel
def downsample_planes(
    planes: tuple, matrix: np.ndarray, factor: int, image: np.ndarray, lines: np.ndarray, start: int, stop: int
) -> None:
    """As `downsample_pixels`, from a decoder's 8-bit 4:2:0 planes."""
    line = lines[0, 0]
    for row in range(start, stop):
        for channel in range(3):
            plane = planes[channel]
            width, column_factor = plane.shape[1], factor
            if channel == 0:
                for column in range(0, width, WIDTH):
                    lanes.store(line, column, _sum_rows(plane, row * factor, factor, 0, column))
            elif factor % 2 == 0:
                column_factor = factor // 2
                for column in range(0, width, WIDTH):
                    lanes.store(line, column, 4 * _sum_rows(plane, row * column_factor, column_factor, 0, column))
            else:
                for column in range(0, width, WIDTH):
                    total = _sum_rows(plane, row * factor, factor, 1, column)
                    first, second = lanes.interleave(total, total)
                    lanes.store(line, 2 * column, first)
                    lanes.store(line, 2 * column + WIDTH, second)
                width *= 2
            _sum_columns(line, width, column_factor, image[channel, row])
        _convert_row(image, row, matrix, factor)
