"""The scan command on many short clips, beside DVR-Scan, and the cost of its outputs and of a rerun."""

import itertools
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import footage
from benchmarks.common.table import print_table
from benchmarks.common.timing import run_unstill

_OUTPUT_CLIP_COUNT = 20


def main(*, dvr_scan: str = "dvr-scan", clip_count: int = 200) -> None:
    """
    Parameters
    ----------
    dvr_scan
        The program. It pins an older OpenCV, so install `dvr-scan-headless` in an environment of its own.
    clip_count
        The number of clips to scan.
    """
    sources = [footage.get_video_path("720p", 10 * footage.FPS, source) for source in footage.SOURCES]
    run_unstill("scan", sources[0])  # compiles the kernels
    with TemporaryDirectory() as directory:
        seconds = _measure_seconds(run_unstill, "scan", _copy_clips(sources, Path(directory, "all"), clip_count))
        clips, output = _copy_clips(sources, Path(directory, "some"), _OUTPUT_CLIP_COUNT), Path(directory, "output")
        cases = {"scan": (), "scan -o": ("-o", output), "scan -o, rerun": ("-o", output)}
        rows = [[name, _measure_seconds(run_unstill, "scan", clips, *flags)] for name, flags in cases.items()]
    row: list[object] = [seconds, "not found", ""]
    if peer := shutil.which(dvr_scan):
        peer_seconds = sum(_measure_seconds(_run_dvr_scan, peer, source) for source in sources)
        peer_seconds *= clip_count / len(sources)
        row[1:] = peer_seconds, f"{peer_seconds / seconds:.1f}x"
    title = f"{clip_count} busy clips of 10 s at 720p: copies of {len(sources)}, on each of which DVR-Scan ran once"
    print_table(title, ["unstill (s)", "dvr-scan -so (s)", "Speed-up"], [row])
    print_table(f"{_OUTPUT_CLIP_COUNT} of those clips, start-up included", ["Command", "Time (s)"], rows)


def _copy_clips(sources: list[Path], directory: Path, count: int) -> Path:
    directory.mkdir()
    for index, source in zip(range(count), itertools.cycle(sources), strict=False):
        source.copy(directory / f"{index}.mp4")
    return directory


def _run_dvr_scan(program: str, path: Path) -> None:
    subprocess.run([program, "-i", path, "-so", "-q"], capture_output=True, check=True)


def _measure_seconds(function: Callable[..., object], *arguments: object) -> float:
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time
