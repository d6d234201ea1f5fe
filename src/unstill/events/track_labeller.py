"""Decides when each moving track is classified, and keeps the results for its events."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from unstill.classification.classifier import TrackClassifier
from unstill.classification.object_detector import ObjectDetector
from unstill.classification.records import LabelledObject
from unstill.events.observation import Observation
from unstill.events.records import Event
from unstill.events.timeline import MotionSegment, SegmentGroup
from unstill.tracking.dtypes import TRACK_ROW
from unstill.tracking.tracks import Tracks
from unstill.video.frame import Frame

UNTRACKED_ID = 0

_RETRY_SECONDS = 1.0  # between provisional attempts, so that an entering object has time to come into view
_PROVISIONAL_ATTEMPT_COUNT = 2


@dataclass
class _MovingTrack:
    last_motion_time: float
    result: LabelledObject | None = None
    attempt_count: int = 0
    next_attempt_time: float = -math.inf


class TrackLabeller:
    """Classifies the tracks that produce motion segments. Other tracks cost no detector call.

    In a time-lapse, each run of changed frames is one object with `UNTRACKED_ID`.
    """

    def __init__(self, detector: ObjectDetector) -> None:
        self._classifier = TrackClassifier(detector)
        self._active: dict[int, _MovingTrack] = {}
        self._ended: list[_MovingTrack] = []

    def update(
        self, frame: Frame, time: float, tracks: Tracks, segments: Iterable[MotionSegment], alive_ids: Iterable[int]
    ) -> None:
        """Crop `tracks`, record which have moved, and classify those that are not in `alive_ids` any more."""
        self._classifier.add_frame(frame, tracks, time)
        self.end_tracks(segments, alive_ids)

    def update_time_lapse(
        self, frame: Frame, time: float, observations: list[Observation], segments: Iterable[MotionSegment]
    ) -> None:
        """As `update`, for the largest of the untracked `observations`."""
        largest = sorted(observations, key=lambda observation: observation.area)[-1:]
        rows = np.array([(frame.index, time, UNTRACKED_ID, *row[1:6], 0, 0, 0) for row in largest], TRACK_ROW)
        self.update(frame, time, Tracks(rows), segments, rows["id"].tolist())

    def end_tracks(self, segments: Iterable[MotionSegment], alive_ids: Iterable[int] = ()) -> None:
        """Classify the moving tracks that are not in `alive_ids`, and release their crops."""
        for segment in segments:
            track = self._active.setdefault(segment.track_id, _MovingTrack(segment.end))
            track.last_motion_time = max(track.last_motion_time, segment.end)
        ended_ids = (self._classifier.track_ids | self._active.keys()).difference(alive_ids)
        for track_id in sorted(ended_ids & self._active.keys()):
            self._ended.append(track := self._active.pop(track_id))
            track.result = self._classifier.classify_track(track_id)
        self._classifier.discard_tracks(ended_ids)

    def get_objects(self, track_ids: Iterable[int] = ()) -> list[LabelledObject]:
        """Return the ended objects, and those among `track_ids` that are still tracked, classified now."""
        results = [self._classifier.classify_track(track_id) for track_id in self._active.keys() & set(track_ids)]
        return [result for result in [*(track.result for track in self._ended), *results] if result]

    def create_event(self, group: SegmentGroup, frame_area: int) -> Event:
        """Return the event of `group`, with its objects."""
        return group.to_event(frame_area, objects=self.get_objects(segment.track_id for segment in group.segments))

    def get_provisional_objects(self, start: float, time: float) -> list[LabelledObject]:
        """Return the labels known at `time` of the objects that moved since `start`.

        The first attempts use one crop each. A track is "unknown" only once a full vote has failed too.
        """
        for track_id, track in self._active.items():
            if track.result is None and track.last_motion_time >= start and time >= track.next_attempt_time:
                track.attempt_count, track.next_attempt_time = track.attempt_count + 1, time + _RETRY_SECONDS
                if track.attempt_count > _PROVISIONAL_ATTEMPT_COUNT:
                    track.result = self._classifier.classify_track(track_id)
                elif (result := self._classifier.classify_track(track_id, 1)) and result.label != "unknown":
                    track.result = result
        tracks = [*self._ended, *self._active.values()]
        return [track.result for track in tracks if track.result and track.last_motion_time >= start]

    def discard_before(self, time: float) -> None:
        """Release the results of ended tracks that no event after `time` can include."""
        self._ended = [track for track in self._ended if track.last_motion_time >= time]
