"""Zivkovic's adaptive mixture, which OpenCV calls MOG2."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from unstill.core.errors import UsageError
from unstill.masks.values import BACKGROUND, FOREGROUND, SHADOW
from unstill.models.mixtures import layout
from unstill.models.mixtures.mixture import Mixture, compute_background
from unstill.models.parameters import parameter
from unstill.models.pixelwise import Kernel
from unstill.models.state import Layout, State
lazy from unstill.models.mixtures import mog2_kernel


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Mog2(Mixture):
    """A mixture that chooses its own number of modes. Its masks are those of OpenCV's MOG2, but the first is empty.

    References
    ----------
    .. [1] Z. Zivkovic, "Improved adaptive Gaussian mixture model for background subtraction", ICPR 2004.

    Examples
    --------
    >>> model = Mog2(history=200)
    >>> frames = np.full((30, 2, 3, 3), 90, np.uint8)
    >>> frames[-1, 0, 0] = 200
    >>> model.apply_batch(frames)[-1]
    array([[255,   0,   0],
           [  0,   0,   0]], dtype=uint8)
    """

    name = "mog2"
    paper = "Zivkovic, Improved adaptive Gaussian mixture model for background subtraction (2004)"

    history: int = parameter(
        500,
        "Length of the history, in frames (T). Raise it to keep stopped objects for longer.",
        low=1,
        search=(50, 20000),
    )
    rate: float | None = parameter(None, "A fixed learning rate (alpha), in place of 1 / history.", low=0, high=1)
    threshold: float = parameter(
        16.0, "Squared distance from the background, in variances. Raise it for less noise.", low=0, search=(4, 150)
    )
    match_threshold: float = parameter(
        9.0, "Squared distance, in variances, past which a pixel starts a new mode.", low=0, search=(4, 40)
    )
    background_share: float = parameter(
        0.9, "The weight that counts as background (1 - cf).", low=0, high=1, search=(0.4, 0.98)
    )
    initial_variance: float = parameter(
        15.0, "Variance of a new mode, summed over channels.", low=1e-6, search=(5, 200)
    )
    min_variance: float = parameter(4.0, "Minimum variance. Raise it for compressed video.", low=1e-6, search=(1, 60))
    max_variance: float = parameter(
        75.0, "Maximum variance. Raise it for water and leaves.", low=1e-6, search=(60, 600)
    )
    pruning: float = parameter(0.05, "How fast unused modes are dropped (cT).", low=0, high=1)
    shadows: bool = parameter(True, "Label shadows 127.", search=(True, False))
    shadow_test: Literal["zivkovic", "kaewtrakulpong"] = parameter(
        "zivkovic", "kaewtrakulpong allows as much colour error in a dark shadow as in a light one."
    )
    darkest_shadow: float = parameter(
        0.5, "Minimum ratio of shadow to background brightness (tau).", low=0, high=1, search=(0.3, 0.95)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_variance > self.max_variance:
            raise UsageError(f"min_variance is {self.min_variance:g}, above max_variance, {self.max_variance:g}.")

    def _prepare_kernel(self, channels: int) -> tuple[Kernel, Any]:
        return mog2_kernel.segment, self._create_kernel_parameters(
            mog2_kernel.KernelParameters,
            rate=-1 if self.rate is None else self.rate,
            shadow_label=SHADOW if self.shadows else FOREGROUND,
            fixed_shadow_bound=self.shadow_test == "kaewtrakulpong",
            first_label=BACKGROUND,
        )

    def _get_state_layout(self, shape: tuple[int, ...]) -> Layout:
        return layout.get_layout(shape, self.modes)

    def _get_background(self, state: State) -> np.ndarray:
        return compute_background(state.arrays, state.shape, self.background_share)
