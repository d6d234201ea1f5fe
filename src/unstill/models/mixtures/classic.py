"""The parameters that the Stauffer-Grimson, KaewTraKulPong and Lee mixtures share."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from unstill.models.mixtures.mixture import Mixture, compute_background
from unstill.models.parameters import parameter
from unstill.models.pixelwise import Kernel
from unstill.models.state import State
lazy from unstill.models.mixtures import ranked_kernel


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ClassicMixture(Mixture):
    """A mixture whose modes are never dropped, only overwritten. Deviations are for one channel, in levels of 255."""

    deviations: float = parameter(
        2.5,
        "Match distance, in standard deviations (lambda). Raise it for less noise.",
        low=0,
        high=7,
        search=(1.5, 5),
    )
    initial_deviation: float = parameter(
        15.0, "Standard deviation of a new mode, in levels (sigma 0).", low=0.01, high=255, search=(8, 40)
    )
    min_deviation: float = parameter(
        8.0,
        "Minimum standard deviation, in levels. Lower it for faint objects in clean video.",
        low=0.01,
        high=255,
        search=(2, 16),
    )
    shadows: bool | None = parameter(False, "Label shadows 127, by KaewTraKulPong's test.", search=(True, False))
    darkest_shadow: float = parameter(
        0.7, "Minimum ratio of shadow to background brightness (tau).", low=0, high=1, search=(0.3, 0.95)
    )

    def _get_shared_parameters(self, channels: int) -> dict[str, float]:
        shadows = channels > 1 if self.shadows is None else self.shadows
        return {
            "match_limit": self.deviations**2 * channels,
            "initial_variance": max(self.initial_deviation, self.min_deviation) ** 2,
            "min_variance": self.min_deviation**2,
            "darkest_shadow": self.darkest_shadow if shadows else 1,
        }


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RankedMixture(ClassicMixture):
    """A mixture that ranks modes by weight over deviation, and updates the first that matches."""

    decision: Literal["cumulative", "weight"] = parameter(
        "cumulative",
        "Which modes are background: the best ones, up to background_share, or those of at least min_weight.",
        search=("cumulative", "weight"),
    )
    background_share: float = parameter(
        0.7,
        "The weight that counts as background (T). Raise it for water and leaves.",
        low=0,
        high=1,
        search=(0.3, 0.95),
    )
    min_weight: float = parameter(
        0.25, "Minimum weight of a background mode, for decision=weight.", low=0, high=1, search=(0.05, 0.5)
    )

    def _prepare_ranked_kernel(self, channels: int, **values: float) -> tuple[Kernel, tuple[float, ...]]:
        return ranked_kernel.segment, self._create_kernel_parameters(
            ranked_kernel.KernelParameters,
            by_weight=self.decision == "weight",
            **self._get_shared_parameters(channels),
            **values,
        )

    def _get_background(self, state: State) -> np.ndarray:
        return compute_background(
            state.arrays, state.shape, self.background_share if self.decision == "cumulative" else 0
        )
