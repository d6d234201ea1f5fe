"""The `key` command: its accuracy on three motions over a swaying background, and its speed."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import unstill
from benchmarks.common import footage
from benchmarks.common.table import print_table
from benchmarks.common.timing import run_unstill, time_interleaved
from unstill.synthetic.actors.person import MOTIONS


def main(
    *, model: str | None = None, seed: int = 0, size: str = "768x576", sway: float = 3, speed: bool = True
) -> None:
    """A pixel counts as foreground where its alpha is at least a half. Every frame and pixel is scored."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        scenes = unstill.synth(directory, actor=MOTIONS[::3], seed=seed, size=size, sway=sway, video=True)
        scores = {
            scene.path.name: [
                score for plate in (None, scene.path / "plate.png") for score in _score_scene(scene.path, model, plate)
            ]
            for scene in scenes
        }
        scores["mean"] = np.mean(list(scores.values()), axis=0).tolist()
        rows = [[name, *map(format, values, [".2f", ".3f"] * 2, strict=True)] for name, values in scores.items()]
        header = ["Motion", "Accuracy, %", "F", "With a plate: accuracy, %", "F"]
        print_table(f"key on generated scenes: {size}, sway {sway:g}, seed {seed}, H.264 input", header, rows)
        if speed:
            _measure_speed(directory, model)


def _score_scene(scene: Path, model: str | None, plate: Path | None) -> tuple[float, float]:
    """Return pixel accuracy in percent, and the F-measure."""
    unstill.key(scene / "input.mp4", scene / "output", model=model, plate=plate)
    true_positive_count = error_count = pixel_count = 0
    outputs, labels = (sorted((scene / name).glob("*.png")) for name in ("output", "groundtruth"))
    for output, label in zip(outputs, labels, strict=True):
        actual = np.asarray(Image.open(output))[..., 3] >= 128
        expected = np.asarray(Image.open(label).convert("L")) == 255
        true_positive_count += np.sum(actual & expected)
        error_count += np.sum(actual != expected)
        pixel_count += expected.size
    shutil.rmtree(scene / "output")
    return 100 * (1 - error_count / pixel_count), 2 * true_positive_count / (2 * true_positive_count + error_count)


def _measure_speed(directory: Path, model: str | None, frame_count: int = 320) -> None:
    path, rows = footage.get_video_path("720p", frame_count), []
    for name, options in {"out.mov": [], "out.webm": [], "out": [], "out.mp4": ["--over", "green"]}.items():
        arguments = ["key", path, "-o", directory / name, *options, *(["--model", model] if model else [])]
        seconds = time_interleaved({name: partial(run_unstill, *arguments)}, rounds=1, warm_up=0)[name].median
        rows.append([" ".join([name, *options]), frame_count / seconds])
    title = f"key: {frame_count} frames of 720p, {footage.describe_source()}, start-up included"
    print_table(title, ["Output", "Frames a second"], rows)
