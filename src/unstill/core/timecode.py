"""Parsing and formatting of times. In all other modules a time is a number of seconds."""

import math
import re

from unstill.core.errors import UsageError

_NUMBER = r"(\d{1,12}(?:[.,]\d{0,30})?|[.,]\d{1,30})"
_TIMECODE = re.compile(r"(?:(\d{1,9}):)?(\d{1,9}):(\d{1,2}(?:[.,]\d{0,30})?)", re.ASCII)
_UNITS = {"h|hrs?|hours?": 3600, "m|mins?|minutes?": 60, "s|secs?|seconds?": 1, "ms": 0.001}
_WITH_UNITS = re.compile("".join(rf"(?:{_NUMBER} ?(?:{unit}) ?)?" for unit in _UNITS), re.ASCII)
_BARE_NUMBER = re.compile(rf"{_NUMBER}(e[+-]?\d{{1,2}})?", re.ASCII)
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}(?!\d)")


def parse_time(time: str | float) -> float:
    """Return seconds, from a number or from text such as ``90``, ``1.5s``, ``1:30``, ``00:01:30.250`` or ``1h 30m``.

    Examples
    --------
    >>> parse_time("01:30.5"), parse_time("2min"), parse_time("1,5 s")
    (90.5, 120.0, 1.5)
    """
    try:
        seconds = _parse_seconds(" ".join(time.lower().split())) if isinstance(time, str) else float(time)
    except TypeError, OverflowError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise UsageError(f"{time!r:.60} is not a time. Write seconds (90, 1.5s), MM:SS, HH:MM:SS.nnn or 1h30m.")
    return seconds


def _parse_seconds(text: str) -> float:
    def parse_decimal(digits: str | None) -> float:
        return float((digits or "0").replace(",", "."))

    if timecode := _TIMECODE.fullmatch(text):
        hours, minutes, seconds = map(parse_decimal, timecode.groups())
        overflows = seconds >= 60 or (minutes >= 60 and timecode[1] is not None)
        return math.nan if overflows else 3600 * hours + 60 * minutes + seconds
    if _THOUSANDS.match(text):
        raise UsageError(f"The comma in the time {text!r:.60} could mark decimals or thousands. Use a point, or none.")
    if _BARE_NUMBER.fullmatch(text):
        return parse_decimal(text)
    if text and (parts := _WITH_UNITS.fullmatch(text)):
        return sum(parse_decimal(digits) * unit for digits, unit in zip(parts.groups(), _UNITS.values(), strict=True))
    return math.nan


def parse_time_range(start: str | float | None, end: str | float | None) -> tuple[float, float | None]:
    """Return `start` and `end` in seconds. A `start` of None is 0, and an `end` of None stays None."""
    start_seconds = 0.0 if start is None else parse_time(start)
    end_seconds = None if end is None else parse_time(end)
    if end_seconds is not None and end_seconds <= start_seconds:
        raise UsageError(f"The end ({end_seconds:g} s) must come after the start ({start_seconds:g} s).")
    return start_seconds, end_seconds


def format_time(seconds: float) -> str:
    """Return ``HH:MM:SS.nnn``. Rounding comes first, so the seconds field is never 60.

    Examples
    --------
    >>> format_time(59.9996)
    '00:01:00.000'
    """
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
