"""Run the jobs, and so the kernels outside the models, with their arrays beside guard pages.

`python -m tests.stress.guarded_jobs`
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import unstill
from tests.stress.guards import copy_to_guarded, install_guarded_allocators, set_guard_side

SIZES = (1, 1), (1, 17), (19, 1), (2, 33), (31, 33), (67, 49), (5, 701), (141, 533)


def generate_crowd_frames(size, rng, count=16):
    """Blocks that meet, part and cross every edge of the frame."""
    frames = np.repeat(rng.integers(60, 90, (1, *size, 3), np.uint8), count, axis=0)
    for _ in range(12):
        position, speed, extent = rng.random(2) * size, rng.normal(0, 0.04, 2) * size, rng.random(2) * size / 4
        colour = rng.integers(120, 256, 3)
        for n, frame in enumerate(frames[1:]):
            top, left, bottom, right = np.clip(
                [*position + n * speed - extent, *position + n * speed + 1], 0, None
            ).astype(int)
            frame[top:bottom, left:right] = colour
    return frames


def run_jobs(size, rng):
    frames = generate_crowd_frames(size, rng)
    with tempfile.TemporaryDirectory() as directory:
        for n, frame in enumerate(frames):
            Image.fromarray(frame).save(Path(directory, f"{n}.png"))
        unstill.segment(directory, Path(directory, "masks"))
        unstill.key(directory, Path(directory, "cut"))
        unstill.key(directory, Path(directory, "over"), over="green", model="median")
        unstill.track(directory, fps=5, min_area=1, min_length=0)
        assert unstill.scan(directory, fps=5).ok
    unstill.estimate_background([copy_to_guarded(frame) for frame in frames])
    unstill.estimate_motion(copy_to_guarded(frames[0]), copy_to_guarded(frames[1]))
    for scale in 1, 1e4, 1e8:
        unstill.warp(copy_to_guarded(frames[0]), np.eye(2, 3) + scale * rng.normal(0, 0.3, (2, 3)))

    tracker = unstill.Tracker(min_area=1)
    checkerboard = np.indices(size).sum(axis=0) % 2 == 0
    for mask in (
        checkerboard,
        ~checkerboard,
        checkerboard | ~checkerboard,
        *(rng.random(size) < fraction for fraction in (0.02, 0.1, 0.5, 0.02)),
    ):
        mask = copy_to_guarded(mask * np.uint8(255))
        unstill.clean_mask(mask, median_radius=3, open_radius=1, close_radius=9, fill_holes=True, min_area=4)
        unstill.find_regions(mask).labels()
        tracker.update(mask, copy_to_guarded(frames[1]))


def run_synth(size, seed):
    with tempfile.TemporaryDirectory() as directory:
        unstill.synth(directory, seed=seed, size=size, duration=1, fps=4, sway=3, shake=3, light=1, rain=1)


def main():
    rng = np.random.default_rng(0)
    run_jobs((40, 40), rng)  # so that all the modules are loaded
    run_synth((64, 48), 0)
    install_guarded_allocators()
    for after, size in itertools.product((True, False), SIZES):
        set_guard_side(after)
        print("after" if after else "before", size, flush=True)
        run_jobs(size, rng)
        run_synth((size[1] + 32, size[0] + 32), int(rng.integers(100)))


if __name__ == "__main__":
    main()
