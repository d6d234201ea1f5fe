"""Scoring tracks against labelled boxes: MOTA, IDF1 and HOTA."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from unstill.core.atomic_files import PathLike
from unstill.core.errors import InputError, UsageError
from unstill.evaluation.track_labels import (
    SEQUENCE_LABELS,
    TRACK_FILE_SUFFIXES,
    GroundTruth,
    read_ground_truth,
    read_sequence_fps,
    read_track_file,
)
from unstill.evaluation.track_metrics import TrackScores, compute_track_scores, match_boxes
from unstill.events.settings import ScanSettings
from unstill.jobs.track import track
from unstill.models.registry import create_from_spec
from unstill.pipeline.frame_loop import Progress
from unstill.pipeline.time_range import FULL_RANGE, TimeRange
from unstill.tracking.tracks import Tracks

_TRACK_SETTINGS = ("min_area", "min_length", "exclude")  # the scan settings that `track` also accepts


@dataclass(frozen=True)
class TrackEvaluation:
    """The scores of each model, or of a file of tracks, by name. `problems` lists any damage to the video."""

    scores: dict[str, TrackScores]
    problems: list[str]
    notes: list[str]

    def to_table(self) -> tuple[list[dict[str, Any]], list[str]]:
        """Return the rows and the column names."""
        rows = [{"model": name} | asdict(scores) for name, scores in self.scores.items()]
        return rows, ["model", *(field.name for field in fields(TrackScores))]


def evaluate_tracks(
    path: PathLike,
    labels: PathLike | None = None,
    models: Mapping[str, Any] | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    time_range: TimeRange = FULL_RANGE,
    fps: float | None = None,
    progress: Progress | None = None,
) -> TrackEvaluation:
    """Score a file of tracks; or track a video or a MOTChallenge sequence with each model, and score that."""
    path, settings = Path(path), settings or {}
    if labels is None and not path.is_dir():
        raise UsageError(f"{path} holds tracks. Give the ground truth with --labels.")
    ScanSettings.from_names(settings)
    track_settings = {
        name: settings[name]
        for name in settings
        if name in _TRACK_SETTINGS and path.suffix.lower() not in TRACK_FILE_SUFFIXES
    }
    unused = ", ".join(name for name in settings if name not in track_settings)
    notes = [f"Not used, since tracks are scored and not events: {unused}."] * bool(unused)
    truth = _load_ground_truth(path / SEQUENCE_LABELS if labels is None else labels)
    if path.suffix.lower() in TRACK_FILE_SUFFIXES:
        if models or time_range:
            option = "model" if models else "start or end"
            raise UsageError(f"{path} holds finished tracks, so no {option} can be applied. Give the video instead.")
        return TrackEvaluation({path.name: score_tracks(path, truth)}, [], notes)
    source = next((path / name for name in ("img1", "input", "input.mp4") if (path / name).exists()), path)
    fps = fps or read_sequence_fps(path)
    frame_range, frames = time_range.read_frame_indices(source, fps), truth.tracks.rows["frame"]
    if not (truth := truth.select_rows((frames >= frame_range.start) & (frames < frame_range.stop))).is_scored.any():
        raise UsageError(f"No box is labelled {time_range}.")
    scores, problems = {}, []
    for name, model in (models or {create_from_spec().name: None}).items():
        result = track(
            source,
            model=model,
            start=time_range.start,
            end=time_range.end,
            fps=fps,
            progress=progress,
            **track_settings,
        )
        if (last_frame := truth.tracks.rows["frame"][truth.is_scored].max()) > (
            frame_count := frame_range.start + result.frames
        ) and not result.problems:
            raise InputError(f"The labels reach frame {last_frame}, but {result.source} has only {frame_count} frames.")
        scores[name], problems = score_tracks(result.tracks, truth), result.problems
    return TrackEvaluation(scores, problems, notes)


def score_tracks(tracks: Tracks | PathLike, labels: GroundTruth | Tracks | PathLike) -> TrackScores:
    """Score `tracks` as TrackEval does. Each argument may be `Tracks`, a CSV table, MOTChallenge text or CVML XML."""
    truth = _load_ground_truth(labels)
    result = tracks if isinstance(tracks, Tracks) else read_track_file(Path(tracks))
    _check_unique_ids(result, tracks)
    if truth.is_distractor.any():
        true_rows, result_rows = match_boxes(truth.tracks, result)
        result = Tracks(np.delete(result.rows, result_rows[truth.is_distractor[true_rows]]))
    return compute_track_scores(Tracks(truth.tracks.rows[truth.is_scored]), result)


def _load_ground_truth(labels: GroundTruth | Tracks | PathLike) -> GroundTruth:
    if isinstance(labels, GroundTruth):
        return labels
    truth = GroundTruth.from_tracks(labels) if isinstance(labels, Tracks) else read_ground_truth(Path(labels))
    if not truth.is_scored.any():
        raise InputError(f"There are no boxes to score against in {labels}.")
    _check_unique_ids(truth.select_rows(truth.is_scored).tracks, labels)
    return truth


def _check_unique_ids(tracks: Tracks, source: object) -> None:
    order = np.lexsort((tracks.ids, tracks.rows["frame"]))
    frames, ids = tracks.rows["frame"][order], tracks.ids[order]
    for index in np.flatnonzero((np.diff(frames) == 0) & (np.diff(ids) == 0))[:1]:
        raise InputError(
            f"{source} has more than one box for id {ids[index]} in frame {frames[index]}, counting from 0."
        )
