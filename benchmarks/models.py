"""The models' speed beside OpenCV's MOG2 and KNN, and their agreement with OpenCV."""

from statistics import geometric_mean

import cv2
import numpy as np

import unstill
from benchmarks.common import footage
from benchmarks.common.peer import create_batch_runner, create_frame_runner, create_opencv_runner
from benchmarks.common.table import print_table
from benchmarks.common.timing import time_on_inputs
from unstill.models.registry import MODELS
from unstill.opencv import createBackgroundSubtractorKNN, createBackgroundSubtractorMOG2

_BATCH_SIZE, _WARM_UP_BATCHES = 16, 4  # the first frames compile, allocate and have few modes
_CHANGED_SETTINGS = {
    "History": 100, "NMixtures": 3, "VarThreshold": 25, "VarThresholdGen": 6, "BackgroundRatio": 0.7, "VarMin": 9,
    "ComplexityReductionThreshold": 0.2, "ShadowThreshold": 0.7,
}  # fmt: skip


def main(
    *, source: str = "traffic", frames: int = 192, tables: tuple[str, ...] = ("mog2", "knn", "every", "equal")
) -> None:
    """Times are per frame, without decoding. `source` is traffic, people, cars or room. `--tables knn-f` is slow."""
    print(f"Footage: {footage.describe_source(source)}, {frames} frames")
    printers = {
        "mog2": lambda: _print_speedups("mog2", cv2.createBackgroundSubtractorMOG2, source, frames),
        "knn": lambda: _print_speedups("knn", cv2.createBackgroundSubtractorKNN, source, frames),
        "every": lambda: _print_all_models(source, frames),
        "equal": lambda: _print_mog2_agreement(source, frames),
        "knn-f": _print_knn_scores,
    }
    for name in tables:
        printers[name]()


def _print_speedups(name: str, create_peer: type, source: str, frame_count: int) -> None:
    rows, ratios = [], []
    for size, threads in ("240p", 1), ("240p", 2), ("720p", 1), ("1080p", 2):
        cv2.setNumThreads(threads)
        candidates = {
            "peer": create_frame_runner(create_peer(), threads),
            "single": create_frame_runner(unstill.create(name, channels="bgr"), threads),
            "batch": create_batch_runner(unstill.create(name, channels="bgr"), threads),
        }
        batches = footage.read_batches(size, frame_count, source, _BATCH_SIZE)
        peer, *ours = time_on_inputs(batches, candidates, _WARM_UP_BATCHES).values()
        times = [(timing / _BATCH_SIZE).format("ms") for timing in (peer, ours[0])]
        rows.append([size, threads, *times, *((peer / timing).format("x") for timing in ours)])
        ratios.append([(peer / timing).median for timing in ours])
    rows.append(["Geometric mean", "", "", "", *(f"{geometric_mean(column):.1f}x" for column in np.transpose(ratios))])
    header = ["Size", "Threads", "OpenCV", name, "Speed-up, frame by frame", "Speed-up, batches of 16"]
    print_table(f"{name} against OpenCV's {name.upper()} at the same thread count", header, rows)


def _print_all_models(source: str, frame_count: int) -> None:
    models = {name: unstill.create(name, channels="bgr") for name in MODELS}
    candidates = {"peer": create_opencv_runner(1)} | {
        name: create_frame_runner(model, 1) for name, model in models.items()
    }
    timings = time_on_inputs(
        footage.read_batches("720p", frame_count, source, _BATCH_SIZE), candidates, _WARM_UP_BATCHES
    )
    rows = [["OpenCV MOG2", (timings["peer"] / _BATCH_SIZE).format("ms"), "", ""]]
    for name, model in models.items():
        speedup = timings["peer"] / timings[name]
        rows.append([name, (timings[name] / _BATCH_SIZE).format("ms"), speedup.format("x"), model.state_bytes / 1e6])
    print_table("Every model at 720p, one thread, frame by frame", ["Model", "Time", "Speed-up", "State (MB)"], rows)


def _print_mog2_agreement(source: str, frame_count: int) -> None:
    rows = []
    for description, pixel_format in ("colour", "bgr24"), ("grey", "gray"):
        for parameters, settings in ("default", {}), ("changed", _CHANGED_SETTINGS):
            ours, peer = createBackgroundSubtractorMOG2(), cv2.createBackgroundSubtractorMOG2()
            for name, value in settings.items():
                getattr(ours, f"set{name}")(value)
                getattr(peer, f"set{name}")(value)
            label_count = difference_count = 0
            for (frame,) in footage.read_batches("240p", frame_count, source, 1, pixel_format):
                is_different = ours.apply(frame) != peer.apply(frame)
                label_count += is_different.size
                difference_count += np.count_nonzero(is_different)
            rows.append([description, parameters, f"{label_count:,}", difference_count])
    print_table("MOG2's labels against OpenCV's, at 240p", ["Frames", "Parameters", "Labels", "Different"], rows)


def _print_knn_scores() -> None:
    models = {"peer": cv2.createBackgroundSubtractorKNN, "replacement": createBackgroundSubtractorKNN, "knn": "knn"}
    rows = [
        [video.name, *(f"{model.overall.f:.3f}" for model in unstill.evaluate(video, models).models)]
        for video in sorted(footage.DATA.glob("labelled/*/*/"))
    ]
    print_table("F of KNN", ["Video", "OpenCV", "unstill.opencv", "knn"], rows)
