"""The wall-clock range of `since` and `until`."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Self

from unstill.core.errors import UsageError

type ClockBound = datetime | date | time | str | None

_DAY = timedelta(days=1)


@dataclass(frozen=True)
class ClockRange:
    """A wall-clock range. Two times of day form a daily window, which may cross midnight.

    A bound without a UTC offset is compared with times as the recorder wrote them.
    """

    since: datetime | time | None = None
    until: datetime | time | None = None

    @classmethod
    def parse(cls, since: ClockBound, until: ClockBound) -> Self:
        start, end = _parse_bound("since", since), _parse_bound("until", until)
        if start is not None and end is not None:
            if isinstance(start, datetime) != isinstance(end, datetime):
                raise UsageError(f"since={since!s} and until={until!s} must both have a date, or both have none.")
            if start == end or (
                isinstance(start, datetime) and isinstance(end, datetime) and _convert_like(end, start) <= start
            ):
                raise UsageError(f"until={until!s} must come after since={since!s}.")
        return cls(start, end)

    @property
    def is_bounded(self) -> bool:
        return self.since is not None or self.until is not None

    def overlaps_interval(self, clock: datetime | None, seconds: float) -> bool:
        """Return True if any of the `seconds` from `clock` are in the range, or if `clock` is unknown."""
        if clock is None or not self.is_bounded:
            return True
        end = clock + timedelta(seconds=seconds)
        return any(
            (since is None or since <= end) and (until is None or clock < until)
            for since, until in self._list_windows(clock)
        )

    def _list_windows(self, clock: datetime) -> list[tuple[datetime | None, datetime | None]]:
        """Return the fixed range, or the daily windows around `clock`, in the time zone of `clock`."""
        if not (isinstance(self.since, time) or isinstance(self.until, time)):
            return [(self.since and _convert_like(self.since, clock), self.until and _convert_like(self.until, clock))]
        start, end = (
            datetime.combine(clock, bound if isinstance(bound, time) else time.min, clock.tzinfo)
            for bound in (self.since, self.until)
        )
        end += _DAY * (end <= start)
        return [(start + days * _DAY, end + days * _DAY) for days in (-1, 0, 1)]


def _convert_like(value: datetime, reference: datetime) -> datetime:
    """Return `value` in a form that can be compared with `reference`."""
    return value if value.tzinfo and reference.tzinfo else value.replace(tzinfo=reference.tzinfo)


def _parse_bound(name: str, value: ClockBound) -> datetime | time | None:
    """A date without a time includes that whole day."""
    if value is None or isinstance(value, datetime | time):
        return value
    text = re.sub(r"(?<![^ T])(?=\d:)", "0", " ".join(str(value).split()))  # 6:00 is 06:00
    with suppress(ValueError, OverflowError):
        if re.fullmatch(r"\d\d:[\d:.]+", text):
            return time.min if text == "24:00" else time.fromisoformat(text)
        is_date = re.fullmatch(r"\d{4}-?\d\d-?\d\d", text) is not None
        return datetime.fromisoformat(text) + _DAY * (is_date and name == "until")
    raise UsageError(
        f"{name}={value!r:.60} is not a wall-clock time. Write 2024-05-01, '2024-05-01 21:30', or 21:30 for every day."
    )
