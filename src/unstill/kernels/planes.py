"""Vector access to planar images of shape (channels, H, W). Colours are the first three planes."""

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel
from unstill.kernels.lanes import Lanes


@inline_kernel
def load_colours(planes: np.ndarray, offset: int) -> Lanes:
    area = planes.shape[1] * planes.shape[2]
    return lanes.pack_channels(
        lanes.load(planes, offset), lanes.load(planes, area + offset), lanes.load(planes, 2 * area + offset)
    )


@inline_kernel
def store_colours(planes: np.ndarray, offset: int, value: Lanes) -> None:
    area = planes.shape[1] * planes.shape[2]
    first, second, third = lanes.unpack_channels(value)
    lanes.store(planes, offset, first)
    lanes.store(planes, area + offset, second)
    lanes.store(planes, 2 * area + offset, third)


@inline_kernel
def load_clamped(planes: np.ndarray, row_start: int, column: int, width: int) -> Lanes:
    """Load 16 values from `column` on, replicating the border where they extend past either end of the row."""
    if 0 <= column <= width - WIDTH:
        return lanes.load(planes, row_start + column)
    return lanes.gather(planes, lanes.clamp(lanes.iota() + column, 0, width - 1) + row_start)
