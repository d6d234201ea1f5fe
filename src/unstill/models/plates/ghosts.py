"""Detects ghosts: stationary objects in a background estimate. Images are thumbnails (channels, height, width)."""

import numpy as np

from unstill.masks.cleanup import clean_mask
from unstill.masks.regions import Regions, find_regions
lazy from unstill.models.plates.estimate_kernel import count_differing_cells

_CROSS = np.array([[0, -1, 1, 0, 0], [0, 0, 0, -1, 1]])[..., None]
_EDGE_MARGIN = 0.1  # from -1, when only the sample has an edge along an outline, to 1
_MIN_EDGE_SCORE = 0.6  # a short outline can match by chance, so it needs a stronger edge
_MIN_EXACT_FRACTION = 0.6
_MIN_SWAY_AREA = 25  # cells


def combine_neighbours(combine: np.ufunc, planes: np.ndarray) -> np.ndarray:
    """Reduce each cell and its neighbours within a 3x3 window with `combine`."""
    rows = planes.copy()
    combine(rows[..., 1:], planes[..., :-1], out=rows[..., 1:])
    combine(rows[..., :-1], planes[..., 1:], out=rows[..., :-1])
    combined = rows.copy()
    combine(combined[..., 1:, :], rows[..., :-1, :], out=combined[..., 1:, :])
    combine(combined[..., :-1, :], rows[..., 1:, :], out=combined[..., :-1, :])
    return combined


def _compute_edge_strength(image: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return the range of levels among each of `cells` and its four neighbours."""
    height, width = image.shape[1:]
    rows, columns = np.divmod(cells, width)
    indices = (rows + _CROSS[0]).clip(0, height - 1) * width + (columns + _CROSS[1]).clip(0, width - 1)
    return np.ptp(image.reshape(len(image), -1).take(indices, axis=1), axis=1).max(axis=0)


def _count_supporting_samples(
    thumbnails: np.ndarray, image: np.ndarray, regions: Regions, tolerance: float
) -> np.ndarray:
    """Count, for each region, the samples that match `image` over all of it."""
    differing = np.zeros((len(regions), len(thumbnails)), np.float32)
    count_differing_cells(thumbnails, image, regions.runs, tolerance, differing)
    return np.exp(-2 * differing / np.sqrt(regions.areas)[:, None]).sum(axis=1)


def _classify_outlines(
    scene: np.ndarray, sample: np.ndarray, distance: np.ndarray, regions: Regions, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each region, whether its outline is certainly an edge of `scene`, and whether it may be."""
    labels = regions.labels()
    near = combine_neighbours(np.maximum, labels)
    ring_labels = np.where(near == 0, combine_neighbours(np.maximum, near), 0)
    outline, ring = (
        np.flatnonzero((labels > 0) & combine_neighbours(np.logical_or, labels == 0)),
        np.flatnonzero(ring_labels),
    )
    outline_regions, ring_regions = labels.take(outline) - 1, ring_labels.take(ring) - 1
    ring_sizes = np.bincount(ring_regions, minlength=len(regions)).clip(1)
    old, new = _compute_edge_strength(scene, outline), _compute_edge_strength(sample, outline)

    def compute_edge_score(other_edges: np.ndarray, margin: float) -> np.ndarray:
        return np.bincount(
            outline_regions, (old - other_edges) / (old + other_edges + tolerance) - margin, len(regions)
        )

    # A smooth object on rough ground has the weaker edges too, so an edge must also stand out from that roughness.
    roughness = np.bincount(ring_regions, _compute_edge_strength(scene, ring), len(regions)) / ring_sizes
    is_distinct = compute_edge_score(np.maximum(new, roughness[outline_regions]), _EDGE_MARGIN) > _MIN_EDGE_SCORE
    # An object of nearly the ground's colour also removes edges, but leaves a small residual around them.
    is_exact = (
        np.bincount(ring_regions, distance.take(ring) < tolerance / 2, len(regions)) > _MIN_EXACT_FRACTION * ring_sizes
    )
    return is_distinct & is_exact, compute_edge_score(new, -_EDGE_MARGIN) > 0


def find_ghosts(
    thumbnails: np.ndarray, scene: np.ndarray, sample: np.ndarray, is_persistent: np.ndarray, tolerance: float
) -> np.ndarray:
    """Return where `scene` holds an object that is absent from `sample`.

    The two must differ there, and other samples must agree with `sample` (`is_persistent`). The object is recognised
    by an edge along the outline of the difference that only `scene` has, or by small movements between samples.
    """
    distance = abs(sample - scene).max(axis=0)
    regions = find_regions(clean_mask(distance > tolerance, close_radius=1, fill_holes=True))
    regions = regions.select(2 * regions.sums(is_persistent) > regions.areas)
    if not len(regions):
        return np.zeros_like(is_persistent)
    is_ghost, may_be_ghost = _classify_outlines(scene, sample, distance, regions, tolerance)
    large = regions.select(is_uncertain := may_be_ghost & ~is_ghost & (regions.areas > _MIN_SWAY_AREA))
    before, after = (_count_supporting_samples(thumbnails, image, large, tolerance) for image in (scene, sample))
    is_ghost[is_uncertain] = after - 1 > np.maximum(before, 0.7)  # excluding the sample itself
    return (regions.select(is_ghost).paint() > 0) & is_persistent
