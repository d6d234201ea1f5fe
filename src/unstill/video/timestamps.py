"""Monotonic presentation times, from packet timestamps or from arrival times."""

import math

MAX_REORDER_FRAMES = 17  # No codec presents a frame more than 16 positions from its position in decoding order.
MIN_ARRIVAL_INTERVAL = 1 / 120
_MPEG_WRAP_SECONDS = 2**33 / 90_000


class TimestampNormalizer:
    """Removes clock resets and wraparounds from timestamps, given in seconds and in decoding order.

    A forward jump is kept, because recorders that write only during motion produce true gaps.
    """

    def __init__(self, frame_period: float, *, can_wrap: bool = False) -> None:
        self.offset = 0.0
        self._frame_period, self._can_wrap = frame_period, can_wrap
        self._max_time: float | None = None
        self._last_dts: float | None = None

    def is_discontinuous(self, pts: float | None, dts: float | None) -> bool:
        if pts is None or self._max_time is None:
            return False
        step = pts + self.offset - self._max_time
        if step > 0 or dts is None:
            return abs(step) > MAX_REORDER_FRAMES * self._frame_period
        return self._last_dts is not None and dts < self._last_dts - self._frame_period

    def confirms_discontinuity(self, pts: float | None, discontinuous_pts: float | None) -> bool:
        """Return True if `pts` is closer to `discontinuous_pts` than to the timestamps before it."""
        if pts is None or discontinuous_pts is None or self._max_time is None:
            return True
        return abs(pts - discontinuous_pts) <= abs(pts + self.offset - self._max_time)

    def assign_time(self, pts: float | None, dts: float | None) -> float:
        """Return the next packet's presentation time. Without a `pts`, it is one frame period after the latest."""
        expected_time = 0.0 if self._max_time is None else self._max_time + self._frame_period
        if pts is None:
            self._max_time = expected_time
            return expected_time
        if self.is_discontinuous(pts, dts):
            step = pts + self.offset - expected_time
            # FFmpeg treats a reset to before the first timestamp as a wraparound, and adds 26.5 hours.
            if step < 0 or (self._can_wrap and pts >= _MPEG_WRAP_SECONDS and step > 3600):
                self.offset = expected_time - pts
        time = pts + self.offset
        self._max_time, self._last_dts = time if self._max_time is None else max(time, self._max_time), dts
        return time


class ArrivalClock:
    """Times the packets of a live stream without timestamps by their arrival, from the monotonic time `origin`."""

    def __init__(self, origin: float) -> None:
        self._origin, self._last_time = origin, -math.inf

    def assign_time(self, arrival_time: float) -> float:
        """Packets that arrive in a burst after a network stall are spaced by `MIN_ARRIVAL_INTERVAL`."""
        self._last_time = max(arrival_time - self._origin, self._last_time + MIN_ARRIVAL_INTERVAL)
        return self._last_time
