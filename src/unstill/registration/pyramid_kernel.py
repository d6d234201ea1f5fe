"""Kernels that fill a pyramid. `levels` has one row for each level: origin in the buffer, height and width."""

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel, kernel
from unstill.kernels.lanes import Lanes


@inline_kernel
def _load_grey(frames: np.ndarray, pixel: int, count: int) -> Lanes:
    """Green counts twice, so the channel order does not matter."""
    if frames.ndim == 4:
        first, green, last = lanes.unpack_channels(lanes.load_pixels(frames, pixel, count))
        return (first + last + 2 * green) * 0.25
    return lanes.load(frames, pixel, count)


@inline_kernel
def _downsample_level(source: np.ndarray, buffer: np.ndarray, levels: np.ndarray, level: int, line: np.ndarray) -> None:
    """Fill a level from the one before it, with the separable filter 1 3 3 1."""
    origin, height, width = levels[level - 1, 0], levels[level - 1, 1], levels[level - 1, 2]
    for row in range(levels[level, 1]):
        above, below = origin + max(2 * row - 1, 0) * width, origin + min(2 * row + 2, height - 1) * width
        upper = origin + 2 * row * width
        for index in range(0, width, WIDTH):
            outer = _load_grey(source, above + index, width - index) + _load_grey(source, below + index, width - index)
            inner = _load_grey(source, upper + index, width - index) + _load_grey(
                source, upper + width + index, width - index
            )
            lanes.store(line, WIDTH + index, outer + 3 * inner)
        line[WIDTH - 1], line[WIDTH + width] = line[WIDTH], line[WIDTH + width - 1]
        for index in range(0, width // 2, WIDTH):
            before, left = lanes.load_pairs(line, WIDTH + 2 * index - 1)
            right, after = lanes.load_pairs(line, WIDTH + 2 * index + 1)
            halved = (before + after + 3 * (left + right)) * (1 / 64)
            lanes.store(buffer, levels[level, 0] + row * (width // 2) + index, halved, width // 2 - index)


@kernel
def fill_first_level(image: np.ndarray, buffer: np.ndarray, levels: np.ndarray, level: int, line: np.ndarray) -> None:
    """Fill level 0 or level 1 from an image (1, H, W[, 3]). `line` is scratch: a row and four blocks."""
    if level:
        _downsample_level(image, buffer, levels, 1, line)
        return
    pixels = image.shape[1] * image.shape[2]
    for index in range(0, pixels, WIDTH):
        lanes.store(buffer, index, _load_grey(image, index, pixels - index), pixels - index)


@kernel
def fill_remaining_levels(buffer: np.ndarray, levels: np.ndarray, filled: int, line: np.ndarray) -> None:
    for level in range(filled + 1, len(levels)):
        _downsample_level(buffer, buffer, levels, level, line)
