"""The frame types. Importing this module loads neither PyAV nor Numba."""

from abc import ABC, abstractmethod
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unstill.core.errors import UsageError
from unstill.kernels.arrays import as_read_only
lazy from unstill.video.colour_kernel import convert_planes

BT601 = (0.299, 0.114)
TRANSFER_PQ, TRANSFER_HLG = 16, 18


class ColourTags(NamedTuple):
    """The colour code points of ITU-T H.273, in which 2 means unspecified."""

    primaries: int = 2
    transfer: int = 2
    matrix: int = 2

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (TRANSFER_PQ, TRANSFER_HLG)


class Yuv(NamedTuple):
    """An image in 8-bit 4:2:0. The planes are read-only, and their rows may be padded."""

    y: np.ndarray
    u: np.ndarray
    v: np.ndarray
    full_range: bool
    matrix: tuple[float, float]
    """The weights of red and of blue in luma: (Kr, Kb)."""


class Frame(ABC):
    """One frame of a video, upright. Each pixel format is computed on first access and cached.

    Attributes
    ----------
    index : int
        Its position in the whole video, from 0.
    time : float
        Seconds from the video's first frame.
    width, height : int
    pixel_aspect : Fraction
        The displayed width of a pixel over its height.
    arrival_time : float
        `time.monotonic()` when its packet was read, or 0 if it has none.
    """

    pixel_aspect = Fraction(1)
    arrival_time = 0.0

    def __init__(self, index: int, time: float, width: int, height: int) -> None:
        self.index, self.time, self.width, self.height = index, time, width, height

    def __repr__(self) -> str:
        return f"<Frame {self.index} at {self.time:.3f} s, {self.width}x{self.height}>"

    @property
    @abstractmethod
    def rgb(self) -> np.ndarray:
        """uint8 (H, W, 3)."""

    @property
    @abstractmethod
    def bgr(self) -> np.ndarray:
        """uint8 (H, W, 3), in OpenCV's order."""

    @property
    @abstractmethod
    def full_depth(self) -> np.ndarray | None:
        """uint16 RGB (H, W, 3) where the source has more than 8 bits; otherwise None."""

    @property
    @abstractmethod
    def yuv(self) -> Yuv:
        """8-bit 4:2:0 planes: the decoder's own, without a copy, if it has that format."""


class PlanarFrame(Frame):
    """A frame backed by YUV planes."""

    def __init__(self, index: int, time: float, yuv: Yuv) -> None:
        super().__init__(index, time, yuv.y.shape[1], yuv.y.shape[0])
        y, u, v = (as_read_only(plane) for plane in yuv[:3])
        if not (u.shape == v.shape == ((self.height + 1) // 2, (self.width + 1) // 2)):
            raise UsageError(f"Planes of {y.shape}, {u.shape} and {v.shape} are not 4:2:0.")
        self._yuv = yuv._replace(y=y, u=u, v=v)

    @cached_property
    def rgb(self) -> np.ndarray:
        return convert_yuv_to_rgb(self._yuv)

    @cached_property
    def bgr(self) -> np.ndarray:
        return convert_yuv_to_rgb(self._yuv, bgr=True)

    @property
    def full_depth(self) -> None:
        return None

    @property
    def yuv(self) -> Yuv:
        return self._yuv


def convert_yuv_to_rgb(yuv: Yuv, *, bgr: bool = False) -> np.ndarray:
    return convert_planes(yuv[:3], yuv.full_range, yuv.matrix, bgr=bgr)
