"""The final box of every observation, from the edges that are measurable and a smoothness prior."""

import numpy as np

from unstill.tracking.refinement.arrays import compute_areas, compute_centres, find_border_edges, get_track_offsets
from unstill.tracking.refinement.dtypes import DETECTED, Recording
lazy from unstill.tracking.refinement.smoothing_kernel import measure_group_edges, smooth_axis

_ITERATION_COUNT = 3
_MAX_ISOLATED_GROWTH = 1.5  # of a region's box area over that of its only known object
_GROUP_WEIGHT = 0.3  # of an edge measured in a group, where an isolated one of typical noise has 1
_DETECTION_WEIGHT = 8.0
_INTERPOLATION_WEIGHT = 0.03
_TYPICAL_NOISE = 0.03  # of an edge, in object sizes
_TYPICAL_ACCELERATION = 2.0  # in object sizes per second squared
_NOISE_LAG = 0.12  # seconds
_SIZE_TOLERANCE = 0.15  # scale of the Cauchy loss on relative size errors
# Time constants of the smoother, in seconds.
_CENTRE_SMOOTHING, _SIZE_SMOOTHING = 0.14, 0.25
_SIZE_DAMPING, _PARTIAL_SIZE_DAMPING = 0.05, 0.7  # the second applies while only some edges are measurable


def compute_isolation_mask(observations: np.ndarray, recording: Recording) -> np.ndarray:
    """Whether each observation's region contains that object alone."""
    regions = observations["region"]
    is_only_member = (regions >= 0) & (np.bincount(regions + 1)[regions + 1] == 1)
    growths = compute_areas(recording.regions["box"][regions]) / compute_areas(observations["box"])
    is_fragment = (observations["origin"] == DETECTED) & (growths < 1 / _MAX_ISOLATED_GROWTH)
    return is_only_member & (growths < _MAX_ISOLATED_GROWTH) & ~is_fragment


def estimate_boxes(observations: np.ndarray, recording: Recording) -> np.ndarray:
    """Return smooth boxes (N, 4), which extend beyond the frame where the border cuts an object.

    Each iteration measures the edges within groups from the current boxes, reweights outliers, and smooths.
    """
    offsets, times = get_track_offsets(observations), recording.times[observations["step"]]
    regions, boxes = observations["region"], observations["box"].copy()
    is_isolated = compute_isolation_mask(observations, recording)
    members = np.flatnonzero(~is_isolated & (regions >= 0))
    members = members[np.argsort(regions[members], kind="stable")]
    edges = np.where(is_isolated[:, None], recording.regions["box"][regions], boxes)
    is_measured = np.repeat(is_isolated[:, None], 4, axis=1)
    row_weights = np.where(
        is_isolated,
        _compute_precisions(
            observations["track"], edges, is_isolated & ~find_border_edges(edges, recording).any(axis=1), times
        )[observations["track"]],
        _GROUP_WEIGHT * np.minimum(2 * observations["area"] / recording.regions["area"][regions].clip(1), 1),
    )
    extents = np.empty((np.bincount(regions[members]).max(initial=0), 3, 4), np.int64)
    band = np.empty((2 * np.diff(offsets).max() + 4, 6))
    stiffness = np.ones(len(boxes))
    for iteration in range(_ITERATION_COUNT):
        if iteration:
            stiffness = np.where(is_isolated, _compute_stiffness(boxes, times, observations["track"]), 1)
        measure_group_edges(recording.regions, regions[members], members, boxes, extents, edges, is_measured)
        is_border = find_border_edges(edges, recording)
        for axis in range(2):
            spans, is_cut = edges[:, axis::2], is_border[:, axis::2]
            weights = is_measured[:, axis::2] * row_weights[:, None]
            weights = _reweight_edges(spans, boxes[:, axis::2], weights, is_cut)
            terms = _create_terms(observations, axis, spans, weights, is_isolated, is_cut[:, 0] | is_cut[:, 1])
            terms[6:] *= stiffness
            smooth_axis(offsets, times, terms, band, boxes[:, axis::2])
    falls_short = is_border & is_isolated[:, None] & ((edges - boxes) * (-1, -1, 1, 1) > 0)
    return np.where(falls_short, edges, boxes)


def _compute_precisions(
    tracks: np.ndarray, edges: np.ndarray, is_isolated: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """The weight of each track's measurements, from their noise: a rigid object needs less smoothing than a walker."""
    lag = max(round(_NOISE_LAG / max(float(np.median(abs(np.diff(times, append=times[-1])))), 1e-3)), 1)
    track_count, differences, is_valid = tracks[-1] + 1, edges, is_isolated
    for _ in range(3):  # the third difference ignores acceleration, and has 20 times the variance of the noise
        differences = differences[lag:] - differences[:-lag]
        is_valid = is_valid[lag:] & is_valid[:-lag] & (tracks[lag:] == tracks[:-lag])
        tracks = tracks[lag:]
    errors = abs(differences).mean(axis=1) / np.sqrt(20 * compute_areas(edges[: len(tracks)]))
    sums, counts = (np.bincount(tracks, values, track_count) for values in (errors * is_valid, is_valid))
    return (_TYPICAL_NOISE * (counts + 3) / (sums + 3 * _TYPICAL_NOISE)) ** 2


def _compute_stiffness(boxes: np.ndarray, times: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """A factor that lowers the smoothness penalties where an object accelerates sharply, as near the camera."""
    intervals = np.diff(times).clip(1e-3)
    velocities = np.diff(compute_centres(boxes), axis=0) / intervals[:, None]
    accelerations = np.zeros(len(boxes))
    accelerations[1:-1] = np.hypot(*np.diff(velocities, axis=0).T) / intervals[1:] * (tracks[2:] == tracks[:-2])
    return 1 / (1 + accelerations**2 / (compute_areas(boxes) * _TYPICAL_ACCELERATION**2)) ** 2


def _reweight_edges(spans: np.ndarray, estimates: np.ndarray, weights: np.ndarray, is_cut: np.ndarray) -> np.ndarray:
    """Return lower weights (N, 2) for edges on the frame border, and for those that imply an abrupt change of size."""
    residuals = (spans - estimates) / (estimates[:, 1:] - estimates[:, :1])
    size_errors = residuals[:, 1] - residuals[:, 0]
    size_errors *= (size_errors > 0) | ((weights[:, 0] > 0) & (weights[:, 1] > 0))
    is_outlier = abs(residuals) >= abs(residuals[:, ::-1])
    # An edge on the border only bounds the object, so it counts only while the estimate falls short of it.
    border_weights = np.where(residuals * (-1, 1) > 0.05, _GROUP_WEIGHT, 0)
    return weights * np.where(
        is_cut, border_weights, 1 / (1 + is_outlier * (size_errors[:, None] / _SIZE_TOLERANCE) ** 2)
    )


def _create_terms(
    observations: np.ndarray,
    axis: int,
    spans: np.ndarray,
    weights: np.ndarray,
    is_isolated: np.ndarray,
    is_cut: np.ndarray,
) -> np.ndarray:
    """Return the argument `terms` of `smooth_axis`."""
    initial_spans, terms = observations["box"][:, axis::2], np.empty((9, len(observations)), np.float32)
    initial_weights = np.where(observations["region"] < 0, _GROUP_WEIGHT, 1e-4)
    initial_weights += _DETECTION_WEIGHT * observations["detection_weight"]
    for edge in range(2):
        terms[2 * edge + 1] = totals = weights[:, edge] + initial_weights
        terms[2 * edge] = (spans[:, edge] * weights[:, edge] + initial_spans[:, edge] * initial_weights) / totals
    terms[4] = initial_spans[:, 1] - initial_spans[:, 0]
    terms[5] = np.where(is_isolated | is_cut, 0, _INTERPOLATION_WEIGHT)
    terms[6] = np.where(is_isolated, _CENTRE_SMOOTHING**4, (2 * _CENTRE_SMOOTHING) ** 4)
    terms[7] = _SIZE_SMOOTHING**4
    terms[8] = (
        np.where(is_cut | (~is_isolated & (observations["region"] >= 0)), _PARTIAL_SIZE_DAMPING, _SIZE_DAMPING) ** 2
    )
    # The size is nearly constant while the border cuts the object, which must not bend the estimate outside that time.
    is_transition = np.diff(is_cut, prepend=is_cut[0]) | np.diff(is_cut, append=is_cut[-1])
    terms[6:8, is_transition & is_isolated] = 0
    return terms
