"""Combination of the detector's tracklets with those from masks."""

import numpy as np

from unstill.tracking.refinement.arrays import (
    compute_areas,
    compute_intersections,
    compute_ious,
    compute_track_means,
    concatenate_records,
    find_simultaneous_pairs,
    get_track_offsets,
    sort_observations,
)

_MIN_EXPLAINED_FRACTION = 0.3  # of a region's box, covered by detections
_MIN_CONTINUATION_IOU = 0.4
_MIN_GROUP_FRACTION = 0.3  # of a tracklet's steps with two or more detections


def fuse_detections(tracklets: np.ndarray, detected: np.ndarray) -> np.ndarray:
    """Replace the observations of `tracklets` that `detected` explains. The remaining runs stay separate tracklets."""
    if not len(detected):
        return tracklets
    own, other = find_simultaneous_pairs(tracklets["step"], detected["step"])
    intersections = compute_intersections(tracklets["box"][own], detected["box"][other])
    fractions = intersections / compute_areas(tracklets["box"][own])
    is_member = (intersections > 0.5 * compute_areas(detected["box"][other])) & (
        fractions > _MIN_EXPLAINED_FRACTION / 2
    )
    is_explained = (
        np.bincount(own, fractions * (is_member | (fractions > 0.7)), len(tracklets)) > _MIN_EXPLAINED_FRACTION
    )
    has_two_members = np.bincount(own, is_member, len(tracklets)) >= 2
    is_explained |= (compute_track_means(tracklets, has_two_members) > _MIN_GROUP_FRACTION)[tracklets["track"]]
    is_match = compute_ious(tracklets["box"][own], detected["box"][other]) > _MIN_CONTINUATION_IOU
    is_explained[own[is_match]] = True
    runs = tracklets.copy()
    runs["track"] += np.cumsum(is_explained) + detected["track"].max() + 1
    # A detector often misses an object as it enters or leaves, so the adjacent run of its tracklet continues it.
    offsets, owners = get_track_offsets(detected), np.arange(runs["track"][-1] + 1 if len(runs) else 0)
    for direction, ends in (-1, offsets[:-1]), (1, offsets[1:] - 1):
        is_end = is_match & np.isin(other, ends)
        matched = own[is_end]
        neighbours = (matched + direction).clip(0, len(runs) - 1)
        is_free = ~is_explained[neighbours] & (tracklets["track"][neighbours] == tracklets["track"][matched])
        track_ids, first_indices = np.unique(detected["track"][other[is_end][is_free]], return_index=True)
        owners[runs["track"][neighbours[is_free][first_indices]]] = track_ids
    runs["track"] = owners[runs["track"]]
    return sort_observations(concatenate_records([detected, runs.compress(~is_explained)]))
