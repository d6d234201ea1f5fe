"""Small videos for the scan's tests. A scene is a function from a time to a float RGB image."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from tests.encoding import encode_video
from tests.synthetic_frames import draw_block, generate_texture

TOLERANCE = 0.3
"""Seconds by which an event's times may be off."""


@cache
def create_background(height=240, width=320, seed=0):
    return generate_texture(height, width, seed)


def create_static_scene(height=240, width=320, seed=0):
    return lambda _time: create_background(height, width, seed)


def compute_block_x(time, start, end, frame_width=320, width=20):
    """Return the left edge of a block that enters the frame at `start` and leaves it at `end`."""
    return round(-width + (frame_width + width) * (time - start) / (end - start))


def add_crossings(scene, *crossings, y=100, width=20, height=40, **block):
    """Return the scene with a block crossing it during each (start, end)."""

    def render_image(time):
        image = scene(time)
        for start, end in crossings:
            if start < time < end:
                x = compute_block_x(time, start, end, image.shape[1], width)
                image, _ = draw_block(image, x, y, width, height, **block)
        return image

    return render_image


def paste_patch(image, patch, x, y):
    """Return a copy of `image` with `patch` on it, which may extend past its left or right edge."""
    image, left, right = image.copy(), max(x, 0), min(x + patch.shape[1], image.shape[1])
    if left < right:
        image[y : y + len(patch), left:right] = patch[:, left - x : right - x]
    return image


class NoisyFrames(Sequence):
    """The frames of a scene with sensor noise, rendered on demand. Slicing one noise buffer is faster than sampling."""

    def __init__(self, scene, times, noise=2.0, seed=0):
        self._scene, self._times, self._rng = scene, times, np.random.default_rng(seed)
        self._noise = noise * self._rng.standard_normal(2 * scene(0).size, np.float32) + 0.5

    def __len__(self):
        return len(self._times)

    def __getitem__(self, index):
        image = self._scene(self._times[index])
        offset = self._rng.integers(image.size)
        noisy = image + self._noise[offset : offset + image.size].reshape(image.shape)
        return noisy.clip(0, 255, out=noisy).astype(np.uint8)


def write_scene_video(path, scene, seconds=None, *, fps=25, times=None, begin=0.0, noise=2.0, seed=0, **options):
    """Encode a scene from the time `begin` on. `options` are those of `tests.encoding.encode_video`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    frame_times = begin + np.arange(round(seconds * fps)) / fps if times is None else times
    if options.get("codec", "libx264") == "libx264":
        options = {"preset": "ultrafast", "crf": 22, "g": 50, "bf": 2} | options
    return encode_video(path, NoisyFrames(scene, frame_times, noise, seed), fps=fps, times=times, **options)


def write_crossing_video(path, seconds, *crossings, size=(96, 128), seed=0, **options):
    """Write a small, low-rate video, for tests of everything other than detection."""
    scene = add_crossings(
        create_static_scene(*size, seed), *crossings, y=30, width=12, height=24, colour=(230, 210, 60)
    )
    return write_scene_video(path, scene, seconds, **{"fps": 10, "g": 10, "noise": 1.0} | options)


def get_time_ranges(events):
    return [(event["start"], event["end"]) if isinstance(event, dict) else (event.start, event.end) for event in events]


def ranges_match(actual, expected, tolerance=TOLERANCE):
    """Return True if the (start, end) pairs are equal within `tolerance`."""
    return len(actual) == len(expected) and np.allclose(actual, expected, rtol=0, atol=tolerance + 1e-6)
