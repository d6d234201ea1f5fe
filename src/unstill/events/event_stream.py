"""Event starts and ends, in real time, from a stream of motion segments."""

import math

from unstill.events.settings import ScanSettings
from unstill.events.timeline import MotionSegment, SegmentGroup, Timeline, clip_segments


class EventStream:
    """Reports each event once when it is confirmed and once when it has ended. At most one event is open."""

    def __init__(self, settings: ScanSettings) -> None:
        self._timeline = Timeline(settings)
        self._is_open = False
        self._min_start = -math.inf

    @property
    def earliest_time(self) -> float:
        """The start of the first segment that is not part of an ended event."""
        return self._timeline.earliest_time

    def update(self, segments: list[MotionSegment], watermark: float) -> tuple[list[SegmentGroup], list[SegmentGroup]]:
        """Add `segments`, and return the groups that started and those that ended."""
        self._timeline.add(clip_segments(segments, self._min_start))
        open_groups = self._timeline.get_open_groups()
        if len(open_groups) > 1:
            # An unconfirmed or resting object can keep an event open, which must not delay the start of the next.
            self._min_start = open_groups[-1].start
            self._timeline.discard_pauses(self._min_start)
        if ended := self._timeline.pop_finished(max(watermark, self._min_start)):
            open_groups = self._timeline.get_open_groups()
        started = (ended + open_groups[:1])[self._is_open :]
        self._is_open = bool(open_groups)
        return started, ended
