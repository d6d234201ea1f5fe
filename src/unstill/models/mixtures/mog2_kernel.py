"""Zivkovic's mixture. Every float operation is OpenCV's, in OpenCV's order, so that the labels are equal."""

from typing import NamedTuple

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel
from unstill.kernels.lanes import Lanes
from unstill.kernels.lanes.masking import zero_unless
from unstill.kernels.stack import allocate_stack_array
from unstill.masks.values import BACKGROUND, FOREGROUND
from unstill.models.mixtures.background_kernel import EPSILON
from unstill.models.mixtures.tiles_kernel import (
    QUEUE_SIZE,
    Tile,
    create_tiled_kernel,
    get_slot,
    load_count,
    load_mode,
    load_tile_pixels,
    prefetch_mode,
    push_if,
    store_count,
    store_mode,
    swap_with_previous,
)
from unstill.models.shadow_kernel import project_onto_colour

_PREFETCH_DISTANCE = 8  # blocks


class KernelParameters(NamedTuple):
    history: float
    rate: float
    """Negative to follow `history`."""
    threshold: float
    match_threshold: float
    background_share: float
    initial_variance: float
    min_variance: float
    max_variance: float
    pruning: float
    darkest_shadow: float
    shadow_label: float
    """`FOREGROUND` disables the shadow test."""
    fixed_shadow_bound: float
    """1 for KaewTraKulPong's test, whose limit on the colour error does not shrink with the light."""
    first_label: float
    """The label of a pixel that has no modes."""


class _Rates(NamedTuple):
    """One frame's constants for the weight update."""

    rate: np.float32
    retention: np.float32
    prune: np.float32
    fast_threshold: np.float32
    """A first mode within this many variances both matches and is background. 0 disables the fast path."""


@inline_kernel
def _promote_mode(tile: Tile, slot: int, update_mask: Lanes, weight: Lanes) -> None:
    while slot >= tile.stride:
        update_mask &= weight >= lanes.load(tile.weights, (slot - tile.stride) * WIDTH)
        if not lanes.any_of(update_mask):
            return
        swap_with_previous(tile, slot, update_mask)
        slot -= tile.stride


@inline_kernel
def _decay_weight(tile: Tile, rates: _Rates, slot: int, is_updated: Lanes) -> Lanes:
    weight = lanes.load(tile.weights, slot * WIDTH)
    return lanes.where(is_updated, rates.retention * weight - rates.prune, weight)


@inline_kernel
def _store_weight(tile: Tile, rates: _Rates, block: int, slot: int, is_updated: Lanes, weight: Lanes) -> Lanes:
    """Store and return a new weight, or 0 if it is pruned. As in OpenCV, pruning drops the *last* live mode."""
    is_pruned = is_updated & (weight < rates.prune)
    if lanes.any_of(is_pruned):
        store_count(tile, block, load_count(tile, block) - lanes.as_ints(is_pruned))
        weight = zero_unless(~is_pruned, weight)
    lanes.store(tile.weights, slot * WIDTH, weight)
    return weight


@inline_kernel
def _match_mode(
    tile: Tile, rates: _Rates, parameters: KernelParameters, block: int, slot: int, live: Lanes, is_tested: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """Test one mode and update it where it matches. Return which pixels are near it, which match, and its weight."""
    variance, mean = load_mode(tile, slot)
    difference = mean - load_tile_pixels(tile, block)
    distance = lanes.channel_sum(difference * difference)
    is_near = is_tested & (distance < parameters.threshold * variance)
    is_match = is_tested & (distance < parameters.match_threshold * variance)
    learning = lanes.load(tile.learning, block * WIDTH)
    weight, update_mask = _decay_weight(tile, rates, slot, live & learning), is_match & learning
    weight += zero_unless(update_mask, lanes.splat(rates.rate))
    gain, offset = rates.rate / weight, slot * tile.fields * WIDTH
    new_variance = lanes.clamp(
        variance + gain * (distance - variance), parameters.min_variance, parameters.max_variance
    )
    lanes.store(tile.mode_parameters, offset, lanes.where(update_mask, new_variance, variance))
    step = zero_unless(update_mask, gain * difference)
    stored_weight = _store_weight(tile, rates, block, slot, live & learning, weight)
    lanes.store(tile.mode_parameters, offset + WIDTH, load_mode(tile, slot)[1] - step)  # a reload avoids a spill
    _promote_mode(tile, slot, update_mask, weight)
    return is_near, is_match, zero_unless(live, stored_weight)


@inline_kernel
def _add_mode(tile: Tile, rates: _Rates, parameters: KernelParameters, block: int, adding: Lanes) -> None:
    """Append a mode, or overwrite the last, and move it to its rank."""
    count = load_count(tile, block)
    count = lanes.where(adding, lanes.minimum(count + 1, tile.modes), count)
    store_count(tile, block, count)
    new_weight, pixels = lanes.where(count == 1, 1, rates.rate), load_tile_pixels(tile, block)
    previous, is_promoted = lanes.splat(np.inf), lanes.splat(False)
    for rank in range(tile.modes):
        slot, is_target = get_slot(tile, block, rank), adding & (count == rank + 1)
        store_mode(tile, slot, is_target, lanes.splat(parameters.initial_variance), pixels)
        is_promoted |= is_target & (new_weight >= previous)
        weight = lanes.load(tile.weights, slot * WIDTH)
        previous = lanes.where(is_target, new_weight, lanes.where(adding, weight * rates.retention, weight))
        lanes.store(tile.weights, slot * WIDTH, previous)
    if lanes.any_of(is_promoted):
        update_mask = lanes.splat(False)
        for rank in range(tile.modes - 1, 0, -1):
            slot = get_slot(tile, block, rank)
            update_mask |= is_promoted & (count == rank + 1)
            update_mask &= new_weight >= lanes.load(tile.weights, (slot - tile.stride) * WIDTH)
            swap_with_previous(tile, slot, update_mask)


@inline_kernel
def _mark_shadows(tile: Tile, parameters: KernelParameters, block: int) -> None:
    labels, count, pixels = (
        lanes.load_ints(tile.labels, block * WIDTH),
        load_count(tile, block),
        load_tile_pixels(tile, block),
    )
    pending, shadow, cumulative_weight = (labels != BACKGROUND) & (count > 0), lanes.splat(False), lanes.splat(0)
    for rank in range(tile.modes):
        slot = get_slot(tile, block, rank)
        variance, mean = load_mode(tile, slot)
        dot_product, norm, ratio, error = project_onto_colour(pixels, mean)
        if parameters.fixed_shadow_bound:
            is_close = (error < parameters.threshold * variance) & (ratio < 1)
        else:
            is_close = error < parameters.threshold * variance * ratio * ratio
        shadow |= pending & is_close & (dot_product <= norm) & (dot_product >= parameters.darkest_shadow * norm)
        cumulative_weight += lanes.load(tile.weights, slot * WIDTH)
        pending &= (cumulative_weight <= parameters.background_share) & (norm != 0) & (count > rank + 1)
        if not lanes.any_of(pending):
            break
    lanes.store(tile.labels, block * WIDTH, lanes.where(shadow, int(parameters.shadow_label), labels))


@inline_kernel
def _normalize_weights(tile: Tile, block: int, rank_count: int, scale: Lanes) -> None:
    for rank in range(rank_count):
        offset = get_slot(tile, block, rank) * WIDTH
        lanes.store(tile.weights, offset, lanes.load(tile.weights, offset) * scale)


@inline_kernel
def _try_fast_path(tile: Tile, rates: _Rates, parameters: KernelParameters, block: int) -> bool:
    """Process a block in which every pixel learns and is background by its first mode. Return False for any other."""
    slot = get_slot(tile, block, 0)
    variance, mean = load_mode(tile, slot)
    difference = mean - load_tile_pixels(tile, block)
    distance = lanes.channel_sum(difference * difference)
    is_eligible = lanes.load(tile.learning, block * WIDTH) & (load_count(tile, block) > 0)
    if not lanes.all_of(is_eligible & (distance < rates.fast_threshold * variance)):
        return False
    total = (rates.retention * lanes.load(tile.weights, slot * WIDTH) - rates.prune) + rates.rate
    lanes.store(tile.weights, slot * WIDTH, total)
    gain, offset = rates.rate / total, slot * tile.fields * WIDTH
    variance = lanes.clamp(variance + gain * (distance - variance), parameters.min_variance, parameters.max_variance)
    lanes.store(tile.mode_parameters, offset, variance)
    lanes.store(tile.mode_parameters, offset + WIDTH, load_mode(tile, slot)[1] - gain * difference)
    rank = 1
    while rank < tile.modes and lanes.any_of(load_count(tile, block) > rank):
        slot, live = get_slot(tile, block, rank), load_count(tile, block) > rank
        weight = zero_unless(live, rates.retention * lanes.load(tile.weights, slot * WIDTH) - rates.prune)
        total += _store_weight(tile, rates, block, slot, live, weight)
        rank += 1
    _normalize_weights(tile, block, rank, zero_unless(abs(total) > EPSILON, 1 / total))
    lanes.store(tile.labels, block * WIDTH, lanes.as_ints(BACKGROUND))
    return True


@inline_kernel
def _process_block(tile: Tile, rates: _Rates, parameters: KernelParameters, block: int) -> None:
    is_background, searching, total = lanes.splat(False), lanes.splat(True), lanes.splat(0)
    rank = 0
    live = is_initialized = load_count(tile, block) > 0
    while True:
        slot = get_slot(tile, block, rank)
        is_near, is_match, weight = _match_mode(tile, rates, parameters, block, slot, live, live & searching)
        is_background |= is_near & (total < parameters.background_share)
        searching, total, rank = searching & ~is_match, total + weight, rank + 1
        live = load_count(tile, block) > rank
        if rank == tile.modes or not lanes.any_of(searching & live):
            break
    learning = lanes.load(tile.learning, block * WIDTH)
    while rank < tile.modes and lanes.any_of(live):
        slot, is_updated = get_slot(tile, block, rank), live & learning
        weight = _store_weight(tile, rates, block, slot, is_updated, _decay_weight(tile, rates, slot, is_updated))
        total, rank = total + zero_unless(live, weight), rank + 1
        live = load_count(tile, block) > rank
    scale = lanes.where(learning, zero_unless(abs(total) > EPSILON, 1 / total), 1)
    _normalize_weights(tile, block, rank, scale)
    if lanes.all_of(is_background & ~searching):
        lanes.store(tile.labels, block * WIDTH, lanes.as_ints(BACKGROUND))
        return
    labels = lanes.where(is_initialized, lanes.as_ints(FOREGROUND), int(parameters.first_label))
    lanes.store(tile.labels, block * WIDTH, lanes.where(is_background, BACKGROUND, labels))
    if rates.rate > 0 and lanes.any_of(searching & learning):
        _add_mode(tile, rates, parameters, block, searching & learning)
    if parameters.shadow_label != FOREGROUND and not lanes.all_of(is_background):
        _mark_shadows(tile, parameters, block)


def _process_tile(tile: Tile, frame: int, parameters: KernelParameters) -> None:
    exact_rate = parameters.rate if parameters.rate >= 0 and frame > 1 else 1 / min(2.0 * frame, parameters.history)
    rate = np.float32(exact_rate)
    prune = np.float32(exact_rate * np.float32(parameters.pruning))
    # Outside these ranges the first mode may be foreground or be pruned, which the fast path does not handle.
    is_fast = parameters.background_share > 0 and 0 <= parameters.pruning < 0.49 and rate <= 1
    fast_threshold = np.float32(min(parameters.threshold, parameters.match_threshold) if is_fast else 0)
    rates = _Rates(rate, np.float32(1) - rate, prune, fast_threshold)
    queue, queue_length = allocate_stack_array(QUEUE_SIZE, np.intp), 0
    for block in range(tile.size):
        if tile.is_uncached:
            for rank in range(tile.modes):
                lanes.prefetch(tile.weights, (get_slot(tile, block, rank) + _PREFETCH_DISTANCE) * WIDTH)
            prefetch_mode(tile, get_slot(tile, block, 0) + _PREFETCH_DISTANCE)
        if not _try_fast_path(tile, rates, parameters, block):
            queue_length = push_if(queue, queue_length, block, True)
            if tile.is_uncached:
                prefetch_mode(tile, get_slot(tile, block, 1))
    for index in range(queue_length):
        if tile.is_uncached and index + 2 < queue_length:
            prefetch_mode(tile, get_slot(tile, queue[index + 2], 2))
        _process_block(tile, rates, parameters, queue[index])


segment = create_tiled_kernel(_process_tile, extra_fields=False)
