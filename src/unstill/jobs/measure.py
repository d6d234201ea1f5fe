"""`measure`: measurements of saved tracks, without tracking the video again."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from unstill.analytics.calibration import Calibration
from unstill.analytics.lines import Line
from unstill.analytics.measurements import Measurements, measure_tracks
from unstill.analytics.options import DEFAULT_MIN_IMMOBILITY, MeasurementOptions
from unstill.core.atomic_files import PathLike
from unstill.core.errors import UsageError
from unstill.core.output_guard import protect_inputs
from unstill.jobs.saved_tracks import check_video_matches, estimate_scene_background, load_labels, load_tracks
from unstill.jobs.track_outputs import OutputPaths, open_track_outputs
from unstill.pipeline.frame_loop import Progress
from unstill.pipeline.time_range import TimeRange
from unstill.tracking.tracks import Tracks
from unstill.tracking.zones import Zone, ZoneMap, sample_mask
from unstill.video.reader import Video


@protect_inputs()
def measure(
    tracks: Any,
    output: PathLike | None = None,
    *,
    video: PathLike,
    zones: Iterable[Zone | str] = (),
    exclude: Iterable[Zone | str] = (),
    lines: Iterable[Line | str] = (),
    calibration: Calibration | str | None = None,
    speed_unit: str | None = None,
    interval: float | str | None = None,
    immobility_speed: float | None = None,
    min_immobility: float | str = DEFAULT_MIN_IMMOBILITY,
    report: PathLike | None = None,
    summary: PathLike | None = None,
    counts: PathLike | None = None,
    crossings: PathLike | None = None,
    visits: PathLike | None = None,
    bouts: PathLike | None = None,
    plot: PathLike | None = None,
    heatmap: PathLike | None = None,
    overlay: PathLike | None = None,
    mot: PathLike | None = None,
    start: float | str | None = None,
    end: float | str | None = None,
    fps: float | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Measurements:
    """Measure distances, speeds, line crossings, zone visits, immobility and occupancy.

    Parameters
    ----------
    tracks : path, Tracks, TrackResult or DataFrame
        With the columns frame, time, id, x, y, width and height. Counts and speeds are split by any label column.
    output : path, optional
        A CSV file with a row for each object in each frame. A calibration adds columns in real units.
    video : path
        The video that was tracked, for its size, length and background. It is not checked for damage.
    zones, exclude : iterable of Zone or str
        Regions in which to time each object, and regions to ignore. A track that never leaves one is dropped.
    lines : iterable of Line or str
        Lines at which to count objects and measure their speed.
    calibration : Calibration or str, optional
        The scale of the scene. Without it, distances are in pixels.
    speed_unit : str, optional
        Such as ``"km/h"``, ``"mph"`` or ``"cm/s"``. By default the calibration's unit a second.
    interval : time, optional
        Also count crossings in intervals of this length.
    immobility_speed : float, optional
        An object below this speed, in `speed_unit`, is immobile. By default a quarter of its size a second.
    min_immobility : time
        The minimum length of an immobility bout.
    report : path, optional
        An HTML page with paths, heat map, counts and speeds, on which geometry can be drawn.
    summary, counts, crossings, visits, bouts : path, optional
        CSV files, with a row for each track; line, direction and interval; crossing; zone visit; and immobility bout.
    plot, heatmap : path, optional
        Images of all paths and of occupancy: .png, .jpg, .svg or .pdf.
    overlay, mot : path, optional
        The video with boxes and running counts, and the tracks as MOTChallenge text.
    start, end : time, optional
        Use only this span. Give them if only a part of the video was tracked.
    fps : float, optional
        The frame rate of a `video` without timestamps.
    overwrite : bool
        Allow an output to replace a file that unstill did not write. Inputs are never replaced.
    progress : callable, optional
        Called with the seconds of `overlay` written and the total seconds.
    """
    options = MeasurementOptions.parse(lines, calibration, speed_unit, interval, immobility_speed, min_immobility)
    paths = OutputPaths(output, report, summary, counts, crossings, visits, bouts, plot, heatmap, overlay, mot)
    time_range = TimeRange.parse(start, end)
    table = load_tracks(tracks, time_range)
    with Video(video, start=start, end=end, fps=fps) as reader:
        warnings = check_video_matches(reader, table)
        last_frame_end = float(table.rows["time"].max(initial=time_range.start)) + 1 / reader.fps
        span = time_range.start, min(max(reader.duration or 0, last_frame_end), time_range.stop)
        if reader.duration and time_range.start >= reader.duration and not len(table):
            raise UsageError(f"{reader.name} has no frames {time_range}.")
        zone_map = ZoneMap(zones, exclude, width=reader.width, height=reader.height)
        if zone_map.exclusions:
            is_included = sample_mask(
                zone_map.apply_exclusions(np.ones((reader.height, reader.width), bool)), *table.centres.T
            )
            table = Tracks(table.rows[np.isin(table.ids, table.ids[is_included])])
        options = options.fit_to_frame(reader.width, reader.height, float(reader.pixel_aspect))
        with open_track_outputs(paths, reader, zone_map, options, overwrite) as outputs:
            result = measure_tracks(table, zone_map, options, span, load_labels(tracks))
            background = estimate_scene_background(reader) if outputs.needs_background else None
            outputs.write_results(result, background, warnings, progress)
    return result
