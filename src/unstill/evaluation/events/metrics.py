"""Event metrics: hits, misses, false alarms and timing errors."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from unstill.evaluation.masks.metrics import divide_or_none
from unstill.events.timeline import merge_intervals

Interval = tuple[float, float]

TOLERANCE = 0.5
"""The allowed error of a labelled time, in seconds."""


@dataclass(frozen=True, kw_only=True)
class EventScores:
    """The agreement between detected and labelled events.

    Attributes
    ----------
    hits, misses : int
        Labelled events that a detected event does, and does not, overlap.
    false_alarms : int
        Detected events that overlap no labelled one.
    seconds : float
        The length of the footage.
    labelled_seconds, missed_seconds : float
        The time inside labelled events, and the part of it further than `TOLERANCE` from any detected event.
    extra_seconds : float
        The time inside detected events that is further than `TOLERANCE` from any labelled one.
    """

    hits: int
    misses: int
    false_alarms: int
    seconds: float
    labelled_seconds: float
    missed_seconds: float
    extra_seconds: float

    @classmethod
    def from_sum(cls, parts: Iterable[EventScores]) -> EventScores:
        scores = list(parts)
        return cls(**{name: sum(getattr(part, name) for part in scores) for name in cls.__dataclass_fields__})

    @property
    def precision(self) -> float | None:
        return divide_or_none(self.hits, self.hits + self.false_alarms)

    @property
    def recall(self) -> float | None:
        return divide_or_none(self.hits, self.hits + self.misses)

    @property
    def f(self) -> float | None:
        return divide_or_none(2 * self.hits, 2 * self.hits + self.misses + self.false_alarms)

    @property
    def score(self) -> float:
        """F, weighted by timing accuracy, since one event that spans the whole clip has F = 1."""
        specificity = 1 - (divide_or_none(self.extra_seconds, self.seconds - self.labelled_seconds) or 0)
        coverage = 1 - (divide_or_none(self.missed_seconds, self.labelled_seconds) or 0)
        return (self.f or 0) * max(specificity, 0) * (1 + coverage) / 2

    def get_hourly_rate(self, count: int) -> float | None:
        return divide_or_none(3600 * count, self.seconds)

    def to_dict(self) -> dict[str, Any]:
        counts = {"hits": self.hits, "misses": self.misses, "false_alarms": self.false_alarms}
        rates = {f"{name}_per_hour": self.get_hourly_rate(count) for name, count in counts.items()}
        ratios = {"f": self.f, "precision": self.precision, "recall": self.recall, "score": self.score}
        return counts | rates | ratios | {name: round(value, 3) for name, value in vars(self).items()}


def score_events(labelled: Sequence[Interval], detected: Sequence[Interval], seconds: float) -> EventScores:
    """Score one clip.

    Examples
    --------
    >>> scores = score_events([(5, 8), (20, 22)], [(5.2, 8.1), (12, 13)], seconds=30)
    >>> scores.hits, scores.misses, scores.false_alarms
    (1, 1, 1)
    """
    hits = sum(match_intervals(labelled, detected))
    return EventScores(
        hits=hits,
        misses=len(labelled) - hits,
        false_alarms=len(detected) - sum(match_intervals(detected, labelled)),
        seconds=seconds,
        labelled_seconds=_compute_union_length(labelled),
        missed_seconds=_compute_uncovered_length(labelled, detected),
        extra_seconds=_compute_uncovered_length(detected, labelled),
    )


def match_intervals(intervals: Sequence[Interval], others: Sequence[Interval]) -> list[bool]:
    """Return for each interval whether it is within `TOLERANCE` of any of `others`."""
    padded = merge_intervals(_add_tolerance(others))
    ends = [end for _, end in padded]
    return [(index := bisect_left(ends, start)) < len(padded) and padded[index][0] <= end for start, end in intervals]


def _add_tolerance(intervals: Iterable[Interval]) -> list[Interval]:
    return [(start - TOLERANCE, end + TOLERANCE) for start, end in intervals]


def _compute_union_length(intervals: Iterable[Interval]) -> float:
    return float(sum(end - start for start, end in merge_intervals(intervals)))


def _compute_uncovered_length(intervals: Sequence[Interval], others: Sequence[Interval]) -> float:
    padded = _add_tolerance(others)
    return max(_compute_union_length([*intervals, *padded]) - _compute_union_length(padded), 0.0)
