"""The default model: accuracy on the labelled videos, robustness, false foreground in empty scenes, and speed."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np
from PIL import Image

import unstill
from benchmarks.common import footage
from benchmarks.common.peer import create_frame_runner, create_opencv_runner
from benchmarks.common.table import print_table
from benchmarks.common.timing import time_on_inputs
from unstill.evaluation.masks.datasets import find_videos
from unstill.evaluation.masks.frame_loader import read_batches
from unstill.evaluation.masks.metrics import ConfusionCounts
from unstill.synthetic.backgrounds.environments import ENVIRONMENTS
from unstill.synthetic.conditions import Conditions, create_empty_scene
from unstill.video.frame import Frame, PlanarFrame

# F at default settings, frame by frame, measured with pybgs 3.3.1.
_SUBSENSE = {
    "PTZ/zoomInZoomOut": 0.050, "baseline/highway": 0.944, "baseline/office": 0.958, "bootstrap/CAVIAR2": 0.883,
    "bootstrap/CaVignal": 0.400, "bootstrap/HighwayI": 0.548, "cameraJitter/traffic": 0.795,
    "dynamicBackground/canoe": 0.785, "dynamicBackground/fountain01": 0.757, "nightVideos/fluidHighway": 0.401,
    "ucsd/birds": 0.546, "ucsd/freeway": 0.411, "ucsd/peds": 0.498,
}  # fmt: skip
_ROBUSTNESS_VIDEOS = "bootstrap/CAVIAR2", "bootstrap/HighwayI", "ucsd/freeway", "ucsd/peds"
_EMPTY_FRAME_COUNTS = {"dynamicBackground/canoe": 800, "baseline/office": 570}  # before the first object
_BATCH_SIZE, _WARM_UP_BATCHES = 16, 4


def main(*, tables: tuple[str, ...] = ("accuracy", "robustness", "empty", "speed")) -> None:
    """The accuracy and robustness tables need the labelled videos."""
    printers = {
        "accuracy": _print_accuracy,
        "robustness": _print_robustness,
        "empty": _print_empty,
        "speed": _print_speed,
    }
    for name in tables:
        printers[name]()


def _print_with_mean(title: str, header: list[str], rows: list[list]) -> None:
    print_table(title, header, [*rows, ["Mean", *np.mean([row[1:] for row in rows], axis=0).tolist()]])


def _print_accuracy() -> None:
    runs = [
        unstill.evaluate(footage.DATA / "labelled", "fusion", look_ahead=look_ahead) for look_ahead in (False, True)
    ]
    rows = [[name, peer, *(run.models[0].videos[name].f for run in runs)] for name, peer in _SUBSENSE.items()]
    _print_with_mean("F-measure", ["Video", "SuBSENSE", "Frame by frame", "From a file"], rows)


def _score_video(name: str, *, repeat_count: int = 1, scale: int = 1) -> float | None:
    """Return F with each frame given `repeat_count` times at the same frame rate, and upsampled by `scale`."""
    (video,), counts = find_videos(footage.DATA / "labelled" / name), []
    model = unstill.Fusion(size=scale * unstill.Fusion().size)
    with closing(read_batches(video)) as batches:
        for frame in itertools.chain.from_iterable(frames for frames, _ in batches):
            image = Image.fromarray(frame.rgb)
            image = image.resize((scale * image.width, scale * image.height), Image.Resampling.BICUBIC)
            masks = model.apply_batch([np.asarray(image)] * repeat_count)[:, scale // 2 :: scale, scale // 2 :: scale]
            counts += [frame.truth.count_confusion(mask > 0) for mask in masks] if frame.truth else []
    return ConfusionCounts.from_sum(counts).f


def _print_robustness() -> None:
    rows = [
        [name, _score_video(name), _score_video(name, repeat_count=3), _score_video(name, scale=3)]
        for name in _ROBUSTNESS_VIDEOS
    ]
    _print_with_mean("F-measure, frame by frame", ["Video", "Original", "Each frame 3 times", "3x size"], rows)


def _generate_empty_clips() -> Iterator[tuple[str, Iterable[np.ndarray | Frame]]]:
    for name, count in _EMPTY_FRAME_COUNTS.items():
        if (directory := footage.DATA / "labelled" / name / "input").is_dir():
            yield f"{name}, first {count} frames", itertools.islice(unstill.Video(directory), count)
    for seed, environment in enumerate(ENVIRONMENTS, 1000):
        scene = create_empty_scene(
            seed, environment, (320, 240), 500, footage.FPS, Conditions(sway=2, light=1, noise=3)
        )
        yield f"generated {environment}, with wind and light changes", (frame.picture for frame in scene)


def _print_empty() -> None:
    rows = []
    for name, frames in _generate_empty_clips():
        model = unstill.Fusion()
        rows.append([name, f"{np.mean([np.mean(model.apply(frame) > 0) for frame in frames]):.4%}"])
    print_table("False foreground in empty footage", ["Clip", "Pixels"], rows)


def _print_speed() -> None:
    rows, scenes = [], {"busy": "traffic", "quiet": "room"}
    for size, (scene, source) in itertools.product(("240p", "1080p"), scenes.items()):
        contenders = {"peer": create_opencv_runner(1), "ours": create_frame_runner(unstill.Fusion(channels="bgr"), 1)}
        batches = footage.read_batches(size, 320 if size == "240p" else 160, source, _BATCH_SIZE)
        peer, ours = time_on_inputs(batches, contenders, _WARM_UP_BATCHES).values()
        rows.append([f"{size} array, {scene}", (ours / _BATCH_SIZE).format("ms"), (peer / ours).format("x")])
    for scene, source in scenes.items():
        model, video = unstill.Fusion(), unstill.Video(footage.get_video_path("1080p", 160, source))
        frames = [PlanarFrame(frame.index, frame.time, frame.yuv) for frame in video]
        batches = itertools.batched(frames, _BATCH_SIZE, strict=True)
        contenders = {"ours": lambda batch, model=model: [model.apply_reduced(frame) for frame in batch]}
        timing = time_on_inputs(batches, contenders, _WARM_UP_BATCHES)["ours"] / _BATCH_SIZE
        rows.append([f"1080p Video frame, {scene}, mask at the working size", timing.format("ms"), ""])
    rows.append(["Memory at 1080p", f"{model.state_bytes / 1e6:.0f} MB", ""])
    print_table("One thread", ["Input", "A frame", "Speed against OpenCV's MOG2"], rows)
