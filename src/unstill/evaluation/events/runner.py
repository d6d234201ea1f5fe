"""Scoring the scans of labelled clips, and the HTML page of the results."""

from dataclasses import dataclass
from typing import Any

from unstill.core.atomic_files import PathLike
from unstill.core.errors import UsageError
from unstill.core.timecode import format_time
from unstill.evaluation.events.labels import EventLabels, LabelledClip
from unstill.evaluation.events.metrics import EventScores, Interval, match_intervals, score_events
from unstill.events.records import FileResult
from unstill.jobs.scan.run import scan
from unstill.models.base import Model
from unstill.pipeline.frame_loop import Progress
from unstill.pipeline.time_range import TimeRange
lazy from unstill.report.page import write_page


@dataclass(frozen=True)
class ClipScores:
    """The events of one clip, as (start, end) in seconds, and their scores, which count from `start`."""

    scores: EventScores
    labelled: list[Interval]
    detected: list[Interval]
    start: float

    @property
    def missed(self) -> list[Interval]:
        return _select_unmatched(self.labelled, self.detected)

    @property
    def false_alarms(self) -> list[Interval]:
        return _select_unmatched(self.detected, self.labelled)

    def to_dict(self) -> dict[str, Any]:
        return self.scores.to_dict() | {"missed_at": self.missed, "false_alarms_at": self.false_alarms}


@dataclass(frozen=True)
class ModelEvents:
    """One model's results, by clip name."""

    model: str
    clips: dict[str, ClipScores]

    @property
    def overall(self) -> EventScores:
        return EventScores.from_sum(clip.scores for clip in self.clips.values())


@dataclass(frozen=True)
class EventEvaluation:
    """The results of all models, in the order given, and `notes` on how the labels were understood."""

    models: list[ModelEvents]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the document that `unstill evaluate --format json` prints."""
        models = [
            {
                "model": result.model,
                "overall": result.overall.to_dict(),
                "clips": {name: clip.to_dict() for name, clip in result.clips.items()},
            }
            for result in self.models
        ]
        return {"models": models, "notes": self.notes}


def score_scans(
    labels: EventLabels,
    models: dict[str, Model],
    settings: dict[str, Any],
    time_range: TimeRange,
    *,
    fps: float | None,
    progress: Progress,
) -> EventEvaluation:
    """Run `scan` with each model and score its events."""
    paths, results = [clip.path for clip in labels.clips], []
    for model_index, (name, model) in enumerate(models.items()):

        def report_progress(done: float, total: float | None, finished_model_count: int = model_index) -> None:
            progress(finished_model_count + done / (total or 1), len(models))

        files = scan(
            paths,
            model=model,
            start=time_range.start,
            end=time_range.end,
            fps=fps,
            progress=report_progress,
            **settings,
        ).files
        clips = {clip.name: _score_clip(clip, file, time_range) for clip, file in zip(labels.clips, files, strict=True)}
        if not any(clip.scores.seconds for clip in clips.values()):
            raise UsageError(f"No clip has frames {time_range}.")
        results.append(ModelEvents(name, clips))
    return EventEvaluation(results, labels.notes)


def _score_clip(clip: LabelledClip, file: FileResult, time_range: TimeRange) -> ClipScores:
    ends_before_range = 0 < file.duration <= time_range.start  # an error for scan, but not here
    clip.check_coverage(file.duration, [] if ends_before_range else file.problems)
    labelled, detected = time_range.clip_intervals(clip.events), [(event.start, event.end) for event in file.events]
    seconds = max(min(file.duration, time_range.stop) - time_range.start, 0.0)
    return ClipScores(score_events(labelled, detected, seconds), labelled, detected, time_range.start)


def _select_unmatched(intervals: list[Interval], others: list[Interval]) -> list[Interval]:
    return [
        interval
        for interval, is_matched in zip(intervals, match_intervals(intervals, others), strict=True)
        if not is_matched
    ]


def write_event_page(path: PathLike, evaluation: EventEvaluation, title: str) -> None:
    write_page(
        path,
        "event_evaluation.html",
        title=title,
        notes=evaluation.notes,
        models=sorted(evaluation.models, key=lambda model: -model.overall.score),
        format_time=format_time,
    )
