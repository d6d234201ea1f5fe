"""Running several mask providers over labelled videos, decoding each video once."""

from contextlib import closing
from dataclasses import asdict, dataclass, field
from typing import Any

from unstill.evaluation.masks.datasets import LabelledVideo, MaskLabels
from unstill.evaluation.masks.frame_loader import LabelledFrame, read_batches
from unstill.evaluation.masks.metrics import (
    ConfusionCounts,
    Scores,
    average_by_category,
    average_scores,
    compute_scores,
)
from unstill.evaluation.masks.providers import MaskProvider
from unstill.evaluation.masks.worst_frames import WorstFrame, WorstFrames
from unstill.pipeline.frame_loop import Progress


@dataclass
class ModelScores:
    """One model's results.

    Attributes
    ----------
    model : str
    videos : dict of Scores
        By ``CATEGORY/VIDEO``.
    history : dict
        For each video, the pixel counts of each scored frame by its number.
    """

    model: str
    videos: dict[str, Scores] = field(default_factory=dict)
    history: dict[str, dict[int, ConfusionCounts]] = field(default_factory=dict, repr=False)
    worst: dict[str, list[WorstFrame]] = field(default_factory=dict, repr=False)

    @property
    def categories(self) -> dict[str, Scores]:
        """The mean of each category's videos."""
        return average_by_category(self.videos)

    @property
    def overall(self) -> Scores:
        """The mean of the categories."""
        return average_scores(list(self.categories.values()))


@dataclass
class MaskEvaluation:
    """The results of all models, in the order given, and `notes` on the frames that could not be scored."""

    models: list[ModelScores]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the document that `unstill evaluate --format json` prints."""
        models = [
            {
                "model": result.model,
                "overall": asdict(result.overall),
                "categories": {name: asdict(scores) for name, scores in result.categories.items()},
                "videos": {name: asdict(scores) for name, scores in result.videos.items()},
            }
            for result in self.models
        ]
        return {"models": models, "notes": self.notes}


def score_masks(
    labels: MaskLabels, providers: list[MaskProvider], *, render_worst: bool, progress: Progress
) -> MaskEvaluation:
    """Score every provider on every video. With `render_worst`, also render the frames with the most errors."""
    videos = labels.videos
    for provider in providers:
        provider.check_videos(videos)
    results = [ModelScores(provider.name) for provider in providers]
    frames_done, frame_count = 0, sum(video.frame_count for video in videos)
    for video in videos:
        for provider in providers:
            provider.start_video(video)
        scorers = [_VideoScorer(provider, video, render_worst) for provider in providers]
        with closing(read_batches(video)) as batches:
            for frames, is_timed in batches:
                for scorer in scorers:
                    scorer.add_batch(frames, is_timed)
                progress(frames_done := frames_done + len(frames), frame_count)
        for scorer, result in zip(scorers, results, strict=True):
            scorer.store_results(result)
    return MaskEvaluation(results, labels.notes)


class _VideoScorer:
    """Accumulates one provider's confusion counts on one video."""

    def __init__(self, provider: MaskProvider, video: LabelledVideo, render_worst: bool) -> None:
        self._provider, self._name = provider, video.name
        self._counts: dict[int, ConfusionCounts] = {}
        self._worst = WorstFrames(len(video.masks)) if render_worst else None

    def add_batch(self, frames: list[LabelledFrame], is_timed: bool) -> None:
        scored = [(frame, frame.truth) for frame in frames if frame.truth]
        for (frame, truth), foreground in zip(
            scored, self._provider.compute_foregrounds(frames, is_timed), strict=True
        ):
            counts = self._counts[frame.number] = truth.count_confusion(foreground)
            if self._worst:
                self._worst.add_frame(frame, foreground, counts)

    def store_results(self, result: ModelScores) -> None:
        speed, memory = self._provider.frames_per_second, self._provider.memory_bytes
        result.videos[self._name] = compute_scores(list(self._counts.values()), speed, memory)
        result.history[self._name] = self._counts
        result.worst[self._name] = self._worst.render_frames() if self._worst else []
