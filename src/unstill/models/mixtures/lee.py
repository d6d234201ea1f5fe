"""Lee's mixture."""

import dataclasses
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import optimize, special

from unstill.core.errors import UsageError
from unstill.kernels.arrays import WIDTH, count_blocks
from unstill.models.mixtures import layout
from unstill.models.mixtures.classic import ClassicMixture
from unstill.models.mixtures.mixture import compute_background
from unstill.models.parameters import parameter
from unstill.models.pixelwise import Kernel, unblock_array
from unstill.models.state import Layout, State
from unstill.video.frame import Frame
lazy from unstill.models.mixtures import lee_kernel

_BINS = 1024
_UNSCORED = 85, 170  # CDnet's labels for "outside the region" and "unknown"
_RIDGE = 1e-6


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Lee(ClassicMixture):
    """A mixture whose new modes learn fast, with a soft mask.

    A mode's background probability is a sigmoid of its weight over its deviation. A pixel that matches no mode is
    foreground, where the paper would give it the probability of the nearest.

    References
    ----------
    .. [1] D.-S. Lee, "Effective Gaussian mixture learning for video background subtraction", PAMI 2005.

    Examples
    --------
    >>> model = Lee()
    >>> masks = model.apply_batch(np.array([[[90, 90]], [[90, 200]]], np.uint8))
    >>> model.probability().round(1).tolist()
    [[0.0, 1.0]]
    """

    name = "lee"
    paper = "Lee, Effective Gaussian mixture learning for video background subtraction (2005)"

    rate: float = parameter(
        0.005, "Learning rate (alpha). Lower it to keep stopped objects for longer.", low=0, high=1, search=(1e-4, 0.03)
    )
    partition: Literal["soft", "winner"] = parameter(
        "soft", "Whether every matching mode learns in proportion to its density, or only the likeliest."
    )
    warm_start: bool = parameter(False, "Average the weights over the first 1 / rate frames.", search=(True, False))
    slope: float = parameter(96.0, "Slope of the sigmoid (a).", low=-1e6, high=1e6, search=(30, 300))
    offset: float = parameter(
        3.0, "Offset of the sigmoid (b). Raise it for more foreground.", low=-1e6, high=1e6, search=(1, 6)
    )

    def fit(self, frames: Iterable[ArrayLike | Frame], truths: Iterable[ArrayLike | None]) -> Lee:
        """Return a new model whose `slope` and `offset` fit a labelled clip, by logistic regression.

        Parameters
        ----------
        frames : iterable of frames
            Consecutive, from the start of the clip.
        truths : iterable of (H, W) arrays or None
            One for each frame, None where it has no labels. True, 1 and 255 are foreground; 85 and 170 are skipped.
        """
        probe, counts = _FitnessProbe(**self.parameters), np.zeros((2, _BINS))
        unpaired: Any = object()
        for frame, truth in itertools.zip_longest(frames, truths, fillvalue=unpaired):
            if frame is unpaired or truth is unpaired:
                raise UsageError("fit takes one truth for each frame. Give None for a frame without labels.")
            probe.apply(frame)
            if truth is not None:
                counts += _compute_histograms(probe.probability() * self.min_deviation, np.asarray(truth))
        if not counts.sum(axis=1).all():
            raise UsageError("fit needs both background and foreground among the labelled pixels that match a mode.")
        slope, offset = _fit_logistic_regression((np.arange(_BINS) + 0.5) / _BINS, *counts)
        return dataclasses.replace(self, slope=slope * self.min_deviation, offset=offset)

    def _get_state_layout(self, shape: tuple[int, ...]) -> Layout:
        probabilities = (count_blocks(shape[0] * shape[1]), WIDTH), np.float32
        return layout.get_layout(shape, self.modes, extra_fields=1) | {"_probabilities": probabilities}

    def _prepare_kernel(self, channels: int) -> tuple[Kernel, Any]:
        return lee_kernel.segment, self._create_kernel_parameters(
            lee_kernel.KernelParameters,
            winner_takes_all=self.partition == "winner",
            reports_fitness=isinstance(self, _FitnessProbe),
            **self._get_shared_parameters(channels),
        )

    def _get_kernel_argument(self, state: State, parameters: Any) -> Any:
        return parameters, state.arrays["_probabilities"]

    def _get_probability(self, state: State) -> np.ndarray:
        return unblock_array(state.arrays["_probabilities"].copy(), state.shape)

    def _get_background(self, state: State) -> np.ndarray:
        return compute_background(state.arrays, state.shape, np.inf, (self.slope, self.offset))


class _FitnessProbe(Lee):
    """Its `probability` is the weight over the deviation of each pixel's best match, and 0 where none matches."""


def _compute_histograms(fitness: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Count the matched background pixels, then the foreground ones, by fitness from 0 to 1."""
    if truth.shape != fitness.shape:
        raise UsageError(f"A truth must have the frame's shape, {fitness.shape}, not {truth.shape}.")
    is_scored, foreground = (fitness > 0) & ~np.isin(truth, _UNSCORED), (truth == 1) | (truth == 255)
    bins = np.minimum((fitness * _BINS).astype(np.intp), _BINS - 1) + _BINS * foreground
    return np.bincount(bins[is_scored], minlength=2 * _BINS).reshape(2, _BINS)


def _fit_logistic_regression(values: np.ndarray, positives: np.ndarray, negatives: np.ndarray) -> tuple[float, float]:
    """Fit the slope and offset of `1 / (1 + exp(offset - slope * value))`, from counts at each value."""
    features, total = np.stack([values, -np.ones_like(values)]), positives.sum() + negatives.sum()

    def compute_loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits = coefficients @ features
        cross_entropy = -(positives @ special.log_expit(logits) + negatives @ special.log_expit(-logits))
        gradient = features @ ((positives + negatives) * special.expit(logits) - positives)
        return (
            cross_entropy / total + _RIDGE * coefficients @ coefficients / 2,
            gradient / total + _RIDGE * coefficients,
        )

    slope, offset = optimize.minimize(compute_loss, np.zeros(2), jac=True, method="BFGS", options={"gtol": 1e-9}).x
    return float(slope), float(offset)
