"""Converts the detector's updates to the records of the store: wall-clock times, objects and a snapshot frame."""

from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from unstill.events.detector import MotionUpdate
from unstill.events.records import Box, Event
from unstill.service.records import EventObject, StoredEvent
from unstill.video.frame import Frame

_BORDER_PENALTY = 0.25  # an object that is cut off by the border makes a poor snapshot


class Snapshot(NamedTuple):
    frame: Frame
    box: Box


class _View(NamedTuple):
    quality: float
    time: float
    box: Box


class BestViews:
    """The largest box of each moving track, and the frame with the largest of all.

    They are collected before an event starts too, since `classes` delays the start until a label is known.
    """

    def __init__(self) -> None:
        self.by_track: dict[int, _View] = {}
        self.snapshot: Snapshot | None = None
        self._snapshot_quality = 0.0

    def add_update(self, update: MotionUpdate, frame: Frame) -> None:
        for track_id, (x, y, width, height) in zip(update.track_ids.tolist(), update.boxes.tolist(), strict=True):
            touches_border = min(x, y, frame.width - x - width, frame.height - y - height) <= 0
            view = _View(width * height * (_BORDER_PENALTY if touches_border else 1), frame.time, (x, y, width, height))
            self.by_track[track_id] = max(view, self.by_track.get(track_id, view))
            if view.quality >= self._snapshot_quality:
                self.snapshot, self._snapshot_quality = Snapshot(frame, view.box), view.quality

    def discard_before(self, time: float) -> None:
        self.by_track = {track_id: view for track_id, view in self.by_track.items() if view.time >= time}
        if self.snapshot and self.snapshot.frame.time < time:
            self.snapshot, self._snapshot_quality = None, 0.0


class EventBuilder:
    """One open event. All its times derive from `start`, so a change of the clock cannot distort its duration."""

    def __init__(self, event: StoredEvent, detected: Event, frame: Frame, views: BestViews) -> None:
        self._event, self._start_time, self._views = event, detected.start, views
        self._default_snapshot = Snapshot(frame, detected.box)
        self._labelled_objects, self._zones = detected.objects, set(detected.zones)
        self.last_motion_time = frame.time

    def get_snapshot(self) -> Snapshot:
        return self._views.snapshot or self._default_snapshot

    def add_update(self, update: MotionUpdate) -> bool:
        """Return whether the zones or the labels changed, which the filters of sinks must see at once."""
        previous = len(self._zones), self._get_labels()
        if update.is_moving:
            self.last_motion_time = update.time
        self._zones.update(update.zones)
        self._labelled_objects = update.objects or self._labelled_objects
        return (len(self._zones), self._get_labels()) != previous

    def build_open_event(self) -> StoredEvent:
        objects = {
            track_id: EventObject(track_id=track_id, box=view.box, time=self._convert_time(view.time))
            for track_id, view in self._views.by_track.items()
        }
        for each in self._labelled_objects:
            objects[each.track_id] = EventObject(
                track_id=each.track_id,
                box=each.box,
                time=self._convert_time(each.time),
                label=each.label,
                detail=each.detail,
                confidence=each.confidence,
            )
        return replace(
            self._event,
            box=self.get_snapshot().box,
            zones=tuple(sorted(self._zones)),
            labels=self._get_labels(),
            objects=tuple(objects.values()),
        )

    def build_complete_event(self, detected: Event) -> StoredEvent:
        self._zones.update(detected.zones)
        self._labelled_objects = detected.objects
        end = max(self._convert_time(detected.end), self._event.start)
        return replace(self.build_open_event(), end=end, status="complete", score=detected.score)

    def _get_labels(self) -> tuple[str, ...]:
        return tuple(sorted({each.label for each in self._labelled_objects}))

    def _convert_time(self, stream_time: float) -> datetime:
        return self._event.start + timedelta(seconds=round(stream_time - self._start_time, 3))
