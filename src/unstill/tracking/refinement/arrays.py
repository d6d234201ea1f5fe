"""Array operations on boxes (..., 4) and on records grouped by track."""

from collections.abc import Iterable

import numpy as np

from unstill.tracking.refinement.dtypes import OBSERVATION, Recording


def concatenate_records(parts: Iterable[np.ndarray], dtype: np.dtype = OBSERVATION) -> np.ndarray:
    """Concatenate records as bytes, which is many times faster than NumPy's field-by-field copy."""
    as_bytes = (np.ascontiguousarray(part).view(np.uint8) for part in parts)
    return np.concatenate([np.zeros(0, np.uint8), *as_bytes]).view(dtype)


def sort_observations(observations: np.ndarray) -> np.ndarray:
    """Return a copy sorted by track and step, with the tracks renumbered consecutively from 0."""
    observations = observations.take(np.lexsort((observations["step"], observations["track"])))
    observations["track"] = np.cumsum(np.diff(observations["track"], prepend=observations["track"][:1]) != 0)
    return observations


def get_track_offsets(observations: np.ndarray) -> np.ndarray:
    """The index of each track's first observation, and then the observation count."""
    return np.append(np.flatnonzero(np.diff(observations["track"], prepend=-1)), len(observations))


def compute_track_means(observations: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean of `values`, one for each observation, over each track."""
    return np.bincount(observations["track"], values) / np.bincount(observations["track"]).clip(1)


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The concatenation of ``range(start, start + length)`` for each pair."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def find_simultaneous_pairs(first_steps: np.ndarray, second_steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices into both arrays of all pairs of equal steps."""
    order = np.argsort(second_steps, kind="stable")
    starts, stops = (second_steps[order].searchsorted(first_steps, side) for side in ("left", "right"))
    return np.repeat(np.arange(len(first_steps)), stops - starts), order[concatenate_ranges(starts, stops - starts)]


def compute_centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def compute_sizes(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2:] - boxes[..., :2]


def compute_areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def compute_intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    extents = (np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])).clip(0)
    return extents[..., 0] * extents[..., 1]


def compute_ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    intersections = compute_intersections(first, second)
    return intersections / (compute_areas(first) + compute_areas(second) - intersections + 1e-9)


def find_border_edges(boxes: np.ndarray, recording: Recording) -> np.ndarray:
    """Whether each of the four edges is on the frame border, and so may not be the object's own."""
    margin = 2 * recording.mask_scale
    return boxes * (-1, -1, 1, 1) >= (-margin, -margin, recording.width - margin, recording.height - margin)
