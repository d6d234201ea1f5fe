"""Counting lines, and their crossings by tracks: for a finished recording, or frame by frame."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from unstill.core.errors import UsageError
from unstill.tracking.geometry_parser import (
    Point,
    check_not_url,
    check_unique_names,
    escape_surrogates,
    parse_points,
    split_name,
    validate_points,
)
from unstill.tracking.tracks import Tracks

HYSTERESIS = 0.2
"""The distance from a boundary, in object sizes, within which jitter does not count as crossing it again."""


class Crossing(NamedTuple):
    """Track `id` crossed `line` at `time` seconds. `speed` is in pixels a second, or in calibrated units."""

    line: str
    direction: str
    id: int
    time: float
    speed: float | None = None
    label: str | None = None


class Line(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A counting line, from `start` to `end` in source pixels.

    Examples
    --------
    >>> Line.parse("gate=100,0 120,240").directions
    ('left', 'right')
    """

    name: str
    start: Point
    end: Point

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "name", escape_surrogates(str(self.name)))
        start, end = validate_points([self.start, self.end], self.display_name)
        msgspec.structs.force_setattr(self, "start", start)
        msgspec.structs.force_setattr(self, "end", end)

    @property
    def display_name(self) -> str:
        return f"Line {self.name!r}"

    @property
    def directions(self) -> tuple[str, str]:
        """The two crossing directions, as seen in the image."""
        is_horizontal = abs(self.end[0] - self.start[0]) > abs(self.end[1] - self.start[1])
        return ("up", "down") if is_horizontal else ("left", "right")

    @classmethod
    def parse(cls, text: str, default_name: str = "line") -> Line:
        """Parse ``[NAME=]X,Y X,Y``."""
        check_not_url(text)
        name, shape = split_name(text)
        points = parse_points(shape, subject := f"Line {name or default_name!r}")
        if len(points) != 2:
            raise UsageError(f"{subject} must have two points, not {len(points)}.")
        return cls(name or default_name, *points)

    def project_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each point's signed distance in pixels, positive towards ``directions[1]``, and its position along
        the line, which is 0 at `start` and 1 at `end`."""
        length = math.dist(self.start, self.end)
        tangent = np.subtract(self.end, self.start) / length
        normal = np.array([tangent[1], -tangent[0]])
        normal *= np.sign(normal[int(self.directions[0] == "up")])
        offsets = points - self.start
        return offsets @ normal, offsets @ tangent / length


def parse_lines(specs: Iterable[Line | str] | Line | str) -> list[Line]:
    """Convert text or `Line` objects to lines with unique names."""
    lines = [
        spec if isinstance(spec, Line) else Line.parse(str(spec), f"line {number}")
        for number, spec in enumerate([specs] if isinstance(specs, Line | str) else specs, 1)
    ]
    check_unique_names([line.name for line in lines], "line")
    return lines


def find_crossings(line: Line, tracks: Tracks) -> tuple[list[Crossing], np.ndarray]:
    """Find where box centres pass from beyond `HYSTERESIS` on one side of `line` to beyond it on the other.

    `tracks` must be sorted by id and then time. A track's first and last rows need only be off the line.
    Return the crossings, and the index of the row before each.
    """
    ids, times = tracks.ids, tracks.rows["time"]
    distances, positions = line.project_points(tracks.centres)
    is_endpoint = (np.diff(ids, prepend=ids[:1] - 1) != 0) | (np.diff(ids, append=ids[-1:] + 1) != 0)
    decisive = np.flatnonzero(abs(distances) > np.where(is_endpoint, 0, HYSTERESIS * tracks.sizes))
    arrivals = decisive[1:][np.diff(distances[decisive] > 0) & (np.diff(ids[decisive]) == 0)]
    sign_changes = np.flatnonzero(distances[:-1] * distances[1:] <= 0)
    before = sign_changes[sign_changes.searchsorted(arrivals) - 1]
    fractions = distances[before] / (distances[before] - distances[before + 1])
    intersections = positions[before] + fractions * (positions[before + 1] - positions[before])
    crossing_times = times[before] + fractions * (times[before + 1] - times[before])
    is_on_segment = (intersections >= 0) & (intersections <= 1)
    columns = (column[is_on_segment].tolist() for column in (distances[arrivals] > 0, ids[before], crossing_times))
    crossings = [Crossing(line.name, line.directions[side], id, time) for side, id, time in zip(*columns, strict=True)]
    return crossings, before[is_on_segment]


@dataclass(slots=True)
class _CrossingState:
    """One track relative to one line. `side` is the last signed distance beyond the hysteresis."""

    side: float
    distance: float
    position: float
    time: float
    intersection_time: float | None = None


class LineCounter:
    """Counts crossings frame by frame, with the hysteresis of `find_crossings`, in memory proportional to the number
    of active tracks. `counts` has the totals by line name and direction.

    Examples
    --------
    >>> LineCounter(["gate=100,0 100,240"]).counts
    {'gate': {'left': 0, 'right': 0}}
    """

    def __init__(self, lines: Iterable[Line | str], *, lost_track_timeout: float = 10.0) -> None:
        self.lines = parse_lines(lines)
        self.counts = {line.name: dict.fromkeys(line.directions, 0) for line in self.lines}
        self._lost_track_timeout = lost_track_timeout
        self._states: dict[tuple[str, int], _CrossingState] = {}

    def reset(self) -> None:
        """Discard the track states and keep `counts`. Call it when a new tracker will reuse ids."""
        self._states.clear()

    def update(self, tracks: Tracks) -> list[Crossing]:
        """Take the rows of one frame, as `Tracker.update` returns them, and return the crossings that they complete."""
        if not len(tracks) or not self.lines:
            return []
        rows, crossings = tracks.rows, []
        min_time = rows["time"][0] - self._lost_track_timeout
        self._states = {key: state for key, state in self._states.items() if state.time >= min_time}
        centres, columns = tracks.centres, (rows["id"], rows["time"], tracks.sizes, np.hypot(rows["vx"], rows["vy"]))
        for line in self.lines:
            values = zip(*(column.tolist() for column in (*columns, *line.project_points(centres))), strict=True)
            for id, time, size, speed, distance, position in values:
                state = self._states.setdefault((line.name, id), _CrossingState(distance, distance, position, time))
                if state.distance * distance <= 0 and state.distance != distance:
                    fraction = state.distance / (state.distance - distance)
                    is_on_segment = 0 <= state.position + fraction * (position - state.position) <= 1
                    state.intersection_time = state.time + fraction * (time - state.time) if is_on_segment else None
                state.distance, state.position, state.time = distance, position, time
                if abs(distance) > HYSTERESIS * size:
                    if state.side * distance < 0 and state.intersection_time is not None:
                        direction = line.directions[distance > 0]
                        self.counts[line.name][direction] += 1
                        crossings.append(Crossing(line.name, direction, id, state.intersection_time, speed))
                    state.side = distance
        return crossings
