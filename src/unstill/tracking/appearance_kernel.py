"""Colour descriptors of blobs, as unit vectors: the dot product of two is their Bhattacharyya coefficient."""

import math

import numpy as np

from unstill.kernels.jit import inline_kernel, kernel
from unstill.tracking.dtypes import BAND_COUNT, BIN_COUNT

_SAMPLE_COUNT = 300
_CHROMA_SPAN = 84  # chroma histogram range, centred on grey; it covers most clothing and paint


@inline_kernel
def _add_to_histogram(histogram: np.ndarray, intensity: float) -> None:
    """Interpolate `intensity` (0 to 1) between two bins, which keeps the descriptor continuous in colour."""
    position = min(max(intensity, 0.0), 0.999) * (BIN_COUNT - 1)
    low = int(position)
    histogram[low] += low + 1 - position
    histogram[low + 1] += position - low


@kernel
def compute_appearances(
    runs: np.ndarray,
    boxes: np.ndarray,
    areas: np.ndarray,
    mask_shape: tuple[int, int],
    luma: np.ndarray,
    blue: np.ndarray,
    red: np.ndarray,
    is_yuv: bool,
    appearances: np.ndarray,
) -> None:
    """Fill zeroed `looks` (N, bands, 3, bins) from Y, U and V planes, or from green, blue and red ones."""
    scale_y, scale_x, chroma_shift = luma.shape[0] / mask_shape[0], luma.shape[1] / mask_shape[1], np.int64(is_yuv)
    for run in range(len(runs)):
        row, region = runs[run, 0], runs[run, 3]
        stride, row_offset = int(math.sqrt(areas[region] / _SAMPLE_COUNT) + 1), row - boxes[region, 1]
        if row_offset % stride:
            continue
        y, band = int((row + 0.5) * scale_y), row_offset * BAND_COUNT // boxes[region, 3]
        for column in range(runs[run, 1], runs[run, 2], stride):
            x = int((column + 0.5) * scale_x)
            intensity = float(luma[y, x])
            u = float(blue[y >> chroma_shift, x >> chroma_shift])
            v = float(red[y >> chroma_shift, x >> chroma_shift])
            if is_yuv:
                u, v = u - 128, v - 128
            else:
                intensity, u, v = (2 * intensity + u + v) / 4, (u - intensity) / 2, (v - intensity) / 2
            _add_to_histogram(appearances[region, band, 0], math.sqrt(max(intensity, 0.0) / 255))
            _add_to_histogram(appearances[region, band, 1], u / _CHROMA_SPAN + 0.5)
            _add_to_histogram(appearances[region, band, 2], v / _CHROMA_SPAN + 0.5)
    for region in range(len(appearances)):
        appearance, total = appearances[region].flat, 1e-9
        for index in range(BAND_COUNT * 3 * BIN_COUNT):
            total += appearance[index]
        for index in range(BAND_COUNT * 3 * BIN_COUNT):
            appearance[index] = math.sqrt(appearance[index] / total)
