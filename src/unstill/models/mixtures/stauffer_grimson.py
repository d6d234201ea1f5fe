"""Stauffer and Grimson's mixture."""

from dataclasses import dataclass
from typing import Any, Literal

from unstill.models.mixtures import layout
from unstill.models.mixtures.classic import RankedMixture
from unstill.models.parameters import parameter
from unstill.models.pixelwise import Kernel
from unstill.models.state import Layout


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StaufferGrimson(RankedMixture):
    """The first adaptive mixture: a few colours for each pixel, of which the most stable are the background.

    The paper moves a mode at `rate` times its density, which is about 1e-5 in colour, so modes barely move. That is
    ``mode_rate="density"``; the default is `rate` itself. The paper has no minimum deviation; compressed video
    needs one.

    References
    ----------
    .. [1] C. Stauffer and W. E. L. Grimson, "Learning patterns of activity using real-time tracking", PAMI 2000.

    Examples
    --------
    >>> StaufferGrimson(covariance="full")
    StaufferGrimson(covariance='full')
    """

    name = "stauffer-grimson"
    paper = "Stauffer and Grimson, Learning patterns of activity using real-time tracking (2000)"

    rate: float = parameter(
        0.005, "Learning rate (alpha). Lower it to keep stopped objects for longer.", low=0, high=1, search=(1e-4, 0.03)
    )
    mode_rate: Literal["constant", "weighted", "density"] = parameter(
        "constant",
        "Learning rate of a matched mode (rho): rate, rate over its weight, or rate times its density.",
        search=("constant", "weighted"),
    )
    covariance: Literal["isotropic", "full"] = parameter(
        "isotropic", "One variance for a mode, or a 3x3 matrix. They are the same for grey frames."
    )

    def _is_full(self, channels: int) -> bool:
        return self.covariance == "full" and channels == 3

    def _get_state_layout(self, shape: tuple[int, ...]) -> Layout:
        return layout.get_layout(shape, self.modes, extra_fields=6 * self._is_full(layout.count_channels(shape)))

    def _prepare_kernel(self, channels: int) -> tuple[Kernel, Any]:
        weighted, by_density = self.mode_rate == "weighted", self.mode_rate == "density"
        return self._prepare_ranked_kernel(
            channels, history=0, weighted=weighted, by_density=by_density, full=self._is_full(channels)
        )
