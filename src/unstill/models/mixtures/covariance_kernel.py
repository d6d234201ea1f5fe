"""Modes with a full covariance. Their extra fields are its diagonal, then the entries 12, 13 and 23.

Achromatic video would make it singular, so `min_variance` is added to its diagonal wherever it is used.
"""

from unstill.kernels import lanes
from unstill.kernels.jit import inline_kernel
from unstill.kernels.lanes import Lanes
from unstill.models.mixtures.classic_kernel import get_extra_field_offset
from unstill.models.mixtures.tiles_kernel import Tile, load_mode, store_mode


@inline_kernel
def _load_covariance(tile: Tile, slot: int, field: int) -> Lanes:
    return lanes.load_like(
        tile.mode_parameters, get_extra_field_offset(tile, slot, field), lanes.pack_channels(0, 0, 0)
    )


@inline_kernel
def compute_mahalanobis(tile: Tile, slot: int, difference: Lanes, min_variance: float) -> tuple[Lanes, Lanes]:
    """Return the squared distance and the determinant, by elimination: an explicit inverse loses precision."""
    pivot1, second, third = lanes.unpack_channels(_load_covariance(tile, slot, 0) + min_variance)
    c12, c13, c23 = lanes.unpack_channels(_load_covariance(tile, slot, 3))
    d1, d2, d3 = lanes.unpack_channels(difference)
    l21, l31 = c12 / pivot1, c13 / pivot1
    pivot2, off_diagonal = lanes.maximum(second - l21 * c12, min_variance), c23 - l31 * c12
    l32 = off_diagonal / pivot2
    pivot3 = lanes.maximum(third - l31 * c13 - l32 * off_diagonal, min_variance)
    d2 -= l21 * d1
    d3 -= l31 * d1 + l32 * d2
    return d1 * d1 / pivot1 + d2 * d2 / pivot2 + d3 * d3 / pivot3, pivot1 * pivot2 * pivot3


@inline_kernel
def update_full_mode(
    tile: Tile, slot: int, update_mask: Lanes, difference: Lanes, gain: Lanes, min_variance: float
) -> None:
    d1, d2, d3 = lanes.unpack_channels(difference)
    gain = lanes.where(update_mask, gain, 0)
    diagonal, off_diagonal = _load_covariance(tile, slot, 0), _load_covariance(tile, slot, 3)
    diagonal += gain * (difference * difference - diagonal)
    off_diagonal += gain * (lanes.pack_channels(d1 * d2, d1 * d3, d2 * d3) - off_diagonal)
    lanes.store(tile.mode_parameters, get_extra_field_offset(tile, slot, 0), diagonal)
    lanes.store(tile.mode_parameters, get_extra_field_offset(tile, slot, 3), off_diagonal)
    _, mean = load_mode(tile, slot)
    store_mode(tile, slot, update_mask, lanes.channel_sum(diagonal) / 3 + min_variance, mean + gain * difference)
