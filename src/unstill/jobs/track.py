"""`track`: the path of every object in a video, and measurements of those paths."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from unstill.analytics.calibration import Calibration
from unstill.analytics.lines import Line
from unstill.analytics.measurements import Measurements, measure_tracks
from unstill.analytics.options import DEFAULT_MIN_IMMOBILITY, MeasurementOptions
from unstill.classification.records import LabelledObject
from unstill.core.atomic_files import PathLike
from unstill.core.output_guard import protect_inputs
from unstill.core.timecode import parse_time
from unstill.jobs.track_outputs import OutputPaths, open_track_outputs
from unstill.models.base import Model
from unstill.pipeline.frame_loop import Progress, ReadSummary
from unstill.pipeline.offline_tracking import TrackingOptions, track_video
from unstill.pipeline.seeding import get_background_rgb
from unstill.pipeline.stop_token import StopToken
from unstill.tracking.refinement.refine import DEFAULT_MIN_LENGTH
from unstill.tracking.tracker import DEFAULT_LOST_TRACK_TIMEOUT
from unstill.tracking.zones import Zone, ZoneMap
from unstill.video.reader import Video


@dataclass(frozen=True, eq=False)
class TrackResult(Measurements, ReadSummary):
    """The result of `track`: the attributes of `Measurements`, and the `status` and `problems` of the input.

    With `detect`, `objects` has the `LabelledObject` of each track id.
    """

    objects: dict[int, LabelledObject] | None = field(default=None, repr=False)


@protect_inputs()
def track(
    source: PathLike,
    output: PathLike | None = None,
    *,
    model: str | Model | None = None,
    min_area: float | None = None,
    min_length: float | str = DEFAULT_MIN_LENGTH,
    patience: float | str = DEFAULT_LOST_TRACK_TIMEOUT,
    object_count: int | None = None,
    detect: bool = False,
    detector: str | None = None,
    classes: Sequence[str] = (),
    keep_unknown: bool = True,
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
    stop: StopToken | None = None,
) -> TrackResult:
    """Track every object in a video, refine the tracks offline, and measure them. For live results, use `Tracker`.

    Parameters
    ----------
    source : str or path
        Anything that `Video` reads; `start`, `end` and `fps` are as there. Ctrl-C ends a stream and keeps its tracks.
    output : path, optional
        A CSV file, with a row for each object in each frame.
    model : str or Model, optional
        ``NAME[:KEY=VALUE,...]``, or a model, which continues to learn.
    min_area, patience
        As in `Tracker`.
    min_length : float
        Discard tracks of fewer seconds.
    object_count : int, optional
        The number of objects in a closed scene, such as an arena. Exactly this many tracks then span the recording.
    detect, detector, classes, keep_unknown
        Label the tracks and select them by label, as in `ScanSettings`. Counts and speeds are then split by label.
    zones, exclude : iterable of Zone or str
        Regions in which to time each object, and regions to ignore.
    lines, calibration, speed_unit, interval, immobility_speed, min_immobility
        What to measure, as in `measure`.
    report, summary, counts, crossings, visits, bouts, plot, heatmap, overlay, mot : path, optional
        More outputs, as in `measure`.
    overwrite : bool
        Allow an output to replace a file that unstill did not write. Inputs are never replaced.
    progress : callable, optional
        Called with the seconds processed and the total seconds, or None if the total is unknown.
    stop : StopToken, optional
        Ends the job early. The output then covers the frames processed, and `status` is ``"stopped"``.
    """
    tracking_options = TrackingOptions(
        model=model,
        min_area=min_area,
        min_length=parse_time(min_length),
        lost_track_timeout=parse_time(patience),
        object_count=object_count,
        detect=detect,
        detector=detector,
        classes=classes,
        keep_unknown=keep_unknown,
    )
    options = MeasurementOptions.parse(lines, calibration, speed_unit, interval, immobility_speed, min_immobility)
    paths = OutputPaths(output, report, summary, counts, crossings, visits, bouts, plot, heatmap, overlay, mot)
    with Video(source, start=start, end=end, fps=fps) as video:
        zone_map = ZoneMap(zones, exclude, width=video.width, height=video.height)
        options = options.fit_to_frame(video.width, video.height, float(video.pixel_aspect))
        with open_track_outputs(paths, video, zone_map, options, overwrite) as outputs:
            tracked = track_video(video, tracking_options, zone_map, progress=progress, stop=stop)
            span = tracked.frame_times[0], round(tracked.frame_times[-1] + 1 / video.fps, 6)
            labels = {id: labelled.label for id, labelled in (tracked.objects or {}).items()}
            measurements = measure_tracks(tracked.tracks, zone_map, options, span, labels, tracked.summary.gaps)
            background = get_background_rgb(tracked.model) if outputs.needs_background else None
            outputs.write_results(measurements, background, tracked.summary.problems, progress)
    return TrackResult(**vars(tracked.summary), **vars(measurements), objects=tracked.objects)
