"""Array allocation and layout for kernels. This module does not load Numba."""

import math

import numpy as np
from numpy.typing import DTypeLike

WIDTH = 16
"""Lanes in a vector, and so pixels in a block."""

_CACHE_LINE = 64


def count_blocks(pixel_count: int) -> int:
    """Return the number of blocks that hold `pixel_count` pixels."""
    return -(-pixel_count // WIDTH)


def allocate_aligned_zeros(shape: int | tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Allocate zeros aligned to a cache line. Pages that are never written use no physical memory."""
    size = math.prod((shape,) if isinstance(shape, int) else shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE
    return buffer[start : start + size].view(dtype).reshape(shape)


def as_read_only(array: np.ndarray) -> np.ndarray:
    """Return a contiguous read-only view or copy. Numba compiles separately for each layout and writability."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
