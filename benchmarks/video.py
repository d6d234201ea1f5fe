"""Decoding 1080p with each shortcut, and encoding a mask as PNG beside the libraries."""

import io
from collections import deque
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

import unstill
from benchmarks.common.footage import DATA
from benchmarks.common.table import print_table
from benchmarks.common.timing import time_interleaved
from unstill.video.hardware import list_hardware_devices
from unstill.video.png import encode_png, encode_png_with_ffmpeg


def main() -> None:
    _measure_decoding()
    _measure_png_encoding()


def _measure_decoding() -> None:
    def read_frames(**options: Any) -> None:
        video = unstill.Video(DATA / "tracks" / "Venice-2" / "video.mp4", end=10, **options)
        deque((frame.yuv for frame in video), maxlen=0)

    modes: dict[str, dict[str, Any]] = {
        "Every frame": {},
        "max_rate=10": {"max_rate": 10},
        "max_rate=10, fast_decode": {"max_rate": 10, "fast_decode": True},
        "keyframes_only": {"keyframes_only": True},
    } | {f"hwaccel={device}": {"hwaccel": device} for device in list_hardware_devices()}
    timings = time_interleaved({name: partial(read_frames, **options) for name, options in modes.items()}, rounds=3)
    rows = [[name, timing.format(), (timings["Every frame"] / timing).format("x")] for name, timing in timings.items()]
    print_table("Decoding 10 s of 1080p H.264 (Venice-2)", ["Options", "Time", "Speed-up"], rows)


def _measure_png_encoding() -> None:
    with Image.open(DATA / "labelled" / "baseline" / "highway" / "groundtruth" / "gt000800.png") as image:
        mask = np.array(image.convert("L").resize((1920, 1080), Image.Resampling.NEAREST))
    timings = time_interleaved(
        {
            "unstill": lambda: encode_png(mask),
            "FFmpeg": lambda: encode_png_with_ffmpeg(mask),
            "Pillow": lambda: Image.fromarray(mask).save(io.BytesIO(), "png", compress_level=1),
        },
        rounds=30,
    )
    print_table(
        "Encoding a 1080p mask as PNG", ["Encoder", "Time"], [[name, t.format("ms")] for name, t in timings.items()]
    )
