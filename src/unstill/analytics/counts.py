"""Line crossings, aggregated by time interval and direction."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from unstill.analytics.lines import Crossing, Line

_MAX_EMPTY_INTERVALS = 100_000  # a jump in the timestamps must not produce rows without limit


class IntervalCount(NamedTuple):
    """The crossings of `line` in one `direction` from `start` to `end`, with their mean and 85th-percentile speed.

    `seconds_read` is the length of the interval less any missing footage. `label` is None for unlabelled tracks.
    """

    line: str
    direction: str
    count: int  # type: ignore[assignment]
    start: float
    end: float
    seconds_read: float
    mean_speed: float | None
    p85_speed: float | None
    label: str | None


def count_crossings(
    crossings: list[Crossing],
    lines: Sequence[Line],
    span: tuple[float, float],
    interval: float | None = None,
    gaps: Sequence[tuple[float, float]] = (),
) -> list[IntervalCount]:
    """Count in intervals that start at multiples of `interval` seconds and are clipped to `span`; by default in one."""
    length = interval or math.inf
    first_index = int(span[0] // length) if interval else 0
    indices: Sequence[int] = range(first_index, max(math.ceil(round(span[1] / length, 6)), first_index + 1))
    groups = defaultdict(list)
    for crossing in crossings:
        index = min(max(int(crossing.time // length), indices[0]), indices[-1])
        groups[index, crossing.line, crossing.direction, crossing.label].append(crossing.speed)
    if len(indices) > _MAX_EMPTY_INTERVALS:
        indices = sorted({key[0] for key in groups})
    counts, labels = [], list_labels(crossings)
    for index in indices if lines else ():
        start, end = (max(index * length, span[0]), min((index + 1) * length, span[1])) if interval else span
        missing = sum(max(min(gap_end, end) - max(gap_start, start), 0) for gap_start, gap_end in gaps)
        seconds_read = max(end - start - missing, 0.0)
        for line in lines:
            for direction, label in product(line.directions, labels):
                speeds = groups.get((index, line.name, direction, label), [])
                statistics = _summarise_speeds(speeds)
                counts.append(
                    IntervalCount(line.name, direction, len(speeds), start, end, seconds_read, *statistics, label)
                )
    return counts


def list_labels(crossings: list[Crossing]) -> list[str | None]:
    return sorted({crossing.label for crossing in crossings}, key=str) or [None]


def _summarise_speeds(speeds: list[float | None]) -> tuple[float | None, float | None]:
    known = [speed for speed in speeds if speed is not None]
    return (float(np.mean(known)), float(np.quantile(known, 0.85))) if known else (None, None)
