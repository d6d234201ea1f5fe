"""Models whose background is one image. They differ only in how that image follows the frames.

Released pickles refer to these classes by this module's path.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from unstill.kernels.arrays import WIDTH, count_blocks
from unstill.kernels.threads import parallel_for
from unstill.models.base import Model
from unstill.models.parameters import parameter
from unstill.models.plates.constants import STEPS_PER_LEVEL
from unstill.models.state import FrameBatch, Layout, State
lazy from unstill.models.plates.compare_kernel import compare_frames

_GRAIN_BLOCKS = 16_000
SAMUEL = "Samuel, Comparison of complex background subtraction algorithms using a fixed camera"


def get_image_layout(shape: tuple[int, ...]) -> tuple[tuple[int, ...], type]:
    return (count_blocks(shape[0] * shape[1]), math.prod(shape[2:]), WIDTH), np.uint16


def decode_levels(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    steps = image.transpose(0, 2, 1).reshape(-1)[: math.prod(shape)].reshape(shape)
    return (np.maximum(steps, 1) - 1) * np.float32(1 / STEPS_PER_LEVEL)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ReferenceImageModel(Model):
    """A pixel is foreground when it is further than a threshold from the image."""

    paper = SAMUEL

    threshold: float = parameter(
        25.0, "Foreground threshold, in levels (Ts). Raise it for less noise.", low=0, high=255, search=(5, 80)
    )
    distance: Literal["grey", "largest"] = parameter(
        "largest", "Compare the channel that differs most, or brightness as the paper does.", search=("grey", "largest")
    )

    def _get_state_layout(self, shape: tuple[int, ...]) -> Layout:
        return {"picture": get_image_layout(shape)}

    def _get_background(self, state: State) -> np.ndarray:
        return decode_levels(state.arrays["picture"], state.shape)

    def _compare_frames(
        self, image: np.ndarray, batch: FrameBatch, max_step: float, threshold: float | None = None
    ) -> np.ndarray:
        """Compare the frames with `image`, which moves toward each by up to `max_step` levels."""
        masks = np.empty(batch.frames.shape[:3], np.uint8)
        threshold = self.threshold if threshold is None else threshold
        parameters = (
            threshold,
            0.0 if batch.frozen else float(max_step),
            self.distance == "grey",
            self.channels == "bgr",
        )
        grain = _GRAIN_BLOCKS // len(masks)
        parallel_for(compare_frames, batch.frames, image, batch.learn, parameters, masks, total=len(image), grain=grain)
        return masks


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Difference(ReferenceImageModel):
    """The difference from the previous frame. It ignores whatever is still or slow, the inside of an object too.

    Examples
    --------
    >>> Difference().apply_batch(np.array([[[10, 10]], [[10, 90]], [[10, 90]]], np.uint8))[:, 0]
    array([[  0,   0],
           [  0, 255],
           [  0,   0]], dtype=uint8)
    """

    name = "difference"

    def _segment_batch(self, state: State, batch: FrameBatch) -> np.ndarray:
        return self._compare_frames(state.arrays["picture"], batch, max_step=255)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Median(ReferenceImageModel):
    """The approximate median: the background moves toward each frame by a fixed step, and settles on the median.

    References
    ----------
    .. [1] N. McFarlane and C. Schofield, "Segmentation and tracking of piglets in images", 1995.

    Examples
    --------
    >>> model = Median()
    >>> masks = model.apply_batch(np.array([[[10]], [[90]], [[90]]], np.uint8))
    >>> model.background()
    array([[12]], dtype=uint8)
    """

    name = "median"
    paper = "McFarlane and Schofield, Segmentation and tracking of piglets in images (1995)"

    step: float = parameter(
        1.0,
        "Levels per frame. Lower it to keep stopped objects for longer.",
        low=1 / STEPS_PER_LEVEL,
        high=255,
        search=(0.02, 2),
    )

    def _segment_batch(self, state: State, batch: FrameBatch) -> np.ndarray:
        return self._compare_frames(state.arrays["picture"], batch, max_step=self.step)
