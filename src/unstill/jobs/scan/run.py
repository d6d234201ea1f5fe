"""`unstill.scan`."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from unstill.classification.object_detector import load_detector
from unstill.core.atomic_files import PathLike, validate_output_directory
from unstill.core.output_guard import check_output, protect_inputs
from unstill.core.redaction import get_logger
from unstill.core.timecode import parse_time
from unstill.events.records import Event, FileResult, Gap, ScanResult
from unstill.events.settings import ScanSettings
from unstill.jobs.scan import validation
from unstill.jobs.scan.batch import BatchScanner
from unstill.jobs.scan.clock_range import ClockBound, ClockRange
from unstill.jobs.scan.config import OutputConfig, ScanConfig
from unstill.jobs.scan.inputs import Inputs, ScanInput, assign_names, get_relative_paths, sanitize_filename
from unstill.jobs.scan.plan import plan_inputs
from unstill.jobs.scan.report_writer import ReportWriter, check_report_files
from unstill.jobs.scan.scan_directory import ScanDirectory
from unstill.jobs.scan.sorting import list_occupancy_directories, sort_input
from unstill.jobs.scan.start_time import PathTimeParser
from unstill.jobs.scan.stream_supervisor import StreamSupervisor, get_stream_name
from unstill.models.base import Model
from unstill.models.registry import create_from_spec
from unstill.pipeline.frame_loop import Progress
from unstill.pipeline.stop_token import StopToken
from unstill.pipeline.time_range import TimeRange
from unstill.report.scan_edl import write_edl
from unstill.video.hardware import select_hardware_device

_logger = get_logger(__name__)

_FAST_RATE = 5.0


@protect_inputs()
def scan(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike | None = None,
    *,
    model: str | Model | None = None,
    start: float | str | None = None,
    end: float | str | None = None,
    fps: float | None = None,
    fast: bool = False,
    hwaccel: str | None = None,
    join: bool = False,
    clock: str | None = None,
    since: ClockBound = None,
    until: ClockBound = None,
    clips: bool = True,
    boxes: bool = False,
    one_video: bool = False,
    before: float | str = 1.5,
    after: float | str = 2.0,
    edl: PathLike | None = None,
    sort: PathLike | None = None,
    overwrite: bool = False,
    reconnect: float | str | None = None,
    cluster: str | None = None,
    on_event: Callable[[Event], object] | None = None,
    on_gap: Callable[[Gap], object] | None = None,
    on_file: Callable[[FileResult], object] | None = None,
    progress: Progress | None = None,
    stop: StopToken | None = None,
    **settings: Any,
) -> ScanResult:
    """Find the motion events in videos or streams.

    An input that cannot be read raises no exception: its entry in the result gives the cause. See `ScanResult.ok`.

    Parameters
    ----------
    inputs : path, or several
        Video files, directories (searched recursively), globs, URLs, or ``"-"`` for standard input.
    output : path, optional
        A directory for ``index.html``, clips and thumbnails. A rerun into it resumes, and loses no clip.
    model : str or Model, optional
        ``NAME[:KEY=VALUE,...]``. Of a model, only the parameters are used.
    start, end : time, optional
        Scan only this part of each input.
    fps : float, optional
        The frame rate of input that has no timestamps.
    fast : bool
        Analyse at most 5 frames a second. Motion shorter than a second may be missed.
    hwaccel : str, optional
        Decode on a GPU, as in `Video`.
    join : bool
        Treat consecutive files as one recording, so that an event can cross from one to the next.
    clock : str, optional
        How file names give the wall-clock time, such as ``"%d-%m-%Y_%H%M%S"``. Year-first names need none.
    since, until : datetime, date, time or str, optional
        Report only events in this wall-clock range. Times without a date, such as ``"22:00"``, apply to every day.
    clips, boxes, one_video : bool
        Whether to write clips, to draw boxes in them, and to join them in one video too.
    before, after : time
        The padding of clips, and of the cuts in `edl`.
    edl : path, optional
        A CMX 3600 edit decision list of the events, for a video editor.
    sort : path, optional
        A directory in whose ``occupied``, ``uncertain`` and ``empty`` subdirectories the files are linked or copied.
    overwrite : bool
        Allow an output to replace a file that unstill did not write. Inputs are never replaced.
    reconnect : time, optional
        For how long to retry a stream. By default while any other stream runs, and otherwise for 5 minutes, or for
        5 seconds if none has ever delivered a frame.
    cluster : str, optional
        The address of a Dask scheduler, whose workers then scan the files.
    on_event, on_gap, on_file : callable, optional
        Called, in order and on the caller's thread, with each event as it ends, each gap in a live input, and each
        finished input.
    progress : callable, optional
        Called with the number of files done and their total.
    stop : StopToken, optional
        Ends live input, and cancels the chunks of files that have not started. The results so far are returned.
    **settings
        The fields of `ScanSettings`, such as ``min_area``, ``min_length``, ``zones`` and ``classes``.

    Examples
    --------
    >>> result = scan("no such file.mp4")
    >>> result.ok, result.files[0].problems
    (False, ['no such file.mp4 does not exist.'])
    """
    time_range, padding = TimeRange.parse(start, end), {"before": parse_time(before), "after": parse_time(after)}
    directory = None if output is None else validate_output_directory(output)
    sort_directory = None if sort is None else validate_output_directory(sort)
    scan_settings = ScanSettings.from_names(settings).resolve_paths()
    config = ScanConfig(
        create_from_spec(model),
        replace(scan_settings, rate=min(scan_settings.rate, _FAST_RATE)) if fast else scan_settings,
        output=OutputConfig(directory=directory.absolute(), clips=clips, boxes=boxes, **padding) if directory else None,
        start=time_range.start,
        end=time_range.stop,
        fps=fps,
        hwaccel=select_hardware_device(hwaccel),
        join=join,
        clock_range=ClockRange.parse(since, until),
    )
    time_parser, reconnect_timeout = PathTimeParser(clock), None if reconnect is None else parse_time(reconnect)
    validation.check_options(config, directory, boxes=boxes, one_video=one_video)
    sorted_directories = list_occupancy_directories(sort_directory) if sort_directory else []
    arguments = inputs if isinstance(inputs, Iterable) and not isinstance(inputs, str) else [inputs]
    scan_inputs = Inputs.find(arguments, sorted_directories)
    validation.check_inputs(scan_inputs, config, time_parser, sorted_directories)
    if directory:
        check_report_files(directory, one_video, overwrite)
    if edl is not None:
        validation.check_edl_path(check_output(edl, overwrite=overwrite))
    if config.settings.detect:
        load_detector(config.settings.detector)

    listeners: dict[type, Any] = {Event: on_event, Gap: on_gap, FileResult: on_file}
    with ExitStack() as stack:
        scan_directory = stack.enter_context(closing(ScanDirectory(config.output))) if config.output else None
        run = _ScanRun(scan_inputs, config, scan_directory, listeners, stop or StopToken())
        if scan_inputs.stored:
            run.scan_files(time_parser, cluster, sort_directory, progress)
        was_interrupted = bool(scan_inputs.live) and run.scan_streams(reconnect_timeout)
        run.write_report(one_video)
    if edl is not None:
        write_edl(edl, run.result, **padding)
    if was_interrupted:
        raise KeyboardInterrupt
    return run.result


class _ScanRun:
    """Collects the result of one call, and passes its items to the listener for their type."""

    def __init__(
        self,
        inputs: Inputs,
        config: ScanConfig,
        directory: ScanDirectory | None,
        listeners: dict[type, Any],
        stop: StopToken,
    ) -> None:
        self._inputs, self._config, self._directory, self._listeners = inputs, config, directory, listeners
        self._stop, self._report = stop, directory and ReportWriter(directory, config.settings)
        self.result = ScanResult(skipped=inputs.skipped)
        self._relative_paths = get_relative_paths(inputs.stored)
        names = [path.with_name(sanitize_filename(path.stem)).as_posix() for path in self._relative_paths]
        assign_names([*inputs.stored, *inputs.live], [*names, *map(get_stream_name, inputs.live)], self._is_name_taken)

    def scan_files(
        self, time_parser: PathTimeParser, cluster: str | None, sort_directory: Path | None, progress: Progress | None
    ) -> None:
        stored = self._inputs.stored
        sort_arguments = {item.path: (item, path) for item, path in zip(stored, self._relative_paths, strict=True)}

        def report_progress(done_count: float) -> None:
            if progress:
                progress(done_count, len(stored))

        plans = plan_inputs(stored, self._config, time_parser)
        scanner = BatchScanner(plans, self._config, self._directory, self._stop, report_progress)
        with closing(scanner.run(cluster)) as items:
            for item in items:
                if isinstance(item, FileResult):
                    self.result.files.append(item)
                    if sort_directory:
                        sort_input(*sort_arguments[item.path], item.occupancy, sort_directory)
                self._notify_listener(item)
        self.result.resumed, self.result.out_of_range = scanner.resumed_count, scanner.out_of_range

    def scan_streams(self, reconnect_timeout: float | None) -> bool:
        """Return True if Ctrl-C interrupted an input that has an end."""
        supervisor = StreamSupervisor(self._inputs.live, self._config, self._directory, reconnect_timeout)

        def refresh_report() -> None:
            if self._report:
                files = self.result.files + [file for file in supervisor.results if file.frames]
                self._report.refresh_report(msgspec.structs.replace(self.result, files=files))

        supervisor.run(self._stop, self._notify_listener, refresh_report)
        self.result.files += supervisor.results
        for file in supervisor.results:
            self._notify_listener(file)
        return supervisor.was_interrupted

    def write_report(self, one_video: bool) -> None:
        if self._report:
            try:
                self._report.update_joined_video(self.result, one_video)
            finally:
                self._report.write_report(self.result)

    def _is_name_taken(self, name: str, scan_input: ScanInput) -> bool:
        return self._directory is not None and self._directory.is_name_taken(name, scan_input)

    def _notify_listener(self, item: Event | Gap | FileResult) -> None:
        if self._report:
            self._report.is_outdated = True
        if isinstance(item, FileResult) and item.frames and self._config.clock_range.is_bounded and not item.clock:
            _logger.warning("%s has no wall-clock time, so all its events are kept. See --clock.", item.path)
        if listener := self._listeners[type(item)]:
            listener(item)
