"""The methods that OpenCV's background subtractors share."""

import operator
import os
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from unstill.core.errors import OutputError, UsageError
from unstill.kernels.arrays import as_read_only
from unstill.masks.values import FOREGROUND, SHADOW
from unstill.models.frame_conversion import FrameFormat, validate_frame_format
from unstill.models.state import LEARN_ALL, Arrays, Layout, allocate_arrays

_UINT8 = np.dtype(np.uint8)
_MAX_INT = 2**31 - 1


def round_to_float32(value: float) -> float:
    return float(np.float32(value))


def validate_count(value: int, name: str, maximum: int = _MAX_INT) -> int:
    if not 1 <= operator.index(value) <= maximum:
        raise UsageError(f"{name} must be from 1 to {maximum}, not {value}.")
    return operator.index(value)


class BackgroundSubtractor(ABC):
    """OpenCV's interface, including its quirks. Unlike OpenCV's objects, these can be pickled and copied."""

    _ALGORITHM: ClassVar[str]
    _STORAGE_KEYS: ClassVar[dict[str, str]]
    """The keys of a ``cv2.FileStorage``, and the suffixes of their getters and setters."""

    def __init__(self, history: int, detectShadows: bool) -> None:
        self._history = operator.index(history) if history > 0 else 500
        self._detects_shadows, self._shadow_label, self._darkest_shadow = bool(detectShadows), SHADOW, 0.5
        self._frame_format: FrameFormat | None = None
        self._arrays: Arrays = {}
        self._frame_count = 0

    @abstractmethod
    def _get_layout(self, frame_format: FrameFormat) -> Layout: ...

    @abstractmethod
    def _segment_image(self, image: np.ndarray, rate: float, learn: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _compute_background(self, frame_format: FrameFormat) -> np.ndarray: ...

    def _get_kernel_shadow_label(self) -> float:
        return float(self._shadow_label if self._detects_shadows else FOREGROUND)

    def apply(self, image: Any, *arguments: Any, **keywords: Any) -> np.ndarray:
        """``apply(image, fgmask=None, learningRate=-1)`` or ``apply(image, knownForegroundMask, fgmask=None, ...)``.

        Parameters
        ----------
        image : array
            Grey or three channels. MOG2 takes any numeric dtype, unscaled; KNN takes uint8.
        fgmask : (H, W) array of uint8, optional
            Receives the mask, if its shape and dtype match.
        learningRate : float
            Negative to follow the history, 0 to learn nothing, 1 to reset the model with this frame.
        knownForegroundMask : (H, W) array, optional
            Where it is not 0 the mask is 255, and the model does not learn.
        """
        if len(arguments) > 1:
            has_known_mask = "learningRate" in keywords or len(arguments) > 2 or np.ndim(arguments[1]) > 0
        else:
            has_known_mask = bool(arguments) and "fgmask" in keywords
        if has_known_mask:
            keywords, arguments = {"knownForegroundMask": arguments[0]} | keywords, arguments[1:]
        return self._apply(image, *arguments, **keywords)

    def _apply(
        self, image: Any, fgmask: Any = None, learningRate: float | None = -1, *, knownForegroundMask: Any = None
    ) -> np.ndarray:
        if isinstance(image, tuple) and image and isinstance(image[0], bool):
            raise UsageError("read() gives (ok, frame). Apply the frame alone.")
        if image is None or (image := np.asarray(image)).size == 0:  # as at the end of a cv2.VideoCapture
            return np.empty((0, 0), np.uint8)
        if image.dtype.kind not in "buif" or image.shape[2:] == (2,):
            raise UsageError(f"An image must be numbers in 1, 3 or 4 channels, not {image.dtype} {image.shape}.")
        rate = -1.0 if learningRate is None or np.isnan(learningRate) else float(learningRate)
        shape = validate_frame_format(image.shape, _UINT8).working_shape
        is_known = None if knownForegroundMask is None else _validate_known_mask(knownForegroundMask, shape[:2])
        if (frame_format := FrameFormat(shape, image.dtype)) != self._frame_format or rate >= 1:
            purpose = f"{self._ALGORITHM} for {frame_format} frames"
            self._arrays = allocate_arrays(self._get_layout(frame_format), purpose)
            self._frame_format, self._frame_count = frame_format, 0
        mask = self._segment_image(image, rate, LEARN_ALL if is_known is None else as_read_only(~is_known).ravel())
        self._frame_count += 1
        if is_known is not None:
            np.copyto(mask, FOREGROUND, where=is_known)
        return _copy_to_output(mask, fgmask)

    def getBackgroundImage(self, backgroundImage: Any = None) -> np.ndarray:
        """Return the background: uint8 for uint8 images, and float32 for all others."""
        if not self._frame_format:
            return np.empty((0, 0), np.uint8)
        return _copy_to_output(self._compute_background(self._frame_format), backgroundImage)

    def getHistory(self) -> int:
        return self._history

    def setHistory(self, history: int) -> None:
        self._history = validate_count(history, "history")

    def getDetectShadows(self) -> bool:
        return self._detects_shadows

    def setDetectShadows(self, detectShadows: bool) -> None:
        self._detects_shadows = bool(detectShadows)

    def getShadowValue(self) -> int:
        return self._shadow_label

    def setShadowValue(self, value: int) -> None:
        self._shadow_label = operator.index(value) % 256

    def getShadowThreshold(self) -> float:
        return self._darkest_shadow

    def setShadowThreshold(self, threshold: float) -> None:
        self._darkest_shadow = round_to_float32(threshold)

    def getDefaultName(self) -> str:
        return f"BackgroundSubtractor_{self._ALGORITHM}"

    def empty(self) -> bool:
        return False

    def clear(self) -> None:  # noqa: B027
        """Do nothing, as in OpenCV. To reset the model, apply a frame with ``learningRate=1``."""

    def write(self, fs: Any, name: str = "") -> None:
        """Write the parameters to a ``cv2.FileStorage``. To keep the learned state as well, pickle the object."""
        if name:
            fs.startWriteStruct(name, 5)  # cv2.FileNode_MAP
        fs.write("format", 3)
        fs.write("name", f"BackgroundSubtractor.{self._ALGORITHM}")
        for key, suffix in self._STORAGE_KEYS.items():
            fs.write(key, +getattr(self, f"get{suffix}")())
        if name:
            fs.endWriteStruct()

    def read(self, fn: Any) -> None:
        """Read the parameters from a ``cv2.FileNode``."""
        if fn.getNode("name").string() != (name := f"BackgroundSubtractor.{self._ALGORITHM}"):
            raise UsageError(f"The node does not hold the parameters of a {name}.")
        for key, suffix in self._STORAGE_KEYS.items():
            value_type = type(getattr(self, f"get{suffix}")())
            getattr(self, f"set{suffix}")(value_type(fn.getNode(key).real()))

    def save(self, filename: str | os.PathLike[str]) -> None:
        """Write the parameters to a file in one of OpenCV's formats. This method alone needs OpenCV."""
        try:
            import cv2
        except ImportError:
            raise UsageError("save needs OpenCV, whose file format it writes. Pickle the object instead.") from None
        storage = cv2.FileStorage(os.fspath(filename), cv2.FILE_STORAGE_WRITE)
        if not storage.isOpened():
            raise OutputError(f"Cannot write {filename}.")
        self.write(storage, self.getDefaultName())
        storage.release()


def _validate_known_mask(mask: Any, shape: tuple[int, ...]) -> np.ndarray:
    is_known = np.asarray(mask) != 0
    if is_known.shape not in (shape, (*shape, 1)):
        raise UsageError(f"knownForegroundMask must have the image's shape, {shape}, not {is_known.shape}.")
    return is_known.reshape(shape)


def _copy_to_output(result: np.ndarray, output: Any) -> np.ndarray:
    """Return `result` in the caller's array if its shape and dtype match, as OpenCV does."""
    is_match = isinstance(output, np.ndarray) and output.dtype == result.dtype and output.flags.writeable
    if not (is_match and output.shape in (result.shape, (*result.shape, 1))):
        return result
    output[...] = result.reshape(output.shape)
    return output
