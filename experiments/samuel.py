"""Samuel: four methods and the hybrid, on a figure in seven motions before trees in wind."""

from collections import defaultdict

import numpy as np

from experiments.page import create_plots, write_table
from experiments.scenes import FPS, SEEDS, compute_counts, compute_foreground, create_scene
from unstill.evaluation.masks.metrics import Scores, average_scores, compute_scores
from unstill.models.registry import create_from_spec
from unstill.synthetic.actor_factory import create_single_actor
from unstill.synthetic.actors.person import MOTIONS
from unstill.synthetic.effects.sensor import LUMA
from unstill.synthetic.scene import RenderedFrame

FRAMES, SIZE = 200, (384, 288)
PAPER = {
    "Plate": "plate:threshold=50",
    "Difference": "difference:threshold=50",
    "Median": "median:threshold=50",
    "Mixture": "stauffer-grimson:modes=3",
    "Hybrid": "hybrid:threshold=50",
    "Plate, opened": "plate:threshold=50,open_radius=2",
}
DEFAULTS = {name: spec.partition(":")[0] for name, spec in PAPER.items()} | {"Plate, opened": "plate:open_radius=2"}

Results = dict[tuple[str, str], list[Scores]]
"""By model and motion, one for each seed."""


def _convert_to_grey(rendered: RenderedFrame) -> RenderedFrame:
    return RenderedFrame(
        (rendered.picture @ LUMA.astype(np.float32) + 0.5).astype(np.uint8), rendered.truth, rendered.ids
    )


def _score_model(spec: str, plate: RenderedFrame, rendered_frames: list[RenderedFrame]) -> Scores:
    """Every model starts from the empty scene, which the plate and the hybrid then keep."""
    model = create_from_spec(spec, **({"plate": plate.picture} if spec.startswith(("plate", "hybrid")) else {}))
    model.seed(plate.picture)
    return compute_scores(compute_counts(compute_foreground(model, rendered_frames), rendered_frames))


def measure_models(sway: float) -> tuple[Results, Results]:
    """At the paper's settings in grey, and at our defaults in colour."""
    paper, defaults = defaultdict(list), defaultdict(list)
    for seed in SEEDS:
        for motion in MOTIONS:
            scene = create_scene("park", seed, FRAMES, SIZE, sway=sway)
            scene.actors = [create_single_actor(np.random.default_rng(seed), scene, FPS, motion)]
            plate, rendered_frames = scene.render(0, empty=True), list(scene)
            greys = [_convert_to_grey(rendered) for rendered in rendered_frames]
            for name in PAPER:
                paper[name, motion].append(_score_model(PAPER[name], _convert_to_grey(plate), greys))
                defaults[name, motion].append(_score_model(DEFAULTS[name], plate, rendered_frames))
    return paper, defaults


def average_over_motions(results: Results, name: str) -> Scores:
    return average_scores([average_scores(results[name, motion]) for motion in MOTIONS])


def main() -> None:
    winds = {"Strong wind": measure_models(sway=3), "Breeze": measure_models(sway=1)}
    settings = {
        f"{wind}, {setting}": results
        for wind, both in winds.items()
        for setting, results in zip(("paper's settings", "our defaults"), both, strict=True)
    }
    paper = winds["Strong wind"][0]
    columns = {
        name: [*(average_scores(paper[name, motion]) for motion in MOTIONS), average_over_motions(paper, name)]
        for name in PAPER
    }
    rows = [
        [motion, *(f"{item.percent_correct:.2f} / {item.f:.2f}" for item in row), f"{row[0].empty_percent_correct:.2f}"]
        for motion, *row in zip([*MOTIONS, "**mean**"], *columns.values(), strict=True)
    ]
    write_table("samuel", ["Motion", *PAPER, "Empty mask"], rows)
    rows = []
    with create_plots("samuel", 2, 2, height=2.4) as grid:
        for axes, (title, results) in zip(grid, settings.items(), strict=True):
            means = [average_over_motions(results, name) for name in PAPER]
            rows.append([title, *(f"**{item.f:.2f}** ({item.precision:.2f}, {item.recall:.2f})" for item in means)])
            for index, name in enumerate(PAPER):
                heights = [average_scores(results[name, motion]).f for motion in MOTIONS]
                axes.bar(np.arange(len(MOTIONS)) + 0.14 * (index - 2.5), heights, 0.13, label=name)
            axes.set_xticks(range(len(MOTIONS)), [motion.replace("-", "\n") for motion in MOTIONS], size=8)
            axes.set(title=title, ylabel="F", ylim=(0, 1))
        grid[0].figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(PAPER))
    write_table("samuel-means", ["Mean F (precision, recall)", *PAPER], rows)
