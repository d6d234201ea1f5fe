"""The replacement for `cv2.BackgroundSubtractorKNN`."""

import operator
from typing import ClassVar

import numpy as np

from unstill.core.errors import UsageError
from unstill.models.frame_conversion import FrameFormat, pack_frames
from unstill.models.knn import layout
from unstill.models.knn.model import find_background, segment_frames
from unstill.models.state import Layout
from unstill.opencv.base import BackgroundSubtractor, round_to_float32, validate_count
lazy from unstill.models.knn.kernel import KernelParameters


def createBackgroundSubtractorKNN(
    history: int = 500, dist2Threshold: float = 400, detectShadows: bool = True
) -> BackgroundSubtractorKNN:
    """As OpenCV's function. A `history` or `dist2Threshold` of 0 or less selects the default."""
    return BackgroundSubtractorKNN(history, dist2Threshold, detectShadows)


class BackgroundSubtractorKNN(BackgroundSubtractor):
    """OpenCV's class, for uint8 images. It samples on a fixed schedule, so its masks agree only statistically."""

    _ALGORITHM = "KNN"
    _STORAGE_KEYS: ClassVar[dict[str, str]] = {
        "history": "History",
        "nsamples": "NSamples",
        "nKNN": "kNNSamples",
        "dist2Threshold": "Dist2Threshold",
        "detectShadows": "DetectShadows",
        "shadowValue": "ShadowValue",
        "shadowThreshold": "ShadowThreshold",
    }

    def __init__(self, history: int = 500, dist2Threshold: float = 400, detectShadows: bool = True) -> None:
        super().__init__(history, detectShadows)
        self._threshold = round_to_float32(dist2Threshold) if dist2Threshold > 0 else 400.0
        self._ring_length, self._neighbours = 7, 2

    def _get_layout(self, frame_format: FrameFormat) -> Layout:
        if frame_format.dtype != np.uint8:
            raise UsageError(f"KNN takes uint8 images, not {frame_format.dtype}. Convert them, or use unstill.Knn.")
        return layout.get_layout(frame_format.shape, self._ring_length)

    def _segment_image(self, image: np.ndarray, rate: float, learn: np.ndarray) -> np.ndarray:
        if rate < 0 or self._frame_count == 0:
            rate = 1 / min(2 * (self._frame_count + 1), self._history)
        parameters = KernelParameters(
            self._threshold, float(self._neighbours), self._darkest_shadow, self._get_kernel_shadow_label(), 0.0
        )
        return segment_frames(self._arrays, parameters, [rate], pack_frames(image[None]), learn)[0]

    def _compute_background(self, frame_format: FrameFormat) -> np.ndarray:
        return np.ascontiguousarray(find_background(self._arrays["samples"], frame_format.shape, fallback=0))

    def getNSamples(self) -> int:
        return self._ring_length

    def setNSamples(self, _nN: int) -> None:
        """A change resets the model."""
        if validate_count(_nN, "nsamples", layout.MAX_RING_LENGTH) != self._ring_length:
            self._ring_length, self._frame_format = operator.index(_nN), None

    def getkNNSamples(self) -> int:
        return self._neighbours

    def setkNNSamples(self, _nkNN: int) -> None:
        self._neighbours = validate_count(_nkNN, "kNNSamples", layout.MAX_NEIGHBOURS)

    def getDist2Threshold(self) -> float:
        return self._threshold

    def setDist2Threshold(self, _dist2Threshold: float) -> None:
        self._threshold = round_to_float32(_dist2Threshold)
