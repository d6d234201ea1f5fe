"""The frames of a video with the most misclassified pixels, rendered with the errors in colour."""

from dataclasses import dataclass

import numpy as np

from unstill.evaluation.masks.frame_loader import LabelledFrame
from unstill.evaluation.masks.metrics import ConfusionCounts
lazy from unstill.report.page import encode_image_uri

OUTCOME_COLOURS = {"detected": (255, 255, 255), "false alarm": (255, 84, 56), "missed": (48, 160, 255)}
_SEGMENT_COUNT, _MAX_FRAMES, _MAX_SIDE = 8, 4, 480


@dataclass(frozen=True)
class WorstFrame:
    """`image` is a data URI."""

    number: int
    counts: ConfusionCounts
    image: str


class WorstFrames:
    """Keeps the worst frame of each of 8 equal segments, since the worst frames overall are usually adjacent."""

    def __init__(self, frame_count: int) -> None:
        self._frame_count, self._added_count = frame_count, 0
        self._worst_by_segment: dict[int, tuple[int, LabelledFrame, np.ndarray, ConfusionCounts]] = {}

    def add_frame(self, frame: LabelledFrame, foreground: np.ndarray, counts: ConfusionCounts) -> None:
        segment, error_count = self._added_count * _SEGMENT_COUNT // self._frame_count, counts.fp + counts.fn
        self._added_count += 1
        if error_count > self._worst_by_segment.get(segment, (0,))[0]:
            self._worst_by_segment[segment] = error_count, frame, foreground, counts

    def render_frames(self) -> list[WorstFrame]:
        worst = sorted(self._worst_by_segment.values(), key=lambda entry: -entry[0])[:_MAX_FRAMES]
        return [
            WorstFrame(frame.number, counts, _encode_errors(frame, foreground))
            for _, frame, foreground, counts in worst
        ]


def _encode_errors(frame: LabelledFrame, foreground: np.ndarray) -> str:
    pixel_aspect = float(getattr(frame.image, "pixel_aspect", 1))
    return encode_image_uri(_render_errors(frame, foreground), max_side=_MAX_SIDE, pixel_aspect=pixel_aspect)


def _render_errors(frame: LabelledFrame, foreground: np.ndarray) -> np.ndarray:
    """Tint the true positives, false positives and false negatives on a dimmed grey copy of the frame."""
    assert frame.truth is not None
    positive, negative = frame.truth.unpack_bits()
    grey = frame.rgb.mean(axis=2, keepdims=True, dtype=np.float32)
    image = np.repeat(0.55 * grey, 3, axis=2)
    outcomes = (positive & foreground, negative & foreground, positive & ~foreground)
    for mask, colour in zip(outcomes, OUTCOME_COLOURS.values(), strict=True):
        image[mask] = 0.25 * grey[mask] + 0.75 * np.array(colour)
    return image.astype(np.uint8)
