"""A caller's array as a `Frame`."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from unstill.kernels.arrays import as_read_only
from unstill.models import frame_conversion
from unstill.models.base import Model
from unstill.video.frame import BT601, Frame, Yuv
lazy from unstill.pipeline.yuv_kernel import convert_to_yuv

_RGB_TO_YUV = np.array([[77, 150, 29], [-43, -85, 128], [128, -107, -21]], np.int32)  # in 256ths
_WEIGHTS = {"rgb": _RGB_TO_YUV, "bgr": _RGB_TO_YUV[:, ::-1].copy()}


class ArrayFrame(Frame):
    """Wraps an array without copying it, in the channel order and value range of `model`.

    `yuv` is a copy, so it stays valid after the caller has reused the array.
    """

    def __init__(self, array: ArrayLike, index: int, time: float, model: Model) -> None:
        self.array = frame_conversion.as_array(array)
        height, width = frame_conversion.validate_frame_format(self.array.shape, self.array.dtype).shape[:2]
        super().__init__(index, time, width, height)
        self._channels, self._value_range = model.channels, model.value_range

    @cached_property
    def rgb(self) -> np.ndarray:
        if self._intensities.ndim == 2:
            return np.dstack([self._intensities] * 3)
        return self._intensities[..., :: -1 if self._channels == "bgr" else 1].copy()

    @cached_property
    def bgr(self) -> np.ndarray:
        return self.rgb[..., ::-1].copy()

    @property
    def full_depth(self) -> None:
        return None

    @cached_property
    def yuv(self) -> Yuv:
        u, v = np.full((2, (self.height + 1) // 2, (self.width + 1) // 2), 128, np.uint8)
        if self._intensities.ndim == 2:
            y = self._intensities.copy()
        else:
            y = np.empty((self.height, self.width), np.uint8)
            convert_to_yuv(as_read_only(self._intensities.reshape(self.height, -1)), _WEIGHTS[self._channels], y, u, v)
        return Yuv(as_read_only(y), as_read_only(u), as_read_only(v), True, BT601)

    @cached_property
    def _intensities(self) -> np.ndarray:
        """The image as contiguous uint8, without alpha."""
        levels = frame_conversion.to_levels_with_nan_marker(self.array[None], self._value_range)
        return frame_conversion.round_levels(levels[0])
