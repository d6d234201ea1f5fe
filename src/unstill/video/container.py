"""Opens an input container, selects its video stream, and translates FFmpeg's errors."""

import errno
import os
import re
import select
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.codec.hwaccel import HWAccel
from av.stream import Disposition

from unstill.core.errors import InputError
from unstill.video.frame_conversion import MAX_SIDE, check_frame_size
from unstill.video.sources import Source

_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg would render a text file as a video.
_MAX_PROBE_SECONDS = 60.0
_PLAYLIST_URL = re.compile(r"\.(m3u8?|mpd)\b", re.IGNORECASE)
_MAX_SEGMENT_SECONDS = 30.0


def open_container(source: Source, timeout: float, hwaccel: HWAccel | None = None) -> Any:
    """`timeout` is the longest wait for data from a URL, in seconds."""
    options, timeouts = {}, None
    if source.kind == "file":
        options["fflags"] = "+sortdts"  # AVI is then read by its index, so damage does not shift all later times.
    elif source.kind == "url":
        # PyAV's first timeout covers all of probing, which is long for a slow stream. FFmpeg's covers one read.
        microseconds, is_rtsp = str(round(timeout * 1e6)), source.url.lower().startswith("rtsp")
        options = {"rtsp_flags": "prefer_tcp", "timeout": microseconds} if is_rtsp else {"rw_timeout": microseconds}
        segment_wait = _MAX_SEGMENT_SECONDS if _PLAYLIST_URL.search(source.url) else 0.0
        timeouts = timeout + _MAX_PROBE_SECONDS, timeout + segment_wait
    try:
        with _open_target(source, timeout) as target:
            container = av.open(target, "r", container_options=options, timeout=timeouts, hwaccel=hwaccel)
        if source.kind == "file" and container.format.name == "mpegts":
            container.close()  # This option follows a stream whose PID changes. Other formats warn about it.
            return av.open(target, "r", container_options=options | {"merge_pmt_versions": "1"}, hwaccel=hwaccel)
        return container
    except av.FFmpegError as error:
        if isinstance(error, av.InvalidDataError | av.EOFError):
            message = f"{source.name} is not a video, or its header is damaged or cut off."
        elif source.kind != "url" and error.errno in (errno.EBUSY, errno.EINVAL, errno.ERANGE):
            message = f"The header of {source.name} is invalid, or declares frames over {MAX_SIDE} pixels a side."
        else:
            message = f"Cannot read {source.name}: {describe_error(error)}."
    raise InputError(message)  # Outside the handler, so that FFmpeg's error, which quotes the URL, is not chained.


@contextmanager
def _open_target(source: Source, timeout: float) -> Iterator[str | Path]:
    """Yield the name for FFmpeg to open. A FIFO is opened here, because without a writer FFmpeg would block."""
    if source.url or not source.files[0].is_fifo():
        yield source.url or source.files[0]
        return
    try:
        descriptor = os.open(source.files[0], os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        raise InputError(f"Cannot read {source.name}: {error.strerror}.") from None
    try:
        if not select.select([descriptor], [], [], timeout)[0]:
            raise InputError(f"{source.name} is a FIFO, and nothing was written to it within {timeout:g} s.")
        os.set_blocking(descriptor, True)
        yield f"pipe:{descriptor}"  # FFmpeg duplicates the descriptor.
    finally:
        os.close(descriptor)


def select_video_stream(container: Any, name: str) -> Any:
    """Return the video stream with the largest frames."""
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams or container.format.name in _TEXT_FORMATS:
        raise InputError(f"{name} holds no video.")
    if not (streams := [stream for stream in streams if stream.codec_context is not None]):
        raise InputError(f"{name} is in a codec that cannot be decoded.")
    largest = max(streams, key=lambda stream: stream.codec_context.width * stream.codec_context.height)
    check_frame_size(largest.codec_context.width, largest.codec_context.height, name)
    return largest


def describe_error(error: av.FFmpegError) -> str:
    """Return FFmpeg's reason alone: the whole message quotes the URL with its credentials."""
    if isinstance(error, av.ExitError) or error.errno == errno.ETIMEDOUT:
        return "the connection timed out"
    return error.strerror or "unknown error"
