"""Checks that refuse, before any work, a scan that could not succeed."""

import math
from pathlib import Path

from unstill.core.atomic_files import is_stdout
from unstill.core.errors import InputError, UsageError
from unstill.core.output_guard import check_output_directory
from unstill.jobs.scan.config import ScanConfig
from unstill.jobs.scan.inputs import Inputs, ScanInput
from unstill.jobs.scan.plan import VideoInfo
from unstill.jobs.scan.start_time import PathTimeParser
from unstill.jobs.scan.state_file import EVENTS_DIRECTORY
from unstill.tracking.zones import ZoneMap
from unstill.video.writer import has_video_suffix


def check_options(config: ScanConfig, directory: Path | None, *, boxes: bool, one_video: bool) -> None:
    if config.join and (config.start or config.end < math.inf):
        raise UsageError("start and end apply to each file, so they cannot be used with joined files.")
    if (boxes or one_video) and not (config.output and config.output.clips):
        option = "--boxes" if boxes else "--one-video"
        raise UsageError(f"{option} needs clips. Give an output directory, without --no-clips.")
    if directory and has_video_suffix(directory) and not directory.is_dir():
        raise UsageError(f"The output is a directory, not a video such as {directory}. Use -o DIRECTORY --one-video.")


def check_edl_path(path: Path) -> None:
    if path.suffix.lower() != ".edl" and not (is_stdout(path) or path.is_char_device() or path.is_fifo()):
        raise UsageError(f"edl must be a file named NAME.edl, not {path}.")


def check_inputs(
    inputs: Inputs, config: ScanConfig, time_parser: PathTimeParser, sorted_directories: list[Path]
) -> None:
    stored = [scan_input for scan_input in inputs.stored if scan_input.source]
    if sorted_directories and inputs.live:
        raise UsageError(f"sort needs files, but {inputs.live[0].path} is a stream.")
    clip_directories = [config.output.directory / EVENTS_DIRECTORY] if config.output else []
    for directory in [*clip_directories, *map(check_output_directory, sorted_directories)]:
        if directory.exists():
            _check_holds_no_input(directory, stored)
    if time_parser.pattern and stored and not any(time_parser.parse_path(item.absolute_path) for item in stored):
        raise UsageError(f"The clock pattern {time_parser.pattern!r} matches no input, such as {stored[0].path}.")
    if config.settings.zones or config.settings.exclude:
        _check_zones_fit_any_input(stored, config)


def _check_holds_no_input(directory: Path, inputs: list[ScanInput]) -> None:
    real_directory = directory.resolve()
    for scan_input in inputs:
        if scan_input.absolute_path.resolve().is_relative_to(real_directory):
            raise UsageError(f"The output {directory} holds the input {scan_input.path}. Choose another directory.")


def _check_zones_fit_any_input(inputs: list[ScanInput], config: ScanConfig) -> None:
    errors_by_size: dict[tuple[int, int], UsageError] = {}
    for source in filter(None, (scan_input.source for scan_input in inputs)):
        try:
            width, height = size = VideoInfo.from_source(source, config.fps).size
        except InputError:
            continue
        if size not in errors_by_size:
            try:
                ZoneMap(config.settings.zones, config.settings.exclude, width=width, height=height)
                return
            except UsageError as error:
                errors_by_size[size] = error
    if errors_by_size:
        raise next(iter(errors_by_size.values()))
