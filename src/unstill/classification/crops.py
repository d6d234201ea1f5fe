"""Select the few views of a track that are worth a detector call."""

from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from unstill.classification.records import DetectedObjects

CROP_COUNT = 3
CROP_SIDE = 320
"""The side of a square crop as the detector sees it, in pixels."""

_CONTEXT = 1.8  # The side of a crop, as a multiple of the object's longer side.
_MIN_SOURCE_SIDE = 64  # Further enlargement adds blur, and removes the context that a small object needs.
_MIN_INTERVAL = 0.3  # Seconds between two crops. Closer ones would repeat one vote.
_MIN_IMPROVEMENT = 1.2  # Bounds the crops taken of a growing object to the logarithm of its area.
_PARTIAL_VIEW_WEIGHT = 0.2
_MIN_RELATIVE_QUALITY = 0.1  # A view this much worse than the best one would only add noise to the vote.


@dataclass(eq=False)
class Crop:
    """One view of a track: its `box` in source pixels at `time`, and the `image` around it."""

    time: float
    box: np.ndarray
    quality: float
    image: np.ndarray
    image_box: np.ndarray
    """The object's left, top, width and height in `image`."""
    detections: DetectedObjects | None = None
    """Set once the detector has seen `image`."""


@dataclass
class CropBuffer:
    """The `CROP_COUNT` best views of one track, best first."""

    crops: list[Crop] = field(default_factory=list)

    def should_add(self, time: float, quality: float) -> bool:
        """Return whether `add` would keep this view. Call it first, since a crop needs the frame as RGB."""
        replaced = self._find_replaced(time)
        return replaced is None or quality > _MIN_IMPROVEMENT * replaced.quality

    def add(self, crop: Crop) -> None:
        if replaced := self._find_replaced(crop.time):
            self.crops.remove(replaced)
        self.crops = sorted([*self.crops, crop], key=lambda crop: -crop.quality)

    def get_usable_crops(self) -> list[Crop]:
        return [crop for crop in self.crops if crop.quality >= _MIN_RELATIVE_QUALITY * self.crops[0].quality]

    def _find_replaced(self, time: float) -> Crop | None:
        """Return the crop that a view at `time` competes with: one too close in time, or the worst of a full set."""
        worst = self.crops[-1] if len(self.crops) == CROP_COUNT else None
        return next((crop for crop in self.crops if abs(time - crop.time) < _MIN_INTERVAL), worst)


def compute_quality(boxes: np.ndarray, areas: np.ndarray, is_alone: np.ndarray, width: int, height: int) -> np.ndarray:
    """Rank views by foreground area. A view that the frame's border cuts, or that others share, counts for less."""
    margin = max(width, height) / 200
    is_inside = (boxes[:, :2] > margin).all(1) & (boxes[:, :2] + boxes[:, 2:] < (width - margin, height - margin)).all(
        1
    )
    return areas * np.where(is_inside, 1, _PARTIAL_VIEW_WEIGHT) * np.where(is_alone, 1, _PARTIAL_VIEW_WEIGHT)


def extract_crop(rgb: np.ndarray, box: np.ndarray, time: float, quality: float) -> Crop:
    """Cut the region around `box` (left, top, width, height) from a full-resolution frame, and scale it."""
    frame_size = np.array(rgb.shape[1::-1])
    size = np.minimum(int(max(_CONTEXT * box[2:].max(), _MIN_SOURCE_SIDE)), frame_size)
    left, top = origin = np.clip(box[:2] + (box[2:] - size) / 2, 0, frame_size - size).astype(int)
    scale = CROP_SIDE / np.sqrt(size.prod())
    region = Image.fromarray(np.ascontiguousarray(rgb[top : top + size[1], left : left + size[0]]))
    image = region.resize(np.ceil(size * scale).astype(int).tolist(), Image.Resampling.BICUBIC)
    return Crop(time, box, quality, np.asarray(image), np.r_[box[:2] - origin, box[2:]] * scale)
