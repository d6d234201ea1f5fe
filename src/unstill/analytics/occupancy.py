"""Where tracks spend their time: visits to zones, and the occupancy heat map."""

import math
from typing import NamedTuple

import numpy as np

from unstill.analytics.lines import HYSTERESIS
from unstill.analytics.trajectories import Trajectories
from unstill.tracking.zones import sample_mask

_GRID_CELLS = 160  # along the longer side of the frame


class Visit(NamedTuple):
    """Track `id` entered `zone` at `start` and left at `end`. `duration` is the seconds inside between the two."""

    zone: str
    id: int
    start: float
    end: float
    duration: float


class ZoneSummary(NamedTuple):
    """Totals over all tracks. `latency` is the seconds from the start of the analysis to the first entry, if any."""

    zone: str
    entries: int
    tracks: int
    dwell: float
    latency: float | None


def find_visits(trajectories: Trajectories, name: str, mask: np.ndarray, min_area: float) -> list[Visit]:
    """Find each stay of a box centre in `mask`. An exit by less than `HYSTERESIS` does not end a visit."""
    times, is_first = trajectories.times, trajectories.is_first
    x, y = trajectories.centres.T
    is_in_mask, areas = sample_mask(mask, x, y), trajectories.tracks.rows["area"]
    inside = np.flatnonzero(is_in_mask & ((areas >= min_area) | (areas == 0)))  # 0 if a table has no area column
    if not len(inside):
        return []
    is_clear = ~is_in_mask
    radii, (rows, columns) = HYSTERESIS * trajectories.sizes, (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
    nearby = np.flatnonzero(
        (x > columns[0] - radii) & (x < columns[-1] + 1 + radii) & (y > rows[0] - radii) & (y < rows[-1] + 1 + radii)
    )
    nearby = nearby[is_clear[nearby]]
    for angle in np.arange(8) * math.tau / 8:
        offset_x, offset_y = radii[nearby] * math.cos(angle), radii[nearby] * math.sin(angle)
        is_clear[nearby[sample_mask(mask, x[nearby] + offset_x, y[nearby] + offset_y)]] = False

    entries = np.flatnonzero(np.diff(np.cumsum(is_clear | is_first)[inside], prepend=-1))
    first, last = inside[entries], inside[np.append(entries[1:], len(inside)) - 1]
    is_last = np.roll(is_first, -1)
    starts = (times[first] + times[first - ~is_first[first]]) / 2
    ends = (times[last] + times[last + ~is_last[last]]) / 2
    durations = np.add.reduceat(trajectories.row_durations[inside], entries)
    values = (column.tolist() for column in (trajectories.tracks.ids[first], starts, ends, durations))
    return [Visit(name, *visit) for visit in zip(*values, strict=True)]


def summarise_zone(name: str, visits: list[Visit], start: float) -> ZoneSummary:
    latency = max(min(visit.start for visit in visits) - start, 0.0) if visits else None
    dwell = math.fsum(visit.duration for visit in visits)
    return ZoneSummary(name, len(visits), len({visit.id for visit in visits}), dwell, latency)


def compute_occupancy(trajectories: Trajectories, width: int, height: int) -> np.ndarray:
    """Return the seconds that box centres spent in each cell of a grid (rows, columns) that covers the frame."""
    scale = min(_GRID_CELLS / max(width, height), 1)
    rows, columns = max(round(height * scale), 1), max(round(width * scale), 1)
    x, y = trajectories.centres.T
    cells = (y * (rows / height)).astype(int).clip(0, rows - 1) * columns
    cells += (x * (columns / width)).astype(int).clip(0, columns - 1)
    return np.bincount(cells, trajectories.row_durations, rows * columns).astype(float).reshape(rows, columns)
