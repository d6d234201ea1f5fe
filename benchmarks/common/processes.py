"""What a whole run of the command costs."""

import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class ResourceUsage(NamedTuple):
    megabytes: float
    """Of the largest process."""
    seconds: float
    core_seconds: float


def measure_command(*arguments: object) -> ResourceUsage:
    start_time, peak, cpu_seconds = time.perf_counter(), 0, {}
    arguments_list = [sys.executable, "-m", "unstill", "-q", *map(str, arguments)]
    with psutil.Popen(arguments_list, stdout=subprocess.DEVNULL) as command:
        while command.poll() is None:
            with suppress(psutil.Error):
                for process in (command, *command.children()):
                    peak, cpu_seconds[process.pid] = max(peak, process.memory_info().rss), sum(process.cpu_times()[:2])
            time.sleep(0.05)
    if command.returncode:
        raise RuntimeError(f"unstill {arguments} ended with status {command.returncode}.")
    return ResourceUsage(peak / 1e6, time.perf_counter() - start_time, sum(cpu_seconds.values()))
