"""CDnet's pixel metrics and averaging rules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

METRICS = ("f", "precision", "recall", "specificity", "fpr", "fnr", "pwc", "percent_correct", "empty_percent_correct")


class ConfusionCounts(NamedTuple):
    """Pixel counts: true and false positives, false and true negatives."""

    tp: int = 0
    fp: int = 0
    fn: int = 0
    tn: int = 0

    @classmethod
    def from_sum(cls, parts: Iterable[Sequence[int]]) -> ConfusionCounts:
        return cls(*(int(sum(column)) for column in zip(*parts, strict=True)))

    @property
    def f(self) -> float | None:
        return divide_or_none(2 * self.tp, 2 * self.tp + self.fp + self.fn)


class TruthMask:
    """The positive and negative pixels of one frame, bit-packed."""

    def __init__(self, positive: np.ndarray, negative: np.ndarray) -> None:
        self.shape = positive.shape
        self._bits = np.stack([_pack_bits(positive), _pack_bits(negative)])
        self.positive_count, self._negative_count = np.bitwise_count(self._bits).sum(axis=1).tolist()

    def count_confusion(self, foreground: np.ndarray) -> ConfusionCounts:
        """Compare a boolean mask of this shape with the ground truth."""
        tp, fp = np.bitwise_count(self._bits & _pack_bits(foreground)).sum(axis=1).tolist()
        return ConfusionCounts(tp, fp, self.positive_count - tp, self._negative_count - fp)

    def unpack_bits(self) -> np.ndarray:
        """Return the positive and the negative pixels, as booleans (2, H, W)."""
        bits = np.unpackbits(self._bits.view(np.uint8), axis=1, count=self.shape[0] * self.shape[1])
        return bits.view(bool).reshape(2, *self.shape)


def _pack_bits(pixels: np.ndarray) -> np.ndarray:
    bits = np.packbits(pixels)
    padding = -len(bits) % 8
    return (np.concatenate([bits, np.zeros(padding, np.uint8)]) if padding else bits).view(np.uint64)


@dataclass(frozen=True, kw_only=True)
class Scores:
    """One model's metrics on a video, a category or a dataset. None stands for 0/0, or for not measured.

    Attributes
    ----------
    f, precision, recall, specificity, fpr, fnr : float or None
        From 0 to 1.
    pwc, percent_correct : float or None
        The percentages of pixels that are wrong and right.
    empty_percent_correct : float or None
        `percent_correct` of an all-background mask.
    frames, tp, fp, fn, tn : int
        The frames scored, and their pixels.
    frames_per_second : float or None
        Of the model alone, without decoding.
    memory_bytes : int or None
        The largest state that the model held.
    """

    f: float | None
    precision: float | None
    recall: float | None
    specificity: float | None
    fpr: float | None
    fnr: float | None
    pwc: float | None
    percent_correct: float | None
    empty_percent_correct: float | None
    frames: int
    tp: int
    fp: int
    fn: int
    tn: int
    frames_per_second: float | None = None
    memory_bytes: int | None = None


def compute_scores(
    frames: Sequence[ConfusionCounts], frames_per_second: float | None = None, memory_bytes: int | None = None
) -> Scores:
    """Compute the metrics of one video from the sum of its frames' counts."""
    tp, fp, fn, tn = counts = ConfusionCounts.from_sum(frames)
    pixel_count = sum(counts)
    return Scores(
        f=counts.f,
        precision=divide_or_none(tp, tp + fp),
        recall=divide_or_none(tp, tp + fn),
        specificity=divide_or_none(tn, tn + fp),
        fpr=divide_or_none(fp, tn + fp),
        fnr=divide_or_none(fn, tp + fn),
        pwc=divide_or_none(100 * (fp + fn), pixel_count),
        percent_correct=divide_or_none(100 * (tp + tn), pixel_count),
        empty_percent_correct=divide_or_none(100 * (fp + tn), pixel_count),
        frames=len(frames),
        **counts._asdict(),
        frames_per_second=frames_per_second,
        memory_bytes=memory_bytes,
    )


def average_scores(parts: Sequence[Scores]) -> Scores:
    """Average each metric without weights. Counts are summed, and speeds use the harmonic mean."""
    seconds = _average_defined_values(1 / part.frames_per_second for part in parts if part.frames_per_second)
    return Scores(
        **{name: _average_defined_values(getattr(part, name) for part in parts) for name in METRICS},  # type: ignore[arg-type]
        **{name: sum(getattr(part, name) for part in parts) for name in ("frames", *ConfusionCounts._fields)},
        frames_per_second=1 / seconds if seconds else None,
        memory_bytes=max((part.memory_bytes for part in parts if part.memory_bytes is not None), default=None),
    )


def average_by_category(videos: dict[str, Scores]) -> dict[str, Scores]:
    """Average the scores of videos named ``CATEGORY/VIDEO`` within each category."""
    scores_by_category: dict[str, list[Scores]] = {}
    for name, scores in videos.items():
        scores_by_category.setdefault(name.partition("/")[0], []).append(scores)
    return {category: average_scores(parts) for category, parts in scores_by_category.items()}


def divide_or_none(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None


def _average_defined_values(values: Iterable[float | None]) -> float | None:
    """Return the mean of the values that are not None, or None if there are none."""
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None
