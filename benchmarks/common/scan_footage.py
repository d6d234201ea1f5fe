"""One minute each of busy and of quiet 1080p H.264, built once from the shared videos and cached."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import av
import numpy as np
import platformdirs

from benchmarks.common.footage import DATA
from unstill.core.atomic_files import write_file_atomically

_CACHE_DIRECTORY = platformdirs.user_cache_path("unstill-benchmarks", appauthor=False)
_FPS, _WIDTH, _HEIGHT = 25, 1920, 1080
_PART_FRAMES = 250
_NOISE_SIGMA = 3.0
_RATE_LIMIT = {"maxrate": "8M", "bufsize": "8M"}  # the upper end of what 1080p cameras record
_QUIET_PARTS = "empty", "person", "empty", "empty", "small-object", "empty"


def get_busy_video() -> Path:
    """Return a crowded square, filmed in 1080p: 20 s, three times."""
    return _concatenate_videos([DATA / "tracks" / "Venice-2" / "video.mp4"] * 3, "scan-busy.mp4")


def get_quiet_video(*, has_noise: bool, minutes: int = 1) -> Path:
    """Return an upscaled empty room. A person is in view near 15 s, and a 16x16 object moves from 44.4 to 45.6 s."""
    parts = map(partial(_encode_part, has_noise=has_noise), _QUIET_PARTS * minutes)
    return _concatenate_videos(list(parts), f"scan-quiet-{'noisy' if has_noise else 'clean'}-{minutes}.mp4")


def _encode_part(name: str, has_noise: bool) -> Path:
    path = _CACHE_DIRECTORY / f"scan-{name}-{'noisy' if has_noise else 'clean'}.mp4"
    if not path.exists():
        options = {"preset": "veryfast", "crf": "20", "g": "50", "sc_threshold": "0"} | _RATE_LIMIT
        with write_file_atomically(path) as temporary_path, av.open(temporary_path, "w") as container:
            stream = container.add_stream("libx264", _FPS, options, width=_WIDTH, height=_HEIGHT)
            for index, planes in enumerate(_render_part(name, has_noise)):
                frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
                frame.pts = index
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    return path


def _render_part(name: str, has_noise: bool) -> Iterator[np.ndarray]:
    with av.open(DATA / "videos" / "one-by-one-person-detection.mp4") as container:
        frames = list(itertools.islice(container.decode(video=0), 126))
    # Each part plays forward and then backward, so that the parts join without a jump.
    turning_index = 125 if name == "person" else 25
    rng = np.random.default_rng(0)
    noise = np.rint(rng.normal(0, _NOISE_SIGMA, (2 * _HEIGHT, 2 * _WIDTH))).astype(np.int16)
    for index in range(_PART_FRAMES):
        frame = frames[turning_index - abs(index % (2 * turning_index) - turning_index)]
        planes = frame.reformat(_WIDTH, _HEIGHT, "yuv420p", interpolation="BICUBIC").to_ndarray()
        if name == "small-object" and 0 <= (step := index - 110) < 30:
            planes[800:816, 300 + 3 * step : 316 + 3 * step] = 40
        if has_noise:
            top, left = rng.integers(_HEIGHT), rng.integers(_WIDTH)
            planes[:_HEIGHT] = np.clip(planes[:_HEIGHT] + noise[top : top + _HEIGHT, left : left + _WIDTH], 0, 255)
        yield planes


def _concatenate_videos(parts: Sequence[Path], name: str) -> Path:
    path, offset = _CACHE_DIRECTORY / name, 0
    if not path.exists():
        with write_file_atomically(path) as temporary_path, av.open(temporary_path, "w") as output:
            for part in parts:
                with av.open(part) as container:
                    source = container.streams.video[0]
                    stream = output.streams[0] if offset else output.add_stream_from_template(source)
                    for packet in container.demux(source):
                        if packet.size:
                            packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, stream
                            output.mux(packet)
                    offset += source.duration
    return path
