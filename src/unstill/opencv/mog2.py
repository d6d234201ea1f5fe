"""The replacement for `cv2.BackgroundSubtractorMOG2`."""

import operator
from typing import Any, ClassVar

import numpy as np

from unstill.masks.values import FOREGROUND
from unstill.models.frame_conversion import FrameFormat, pack_frames, round_levels
from unstill.models.mixtures import layout
from unstill.models.mixtures.mixture import compute_background, migrate_arrays, segment_frames
from unstill.models.state import Layout
from unstill.opencv.base import BackgroundSubtractor, round_to_float32, validate_count
lazy from unstill.models.mixtures import mog2_kernel


def createBackgroundSubtractorMOG2(
    history: int = 500, varThreshold: float = 16, detectShadows: bool = True
) -> BackgroundSubtractorMOG2:
    """As OpenCV's function. A `history` or `varThreshold` of 0 or less selects the default."""
    return BackgroundSubtractorMOG2(history, varThreshold, detectShadows)


class BackgroundSubtractorMOG2(BackgroundSubtractor):
    """OpenCV's class, with equal masks."""

    _ALGORITHM = "MOG2"
    _STORAGE_KEYS: ClassVar[dict[str, str]] = {
        "history": "History",
        "nmixtures": "NMixtures",
        "backgroundRatio": "BackgroundRatio",
        "varThreshold": "VarThreshold",
        "varThresholdGen": "VarThresholdGen",
        "varInit": "VarInit",
        "varMin": "VarMin",
        "varMax": "VarMax",
        "complexityReductionThreshold": "ComplexityReductionThreshold",
        "detectShadows": "DetectShadows",
        "shadowValue": "ShadowValue",
        "shadowThreshold": "ShadowThreshold",
    }

    def __init__(self, history: int = 500, varThreshold: float = 16, detectShadows: bool = True) -> None:
        super().__init__(history, detectShadows)
        self._threshold = round_to_float32(varThreshold) if varThreshold > 0 else 16.0
        self._modes, self._match_threshold = 5, 9.0
        self._background_ratio, self._pruning = round_to_float32(0.9), round_to_float32(0.05)
        self._initial_variance, self._min_variance, self._max_variance = 15.0, 4.0, 75.0

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_form" in state:  # pickled by version 0.1.0
            form = state.pop("_form")
            state["_frame_format"], state["_arrays"] = form and FrameFormat(*form), migrate_arrays(1, state["_arrays"])
            state["_frame_count"], state["_background_ratio"] = state.pop("_seen"), state.pop("_share")
        self.__dict__.update(state)

    def _get_layout(self, frame_format: FrameFormat) -> Layout:
        return layout.get_layout(frame_format.shape, self._modes)

    def _segment_image(self, image: np.ndarray, rate: float, learn: np.ndarray) -> np.ndarray:
        min_variance, max_variance = sorted([self._min_variance, self._max_variance])
        parameters = mog2_kernel.KernelParameters(
            float(self._history), rate, self._threshold, self._match_threshold, self._background_ratio,
            self._initial_variance, min_variance, max_variance, self._pruning, self._darkest_shadow,
            self._get_kernel_shadow_label(), 0.0, float(FOREGROUND),
        )  # fmt: skip
        frames = pack_frames((image if image.dtype == np.uint8 else image.astype(np.float32, copy=False))[None])
        return segment_frames(mog2_kernel.segment, parameters, self._arrays, frames, learn, self._frame_count)[0]

    def _compute_background(self, frame_format: FrameFormat) -> np.ndarray:
        image = compute_background(self._arrays, frame_format.shape, self._background_ratio)
        return round_levels(image) if frame_format.dtype == np.uint8 else image

    def getNMixtures(self) -> int:
        return self._modes

    def setNMixtures(self, nmixtures: int) -> None:
        """A change resets the model."""
        if validate_count(nmixtures, "nmixtures", layout.MAX_MODES) != self._modes:
            self._modes, self._frame_format = operator.index(nmixtures), None

    def getBackgroundRatio(self) -> float:
        return self._background_ratio

    def setBackgroundRatio(self, ratio: float) -> None:
        self._background_ratio = round_to_float32(ratio)

    def getVarThreshold(self) -> float:
        return self._threshold

    def setVarThreshold(self, varThreshold: float) -> None:
        self._threshold = float(varThreshold)

    def getVarThresholdGen(self) -> float:
        return self._match_threshold

    def setVarThresholdGen(self, varThresholdGen: float) -> None:
        self._match_threshold = round_to_float32(varThresholdGen)

    def getVarInit(self) -> float:
        return self._initial_variance

    def setVarInit(self, varInit: float) -> None:
        self._initial_variance = round_to_float32(varInit)

    def getVarMin(self) -> float:
        return self._min_variance

    def setVarMin(self, varMin: float) -> None:
        self._min_variance = round_to_float32(varMin)

    def getVarMax(self) -> float:
        return self._max_variance

    def setVarMax(self, varMax: float) -> None:
        self._max_variance = round_to_float32(varMax)

    def getComplexityReductionThreshold(self) -> float:
        return self._pruning

    def setComplexityReductionThreshold(self, ct: float) -> None:
        self._pruning = round_to_float32(ct)
