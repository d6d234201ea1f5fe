"""Converts 8-bit YUV 4:2:0 planes to interleaved RGB or BGR."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import kernel
from unstill.kernels.threads import parallel_for

_MIN_PIXELS_PER_THREAD = 1_500_000


def convert_planes(
    planes: Sequence[np.ndarray], is_full_range: bool, matrix: tuple[float, float], *, bgr: bool
) -> np.ndarray:
    """Return uint8 (H, W, 3) for Y, U and V `planes` and `matrix` (Kr, Kb). Chroma is not interpolated."""
    (y, u, v), (red_weight, blue_weight) = planes, matrix
    luma_gain, black_level, chroma_gain = (1, 0, 1) if is_full_range else (255 / 219, 16, 255 / 224)
    # The first and last channels each depend on one chroma plane, and green depends on both.
    (first_plane, first_weight), (last_plane, last_weight) = [(v, red_weight), (u, blue_weight)][:: -1 if bgr else 1]
    first_gain, last_gain = (2 * (1 - weight) * chroma_gain for weight in (first_weight, last_weight))
    green_weight = 1 - red_weight - blue_weight
    green_gains = -first_gain * first_weight / green_weight, -last_gain * last_weight / green_weight
    coefficients = np.array([luma_gain, 0.5 - luma_gain * black_level, first_gain, last_gain, *green_gains], np.float32)
    height, width = y.shape
    output = np.empty((height, width, 3), np.uint8)
    inputs = *_flatten_plane(y), *_flatten_plane(first_plane), *_flatten_plane(last_plane)
    parallel_for(_convert_rows, *inputs, coefficients, output, total=height, grain=_MIN_PIXELS_PER_THREAD // width)
    return output


def _flatten_plane(plane: np.ndarray) -> tuple[np.ndarray, int]:
    """Return a plane's bytes and row stride, so that padded and unpadded planes have one Numba type."""
    (height, width), stride = plane.shape, plane.strides[0]
    return as_strided(plane, ((height - 1) * stride + width,), (1,), writeable=False), stride


@kernel
def _convert_rows(
    luma_plane: Any, luma_stride: int, first_plane: Any, first_stride: int, last_plane: Any, last_stride: int,
    coefficients: Any, output: Any, start: int, stop: int,
) -> None:  # fmt: skip
    width = output.shape[1]
    luma_gain, luma_offset, first_gain, last_gain = coefficients[0], coefficients[1], coefficients[2], coefficients[3]
    first_green_gain, last_green_gain = coefficients[4], coefficients[5]
    for row in range(start, stop):
        for column in range(0, width, 2 * WIDTH):
            sample_count = (width - column + 1) >> 1
            first = lanes.load(first_plane, (row >> 1) * first_stride + (column >> 1), sample_count) - 128
            last = lanes.load(last_plane, (row >> 1) * last_stride + (column >> 1), sample_count) - 128
            first, next_first = lanes.interleave(first, first)
            last, next_last = lanes.interleave(last, last)
            for half in range(2):
                x = column + half * WIDTH
                luma = lanes.load(luma_plane, row * luma_stride + x, width - x) * luma_gain + luma_offset
                green = first * first_green_gain + last * last_green_gain
                chroma = lanes.pack_channels(first * first_gain, green, last * last_gain)
                lanes.store_pixels(output, row * width + x, lanes.clamp(luma + chroma, 0.0, 255.0), width - x)
                first, last = next_first, next_last
