"""The files that `track` and `measure` write."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unstill.analytics.measurements import Measurements
from unstill.analytics.options import MeasurementOptions
from unstill.core.atomic_files import PathLike, is_stdout, open_text_output, validate_output_path, write_file_atomically
from unstill.core.errors import UsageError
from unstill.core.output_guard import check_outputs
from unstill.pipeline.frame_loop import FrameLoop, Progress
from unstill.report import measurement_tables as tables
from unstill.report.tables import write_csv
from unstill.tracking import track_io
from unstill.tracking.zones import ZoneMap
from unstill.video.reader import Video
from unstill.video.writer import has_video_suffix, open_writer
lazy from unstill.report.overlay import Overlay
lazy from unstill.report.plots import Scene, plot_heatmap, plot_paths
lazy from unstill.report.track_page import write_track_page

_IMAGE_SUFFIXES, _PAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf"), (".html", ".htm")
_REQUIRED_SUFFIXES = {"plot": _IMAGE_SUFFIXES, "heatmap": _IMAGE_SUFFIXES, "report": _PAGE_SUFFIXES}
_NON_CSV_SUFFIXES = (".json", ".jsonl", ".xml", ".xlsx", ".xls", ".ods", ".parquet")


class OutputPaths(NamedTuple):
    """The output parameters of `track` and `measure`."""

    output: PathLike | None
    report: PathLike | None
    summary: PathLike | None
    counts: PathLike | None
    crossings: PathLike | None
    visits: PathLike | None
    bouts: PathLike | None
    plot: PathLike | None
    heatmap: PathLike | None
    overlay: PathLike | None
    mot: PathLike | None


@dataclass(frozen=True)
class TrackOutputs:
    """The temporary paths of the requested outputs, by parameter name, and the inputs that they draw on."""

    paths: dict[str, Path]
    video: Video
    zone_map: ZoneMap
    options: MeasurementOptions

    @property
    def needs_background(self) -> bool:
        return not self.paths.keys().isdisjoint(_REQUIRED_SUFFIXES)

    def write_results(
        self, result: Measurements, background: np.ndarray | None, warnings: list[str], progress: Progress | None
    ) -> None:
        """Write every output.

        `background` may be None unless `needs_background`; `warnings` head the report.
        """
        self._write_tables(result)
        if background is not None:
            self._write_figures(result, background, warnings)
        if path := self.paths.get("overlay"):
            self._write_overlay(path, result, progress)

    def _write_tables(self, result: Measurements) -> None:
        if path := self.paths.get("output"):
            columns = result.compute_extra_columns()
            if result.labels:
                labels, indices = np.unique(columns["label"], return_inverse=True)
                columns["label"] = np.array([_format_csv_cell(label) for label in labels.tolist()])[indices]
            track_io.write_csv(result.tracks, path, columns)
        if path := self.paths.get("mot"):
            track_io.write_mot(result.tracks, path)
        tabulators = {
            "summary": tables.tabulate_tracks,
            "counts": partial(tables.tabulate_counts, by_interval=bool(self.options.interval)),
            "crossings": tables.tabulate_crossings,
            "visits": tables.tabulate_visits,
            "bouts": tables.tabulate_bouts,
        }
        for name in tabulators.keys() & self.paths.keys():
            table = tabulators[name](result)  # type: ignore[operator]
            with open_text_output(self.paths[name]) as file:
                write_csv(table.rows, table.keys, file)

    def _write_figures(self, result: Measurements, background: np.ndarray, warnings: list[str]) -> None:
        scene = Scene(background, float(self.video.pixel_aspect), self.zone_map, self.options.lines)
        if path := self.paths.get("plot"):
            plot_paths(path, result, scene)
        if path := self.paths.get("heatmap"):
            plot_heatmap(path, result, scene)
        if path := self.paths.get("report"):
            name = self.video.name if self.video.source.is_live else Path(self.video.name).name
            write_track_page(path, result, self.options, scene, name, warnings)

    def _write_overlay(self, path: Path, result: Measurements, progress: Progress | None) -> None:
        video = self.video
        overlay = Overlay(result.tracks, self.zone_map, self.options.lines, result.crossings, result.labels)
        with open_writer(path, like=video, sound=True) as writer, FrameLoop(video, progress=progress) as loop:
            for frame in takewhile(lambda frame: frame.time < result.span[1] - 1e-6, loop):
                writer.write(overlay.draw_frame(frame), frame.time, frame.index)


@contextmanager
def open_track_outputs(
    requested: OutputPaths,
    video: Video,
    zone_map: ZoneMap,
    options: MeasurementOptions,
    overwrite: bool,
) -> Iterator[TrackOutputs]:
    """Validate the `requested` paths before any work. The files appear only if the block succeeds."""
    paths = {name: validate_output_path(path) for name, path in requested._asdict().items() if path is not None}
    names_by_path: dict[Path, str] = {}
    for name, path in paths.items():
        _check_suffix(name, path)
        if (other := names_by_path.setdefault(path.resolve(), name)) != name:
            raise UsageError(f"{path} is given for both {other} and {name}. Give each its own file.")
    if "overlay" in paths and video.source.is_live:
        raise UsageError(f"An overlay reads the input twice, which {video.name} does not allow. Save it to a file.")
    check_outputs(paths.values(), overwrite=overwrite, inputs=zone_map.files)
    with ExitStack() as stack:
        temporary_paths = {name: stack.enter_context(write_file_atomically(path)) for name, path in paths.items()}
        yield TrackOutputs(temporary_paths, video, zone_map, options)


def _format_csv_cell(text: str) -> str:
    write_csv([], [text], buffer := io.StringIO())
    return buffer.getvalue().removesuffix("\n")


def _check_suffix(name: str, path: Path) -> None:
    suffix = path.suffix.lower()
    if name == "overlay":
        if not has_video_suffix(path):
            raise UsageError(f"The overlay must be a video, such as tracks.mp4, not {path}.")
    elif name in _REQUIRED_SUFFIXES:
        if suffix not in _REQUIRED_SUFFIXES[name] and not (name == "report" and is_stdout(path)):
            raise UsageError(f"The {name} must end in {', '.join(_REQUIRED_SUFFIXES[name])}, unlike {path}.")
    elif has_video_suffix(path) or suffix in _IMAGE_SUFFIXES + _PAGE_SUFFIXES:
        raise UsageError(f"{path} would hold CSV. Use --overlay for a video, --plot for an image, --report for a page.")
    elif suffix in _NON_CSV_SUFFIXES:
        raise UsageError(f"{path} would hold CSV. Name it .csv, or for JSON use --format json.")
