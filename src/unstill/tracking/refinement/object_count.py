"""A known, constant number of objects, as in an arena."""

import numpy as np

from unstill.tracking.refinement.arrays import (
    compute_sizes,
    concatenate_ranges,
    concatenate_records,
    get_track_offsets,
    sort_observations,
)
from unstill.tracking.refinement.completion import assign_regions
from unstill.tracking.refinement.dtypes import INFERRED, MAX_APPEARANCE_DISTANCE, Recording
from unstill.tracking.refinement.endpoints import BACKWARD, FORWARD, compute_endpoints
from unstill.tracking.refinement.filtering import find_objects
from unstill.tracking.refinement.group_splitting import divide_tracklet
from unstill.tracking.refinement.track_linking import match_sparse, merge_tracks, sort_tracks_by_start

_REWARD_PER_SECOND = 2.0  # of a track of the expected size, in units of link cost
_DOUBTFUL_WEIGHT = 0.2  # of a track that would be rejected without the object count
_CANDIDATES_PER_OBJECT = 20
_PROHIBITIVE_COST = 1e7


def link_to_count(observations: np.ndarray, recording: Recording, object_count: int) -> np.ndarray:
    """Return the `object_count` chains of tracks that explain the most foreground at the lowest link cost.

    This is a minimum-cost flow, solved as an assignment. Its rows are track ends and sources, and its columns are track
    starts and sinks. A track that is assigned to itself is discarded.
    """
    while observations["track"][-1] + 1 < object_count:
        observations = _halve_largest_track(observations, recording)
    observations = sort_tracks_by_start(observations)
    ends, starts = (compute_endpoints(observations, recording, direction).records for direction in (FORWARD, BACKWARD))
    track_count, tracks = len(ends), np.arange(len(ends))
    area_ratios = recording.size_model.compute_area_ratios(observations).clip(0, 1)
    interval = np.ptp(recording.times) / len(recording.times)
    rewards = _REWARD_PER_SECOND * interval * np.bincount(observations["track"], area_ratios)
    rewards *= np.where(find_objects(observations, recording, 0.0), 1, _DOUBTFUL_WEIGHT)
    first_starts = starts["step"].searchsorted(ends["step"], "right")
    counts = np.minimum(track_count - first_starts, _CANDIDATES_PER_OBJECT * object_count)
    earlier, later = np.repeat(tracks, counts), concatenate_ranges(first_starts, counts)
    # Any track may follow a source or precede a sink, so a solution always exists.
    terminals = np.repeat(track_count + np.arange(object_count), track_count)
    terminal_tracks = np.tile(tracks, object_count)
    successors = match_sparse(
        np.concatenate([earlier, tracks, terminals, terminal_tracks]),
        np.concatenate([later, tracks, terminal_tracks, terminals]),
        np.concatenate([_compute_link_costs(ends, starts, earlier, later), rewards, np.zeros(2 * len(terminals))]),
        np.full(track_count + object_count, _PROHIBITIVE_COST),
    )[:track_count]
    is_kept = (successors != tracks)[observations["track"]]
    successors[(successors == tracks) | (successors >= track_count)] = -1
    return merge_tracks(observations.compress(is_kept), successors)


def _compute_link_costs(ends: np.ndarray, starts: np.ndarray, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """Unlike ordinary link costs, these are finite for any gap and distance."""
    costs = np.empty(len(earlier))
    for offset in range(0, len(earlier), 10_000):  # blocks bound the memory of the gathered records
        block = slice(offset, offset + 10_000)
        end, start = ends.take(earlier[block]), starts.take(later[block])
        gaps, speeds = start["time"] - end["time"], np.maximum(end["typical_speed"], start["typical_speed"])
        distances = np.linalg.norm(start["centre"] - end["centre"], axis=1)
        similarities = (end["appearance"] * start["appearance"]).sum(axis=1)
        costs[block] = np.log1p((distances / (np.sqrt(end["area"]) + speeds * gaps.clip(0, 2))) ** 2)
        costs[block] += np.where(similarities > 0, (1 - similarities) / MAX_APPEARANCE_DISTANCE**2, 0)
    return costs


def _halve_largest_track(observations: np.ndarray, recording: Recording) -> np.ndarray:
    track = np.bincount(observations["track"], observations["area"]).argmax()
    tracklet = observations.compress(is_member := observations["track"] == track)
    axis = int(compute_sizes(tracklet["box"]).mean(axis=0).argmax())
    halves = divide_tracklet(tracklet, axis, 2, 0.0)
    halves[1]["track"] = observations["track"][-1] + 1
    return sort_observations(concatenate_records([observations.compress(~is_member), *halves]))


def pad_to_recording(observations: np.ndarray, recording: Recording) -> np.ndarray:
    """Repeat each track's first box from the start of the recording, and its last box to the end."""
    offsets = get_track_offsets(observations)
    firsts, lasts = offsets[:-1], offsets[1:] - 1
    first_steps, last_steps = observations["step"][firsts], observations["step"][lasts]
    lengths = np.append(first_steps, len(recording.times) - 1 - last_steps)
    padding = observations.take(np.repeat(np.append(firsts, lasts), lengths))
    padding["step"] = concatenate_ranges(np.append(0 * first_steps, last_steps + 1), lengths)
    padding["origin"], padding["detection_weight"] = INFERRED, 0
    assign_regions(padding, recording)
    return sort_observations(concatenate_records([observations, padding]))
