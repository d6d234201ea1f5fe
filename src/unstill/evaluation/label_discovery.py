"""Validation of the arguments of `evaluate` and `tune`, and discovery of their mask or event labels."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unstill.core.atomic_files import PathLike, is_stdout
from unstill.core.errors import InputError, UsageError
from unstill.core.output_guard import check_output
from unstill.core.redaction import redact_url
from unstill.evaluation.events.labels import EventLabels, find_event_table, read_event_labels
from unstill.evaluation.masks.datasets import MaskLabels, find_videos
from unstill.evaluation.track_labels import TRACK_FILE_SUFFIXES
from unstill.events.settings import ScanSettings
from unstill.pipeline.time_range import FULL_RANGE, TimeRange
from unstill.video.sources import is_url


def check_input(path: PathLike, labels: PathLike | None, fps: float | None) -> None:
    """Raise unless `path` and `labels` exist on disk and `fps` is in range."""
    if fps is not None and not (isinstance(fps, int | float) and 0 < fps < 10_000):
        raise UsageError(f"fps must be a number above 0 and below 10000, not {fps!r}.")
    for argument in [path] if labels is None else [path, labels]:
        if not isinstance(argument, str | os.PathLike):
            raise UsageError(f"path and labels must each be one path, not a {type(argument).__name__}.")
        if is_url(argument):
            raise UsageError(f"path and labels must be on disk, not the URL {redact_url(argument)}.")
        if not Path(argument).exists():
            raise InputError(f"{argument} does not exist.")


def is_unlabelled_video(path: Path, labels: PathLike | None) -> bool:
    """Return whether `path` is a video file with neither `labels` nor a groundtruth directory beside it."""
    if labels is not None or not path.is_file() or path.suffix.lower() in TRACK_FILE_SUFFIXES:
        return False
    return not any(path.parent.glob("groundtruth", case_sensitive=False))


def find_labels(
    path: PathLike,
    labels: PathLike | None,
    settings: Mapping[str, Any],
    time_range: TimeRange = FULL_RANGE,
    fps: float | None = None,
) -> MaskLabels | EventLabels:
    """Find the event table or the masks for `path`. `settings` are scan settings, which only events use."""
    source, labels_path = Path(path), None if labels is None else Path(labels)
    if table := find_event_table(source, labels_path):
        return read_event_labels(source, table)
    if labels_path and not labels_path.is_dir():
        raise UsageError(f"Labels are a directory of masks or a CSV file of event times, and {labels_path} is neither.")
    mask_labels = MaskLabels(find_videos(source, labels_path))
    for video in mask_labels.videos:
        video.fps = fps or video.fps
    if time_range:
        mask_labels.clip_to_range(time_range)
    if settings:
        ScanSettings.from_names(settings)
        mask_labels.general_notes.append(f"Not used, since masks are scored and not events: {', '.join(settings)}.")
    return mask_labels


def check_report_path(
    output: Path, suffixes: tuple[str, ...], dataset: MaskLabels | EventLabels, overwrite: bool
) -> None:
    """Validate `output` before any video is read."""
    if not is_stdout(output) and (output.is_dir() or output.suffix.lower() not in suffixes):
        raise UsageError(f"The output must be a file named NAME{suffixes[0]}, not {output}.")
    check_output(output, overwrite=overwrite, inputs=dataset.list_files() if output.exists() else ())
