"""The report of `track` and `measure`: paths, heat map, counts, speeds and zones, with the shape editor."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator, MultipleLocator

from unstill.analytics.counts import IntervalCount, count_crossings, list_labels
from unstill.analytics.lines import Crossing, Line
from unstill.analytics.measurements import Measurements
from unstill.analytics.options import MeasurementOptions
from unstill.core.atomic_files import PathLike
from unstill.core.timecode import format_time
from unstill.report import measurement_tables as tables
from unstill.report.charts import format_svg_path, get_series_colour, render_chart
from unstill.report.overlay import find_outline
from unstill.report.page import encode_image_uri, write_page
from unstill.report.plots import Scene, colourise_occupancy, sample_paths
from unstill.tracking.zones import ZoneMap

_ROUND_DURATIONS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)
_MAX_BARS, _MAX_TICKS, _MAX_CURVE_POINTS, _TIMELINE_RESOLUTION = 100, 6, 150, 2000
_MAX_TABLE_ROWS = 500
_render_small_chart = partial(render_chart, width=4.4, height=2.3)


def write_track_page(
    path: PathLike,
    result: Measurements,
    options: MeasurementOptions,
    scene: Scene,
    name: str,
    warnings: list[str],
) -> None:
    """Paths and table rows are capped, so that the page size is bounded for any number of tracks."""
    zones = scene.zones
    heatmap, scale = colourise_occupancy(result.occupancy)
    paths = sample_paths(result.trajectories)
    has_timeline = result.visits or result.bouts
    write_page(
        path,
        "track.html",
        name=name,
        warnings=warnings,
        result=result,
        span=[format_time(max(time, 0)) for time in result.span],
        size=(zones.width, zones.height),
        pixel_aspect=scene.pixel_aspect,
        background=encode_image_uri(_outline_file_zones(scene.background, zones), max_side=1920),
        heatmap=encode_image_uri(heatmap, image_format="png"),
        heatmap_colours=[to_hex(scale.cmap(fraction)) for fraction in np.linspace(0, 1, 9)],
        heatmap_seconds=[scale.get_clim()[1] * fraction**2 for fraction in (0, 0.5, 1)],
        paths=[(id, get_series_colour(id - 1), format_svg_path(points)) for id, points in paths.items()],
        shapes=_list_shapes(options, zones),
        line_charts={line.name: _render_line_charts(result, line, options.interval) for line in options.lines},
        timeline_chart=has_timeline and _render_small_chart(partial(_plot_timeline, result)),
        time_charts=_render_time_charts(result),
        total_table=tables.tabulate_counts(result, by_interval=False),
        interval_table=options.interval and tables.tabulate_counts(result, by_interval=True),
        zone_table=tables.tabulate_zones(result),
        track_table=tables.tabulate_tracks(result, _MAX_TABLE_ROWS),
        max_rows=_MAX_TABLE_ROWS,
    )


def _list_shapes(options: MeasurementOptions, zones: ZoneMap) -> list[dict[str, Any]]:
    """Return the current geometry in the form that shape_editor.js takes."""
    shapes = [{"kind": "zones", **msgspec.structs.asdict(zone)} for zone in zones.zones]
    shapes += [{"kind": "exclude", **msgspec.structs.asdict(zone)} for zone in zones.exclusions]
    shapes += [{"kind": "lines", "name": line.name, "points": [line.start, line.end]} for line in options.lines]
    if calibration := options.calibration:
        shapes.append({"kind": "calibration", "points": calibration.points, "size": calibration.format_size()})
    return shapes


def _outline_file_zones(background: np.ndarray, zones: ZoneMap) -> np.ndarray:
    """Draw the zones that come from files, for which the editor has no vertices."""
    image = background.copy()
    for zone, mask in zip(zones.zones, zones.masks, strict=True):
        if zone.file:
            image[find_outline(mask, max(zones.width // 400, 2))] = (53, 224, 138)
    return image


def _select_round_duration(span: tuple[float, float], max_count: int) -> float:
    min_duration = (span[1] - span[0]) / max_count
    return next((duration for duration in _ROUND_DURATIONS if duration >= min_duration), min_duration)


def _format_duration(seconds: float) -> str:
    value, unit = next(
        (seconds / size, unit) for size, unit in ((3600, "h"), (60, "min"), (1, "s")) if size == 1 or not seconds % size
    )
    return f"{value:.4g} {unit}"


def _format_time_axis(axes: Axes, span: tuple[float, float]) -> None:
    step, has_hours = _select_round_duration(span, _MAX_TICKS), span[1] >= 3600
    axes.xaxis.set_major_locator(MultipleLocator(step))
    axes.xaxis.set_major_formatter(
        lambda time, _: format_time(max(time, 0))[0 if has_hours else 3 : -2 if step < 1 else -4]
    )
    axes.set(xlim=span, xlabel="Time (h:min:s)" if has_hours else "Time (min:s)")


def _add_legend(axes: Axes) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0)


def _render_line_charts(result: Measurements, line: Line, interval: float | None) -> list[str]:
    """Render counts over time and a histogram of speeds by direction, and again by label if there are labels."""
    if not interval or (result.span[1] - result.span[0]) / interval > _MAX_BARS:
        interval = _select_round_duration(result.span, _MAX_BARS if interval else 12)
    crossings = [crossing for crossing in result.crossings if crossing.line == line.name]
    counts, plots = count_crossings(crossings, [line], result.span, interval), []
    groupings: dict[str, Sequence[str | None]] = {"direction": line.directions}
    if result.labels and crossings:
        groupings["label"] = list_labels(crossings)
    for field, groups in groupings.items():
        colours = {group: get_series_colour(index + 2 * (field == "label")) for index, group in enumerate(groups)}
        plots.append(partial(_plot_counts, counts, field, colours, interval))
        if any(crossing.speed is not None for crossing in crossings):
            plots.append(partial(_plot_crossing_speeds, crossings, field, colours, result.units.speed))
    return list(map(_render_small_chart, plots))


def _plot_counts(counts: list[IntervalCount], field: str, colours: dict[Any, str], interval: float, axes: Axes) -> None:
    totals: Counter[tuple[str, float]] = Counter()
    for count in counts:
        totals[getattr(count, field), count.start] += count.count
    starts, ends = np.array(sorted({(count.start, count.end) for count in counts})).T
    bottoms = np.zeros(len(starts))
    for group, colour in colours.items():
        heights = [totals[group, start] for start in starts]
        axes.bar((starts + ends) / 2, heights, 0.9 * (ends - starts), bottoms, color=colour, label=group)
        bottoms += heights
    axes.set(ylabel=f"Crossings per {_format_duration(interval)}", ylim=(0, 1.05 * max(bottoms.max(), 1)))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    _format_time_axis(axes, (starts[0], ends[-1]))
    _add_legend(axes)


def _plot_crossing_speeds(
    crossings: list[Crossing], field: str, colours: dict[Any, str], unit: str, axes: Axes
) -> None:
    speeds = [[c.speed for c in crossings if getattr(c, field) == group and c.speed is not None] for group in colours]
    max_speed = max(crossing.speed or 0 for crossing in crossings) or 1
    edges = MaxNLocator(16, steps=[1, 2, 5, 10]).tick_values(0, max_speed * 1.001)
    axes.hist(speeds, list(edges), stacked=True, rwidth=0.9, color=list(colours.values()), label=list(colours))
    axes.set(xlabel=f"Speed at the line ({unit})", ylabel="Crossings")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    _add_legend(axes)


def _render_time_charts(result: Measurements) -> list[str]:
    """Render the mean number of objects and their median speed, in equal bins of time."""
    if not len(result.tracks):
        return []
    trajectories, (start, end) = result.trajectories, result.span
    frame_count = int(np.ptp(result.tracks.rows["frame"])) + 1
    edges = np.linspace(start, end, min(max(frame_count // 10, 1), _MAX_CURVE_POINTS) + 1)
    order = np.argsort(trajectories.times, kind="stable")
    bins = np.split(order, trajectories.times[order].searchsorted(edges[1:-1]))
    object_counts = [trajectories.row_durations[rows].sum() / (edges[1] - edges[0]) for rows in bins]
    known_speeds = (speeds[~np.isnan(speeds)] for speeds in (trajectories.speeds[rows] for rows in bins))
    speeds = [np.median(values) * result.units.speed_scale if len(values) else np.nan for values in known_speeds]

    def plot_curve(values: list[float], label: str, axes: Axes) -> None:
        axes.stairs(values, edges, baseline=None, color=get_series_colour(0), linewidth=1.4)
        axes.set(ylabel=label, ylim=(0, 1.1 * np.nan_to_num(values).max() or 1))
        _format_time_axis(axes, result.span)

    curves = {"Objects in view": object_counts, f"Median speed ({result.units.speed})": speeds}
    return [_render_small_chart(partial(plot_curve, values, label)) for label, values in curves.items()]


def _plot_timeline(result: Measurements, axes: Axes) -> None:
    """Draw a row for each zone that shows when it is occupied, and one for immobility."""
    rows = [[(visit.start, visit.end) for visit in result.visits if visit.zone == zone] for zone in result.zones]
    rows.append([(bout.start, bout.end) for bout in result.bouts])
    times = np.linspace(*result.span, _TIMELINE_RESOLUTION + 1)
    for index, intervals in enumerate(rows):
        starts, ends = np.sort(np.reshape(intervals, (-1, 2)), axis=0).T
        is_active = starts.searchsorted(times[1:]) > ends.searchsorted(times[:-1])
        runs = times[np.flatnonzero(np.diff(is_active, prepend=False, append=False))].reshape(-1, 2)
        bars = [(start, end - start) for start, end in runs]
        axes.broken_barh(bars, (index - 0.35, 0.7), facecolor=get_series_colour(index))
    axes.set_yticks(
        range(len(rows)), [name if len(name) <= 18 else f"{name[:17]}…" for name in [*result.zones, "Immobile"]]
    )
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(False, axis="y")
    _format_time_axis(axes, result.span)
