"""What `tune` gains on its holdout set, and how long it takes."""

import unstill
from benchmarks.common.footage import DATA
from benchmarks.common.table import print_table


def main(
    *, video: tuple[str, ...] = ("dynamicBackground/canoe", "baseline/office"), model: str = "mog2", trials: int = 40
) -> None:
    rows = []
    for name in video:
        result = unstill.tune(DATA / "labelled" / name, model=model, trials=trials)
        scores = result.left_out
        rows.append([name, result.trials, f"{result.seconds:.0f} s", *scores])
    print_table(f"Tuning {model}: F on held-out frames", ["video", "trials", "time", "default", "tuned"], rows)
