"""Encodes a video again: to draw on it, or for browsers to play it."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from unstill.video.frame import Frame
from unstill.video.frame_conversion import resize_image
from unstill.video.reader import Video
from unstill.video.writer import open_writer


def transcode_video(
    video: Video,
    path: Path,
    *,
    max_side: float = math.inf,
    render: Callable[[Frame], np.ndarray] = lambda frame: frame.rgb,
) -> float:
    """Write `video` with its audio and close it. Return the source time of the first frame."""
    size, start_time = get_even_size(video, max_side), math.inf
    with video, open_writer(path, like=video, sound=True, overwrite=True) as writer:
        for frame in video:
            writer.write(resize_image(render(frame), *size), frame.time)
            start_time = min(start_time, frame.time)
    return start_time


def get_even_size(video: Video, max_side: float = math.inf) -> tuple[int, int]:
    """Browsers play H.264 only with an even width and height."""
    scale = min(max_side / max(video.width, video.height), 1)
    return max(2 * round(video.width * scale / 2), 2), max(2 * round(video.height * scale / 2), 2)
