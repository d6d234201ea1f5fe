"""Frames as numbered PNG files."""

import re
import struct
import zlib
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from unstill.core.output_signatures import MEDIA_SIGNATURE
from unstill.video.frame import ColourTags
from unstill.video.frame_conversion import convert_av_frame, create_av_frame
lazy from unstill.video.png_kernel import compress_runs

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER_SIZE = 33  # the signature and the IHDR chunk


def encode_png(image: np.ndarray, pixel_aspect: Fraction = Fraction(1), tags: ColourTags | None = None) -> bytes:
    """Encode a grey, RGB or RGBA image of 8 or 16 bits, favouring speed over size."""
    comment = _create_chunk(b"tEXt", b"Comment\0" + MEDIA_SIGNATURE.encode())
    # For a mask, run-length coding is several times faster than any library: see `python -m benchmarks video`.
    if image.ndim == 2 and image.itemsize == 1 and (data := compress_runs(image, max_size=image.size // 4)):
        header = _create_chunk(b"IHDR", struct.pack(">IIBxxxx", image.shape[1], image.shape[0], 8))
        density = _create_chunk(b"pHYs", struct.pack(">IIx", pixel_aspect.denominator, pixel_aspect.numerator))
        return _SIGNATURE + header + comment + density + _create_chunk(b"IDAT", data) + _create_chunk(b"IEND", b"")
    data = encode_png_with_ffmpeg(image, pixel_aspect, tags)
    return data[:_HEADER_SIZE] + comment + data[_HEADER_SIZE:]


def encode_png_with_ffmpeg(
    image: np.ndarray, pixel_aspect: Fraction = Fraction(1), tags: ColourTags | None = None
) -> bytes:
    av_frame = create_av_frame(image)
    if image.itemsize == 2:
        av_frame = convert_av_frame(av_frame, av_frame.format.name.removesuffix("le") + "be")
    context: Any = av.CodecContext.create("png", "w")
    context.width, context.height, context.pix_fmt = av_frame.width, av_frame.height, av_frame.format.name
    context.options, context.thread_count = {"compression_level": "1", "pred": "up"}, 1
    context.sample_aspect_ratio = 1 / pixel_aspect  # FFmpeg writes it as pixels per unit, which is the inverse.
    if tags and tags.is_hdr:
        av_frame.color_primaries, av_frame.color_trc = tags.primaries, tags.transfer
    return bytes(context.encode(av_frame)[0])


def format_frame_name(prefix: str, index: int) -> str:
    return f"{prefix}{index + 1:06}.png"


def is_frame_name(prefix: str, name: str) -> bool:
    return re.fullmatch(rf"{re.escape(prefix)}[0-9]{{6,}}\.png", name) is not None


def list_frames(directory: Path, prefix: str) -> list[Path]:
    """Return the numbered PNG files in `directory`, in order."""
    paths = directory.iterdir() if directory.is_dir() else ()
    return sorted(path for path in paths if is_frame_name(prefix, path.name) and not path.is_dir())


def _create_chunk(chunk_type: bytes, data: bytes) -> bytes:
    checksum = zlib.crc32(data, zlib.crc32(chunk_type))
    return struct.pack(">I", len(data)) + chunk_type + data + struct.pack(">I", checksum)
