"""How long the scene generator takes for a scene and for a frame."""

import time

import numpy as np

from benchmarks.common.table import print_table
from unstill.synthetic.sampler import random_scene


def _measure_milliseconds(width: int, height: int, scenes: int) -> list[float]:
    rng, creation_seconds, render_seconds, times = np.random.default_rng(0), 0.0, 0.0, range(100, 130)
    for _ in range(scenes):
        start = time.process_time()
        scene = random_scene(rng, width, height)
        created = time.process_time()
        for frame_index in times:
            scene.render(frame_index)
        creation_seconds, render_seconds = (
            creation_seconds + created - start,
            render_seconds + time.process_time() - created,
        )
    return [1000 * creation_seconds / scenes, 1000 * render_seconds / scenes / len(times)]


def main() -> None:
    rows = []
    for width, height, scenes in (128, 96, 200), (320, 240, 60), (1280, 720, 15):
        _measure_milliseconds(width, height, scenes)  # compiles, and fills the shared banks of noise
        rows.append([f"{width}x{height}", *_measure_milliseconds(width, height, scenes)])
    print_table("Random scenes, on one core", ["Size", "ms a scene", "ms a frame"], rows)
