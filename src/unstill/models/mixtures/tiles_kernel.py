"""The loop and the helpers that all mixture kernels share. `layout.py` describes the arrays.

A kernel processes a tile of blocks at a time, in stages. Most blocks need only the first. Each stage queues the blocks
that need more for a later one, which avoids mispredicted branches and leaves time to prefetch their memory.

A `block` is an index within the tile. A `slot` is the index of one mode of one block, in the whole frame's arrays.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel, kernel
from unstill.kernels.lanes import Lanes
from unstill.kernels.stack import allocate_stack_array
from unstill.kernels.subnormals import flush_subnormals, restore_subnormals
from unstill.models.frame_conversion_kernel import load_learn_mask

TILE = 64
"""Blocks in a tile. Its state stays in the fastest cache while a batch of frames passes over it."""
TILE_PIXELS = TILE * WIDTH
QUEUE_SIZE = TILE + 1
_TILE_LEVELS = 3 * TILE_PIXELS


class Tile(NamedTuple):
    counts: np.ndarray
    weights: np.ndarray
    mode_parameters: np.ndarray
    modes: int
    stride: int
    """Slots from one rank to the next."""
    fields: int
    first: int
    size: int
    is_uncached: bool
    """Whether this is the first frame of a batch, for which the state needs prefetching."""
    prototype: Lanes
    """A value of the pixels' type, grey or colour."""
    pixels: np.ndarray
    learning: np.ndarray
    labels: np.ndarray
    """The kernel's result."""


@inline_kernel
def push_if(queue: np.ndarray, length: int, item: int, condition: bool) -> int:
    """Append `item` if `condition`, without a branch. Return the new length."""
    queue[np.uintp(length)] = item
    return length + condition


@inline_kernel
def get_slot(tile: Tile, block: int, rank: int) -> int:
    return rank * tile.stride + tile.first + block


@inline_kernel
def load_tile_pixels(tile: Tile, block: int) -> Lanes:
    return lanes.load_like(tile.pixels, block * WIDTH * lanes.channel_count(tile.prototype), tile.prototype)


@inline_kernel
def load_count(tile: Tile, block: int) -> Lanes:
    """A loaded file may hold any count, so loops must also stop at `tile.modes`."""
    return lanes.load_ints(tile.counts, (tile.first + block) * WIDTH)


@inline_kernel
def store_count(tile: Tile, block: int, count: Lanes) -> None:
    lanes.store(tile.counts, (tile.first + block) * WIDTH, count)


@inline_kernel
def load_mode(tile: Tile, slot: int) -> tuple[Lanes, Lanes]:
    """Return the variance and the mean."""
    values, offset = tile.mode_parameters, slot * tile.fields * WIDTH
    return lanes.load(values, offset), lanes.load_like(values, offset + WIDTH, tile.prototype)


@inline_kernel
def store_mode(tile: Tile, slot: int, update_mask: Lanes, variance: Lanes, mean: Lanes) -> None:
    values, offset = tile.mode_parameters, slot * tile.fields * WIDTH
    lanes.store(values, offset, lanes.where(update_mask, variance, lanes.load(values, offset)))
    lanes.store(values, offset + WIDTH, lanes.where(update_mask, mean, lanes.load_like(values, offset + WIDTH, mean)))


@inline_kernel
def prefetch_mode(tile: Tile, slot: int) -> None:
    for field in range(tile.fields):
        lanes.prefetch(tile.mode_parameters, (slot * tile.fields + field) * WIDTH)


@inline_kernel
def _swap_lanes(array: np.ndarray, first: int, second: int, update_mask: Lanes) -> None:
    first_value, second_value = lanes.load(array, first), lanes.load(array, second)
    lanes.store(array, first, lanes.where(update_mask, second_value, first_value))
    lanes.store(array, second, lanes.where(update_mask, first_value, second_value))


@inline_kernel
def swap_with_previous(tile: Tile, slot: int, update_mask: Lanes) -> None:
    """Swap a mode with the one before it."""
    previous = slot - tile.stride
    _swap_lanes(tile.weights, slot * WIDTH, previous * WIDTH, update_mask)
    for field in range(tile.fields):
        first, second = (slot * tile.fields + field) * WIDTH, (previous * tile.fields + field) * WIDTH
        _swap_lanes(tile.mode_parameters, first, second, update_mask)


def create_tiled_kernel(
    process_tile: Callable[[Tile, int, Any], None], extra_fields: bool = True
) -> Callable[..., None]:
    """Create a kernel from `process_tile(tile, frame_number, parameters)`. Frame numbers start at 1."""
    inline_process_tile = inline_kernel(process_tile)

    def segment(
        counts: np.ndarray,
        weights: np.ndarray,
        mode_parameters: np.ndarray,
        parameters: Any,
        frame_count: int,
        frames: np.ndarray,
        learn: np.ndarray,
        masks: np.ndarray,
        start: int,
        stop: int,
    ) -> None:
        count, area, prototype = masks.shape[0], masks.shape[1] * masks.shape[2], lanes.load_pixels(frames, 0, 0)
        modes, blocks, channels = mode_parameters.shape[0], mode_parameters.shape[1], lanes.channel_count(prototype)
        fields = mode_parameters.shape[2] if extra_fields else 1 + channels  # a constant gives faster code
        pixels, labels = allocate_stack_array(_TILE_LEVELS, np.float32), allocate_stack_array(TILE_PIXELS, np.int32)
        learning = allocate_stack_array(TILE_PIXELS, lanes.FLAG_DTYPE)
        control = flush_subnormals()
        for first in range(start, stop, TILE):
            size = min(TILE, stop - first)
            for block in range(size):
                pixel = (first + block) * WIDTH
                lanes.store(learning, block * WIDTH, load_learn_mask(learn, pixel, area - pixel))
            for frame in range(count):
                prefetch_distance = area if frame + 1 < count else TILE_PIXELS - frame * area
                for block in range(size):
                    pixel = (first + block) * WIDTH
                    lanes.prefetch(frames, (frame * area + pixel + prefetch_distance) * channels)
                    levels = lanes.load_pixels(frames, frame * area + pixel, area - pixel)
                    lanes.store(pixels, block * WIDTH * channels, levels)
                tile = Tile(
                    counts, weights, mode_parameters, modes, blocks, fields, first, size, frame == 0, prototype,
                    pixels, learning, labels,
                )  # fmt: skip
                inline_process_tile(tile, frame_count + frame + 1, parameters)
                for block in range(size):
                    pixel = (first + block) * WIDTH
                    lanes.store(masks, frame * area + pixel, lanes.load_ints(labels, block * WIDTH), area - pixel)
        restore_subnormals(control)

    # The cache names the kernel, and finds its sources, by this module.
    segment.__module__, segment.__qualname__ = process_tile.__module__, "segment"
    return kernel(segment)
