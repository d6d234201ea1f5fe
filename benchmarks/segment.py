"""`segment` and `track` against decoding alone, `segment` against an OpenCV script, and the start-up time."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import unstill
from benchmarks.common import footage
from benchmarks.common.table import print_table
from benchmarks.common.timing import Timing, run_python, run_unstill, time_interleaved

_OPENCV_SCRIPT = """
import os, sys, cv2
capture, model, count = cv2.VideoCapture(sys.argv[1]), cv2.createBackgroundSubtractorMOG2(), 0
os.mkdir(sys.argv[2])
while (frame := capture.read()[1]) is not None:
    count += 1
    cv2.imwrite(f"{sys.argv[2]}/bin{count:06}.png", model.apply(frame))
"""
_REAL_1080P_PATH = footage.DATA / "tracks" / "Venice-2" / "video.mp4"


def main(*, frames: int = 350, rounds: int = 3, model: str = "fusion", start_up: bool = True) -> None:
    """`frames` is the length of the 720p video. `rounds=0` measures only the start-up."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        if rounds:
            _compare_with_decoding(directory, model, rounds)
            _compare_with_opencv(footage.get_video_path("720p", frames), directory, model, rounds)
        if start_up:
            _measure_start_up(footage.get_video_path("720p", frames), directory, model)


def _compare_with_decoding(directory: Path, model: str, rounds: int) -> None:
    path = _REAL_1080P_PATH if _REAL_1080P_PATH.exists() else footage.get_video_path("1080p")

    def decode_video(end: float | None = None) -> None:
        with unstill.Video(path, end=end) as video:
            for frame in video:
                _ = frame.yuv

    def write_masks(end: float | None = None) -> None:
        unstill.segment(path, directory / "masks", model=model, end=end)
        shutil.rmtree(directory / "masks")

    def write_tracks(end: float | None = None) -> None:
        unstill.track(path, directory / "tracks.csv", model=model, end=end)

    jobs = {"Decoding alone": decode_video, "segment": write_masks, "track": write_tracks}
    for job in jobs.values():
        job(end=1)  # loads the kernels
    times = time_interleaved(jobs, rounds, warm_up=0)
    rows = [[name, timing.format(), (timing / times["Decoding alone"]).format("x")] for name, timing in times.items()]
    description = "Venice-2" if path == _REAL_1080P_PATH else footage.describe_source()
    print_table(f"1080p, {description}, {model}, in one process", ["Job", "Time", "Time over decoding"], rows)


def _compare_with_opencv(path: Path, directory: Path, model: str, rounds: int) -> None:
    output = directory / "masks"

    def run_segment(model_name: str, *options: object) -> None:
        run_unstill("segment", path, "-o", output, "--model", model_name, *options)
        shutil.rmtree(output)

    def run_opencv() -> None:
        run_python("-c", _OPENCV_SCRIPT, path, output)
        shutil.rmtree(output)

    jobs = {"OpenCV MOG2 script": run_opencv}
    for name in dict.fromkeys(["mog2", model]):
        run_segment(name, "--end", 1)
        jobs[f"segment --model {name}"] = lambda name=name: run_segment(name)
    times = time_interleaved(jobs, rounds, warm_up=0)
    rows = [
        [name, timing.format(), (times["OpenCV MOG2 script"] / timing).format("x")] for name, timing in times.items()
    ]
    print_table(
        f"720p to PNGs, {footage.describe_source()}, whole processes", ["Job", "Time", "Speed over OpenCV"], rows
    )


def _measure_start_up(path: Path, directory: Path, model: str) -> None:
    cold_seconds = _measure_first_mask(path, directory, model, UNSTILL_CACHE=str(directory / "cache"))
    warm = Timing(np.array([_measure_first_mask(path, directory, model) for _ in range(3)]))
    times = time_interleaved(
        {"--help": lambda: run_unstill("--help"), "import": lambda: run_python("-c", "import numba, av")}
    )
    rows = [
        ["First mask, with compilation", f"{cold_seconds:.1f} s"],
        ["First mask, later runs", warm.format()],
        ["unstill --help", times["--help"].format()],
        ["import numba, av", times["import"].format()],
    ]
    print_table(f"Start-up of segment --model {model}", ["Step", "Time"], rows)


def _measure_first_mask(path: Path, directory: Path, model: str, **environment: str) -> float:
    """Return the seconds from starting the command until the first PNG is on disk."""
    output = Path(tempfile.mkdtemp(dir=directory))
    command = [sys.executable, "-m", "unstill", "segment", str(path), "-o", str(output), "--model", model]
    start_time = time.perf_counter()
    with subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.PIPE, text=True) as process:
        while not any(output.rglob("*.png")):
            if process.poll() is not None:
                raise RuntimeError(process.communicate()[1])
            time.sleep(0.01)
        seconds = time.perf_counter() - start_time
        process.kill()
    return seconds
