"""KaewTraKulPong and Bowden's mixture."""

from dataclasses import dataclass
from typing import Any

from unstill.models.mixtures import layout
from unstill.models.mixtures.classic import RankedMixture
from unstill.models.parameters import parameter
from unstill.models.pixelwise import Kernel
from unstill.models.state import Layout


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class KaewTraKulPong(RankedMixture):
    """Stauffer and Grimson's mixture with a fast start, from running averages, and a test for shadows.

    The paper's printed update for the second phase drags unmatched means to zero. We move only the matched mode,
    which has the same fixed point.

    References
    ----------
    .. [1] P. KaewTraKulPong and R. Bowden, "An improved adaptive background mixture model for real-time tracking with
           shadow detection", 2001.

    Examples
    --------
    >>> KaewTraKulPong(history=200)
    KaewTraKulPong(history=200)
    """

    name = "kaewtrakulpong"
    paper = "KaewTraKulPong and Bowden, An improved adaptive background mixture model with shadow detection (2001)"

    history: int = parameter(
        500,
        "Length of the history, in frames (L). Raise it to keep stopped objects for longer.",
        low=1,
        search=(50, 20000),
    )
    background_share: float = parameter(
        0.6, "The weight that counts as background (T).", low=0, high=1, search=(0.3, 0.95)
    )
    shadows: bool | None = parameter(
        None, "Label shadows 127. By default only in colour: in grey, every darker pixel passes.", search=(True, False)
    )

    def _get_state_layout(self, shape: tuple[int, ...]) -> Layout:
        return layout.get_layout(shape, self.modes, extra_fields=1)

    def _prepare_kernel(self, channels: int) -> tuple[Kernel, Any]:
        return self._prepare_ranked_kernel(channels, rate=0, weighted=True, by_density=False, full=False)
