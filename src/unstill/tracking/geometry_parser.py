"""Parsing and validation of the names and points of zones, lines and calibrations."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from unstill.core.errors import UsageError

Point = tuple[float, float]

NUMBER = r"[-+]?\d+(?:\.\d*)?"
_URL_SCHEME = re.compile(r"[a-z][a-z0-9+.-]+:(//|/[^/]*@)", re.IGNORECASE)  # pathlib collapses the two slashes
_FRAME_MARGIN = 0.02
"""The fraction of the frame size by which a point may lie outside the frame."""


def check_not_url(text: str) -> None:
    """Raise without quoting `text`, since a URL can contain a password."""
    if _URL_SCHEME.search(text):
        raise UsageError("Zones, lines and calibrations take coordinates or a local file, not a URL.")


def escape_surrogates(name: str) -> str:
    """Escape the undecodable bytes of a command-line argument, which fonts and serialisers reject."""
    return name.encode("utf-8", "backslashreplace").decode()


def split_name(text: str) -> tuple[str, str]:
    """Split ``[NAME=]SHAPE`` into the name and the shape."""
    name, _, shape = text.rpartition("=")
    return name.strip(), shape.strip()


def parse_numbers(text: str) -> list[float] | None:
    """Parse numbers separated by spaces, commas, semicolons or brackets. Return None if a token is not a number."""
    tokens = re.findall(r"[^\s,;()\[\]]+", text)
    return [float(token) for token in tokens] if all(re.fullmatch(NUMBER, token) for token in tokens) else None


def parse_points(text: str, subject: str) -> tuple[Point, ...]:
    """Parse two or more ``X,Y`` pairs. `subject` begins any error message."""
    numbers = parse_numbers(text)
    if numbers is None or len(numbers) % 2:
        raise UsageError(f"{subject} must be pairs of numbers, such as '10,20 90,20', not {text[:80]!r}.")
    if len(numbers) == 2:
        raise UsageError(f"{subject} has only one point. On a command line, put all its points in one pair of quotes.")
    return validate_points(np.reshape(numbers, (-1, 2)), subject)


def validate_points(points: Sequence[Point] | np.ndarray, subject: str) -> tuple[Point, ...]:
    """Return `points` as tuples of floats. They must be finite, and at least two must differ."""
    try:
        pairs = tuple((float(x), float(y)) for x, y in points)
    except TypeError, ValueError:
        raise UsageError(f"{subject} must be a list of (x, y) points, not {points!r}.") from None
    if len(set(pairs)) < 2 or not np.isfinite(pairs).all():
        raise UsageError(f"{subject} needs at least two different points, each a pair of finite numbers.")
    return pairs


def check_inside_frame(points: Sequence[Point], width: int, height: int, subject: str) -> None:
    if np.abs(points).max() <= 1:
        raise UsageError(f"{subject} looks like fractions of the frame. Give its points in pixels of {width}x{height}.")
    for x, y in points:
        if max(abs(x / width - 0.5), abs(y / height - 0.5)) > 0.5 + _FRAME_MARGIN:
            raise UsageError(f"{subject} has the point {x:g},{y:g} outside the {width}x{height} frame.")


def check_unique_names(names: Iterable[str], noun: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(f"Two {noun}s are named {name!r}. Give each its own name.")
