"""The range that `start` and `end` select, for jobs that clip labels or tracks to it."""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from unstill.core.atomic_files import PathLike
from unstill.core.timecode import format_time, parse_time_range
lazy from unstill.video.reader import Video

_EPSILON = 1e-6


@dataclass(frozen=True)
class TimeRange:
    """The times from `start` up to, but not including, `end`. The unrestricted range is falsy."""

    start: float = 0.0
    end: float | None = None

    @classmethod
    def parse(cls, start: float | str | None, end: float | str | None) -> Self:
        return cls(*parse_time_range(start or 0, end))

    def __bool__(self) -> bool:
        return bool(self.start or self.end)

    def __str__(self) -> str:
        return f"from {format_time(self.start)} " + (f"to {format_time(self.end)}" if self.end else "on")

    @property
    def stop(self) -> float:
        """`end`, or infinity."""
        return self.end or math.inf

    def clip_intervals(self, intervals: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
        """Return the part of each interval that is in the range. An interval may have zero length.

        >>> TimeRange(5, 10).clip_intervals([(1, 5), (4, 6), (5, 5), (9, 12), (10, 11)])
        [(5, 6), (5, 5), (9, 10)]
        """
        return [
            (max(first, self.start), min(last, self.stop))
            for first, last in intervals
            if first < self.stop and (last > self.start or first >= self.start)
        ]

    def get_frame_indices(self, fps: float) -> range:
        """Return the zero-based indices of the frames in the range, at a constant frame rate."""
        start, stop = (math.ceil(min((time - _EPSILON) * fps, sys.maxsize)) for time in (self.start, self.stop))
        return range(max(start, 0), stop)

    def read_frame_indices(self, source: PathLike, fps: float | None) -> range:
        """Return the zero-based indices of the frames in the range, from the timestamps of `source`."""

        def find_frame_index(time: float) -> int:
            with Video(source, start=time, fps=fps) as video:
                return next((frame.index for frame in video), sys.maxsize)

        return range(
            find_frame_index(self.start) if self.start else 0, find_frame_index(self.end) if self.end else sys.maxsize
        )


FULL_RANGE = TimeRange()
