"""The kernel of Stauffer and Grimson's mixture, and of KaewTraKulPong and Bowden's, which changes only its rates."""

import math
from typing import NamedTuple

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel
from unstill.kernels.lanes import Lanes
from unstill.kernels.stack import allocate_stack_array
from unstill.masks.values import BACKGROUND, FOREGROUND, SHADOW
from unstill.models.mixtures.classic_kernel import (
    add_mode,
    compute_root_determinant,
    get_extra_field_offset,
    is_shadow_of_mode,
    store_field,
    update_isotropic_mode,
)
from unstill.models.mixtures.covariance_kernel import compute_mahalanobis, update_full_mode
from unstill.models.mixtures.tiles_kernel import (
    QUEUE_SIZE,
    TILE,
    TILE_PIXELS,
    Tile,
    create_tiled_kernel,
    get_slot,
    load_count,
    load_mode,
    load_tile_pixels,
    prefetch_mode,
    push_if,
    swap_with_previous,
)

_UNMATCHED = -1


class KernelParameters(NamedTuple):
    rate: float
    history: float
    """If not 0, it sets the rate, and modes keep a count of their matches for that many frames."""
    weighted: float
    by_density: float
    full: float
    match_limit: float
    initial_variance: float
    min_variance: float
    by_weight: float
    background_share: float
    min_weight: float
    darkest_shadow: float


class _FrameContext(NamedTuple):
    """One frame's learning rate, and the per-pixel results that pass between its stages."""

    rate: float
    counting: bool
    matches: np.ndarray
    """The rank of the matched mode."""
    cumulative_weight: np.ndarray
    """The weight of the modes tested so far."""


@inline_kernel
def _is_background(weight: Lanes, cumulative_weight: Lanes, parameters: KernelParameters) -> Lanes:
    return weight >= parameters.min_weight if parameters.by_weight else cumulative_weight <= parameters.background_share


@inline_kernel
def _match_mode(tile: Tile, context: _FrameContext, parameters: KernelParameters, block: int, rank: int) -> bool:
    """Test one mode, and update it where it matches. Return whether the next rank must be tested."""
    slot, offset = get_slot(tile, block, rank), block * WIDTH
    count, pixels, weight = (
        load_count(tile, block),
        load_tile_pixels(tile, block),
        lanes.load(tile.weights, slot * WIDTH),
    )
    if rank == 0:
        match, cumulative_weight, labels = (
            lanes.as_ints(_UNMATCHED),
            lanes.splat(0),
            lanes.as_ints(count > 0) * FOREGROUND,
        )
    else:
        match, cumulative_weight, labels = (
            lanes.load_ints(context.matches, offset),
            lanes.load(context.cumulative_weight, offset),
            lanes.load_ints(tile.labels, offset),
        )
    variance, mean = load_mode(tile, slot)
    difference, channels = pixels - mean, lanes.channel_count(pixels)
    full = channels == 3 and parameters.full != 0
    if full:
        distance, determinant = compute_mahalanobis(tile, slot, difference, parameters.min_variance)
    else:
        distance, determinant = lanes.channel_sum(difference * difference) / variance, variance
    is_match = (match == _UNMATCHED) & (count > rank) & (distance < parameters.match_limit)
    match, update_mask = lanes.where(is_match, rank, match), is_match & lanes.load(tile.learning, offset)
    lanes.store(context.matches, offset, match)
    lanes.store(context.cumulative_weight, offset, cumulative_weight + weight)
    lanes.store(
        tile.labels,
        offset,
        lanes.where(is_match & _is_background(weight, cumulative_weight, parameters), BACKGROUND, labels),
    )

    gain = lanes.splat(context.rate)
    if context.counting:
        matched = lanes.load(tile.mode_parameters, get_extra_field_offset(tile, slot, 0)) + 1
        store_field(tile, get_extra_field_offset(tile, slot, 0), update_mask, matched)
        gain = 1 / matched
    elif parameters.weighted:
        gain = lanes.minimum(gain / ((1 - context.rate) * weight + gain + 1e-30), 1)
    elif parameters.by_density:
        size = (lanes.sqrt(determinant) if full else compute_root_determinant(variance, pixels)) * (2 * math.pi) ** (
            channels / 2
        )
        gain = lanes.minimum(gain * lanes.exp(-0.5 * distance) / size, 1)
    if full:
        update_full_mode(tile, slot, update_mask, difference, gain, parameters.min_variance)
    else:
        update_isotropic_mode(tile, slot, update_mask, pixels, gain, parameters.min_variance)

    needs_match = lanes.any_of((match == _UNMATCHED) & (count > rank + 1))
    if tile.is_uncached:
        prefetch_mode(tile, slot + needs_match * tile.stride)
    return needs_match


@inline_kernel
def _mark_shadows(tile: Tile, parameters: KernelParameters, block: int) -> None:
    labels, count = lanes.load_ints(tile.labels, block * WIDTH), load_count(tile, block)
    cumulative_weight = lanes.splat(0)
    for rank in range(tile.modes):
        slot = get_slot(tile, block, rank)
        weight = lanes.load(tile.weights, slot * WIDTH)
        pending = (labels == FOREGROUND) & (count > rank) & _is_background(weight, cumulative_weight, parameters)
        if lanes.any_of(pending):
            labels = lanes.where(
                pending & is_shadow_of_mode(tile, slot, load_tile_pixels(tile, block), parameters), SHADOW, labels
            )
        cumulative_weight += weight
    lanes.store(tile.labels, block * WIDTH, labels)


@inline_kernel
def _outranks(tile: Tile, slot: int, variance: Lanes) -> Lanes:
    """Whether a mode of this variance has more weight over deviation than the one before it."""
    before = slot - tile.stride
    weight, other = lanes.load(tile.weights, slot * WIDTH), lanes.load(tile.weights, before * WIDTH)
    return weight * weight * load_mode(tile, before)[0] > other * other * variance


@inline_kernel
def _may_be_unsorted(tile: Tile, context: _FrameContext, parameters: KernelParameters, block: int) -> Lanes:
    changed = lanes.load_ints(context.matches, block * WIDTH) != 0
    if tile.modes > 1:  # `min_variance` bounds the second mode's variance, and saves a memory access
        changed |= _outranks(tile, get_slot(tile, block, 1), lanes.splat(parameters.min_variance))
    return changed & lanes.load(tile.learning, block * WIDTH)


@inline_kernel
def _sort_modes(tile: Tile, block: int, sort_mask: Lanes) -> None:
    """Restore the order with one bubble-sort pass in each direction: at most one mode is out of order."""
    count = lanes.where(sort_mask, load_count(tile, block), 0)
    for position in range(2 - tile.modes, tile.modes - 1):
        rank = abs(position) + 1
        slot = get_slot(tile, block, rank)
        if lanes.any_of(count > rank):
            update_mask = (count > rank) & _outranks(tile, slot, load_mode(tile, slot)[0])
            if lanes.any_of(update_mask):
                swap_with_previous(tile, slot, update_mask)


def _process_tile(tile: Tile, frame: int, parameters: KernelParameters) -> None:
    rate = 1 / min(frame, parameters.history) if parameters.history else parameters.rate
    matches = allocate_stack_array(TILE_PIXELS, np.int32)
    context = _FrameContext(rate, frame <= parameters.history, matches, allocate_stack_array(TILE_PIXELS, np.float32))
    queue, queued, max_count = allocate_stack_array(QUEUE_SIZE, np.intp), 0, lanes.as_ints(0)
    for block in range(tile.size):
        if tile.is_uncached:
            prefetch_mode(tile, tile.first + block + TILE)
        queued, max_count = (
            push_if(queue, queued, block, _match_mode(tile, context, parameters, block, 0)),
            lanes.maximum(max_count, load_count(tile, block)),
        )
    for rank in range(1, tile.modes):
        queue_length, queued = queued, 0
        for index in range(queue_length):
            queued = push_if(queue, queued, queue[index], _match_mode(tile, context, parameters, queue[index], rank))

    for block in range(tile.size if parameters.darkest_shadow < 1 else 0):
        if lanes.any_of(lanes.load_ints(tile.labels, block * WIDTH) != BACKGROUND):
            _mark_shadows(tile, parameters, block)

    for rank in range(tile.modes):
        for block in range(tile.size if lanes.any_of(max_count > rank) else 0):
            offset = get_slot(tile, block, rank) * WIDTH
            lanes.prefetch(tile.weights, offset + TILE_PIXELS)
            weight = lanes.load(tile.weights, offset)
            learned = (1 - rate) * weight + lanes.where(lanes.load_ints(matches, block * WIDTH) == rank, rate, 0)
            lanes.store(tile.weights, offset, lanes.where(lanes.load(tile.learning, block * WIDTH), learned, weight))

    queued = 0
    for block in range(tile.size):
        queued = push_if(queue, queued, block, lanes.any_of(_may_be_unsorted(tile, context, parameters, block)))
    extra_value = parameters.initial_variance if parameters.full else 1
    variance = parameters.initial_variance + (parameters.min_variance if parameters.full else 0)
    for index in range(queued):
        block = queue[index]
        sort_mask = _may_be_unsorted(tile, context, parameters, block)
        adding = (lanes.load_ints(matches, block * WIDTH) == _UNMATCHED) & lanes.load(tile.learning, block * WIDTH)
        if rate == 0:
            adding &= load_count(tile, block) == 0
        if lanes.any_of(adding):
            add_mode(tile, block, adding, parameters.by_weight != 0, rate, variance, extra_value)
        _sort_modes(tile, block, sort_mask)


segment = create_tiled_kernel(_process_tile)
