"""CLEAR, identity and HOTA metrics as TrackEval defines them, computed on the sparse set of overlapping boxes.

Dense implementations allocate a matrix of true by result ids for each HOTA threshold: 1.5 GB for 3,000 tracks.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

from unstill.tracking.tracks import Tracks

_EPSILON = np.finfo(float).eps
_MIN_IOU = 0.5 - _EPSILON
_HOTA_THRESHOLDS = np.arange(0.05, 0.99, 0.05) - _EPSILON
_CONTINUATION_BONUS = 1000  # CLEAR keeps the previous frame's match in preference to any better overlap
_PAIRS_PER_BLOCK, _MAX_DENSE_CELLS = 500_000, 1_000_000


@dataclass(frozen=True)
class TrackScores:
    """MOTA and IDF1 match boxes at an IoU of 0.5. `false_boxes`, `missed_boxes` and `switches` are MOTA's errors."""

    mota: float
    idf1: float
    hota: float
    precision: float
    recall: float
    false_boxes: int
    missed_boxes: int
    switches: int
    tracks: int
    true_tracks: int


class _Edges(NamedTuple):
    """A weighted bipartite graph between rows, or between tracks, of the ground truth and of the result."""

    truth: np.ndarray
    result: np.ndarray
    weights: np.ndarray

    def select_edges(self, selection: np.ndarray) -> _Edges:
        return _Edges(*(column[selection] for column in self))


def match_boxes(truth: Tracks, result: Tracks) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices of the pairs that maximise each frame's total IoU, with at least 0.5 each."""
    overlaps = _find_overlaps(truth, result)
    candidates = overlaps.select_edges(overlaps.weights >= _MIN_IOU)
    return candidates.select_edges(_match_edges(candidates))[:2]


def compute_track_scores(truth: Tracks, result: Tracks) -> TrackScores:
    """Score `result` against `truth`, which must not be empty. An id may occur only once in a frame."""
    truth = Tracks(truth.rows.take(np.argsort(truth.rows["frame"], kind="stable")))
    true_ids, true_lengths = np.unique(truth.ids, return_inverse=True, return_counts=True)[1:]
    result_ids, result_lengths = np.unique(result.ids, return_inverse=True, return_counts=True)[1:]
    overlaps = _find_overlaps(truth, result)
    keys = true_ids[overlaps.truth] * len(result_lengths) + result_ids[overlaps.result]
    unique_keys, track_pairs = np.unique(keys, return_inverse=True)
    pair_truth, pair_result = np.divmod(unique_keys, max(len(result_lengths), 1))

    is_candidate = overlaps.weights >= _MIN_IOU
    hit_count, switch_count = _count_clear_matches(overlaps.select_edges(is_candidate), truth, result)
    identities = _Edges(pair_truth, pair_result, np.bincount(track_pairs[is_candidate], minlength=len(unique_keys)))
    identities = identities.select_edges(identities.weights > 0)
    false_count, missed_count, box_count = len(result) - hit_count, len(truth) - hit_count, len(truth) + len(result)
    pair_lengths = true_lengths[pair_truth] + result_lengths[pair_result]
    return TrackScores(
        mota=1 - (false_count + missed_count + switch_count) / len(truth),
        idf1=2 * int(identities.weights[_match_edges(identities)].sum()) / box_count,
        hota=_compute_hota(overlaps, track_pairs, pair_lengths, box_count),
        precision=hit_count / max(len(result), 1),
        recall=hit_count / len(truth),
        false_boxes=false_count,
        missed_boxes=missed_count,
        switches=switch_count,
        tracks=len(result_lengths),
        true_tracks=len(true_lengths),
    )


def _count_clear_matches(candidates: _Edges, truth: Tracks, result: Tracks) -> tuple[int, int]:
    """Count the matches and the id switches (Bernardin and Stiefelhagen, 2008). `truth` is in frame order."""
    # As in TrackEval, a frame without result boxes does not interrupt a match.
    steps = np.intersect1d(truth.rows["frame"], result.rows["frame"]).searchsorted(truth.rows["frame"])
    by_track = np.argsort(truth.ids, kind="stable")
    by_track = by_track[np.isin(truth.rows["frame"][by_track], result.rows["frame"])]
    is_continued = (np.diff(truth.ids[by_track]) == 0) & (np.diff(steps[by_track]) == 1)
    previous_rows = np.full(len(truth), -1)
    previous_rows[by_track[1:][is_continued]] = by_track[:-1][is_continued]

    result_ids = np.unique(result.ids, return_inverse=True)[1][candidates.result]
    matched_ids = np.full(len(truth) + 1, -1)  # the last entry stands for no previous row
    is_isolated, components = _split_components(candidates)
    matched_ids[candidates.truth[is_isolated]] = result_ids[is_isolated]
    for indices in components:
        edges = candidates.select_edges(indices)
        bonuses = _CONTINUATION_BONUS * (matched_ids[previous_rows[edges.truth]] == result_ids[indices])
        matches = indices[_solve_assignment(edges._replace(weights=edges.weights + bonuses))]
        matched_ids[candidates.truth[matches]] = result_ids[matches]
    hits = by_track[matched_ids[by_track] >= 0]
    return len(hits), int(np.count_nonzero((np.diff(truth.ids[hits]) == 0) & (np.diff(matched_ids[hits]) != 0)))


def _compute_hota(overlaps: _Edges, track_pairs: np.ndarray, pair_lengths: np.ndarray, box_count: int) -> float:
    """Return HOTA (Luiten and others, 2021). `track_pairs` indexes `pair_lengths`, the rows of both tracks."""
    truth, result, ious = overlaps
    normalised_ious = ious / (np.bincount(truth, ious)[truth] + np.bincount(result, ious)[result] - ious)
    potential_matches = np.bincount(track_pairs, normalised_ious, len(pair_lengths))
    alignments = potential_matches / (pair_lengths - potential_matches)
    is_matched = _match_edges(overlaps._replace(weights=ious * alignments[track_pairs]))
    scores = []
    for threshold in _HOTA_THRESHOLDS:
        counts = np.bincount(track_pairs[is_matched & (ious >= threshold)], minlength=len(pair_lengths))
        scores.append(np.sqrt(np.sum(counts * counts / (pair_lengths - counts)) / (box_count - counts.sum())))
    return float(np.mean(scores))


def _find_overlaps(truth: Tracks, result: Tracks) -> _Edges:
    """Return every pair of rows in the same frame whose IoU is above 0, in the order of `truth`."""
    order = np.argsort(result.rows["frame"], kind="stable")
    starts, stops = (result.rows["frame"][order].searchsorted(truth.rows["frame"] + offset) for offset in (0, 1))
    boundaries = np.flatnonzero(np.diff(np.cumsum(stops - starts) // _PAIRS_PER_BLOCK)) + 1
    blocks = []
    for first, last in pairwise([0, *boundaries, len(truth)]):
        counts = stops[first:last] - starts[first:last]
        true_rows = np.repeat(np.arange(first, last), counts)
        result_rows = order[np.arange(counts.sum()) + np.repeat(stops[first:last] - counts.cumsum(), counts)]
        intersections, true_areas, result_areas = np.ones((3, len(true_rows)))
        for position, size in ("x", "width"), ("y", "height"):
            low, length = (truth.rows[name][true_rows].astype(float) for name in (position, size))
            other_low, other_length = (result.rows[name][result_rows].astype(float) for name in (position, size))
            intersections *= (np.minimum(low + length, other_low + other_length) - np.maximum(low, other_low)).clip(0)
            true_areas, result_areas = true_areas * length, result_areas * other_length
        ious = intersections / np.maximum(true_areas + result_areas - intersections, _EPSILON)
        blocks.append(_Edges(true_rows, result_rows, ious).select_edges(ious > 0))
    return _Edges(*map(np.concatenate, zip(*blocks, strict=True)))


def _match_edges(edges: _Edges) -> np.ndarray:
    """Return whether each edge is in the maximum-weight matching. Weights must be positive."""
    is_matched, components = _split_components(edges)
    for indices in components:
        is_matched[indices] = _solve_assignment(edges.select_edges(indices))
    return is_matched


def _split_components(edges: _Edges) -> tuple[np.ndarray, Iterator[np.ndarray]]:
    """Return which edges share no vertex, and the edge indices of each other component, ordered by `truth`."""
    is_isolated = (np.bincount(edges.truth)[edges.truth] == 1) & (np.bincount(edges.result)[edges.result] == 1)
    if not len(indices := np.flatnonzero(~is_isolated)):
        return is_isolated, iter(())
    rows, columns = (np.unique(vertices[indices], return_inverse=True)[1] for vertices in edges[:2])
    columns += rows.max() + 1
    graph = sparse.coo_array((np.ones(len(rows), bool), (rows, columns)), shape=(columns.max() + 1,) * 2)
    labels = connected_components(graph, directed=False)[1][rows]  # numbered in order of their first vertex
    indices = indices[np.argsort(labels, kind="stable")]
    return is_isolated, (indices[start:stop] for start, stop in pairwise([0, *np.bincount(labels).cumsum().tolist()]))


def _solve_assignment(edges: _Edges) -> np.ndarray:
    """Return whether each edge of one component is in its maximum-weight matching."""
    rows, columns = (np.array(sorted(set(vertices.tolist()))).searchsorted(vertices) for vertices in edges[:2])
    row_count, column_count = int(rows.max()) + 1, int(columns.max()) + 1
    assigned_columns = np.full(row_count, -1)
    if row_count * column_count <= _MAX_DENSE_CELLS:
        weights = np.zeros((row_count, column_count))
        weights[rows, columns] = edges.weights
        matched_rows, matched_columns = linear_sum_assignment(weights, maximize=True)
    else:  # this solver assigns every row, so each gets a dummy column of weight 1, and 1 is added to the real weights
        graph = sparse.hstack([sparse.coo_array((edges.weights + 1.0, (rows, columns))), sparse.eye_array(row_count)])
        matched_rows, matched_columns = min_weight_full_bipartite_matching(graph.tocsr(), maximize=True)
    assigned_columns[matched_rows] = matched_columns
    return assigned_columns[rows] == columns
