"""Segments: runs of regions between merges and splits. One that contains a single object is a tracklet."""

import numpy as np

from unstill.tracking.refinement.arrays import (
    compute_areas,
    compute_track_means,
    find_border_edges,
    get_track_offsets,
    sort_observations,
)
from unstill.tracking.refinement.dtypes import ISOLATED, MIN_WHOLE_AREA, OBSERVATION, Recording
from unstill.tracking.refinement.size_model import fit_size_model
lazy from unstill.tracking.refinement.region_kernel import attach_fragments, find_covering_regions

_MAX_DROPOUT = 0.3  # seconds without a region within one segment
_MINOR_AREA_RATIO = 0.25  # a smaller region does not change the one that it merges with
_MIN_EXPLAINED_AREA = 0.25  # of a group, for each required member
_MAX_AREA_JUMP = 8.0  # between consecutive regions of one segment
_MIN_TRAVEL = 0.75  # in object sizes, after which a segment is an independent object


def create_segments(recording: Recording, matches: np.ndarray) -> tuple[np.ndarray, Recording]:
    """Return the observations of all segments, and the recording with its size model.

    This attaches fragments and sets `segment` and `is_group` in `recording.regions`.
    """
    if not len(matches):
        return np.zeros(0, OBSERVATION), recording
    regions, edges = recording.regions, _find_edges(recording, matches)
    observations, _ = _chain_regions(regions, edges)
    model = fit_size_model(observations, compute_travels(observations, recording), recording)
    recording = recording._replace(size_model=model)
    fragments = np.flatnonzero(
        (model.compute_area_ratios(regions) < model.fragment_ratio)
        & ~find_border_edges(regions["box"], recording).any(axis=1)
    )
    parents = np.arange(len(regions))
    attach_fragments(recording, fragments[np.argsort(regions["area"][fragments], kind="stable")], parents)
    while (parents != (grandparents := parents[parents])).any():
        parents = grandparents
    observations, junctions = _chain_regions(regions, _deduplicate_edges(parents[edges]))
    regions["segment"][observations["region"]] = observations["track"]
    travels = compute_travels(observations, recording)
    area_ratios = compute_track_means(observations, model.compute_area_ratios(observations))
    is_object = (travels > _MIN_TRAVEL) | (area_ratios > MIN_WHOLE_AREA)
    is_group = _find_groups(junctions, is_object, area_ratios, compute_track_means(observations, observations["area"]))[
        observations["track"]
    ]
    regions["is_group"][observations["region"]] = is_group
    return observations, recording


def reject_false_groups(
    segments: np.ndarray, observations: np.ndarray, recording: Recording, min_member_count: int
) -> bool:
    """Clear `is_group` of segments that `min_member_count` or more tracks do not fill. Return whether any changed."""
    regions = recording.regions
    member_counts, member_areas = (
        np.bincount(observations["region"] + 1, weights, len(regions) + 1)[segments["region"] + 1]
        for weights in (None, observations["area"])
    )
    is_explained = (member_counts >= min_member_count) & (
        member_areas > min_member_count * _MIN_EXPLAINED_AREA * segments["area"]
    )
    is_false = compute_track_means(segments, is_explained) < 0.5
    indices = segments["region"][is_false[segments["track"]]]
    has_changed = bool(regions["is_group"][indices].any())
    regions["is_group"][indices] = False
    return has_changed


def compute_travels(observations: np.ndarray, recording: Recording) -> np.ndarray:
    """The range of each track's position, in its own sizes. A box has moved only as far as both of its edges have."""
    boxes, starts = observations["box"], get_track_offsets(observations)[:-1]
    ranges = np.maximum.reduceat(boxes, starts) - np.minimum.reduceat(boxes, starts)
    sizes = np.sqrt(compute_track_means(observations, compute_areas(boxes)))
    return np.minimum(ranges[:, :2], ranges[:, 2:]).max(axis=1) / sizes


def _find_edges(recording: Recording, matches: np.ndarray) -> np.ndarray:
    """Return pairs (E, 2) of an earlier and a later region that contain the same object."""
    regions, (track_ids, indices) = recording.regions, matches.T
    steps = regions["step"][indices]
    is_continued = (np.diff(track_ids) == 0) & (
        (np.diff(steps) == 1) | (np.diff(recording.times[steps]) <= _MAX_DROPOUT)
    )
    edges = [np.stack([indices[:-1], indices[1:]], axis=1)[is_continued]]
    # An online track that starts or ends inside another region marks a split or a merge.
    for direction, is_end in (-1, np.append(True, ~is_continued)), (1, np.append(~is_continued, True)):
        ends = indices[is_end & (steps + direction >= 0) & (steps + direction < len(recording.times))]
        neighbours = np.empty(len(ends), np.int32)
        find_covering_regions(recording, regions["step"][ends] + direction, regions["box"][ends], 0.5, neighbours)
        edges.append(np.stack([ends, neighbours][::direction], axis=1)[neighbours >= 0])
    return _deduplicate_edges(np.concatenate(edges))


def _deduplicate_edges(edges: np.ndarray) -> np.ndarray:
    keys = np.unique(edges[:, 0].astype(np.int64) << 32 | edges[:, 1])
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1)


def _chain_regions(regions: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return observations with one track for each segment, and the pairs of segments at merges and splits."""
    areas, is_major = regions["area"][edges], np.ones(len(edges), bool)
    for side in range(2):
        max_areas = np.zeros(len(regions), np.float32)
        np.maximum.at(max_areas, edges[:, side], areas[:, 1 - side])
        is_major &= areas[:, 1 - side] >= _MINOR_AREA_RATIO * max_areas[edges[:, side]]
    earlier, later = edges[is_major].T
    is_chain = (np.bincount(earlier)[earlier] == 1) & (np.bincount(later)[later] == 1)
    is_chain &= areas[is_major].max(axis=1) < _MAX_AREA_JUMP * areas[is_major].min(axis=1)
    roots = np.arange(len(regions))
    roots[later[is_chain]] = earlier[is_chain]
    while (roots != (next_roots := roots[roots])).any():
        roots = next_roots
    indices = np.flatnonzero(regions["area"])
    observations = np.zeros(len(indices), OBSERVATION)
    observations["track"], observations["region"], observations["origin"] = roots[indices], indices, ISOLATED
    for name in "step", "box", "area":
        observations[name] = regions[name][indices]
    observations = sort_observations(observations)
    roots[observations["region"]] = observations["track"]
    return observations, roots[edges[is_major][~is_chain]]


def _find_groups(
    junctions: np.ndarray, is_object: np.ndarray, area_ratios: np.ndarray, areas: np.ndarray
) -> np.ndarray:
    """Whether two or more objects merge into each segment or split from it, and it is larger than each of them."""
    is_group = np.zeros(len(is_object), bool)
    for segments, neighbours in junctions.T, junctions.T[::-1]:
        has_two_objects = np.bincount(segments, is_object[neighbours], len(is_object)) >= 2
        max_ratios, max_areas = np.zeros((2, len(is_object)))
        np.maximum.at(max_ratios, segments, area_ratios[neighbours].clip(0, 1.2))  # a neighbour may be a group too
        np.maximum.at(max_areas, segments, areas[neighbours])
        # Ratios allow for perspective, and plain areas for a size model that was learned from the group itself.
        is_group |= has_two_objects & ((area_ratios > 1.1 * max_ratios) | (areas > 1.7 * max_areas))
    return is_group
