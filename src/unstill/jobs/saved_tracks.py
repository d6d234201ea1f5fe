"""Loading finished tracks, and pairing them with their video, for `measure` and `activities`."""

import math
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from unstill.core.csv_reader import has_columns, read_csv_table
from unstill.core.errors import InputError, UsageError
from unstill.core.output_guard import register_inputs
from unstill.core.redaction import get_logger
from unstill.core.timecode import format_time
from unstill.jobs.scan.inputs import VIDEO_SUFFIXES
from unstill.pipeline.time_range import TimeRange
from unstill.tracking.track_io import create_tracks, read_tracks
from unstill.tracking.tracks import Tracks
from unstill.video.sources import is_url
lazy from unstill.models.plates.estimate import estimate_background
lazy from unstill.pipeline.seeding import sample_frames
lazy from unstill.video.reader import Video

_DURATION_TOLERANCE = 1.0  # seconds: containers round their declared duration
_MAX_UNCOVERED_FRACTION = 0.25
_LABEL_COLUMNS = {"id": ["track", "track id", "tracker id"], "label": []}

_logger = get_logger(__name__)


def load_tracks(source: Any, time_range: TimeRange) -> Tracks:
    """Return the rows in `time_range` of a CSV file, `Tracks`, a result with `tracks`, or a DataFrame."""
    if isinstance(source, str | os.PathLike):
        if is_url(source) or Path(source).suffix.lower() in VIDEO_SUFFIXES:
            raise UsageError(f"{source} is not a file of tracks. Make one with: unstill track VIDEO -o tracks.csv")
        register_inputs(source)
        tracks = read_tracks(source)
    else:
        table = getattr(source, "tracks", source)
        tracks = create_tracks(table.rows if isinstance(table, Tracks) else table)
    times = tracks.rows["time"]
    return Tracks(tracks.rows[(times >= time_range.start) & (times < time_range.stop)]) if time_range else tracks


def load_labels(source: Any) -> dict[int, str]:
    """Return each track's first non-empty label, or "unknown". The result is empty if `source` has no labels."""
    if isinstance(source, str | os.PathLike):
        if not has_columns(source, _LABEL_COLUMNS):
            return {}
        table = read_csv_table(source, _LABEL_COLUMNS)
        rows = zip(table.parse_numbers("id").tolist(), table.get_texts("label"), strict=True)
    elif "label" in getattr(source, "columns", ()):
        rows = zip(source["id"], source["label"], strict=True)
    else:
        return dict(getattr(source, "labels", {}))
    labels: dict[int, str] = {}
    for id, label in rows:
        if labels.get(int(id), "unknown") == "unknown":
            labels[int(id)] = label if isinstance(label, str) and label else "unknown"
    return labels


def check_video_matches(video: Video, tracks: Tracks) -> list[str]:
    """Raise if `tracks` extend beyond the frame or the end of `video`. Log and return warnings of other mismatches."""
    if video.source.is_live:
        raise UsageError(f"The video must be a file or a directory of images, unlike {video.name}.")
    if not len(tracks):
        return []
    right, bottom = np.quantile(tracks.centres, 0.98, axis=0)
    if right > video.width or bottom > video.height:
        raise UsageError(
            f"The tracks reach {right:.0f},{bottom:.0f}, but {video.name} is {video.width}x{video.height}. "
            "Give the video that was tracked."
        )
    last_time = float(tracks.rows["time"].max())
    if not video.duration or last_time > video.duration:  # the declared duration may be missing or too short
        with Video(video.source, start=max(last_time - _DURATION_TOLERANCE, 0), fps=video.fps) as tail:
            if next(iter(tail), None) is None:
                ending = f"ends at {format_time(video.duration)}" if video.duration else "ends earlier"
                raise UsageError(
                    f"The tracks reach {format_time(last_time)}, but {video.name} {ending}. "
                    "Give the video that was tracked."
                )
    warnings = list(_find_timing_mismatches(video, tracks))
    for warning in warnings:
        _logger.warning("%s", warning)
    return warnings


def _find_timing_mismatches(video: Video, tracks: Tracks) -> Iterator[str]:
    times, frames = np.unique(tracks.rows["time"]), tracks.rows["frame"]
    end = min(video.duration or times[-1], video.end or math.inf)
    # A stretch without tracks at either end is normal if it is short, or comparable to the pauses between tracks.
    max_margin = max(_MAX_UNCOVERED_FRACTION * (end - video.start), 3 * np.diff(times).max(initial=0))
    if max(times[0] - video.start, end - times[-1]) > max_margin + _DURATION_TOLERANCE:
        yield (
            f"The tracks cover only {format_time(max(times[0], 0))} to {format_time(max(times[-1], 0))} "
            f"of {video.name}, which is {format_time(video.duration or end)} long. "
            "Check that it is the video that was tracked; if only a part was, give --start and --end."
        )
    if np.ptp(times) > 1 and not math.isclose(fps := np.ptp(frames) / np.ptp(times), video.fps, rel_tol=0.1):
        yield f"The tracks have {fps:.3g} frames a second, but {video.name} has {video.fps:.3g}."


def estimate_scene_background(video: Video) -> np.ndarray:
    if not (samples := sample_frames(video) or list(islice(video, 1))):
        raise InputError(f"{video.name} has no frames from {video.start:g} s on. Give the video that was tracked.")
    return estimate_background(samples)
