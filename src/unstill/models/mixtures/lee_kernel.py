"""The kernel of Lee's mixture. Every live mode contributes to every decision, so the modes are unordered."""

import math
from typing import NamedTuple

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel
from unstill.kernels.lanes import Lanes
from unstill.kernels.lanes.arithmetic import from_float_bits
from unstill.kernels.lanes.masking import zero_unless
from unstill.kernels.stack import allocate_stack_array
from unstill.masks.values import BACKGROUND, FOREGROUND, SHADOW
from unstill.models.mixtures.classic_kernel import (
    add_mode,
    get_extra_field_offset,
    is_shadow_of_mode,
    update_isotropic_mode,
)
from unstill.models.mixtures.layout import MAX_MODES
from unstill.models.mixtures.tiles_kernel import (
    Tile,
    create_tiled_kernel,
    get_slot,
    load_count,
    load_mode,
    load_tile_pixels,
    prefetch_mode,
)

# Only ratios of densities matter. With this factor and this floor, that of any match lies well inside float32.
_LOG2_FACTOR, _MIN_WEIGHT = 58, 1e-12
_NEGLIGIBLE_DISTANCE = 50  # variances past the limit of a match; such a mode adds nothing that float32 could hold
_LOG2_E = math.log2(math.e)
_PREFETCH_DISTANCE = 12  # blocks
_MODE_LANES = MAX_MODES * WIDTH


class KernelParameters(NamedTuple):
    rate: float
    warm_start: float
    winner_takes_all: float
    match_limit: float
    initial_variance: float
    min_variance: float
    slope: float
    offset: float
    darkest_shadow: float
    reports_fitness: float
    """Write the best match's weight over deviation in place of the soft mask."""


@inline_kernel
def _mark_shadows(tile: Tile, parameters: KernelParameters, block: int, labels: Lanes) -> Lanes:
    count = load_count(tile, block)
    for rank in range(tile.modes):
        slot = get_slot(tile, block, rank)
        fitness = lanes.load(tile.weights, slot * WIDTH) / lanes.sqrt(load_mode(tile, slot)[0])
        pending = (labels == FOREGROUND) & (count > rank) & (parameters.slope * fitness >= parameters.offset)
        labels = lanes.where(
            pending & is_shadow_of_mode(tile, slot, load_tile_pixels(tile, block), parameters), SHADOW, labels
        )
    return labels


@inline_kernel
def _exp2(value: Lanes) -> Lanes:
    """Return 2 ** value for a value within +-126, to a relative error of 1e-4, at half the cost of `lanes.exp`."""
    exponent = lanes.floor(value)
    fraction = value - exponent
    mantissa = 1 + fraction * (0.69511679 + fraction * (0.22764499 + fraction * 0.07706704))
    return mantissa * from_float_bits((lanes.as_ints(exponent) + 127) << 23)


@inline_kernel
def _compute_odds(parameters: KernelParameters, fitness: Lanes) -> Lanes:
    """Return the reciprocal of a mode's background posterior."""
    return 1 + _exp2(lanes.clamp(parameters.offset * _LOG2_E - (parameters.slope * _LOG2_E) * fitness, -60, 60))


@inline_kernel
def _store_result(
    tile: Tile, parameters: KernelParameters, block: int, probability: Lanes, fitness: Lanes, probabilities: np.ndarray
) -> None:
    labels = lanes.as_ints(BACKGROUND)
    if lanes.any_of(probability > 0.5):
        labels = lanes.where(probability > 0.5, FOREGROUND, labels)
        if parameters.darkest_shadow < 1:
            labels = _mark_shadows(tile, parameters, block, labels)
            probability = lanes.where(labels == SHADOW, 0, probability)
    lanes.store(tile.labels, block * WIDTH, labels)
    lanes.store(probabilities, (tile.first + block) * WIDTH, fitness if parameters.reports_fitness else probability)


@inline_kernel
def _update_mode(
    tile: Tile, parameters: KernelParameters, block: int, slot: int, rate: float, responsibility: Lanes, learning: Lanes
) -> None:
    weight = lanes.load(tile.weights, slot * WIDTH)
    lanes.store(tile.weights, slot * WIDTH, lanes.where(learning, (1 - rate) * weight + rate * responsibility, weight))
    update_mask, offset = learning & (responsibility > 0), get_extra_field_offset(tile, slot, 0)
    if lanes.any_of(update_mask):
        match_count = lanes.load(tile.mode_parameters, offset) + zero_unless(update_mask, responsibility)
        lanes.store(tile.mode_parameters, offset, match_count)
        gain = responsibility * ((1 - parameters.rate) / match_count + parameters.rate)
        update_isotropic_mode(tile, slot, update_mask, load_tile_pixels(tile, block), gain, parameters.min_variance)


@inline_kernel
def _classify_block(
    tile: Tile, parameters: KernelParameters, block: int, densities: np.ndarray, probabilities: np.ndarray
) -> tuple[int, Lanes, Lanes]:
    """Label a block, and store each match's density. Return the ranks in use, the densities' sum and the best rank."""
    count, rank = load_count(tile, block), 0
    total = background = matched = best = best_fitness = lanes.splat(0)
    winner, has_several_modes = lanes.as_ints(-1), lanes.any_of(count > 1)
    while rank < tile.modes and lanes.any_of(count > rank):
        slot = get_slot(tile, block, rank)
        if tile.is_uncached:
            prefetch_mode(tile, slot + _PREFETCH_DISTANCE)
            lanes.prefetch(tile.weights, (slot + _PREFETCH_DISTANCE) * WIDTH)
        variance, mean = load_mode(tile, slot)
        difference, precision = load_tile_pixels(tile, block) - mean, 1 / variance
        distance = lanes.channel_sum(difference * difference) * precision
        is_near = (count > rank) & (distance < parameters.match_limit + _NEGLIGIBLE_DISTANCE)
        density = lanes.splat(0)
        if lanes.any_of(is_near):
            weight, inverse_deviation = lanes.load(tile.weights, slot * WIDTH), lanes.sqrt(precision)
            fitness, density = weight * inverse_deviation, lanes.splat(1)
            if has_several_modes:  # the density of a pixel's only mode cancels
                scale = inverse_deviation * precision if lanes.channel_count(mean) == 3 else inverse_deviation
                scale *= lanes.maximum(weight, _MIN_WEIGHT)
                density = lanes.where(count > 1, scale * _exp2(_LOG2_FACTOR - (_LOG2_E / 2) * distance), 1)
            density = zero_unless(is_near, density)
            total, background = total + density, background + density / _compute_odds(parameters, fitness)
            density = zero_unless(distance < parameters.match_limit, density)
            matched += density
            if parameters.winner_takes_all or parameters.reports_fitness:
                winner = lanes.where(density > best, rank, winner)
                best_fitness, best = lanes.where(density > best, fitness, best_fitness), lanes.maximum(density, best)
        lanes.store(densities, rank * WIDTH, density)
        rank += 1
    if has_several_modes:
        background /= total
    probability = lanes.where(matched > 0, lanes.clamp(1 - background, 0, 1), lanes.as_floats(count > 0))
    _store_result(tile, parameters, block, probability, best_fitness, probabilities)
    return rank, matched, winner


def _process_tile(tile: Tile, frame: int, arguments: tuple[KernelParameters, np.ndarray]) -> None:
    parameters, probabilities = arguments
    rate = max(parameters.rate, 1 / frame) if parameters.warm_start else parameters.rate
    densities = allocate_stack_array(_MODE_LANES, np.float32)
    for block in range(tile.size):
        rank_count, matched, winner = _classify_block(tile, parameters, block, densities, probabilities)
        learning = lanes.load(tile.learning, block * WIDTH)
        if rate == 0:
            learning &= load_count(tile, block) == 0
        scale = zero_unless(matched > 0, 1 / matched) if rank_count > 1 else matched
        for rank in range(rank_count):
            responsibility = lanes.load(densities, rank * WIDTH) * scale
            if parameters.winner_takes_all:
                responsibility = lanes.as_floats(winner == rank)
            _update_mode(tile, parameters, block, get_slot(tile, block, rank), rate, responsibility, learning)
        is_unmatched = learning & (matched == 0)
        if lanes.any_of(is_unmatched):
            add_mode(tile, block, is_unmatched, True, rate, parameters.initial_variance, 1.0)


segment = create_tiled_kernel(_process_tile)
