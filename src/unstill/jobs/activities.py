"""`activities`: cluster a table of tracks into classes of movement, and score the anomalies."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from unstill.analytics.activities.learning import MIN_TRACK_COUNT, Activities, learn_activities
from unstill.analytics.activities.observations import Observations, sample_observations
from unstill.core.atomic_files import PathLike, is_stdout, open_text_output
from unstill.core.errors import InputError, UsageError
from unstill.core.output_guard import check_output, protect_inputs
from unstill.core.redaction import get_logger
from unstill.jobs.saved_tracks import check_video_matches, estimate_scene_background, load_tracks
from unstill.masks.values import FOREGROUND
from unstill.models.base import Model
from unstill.models.registry import create_from_spec
from unstill.pipeline.frame_loop import FrameLoop, Progress
from unstill.pipeline.time_range import TimeRange
from unstill.report.tables import write_csv
from unstill.tracking.tracks import Tracks
lazy from unstill.pipeline.offline_tracking import TrackingOptions, create_detection_stage
lazy from unstill.report.activities import write_activities_page
lazy from unstill.video.reader import Video

_SILHOUETTE_SIDE = 16
_RELIABLE_TRACK_COUNT = 50

_logger = get_logger(__name__)


@protect_inputs()
def activities(
    tracks: Any,
    output: PathLike | None = None,
    *,
    video: PathLike | None = None,
    silhouettes: bool = False,
    model: str | Model | None = None,
    start: float | str | None = None,
    end: float | str | None = None,
    fps: float | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Activities:
    """Cluster tracks without labels, and score how unusual each is.

    Parameters
    ----------
    tracks : path, Tracks, TrackResult or DataFrame
        With the columns frame, time, id, x, y, width and height. Tracks of a single frame are skipped.
    output : path, optional
        An HTML page, or a CSV file with a row a track.
    video : path, optional
        The video that was tracked. The page draws on its background.
    silhouettes : bool
        Also compare the objects' outlines, which `model` finds in `video`.
    start, end : time, optional
        Use only the rows of this span.
    fps : float, optional
        The frame rate of a `video` without timestamps.
    overwrite : bool
        Allow an output to replace a file that unstill did not write. Inputs are never replaced.

    References
    ----------
    C. Stauffer and W. E. L. Grimson, "Learning patterns of activity using real-time tracking", PAMI 2000.
    """
    if silhouettes and video is None:
        raise UsageError("Silhouettes come from the video. Give it with --video.")
    is_file, time_range = isinstance(tracks, str | os.PathLike), TimeRange.parse(start, end)
    segmenter = create_from_spec(model) if silhouettes or model is not None else None
    if output is not None:
        if not is_stdout(output) and Path(output).suffix.lower() not in (".html", ".htm", ".csv"):
            raise UsageError(f"The output must end in .html or .csv, unlike {output}.")
        check_output(output, overwrite=overwrite, inputs=[tracks] if is_file else [])
    table = load_tracks(tracks, time_range)
    observations = sample_observations(table)
    warnings = _check_track_count(len(observations.ids), str(tracks) if is_file else "The table", time_range)
    background, shapes, pixel_aspect = None, None, 1.0
    if video is not None:
        with Video(video, start=start, end=end, fps=fps) as reader:
            warnings += check_video_matches(reader, table)
            background, pixel_aspect = estimate_scene_background(reader), float(reader.pixel_aspect)
            if silhouettes and segmenter:
                shapes = _extract_silhouettes(reader, segmenter, table, observations, progress)
    result = learn_activities(observations, shapes)
    if output is not None and (is_stdout(output) or Path(output).suffix.lower() == ".csv"):
        with open_text_output(output) as file:
            write_csv(result.to_records(), result.rows.dtype.names or (), file)
    elif output is not None:
        write_activities_page(output, result, background, pixel_aspect, Path(tracks).name if is_file else "", warnings)
    return result


def _check_track_count(count: int, name: str, time_range: TimeRange) -> list[str]:
    """Raise if `count` is too low to cluster. Log and return a warning if it is too low for reliable results."""
    summary = f"{count} track{'s' * (count != 1)} of more than one frame" + f" {time_range}" * bool(time_range)
    if count < MIN_TRACK_COUNT:
        raise InputError(f"{name} has {summary}, which is too few to find classes. The minimum is {MIN_TRACK_COUNT}.")
    if count >= _RELIABLE_TRACK_COUNT:
        return []
    warning = f"There are only {summary}. Classes and scores are unreliable with fewer than {_RELIABLE_TRACK_COUNT}."
    _logger.warning("%s", warning)
    return [warning]


def _extract_silhouettes(
    video: Video, model: Model, tracks: Tracks, observations: Observations, progress: Progress | None
) -> np.ndarray:
    """Return the mask inside each observation's box, padded to a square and resized, as (N, samples, pixels)."""
    rows = observations.rows.ravel()
    frames = tracks.rows["frame"][rows]
    order, boxes = np.argsort(frames, kind="stable"), tracks.xyxy[rows]
    shapes, frames, start = np.zeros((len(rows), _SILHOUETTE_SIDE**2), np.float16), frames[order], 0
    frame_count = 0
    stage = create_detection_stage(video, TrackingOptions(model=model))
    for frame in FrameLoop(video, progress=progress):
        mask = stage.compute_mask(frame)
        stop, frame_count = frames.searchsorted(frame.index, "right"), frame.index + 1
        for sample in order[start:stop]:
            left, top, right, bottom = np.rint(boxes[sample] * mask.shape[1] / frame.width).astype(int).clip(0)
            shapes[sample] = _normalise_silhouette(mask[top:bottom, left:right] == FOREGROUND).ravel()
        if (start := stop) == len(frames):
            return shapes.reshape(*observations.rows.shape, -1)
    raise InputError(f"The tracks reach frame {frames[-1]}, but {video.name} has only {frame_count} frames.")


def _normalise_silhouette(shape: np.ndarray) -> np.ndarray:
    side = max(*shape.shape, 1)
    square = np.pad(shape, [((side - length) // 2, (side - length + 1) // 2) for length in shape.shape])
    return np.asarray(Image.fromarray(square.astype(np.float32)).resize((_SILHOUETTE_SIDE,) * 2, Image.Resampling.BOX))
