"""Box estimation: edge measurements within groups, and a penalised least-squares smoother."""

import math
from typing import Any

import numpy as np

from unstill.kernels.jit import inline_kernel, kernel
from unstill.tracking.dtypes import SILHOUETTE_COLUMNS, SILHOUETTE_ROWS

_ALL, _EXCLUSIVE, _INTERIOR = 0, 1, 2
"""The extents of a member: of all its cells, of those in no other box, and of those with foreground beyond them."""
_EMPTY = -1000


@inline_kernel
def _is_foreground(region: Any, row: int, column: int) -> bool:
    is_inside = 0 <= row < SILHOUETTE_ROWS and 0 <= column < SILHOUETTE_COLUMNS
    return is_inside and (region.silhouette[row] >> column & 1) == 1


@inline_kernel
def _add_cell(extents: np.ndarray, region: Any, row: int, column: int, is_exclusive: bool) -> None:
    """Extend a member's `extents` (3, 4), in cells and negated on the low sides, to include a foreground cell."""
    for edge in range(4):
        sign = 1 if edge >= 2 else -1
        position = sign * (row if edge % 2 else column) + (edge >= 2)
        extents[_ALL, edge] = max(extents[_ALL, edge], position)
        if is_exclusive:
            extents[_EXCLUSIVE, edge] = max(extents[_EXCLUSIVE, edge], position)
        if _is_foreground(region, row + sign * (edge % 2), column + sign * (1 - edge % 2)):
            extents[_INTERIOR, edge] = max(extents[_INTERIOR, edge], position)


@inline_kernel
def _compute_distance(box: np.ndarray, x: float, y: float) -> float:
    """The Chebyshev distance of a point from a box, which is negative inside."""
    return max(box[0] - x, x - box[2], box[1] - y, y - box[3])


@inline_kernel
def _measure_group(
    region: Any, members: np.ndarray, boxes: np.ndarray, extents: np.ndarray, edges: np.ndarray, is_measured: np.ndarray
) -> None:
    for index in range(len(members)):
        for edge in range(4):
            extents[index, _ALL, edge] = extents[index, _EXCLUSIVE, edge] = extents[index, _INTERIOR, edge] = _EMPTY
    left, top = region.silhouette_box[0], region.silhouette_box[1]
    cell_width = (region.silhouette_box[2] - left) / SILHOUETTE_COLUMNS
    cell_height = (region.silhouette_box[3] - top) / SILHOUETTE_ROWS
    for row in range(SILHOUETTE_ROWS):
        for column in range(SILHOUETTE_COLUMNS):
            if _is_foreground(region, row, column):
                x, y = left + (column + 0.5) * cell_width, top + (row + 0.5) * cell_height
                nearest, min_distance, cover_count = 0, math.inf, 0
                for index in range(len(members)):
                    distance = _compute_distance(boxes[members[index]], x, y)
                    if distance < min_distance:
                        nearest, min_distance = index, distance
                    cover_count += distance <= 0
                for index in range(len(members)):
                    if index == nearest or (cover_count > 1 and _compute_distance(boxes[members[index]], x, y) <= 0):
                        _add_cell(extents[index], region, row, column, cover_count <= 1)
    for index, member in enumerate(members):
        for edge in range(4):
            sign, extent = 1 if edge >= 2 else -1, extents[index, _ALL, edge]
            origin, cell_size = (top, cell_height) if edge % 2 else (left, cell_width)
            position = origin + sign * extent * cell_size
            is_own = extent == extents[index, _EXCLUSIVE, edge] or sign * (boxes[member, edge] - position) > 0
            is_measured[member, edge] = is_own and extent > extents[index, _INTERIOR, edge]
            edges[member, edge] = position if is_measured[member, edge] else boxes[member, edge]


@kernel
def measure_group_edges(
    regions: np.ndarray,
    region_indices: np.ndarray,
    members: np.ndarray,
    boxes: np.ndarray,
    extents: np.ndarray,
    edges: np.ndarray,
    is_measured: np.ndarray,
) -> None:
    """Measure the edges of the rows `members`, which are sorted by their `region_indices`, from the silhouettes.

    Each foreground cell belongs to the `boxes` that contain it, or else to the nearest. An edge is measured if it
    borders the background and no other member explains it. `extents` is scratch space of shape
    (largest member count, 3, 4).
    """
    start = 0
    for stop in range(1, len(members) + 1):
        if stop == len(members) or region_indices[stop] != region_indices[start]:
            _measure_group(regions[region_indices[start]], members[start:stop], boxes, extents, edges, is_measured)
            start = stop


@inline_kernel
def _add_difference(band: np.ndarray, index: int, weight: float, first: float, second: float, third: float) -> None:
    """Add `weight` times the square of a linear combination of the unknowns `index`, `index + 2` and `index + 4`."""
    band[index, 0] += weight * first * first
    band[index, 2] += weight * first * second
    band[index, 4] += weight * first * third
    band[index + 2, 0] += weight * second * second
    band[index + 2, 2] += weight * second * third
    band[index + 4, 0] += weight * third * third


@inline_kernel
def _solve_banded(band: np.ndarray, count: int) -> None:
    """Solve a symmetric system in place: columns 0 to 4 are its upper band, and column 5 its right-hand side."""
    for index in range(count):
        for offset in range(1, 5):
            factor = band[index, offset] / band[index, 0]
            for column in range(offset, 5):
                band[index + offset, column - offset] -= factor * band[index, column]
            band[index + offset, 5] -= factor * band[index, 5]
    for index in range(count - 1, -1, -1):
        for offset in range(1, min(5, count - index)):
            band[index, 5] -= band[index, offset] * band[index + offset, 5]
        band[index, 5] /= band[index, 0]


@kernel
def smooth_axis(offsets: np.ndarray, times: np.ndarray, terms: np.ndarray, band: np.ndarray, out: np.ndarray) -> None:
    """Estimate the low and the high edge (N, 2) along one axis, for each track between consecutive `offsets`.

    The rows of `terms` (9, N) are: the low edge and its weight; the high edge and its weight; a size and its weight;
    the penalties on the squared second derivative of the centre and of the size; and that on the first derivative
    of the size. `band` is scratch space of shape (2 * longest track + 4, 6); its unknowns alternate centre and size.
    """
    for track in range(len(offsets) - 1):
        start, count = offsets[track], offsets[track + 1] - offsets[track]
        for index in range(2 * count + 4):
            for column in range(6):
                band[index, column] = 0
        for offset in range(count):
            row, index = start + offset, 2 * offset
            low, low_weight, high, high_weight = terms[0, row], terms[1, row], terms[2, row], terms[3, row]
            band[index, 0] += np.float64(low_weight) + high_weight
            band[index, 1] += (np.float64(high_weight) - low_weight) / 2
            band[index + 1, 0] += (np.float64(low_weight) + high_weight) / 4 + terms[5, row]
            low_term, high_term = np.float64(low_weight) * low, np.float64(high_weight) * high
            band[index, 5] = low_term + high_term
            band[index + 1, 5] = (high_term - low_term) / 2 + np.float64(terms[4, row]) * terms[5, row]
            if offset + 1 < count:
                rate = 1 / max(times[row + 1] - times[row], 1e-3)
                _add_difference(band, index + 1, terms[8, row], -rate, rate, 0.0)
                if offset + 2 < count:
                    next_rate = 1 / max(times[row + 2] - times[row + 1], 1e-3)
                    for unknown in range(2):
                        weight = terms[6 + unknown, row + 1] * (2 / (1 / rate + 1 / next_rate)) ** 2
                        _add_difference(band, index + unknown, weight, rate, -rate - next_rate, next_rate)
        _solve_banded(band, 2 * count)
        for offset in range(count):
            centre, size = band[2 * offset, 5], max(band[2 * offset + 1, 5], 1.0)
            out[start + offset, 0], out[start + offset, 1] = centre - size / 2, centre + size / 2
