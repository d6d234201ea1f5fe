"""Merging of concurrent tracks that are parts of one object."""

from collections import defaultdict

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from unstill.tracking.refinement.arrays import (
    compute_areas,
    compute_sizes,
    compute_track_means,
    find_simultaneous_pairs,
    get_track_offsets,
    sort_observations,
)
from unstill.tracking.refinement.completion import fill_gaps
from unstill.tracking.refinement.dtypes import DETECTED, ISOLATED, MIN_WHOLE_AREA, Recording, SizeModel

_MAX_GAP = 1.2  # between the two boxes, relative to the geometric mean of their sizes
_MIN_ADJACENT_FRACTION = 0.9
_MAX_MINOR_AREA = 0.4
_MAX_JOINT_SIZE = 1.25  # relative to one object, in area or in length


def merge_duplicates(observations: np.ndarray, recording: Recording) -> np.ndarray:
    """Merge tracks that are adjacent whenever both exist, and together are no larger than one of them usually is."""
    if not len(observations):
        return observations
    area_ratios = compute_track_means(observations, recording.size_model.compute_area_ratios(observations))
    filled = fill_gaps(observations, recording)
    tracks = np.split(filled, get_track_offsets(filled)[1:-1])
    pairs, parents = [], defaultdict[int, list[int]](list)
    for pair in _find_candidate_pairs(filled).tolist():
        part, parent = sorted(pair, key=lambda track: len(tracks[track]))
        # A fragment between two objects must not join them to each other.
        is_taken = any(
            _count_common_steps(tracks[parent], tracks[other]) > len(tracks[part]) / 2 for other in parents[part]
        )
        if not is_taken and _is_one_object(tracks[part], tracks[parent], area_ratios[[part, parent]], recording):
            pairs.append(pair)
            parents[part].append(parent)
    if not pairs:
        return observations
    graph = coo_array((np.ones(len(pairs)), np.transpose(pairs)), shape=(len(tracks), len(tracks)))
    observations = observations.take(np.argsort(-observations["area"], kind="stable"))
    observations["track"] = connected_components(graph, directed=False)[1][observations["track"]]
    return _combine_simultaneous(sort_observations(observations), recording)


def _count_common_steps(first: np.ndarray, second: np.ndarray) -> int:
    return int(min(first["step"][-1], second["step"][-1]) - max(first["step"][0], second["step"][0]) + 1)


def _combine_simultaneous(observations: np.ndarray, recording: Recording) -> np.ndarray:
    """Keep the first observation of each track and step. It and its region absorb the others if all fit one object."""
    is_first = np.append(True, (np.diff(observations["step"]) != 0) | (np.diff(observations["track"]) != 0))
    starts, boxes, combined = np.flatnonzero(is_first), observations["box"], observations.compress(is_first)
    unions = np.hstack([np.minimum.reduceat(boxes[:, :2], starts), np.maximum.reduceat(boxes[:, 2:], starts)])
    is_joined = (np.diff(starts, append=len(boxes)) > 1) & _fit_one_object(unions, recording.size_model)
    is_joined &= combined["origin"] == ISOLATED
    for name, values in ("box", unions), ("area", np.add.reduceat(observations["area"], starts)):
        combined[name][is_joined] = recording.regions[name][combined["region"][is_joined]] = values[is_joined]
    return combined


def _fit_one_object(boxes: np.ndarray, model: SizeModel) -> np.ndarray:
    return (compute_sizes(boxes) < _MAX_JOINT_SIZE * model.predict_sizes(boxes)).all(axis=1)


def _are_adjacent(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    gaps = (np.maximum(first[:, :2], second[:, :2]) - np.minimum(first[:, 2:], second[:, 2:])).max(axis=1)
    return gaps < _MAX_GAP * (compute_areas(first) * compute_areas(second)) ** 0.25


def _find_candidate_pairs(observations: np.ndarray) -> np.ndarray:
    """Return the pairs of tracks that are adjacent at the first or the last step that they have in common."""
    offsets, keys = get_track_offsets(observations), []
    steps, tracks, boxes = observations["step"], observations["track"], observations["box"]
    for ends in offsets[:-1], offsets[1:] - 1:
        own, other = find_simultaneous_pairs(steps[ends], steps)
        own = ends[own]
        pairs = np.sort([tracks[own], tracks[other]], axis=0).astype(np.int64)
        keys.append((pairs[0] << 32 | pairs[1])[(own != other) & _are_adjacent(boxes[own], boxes[other])])
    return np.stack(np.divmod(np.union1d(*keys), 1 << 32), axis=1)


def _is_one_object(first: np.ndarray, second: np.ndarray, area_ratios: np.ndarray, recording: Recording) -> bool:
    """Whether two gapless tracks with these mean `area_ratios` stay adjacent, and together have one object's size.

    `first` is the shorter track.
    """
    # A brief, small track at the side of a long one is a detached part, such as a tail.
    is_appendage = len(first) < 0.1 * len(second) and area_ratios[0] < min(
        MIN_WHOLE_AREA, _MAX_MINOR_AREA * area_ratios[1]
    )
    start, stop = max(first["step"][0], second["step"][0]), min(first["step"][-1], second["step"][-1]) + 1
    first, second = (track[start - track["step"][0] : stop - track["step"][0]] for track in (first, second))
    if ((first["origin"] == DETECTED) & (second["origin"] == DETECTED)).any():
        return False
    # An interpolated box without a region says little about the distance.
    if (is_observed := (first["region"] >= 0) & (second["region"] >= 0)).any():
        first, second = first.compress(is_observed), second.compress(is_observed)
    adjacent_fraction = _are_adjacent(first["box"], second["box"]).mean()
    if is_appendage or adjacent_fraction < _MIN_ADJACENT_FRACTION:
        return bool(is_appendage and adjacent_fraction > 0.5)
    model, joint = recording.size_model, first.copy()
    joint["box"][:, :2] = np.minimum(first["box"][:, :2], second["box"][:, :2])
    joint["box"][:, 2:] = np.maximum(first["box"][:, 2:], second["box"][:, 2:])
    joint["area"] = np.where(first["region"] >= 0, recording.regions["area"][first["region"]], 0)
    is_separate = (second["region"] >= 0) & (second["region"] != first["region"])
    joint["area"] += np.where(is_separate, recording.regions["area"][second["region"]], 0)
    joint_ratio = np.median(model.compute_area_ratios(joint))
    is_typical = (
        abs(np.log(max(joint_ratio, 1e-3))) < np.log(_MAX_JOINT_SIZE)
        and _fit_one_object(joint["box"], model).mean() > 0.5
    )
    # A whole object is not part of another, although beside a much larger or nearer one it adds little area.
    is_independent = model.fragment_ratio < area_ratios.min() < _MAX_MINOR_AREA * area_ratios.max()
    own_ratios = [model.compute_area_ratios(recording.regions.take(track["region"])) for track in (first, second)]
    is_independent |= np.mean(is_separate & (np.minimum(*own_ratios) > MIN_WHOLE_AREA)) > 0.5
    return bool(is_typical or (joint_ratio < _MAX_JOINT_SIZE * area_ratios.max() and not is_independent))
