"""Validation of frames, and conversion to and from levels: the values from 0 to 255 that kernels read."""

import functools
import math
import re
from typing import Any, NamedTuple

import numpy as np

from unstill.core.errors import UsageError
from unstill.kernels.arrays import as_read_only
from unstill.video.frame import Frame
lazy from unstill.models.frame_conversion_kernel import rescale_to_levels, reverse_channels

MAX_SIDE = 16384
_MAX_CHANNELS = 4
ValueRange = tuple[float, float] | None


class FrameFormat(NamedTuple):
    """The shape and dtype of a frame as the caller gives it."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def working_shape(self) -> tuple[int, ...]:
        """(H, W) for grey and (H, W, 3) for colour."""
        return (*self.shape[:2], 3) if self.shape[2:] in ((3,), (4,)) else self.shape[:2]

    def __str__(self) -> str:
        return f"{self.shape[1]}x{self.shape[0]} {'colour' if len(self.working_shape) == 3 else 'grey'}"


@functools.lru_cache(maxsize=64)
def validate_frame_format(shape: tuple[int, ...], dtype: np.dtype) -> FrameFormat:
    if len(shape) not in (2, 3) or shape[2:] not in ((), (1,), (2,), (3,), (4,)):
        hint = " For several frames, use apply_batch." if len(shape) == 4 else ""
        raise UsageError(f"A frame must have the shape (height, width) or (height, width, 3), not {shape}.{hint}")
    if not (0 < shape[0] <= MAX_SIDE and 0 < shape[1] <= MAX_SIDE):
        raise UsageError(f"Each side of a frame must be from 1 to {MAX_SIDE} pixels, not {shape[1]}x{shape[0]}.")
    if dtype.kind != "f" and dtype.char not in "BH":
        raise UsageError(f"A frame must be uint8, uint16 or floating point, not {dtype}. Convert it with astype.")
    return FrameFormat(shape, dtype)


def as_array(frame: Any) -> np.ndarray:
    if frame is None:
        raise UsageError("The frame is None. Most readers return that when a file is missing or has ended.")
    if getattr(frame, "mode", None) == "P":  # a Pillow image would give its palette indices
        frame = frame.convert("RGB")
    try:
        array = np.asarray(frame)
    except (ValueError, TypeError) as error:
        raise UsageError(f"A frame must be an array, not this {type(frame).__name__}: {error}") from None
    if not array.ndim:
        raise UsageError(f"A frame must be an array or one frame of a Video, not this {type(frame).__name__}.")
    return array


def check_is_batch(frames: np.ndarray, function_name: str) -> None:
    """Reject one image with a channel axis, which would be misread as grey frames up to 4 pixels wide."""
    if frames.ndim < 3 or (frames.ndim == 3 and frames.shape[2] <= _MAX_CHANNELS < frames.shape[1]):
        raise UsageError(
            f"{function_name} takes frames of shape (N, height, width) or (N, height, width, 3), but {frames.shape} is "
            "the shape of one frame. Pass frame[None], or frames[..., None] for grey frames up to 4 pixels wide."
        )


def frame_to_array(frame: Any, channels: str) -> np.ndarray:
    """Return an array unchanged, or convert a `Frame` at its full bit depth to the channel order `channels`."""
    if not isinstance(frame, Frame):
        return as_array(frame)
    full_depth = frame.full_depth
    if full_depth is None:
        return frame.bgr if channels == "bgr" else frame.rgb
    return full_depth[..., ::-1] if channels == "bgr" else full_depth


def validate_common_format(arrays: list[np.ndarray]) -> FrameFormat:
    first = validate_frame_format(arrays[0].shape, arrays[0].dtype)
    for other in arrays:
        if (other.shape, other.dtype) != first:
            raise UsageError(
                f"The frames must have one dtype and shape, but there are both {first.dtype} {first.shape} and "
                f"{other.dtype} {other.shape}."
            )
    return first


def parse_value_range(value: Any) -> ValueRange:
    """Parse the `value_range` parameter from a pair or from text such as ``7000:9000``."""
    if value is None:
        return None
    try:
        low, high = map(float, re.split(r"\.\.|[:,\s]+", value.strip("()[] ")) if isinstance(value, str) else value)
    except TypeError, ValueError:
        low = high = math.nan
    if not 1e-30 < high - low < 1e30:
        raise UsageError(f"value_range must be two numbers, low then high, such as 7000:9000, not {value!r}.")
    return low, high


def _get_full_scale(dtype: np.dtype, value_range: ValueRange) -> tuple[float, float]:
    return value_range or (0.0, 1.0 if dtype.kind == "f" else float(np.iinfo(dtype).max))


def pack_frames(frames: np.ndarray) -> np.ndarray:
    """Return frames (N, H, W[, C]) without alpha, contiguous and read-only. They are copied only if necessary."""
    if frames.ndim == 4 and frames.shape[3] != 3:
        frames = frames[..., :3] if frames.shape[3] == 4 else frames[..., 0]
    if frames.ndim == 4 and frames.strides[2:] != (3 * frames.itemsize, frames.itemsize):
        # NumPy copies three elements at a time from such a view, which takes longer than most models do.
        copy = np.empty(frames.shape, frames.dtype)
        if frames.dtype == np.uint8 and frames[..., ::-1].flags.c_contiguous:
            reverse_channels(as_read_only(frames[..., ::-1]), copy)
        else:
            for channel in range(3):
                copy[..., channel] = frames[..., channel]
        frames = copy
    return as_read_only(frames)


def to_levels(frames: np.ndarray, value_range: ValueRange) -> tuple[np.ndarray, np.ndarray | None]:
    """Convert frames (N, H, W[, C]) to uint8 or float32 levels. Also return the mask of NaN pixels, or None."""
    frames = pack_frames(frames)
    if frames.dtype == np.uint8 and value_range is None:
        return frames, None
    low, high = _get_full_scale(frames.dtype, value_range)
    if frames.dtype not in (np.uint8, np.uint16, np.float32):
        with np.errstate(over="ignore"):
            frames = as_read_only(frames.astype(np.float32))
    levels = np.empty(frames.shape, np.float32)
    is_out_of_range, has_nan = rescale_to_levels(frames.reshape(-1), levels.reshape(-1), low, 255 / (high - low))
    if is_out_of_range and frames.dtype.kind == "f":
        raise UsageError(
            f"The frame holds values from {np.nanmin(frames):g} to {np.nanmax(frames):g}, but full scale is {low:g} to "
            f"{high:g}. Pass value_range=(low, high), such as value_range=(0, 255)."
        )
    nan_mask = np.isnan(frames).reshape(*frames.shape[:3], -1).any(axis=3) if has_nan else None
    return as_read_only(levels), nan_mask


def to_levels_with_nan_marker(frames: np.ndarray, value_range: ValueRange) -> np.ndarray:
    """As `to_levels`, with NaN pixels at -1."""
    levels, nan_mask = to_levels(frames, value_range)
    if nan_mask is None:
        return levels
    marked = levels.copy()
    marked[nan_mask] = -1
    return as_read_only(marked)


def round_levels(levels: np.ndarray) -> np.ndarray:
    """Round levels to uint8. A uint8 array is not copied."""
    return levels if levels.dtype == np.uint8 else np.rint(levels).clip(0, 255).astype(np.uint8)


def from_levels(levels: np.ndarray, frame_format: FrameFormat, value_range: ValueRange) -> np.ndarray:
    """Convert an image of levels to `frame_format`. An alpha channel is opaque."""
    if levels.dtype == frame_format.dtype == np.uint8 and levels.shape == frame_format.shape and value_range is None:
        return levels.copy()
    low, high = _get_full_scale(frame_format.dtype, value_range)
    values = levels.astype(np.float32).reshape(*frame_format.shape[:2], -1) * ((high - low) / 255) + low
    if frame_format.shape[2:] in ((2,), (4,)):
        values = np.dstack(
            [values, np.full(frame_format.shape[:2], _get_full_scale(frame_format.dtype, None)[1], np.float32)]
        )
    if frame_format.dtype.kind != "f":
        values = np.rint(values).clip(0, np.iinfo(frame_format.dtype).max)
    return values.astype(frame_format.dtype).reshape(frame_format.shape)
