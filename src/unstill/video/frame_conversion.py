"""Frames backed by FFmpeg's: rotated upright, scaled to the video's size and converted on demand."""

import threading
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import av
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from unstill.core.errors import InputError
from unstill.video.frame import BT601, Frame, PlanarFrame, Yuv, convert_yuv_to_rgb

MAX_SIDE = 16384

# (Kr, Kb) by ITU-T H.273 matrix code. Like FFmpeg, we assume BT.601 for untagged frames.
_MATRICES = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
_ACCURATE = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_RGB_16_BIT = "gbrp16le"  # FFmpeg's conversion from 10-bit 4:2:0 to packed 16-bit RGB gives wrong colours.
_PACKED_FORMATS = {1: ("gray", "gray16le"), 3: ("rgb24", "rgb48le"), 4: ("rgba", "rgba64le")}
_scalers = threading.local()


def convert_av_frame(
    av_frame: av.VideoFrame, pixel_format: str, interpolation: Any = _ACCURATE, **options: Any
) -> av.VideoFrame:
    """A scaler is slow to create and not thread-safe, so each thread caches its own."""
    scaler = vars(_scalers).setdefault(f"{av_frame.format.name} to {pixel_format}", VideoReformatter())
    return scaler.reformat(av_frame, format=pixel_format, interpolation=interpolation, threads=1, **options)


def create_av_frame(image: np.ndarray) -> av.VideoFrame:
    """Wrap a grey, RGB or RGBA array of 8 or 16 bits."""
    pixel_format = _PACKED_FORMATS[image.shape[2] if image.ndim == 3 else 1][image.itemsize - 1]
    return av.VideoFrame.from_numpy_buffer(image.ravel().reshape(image.shape), pixel_format)


def create_frame(image: np.ndarray, index: int = 0, time: float = 0.0) -> Frame:
    """Return a frame for a grey or RGB array of 8 or 16 bits."""
    return DecodedFrame(index, time, create_av_frame(image), Geometry(image.shape[1], image.shape[0]))


def resize_image(image: np.ndarray, width: int, height: int) -> np.ndarray:
    if image.shape[:2] == (height, width):
        return image
    av_frame = create_av_frame(image)
    return convert_av_frame(av_frame, av_frame.format.name, width=width, height=height).to_ndarray()


def get_bit_depth(av_frame: av.VideoFrame) -> int:
    return max(av_frame.format.components[0].bits, 8)


def check_frame_size(width: int, height: int, name: str) -> None:
    if max(width, height) > MAX_SIDE:
        raise InputError(f"{name} has {width}x{height} frames; a side may be {MAX_SIDE} pixels at most.")


@dataclass(frozen=True)
class Geometry:
    """The stored size of a video's first frame, and the rotation, mirroring and stretching that a player applies."""

    stored_width: int
    stored_height: int
    is_transposed: bool = False
    row_step: int = 1
    column_step: int = 1
    stored_pixel_aspect: Fraction = Fraction(1)

    @classmethod
    def from_av_frame(cls, av_frame: av.VideoFrame, name: str, pixel_aspect: Fraction = Fraction(1)) -> Self:
        check_frame_size(av_frame.width, av_frame.height, name)
        matrix = av_frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls(av_frame.width, av_frame.height, stored_pixel_aspect=pixel_aspect)
        (x_to_x, x_to_y), (y_to_x, y_to_y) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].tolist()
        is_transposed = abs(x_to_y) > abs(x_to_x)
        scale_y, scale_x = (x_to_y, y_to_x) if is_transposed else (y_to_y, x_to_x)
        row_step, column_step = -1 if scale_y < 0 else 1, -1 if scale_x < 0 else 1
        return cls(av_frame.width, av_frame.height, is_transposed, row_step, column_step, pixel_aspect)

    @property
    def size(self) -> tuple[int, int]:
        """Upright width and height."""
        stored_size = self.stored_width, self.stored_height
        return stored_size[::-1] if self.is_transposed else stored_size

    @property
    def pixel_aspect(self) -> Fraction:
        """The width of an upright pixel over its height."""
        return 1 / self.stored_pixel_aspect if self.is_transposed else self.stored_pixel_aspect

    def rotate_upright(self, array: np.ndarray) -> np.ndarray:
        if not self.is_transposed and self.row_step == self.column_step == 1:
            return array
        return (array.swapaxes(0, 1) if self.is_transposed else array)[:: self.row_step, :: self.column_step].copy()


class DecodedFrame(Frame):
    def __init__(self, index: int, time: float, av_frame: av.VideoFrame, geometry: Geometry) -> None:
        super().__init__(index, time, *geometry.size)
        self.pixel_aspect = geometry.pixel_aspect
        self._av_frame, self._geometry = av_frame, geometry
        self._cache: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"pixel_aspect": self.pixel_aspect}
        if self._is_yuv420():
            return PlanarFrame, (self.index, self.time, self.yuv), state
        return create_frame, (self.rgb if self.full_depth is None else self.full_depth, self.index, self.time), state

    @property
    def rgb(self) -> np.ndarray:
        return self._get_array("rgb24")

    @property
    def bgr(self) -> np.ndarray:
        return self._get_array("bgr24")

    @property
    def full_depth(self) -> np.ndarray | None:
        return self._get_array(_RGB_16_BIT) if get_bit_depth(self._av_frame) > 8 else None

    @property
    def yuv(self) -> Yuv:
        if "yuv" not in self._cache:
            format_name = self._av_frame.format.name
            if format_name in ("yuv420p", "yuvj420p"):
                av_frame = self._convert_format(format_name)
            elif format_name.startswith(("yuv", "nv", "p0")):
                colour_range = ColorRange.JPEG if _is_full_range(self._av_frame) else ColorRange.MPEG
                av_frame = self._convert_format("yuv420p", src_color_range=colour_range, dst_color_range=colour_range)
            else:
                av_frame = self._convert_format("yuv420p", dst_colorspace="itu601", dst_color_range=ColorRange.JPEG)
            y, u, v = map(self._convert_plane, av_frame.planes)
            self._cache["yuv"] = Yuv(y, u, v, _is_full_range(av_frame), _MATRICES.get(av_frame.colorspace, BT601))
        return self._cache["yuv"]

    def _is_yuv420(self) -> bool:
        return self._av_frame.format.name in ("yuv420p", "yuvj420p", "nv12")  # Hardware decoders output NV12.

    def _convert_format(self, pixel_format: str, **options: Any) -> av.VideoFrame:
        av_frame, width, height = self._av_frame, self._geometry.stored_width, self._geometry.stored_height
        if (av_frame.format.name, av_frame.width, av_frame.height) == (pixel_format, width, height):
            return av_frame
        return convert_av_frame(av_frame, pixel_format, width=width, height=height, **options)

    def _convert_plane(self, plane: Any) -> np.ndarray:
        rows = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width]
        array = self._geometry.rotate_upright(rows if plane.line_size > 0 else rows[::-1].copy())
        array.flags.writeable = False
        return array

    def _get_array(self, pixel_format: str) -> np.ndarray:
        if pixel_format not in self._cache:
            if self._is_yuv420() and pixel_format != _RGB_16_BIT:
                self._cache[pixel_format] = convert_yuv_to_rgb(self.yuv, bgr=pixel_format == "bgr24")
            else:
                av_frame = self._convert_format(pixel_format)
                array = self._geometry.rotate_upright(av_frame.to_ndarray())
                # Callers draw on these arrays, so they must not share the decoder's memory.
                self._cache[pixel_format] = array.copy() if av_frame is self._av_frame else np.ascontiguousarray(array)
        return self._cache[pixel_format]


def _is_full_range(av_frame: av.VideoFrame) -> bool:
    return av_frame.color_range == ColorRange.JPEG or av_frame.format.name.startswith("yuvj")
