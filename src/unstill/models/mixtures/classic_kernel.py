"""Helpers that the Stauffer-Grimson, KaewTraKulPong and Lee kernels share."""

from typing import Any

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel
from unstill.kernels.lanes import Lanes
from unstill.models.mixtures.tiles_kernel import (
    Tile,
    get_slot,
    load_count,
    load_mode,
    load_tile_pixels,
    store_count,
    store_mode,
)
from unstill.models.shadow_kernel import project_onto_colour


@inline_kernel
def get_extra_field_offset(tile: Tile, slot: int, field: int) -> int:
    """Return the offset of one of the model's extra fields in `tile.mode_parameters`."""
    return (slot * tile.fields + 1 + lanes.channel_count(tile.prototype) + field) * WIDTH


@inline_kernel
def store_field(tile: Tile, offset: int, update_mask: Lanes, value: Lanes) -> None:
    lanes.store(tile.mode_parameters, offset, lanes.where(update_mask, value, lanes.load(tile.mode_parameters, offset)))


@inline_kernel
def compute_root_determinant(variance: Lanes, prototype: Lanes) -> Lanes:
    """Return the square root of an isotropic mode's determinant."""
    return lanes.sqrt(variance) * (variance if lanes.channel_count(prototype) == 3 else lanes.splat(1))


@inline_kernel
def update_isotropic_mode(
    tile: Tile, slot: int, update_mask: Lanes, pixels: Lanes, gain: Lanes, min_variance: float
) -> None:
    """Move an isotropic mode toward the pixels."""
    variance, mean = load_mode(tile, slot)
    difference = pixels - mean
    sample_variance = lanes.channel_sum(difference * difference) * (1 / lanes.channel_count(pixels))
    variance = lanes.maximum(variance + gain * (sample_variance - variance), min_variance)
    store_mode(tile, slot, update_mask, variance, mean + gain * difference)


@inline_kernel
def is_shadow_of_mode(tile: Tile, slot: int, pixels: Lanes, parameters: Any) -> Lanes:
    """KaewTraKulPong's test: darker than the mode but not too dark, and of the same colour."""
    variance, mean = load_mode(tile, slot)
    _, _, ratio, error = project_onto_colour(pixels, mean)
    return (ratio > parameters.darkest_shadow) & (ratio < 1) & (error < parameters.match_limit * variance)


@inline_kernel
def add_mode(
    tile: Tile, block: int, adding: Lanes, replace_min_weight: bool, weight: float, variance: float, extra_value: float
) -> None:
    """Add a mode in an unused slot, or else replace the last or the lowest-weight mode, and renormalise.

    The first three extra fields start at `extra_value`, and any others at 0.
    """
    count = load_count(tile, block)
    target, min_weight = lanes.as_ints(tile.modes - 1), lanes.splat(2)
    for rank in range(tile.modes if replace_min_weight else 0):
        stored = lanes.load(tile.weights, get_slot(tile, block, rank) * WIDTH)
        target, min_weight = lanes.where(stored <= min_weight, rank, target), lanes.minimum(stored, min_weight)
    target = lanes.where(count < tile.modes, count, target)
    new_weight, total = lanes.where(count == 0, 1, weight), lanes.splat(0)
    count = lanes.where(adding, lanes.minimum(count + 1, tile.modes), count)
    store_count(tile, block, count)
    for rank in range(tile.modes):
        slot, is_target = get_slot(tile, block, rank), adding & (target == rank)
        stored = lanes.where(is_target, new_weight, lanes.load(tile.weights, slot * WIDTH))
        total += stored
        if lanes.any_of(is_target):
            lanes.store(tile.weights, slot * WIDTH, stored)
            store_mode(tile, slot, is_target, lanes.splat(variance), load_tile_pixels(tile, block))
            for field in range(tile.fields - 1 - lanes.channel_count(tile.prototype)):
                store_field(
                    tile,
                    get_extra_field_offset(tile, slot, field),
                    is_target,
                    lanes.splat(extra_value if field < 3 else 0),
                )
    scale = lanes.where(adding, 1 / total, 1)
    for rank in range(tile.modes):
        offset = get_slot(tile, block, rank) * WIDTH
        lanes.store(tile.weights, offset, lanes.load(tile.weights, offset) * scale)
