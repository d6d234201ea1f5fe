"""KaewTraKulPong and Bowden: a faster start than Stauffer and Grimson's, and a test for shadows."""

import numpy as np

from experiments.page import create_plots, write_table
from experiments.scenes import (
    SEEDS,
    average_over_seeds,
    compute_foreground,
    count_frames_until_clear,
    create_busy_street,
    render_parked_car,
)

FRAMES, SCORED_FROM = 400, 100
MODEL_SPECS = {
    "KaewTraKulPong-Bowden": "kaewtrakulpong:history=500,background_share=0.6,shadows=false",
    "Stauffer-Grimson": "stauffer-grimson:rate=0.002,background_share=0.6",
}
GAINS = 0.85, 0.8, 0.75, 0.7, 0.6, 0.5


def _measure_ghost(seed: int) -> dict[str, np.ndarray]:
    rendered_frames, car = render_parked_car(seed, FRAMES, range(1))
    return {
        name: compute_foreground(model, rendered_frames)[1:, car].mean(axis=1) for name, model in MODEL_SPECS.items()
    }


def _measure_shadows(gain: float) -> list[float]:
    """Return the foreground fraction of shadow pixels without and with the shadow test, then of actor pixels."""
    totals = np.zeros((2, 3))
    for seed in SEEDS:
        rendered_frames = list(create_busy_street(seed, FRAMES, shadows=1 - gain))
        truth = np.array([rendered.truth for rendered in rendered_frames[SCORED_FROM:]])
        masks = [
            compute_foreground(f"kaewtrakulpong:shadows={test}", rendered_frames)[SCORED_FROM:]
            for test in ("false", "true")
        ]
        for row, where in zip(totals, (truth == 50, truth == 255), strict=True):
            row += [np.count_nonzero(item & where) for item in (*masks, where)]
    return (totals[:, :2] / totals[:, 2:]).ravel().tolist()


def main() -> None:
    ghosts, shadows = (
        average_over_seeds(map(_measure_ghost, SEEDS)),
        np.array([_measure_shadows(gain) for gain in GAINS]),
    )
    with create_plots("kaewtrakulpong", 1, 2) as (start, shade):
        for name, fraction in ghosts.items():
            start.semilogx(np.arange(2, FRAMES + 1), 100 * fraction, label=name)
        start.set(title="The ghost of a car in frame 1", xlabel="Frame", ylabel="Called foreground, %")
        shade.plot(GAINS, 100 * shadows[:, 1], "o-", label="With the shadow test")
        shade.plot(GAINS, 100 * shadows[:, 0], "o-", label="Without")
        shade.set(title="Shadows of traffic", xlabel="Light left in the shadow", xlim=(0.87, 0.48), ylim=(-3, 103))
        start.legend()
        shade.legend()
    rows = [[name, str(count_frames_until_clear(fraction))] for name, fraction in ghosts.items()]
    write_table("ghost", ["Model", "Frames until the ghost clears"], rows)
    header = ["Light left", "Shadow, no test", "Shadow, test", "Actors, no test", "Actors, test"]
    rows = [[f"{gain:g}", *(f"{fraction:.1%}" for fraction in row)] for gain, row in zip(GAINS, shadows, strict=True)]
    write_table("shadows", header, rows)
