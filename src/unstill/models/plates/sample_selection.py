"""Selects, on thumbnails (N, channels, height, width), the samples that show the background in each cell."""

import numpy as np

from unstill.masks.cleanup import clean_mask
from unstill.models.plates.ghosts import combine_neighbours, find_ghosts
lazy from unstill.models.plates.estimate_kernel import count_similar_samples

_MAX_GAIN = 4.0
_DARK_OFFSET = 4.0  # levels added before taking a ratio, which in the dark is all noise
_NEARLY_WHITE = 235.0
_CELLS_FOR_STATISTICS = 600
_MIN_TOLERANCE, _MAX_TOLERANCE = 10.0, 20.0


def _sample_cells(thumbnails: np.ndarray) -> np.ndarray:
    flat = thumbnails.reshape(*thumbnails.shape[:2], -1)
    return flat[..., np.linspace(0, flat.shape[2] - 1, min(flat.shape[2], _CELLS_FOR_STATISTICS)).astype(int)]


def _compute_median(values: np.ndarray, axis: int) -> np.ndarray:
    """Return the median, to within one rank. Sorting is faster than `np.median`."""
    return np.sort(values, axis).take([values.shape[axis] // 2], axis)


def compute_exposure_gains(thumbnails: np.ndarray) -> np.ndarray:
    """Return the factors (N, channels) that bring each sample to the median exposure and white balance."""
    cells = _sample_cells(thumbnails)
    median = _compute_median(cells, 0)[0]
    is_midtone = (median.min(axis=0) > 2 * _DARK_OFFSET) & (
        median.max(axis=0) < _NEARLY_WHITE
    )  # black and white ignore a gain
    cells = cells[..., is_midtone] if is_midtone.mean() > 0.05 else cells
    gains = np.ones((*cells.shape[:2], 1), np.float32)
    for _ in range(3):
        scaled = cells * gains
        ratios = np.sort((_compute_median(scaled, 0) + _DARK_OFFSET) / (scaled + _DARK_OFFSET), axis=2)
        # The midpoint of the narrowest third: unlike a median, it is not biased by a large object.
        third = ratios.shape[2] // 3
        tightest = (ratios[..., third:] / ratios[..., : ratios.shape[2] - third]).argmin(axis=2, keepdims=True)
        gains = (gains * np.take_along_axis(ratios, tightest + third // 2, 2)).clip(1 / _MAX_GAIN, _MAX_GAIN)
    return (gains / _compute_median(gains, 0))[..., 0]


def estimate_tolerance(thumbnails: np.ndarray) -> float:
    """Estimate the noise: how far two samples of the same surface may differ, in levels."""
    cells = _sample_cells(thumbnails)
    median = _compute_median(abs(cells - _compute_median(cells, 0)).max(axis=1).ravel(), 0)[0]
    return float(np.clip(4 * median, _MIN_TOLERANCE, _MAX_TOLERANCE))


def _find_matching_samples(
    thumbnails: np.ndarray, scene: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return which samples match `scene` in each cell, and which also in its neighbours: object edges are faint."""
    is_match = np.array([abs(thumbnail - scene).max(axis=0) <= tolerance for thumbnail in thumbnails])
    return is_match, combine_neighbours(np.logical_and, is_match)


def select_samples(thumbnails: np.ndarray, tolerance: float, is_reliable: np.ndarray) -> np.ndarray:
    """Return booleans (N, height, width), at least one true for each cell. Only reliable samples remove ghosts."""
    support = np.empty((len(thumbnails), *thumbnails.shape[2:]), np.float32)
    count_similar_samples(thumbnails, tolerance, support)
    best_sample = combine_neighbours(np.add, support).argmax(axis=0)
    scene, median = np.take_along_axis(thumbnails, best_sample[None, None], 0)[0], _compute_median(thumbnails, 0)[0]
    # On water and in leaves no value persists over a whole patch, so the most frequent one is arbitrary.
    is_dynamic = _find_matching_samples(thumbnails, scene, tolerance)[1].sum(axis=0) < len(thumbnails) / 4
    is_dynamic = clean_mask(is_dynamic, median_radius=2)
    first = np.where(is_dynamic, median, scene)
    scene = first.copy()
    # A value that occurs only once may be a flat object, which also has no interior edges.
    is_persistent = support > max(0.5, len(thumbnails) / 20)
    for _ in range(2):
        before = scene.copy()
        for index in np.flatnonzero(is_reliable):
            np.copyto(
                scene,
                thumbnails[index],
                where=find_ghosts(thumbnails, scene, thumbnails[index], is_persistent[index], tolerance),
            )
        if np.array_equal(before, scene):
            break
    is_match, is_interior_match = _find_matching_samples(thumbnails, scene, tolerance)
    is_selected = np.where(is_interior_match.sum(axis=0) > 1, is_interior_match, is_match)
    is_dynamic &= (scene == first).all(axis=0)
    distances = abs(thumbnails[..., is_dynamic] - median[:, is_dynamic]).max(axis=1)
    is_selected[:, is_dynamic] = distances <= 2 * _compute_median(distances, 0)
    return is_selected
