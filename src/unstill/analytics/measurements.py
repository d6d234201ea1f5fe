"""All measurements of a finished recording's tracks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from unstill.analytics.calibration import Units
from unstill.analytics.counts import IntervalCount, count_crossings
from unstill.analytics.lines import Crossing, Line, find_crossings
from unstill.analytics.occupancy import Visit, ZoneSummary, compute_occupancy, find_visits, summarise_zone
from unstill.analytics.options import MeasurementOptions
from unstill.analytics.trajectories import Bout, Trajectories
from unstill.tracking.dtypes import OCCLUDED
from unstill.tracking.tracks import Tracks
from unstill.tracking.zones import ZoneMap


class TrackSummary(NamedTuple):
    """One track. Times are seconds. `distance` along the path and mean `speed` are in pixels, or calibrated units."""

    id: int
    start: float
    end: float
    duration: float
    distance: float
    speed: float | None
    zones: dict[str, float]
    """The seconds that the box centre spent in each zone."""
    entries: dict[str, int]
    latencies: dict[str, float | None]
    """The seconds from `start` to the first entry into each zone, or None."""
    immobile: float
    """The seconds in immobility bouts."""
    bouts: int
    interpolated: float
    """The seconds in which the object was not detected, so that its positions are estimates."""
    label: str | None


@dataclass(frozen=True, eq=False)
class Measurements:
    """Tracks, and what was measured from them.

    Attributes
    ----------
    tracks : Tracks
        A row for each object in each frame, in order of frame.
    summaries : list of TrackSummary
    crossings : list of Crossing
        Each time that an object crossed a line, with its speed there, in order of time.
    counts : dict
        For each line, the number of crossings in each direction.
    total_counts, interval_counts : list of IntervalCount
        The same by label and with speed statistics: for the whole `span`, and for each `interval`.
    zones : list of str
        The zones' names.
    zone_summaries : list of ZoneSummary
    visits : list of Visit
    bouts : list of Bout
    occupancy : array
        The seconds spent in each cell of a grid over the frame.
    labels : dict
        The label of each track id. Empty if the tracks are unlabelled.
    units : Units
        ``units.length`` and ``units.speed`` name the units of all distances and speeds.
    span : (float, float)
        The start and the end of the analysed footage, in seconds.
    """

    tracks: Tracks
    summaries: list[TrackSummary] = field(repr=False)
    crossings: list[Crossing] = field(repr=False)
    counts: dict[str, dict[str, int]]
    total_counts: list[IntervalCount] = field(repr=False)
    interval_counts: list[IntervalCount] = field(repr=False)
    zones: list[str]
    zone_summaries: list[ZoneSummary]
    visits: list[Visit] = field(repr=False)
    bouts: list[Bout] = field(repr=False)
    occupancy: np.ndarray = field(repr=False)
    labels: Mapping[int, str] = field(repr=False)
    units: Units
    span: tuple[float, float]
    trajectories: Trajectories = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the measurements as ``--format json`` prints them."""
        lists = {
            "tracks": self.summaries,
            "crossings": self.crossings,
            "interval_counts": self.interval_counts,
            "zones": self.zone_summaries,
            "visits": self.visits,
            "bouts": self.bouts,
        }
        header = {
            "units": {"length": self.units.length, "speed": self.units.speed},
            "span": self.span,
            "counts": self.counts,
        }
        return header | {name: [item._asdict() for item in items] for name, items in lists.items()}  # type: ignore[attr-defined]

    def compute_extra_columns(self) -> dict[str, np.ndarray]:
        """Return each row's label, if any, and its position and speed in calibrated units, by CSV column name."""
        trajectories, units, columns = self.trajectories, self.units, {}
        if self.labels:
            columns["label"] = np.array([track.label for track in self.summaries])[trajectories.track_indices]
        if units.is_calibrated:
            columns[units.format_length_column("x")], columns[units.format_length_column("y")] = (
                trajectories.positions.T
            )
            columns[units.format_speed_column("speed")] = trajectories.speeds * units.speed_scale
        original_order = np.argsort(trajectories.order) if columns else None
        return {name: values[original_order] for name, values in columns.items()}


def measure_tracks(
    tracks: Tracks,
    zone_map: ZoneMap,
    options: MeasurementOptions,
    span: tuple[float, float],
    labels: Mapping[int, str],
    gaps: Sequence[tuple[float, float]] = (),
) -> Measurements:
    """Measure `tracks`, from footage of the size of `zone_map` that was read over `span` except for `gaps`."""
    trajectories, units = Trajectories(tracks, zone_map.width, zone_map.height, options.calibration), options.units
    crossings = [
        crossing for line in options.lines for crossing in _measure_crossings(line, trajectories, units, labels)
    ]
    crossings.sort(key=attrgetter("time"))
    total_counts = count_crossings(crossings, options.lines, span, None, gaps)
    visits_by_zone = {
        name: find_visits(trajectories, name, mask, min_area)
        for name, mask, min_area in zip(zone_map.names, zone_map.masks, zone_map.get_min_areas(0), strict=True)
    }
    visits = sorted((visit for visits in visits_by_zone.values() for visit in visits), key=attrgetter("start"))
    max_speed = options.immobility_speed and options.immobility_speed / units.speed_scale
    bouts = sorted(trajectories.find_bouts(max_speed, options.min_immobility), key=attrgetter("start"))
    counts = {line.name: dict.fromkeys(line.directions, 0) for line in options.lines}
    for total in total_counts:
        counts[total.line][total.direction] += total.count
    return Measurements(
        tracks=tracks,
        summaries=_summarise_tracks(trajectories, zone_map.names, visits, bouts, units, labels),
        crossings=crossings,
        counts=counts,
        total_counts=total_counts,
        interval_counts=count_crossings(crossings, options.lines, span, options.interval, gaps),
        zones=zone_map.names,
        zone_summaries=[summarise_zone(name, visits, span[0]) for name, visits in visits_by_zone.items()],
        visits=visits,
        bouts=bouts,
        occupancy=compute_occupancy(trajectories, zone_map.width, zone_map.height),
        labels=labels,
        units=units,
        span=span,
        trajectories=trajectories,
    )


def _measure_crossings(
    line: Line, trajectories: Trajectories, units: Units, labels: Mapping[int, str]
) -> list[Crossing]:
    crossings, rows = find_crossings(line, trajectories.tracks)
    speeds = trajectories.interpolate_speeds(rows, np.array([crossing.time for crossing in crossings]))
    return [
        crossing._replace(speed=None if math.isnan(speed) else speed * units.speed_scale, label=labels.get(crossing.id))
        for crossing, speed in zip(crossings, speeds.tolist(), strict=True)
    ]


def _summarise_tracks(
    trajectories: Trajectories,
    zones: list[str],
    visits: list[Visit],
    bouts: list[Bout],
    units: Units,
    labels: Mapping[int, str],
) -> list[TrackSummary]:
    bout_durations: dict[int, list[float]] = {}
    for bout in bouts:
        bout_durations.setdefault(bout.id, []).append(bout.duration)
    summaries = {}
    is_occluded = trajectories.tracks.rows["state"] == OCCLUDED
    interpolated_seconds = np.bincount(trajectories.track_indices, trajectories.row_durations * is_occluded)
    columns = (
        trajectories.ids,
        trajectories.starts,
        trajectories.ends,
        *trajectories.compute_distances(),
        interpolated_seconds,
    )
    for id, start, end, distance, seconds, interpolated in zip(*(column.tolist() for column in columns), strict=True):
        speed = distance / seconds * units.speed_scale if seconds > 0 else 0.0 if start == end else None
        durations = bout_durations.get(id, [])
        per_zone = dict.fromkeys(zones, 0.0), dict.fromkeys(zones, 0), dict.fromkeys(zones)
        summaries[id] = TrackSummary(
            id,
            start,
            end,
            end - start,
            distance,
            speed,
            *per_zone,
            math.fsum(durations),
            len(durations),
            interpolated,
            labels.get(id),
        )
    for visit in visits:
        summary = summaries[visit.id]
        if not summary.entries[visit.zone]:
            summary.latencies[visit.zone] = visit.start - summary.start
        summary.entries[visit.zone] += 1
        summary.zones[visit.zone] += visit.duration
    return list(summaries.values())
