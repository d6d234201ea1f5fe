"""Modes of texture, colour and intensity."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from unstill.kernels.arrays import WIDTH, allocate_aligned_zeros, count_blocks
from unstill.kernels.threads import parallel_for
from unstill.models.base import Model
from unstill.models.parameters import parameter
from unstill.models.state import FrameBatch, Layout, State
from unstill.models.texture.constants import BITS, CELLS
lazy from unstill.models.texture.kernel import KernelParameters, segment

PICKS = ("joint", "texture", "colour")
_GRAIN_PIXELS = 10_000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Texture(Model):
    """A few modes per pixel, each with a binary texture pattern, a patch of hue and saturation, and an intensity.

    This is a reconstruction. The features and the matching rule come from a reader's notes on the paper; the
    distances, updates and values are our own. Texture and hue survive a weak shadow, and intensity serves flat areas.

    References
    ----------
    .. [1] "Background subtraction based on a combination of texture, color and intensity", ICSP 2008.

    Examples
    --------
    A shadow that keeps the hue is background, and a patch of another hue is not.

    >>> model = Texture()
    >>> ground = np.full((1, 1, 3), (60, 120, 60), np.uint8)
    >>> model.seed(ground)
    >>> model.apply(ground // 4 * 3, learn=False), model.apply(ground[..., [1, 0, 2]], learn=False)
    (array([[0]], dtype=uint8), array([[255]], dtype=uint8))
    """

    name = "texture"
    paper = "Background subtraction based on a combination of texture, color and intensity (2008), reconstructed"
    reads_neighbours = True

    modes: int = parameter(4, "Modes per pixel (K).", low=1, high=16)
    rate: float = parameter(
        0.005,
        "Learning rate (alpha). Lower it to keep stopped objects for longer.",
        low=1e-4,
        high=1,
        search=(5e-4, 0.05),
    )
    pick: Literal["joint", "texture", "colour"] = parameter(
        "joint", "The distance that picks a pixel's mode. The paper uses texture.", search=PICKS
    )
    decision: Literal["cumulative", "any"] = parameter(
        "cumulative", "Which matches are background: those of the heavier modes or, as in the notes, any."
    )
    background_share: float = parameter(
        0.7, "The weight that counts as background (T).", low=0, high=1, search=(0.4, 0.95)
    )
    texture_threshold: float = parameter(
        0.7, "The fraction of the pattern's bits that may differ.", low=1e-3, high=1, search=(0.2, 0.9)
    )
    colour_threshold: float = parameter(
        0.2, "The distance in hue and saturation, where full saturation is 1.", low=1e-3, high=2, search=(0.05, 0.6)
    )
    intensity_threshold: float = parameter(
        0.16, "The difference in brightness, where white is 1.", low=1e-3, high=1, search=(0.05, 0.4)
    )
    adaptive: bool = parameter(
        False, "Let each mode scale the thresholds by 0.5 to 1.5, to suit its noise.", search=(False, True)
    )
    tolerance: float = parameter(
        4.0, "Levels within which a neighbour counts as equal (n).", low=0, high=255, search=(1, 12)
    )

    @cached_property
    def _kernel_parameters(self) -> Any:
        values = self.parameters | {"pick": PICKS.index(self.pick), "is_bgr": self.channels == "bgr"}
        if self.decision == "any":
            values["background_share"] = math.inf
        return KernelParameters(*(np.float32(values[name]) for name in KernelParameters._fields))

    def _get_state_layout(self, shape: tuple[int, ...]) -> Layout:
        # Each row is whole blocks. Modes come first, so a mode takes no memory where it is never needed.
        row, channels = count_blocks(shape[1]), math.prod(shape[2:])
        blocks = shape[0] * row
        return {
            "weights": ((blocks, self.modes, WIDTH), np.float32),
            "means": ((self.modes, blocks, channels, WIDTH), np.float32),
            "features": ((self.modes, blocks, BITS + (2 * CELLS if channels == 3 else 0), WIDTH), np.int16),
            "spreads": ((self.modes, blocks, 3 if self.adaptive else 0, WIDTH), np.float32),
        }

    def _segment_batch(self, state: State, batch: FrameBatch) -> np.ndarray:
        modes = tuple(state.arrays[name] for name in ("weights", "means", "features", "spreads"))
        masks = np.empty(batch.frames.shape[:3], np.uint8)
        height, width = state.shape[:2]

        def segment_rows(start: int, stop: int) -> None:
            lines, current_features = (
                allocate_aligned_zeros((3, 3, (count_blocks(width) + 2) * WIDTH), np.int16),
                allocate_aligned_zeros((BITS + 2 * CELLS, WIDTH), np.int16),
            )
            for index, mask in enumerate(masks):
                rate = max(self.rate, 1 / (state.frame_count + index + 1))
                segment(
                    batch.frames[index : index + 1],
                    batch.learn,
                    modes,
                    self._kernel_parameters,
                    rate,
                    lines,
                    current_features,
                    mask,
                    start,
                    stop,
                )

        parallel_for(segment_rows, total=height, grain=max(_GRAIN_PIXELS // width, 8))
        return masks

    def _get_background(self, state: State) -> np.ndarray:
        strongest_mode = state.arrays["weights"].argmax(axis=1)
        means = np.take_along_axis(state.arrays["means"], strongest_mode[None, :, None], 0)[0].transpose(0, 2, 1)
        return means.reshape(state.shape[0], -1, *state.shape[2:])[:, : state.shape[1]]
