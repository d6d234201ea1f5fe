"""Zivkovic and van der Heijden's k-nearest-neighbours model, which OpenCV calls KNN."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from unstill.core.errors import UsageError
from unstill.kernels.arrays import WIDTH, as_read_only
from unstill.masks.values import FOREGROUND, SHADOW
from unstill.models import frame_conversion
from unstill.models.knn import layout
from unstill.models.parameters import parameter
from unstill.models.pixelwise import PixelwiseModel, run_kernel, unblock_array
from unstill.models.state import Arrays, FrameBatch, Layout, State
lazy from unstill.models.knn import kernel

_SEED_FRAME_COUNT = 2**53


def segment_frames(arrays: Arrays, parameters: Any, rates: list[float], frames: Any, learn: np.ndarray) -> Any:
    """Return the masks of uint8 `frames`, and learn from each at its rate. A rate of 0 stores no sample."""
    samples = arrays["samples"]
    schedule = layout.advance_clocks(arrays["clocks"], rates, len(samples) // layout.RING_COUNT)
    return run_kernel(kernel.segment, (samples, arrays["ages"], parameters, schedule), frames, learn)


def find_background(samples: np.ndarray, shape: tuple[int, ...], fallback: Any) -> np.ndarray:
    """Return each pixel's first flagged sample, or `fallback` [block, channel, lane] where it has none."""
    colours = np.where(is_found := samples[0, :, -1:] != 0, samples[0, :, :-1], fallback).astype(np.uint8)
    blocks = np.flatnonzero(~is_found.all(axis=(1, 2)))
    for sample in samples[1:]:
        is_new = (sample[blocks, -1:] != 0) & ~is_found[blocks]
        colours[blocks] = np.where(is_new, sample[blocks, :-1], colours[blocks])
        is_found[blocks] |= is_new
        blocks = blocks[~is_found[blocks].all(axis=(1, 2))]
    return unblock_array(colours.transpose(0, 2, 1), shape).reshape(shape)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Knn(PixelwiseModel):
    """Past samples of each pixel, of which a few must be near for it to be background. OpenCV calls it KNN.

    OpenCV draws the times of its samples at random; here they follow a fixed schedule, so results are repeatable.
    The first `2 * neighbours` masks are empty, where OpenCV's are all foreground.

    References
    ----------
    .. [1] Z. Zivkovic and F. van der Heijden, "Efficient adaptive density estimation per image pixel for the task of
           background subtraction", Pattern Recognition Letters 27, 2006.

    Examples
    --------
    >>> frames = np.full((30, 1, 2, 3), 90, np.uint8)
    >>> frames[-1, 0, 0] = 200
    >>> Knn().apply_batch(frames)[-1]
    array([[255,   0]], dtype=uint8)
    """

    name = "knn"
    paper = "Zivkovic and van der Heijden, Efficient adaptive density estimation per image pixel (2006)"

    history: int = parameter(
        500, "Length of the history, in frames. Raise it to keep stopped objects for longer.", low=1, search=(50, 20000)
    )
    rate: float | None = parameter(None, "A fixed learning rate (alpha), in place of 1 / history.", low=1e-9, high=1)
    threshold: float = parameter(
        400.0,
        "Squared distance, in levels, below which a sample is near.",
        low=1,
        high=layout.MAX_THRESHOLD,
        search=(100, 3000),
    )
    samples: int = parameter(7, "Samples in each of a pixel's three buffers (N).", low=1, high=layout.MAX_RING_LENGTH)
    neighbours: int = parameter(
        2, "Near samples that make a pixel background (k).", low=1, high=layout.MAX_NEIGHBOURS, search=(1, 4)
    )
    shadows: bool = parameter(True, "Label shadows 127.", search=(True, False))
    darkest_shadow: float = parameter(
        0.5, "Minimum ratio of shadow to background brightness (tau).", low=0, high=1, search=(0.3, 0.95)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.neighbours > layout.RING_COUNT * self.samples:
            raise UsageError(f"neighbours is {self.neighbours}, above 3 x samples = {3 * self.samples}.")

    @cached_property
    def _kernel_parameters(self) -> Any:
        shadow_label = SHADOW if self.shadows else FOREGROUND
        warm_up_frames = min(2 * self.neighbours, 255)  # k samples to flag the next, then k flagged ones
        return kernel.KernelParameters(
            *map(float, (self.threshold, self.neighbours, self.darkest_shadow, shadow_label, warm_up_frames))
        )

    def _get_state_layout(self, shape: tuple[int, ...]) -> Layout:
        return layout.get_layout(shape, self.samples) | {"seeded": ((), bool)}

    def _segment_batch(self, state: State, batch: FrameBatch) -> np.ndarray:
        first = state.frame_count + 1 + (_SEED_FRAME_COUNT if state.arrays["seeded"] else 0)
        rates = [self._get_rate(frame) * (not batch.frozen) for frame in range(first, first + len(batch.frames))]
        frames = batch.frames
        if frames.dtype != np.uint8:
            frames = as_read_only(frame_conversion.round_levels(frames))
        return segment_frames(state.arrays, self._kernel_parameters, rates, frames, batch.learn)

    def _get_rate(self, frame_number: int) -> float:
        # A fixed rate applies once the rings are full: before that, its long periods would leave them empty.
        if self.rate is not None and frame_number > layout.RING_COUNT * self.samples:
            return self.rate
        return 1 / min(2 * frame_number, self.history)

    def _seed_state(self, state: State, batch: FrameBatch) -> None:
        """Fill every slot with the image."""
        samples, area = state.arrays["samples"], state.shape[0] * state.shape[1]
        fields = np.zeros((samples.shape[1] * WIDTH, samples.shape[2]), np.uint8)
        fields[:area, :-1] = frame_conversion.round_levels(batch.frames[0]).reshape(area, -1)
        fields[:area, -1] = batch.learn
        samples[...] = fields.reshape(-1, WIDTH, samples.shape[2]).transpose(0, 2, 1)
        state.arrays["ages"][...], state.arrays["seeded"][()] = samples[0, :, -1] * 255, True

    def _get_background(self, state: State) -> np.ndarray:
        samples = state.arrays["samples"]
        return find_background(samples, state.shape, fallback=samples[0, :, :-1])
