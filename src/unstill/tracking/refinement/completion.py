"""Observations for the frames in which an object is inside a group or occluded."""

import numpy as np

from unstill.tracking.refinement.arrays import (
    compute_centres,
    concatenate_ranges,
    concatenate_records,
    sort_observations,
)
from unstill.tracking.refinement.dtypes import MIN_MEMBER_AREA, OBSERVATION, Recording
from unstill.tracking.refinement.endpoints import BACKWARD, FORWARD, Endpoints, compute_endpoints
lazy from unstill.tracking.refinement.region_kernel import find_covering_regions

_MIN_COVERAGE = 0.4  # of an interpolated box by the region that contains the object
_MIN_UNEXPLAINED_AREA = 0.15  # relative to the object, for a region to be evidence of it


def fill_gaps(observations: np.ndarray, recording: Recording) -> np.ndarray:
    """Give each track an observation at every step from its first to its last."""
    step_gaps = np.diff(observations["step"]) - 1
    is_same_track = np.diff(observations["track"]) == 0
    if not len(gaps := np.flatnonzero(is_same_track & (step_gaps > 0))):
        return observations
    runs = observations.copy()
    runs["track"] = np.append(0, np.cumsum(~is_same_track | (step_gaps > 0)))
    ends, starts = compute_endpoints(runs, recording, FORWARD), compute_endpoints(runs, recording, BACKWARD)
    filled = _interpolate_gaps(ends, starts, runs["track"][gaps], step_gaps[gaps], recording)
    filled["track"] = np.repeat(observations["track"][gaps], step_gaps[gaps])
    assign_regions(filled, recording)
    return sort_observations(concatenate_records([observations, filled]))


def _interpolate_gaps(
    ends: Endpoints, starts: Endpoints, runs: np.ndarray, lengths: np.ndarray, recording: Recording
) -> np.ndarray:
    """Return observations for the `lengths` steps between the end of each of `runs` and the start of the next run."""
    before, after = ends.records.take(runs), starts.records.take(runs + 1)
    gaps, offsets = np.repeat(np.arange(len(runs)), lengths), concatenate_ranges(0 * lengths, lengths)
    fractions = (offsets + 1) / (lengths + 1)[gaps]
    # Under perspective, an object covers less image distance while it is far away.
    fractions /= fractions + (1 - fractions) * (after["scale"] / before["scale"])[gaps]
    first, last = (np.column_stack([end["centre"], end["size"], np.sqrt(end["area"])]) for end in (before, after))
    centres, sizes, area_roots = np.hsplit(first[gaps] + fractions[:, None] * (last - first)[gaps], (2, 4))
    filled = np.zeros(len(gaps), OBSERVATION)
    filled["step"], filled["area"] = before["step"][gaps] + 1 + offsets, area_roots[:, 0] ** 2

    # Where both extrapolated paths span a gap, the object moves with their regions, which a straight line may leave.
    is_traced = (np.minimum(before["path_length"], after["path_length"]) >= lengths)[gaps]
    forward = ends.paths["region"][(before["path_start"][gaps] + offsets)[is_traced]]
    backward = starts.paths["region"][((after["path_start"] + lengths - 1)[gaps] - offsets)[is_traced]]
    filled["region"] = -1
    filled["region"][is_traced] = np.where(fractions[is_traced] < 0.5, forward, backward)
    drifts = _compute_region_shifts(filled, recording).cumsum(axis=0)
    drifts -= drifts[offsets == 0][gaps]
    centres += drifts - fractions[:, None] * drifts[np.cumsum(lengths) - 1][gaps]
    filled["box"] = np.hstack([centres - sizes / 2, centres + sizes / 2])
    return filled


def _compute_region_shifts(observations: np.ndarray, recording: Recording) -> np.ndarray:
    """The motion (N, 2) of each observation's region since the previous one, scaled down for a minor member."""
    regions, indices = recording.regions, observations["region"]
    is_continued = (indices >= 0) & (np.diff(regions["segment"][indices], prepend=-1) == 0)
    is_continued[1:] &= indices[:-1] >= 0
    weights = is_continued * np.minimum(2 * observations["area"] / regions["area"][indices].clip(1), 1)
    return np.diff(compute_centres(regions["box"][indices]), axis=0, prepend=0) * weights[:, None]


def assign_regions(observations: np.ndarray, recording: Recording) -> None:
    """Set the region of each observation to the one that covers its box, or to -1."""
    regions = np.empty(len(observations), np.int32)
    find_covering_regions(recording, observations["step"].copy(), observations["box"].copy(), _MIN_COVERAGE, regions)
    observations["region"] = regions


def extend_tracks(observations: np.ndarray, recording: Recording) -> np.ndarray:
    """Extend tracks that start or end in a group, for as long as it has area that its other members do not explain."""
    region_areas = np.append(recording.regions["area"], 0)  # the last entry is for the region -1
    explained_areas = np.zeros(len(region_areas))
    np.add.at(explained_areas, observations["region"], observations["area"])
    paths = []
    for direction in FORWARD, BACKWARD:
        endpoints = compute_endpoints(observations, recording, direction)
        paths += [
            endpoints.paths[start : start + length]
            for start, length in endpoints.records[["path_start", "path_length"]].tolist()
            if length
        ]
    extensions = []
    for path in sorted(paths, key=lambda path: -path["area"][0]):
        explained, area = explained_areas[path["region"]], path["area"]
        is_evident = region_areas[path["region"]] - explained > _MIN_UNEXPLAINED_AREA * np.maximum(area, explained)
        is_evident &= area >= MIN_MEMBER_AREA * region_areas[path["region"]]
        extensions.append(path[: np.argmax(np.append(0, np.cumsum(np.where(is_evident, 1, -1))))])
        explained_areas[extensions[-1]["region"]] += extensions[-1]["area"]
    return sort_observations(concatenate_records([observations, *extensions]))
