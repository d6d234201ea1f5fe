"""Wall-clock timing of interleaved runners, so that background load affects them equally."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Timing:
    """Seconds, or a ratio, for each round."""

    rounds: np.ndarray

    @property
    def median(self) -> float:
        return float(np.median(self.rounds))

    @property
    def spread(self) -> float:
        """Half the distance between the quartiles, as a share of the median."""
        low, high = np.percentile(self.rounds, [25, 75])
        return float((high - low) / 2 / self.median)

    def __truediv__(self, other: Timing | float) -> Timing:
        """`peer / ours` is the speed-up, round by round; `timing / frames` is the time for one frame."""
        return Timing(self.rounds / (other.rounds if isinstance(other, Timing) else other))

    def format(self, unit: str = "s") -> str:
        """Such as ``1.25 ms ±3%``. The unit is s, ms, µs, or x for a ratio."""
        value = self.median * {"s": 1, "ms": 1e3, "µs": 1e6, "x": 1}[unit]
        return f"{value:{'.3g' if value < 999.5 else ',.0f'}}{'' if unit == 'x' else ' '}{unit} ±{self.spread:.0%}"


def time_on_inputs(
    inputs: Iterable[Any], runners: Mapping[str, Callable[[Any], object]], warm_up: int = 1
) -> dict[str, Timing]:
    """Give each input to each runner in turn. Making the inputs is not timed, nor are the first `warm_up` rounds."""
    seconds: dict[str, list[float]] = {name: [] for name in runners}
    for value in inputs:
        for name, runner in runners.items():
            start = time.perf_counter()
            runner(value)
            seconds[name].append(time.perf_counter() - start)
    return {name: Timing(np.array(rounds[warm_up:])) for name, rounds in seconds.items()}


def time_interleaved(
    runners: Mapping[str, Callable[[], object]], rounds: int = 5, warm_up: int = 1
) -> dict[str, Timing]:
    """Call each runner in turn, round after round."""
    calls = {name: lambda _, call=call: call() for name, call in runners.items()}
    return time_on_inputs(range(warm_up + rounds), calls, warm_up)


def run_python(*arguments: object, **environment: object) -> str:
    """Run a fresh interpreter to its end, and return what it printed."""
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run([sys.executable, *map(str, arguments)], env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"python {arguments} ended with status {done.returncode}:\n{done.stderr}")
    return done.stdout


def run_unstill(*arguments: object, **environment: object) -> str:
    """Run the command as a user does, start-up included."""
    return run_python("-c", "import sys, unstill.cli; sys.exit(unstill.cli.main())", *arguments, **environment)
