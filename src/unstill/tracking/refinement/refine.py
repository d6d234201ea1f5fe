"""The stages of offline refinement."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from unstill.tracking.dtypes import MERGED, OCCLUDED, TRACK_ROW, VISIBLE
from unstill.tracking.refinement.arrays import compute_centres, get_track_offsets, sort_observations
from unstill.tracking.refinement.completion import extend_tracks, fill_gaps
from unstill.tracking.refinement.detection_fusion import fuse_detections
from unstill.tracking.refinement.detection_tracking import track_detections
from unstill.tracking.refinement.dtypes import DETECTED, Recording
from unstill.tracking.refinement.duplicates import merge_duplicates
from unstill.tracking.refinement.filtering import remove_false_tracks, trim_partial_ends
from unstill.tracking.refinement.group_splitting import split_groups
from unstill.tracking.refinement.history import TrackHistory
from unstill.tracking.refinement.object_count import link_to_count, pad_to_recording
from unstill.tracking.refinement.segments import create_segments, reject_false_groups
from unstill.tracking.refinement.smoothing import compute_isolation_mask, estimate_boxes
from unstill.tracking.refinement.track_linking import MIN_LINK_TIMEOUT, link_tracklets, sort_tracks_by_start
from unstill.tracking.tracks import Tracks

DEFAULT_MIN_LENGTH = 0.3
_VELOCITY_WINDOW = 0.2  # seconds on either side


class _Options(NamedTuple):
    min_length: float
    max_gap: float
    object_count: int | None


def refine_tracks(
    history: TrackHistory,
    min_length: float,
    object_count: int | None = None,
    detections: Mapping[int, np.ndarray] | None = None,
) -> Tracks:
    """Compute the final tracks of a recording, with IDs from 1 and a row for every frame of each track.

    Parameters
    ----------
    history : TrackHistory
        It is emptied.
    min_length : float
        The duration in seconds of the shortest track to keep.
    object_count : int, optional
        Return exactly this many tracks, each over the whole recording, unless there is no foreground at all.
    detections : mapping, optional
        For the index of each frame on which an object detector ran, an array (N, 6) of x, y, width, height, score, and
        1 for a person or else 0.
    """
    segments, recording = create_segments(*history.take_recording())
    options = _Options(min_length, max(MIN_LINK_TIMEOUT, history.tracker.patience), object_count)
    observations = _associate_tracklets(_select_tracklets(segments, recording), recording, options)
    # A false group hides an object from the true groups that follow it, so those without a member are rejected first.
    for min_member_count in 1, 2:
        if reject_false_groups(segments, observations, recording, min_member_count):
            observations = _associate_tracklets(_select_tracklets(segments, recording), recording, options)
    if detections:
        by_step = {step: detections[index] for step, index in enumerate(history.indices) if index in detections}
        if len(detected := track_detections(by_step, observations, recording)):
            tracklets = fuse_detections(_select_tracklets(segments, recording), detected)
            observations = _associate_tracklets(tracklets, recording, options)
    if not len(observations):
        return Tracks(np.zeros(0, TRACK_ROW))
    if object_count:
        observations = pad_to_recording(observations, recording)
    return _create_tracks(observations, recording, np.array(history.indices))


def _select_tracklets(segments: np.ndarray, recording: Recording) -> np.ndarray:
    is_group = recording.regions["is_group"][segments["region"]]
    return split_groups(sort_observations(segments.compress(is_group == 0)), recording)


def _associate_tracklets(observations: np.ndarray, recording: Recording, options: _Options) -> np.ndarray:
    """Return gapless tracks. The safest links come first, since longer tracks give better estimates for the rest."""
    for max_cost in 0.5, 1.0:
        observations = link_tracklets(observations, recording, max_cost, options.max_gap)
    if not options.object_count:
        observations = remove_false_tracks(observations, recording, options.min_length)
    observations = link_tracklets(merge_duplicates(observations, recording), recording, 1.0, options.max_gap)
    observations = merge_duplicates(observations, recording)
    if not len(observations):
        return observations
    observations = link_tracklets(trim_partial_ends(observations, recording), recording, 1.0, options.max_gap)
    if options.object_count:
        observations = link_to_count(observations, recording, options.object_count)
    observations = extend_tracks(fill_gaps(observations, recording), recording)
    return sort_tracks_by_start(observations)


def _create_tracks(observations: np.ndarray, recording: Recording, frame_indices: np.ndarray) -> Tracks:
    boxes, regions = estimate_boxes(observations, recording), observations["region"]
    rows = np.zeros(len(observations), TRACK_ROW)
    rows["frame"], rows["time"] = frame_indices[observations["step"]], recording.times[observations["step"]]
    rows["id"], rows["area"] = observations["track"] + 1, observations["area"]
    rows["state"] = np.where(
        compute_isolation_mask(observations, recording), VISIBLE, np.where(regions < 0, OCCLUDED, MERGED)
    )
    rows["state"][(regions < 0) & (observations["origin"] == DETECTED)] = VISIBLE
    rows["vx"], rows["vy"] = _compute_velocities(observations, compute_centres(boxes), rows["time"]).T
    frame_size = np.array([recording.width, recording.height])
    lows = boxes[:, :2].clip(0, frame_size - 1)
    (rows["x"], rows["y"]), (rows["width"], rows["height"]) = lows.T, (boxes[:, 2:].clip(lows + 1, frame_size) - lows).T
    return Tracks(rows.take(np.argsort(rows["frame"], kind="stable")))


def _compute_velocities(observations: np.ndarray, centres: np.ndarray, times: np.ndarray) -> np.ndarray:
    offsets, tracks, indices = get_track_offsets(observations), observations["track"], np.arange(len(times))
    firsts, lasts = offsets[:-1], offsets[1:] - 1
    intervals = (times[lasts] - times[firsts]) / np.maximum(lasts - firsts, 1)
    radii = (_VELOCITY_WINDOW / intervals.clip(1e-3)).astype(int).clip(1)[tracks]
    before, after = np.maximum(indices - radii, firsts[tracks]), np.minimum(indices + radii, lasts[tracks])
    return (centres[after] - centres[before]) / np.maximum(times[after] - times[before], 1e-6)[:, None]
