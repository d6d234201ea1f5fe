"""Rejection of tracks that are not objects: flicker, ghosts and things that wave in place."""

from itertools import pairwise

import numpy as np

from unstill.tracking.refinement.arrays import (
    compute_centres,
    compute_sizes,
    compute_track_means,
    find_border_edges,
    get_track_offsets,
    sort_observations,
)
from unstill.tracking.refinement.dtypes import DETECTED, MIN_WHOLE_AREA, Recording
from unstill.tracking.refinement.endpoints import BACKWARD, FORWARD, compute_endpoints

_MIN_VISIBLE_FRACTION = 0.15
_MIN_OBSERVED_FRACTION = 0.5  # of the steps of an undersized track
_MAX_TRIMMED_DURATION = 2.0  # seconds
_MAX_INSTABILITY = 0.4
_MIN_STATIONARY_DURATION = 10.0  # seconds after which a stable region is an object even if it never moved


def remove_false_tracks(observations: np.ndarray, recording: Recording, min_length: float) -> np.ndarray:
    return sort_observations(
        observations.compress(find_objects(observations, recording, min_length)[observations["track"]])
    )


def find_objects(observations: np.ndarray, recording: Recording, min_length: float) -> np.ndarray:
    """Whether each track lasts `min_length` seconds and was detected, travels, or stays stable for a long time."""
    tracks = (observations[start:stop] for start, stop in pairwise(get_track_offsets(observations).tolist()))
    return np.fromiter((_is_object(track, recording, min_length) for track in tracks), bool)


def trim_partial_ends(observations: np.ndarray, recording: Recording) -> np.ndarray:
    """Remove the first and last observations of each track in which too little of the object shows to locate it."""
    offsets, tracks, is_kept = get_track_offsets(observations), observations["track"], np.ones(len(observations), bool)
    area_ratios = recording.size_model.compute_area_ratios(observations)
    is_partial = area_ratios < MIN_WHOLE_AREA * compute_track_means(observations, area_ratios)[tracks]
    for direction in BACKWARD, FORWARD:
        endpoints = compute_endpoints(observations, recording, direction).records
        is_located = observations["area"] >= _MIN_VISIBLE_FRACTION * endpoints["area"][tracks]
        # A winding track often ends on a detached part while the body already has a new track, which prevents the link.
        is_near_end = abs(recording.times[observations["step"]] - endpoints["time"][tracks]) < _MAX_TRIMMED_DURATION
        is_located &= ~(is_partial & is_near_end & (endpoints["tortuosity"] > 0.5)[tracks])
        indices = np.arange(len(observations)) * direction
        outermost = np.maximum.reduceat(np.where(is_located, indices, -len(indices)), offsets[:-1])
        is_kept &= indices <= outermost[tracks]
    return sort_observations(observations.compress(is_kept))


def _is_object(track: np.ndarray, recording: Recording, min_length: float) -> bool:
    duration = recording.times[track["step"][-1]] - recording.times[track["step"][0]]
    if duration < min_length or len(track) < 3:
        return False
    if (track["origin"] == DETECTED).any():
        return True
    instability = _compute_instability(track)
    if duration >= _MIN_STATIONARY_DURATION and instability < 0.05:
        return True
    min_travel = 0.3 + 10 * instability + 60 * instability**2
    boxes = track["box"]
    if np.median(recording.size_model.compute_area_ratios(track)) < recording.size_model.fragment_ratio:
        if len(track) < _MIN_OBSERVED_FRACTION * (track["step"][-1] - track["step"][0]):
            return False
        # Links between small noise regions imitate motion, so only motion between consecutive steps counts.
        jumps = np.diff(compute_centres(boxes), axis=0) * (np.diff(track["step"]) > 1)[:, None]
        boxes = np.vstack([boxes[:1], boxes[1:] - np.tile(jumps.cumsum(axis=0), 2)])
        min_travel *= 2
    return instability < _MAX_INSTABILITY and _compute_travel(boxes, recording) > min_travel


def _compute_instability(track: np.ndarray) -> float:
    """The median second difference of the log area, plus half the fraction of steps that are brief dropouts."""
    step_gaps = np.diff(track["step"]) - 1
    dropout_count = step_gaps[step_gaps < 10].sum()
    area_noise = np.median(abs(np.diff(np.log(track["area"]), 2))) / 2
    return float(area_noise + dropout_count / (dropout_count + len(track)) / 2)


def _compute_travel(boxes: np.ndarray, recording: Recording) -> float:
    """The largest shift of both edges in one direction, in object sizes. Edges on the frame border are inferred."""
    sizes, is_border = compute_sizes(boxes), find_border_edges(boxes, recording)
    max_size, lows, highs = sizes.max(axis=0), boxes[:, :2], boxes[:, 2:]
    lows = np.where(is_border[:, :2] & ~is_border[:, 2:], highs - max_size, lows)
    highs = np.where(is_border[:, 2:] & ~is_border[:, :2], lows + max_size, highs)
    forward = np.minimum(lows - np.minimum.accumulate(lows), highs - np.minimum.accumulate(highs))
    backward = np.minimum(np.maximum.accumulate(lows) - lows, np.maximum.accumulate(highs) - highs)
    return float((np.maximum(forward, backward).max(axis=0) / np.median(sizes, axis=0)).max())
