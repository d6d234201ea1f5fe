"""The base of the models whose pixels are independent. Their state is in blocks of 16: [..., block, ..., lane]."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from unstill.kernels.arrays import count_blocks
from unstill.kernels.threads import parallel_for
from unstill.models.base import Model

Kernel = Callable[..., None]

GRAIN = 2000
"""Blocks that take about 50 microseconds."""


def run_kernel(kernel: Kernel, arguments: tuple[Any, ...], frames: Any, learn: np.ndarray) -> Any:
    """Call `kernel(*arguments, frames, learn, masks, start, stop)` on all blocks, and return the masks."""
    shape = frames.shape[:3]
    masks, block_count = np.empty(shape, np.uint8), count_blocks(shape[1] * shape[2])
    parallel_for(kernel, *arguments, frames, learn, masks, total=block_count, grain=GRAIN // shape[0])
    return masks


def unblock_array(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Reshape [block, lane, ...] to (H, W, ...)."""
    rest = values.shape[2:]
    return values.reshape(-1, *rest)[: shape[0] * shape[1]].reshape(*shape[:2], *rest)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PixelwiseModel(Model):
    """A model in which no pixel depends on another."""

    benefits_from_batching = True
