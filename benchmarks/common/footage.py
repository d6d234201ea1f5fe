"""Real footage at any size and length: scaled, looped forward and back, encoded as H.264, and kept for the next run.

Where the public videos are absent, a generated scene stands in, and `describe` says so.
"""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
import platformdirs

from tests.synthetic_frames import add_noise, draw_block, generate_texture
from unstill.core.atomic_files import write_file_atomically

SIZES = {"240p": (320, 240), "576p": (768, 576), "720p": (1280, 720), "1080p": (1920, 1080), "4k": (3840, 2160)}
SOURCES = {
    "traffic": "traffic_camera.mp4",
    "people": "vtest.avi",
    "cars": "car-detection.mp4",
    "room": "one-by-one-person-detection.mp4",
}
DATA = Path(os.environ.get("UNSTILL_DATA", Path(__file__).parents[3] / "shared" / "data"))
FPS = 25

_FORWARD = 350  # frames before the loop turns back
_KEYFRAME_EVERY = 50
_CACHE_DIRECTORY = platformdirs.user_cache_path("unstill-benchmarks", appauthor=False)


def describe_source(source: str = "traffic") -> str:
    return SOURCES[source] if _get_source_path(source).exists() else "a generated scene"


def get_video_path(size: str = "720p", frames: int = 300, source: str = "traffic", form: str = "yuv420p") -> Path:
    """An MP4 file at 25 frames a second. Past 700 frames it repeats, which costs no encoding, in whole 50s."""
    path = (
        _CACHE_DIRECTORY / f"{source if _get_source_path(source).exists() else 'generated'}-{size}-{frames}-{form}.mp4"
    )
    if not path.exists():
        with write_file_atomically(path) as temporary_path:
            if frames <= 2 * _FORWARD:
                _encode_video(temporary_path, itertools.islice(_loop_frames(source), frames), *SIZES[size], form)
            else:
                _repeat_video(
                    get_video_path(size, 2 * _FORWARD, source, form), temporary_path, frames + -frames % _KEYFRAME_EVERY
                )
    return path


def read_batches(
    size: str = "720p", frames: int = 320, source: str = "traffic", length: int = 16, form: str = "bgr24"
) -> Iterator[np.ndarray]:
    """The video as arrays of `length` frames, decoded as they are asked for. `form` may be ``gray`` or ``rgb24``."""
    with av.open(get_video_path(size, frames, source)) as container:
        decoded = (frame.to_ndarray(format=form) for frame in container.decode(video=0))
        while len(batch := list(itertools.islice(decoded, length))) == length:
            yield np.stack(batch)


def _get_source_path(source: str) -> Path:
    return DATA / "videos" / SOURCES[source]


def _loop_frames(source: str) -> Iterator[av.VideoFrame]:
    forward = []
    for frame in itertools.islice(
        _decode_frames(source) if _get_source_path(source).exists() else _generate_frames(), _FORWARD
    ):
        forward.append(frame)
        yield frame
    yield from reversed(forward)


def _decode_frames(source: str) -> Iterator[av.VideoFrame]:
    with av.open(_get_source_path(source)) as container:
        yield from container.decode(video=0)


def _generate_frames() -> Iterator[av.VideoFrame]:
    scene, rng = generate_texture(360, 640), np.random.default_rng(0)
    for n in itertools.count():
        image = scene
        for lane in range(4):
            image, _ = draw_block(image, (n * (2 + lane) + 170 * lane) % 900 - 200, 20 + 85 * lane, 70, 50)
        yield av.VideoFrame.from_ndarray(add_noise(image, rng), format="rgb24")


def _encode_video(path: Path, frames: Iterator[av.VideoFrame], width: int, height: int, form: str = "yuv420p") -> None:
    options = {"preset": "veryfast", "crf": "20", "g": str(_KEYFRAME_EVERY), "sc_threshold": "0"}
    with av.open(path, "w") as output:
        stream = output.add_stream("libx264", FPS, options, width=width, height=height, pix_fmt=form)
        for index, frame in enumerate(frames):
            planes = frame.reformat(width, height, "yuv420p", interpolation="BICUBIC").to_ndarray()
            scaled = av.VideoFrame.from_ndarray(planes, format="yuv420p")  # without the source's times and frame types
            scaled.pts = index
            output.mux(stream.encode(scaled))
        output.mux(stream.encode())


def _repeat_video(loop: Path, path: Path, frames: int, period: int = 2 * _FORWARD) -> None:
    with av.open(path, "w") as output:
        for first in range(0, frames, period):
            with av.open(loop) as container:
                if first == 0:
                    stream = output.add_stream_from_template(container.streams.video[0])
                for packet in itertools.islice(container.demux(video=0), min(frames - first, period)):
                    shift = round(first / FPS / packet.time_base)
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    output.mux(packet)
