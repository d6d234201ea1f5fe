"""A cache of decoded frames in a memory-mapped temporary file, shared by all trials."""

import math
import mmap
import shutil
import tempfile
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np

from unstill.core.errors import OutputError
from unstill.video.frame import Frame, PlanarFrame, Yuv

_ALIGNMENT = 64
_RESERVED_DISK_BYTES = 200 << 20


class _ArrayLocation(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


class CachedFrame(NamedTuple):
    """The location of one frame: three planes and `metadata` for a `Frame`, or one array."""

    locations: list[_ArrayLocation]
    metadata: tuple[Any, ...] = ()


class FrameCache:
    """Add every frame first; after that, `get_frame` is thread-safe."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="unstill-", buffering=0)  # noqa: SIM115
        self._capacity = shutil.disk_usage(tempfile.gettempdir()).free - _RESERVED_DISK_BYTES
        self._size = 0
        self._memory_map: mmap.mmap | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._memory_map = None  # unmapped when the last view of it is released
        self._file.close()

    def add_frame(self, image: np.ndarray | Frame) -> CachedFrame:
        if not isinstance(image, Frame):
            return CachedFrame([self._write_array(image)])
        y, u, v, *colour_metadata = image.yuv
        return CachedFrame(
            [self._write_array(plane) for plane in (y, u, v)], (image.index, image.time, *colour_metadata)
        )

    def get_frame(self, cached: CachedFrame) -> Any:
        """Return a read-only view of the array or frame."""
        if self._memory_map is None:
            self._memory_map = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        arrays = [np.ndarray(shape, dtype, self._memory_map, offset) for offset, shape, dtype in cached.locations]
        if not cached.metadata:
            return arrays[0]
        index, time, *colour_metadata = cached.metadata
        return PlanarFrame(index, time, Yuv(*arrays, *colour_metadata))  # type: ignore[arg-type]

    def _write_array(self, array: np.ndarray) -> _ArrayLocation:
        location = _ArrayLocation(math.ceil(self._size / _ALIGNMENT) * _ALIGNMENT, array.shape, array.dtype)
        self._size = location.offset + array.nbytes
        with suppress(OSError):
            self._file.seek(location.offset)
            if self._size <= self._capacity and self._file.write(np.ascontiguousarray(array).data) == array.nbytes:
                return location
        raise OutputError(
            f"The decoded frames need more than the {location.offset / 1e9:.1f} GB "
            f"that are free in {tempfile.gettempdir()}. "
            "Use shorter clips, or set TMPDIR to a larger disk."
        )
