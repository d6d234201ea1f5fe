"""Measurements as tables, for CSV files, the terminal and the report."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from unstill.analytics.calibration import Units
from unstill.analytics.measurements import Measurements
from unstill.core.timecode import format_time

_DECIMALS = 4


class Column(NamedTuple):
    """`key` is the CSV header. `heading` is shown to people, and states the unit."""

    key: str
    heading: str
    is_timestamp: bool = False

    def format_value(self, value: Any) -> str:
        if value is None:
            return ""
        if self.is_timestamp:
            return format_time(max(value, 0))
        if isinstance(value, float):
            return f"{value:.{1 if abs(value) >= 10 else 2 if abs(value) >= 0.1 or not value else _DECIMALS}f}"
        return " ".join(value) if isinstance(value, list) else str(value)


class Table(NamedTuple):
    columns: list[Column]
    rows: list[dict[str, Any]]

    @property
    def keys(self) -> list[str]:
        return [column.key for column in self.columns]


def tabulate_tracks(result: Measurements, max_rows: int | None = None) -> Table:
    """Return a row for each track, up to `max_rows`, with columns for each zone and each line."""
    units = result.units
    columns = [
        Column("id", "id"),
        *_create_timestamp_columns("start", "end"),
        _create_seconds_column("duration"),
        Column(units.format_length_column("distance"), f"distance ({units.length})"),
        _create_speed_column("speed", units),
        *(_create_seconds_column(f"in {zone}") for zone in result.zones),
        *(Column(f"across {line}", f"across {line}") for line in result.counts),
        *(Column(f"entries to {zone}", f"entries to {zone}") for zone in result.zones),
        *(_create_seconds_column(f"latency to {zone}") for zone in result.zones),
        _create_seconds_column("immobile"),
        Column("bouts", "bouts"),
        _create_seconds_column("interpolated"),
        *_create_label_columns(result),
    ]
    directions: dict[tuple[int, str], list[str]] = {}
    for crossing in result.crossings:
        directions.setdefault((crossing.id, crossing.line), []).append(crossing.direction)
    rows = (
        (
            *(track.id, track.start, track.end, track.duration, track.distance, track.speed, *track.zones.values()),
            *(directions.get((track.id, line), []) for line in result.counts),
            *(*track.entries.values(), *track.latencies.values(), track.immobile, track.bouts),
            *(track.interpolated, track.label),
        )
        for track in result.summaries[:max_rows]
    )
    return _create_table(columns, rows)


def tabulate_counts(result: Measurements, *, by_interval: bool) -> Table:
    """Return a row for each line and direction, and with `by_interval` for each interval. Speeds need a calibration."""
    columns = {name: Column(name, name) for name in ("line", "direction", "count")}
    columns |= {column.key: column for column in _create_label_columns(result)}
    if by_interval:
        columns |= {column.key: column for column in _create_timestamp_columns("start", "end")}
        columns["seconds_read"] = Column("seconds_read", "read (s)")
    if result.units.is_calibrated:
        columns |= {name: _create_speed_column(name, result.units) for name in ("mean_speed", "p85_speed")}
    counts = result.interval_counts if by_interval else result.total_counts
    return _create_table(list(columns.values()), ([getattr(count, name) for name in columns] for count in counts))


def tabulate_crossings(result: Measurements) -> Table:
    columns = [*_create_timestamp_columns("time"), *(Column(name, name) for name in ("id", "line", "direction"))]
    rows = ((item.time, item.id, item.line, item.direction, item.speed, item.label) for item in result.crossings)
    return _create_table([*columns, _create_speed_column("speed", result.units), *_create_label_columns(result)], rows)


def tabulate_zones(result: Measurements) -> Table:
    columns = [Column(name, name) for name in ("zone", "entries", "tracks")]
    return _create_table([*columns, *map(_create_seconds_column, ("dwell", "latency"))], result.zone_summaries)


def tabulate_visits(result: Measurements) -> Table:
    columns = [Column("zone", "zone"), Column("id", "id"), *_create_timestamp_columns("start", "end")]
    return _create_table([*columns, _create_seconds_column("duration")], result.visits)


def tabulate_bouts(result: Measurements) -> Table:
    columns = [Column("id", "id"), *_create_timestamp_columns("immobile_from", "immobile_to")]
    return _create_table([*columns, _create_seconds_column("duration")], result.bouts)


def _create_timestamp_columns(*keys: str) -> list[Column]:
    return [Column(key, key.replace("_", " "), is_timestamp=True) for key in keys]


def _create_label_columns(result: Measurements) -> list[Column]:
    return [Column("label", "label")] if result.labels else []


def _create_seconds_column(key: str) -> Column:
    return Column(key, f"{key} (s)")


def _create_speed_column(name: str, units: Units) -> Column:
    return Column(units.format_speed_column(name), f"{name.replace('_', ' ')} ({units.speed})")


def _create_table(columns: list[Column], rows: Iterable[Sequence[Any]]) -> Table:
    """Values beyond `columns`, such as an absent label, are dropped."""
    keys = [column.key for column in columns]
    rounded = ([round(value, _DECIMALS) if isinstance(value, float) else value for value in row] for row in rows)
    return Table(columns, [dict(zip(keys, row, strict=False)) for row in rounded])
