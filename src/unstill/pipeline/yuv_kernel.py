"""Converts colour arrays to full-range BT.601 4:2:0, several times faster than FFmpeg's scaler."""

from typing import Any

import numpy as np

from unstill.kernels.jit import kernel


@kernel
def convert_to_yuv(rows: Any, weights: Any, y: Any, u: Any, v: Any) -> None:
    """Fill the planes from `rows`, which is uint8 (H, 3 * W). Each chroma sample is that of its top-left pixel.

    `weights` is int32 (3, 3): for each plane, the weight of each channel in 256ths.
    """
    for index in range(len(y)):
        row = rows[index]
        _mix_channels(row, weights[0], y[index])
        if index % 2 == 0:
            _mix_alternate_pixels(row, weights[1], u[index // 2])
            _mix_alternate_pixels(row, weights[2], v[index // 2])


@kernel
def _mix_channels(row: Any, weights: Any, output: Any) -> None:
    first, second, third = weights[0], weights[1], weights[2]
    for x in range(len(output)):
        output[x] = np.uint16(first * row[3 * x] + second * row[3 * x + 1] + third * row[3 * x + 2] + 128) >> 8


@kernel
def _mix_alternate_pixels(row: Any, weights: Any, output: Any) -> None:
    first, second, third = weights[0], weights[1], weights[2]
    for x in range(len(output)):
        output[x] = np.uint16(first * row[6 * x] + second * row[6 * x + 1] + third * row[6 * x + 2] + 32768) >> 8
