"""The options and the printed results that `track` and `measure` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from unstill.cli import console
from unstill.cli.options import TIME, ZONES
from unstill.core.atomic_files import is_stdout
from unstill.report.tables import print_rows
lazy from unstill.analytics.measurements import Measurements
lazy from unstill.report import measurement_tables as tables

_MAX_PRINTED_TRACKS = 1000


@Parameter(name="*", group=Group("Measurements", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class MeasurementFlags:
    """
    Parameters
    ----------
    lines
        Count and time objects across a line: "NAME=X,Y X,Y". May be repeated.
    zones
        Time objects in a zone: "NAME=X,Y X,Y X,Y ...", where two points make a rectangle; "NAME=circle X,Y RADIUS"; or
        "NAME=FILE", a mask image or a region file. May be repeated.
    exclude
        Ignore a region, given as a zone is.
    calibration
        Report real units. For a view from above: "X,Y X,Y = 50 cm". For perspective, the corners of a rectangle on the
        ground, then its first and second side: "X,Y X,Y X,Y X,Y = 3.5 x 12 m".
    speed_unit
        km/h, mph, cm/s and so on. By default the calibration's unit a second.
    interval
        Also count crossings in intervals of this length, such as 15min.
    immobility_speed
        An object below this speed, in the speed unit, is immobile. By default a quarter of its size a second.
    min_immobility
        The minimum length of an immobility bout. By default 2 s.
    """

    lines: Annotated[list[str] | None, Parameter(name=["--line", "--lines"], json_list=False, metavar="LINE")] = None
    zones: Annotated[list[str] | None, ZONES, Parameter(name=["--zone", "--zones"])] = None
    exclude: Annotated[list[str] | None, ZONES] = None
    calibration: Annotated[str | None, Parameter(metavar="POINTS=SIZE")] = None
    speed_unit: Annotated[str | None, Parameter(metavar="UNIT")] = None
    interval: Annotated[float | None, TIME] = None
    immobility_speed: float | None = None
    min_immobility: Annotated[float | None, TIME] = None


@Parameter(name="*", group=Group("Outputs", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class OutputFlags:
    """
    Parameters
    ----------
    output
        A CSV file with a row for each object in each frame.
    report
        An HTML page with paths, heat map, counts and speeds. Lines, zones and a calibration can be drawn on it.
    summary
        A CSV file with a row for each track.
    counts
        A CSV file with a row for each line, direction and interval.
    crossings
        A CSV file with the time and speed of each crossing.
    visits
        A CSV file with a row for each visit to a zone.
    bouts
        A CSV file with a row for each immobility bout.
    plot
        An image of all paths: .png, .jpg, .svg or .pdf.
    heatmap
        An image of the time spent at each position.
    overlay
        The video with boxes, trajectories and running counts.
    mot
        The tracks as MOTChallenge text.
    """

    output: Annotated[Path | None, Parameter(alias="-o")] = None
    report: Path | None = None
    summary: Path | None = None
    counts: Path | None = None
    crossings: Path | None = None
    visits: Path | None = None
    bouts: Path | None = None
    plot: Path | None = None
    heatmap: Path | None = None
    overlay: Path | None = None
    mot: Path | None = None


DEFAULT_MEASUREMENT_FLAGS, DEFAULT_OUTPUT_FLAGS = MeasurementFlags(), OutputFlags()


def omit_none(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def print_measurements(result: Measurements, format: str, outputs: OutputFlags, **json_fields: Any) -> None:
    """Print the result, unless an output goes to stdout. `json_fields` begin the JSON document."""
    paths = list(omit_none(**vars(outputs)).values())
    if any(map(is_stdout, paths)):
        return
    if format == "json":
        print_rows([], [], format, document=json_fields | result.to_dict())
        return
    track_table = tables.tabulate_tracks(result, _MAX_PRINTED_TRACKS if format == "table" else None)
    if format != "table":
        print_rows(track_table.rows, track_table.keys, format)
        return
    has_intervals = len(result.interval_counts) > len(result.total_counts)
    all_tables = track_table, tables.tabulate_counts(result, by_interval=has_intervals), tables.tabulate_zones(result)
    for index, table in enumerate(table for table in all_tables if table.rows):
        print(end="\n" * bool(index))
        rows = [{column.heading: row[column.key] for column in table.columns} for row in table.rows]
        print_rows(rows, list(rows[0]), styles={column.heading: column.format_value for column in table.columns})
    count, frames = len(result.summaries), json_fields.get("frames")
    summary = f"{count} track{'s' * (count != 1)}" + f" in {frames} frame{'s' * (frames != 1)}" * (frames is not None)
    if count > _MAX_PRINTED_TRACKS:
        console.print_warning(f"The table has the first {_MAX_PRINTED_TRACKS} tracks. --format csv prints all of them.")
    hint = "Add -o FILE.csv to keep the boxes, or --report FILE.html to see them."
    console.print_note(f"{summary}. " + (f"Wrote {', '.join(map(str, paths))}." if paths else hint))
