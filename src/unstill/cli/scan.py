"""`unstill scan`. An option that is not given stays None, so that the library's default applies."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from unstill.cli import console
from unstill.cli.dvr_scan import create_alias, parse_regions
from unstill.cli.options import FLAG, TIME, ZONES, End, Format, Fps, Model, Overwrite, Start
from unstill.core.atomic_files import is_stdout
from unstill.core.errors import UsageError
lazy from unstill.cli.scan_output import ResultPrinter, print_summary
lazy from unstill.jobs.scan import run
lazy from unstill.pipeline.precompile import precompile_stages
lazy from unstill.video.sources import is_url

_INPUT, _EVENTS, _OUTPUT = (Group(name, sort_key=index) for index, name in enumerate(["Input", "Events", "Output"]))
_MULTIPLE = Parameter(consume_multiple=True)


@Parameter(name="*", group=_INPUT)
@dataclass(frozen=True, kw_only=True)
class SourceFlags:
    """
    Parameters
    ----------
    duration
        Stop this long after the start.
    join
        Treat consecutive files as one recording.
    clock
        How file names give the wall-clock time, such as "%d-%m-%Y_%H%M%S". Year-first names need no pattern.
    since
        Keep events from this wall-clock time: 2024-05-01, "2024-05-01 21:30", or 21:30 for every day.
    until
        Keep events up to this wall-clock time. A date alone includes that day.
    reconnect
        For how long to retry a lost stream. By default 5 minutes, or for as long as another stream runs.
    cluster
        The address of a Dask scheduler whose workers scan the files.
    """

    input: Annotated[list[str] | None, _MULTIPLE, create_alias("input"), Parameter(show=False)] = None
    start: Annotated[Start, create_alias("start")] = None
    end: Annotated[End, create_alias("end")] = None
    duration: Annotated[float | None, TIME, create_alias("duration")] = None
    fps: Fps = None
    join: Annotated[bool, FLAG] = False
    clock: str | None = None
    since: Annotated[str | None, Parameter(metavar="CLOCK")] = None
    until: Annotated[str | None, Parameter(metavar="CLOCK")] = None
    reconnect: Annotated[float | None, TIME] = None
    cluster: str | None = None


@Parameter(name="*", group=_EVENTS)
@dataclass(frozen=True, kw_only=True)
class EventFlags:
    """
    Parameters
    ----------
    min_area
        The smallest object, in source pixels. By default 100 in 1080p, and 36 in small frames. 4 finds a 3x3 dot.
    min_length
        Ignore motion that does not last this long. By default 0.1 s.
    merge
        A pause of up to this long does not end an event. By default 2 s.
    max_pause
        An object that stops in view and moves on within this time makes one event. By default 60 s.
    max_length
        Split events that are longer. For live input, 2 minutes by default.
    zone
        Count motion only here: "NAME=X,Y X,Y X,Y ...", or "NAME=FILE" for a mask image or a DVR-Scan region file.
        Two points make a rectangle. Add ":min_area=N" for its own smallest object. May be repeated.
    add_region
        A zone as DVR-Scan takes it: X Y X Y X Y ...
    exclude
        Ignore a region of the frame, given as a zone is.
    rate
        Analyse at most this many frames a second. By default 10.
    fast
        Analyse at most 5 frames a second. Motion shorter than a second may be missed.
    hwaccel
        Decode on a GPU: auto, or a device type such as cuda or videotoolbox. Less damage is then detected.
    detect
        Label each moving object as person, vehicle, animal or unknown. Needs the "detect" extra.
    detector
        The Hugging Face hub name or the directory of an object-detection model. Implies --detect.
    classes
        Keep only events with these labels, such as person,animal. Implies --detect.
    keep_unknown
        With --classes, also keep events with an object of unknown class. On by default.
    """

    min_area: float | None = None
    min_length: Annotated[float | None, TIME, create_alias("min_length")] = None
    merge: Annotated[float | None, TIME] = None
    max_pause: Annotated[float | None, TIME] = None
    max_length: Annotated[float | None, TIME, create_alias("max_length")] = None
    zone: Annotated[list[str] | None, ZONES, create_alias("zone", "--zones")] = None
    add_region: Annotated[
        list[str] | None, _MULTIPLE, create_alias("add_region"), Parameter(converter=parse_regions, metavar="X Y...")
    ] = None
    exclude: Annotated[list[str] | None, ZONES] = None
    rate: float | None = None
    fast: Annotated[bool, FLAG] = False
    hwaccel: str | None = None
    model: Model = None
    detect: Annotated[bool, FLAG] = False
    detector: str | None = None
    classes: Annotated[list[str] | None, Parameter(metavar="LABELS")] = None
    keep_unknown: bool | None = None


@Parameter(name="*", group=_OUTPUT)
@dataclass(frozen=True, kw_only=True)
class OutputFlags:
    """
    Parameters
    ----------
    output
        A directory for index.html, clips and thumbnails. A rerun into it resumes, and loses no clip.
    before
        Padding at the start of each clip. By default 1.5 s.
    after
        Padding at the end of each clip. By default 2 s.
    boxes
        Draw boxes in the clips, which must then be re-encoded.
    one_video
        Also join all clips in one video.
    no_clips
        Write only the page and its thumbnails.
    edl
        Write the padded events as an edit decision list for a video editor: FILE.edl, or - for stdout.
    sort
        Link or copy each file into the subdirectory occupied, uncertain or empty of this directory.
    """

    output: Annotated[Path | None, create_alias("output", "-o")] = None
    before: Annotated[float | None, TIME, create_alias("before")] = None
    after: Annotated[float | None, TIME, create_alias("after")] = None
    boxes: Annotated[bool, FLAG, create_alias("boxes")] = False
    one_video: Annotated[bool, FLAG] = False
    no_clips: Annotated[bool, FLAG, create_alias("no_clips")] = False
    edl: Path | None = None
    sort: Annotated[Path | None, Parameter(metavar="DIR")] = None
    overwrite: Overwrite = False
    format: Format | None = None


def scan(
    *inputs: Annotated[str, Parameter(name="INPUT", group=_INPUT)],
    source_flags: SourceFlags = SourceFlags(),
    event_flags: EventFlags = EventFlags(),
    output_flags: OutputFlags = OutputFlags(),
) -> int:
    """Find the moments when something moves. With -o, also write clips and a page that shows them.

    Parameters
    ----------
    inputs
        Videos, directories (searched recursively), globs, URLs, or - for stdin.
    """
    sources = [*inputs, *(source_flags.input or ())]
    is_live = any(source == "-" or is_url(source) for source in sources)
    output_format = output_flags.format or ("jsonl" if is_live else "table")
    printer = ResultPrinter(None if is_stdout(output_flags.edl) else output_format)
    options = _convert_flags(vars(source_flags) | vars(event_flags) | vars(output_flags))
    options |= dict.fromkeys(("on_event", "on_gap", "on_file"), printer.print_item)
    with precompile_stages(options.get("model"), tracking=True), console.show_progress("Scanning") as update:
        result = run.scan(sources, progress=update, **options)
    printer.print_result(result)
    return print_summary(result, output_flags.output, output_flags.sort)


def _convert_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the keyword arguments of `unstill.scan`."""
    options = {name: value for name, value in flags.items() if value is not None and name not in ("input", "format")}
    if "duration" in options:
        if "end" in options:
            raise UsageError("Give --end or --duration, not both.")
        options["end"] = options.get("start", 0) + options.pop("duration")
    options["zones"] = [*options.pop("zone", ()), *options.pop("add_region", ())]
    options["clips"] = not options.pop("no_clips")
    return options
