"""Applies the `classes` setting to live events, whose labels arrive after they start."""

from collections import deque

import msgspec

from unstill.classification.records import LabelledObject
from unstill.events.records import Event
from unstill.events.settings import ScanSettings


class ClassGate:
    """Withholds the start of an event until one of its objects is selected. An announced event always ends."""

    def __init__(self, settings: ScanSettings) -> None:
        self._settings = settings
        self._open_events: deque[Event] = deque()
        self._is_announced = False  # of the first open event

    @property
    def open_event_start(self) -> float | None:
        return self._open_events[0].start if self._open_events else None

    def add_events(self, started: list[Event], ended: list[Event]) -> tuple[list[Event], list[bool]]:
        """Return the overdue starts of the selected events in `ended`, and whether each of `ended` is selected."""
        self._open_events += started
        overdue, is_selected = [], []
        for event in ended:
            start_record = self._open_events.popleft()
            is_selected.append(self._is_announced or self._settings.selects_objects(event.objects))
            if is_selected[-1] and not self._is_announced:
                overdue.append(msgspec.structs.replace(start_record, objects=event.objects))
            self._is_announced = False
        return overdue, is_selected

    def announce_open_event(self, objects: list[LabelledObject]) -> list[Event]:
        """Return the open event, once, when its `objects` so far select it."""
        if self._is_announced or not self._open_events:
            return []
        if self._settings.classes and not (objects and self._settings.selects_objects(objects)):
            return []
        self._is_announced = True
        return [msgspec.structs.replace(self._open_events[0], objects=objects)]
