"""Writes frames atomically to a video file or a directory of PNGs."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from numbers import Integral, Real
from pathlib import Path

import av
import numpy as np

from unstill.core.atomic_files import (
    PathLike,
    is_stdout,
    validate_output_path,
    write_directory_atomically,
    write_file_atomically,
)
from unstill.core.errors import InputError, OutputError, UsageError
from unstill.core.output_guard import check_output, check_output_directory, check_outputs
from unstill.kernels.threads import get_threads
from unstill.video.demuxer import DEFAULT_FPS
from unstill.video.encoder import OUTPUT_FORMATS, Encoder
from unstill.video.frame_conversion import MAX_SIDE
from unstill.video.png import encode_png, format_frame_name, list_frames
from unstill.video.reader import Video
from unstill.video.sources import IMAGE_SUFFIXES
from unstill.video.threading_utils import BackgroundWorker, compute_queue_size, leak_after_fork

_UNSUPPORTED_SUFFIXES = IMAGE_SUFFIXES | {
    ".gif",
    ".mpg",
    ".mpeg",
    ".wmv",
    ".flv",
    ".ogv",
    ".mts",
    ".3gp",
    ".h264",
    ".mxf",
}


type _WriteImage = Callable[[np.ndarray, float, int], None]


class Writer:
    """Takes images of one shape: uint8 masks (H, W), or RGB or RGBA as uint8 or uint16. Do not modify one later."""

    def __init__(self, write_image: _WriteImage, fps: float) -> None:
        self.count = 0
        self._write_image, self._fps = write_image, fps
        self._format: tuple[np.dtype, tuple[int, ...]] | None = None

    def write(self, array: np.ndarray, time: float | None = None, index: int | None = None) -> None:
        """By default a frame follows the last. `time` (seconds) applies to a video, and `index` (from 0) to PNGs."""
        self._check_image(array)
        if time is not None and not (isinstance(time, Real) and math.isfinite(time)):
            raise UsageError(f"time must be a finite number of seconds, not {time!r:.60}.")
        if index is not None and not (isinstance(index, Integral) and index >= 0):
            raise UsageError(f"index must be an integer from 0, not {index!r:.60}.")
        time = self.count / self._fps if time is None else float(time)
        self._write_image(array, time, self.count if index is None else index)
        self.count += 1

    def _check_image(self, array: np.ndarray) -> None:
        if not isinstance(array, np.ndarray):
            raise UsageError(f"A frame to write must be a NumPy array, not {type(array).__name__}.")
        is_mask = array.ndim == 2 and array.dtype == np.uint8
        is_colour = array.shape[2:] in ((3,), (4,)) and array.dtype in (np.uint8, np.uint16)
        if not (is_mask or is_colour) or not array.size or max(array.shape) > MAX_SIDE:
            raise UsageError(
                "A frame to write must be uint8 (H, W), or uint8 or uint16 (H, W, 3 or 4), "
                f"with sides from 1 to {MAX_SIDE}, not {array.dtype} {array.shape}."
            )
        dtype, shape = self._format = self._format or (array.dtype, array.shape)
        if (array.dtype, array.shape) != (dtype, shape):
            raise UsageError(f"All frames must be {dtype} {shape}, like the first, not {array.dtype} {array.shape}.")


def has_video_suffix(path: PathLike) -> bool:
    return Path(path).suffix.lower() in OUTPUT_FORMATS


@contextmanager
def open_writer(
    path: PathLike,
    *,
    like: Video | None = None,
    fps: float | None = None,
    sound: bool = False,
    prefix: str = "bin",
    spare: Sequence[Video] = (),
    overwrite: bool = False,
) -> Iterator[Writer]:
    """Write a video if `path` has a video suffix, and otherwise PNGs in that directory, on other threads.

    ``-`` writes a Matroska video to standard output, once it is complete.

    Parameters
    ----------
    like : Video, optional
        The source. It provides the frame rate, pixel aspect ratio and colour tags, and is never replaced.
    sound : bool
        Include the source's audio. That of standard input or a live stream is not available.
    prefix : str
        PNGs are named ``bin000001.png`` and so on. They replace all files of that pattern from an earlier run.
    spare : sequence of Video
        Other inputs, which are never replaced either.
    overwrite : bool
        Allow replacing files that unstill did not write.
    """
    if fps is not None and not (isinstance(fps, Real) and 0 < float(fps) < 10_000):
        raise UsageError(f"fps must be a number above 0 and below 10000, not {fps!r:.60}.")
    path, fps = validate_output_path(path), fps or (like.fps if like else DEFAULT_FPS)
    input_files = [file for video in (like, *spare) if video for file in video.source.files]
    if is_stdout(path) and sys.stdout.isatty():
        raise UsageError("The output - writes a video to standard output, which is a terminal. Redirect it.")
    if has_video_suffix(path) or is_stdout(path) or path.is_char_device() or path.is_fifo():
        check_output(path, overwrite=overwrite, inputs=input_files)
        output, thread_count = _open_video_output(path, fps, like, sound), 1
    elif path.suffix.lower() in _UNSUPPORTED_SUFFIXES and not path.is_dir():
        raise UsageError(
            f"Cannot write {path.suffix} files. Give a directory, or a video: {', '.join(OUTPUT_FORMATS)}."
        )
    else:
        if like and path.is_dir() and Path(like.name).is_dir() and path.samefile(like.name):
            raise UsageError(f"The output {path} would replace the input {like.name}. Choose another name.")
        check_outputs(list_frames(check_output_directory(path), prefix), overwrite=overwrite, inputs=input_files)
        output, thread_count = _open_png_output(path, prefix, like), min(get_threads(), 8)
    queue_size = compute_queue_size(like.width * like.height) if like else 2
    with output as write_image, closing(BackgroundWorker(write_image, thread_count, queue_size)) as worker:
        writer = Writer(worker.put, fps)
        yield writer
        worker.finish()
        if not writer.count:
            origin = f" of {like.name}" + f" from {like.start:g} s on" * bool(like.start) if like else ""
            raise InputError(f"There are no frames{origin}, so {path} was not written.")


@contextmanager
def _open_video_output(path: Path, fps: float, source_video: Video | None, copy_audio: bool) -> Iterator[_WriteImage]:
    with (
        write_file_atomically(path, suffix=path.suffix if has_video_suffix(path) else ".mkv") as temporary_path,
        closing(leak_after_fork(Encoder(temporary_path, fps, source_video, copy_audio))) as encoder,
    ):
        try:
            yield lambda image, time, _index: encoder.write(image, time)
            encoder.finish()
        except av.FFmpegError as error:
            raise OutputError(f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def _open_png_output(directory: Path, prefix: str, source_video: Video | None) -> Iterator[_WriteImage]:
    metadata = (source_video.pixel_aspect, source_video.colour_tags) if source_video else ()
    with write_directory_atomically(directory, lambda parent: list_frames(parent, prefix)) as temporary_directory:

        def write_png(image: np.ndarray, _time: float, index: int) -> None:
            (temporary_directory / format_frame_name(prefix, index)).write_bytes(encode_png(image, *metadata))

        yield write_png
