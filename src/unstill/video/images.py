"""One pass over a sequence of image files, each of which may be a multi-page stack."""

import io
import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageOps

from unstill.core.atomic_files import PathLike
from unstill.core.errors import InputError
from unstill.core.output_guard import register_inputs
from unstill.kernels.threads import parallel_for
from unstill.video.demuxer import DEFAULT_FPS
from unstill.video.frame import ColourTags, Frame
from unstill.video.frame_conversion import DecodedFrame, Geometry, check_frame_size, create_av_frame, get_bit_depth
from unstill.video.selection import FrameSelection, ReadLog
from unstill.video.sources import Source

_DECODING_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    TypeError,
    IndexError,
    EOFError,
    av.FFmpegError,
    Image.DecompressionBombError,
)
_STACK_SUFFIXES = {".tif", ".tiff", ".png", ".webp"}
_CORRUPT_JPEG_MESSAGE = re.compile("premature end|bad Huffman|instead of RST", re.IGNORECASE)
_MIN_PARALLEL_PIXELS, _MAX_THREADS = 400_000, 8


class _Page(NamedTuple):
    path: Path
    number: int | None = None
    """Its index in a stack, or None if the file is a single image."""


class ImageSequence:
    origin = 0.0

    def __init__(self, source: Source, selection: FrameSelection, fps: float | None, threads: int) -> None:
        self._selection = selection
        self._pages = [page for path in source.files for page in _list_pages(path)]
        self.metadata: dict[str, str] = {}
        self.fps = fps or DEFAULT_FPS
        self.duration = len(self._pages) / self.fps
        self.log = ReadLog(selection, self.fps)
        av_frame = next((av_frame for av_frame in _decode_pages(self._pages, 1) if av_frame is not None), None)
        if av_frame is None:
            _check_image_size(source.files[0], source.name)
            raise InputError(f"{source.name} holds no image of 8 or 16 bits that can be decoded.")
        self.geometry, self.bit_depth = Geometry.from_av_frame(av_frame, source.name), get_bit_depth(av_frame)
        self.colour_tags = ColourTags(av_frame.color_primaries, av_frame.color_trc)
        is_large = av_frame.width * av_frame.height >= _MIN_PARALLEL_PIXELS
        self._thread_count = min(threads, _MAX_THREADS) if is_large else 1

    def close(self) -> None:
        """No file stays open."""

    def read_frames(self) -> Iterator[Frame]:
        selection, fps, log = self._selection, self.fps, self.log
        indices = [index for index in range(len(self._pages)) if selection.contains_time(index / fps)]
        selected_indices = {
            index
            for index in indices
            if index == 0 or selection.get_slot(index / fps, fps) != selection.get_slot((index - 1) / fps, fps)
        }
        av_frames = _decode_pages([self._pages[index] for index in sorted(selected_indices)], self._thread_count)
        for index in indices:
            if index not in selected_indices:
                log.record_frame(index / fps)
            elif (av_frame := next(av_frames)) is None:
                path, page_number = self._pages[index]
                name = path.name if page_number is None else f"Page {page_number + 1} of {path.name}"
                log.record_problem(f"{name} cannot be read as an image.")
                log.record_gap_until((index + 1) / fps, is_lost=True)
            else:
                log.record_frame(index / fps)
                yield DecodedFrame(index, index / fps, av_frame, self.geometry)


def read_image(path: PathLike) -> np.ndarray:
    """Return an image file as upright RGB: uint16 if it has more than 8 bits, otherwise uint8."""
    register_inputs(path)
    if (av_frame := _decode_file(Path(path))) is None:
        _check_image_size(Path(path), str(path))
        raise InputError(f"{path} cannot be read as an image." if Path(path).exists() else f"{path} does not exist.")
    frame = DecodedFrame(0, 0.0, av_frame, Geometry.from_av_frame(av_frame, str(path)))
    return frame.rgb if frame.full_depth is None else frame.full_depth


def _check_image_size(path: Path, name: str) -> None:
    try:
        with Image.open(path) as image:
            check_frame_size(*image.size, name)
    except Image.DecompressionBombError:
        raise InputError(f"{name} is too large: the limit is {2 * (Image.MAX_IMAGE_PIXELS or 0)} pixels.") from None
    except _DECODING_ERRORS:
        pass


def _list_pages(path: Path) -> Sequence[_Page]:
    if path.suffix.lower() in _STACK_SUFFIXES:
        with suppress(OSError):
            status = path.stat()
            return _list_stack_pages(path, status.st_size, status.st_mtime_ns)
    return [_Page(path)]


@lru_cache(maxsize=1 << 16)  # A job opens its source several times.
def _list_stack_pages(path: Path, _file_size: int, _modification_time: int) -> Sequence[_Page]:
    """Omit thumbnails. Include a page that cannot be read, so that it is reported."""
    page_numbers = [0]
    with suppress(*_DECODING_ERRORS), Image.open(path) as image:
        page_numbers = _list_tiff_pages(image) if image.format == "TIFF" else [*range(getattr(image, "n_frames", 1))]
    return [_Page(path, number) for number in page_numbers] if len(page_numbers) > 1 else [_Page(path)]


def _list_tiff_pages(image: Any) -> list[int]:
    (width, height), page_numbers = image.size, [0]
    # ImageJ writes only the first page's header if a stack exceeds 4 GB.
    declared = re.match(r"ImageJ=.*?\nimages=(\d+)", str(image.tag_v2.get(ExifTags.Base.ImageDescription)), re.DOTALL)
    for number in itertools.count(1):
        try:
            image.seek(number)
        except EOFError:
            return page_numbers + [number] * bool(declared and int(declared[1]) > number)
        except _DECODING_ERRORS:
            break
        is_reduced = image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 1 and image.size != (width, height)
        if not (is_reduced or (image.width < width / 2 and image.height < height / 2)):
            page_numbers.append(number)
    return [*page_numbers, number]


def _decode_pages(pages: list[_Page], thread_count: int) -> Iterator[av.VideoFrame | None]:
    for stack_path, group in itertools.groupby(pages, lambda page: None if page.number is None else page.path):
        if stack_path:
            yield from _decode_stack(stack_path, [page.number or 0 for page in group])
        else:
            for paths in itertools.batched((page.path for page in group), thread_count, strict=False):
                yield from _decode_files(paths)


def _decode_stack(path: Path, page_numbers: list[int]) -> Iterator[av.VideoFrame | None]:
    """Open the file once, because finding a page reads the headers of all earlier ones."""
    with ExitStack() as stack:
        image = None
        for number in page_numbers:
            av_frame = None
            with suppress(*_DECODING_ERRORS):
                image = image or stack.enter_context(Image.open(stack.enter_context(path.open("rb"))))
                image.seek(number)
                av_frame = _convert_pillow_image(image)
            yield av_frame


def _decode_files(paths: Sequence[Path]) -> list[av.VideoFrame | None]:
    av_frames: list[av.VideoFrame | None] = [None] * len(paths)

    def decode_slice(start: int, stop: int) -> None:
        av_frames[start:stop] = map(_decode_file, paths[start:stop])

    parallel_for(decode_slice, total=len(paths))
    return av_frames


def _decode_file(path: Path) -> av.VideoFrame | None:
    """Pillow identifies the format. It reduces 16-bit colour to 8 bits and ignores corrupt JPEG data, so FFmpeg and
    simplejpeg decode those formats."""
    try:
        data = path.read_bytes()
        with Image.open(io.BytesIO(data)) as image:
            if image.format == "PNG" or max(getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, [8])) == 16:
                codec: Any = av.CodecContext.create(str(image.format).lower(), "r")
                codec.thread_count = 1
                return codec.decode(av.Packet(data))[0]
            if image.format in ("JPEG", "MPO") and image.mode != "CMYK":
                try:
                    rgb = simplejpeg.decode_jpeg(data)
                    if image.getexif().get(ExifTags.Base.Orientation, 1) == 1:
                        return create_av_frame(rgb)
                except ValueError as error:  # It also rejects harmless irregularities, such as padding.
                    if _CORRUPT_JPEG_MESSAGE.search(str(error)):
                        return None
            ImageOps.exif_transpose(image, in_place=True)
            return _convert_pillow_image(image)
    except _DECODING_ERRORS:
        return None


def _convert_pillow_image(image: Image.Image) -> av.VideoFrame:
    if image.mode.startswith(("I", "F")):
        return create_av_frame(np.asarray(image).astype(np.uint16, casting="same_value"))
    return create_av_frame(np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB")))
