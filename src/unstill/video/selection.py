"""Which frames of a video to read, and the log of what was read and what was lost."""

import math
from collections import deque
from dataclasses import dataclass

from unstill.core.timecode import format_time

_EPSILON = 1e-6
_MIN_GAP_SECONDS = 1.0
_DAMAGE_MERGE_SECONDS = 2.0
_MAX_MESSAGE_COUNT = 10


@dataclass(frozen=True)
class FrameSelection:
    start: float = 0.0
    end: float = math.inf
    max_rate: float | None = None
    keyframes_only: bool = False
    fast_decode: bool = False

    def is_before_start(self, time: float) -> bool:
        return time < self.start - _EPSILON

    def is_after_end(self, time: float) -> bool:
        return time >= self.end - _EPSILON

    def contains_time(self, time: float) -> bool:
        return not (self.is_before_start(time) or self.is_after_end(time))

    def get_slot(self, time: float, fps: float) -> float:
        """`max_rate` keeps one frame in each time slot. Slots begin slightly early, to allow for timestamp jitter."""
        return math.floor((time + 0.4 / max(fps, self.max_rate)) * self.max_rate) if self.max_rate else time

    @property
    def read_start(self) -> float:
        """Reading begins at or before this time, so that it covers the whole first slot."""
        return self.start - (1 / self.max_rate if self.max_rate else 0.0)


class ReadLog:
    """The frame count, gaps and damage of one pass over a video."""

    def __init__(self, selection: FrameSelection, fps: float, max_gap_count: int | None = None) -> None:
        self.frames_read = 0
        self.read_until = selection.start
        self.gaps: deque[tuple[float, float]] = deque(maxlen=max_gap_count)
        self.is_damaged = False
        self._selection, self._frame_period = selection, 1 / fps
        self._damaged_ranges: list[tuple[float, float]] = []
        self._damaged_range_count = 0
        self._messages: list[str] = []

    @property
    def problems(self) -> list[str]:
        damage_messages = [
            f"Damaged data from {format_time(start)} to {format_time(end)}."
            if end > start
            else f"Damaged data at {format_time(start)}."
            for start, end in self._damaged_ranges[:_MAX_MESSAGE_COUNT]
        ]
        return [
            *_truncate_messages(damage_messages, self._damaged_range_count),
            *_truncate_messages(self._messages, len(self._messages)),
        ]

    def record_frame(self, time: float) -> None:
        """Count a frame that was decoded, or skipped on purpose."""
        self.record_gap_until(time)
        if self._selection.contains_time(time):
            self.frames_read += 1
            self.read_until = max(self.read_until, round(time + self._frame_period, 9))

    def record_gap_until(self, time: float, *, is_lost: bool = False) -> None:
        """Record a gap if no frame was read for a long time before `time`. Near damage, a short gap counts too."""
        start, end, period = self.read_until, min(time, self._selection.end), self._frame_period
        is_lost = is_lost or self.is_near_damage(start)
        if end - start > (period / 2 if is_lost else max(_MIN_GAP_SECONDS - period, 3 * period) + 1e-3):
            self.gaps.append((round(start, 6), round(end, 6)))
            self.read_until = end

    def is_near_damage(self, time: float) -> bool:
        return bool(self._damaged_ranges) and self._damaged_ranges[-1][1] > time - _DAMAGE_MERGE_SECONDS

    def record_damage(self, time: float) -> None:
        time = max(time, 0.0)
        if self._selection.is_after_end(time):
            return
        self.is_damaged = True
        if self.is_near_damage(time):
            start, end = self._damaged_ranges[-1]
            self._damaged_ranges[-1] = min(start, time), max(end, time)
        else:
            self._damaged_ranges[_MAX_MESSAGE_COUNT:] = [(time, time)]  # Of the unlisted ranges, keep only the last.
            self._damaged_range_count += 1

    def record_problem(self, message: str) -> None:
        self.is_damaged = True
        self._messages.append(message)


def _truncate_messages(messages: list[str], total_count: int) -> list[str]:
    omitted_count = total_count - _MAX_MESSAGE_COUNT
    return messages[:_MAX_MESSAGE_COUNT] + ([f"And {omitted_count} more."] if omitted_count > 0 else [])
