"""Match detections to a moving object, and combine several views into one label."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unstill.classification.labels import LABELS, Label
from unstill.classification.records import DetectedObjects, LabelledObject

_MIN_OVERLAP = 0.3
_MIN_CONFIDENCE = 0.5
_THRESHOLDS = {False: (_MIN_CONFIDENCE, 0.9), True: (0.85, 1.7)}
"""The minimum mean score and total score of a label, by `is_strict`. A total above 1 needs two views."""
_MONOCHROME_TOLERANCE = 4  # grey levels


class Vote(NamedTuple):
    """The class of one view, or of a whole track."""

    label: Label
    detail: str | None
    score: float

    def to_object(self, track_id: int, box: np.ndarray, time: float) -> LabelledObject:
        """Return this result for a track whose best view is `box` at `time`."""
        x, y, width, height = np.rint(box).astype(int).tolist()
        return LabelledObject(
            track_id=track_id,
            label=self.label,
            detail=self.detail,
            confidence=self.score,
            box=(x, y, width, height),
            time=round(time, 3),
        )


NO_VOTE = Vote("unknown", None, 0.0)


def match_detections(detections: DetectedObjects, box: np.ndarray) -> Vote:
    """Return the class that best explains the moving object in `box` (left, top, width, height).

    A detection counts only if a good part of it lies in `box`, which excludes a parked car behind a cat. The detections
    of one label are scored together, since `box` may hold a group.
    """
    low = np.maximum(detections.boxes[:, :2], box[:2])
    high = np.minimum(detections.boxes[:, :2] + detections.boxes[:, 2:], box[:2] + box[2:])
    intersections, areas = (high - low).clip(0).prod(axis=1), detections.boxes[:, 2:].prod(axis=1)
    is_moving = intersections > _MIN_OVERLAP * areas
    matches = {}
    for label in np.unique(detections.labels[is_moving]).tolist():
        members = np.flatnonzero(is_moving & (detections.labels == label))
        members = members[np.argsort(-detections.scores[members] * intersections[members])]
        # Add members while they improve the intersection over union, so that a bystander does not lower it.
        covered = np.minimum(intersections[members].cumsum(), box[2:].prod())
        overlap = (covered / (box[2:].prod() + (areas - intersections)[members].cumsum())).max()
        if overlap >= _MIN_OVERLAP:
            vote = Vote(label, str(detections.details[members[0]]), float(detections.scores[members[0]]))
            matches[vote] = overlap * vote.score
    # A person comes first: what they ride, carry or lead shares their box. Any label comes before "unknown".
    return max(matches, key=lambda vote: (_get_priority(vote), matches[vote]), default=NO_VOTE)


def _get_priority(vote: Vote) -> int:
    return (vote.label != "unknown") + (vote.label == "person" and vote.score >= _MIN_CONFIDENCE)


def is_monochrome(rgb: np.ndarray) -> bool:
    """Return whether an image has one hue, as night-infrared video does, with or without a tint."""
    pixels = rgb[::4, ::4].reshape(-1, 3).astype(np.float32)
    variances = np.linalg.eigvalsh(np.cov(pixels.T, bias=True))
    return bool(variances[1] < (_MONOCHROME_TOLERANCE / 2) ** 2 and np.ptp(pixels.mean(axis=0)) < 40)


def combine_votes(votes: Sequence[Vote], *, is_strict: bool = False) -> Vote:
    """Return the label whose mean and total scores over `votes` reach the thresholds, or "unknown".

    Set `is_strict` for monochrome video. Detectors trained on colour photographs are confidently wrong there, but
    inconsistently, so the higher thresholds demand that every view agree.
    """
    label_scores: defaultdict[Label, float] = defaultdict(float)
    class_scores: defaultdict[tuple[Label, str | None], float] = defaultdict(float)
    for vote in votes:
        label_scores[vote.label] += vote.score
        class_scores[vote.label, vote.detail] += vote.score
    label = max(LABELS, key=label_scores.__getitem__)
    # A view in which nothing was detected is weaker evidence against a label than one with another class.
    weight = sum(0.5 if vote == NO_VOTE else 1 for vote in votes)
    min_mean, min_total = _THRESHOLDS[is_strict]
    if label_scores[label] < max(min_mean * weight, min_total):
        return NO_VOTE
    _, detail = max((key for key in class_scores if key[0] == label), key=class_scores.__getitem__)
    return Vote(label, detail or None, 0.0 if label == "unknown" else round(label_scores[label] / len(votes), 2))
