"""The cost of stabilising, clean-up and background estimation, and the scores of the classic models."""

import functools
from typing import Literal

import cv2
import numpy as np

import unstill
from benchmarks.common import footage
from benchmarks.common.table import print_table
from benchmarks.common.timing import Timing, time_interleaved, time_on_inputs

_FRAMES = 320
_SCORED = "baseline/highway", "dynamicBackground/canoe", "cameraJitter/traffic"


def _add_shake(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = frames.shape[1:3]
    rotations = (cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-0.3, 0.3), 1.03) for _ in frames)
    shakes = (rotation + np.c_[np.zeros((2, 2)), rng.uniform(-8, 8, 2)] for rotation in rotations)
    return np.array([cv2.warpAffine(*pair, (width, height)) for pair in zip(frames, shakes, strict=True)])


def _create_runner(function):
    return lambda items: sum(function(item) is None for item in items)


def _measure_stabilisation(size: str) -> list[list[str]]:
    rng, rows = np.random.default_rng(0), []
    for camera, transform in ("shaking", lambda frames: _add_shake(frames, rng)), ("still", lambda frames: frames):
        models = {str(on): _create_runner(unstill.Median(stabilize=on).apply) for on in (False, True)}
        times = time_on_inputs(map(transform, footage.read_batches(size, _FRAMES)), models)
        added = Timing(times["True"].rounds - times["False"].rounds) / 16
        rows.append([camera, added.format("ms")])
    return rows


def _measure_cleanup(size: str) -> list[list[str]]:
    model = unstill.Median(threshold=12)
    masks = [model.apply_batch(frames)[-1] for frames in footage.read_batches(size, _FRAMES)]
    square = np.ones((5, 5), np.uint8)

    def remove_small_regions(mask: np.ndarray) -> np.ndarray:
        _, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
        return np.conditions(stats[:, cv2.CC_STAT_AREA] >= 50, np.uint8(255), 0).take(labels) & mask

    def fill_holes_with_opencv(mask: np.ndarray) -> np.ndarray:
        return mask | ~cv2.floodFill(np.pad(mask, 1), None, (0, 0), 255)[1][1:-1, 1:-1]

    peers = {
        "median_radius=2": ({"median_radius": 2}, lambda mask: cv2.medianBlur(mask, 5)),
        "open_radius=2": ({"open_radius": 2}, lambda mask: cv2.morphologyEx(mask, cv2.MORPH_OPEN, square)),
        "close_radius=2": ({"close_radius": 2}, lambda mask: cv2.morphologyEx(mask, cv2.MORPH_CLOSE, square)),
        "fill_holes": ({"fill_holes": True}, fill_holes_with_opencv),
        "min_area=50": ({"min_area": 50}, remove_small_regions),
    }
    pairs = {name: (functools.partial(unstill.clean_mask, **steps), peer) for name, (steps, peer) in peers.items()}
    rows = []
    for name, (ours, peer) in (
        pairs | {"find_regions": (unstill.find_regions, cv2.connectedComponentsWithStats)}
    ).items():
        times = time_on_inputs([masks] * 8, {"ours": _create_runner(ours), "peer": _create_runner(peer)})
        rows.append([name, (times["ours"] / len(masks)).format("ms"), (times["peer"] / times["ours"]).format("x")])
    return rows


def _measure_estimation(size: str) -> list[list[str]]:
    samples = np.array([frames[0] for frames in footage.read_batches(size, _FRAMES)][:16])
    times = time_interleaved(
        {"ours": lambda: unstill.estimate_background(samples), "peer": lambda: np.median(samples, axis=0)}, 3
    )
    return [["16 frames", times["ours"].format("ms"), (times["peer"] / times["ours"]).format("x")]]


def _compute_f(spec: str, video: str) -> float:
    return unstill.evaluate(footage.DATA / "labelled" / video, spec, look_ahead=False).models[0].overall.f


def _print_scores() -> None:
    rows = []
    for name in "plate", "difference", "median", "hybrid", "texture", "mog2":
        scores = [*(_compute_f(name, video) for video in _SCORED), _compute_f(f"{name}:stabilize=true", _SCORED[-1])]
        rows.append([name, *scores])
    header = ["Model", *_SCORED, "traffic, stabilised"]
    print_table("F at the defaults, without looking ahead", header, rows)


def main(*, size: str = "720p", only: Literal["speed", "scores"] | None = None) -> None:
    unstill.set_threads(1)
    cv2.setNumThreads(1)
    if only != "scores":
        conditions = f"{size}, one thread, {footage.describe_source()}"
        print_table(f"Stabilising: {conditions}", ["Camera", "Added per frame"], _measure_stabilisation(size))
        print_table(f"Clean-up: {conditions}", ["Step", "Per mask", "Against OpenCV"], _measure_cleanup(size))
        print_table(
            f"Estimating a plate: {conditions}", ["From", "Time", "Against NumPy's median"], _measure_estimation(size)
        )
    if only != "speed" and (footage.DATA / "labelled").is_dir():
        _print_scores()
