"""A model's learned state, and the input of its kernel."""

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
lazy import psutil

from unstill.core.errors import UsageError
from unstill.kernels.arrays import allocate_aligned_zeros, as_read_only
from unstill.models.frame_conversion import FrameFormat
from unstill.video.frame import Yuv

Layout = dict[str, tuple[tuple[int, ...], DTypeLike]]
"""Shape and dtype by name. A name that starts with an underscore is scratch space, and is not saved."""

Arrays = dict[str, np.ndarray]

LEARN_ALL, LEARN_NONE = as_read_only(np.ones(1, bool)), as_read_only(np.zeros(1, bool))
"""Values of `FrameBatch.learn`."""

_MIN_CHECKED_BYTES = 64 * 2**20
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@dataclass
class State:
    """All that a model has learned. The arrays start as zeros, which must mean "nothing learned"."""

    frame_format: FrameFormat
    arrays: Arrays
    frame_count: int = 0
    """Frames learned."""
    time: float | None = None
    """Timestamp of the last learned frame, in seconds."""
    has_result: bool = False
    """Whether the scratch space describes a frame."""
    nan_mask: np.ndarray | None = None
    """The NaN pixels of that frame, or None."""

    @property
    def shape(self) -> tuple[int, ...]:
        """(H, W) or (H, W, 3)."""
        return self.frame_format.working_shape


class FrameBatch(NamedTuple):
    """Consecutive frames, ready for a kernel."""

    frames: np.ndarray
    """(N, H, W) or (N, H, W, 3) in the model's channel order: uint8 or float32 from 0 to 255, contiguous, read-only."""
    learn: np.ndarray
    """Flat read-only booleans, one for all pixels or one for each. Where false, a pixel's state must not change."""
    frozen: bool
    """If True, only scratch arrays may change."""
    intervals: list[float]
    """Seconds from the last learned frame to each frame."""
    planes: Yuv | None = None
    """One decoded frame in place of `frames`, for a model that sets `reads_planes`."""
    reduced: bool = False
    """The masks may stay at the model's working size."""


def check_memory(size: int, purpose: str) -> None:
    """Raise `UsageError` if `size` bytes exceed the free memory or the container's limit."""
    if size > _MIN_CHECKED_BYTES:
        free = psutil.virtual_memory().available
        with suppress(OSError, ValueError):
            free = min(free, int(_CONTAINER_LIMIT.read_text()))
        if size > free:
            raise UsageError(
                f"{purpose} needs {size / 1e6:,.0f} MB of memory, but only {free / 1e6:,.0f} MB are free. "
                "Use smaller frames or a model with less state."
            )


def allocate_arrays(layout: Layout, purpose: str) -> Arrays:
    check_memory(sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout.values()), purpose)
    return {name: allocate_aligned_zeros(shape, dtype) for name, (shape, dtype) in layout.items()}
