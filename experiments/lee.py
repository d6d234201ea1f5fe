"""Lee: how fast each learner fits a known mixture, and how soon it segments a busy scene."""

import numpy as np

from experiments.page import create_plots, write_table
from experiments.scenes import SEEDS, average_over_seeds, compute_counts, compute_foreground, create_busy_street
from unstill.evaluation.masks.metrics import ConfusionCounts
from unstill.models.registry import create_from_spec

WEIGHTS, MEANS, DEVIATIONS = np.array([[0.5, 0.3, 0.2], [40, 130, 220], [4, 6, 5]])
RUNS, FRAMES, SPAN = 200, 600, 25
SAMPLES = 10, 20, 50, 100, 200, 350, 500, 1000, 2000
MODEL_SPECS = {
    "Stauffer-Grimson, as printed": "stauffer-grimson:mode_rate=density",
    "Stauffer-Grimson": "stauffer-grimson",
    "KaewTraKulPong-Bowden": "kaewtrakulpong:history=200,shadows=false",
    "Lee": "lee",
    "Lee, winner takes all": "lee:partition=winner",
    "Lee, warm start": "lee:warm_start=true",
}


def _compute_density(weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """At each level from 0 to 255. The last axis of the arguments counts the modes."""
    levels, variances = np.arange(256).reshape(-1, *[1] * weights.ndim), np.maximum(variances, 1e-6)
    return (weights * np.exp(-((levels - means) ** 2) / (2 * variances)) / np.sqrt(2 * np.pi * variances)).sum(axis=-1)


def _measure_density_errors(spec: str) -> list[float]:
    """The distance from the true density after each number of samples. Each pixel of a row is one run."""
    rng = np.random.default_rng(0)
    source = rng.choice(3, (SAMPLES[-1], 1, RUNS), p=WEIGHTS)
    samples = rng.normal(MEANS[source], DEVIATIONS[source]).astype(np.float32)
    # The weight rule overwrites the lightest mode, as Lee does; it changes nothing else about learning.
    rule = {} if spec.startswith("lee") else {"decision": "weight"}
    model, errors = create_from_spec(spec, value_range=(0, 255), min_deviation=2, **rule), []
    for batch in np.split(samples, SAMPLES[:-1]):
        model.apply_batch(batch)
        modes = model.components()
        fitted = _compute_density(modes.weights[0], modes.means[0, ..., 0], modes.variances[0])
        errors.append(np.abs(fitted - _compute_density(WEIGHTS, MEANS, DEVIATIONS**2)[:, None]).sum(axis=0).mean())
    return errors


def _measure_early_counts(seed: int) -> dict[str, np.ndarray]:
    """The counts for each `SPAN` frames."""
    rendered_frames = list(create_busy_street(seed, FRAMES, sway=1))
    masks = {
        name: compute_counts(compute_foreground(spec, rendered_frames), rendered_frames)
        for name, spec in MODEL_SPECS.items()
    }
    return {name: np.reshape(item, (-1, SPAN, 4)).sum(axis=1) for name, item in masks.items()}


def main() -> None:
    errors, early = (
        {name: _measure_density_errors(spec) for name, spec in MODEL_SPECS.items()},
        average_over_seeds(map(_measure_early_counts, SEEDS)),
    )
    with create_plots("lee", 1, 2, height=3.2) as (fit, segmenting):
        for name in MODEL_SPECS:
            style = "--" if "winner" in name or "warm" in name else "-"
            fit.semilogx(SAMPLES, errors[name], style)
            segmenting.plot(
                np.arange(SPAN, FRAMES + 1, SPAN), [ConfusionCounts(*c).f for c in early[name]], style, label=name
            )
        fit.set(title="Fitting three Gaussians", xlabel="Samples", ylabel="Error of the density", ylim=(0, None))
        segmenting.set(title="A street that is busy from frame 1", xlabel="Frame", ylabel="F", ylim=(0.5, 1))
        segmenting.legend(loc="lower right")
    shown, periods = (50, 200, 500, 2000), ((0, 50), (50, 200), (200, FRAMES))
    rows = [
        [
            name,
            *(f"{errors[name][SAMPLES.index(count)]:.2f}" for count in shown),
            *(f"{ConfusionCounts.from_sum(early[name][start // SPAN : end // SPAN]).f:.2f}" for start, end in periods),
        ]
        for name in MODEL_SPECS
    ]
    header = ["Learner", *(f"Error at {count}" for count in shown), *(f"F, {a + 1}-{b}" for a, b in periods)]
    write_table("lee", header, rows)
