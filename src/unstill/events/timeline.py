"""Groups the motion segments of single objects into events."""

import math
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

import msgspec
import numpy as np

from unstill.classification.records import LabelledObject
from unstill.events.records import Box, Event
from unstill.events.settings import ScanSettings

_MAX_DROPOUT = 0.5  # seconds: a shorter gap is a detection dropout within continuous motion
_EPSILON = 1e-6
_MAX_FRAME_INTERVAL = 0.1
_MIN_RESUME_OVERLAP = 0.6
_MIN_TRAVEL, _TRAVEL_LAG = 0.1, 3  # a fraction of the object's size, within this many observations
_MAX_OUTLIER_COUNT = 10  # frames

TIME, X, Y, WIDTH, HEIGHT, AREA = range(6)


class SegmentKind(IntEnum):
    MOVING = 0
    STARTING = 1
    """The first segment of a track, or the first after a pause."""
    RESTING = 2
    """The object has stopped and is still in view. It counts only if the object moves on within `max_pause`."""


class MotionSegment(NamedTuple):
    """A short part of one track during which the object moves."""

    start: float
    end: float
    zones: tuple[str, ...]
    trajectory: np.ndarray
    """Observations, as rows of time, x, y, width, height and area."""
    track_id: int = 0
    """0 for an object that is not tracked: in a time-lapse, or one that is in view too briefly."""
    kind: SegmentKind = SegmentKind.MOVING

    def shift_time(self, seconds: float) -> MotionSegment:
        trajectory = np.add(self.trajectory, [seconds, 0, 0, 0, 0, 0])
        return self._replace(start=self.start + seconds, end=self.end + seconds, trajectory=trajectory)

    def interpolate_box(self, time: float) -> list[float]:
        times = self.trajectory[:, TIME]
        return [np.interp(time, times, self.trajectory[:, column]) for column in (X, Y, WIDTH, HEIGHT)]

    def clip_to_range(self, start: float, end: float) -> MotionSegment | None:
        """Return the part between `start` and `end`, with the nearest observations outside that range."""
        start, end = max(start, self.start), min(end, self.end)
        if start >= end:
            return None
        times = self.trajectory[:, TIME]
        first, last = int(times.searchsorted(start, "right")) - 1, int(times.searchsorted(end))
        return self._replace(start=start, end=end, trajectory=self.trajectory[max(first, 0) : last + 1])


class SegmentGroup(NamedTuple):
    """The segments of one event."""

    start: float
    end: float
    segments: list[MotionSegment]

    def to_event(self, frame_area: int, origin: float = 0.0, objects: Iterable[LabelledObject] = ()) -> Event:
        """Return the event, with times relative to `origin`, and with those of `objects` that moved in it."""
        observations = np.concatenate([segment.trajectory for segment in self.segments])
        top_left = observations[:, [X, Y]].min(axis=0)
        bottom_right = (observations[:, [X, Y]] + observations[:, [WIDTH, HEIGHT]]).max(axis=0)
        main = _select_main_observation(_select_travelling(self.segments, observations), (top_left + bottom_right) / 2)
        return Event(
            start=round(self.start - origin, 3),
            end=round(self.end - origin, 3),
            score=float(f"{100 * main[AREA] / frame_area:.3g}"),
            box=_round_box(main[X:AREA]),
            moment=round(min(max(float(main[TIME]), self.start), self.end) - origin, 3),
            extent=_round_box([*top_left, *(bottom_right - top_left)]),
            zones=list(dict.fromkeys(zone for segment in self.segments for zone in segment.zones)),
            track_ids=sorted({segment.track_id for segment in self.segments} - {0}),
            objects=[
                msgspec.structs.replace(labelled, time=round(labelled.time - origin, 3))
                for labelled in self._select_objects(objects)
            ],
        )

    def _select_objects(self, objects: Iterable[LabelledObject]) -> list[LabelledObject]:
        """Select by track ID, or by time for the untracked objects of a time-lapse."""
        track_ids = {segment.track_id for segment in self.segments}
        selected = [
            labelled
            for labelled in objects
            if labelled.track_id in track_ids and (labelled.track_id or self.start - 1e-3 <= labelled.time <= self.end)
        ]
        return sorted(selected, key=lambda labelled: (labelled.track_id, labelled.time))


class Timeline:
    """Collects segments in any order, and returns each group once no later segment can change it."""

    def __init__(self, settings: ScanSettings) -> None:
        self._merge_gap = max(settings.merge, _MAX_DROPOUT)
        self._max_length = settings.max_length or math.inf
        # The end of a run is the start of its last frame.
        self._min_run_length = settings.min_length - min(1 / settings.rate, _MAX_FRAME_INTERVAL) - _EPSILON
        self._max_pause = settings.max_pause
        self._runs: list[SegmentGroup] = []
        self._resting_segments: list[MotionSegment] = []

    @property
    def earliest_time(self) -> float:
        """The start of the first segment that has not been returned."""
        return min([self._runs[0].start if self._runs else math.inf, *(rest.start for rest in self._resting_segments)])

    def add(self, segments: Iterable[MotionSegment]) -> None:
        moving_segments = []
        for segment in sorted(segments, key=lambda segment: segment.start):
            if segment.kind == SegmentKind.RESTING:
                self._resting_segments.append(segment)
            else:
                moving_segments += [segment, *self._end_pauses(segment)]
        self._add_to_runs(moving_segments)

    def discard_pauses(self, time: float) -> None:
        """Stop waiting for the objects that came to rest before `time`."""
        self._resting_segments = [rest for rest in self._resting_segments if rest.start >= time]

    def get_open_groups(self) -> list[SegmentGroup]:
        """Return the groups that have reached `min_length` and have not been popped."""
        return _merge_groups(filter(self._is_long_enough, self._runs), self._merge_gap)

    def pop_finished(self, watermark: float = math.inf) -> list[SegmentGroup]:
        """Remove and return the complete groups, given that no later segment starts before `watermark`."""
        self._resting_segments = [rest for rest in self._resting_segments if rest.start + self._max_pause >= watermark]
        watermark = min([watermark, *(rest.start for rest in self._resting_segments)])
        finished: list[SegmentGroup] = []
        while self._runs:
            self._runs = [
                run for run in self._runs if self._is_long_enough(run) or run.end + _MAX_DROPOUT + _EPSILON >= watermark
            ]
            if not (groups := self.get_open_groups()):
                break
            # A run that is still too short may grow, and then join the group.
            horizon = min([watermark, *(run.start for run in self._runs if not self._is_long_enough(run))])
            group, split_time = groups[0], groups[0].start + self._max_length
            if split_time >= min(group.end, horizon):
                if group.end + self._merge_gap + _EPSILON >= horizon:
                    break
                split_time = group.end
            finished.append(self._pop_until(group, split_time))
        return finished

    def _add_to_runs(self, segments: list[MotionSegment]) -> None:
        if groups := [
            SegmentGroup(segment.start, segment.end, [segment]) for segment in segments if segment.end > segment.start
        ]:
            self._runs = _merge_groups(self._runs + groups, _MAX_DROPOUT)

    def _end_pauses(self, segment: MotionSegment) -> list[MotionSegment]:
        """Return a segment that spans each pause from which `segment` resumes.

        Objects are matched by position, because a pause may outlast its track or its chunk.
        """
        if segment.kind != SegmentKind.STARTING:
            return []
        pauses, remaining = [], []
        for rest in self._resting_segments:
            x, y, width, height = rest.trajectory[-1, X:AREA].tolist()
            # An object that became background reappears as the part that protrudes from its old outline.
            margin = min(width, height) / 2
            surroundings = x - margin, y - margin, width + 2 * margin, height + 2 * margin
            overlap = compute_overlap(surroundings, segment.trajectory[0, X:AREA].tolist())
            if 0 <= segment.start - rest.start <= self._max_pause and overlap >= _MIN_RESUME_OVERLAP:
                pauses.append(rest._replace(end=segment.start))
            else:
                remaining.append(rest)
        self._resting_segments = remaining
        return pauses

    def _is_long_enough(self, run: SegmentGroup) -> bool:
        return run.end - run.start >= self._min_run_length

    def _pop_until(self, group: SegmentGroup, end: float) -> SegmentGroup:
        split_runs = [run for run in self._runs if run.start <= end]
        self._runs = self._runs[len(split_runs) :]
        self._add_to_runs(clip_segments((segment for run in split_runs for segment in run.segments), end, math.inf))
        segments = clip_segments(group.segments, group.start, end)
        segments.sort(key=lambda segment: (segment.start, segment.end, segment.trajectory[0].tolist()))
        return SegmentGroup(group.start, max(segment.end for segment in segments), segments)


def clip_segments(segments: Iterable[MotionSegment], start: float, end: float = math.inf) -> list[MotionSegment]:
    """Return the parts of `segments` between `start` and `end`."""
    return [part for segment in segments if (part := segment.clip_to_range(start, end))]


def compute_overlap(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the intersection of two (x, y, width, height) boxes, as a fraction of the smaller one."""
    width, height = (
        max(min(first[axis] + first[axis + 2], second[axis] + second[axis + 2]) - max(first[axis], second[axis]), 0)
        for axis in (0, 1)
    )
    return width * height / max(min(first[2] * first[3], second[2] * second[3]), _EPSILON)


def merge_intervals(intervals: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    """Return the union of time intervals, sorted."""
    merged: list[tuple[float, float]] = []
    for start, end in sorted(intervals):
        if merged and start <= merged[-1][1] + 1e-3:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def _merge_groups(groups: Iterable[SegmentGroup], max_gap: float) -> list[SegmentGroup]:
    """Return new groups, sorted, that are more than `max_gap` seconds apart."""
    merged: list[SegmentGroup] = []
    for group in sorted(groups, key=lambda group: group.start):
        if merged and group.start <= merged[-1].end + max_gap + _EPSILON:
            merged[-1].segments.extend(group.segments)
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, group.end))
        else:
            merged.append(group._replace(segments=list(group.segments)))
    return merged


def _select_travelling(segments: list[MotionSegment], observations: np.ndarray) -> np.ndarray:
    """Return the `observations` of `segments` at which a whole box translates, or all if there are none.

    A patch of sunlight or an opening door may be larger than the subject, but only grows and shrinks.
    """
    track_ids = np.repeat([segment.track_id for segment in segments], [len(segment.trajectory) for segment in segments])
    order = np.lexsort((observations[:, TIME], track_ids))
    rows, track_ids = observations[order], track_ids[order]
    earlier, later = rows[:-_TRAVEL_LAG], rows[_TRAVEL_LAG:]
    near_shifts = later[:, [X, Y]] - earlier[:, [X, Y]]
    far_shifts = near_shifts + later[:, [WIDTH, HEIGHT]] - earlier[:, [WIDTH, HEIGHT]]
    shifts = np.minimum(np.abs(near_shifts), np.abs(far_shifts)) * (near_shifts * far_shifts > 0)
    is_travelling = np.hypot(*shifts.T) >= _MIN_TRAVEL * np.sqrt(later[:, AREA])
    is_travelling &= (track_ids[:-_TRAVEL_LAG] == track_ids[_TRAVEL_LAG:]) & (track_ids[_TRAVEL_LAG:] > 0)
    return later[is_travelling] if is_travelling.any() else observations


def _select_main_observation(observations: np.ndarray, event_centre: np.ndarray) -> np.ndarray:
    """Return a typical large observation, near `event_centre`."""
    by_area = observations[np.argsort(-observations[:, AREA], kind="stable")]
    largest_per_frame = np.sort(np.unique(by_area[:, TIME], return_index=True)[1])
    # The largest areas are often mask errors, or two objects that touch.
    area = by_area[largest_per_frame[min(len(largest_per_frame) // 4, _MAX_OUTLIER_COUNT)], AREA]
    candidates = by_area[(0.85 * area <= by_area[:, AREA]) & (by_area[:, AREA] <= 1.05 * area)]
    centres = candidates[:, [X, Y]] + candidates[:, [WIDTH, HEIGHT]] / 2
    return candidates[np.abs(centres - event_centre).sum(axis=1).argmin()]


def _round_box(values: Iterable[float]) -> Box:
    x, y, width, height = map(round, values)
    return x, y, width, height
