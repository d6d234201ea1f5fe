"""Linking of tracklets across groups and occlusions, by motion, appearance and size."""

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from unstill.tracking.refinement.arrays import get_track_offsets, sort_observations
from unstill.tracking.refinement.dtypes import Recording
from unstill.tracking.refinement.endpoints import BACKWARD, FORWARD, compute_endpoints
lazy from unstill.tracking.refinement.link_kernel import find_link_candidates

MIN_LINK_TIMEOUT = 4.0
"""Seconds without a region over which tracklets are always considered for linking."""

_MAX_CANDIDATE_COUNT = 8


def link_tracklets(observations: np.ndarray, recording: Recording, max_cost: float, max_gap: float) -> np.ndarray:
    """Apply the set of links that minimises the total cost, where an end without a link costs `max_cost`."""
    if not len(observations):
        return observations
    observations = sort_tracks_by_start(observations)
    starts, ends = (compute_endpoints(observations, recording, direction) for direction in (BACKWARD, FORWARD))
    track_count = len(ends.records)
    candidates = np.full((track_count, _MAX_CANDIDATE_COUNT), -1)
    costs = np.full(candidates.shape, float(max_cost))
    first_starts = starts.records["step"].searchsorted(ends.records["step"], "right")
    find_link_candidates(
        ends.records,
        starts.records,
        ends.paths,
        starts.paths,
        recording.regions,
        first_starts,
        float(max_gap),
        _estimate_reversal_cost(starts.records, ends.records),
        candidates,
        costs,
    )
    tracks, slots = np.nonzero(candidates >= 0)
    successors = match_sparse(tracks, candidates[tracks, slots], costs[tracks, slots], np.full(track_count, max_cost))
    return merge_tracks(observations, successors)


def _estimate_reversal_cost(starts: np.ndarray, ends: np.ndarray) -> float:
    """Near 1 where many tracks are straight and none turns back, as on a road, and near 0 without that evidence."""
    distances = np.linalg.norm(ends["centre"] - starts["centre"], axis=1) / np.sqrt(ends["max_area"])
    straight_count = max(int(np.count_nonzero((distances > 3) & (ends["tortuosity"] < 0.05))) - 5, 0)
    winding_count = np.count_nonzero(ends["tortuosity"] > 0.25)
    return float(straight_count / (straight_count + 10 * (1 + winding_count)))


def sort_tracks_by_start(observations: np.ndarray) -> np.ndarray:
    """Renumber the tracks in the order of their first steps."""
    first_steps = observations["step"][get_track_offsets(observations)[:-1]]
    observations["track"] = np.argsort(np.argsort(first_steps, kind="stable"))[observations["track"]]
    return sort_observations(observations)


def match_sparse(rows: np.ndarray, columns: np.ndarray, costs: np.ndarray, unmatched_costs: np.ndarray) -> np.ndarray:
    """Solve a sparse assignment problem. Return each row's column, or -1 if it is cheaper to leave it unmatched."""
    row_count, column_count = len(unmatched_costs), int(columns.max(initial=-1)) + 1
    if not len(rows):
        return np.full(row_count, -1)
    indices = np.append(rows, np.arange(row_count)), np.append(columns, column_count + np.arange(row_count))
    # Integer costs guarantee that the solver terminates, and it takes a cost of 0 for a missing entry.
    weights = np.rint(1e4 * np.append(costs, unmatched_costs))
    matched = min_weight_full_bipartite_matching(csr_array((weights - weights.min() + 1, indices)))[1]
    return np.where(matched < column_count, matched, -1)


def merge_tracks(observations: np.ndarray, successors: np.ndarray) -> np.ndarray:
    """Append to each track the one that `successors` gives for it, if that is not -1."""
    roots = np.arange(len(successors))
    roots[successors[successors >= 0]] = np.flatnonzero(successors >= 0)
    while (roots != (next_roots := roots[roots])).any():
        roots = next_roots
    observations["track"] = roots[observations["track"]]
    return sort_observations(observations)
