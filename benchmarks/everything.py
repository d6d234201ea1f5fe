"""Every model and command, on small and large, short and long, grey and deep footage, beside its peer or floor."""

import itertools
import tempfile
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import numpy as np

import unstill
from benchmarks.common import footage
from benchmarks.common.peer import create_frame_runner, create_opencv_runner
from benchmarks.common.processes import measure_command
from benchmarks.common.table import print_table
from benchmarks.common.timing import time_interleaved, time_on_inputs
from unstill.models.registry import MODELS
from unstill.video.encoder import select_encoding

_FRAMES, _ROUND = 32, 4
_FORMS = {"colour": "yuv420p", "grey": "gray", "10-bit": "yuv420p10le"}
_CLIPS = [
    ("240p", "colour", 100), ("240p", "colour", 1000), ("1080p", "colour", 100), ("1080p", "colour", 1000),
    ("1080p", "grey", 100), ("1080p", "10-bit", 100), ("4k", "colour", 100),
]  # fmt: skip
_OUTPUTS = {"scan": "events", "segment": "masks", "track": "tracks.csv", "key": "cut.mp4"}
_OPTIONS = {"key": {"over": "green"}}


def main(
    *,
    tables: tuple[str, ...] = ("models", "commands"),
    source: str = "cars",
    sizes: tuple[str, ...] = ("240p", "1080p", "4k"),
    commands: tuple[str, ...] = tuple(_OUTPUTS),
) -> None:
    """`evaluate`, `tune`, `activities` and `synth` have benchmarks of their own."""
    if "models" in tables:
        _print_models(source, sizes)
    if "commands" in tables:
        unstill.set_threads()
        _print_commands(source, sizes, commands)


def _print_models(source: str, sizes: tuple[str, ...]) -> None:
    """Each cell is how many times as fast as OpenCV a model is, frame by frame."""
    rows = []
    for size, pixel_format, depth in itertools.product(sizes, ("bgr24", "gray"), (8, 16)):
        rounds = list(footage.read_batches(size, _FRAMES, source, _ROUND, pixel_format))
        # OpenCV does not scale its thresholds, so it gets the same levels in 16 bits and does the same work.
        peer = time_on_inputs(_convert_depth(rounds, depth, 1), {"": create_opencv_runner(1)}, warm_up=3)[""]
        speeds = []
        for name in MODELS:  # one at a time, since their state at 4K would not fit together
            runner = create_frame_runner(unstill.create(name, channels="bgr"), 1)
            speeds.append(
                (peer / time_on_inputs(_convert_depth(rounds, depth, 257), {"": runner}, warm_up=3)[""]).median
            )
        frames = f"{size} {'grey' if pixel_format == 'gray' else 'colour'} {depth}-bit"
        rows.append([frames, (peer / _ROUND).format("ms"), *(f"{speed:.1f}x" for speed in speeds)])
    title = f"Speed against OpenCV's MOG2 on {_FRAMES} frames of {footage.describe_source(source)}, one thread"
    print_table(title, ["Frames", "OpenCV", *MODELS], rows)


def _convert_depth(rounds: list[np.ndarray], depth: int, scale: int) -> Iterator[np.ndarray]:
    return (frames if depth == 8 else frames * np.uint16(scale) for frames in rounds)


def _print_commands(source: str, sizes: tuple[str, ...], commands: tuple[str, ...]) -> None:
    rows = []
    for size, pixel_format, frames in (clip for clip in _CLIPS if clip[0] in sizes):
        path = footage.get_video_path(size, frames, source, _FORMS[pixel_format])
        floors = time_interleaved(
            {"decode": partial(_decode_video, path), "recode": partial(_transcode_video, path)}, rounds=1, warm_up=0
        )
        decoding, recoding = (timing.median for timing in floors.values())
        cells = [_measure_cell(command, path, recoding if command == "key" else decoding) for command in commands]
        rows.append(
            [f"{size} {pixel_format}, {frames / footage.FPS:g} s", f"{decoding:.2f} s", f"{recoding:.2f} s", *cells]
        )
    title = (
        f"{footage.describe_source(source)}: time as a multiple of decoding (for key, of recoding) "
        "through the library / the command, and the largest process"
    )
    print_table(title, ["Footage", "Decoding", "Recoding", *commands], rows)


def _decode_frames(path: Path) -> Iterator[av.VideoFrame]:
    with av.open(path) as container:
        container.streams.video[0].thread_type = "AUTO"
        yield from container.decode(video=0)


def _decode_video(path: Path) -> None:
    deque(_decode_frames(path), maxlen=0)


def _transcode_video(path: Path) -> None:
    """Decode, and encode the planes as they are, with the codec and settings that `key` uses."""
    codec, layout, options = select_encoding(".mp4", channels=3)
    encoder = av.CodecContext.create(codec, "w")
    encoder.pix_fmt, encoder.options, encoder.thread_type = layout, dict(options), "AUTO"
    for frame in _decode_frames(path):
        if not encoder.is_open:
            encoder.width, encoder.height, encoder.time_base = frame.width, frame.height, frame.time_base
            encoder.framerate = Fraction(footage.FPS)
        encoder.encode(frame)
    encoder.encode(None)


def _measure_cell(command: str, path: Path, floor: float) -> str:
    options = _OPTIONS.get(command, {})

    def run_library(**span: float) -> None:
        with tempfile.TemporaryDirectory() as directory:
            getattr(unstill, command)(path, output=Path(directory, _OUTPUTS[command]), **options, **span)

    run_library(end=0.3)  # compiles
    seconds = time_interleaved({"": run_library}, rounds=1, warm_up=0)[""].median
    with tempfile.TemporaryDirectory() as directory:
        flags = (f"--{name}={value}" for name, value in options.items())
        cost = measure_command(command, path, "-o", Path(directory, _OUTPUTS[command]), *flags)
    return f"{seconds / floor:.1f}x / {cost.seconds / floor:.1f}x, {cost.megabytes:.0f} MB"
