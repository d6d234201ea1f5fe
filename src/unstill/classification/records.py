"""What a detector returns for an image, and what is reported for a track."""

from typing import NamedTuple

import msgspec
import numpy as np

from unstill.classification.labels import Label


class DetectedObjects(NamedTuple):
    """The N detections in one image."""

    boxes: np.ndarray
    """float32 (N, 4): left, top, width and height in pixels."""
    scores: np.ndarray
    labels: np.ndarray
    details: np.ndarray
    """The detector's own class names."""

    def select(self, selection: np.ndarray) -> DetectedObjects:
        """Return the detections at these indices, or where this boolean array is true."""
        return DetectedObjects(*(column[selection] for column in self))


class LabelledObject(msgspec.Struct, kw_only=True):
    """One moving object and its label.

    Attributes
    ----------
    track_id : int
    label : {"person", "vehicle", "animal", "unknown"}
    detail : str or None
        The detector's own class, such as "truck". None if its detections did not agree on one.
    confidence : float
        From 0 to 1: the mean score of `label` over the images examined. 0 for "unknown".
    box : (x, y, width, height)
        The object in source pixels at `time`.
    time : float
        Seconds from the start of the input to the best view of the object.
    crop : str or None
        The image of that view, relative to the scan's output directory.
    """

    track_id: int
    label: Label
    detail: str | None
    confidence: float
    box: tuple[int, int, int, int]
    time: float
    crop: str | None = None
