"""Kernels that prepare frames, and the helpers that every model's kernel uses to read them."""

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel, kernel
from unstill.kernels.lanes import Lanes
from unstill.models.luma import LUMA

# Levels are quantised to this many steps, so that 8-bit values convert exactly from 16 bits and from floats.
_STEPS_PER_LEVEL = 4096


@kernel
def rescale_to_levels(values: np.ndarray, levels: np.ndarray, low: float, scale: float) -> tuple[bool, bool]:
    """Map values to levels, with NaN as 0. Return whether any was a full scale out of range, and any NaN."""
    is_out_of_range = has_nan = lanes.splat(False)
    for offset in range(0, values.size, WIDTH):
        count = values.size - offset
        level = (lanes.load(values, offset, count) - low) * scale
        is_out_of_range |= ((level < -255) | (level > 510)) & (lanes.iota() < min(count, WIDTH))
        has_nan |= level != level
        lanes.store(levels, offset, lanes.rint(lanes.clamp(level, 0, 255) * _STEPS_PER_LEVEL) / _STEPS_PER_LEVEL, count)
    return lanes.any_of(is_out_of_range), lanes.any_of(has_nan)


@kernel
def reverse_channels(frames: np.ndarray, out: np.ndarray) -> None:
    pixels = frames.size // 3
    for offset in range(0, pixels, WIDTH):
        first, second, third = lanes.unpack_channels(lanes.load_pixels(frames, offset, pixels - offset))
        lanes.store_pixels(out, offset, lanes.pack_channels(third, second, first), pixels - offset)


@inline_kernel
def load_learn_mask(learn: np.ndarray, pixel: int, count: int) -> Lanes:
    """Load the block at `pixel` from `FrameBatch.learn`, which has one element or one for each pixel."""
    if learn.size == 1:
        return lanes.splat(learn[0]) & (lanes.iota() < count)
    return lanes.load(learn, pixel, count)


@inline_kernel
def compute_luma(pixels: Lanes, is_bgr: bool) -> Lanes:
    """Return the luma of colours, or grey values unchanged."""
    first, green, last = lanes.unpack_channels(pixels)
    if lanes.channel_count(pixels) == 1:
        return green
    return (first * (LUMA[2] if is_bgr else LUMA[0]) + last * (LUMA[0] if is_bgr else LUMA[2])) + green * LUMA[1]
