"""Stauffer and Grimson: what their mixture is said to cope with, and what it is said to fail on."""

from collections.abc import Callable

import numpy as np

import unstill
from experiments.page import create_plots, write_table
from experiments.scenes import (
    SEEDS,
    average_over_seeds,
    compute_foreground,
    create_busy_street,
    create_scene,
    render_parked_car,
)
from unstill.synthetic.effects.sensor import Sensor
from unstill.synthetic.scene import RenderedFrame

FRAMES, EVENT = 1000, 400

Case = tuple[list[RenderedFrame], np.ndarray]
"""Frames, and the region to measure: one mask, or one for each frame."""


def _render_gain_case(seed: int, gain: np.ndarray) -> Case:
    scene = create_scene("park", seed, FRAMES)
    scene.sensor = Sensor(np.random.default_rng(seed), scene.width, FRAMES, noise=2, gain=gain[:, None])
    return list(scene), np.ones((scene.height, scene.width), bool)


def _render_foliage_case(seed: int) -> Case:
    scene = create_scene("park", seed, FRAMES, sway=3)
    return list(scene), scene.background.foliage[: scene.height, : scene.width] > 0.5


def _render_shadow_case(seed: int) -> Case:
    rendered_frames = list(create_busy_street(seed, FRAMES, shadows=0.5))
    return rendered_frames, np.array([rendered.truth == 50 for rendered in rendered_frames])


CASES: dict[str, Callable[[int], Case]] = {
    "Light fades by 30%": lambda seed: _render_gain_case(seed, np.linspace(1, 0.7, FRAMES)),
    "Branches sway": _render_foliage_case,
    "A car is parked at frame 400": lambda seed: render_parked_car(seed, FRAMES, range(EVENT, FRAMES)),
    "A car in frame 1 only": lambda seed: render_parked_car(seed, FRAMES, range(1)),
    "Light halves at frame 400": lambda seed: _render_gain_case(seed, np.where(np.arange(FRAMES) < EVENT, 1, 0.5)),
    "Shadows of traffic": _render_shadow_case,
}


def _count_false_foreground(case: Case) -> dict[str, np.ndarray]:
    """For each model and each run of 10 frames, the region's foreground pixels and its total pixels."""
    rendered_frames, region = case
    results = {}
    models = {
        "Mixture": unstill.create("stauffer-grimson"),
        "Top mode only": unstill.create("stauffer-grimson", background_share=0.01),
        "First frame": unstill.create("plate", plate=rendered_frames[0].picture),
    }
    for name, model in models.items():
        masks = compute_foreground(model, rendered_frames)
        both = masks & region, np.broadcast_to(region, masks.shape)
        results[name] = np.array([np.count_nonzero(item.reshape(FRAMES // 10, -1), axis=1) for item in both])
    return results


def main() -> None:
    rows, spans = [], (slice(EVENT // 10, EVENT // 10 + 5), slice(-10, None))
    with create_plots("stauffer-grimson", 2, 3, height=2.2) as grid:
        for axes, (title, case) in zip(grid, CASES.items(), strict=True):
            results = average_over_seeds(_count_false_foreground(case(seed)) for seed in SEEDS)
            rows.append([title])
            for (name, (masks, region)), style in zip(results.items(), ("-", "--", ":"), strict=True):
                shares = 100 * masks / np.where(region, region, np.nan)
                axes.plot(np.arange(5, FRAMES, 10), shares, style, label=name)
                rows[-1].append(" / ".join(f"{masks[span].sum() / region[span].sum():.0%}" for span in spans))
            axes.set(title=title, ylim=(-3, 103))
        grid[0].legend()
        grid[0].figure.supxlabel("Frame", size=9)
        grid[0].figure.supylabel("Region pixels called foreground, %", size=9)
    write_table("stauffer-grimson", ["Case", *results], rows)
