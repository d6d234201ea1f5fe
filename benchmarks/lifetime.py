"""Each model's first mask, with and without compiling, and its speed and memory after 20,000 frames."""

import itertools
import tempfile

import numpy as np
import psutil

import unstill
from benchmarks.common import footage
from benchmarks.common.peer import create_frame_runner
from benchmarks.common.table import print_table
from benchmarks.common.timing import run_python, time_interleaved, time_on_inputs
from unstill.models.registry import MODELS

_FIRST_MASK = "import sys, numpy, unstill; unstill.create(sys.argv[1]).apply(numpy.zeros((720, 1280, 3), 'uint8'))"
_LOOP = 700


def main(*, models: tuple[str, ...] = tuple(MODELS), frames: int = 20_000) -> None:
    """The first mask is timed as a whole process, at 720p."""
    header = ["Model", "First run", "Later runs"]
    print_table("To the first mask", header, map(_measure_start_up, models))
    loop = np.concatenate(list(footage.read_batches("240p", _LOOP, length=20)))
    header = ["Model", f"Frames {_LOOP}-{2 * _LOOP}", f"Around frame {frames:,}", "Memory grew by"]
    title = f"A long run at 240p, one thread, on {footage.describe_source()} with a band that turns black"
    print_table(title, header, (_measure_long_run(name, loop, frames) for name in models))


def _measure_start_up(name: str) -> list[str]:
    with tempfile.TemporaryDirectory() as cache:
        start = {"": lambda: run_python("-c", _FIRST_MASK, name, UNSTILL_CACHE=cache)}
        cold, warm = (
            time_interleaved(start, rounds=1, warm_up=0)[""].median,
            time_interleaved(start, rounds=3, warm_up=0)[""].median,
        )
    return [name, f"{cold:.1f} s", f"{warm:.2f} s"]


def _measure_long_run(name: str, loop: np.ndarray, frames: int) -> list[str]:
    """In the black band, means and weights decay toward the subnormal floats that slow some processors."""
    run, darkened = create_frame_runner(unstill.create(name, channels="bgr"), 1), loop.copy()
    darkened[:, :60] = 0
    run(loop)
    early = time_on_inputs(np.split(darkened, 14), {"": run}, warm_up=0)[""]
    memory = psutil.Process().memory_info().rss
    run(itertools.islice(itertools.cycle(darkened), max(frames // _LOOP - 2, 0) * _LOOP))
    late = time_on_inputs(np.split(darkened, 14), {"": run}, warm_up=0)[""]
    grown = psutil.Process().memory_info().rss - memory
    return [name, *((timing / (_LOOP / 14)).format("µs") for timing in (early, late)), f"{grown / 1e6:.1f} MB"]
