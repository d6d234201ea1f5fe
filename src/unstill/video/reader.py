"""`Video`: frames from a file, a directory of images, a URL or standard input."""

import math
import os
import weakref
from collections.abc import Generator, Iterator
from contextlib import suppress
from numbers import Real
from queue import Queue
from typing import Any, Literal, NamedTuple, Self

from unstill.core.atomic_files import PathLike
from unstill.core.errors import UsageError
from unstill.core.timecode import parse_time_range
from unstill.kernels.threads import get_threads
from unstill.video.decoder import Decoder
from unstill.video.demuxer import Demuxer, TimedPacket
from unstill.video.frame import Frame
from unstill.video.hardware import select_hardware_device
from unstill.video.images import ImageSequence
from unstill.video.selection import FrameSelection
from unstill.video.sources import Source, resolve_source
from unstill.video.threading_utils import check_not_forked, compute_queue_size, leak_after_fork, prefetch_items

_LIVE_PACKET_QUEUE_SIZE = 512


class PacketInfo(NamedTuple):
    time: float
    size: int
    is_keyframe: bool


class Video:
    """The frames of a video, upright and with their presentation times. Each loop over a file reads it from `start`.

    Parameters
    ----------
    source : str or path
        A video file, a directory or glob of images, a URL, or ``"-"`` for standard input.
    start, end : float or str, optional
        Read only the frames with ``start <= time < end``: seconds, or text such as ``"1:30"``.
    fps : float, optional
        The frame rate of input without timestamps, such as images or raw H.264. By default its declared rate, the
        arrival times of a live stream, or 25.
    max_rate : float, optional
        Yield at most this many frames a second. They are selected by time alone, independently of `start`. Other
        frames are decoded only if selected ones depend on them.
    keyframes_only : bool
        Decode and yield only keyframes, which is many times faster.
    fast_decode : bool
        For analysis at a reduced size. From 720p up, omit H.264's deblocking.
    threads : int, optional
        Decoding threads. By default, `unstill.get_threads()`.
    timeout : float
        Seconds to wait for data from a URL.
    hwaccel : str, optional
        Decode on a GPU: ``"auto"`` uses one if there is one, and a type such as ``"cuda"`` or ``"videotoolbox"``
        requires it. Hardware decoders report less damage.

    Attributes
    ----------
    name : str
        The source, without credentials.
    width, height : int
        Of the first frame; later frames of another size are scaled to it.
    pixel_aspect : Fraction
        The displayed width of a pixel over its height.
    bit_depth : int
        Bits in each sample of the source.
    fps : float
        The average frame rate, or the median rate where gaps make up most of the duration.
    duration : float or None
        The seconds that the whole source declares, if it does.
    metadata : dict
        The file's tags, such as ``creation_time``.
    is_seekable : bool
        If not, `duration` may be wrong, and all packets before `start` are read (but not decoded).
    is_unbounded : bool
        True for a URL or pipe that declares neither a duration nor a size, such as a camera's stream.
    """

    def __init__(
        self,
        source: PathLike | Source,
        *,
        start: float | str | None = None,
        end: float | str | None = None,
        fps: float | None = None,
        max_rate: float | None = None,
        keyframes_only: bool = False,
        fast_decode: bool = False,
        threads: int | None = None,
        timeout: float = 10.0,
        hwaccel: str | None = None,
    ) -> None:
        for option, value in {"fps": fps, "max_rate": max_rate, "threads": threads, "timeout": timeout}.items():
            if value is not None and not (isinstance(value, Real) and 1e-6 <= float(value) < 10_000):
                raise UsageError(f"{option} must be a number above 0 and below 10000, not {value!r}.")
        self.start, self.end = parse_time_range(start, end)
        self.source = source if isinstance(source, Source) else resolve_source(source)
        self.name = self.source.name
        self._selection = FrameSelection(self.start, self.end or math.inf, max_rate, keyframes_only, fast_decode)
        self._fallback_fps, self._timeout = fps and float(fps), timeout
        self._thread_count = math.ceil(threads or get_threads())
        self._hardware_device = select_hardware_device(hwaccel)
        self._iterators: weakref.WeakSet[Generator[Frame]] = weakref.WeakSet()
        self._queues: weakref.WeakSet[Queue[Any]] = weakref.WeakSet()
        self._process_id = os.getpid()
        if self.source.is_live:  # Connecting blocks in FFmpeg, where the main thread would not receive Ctrl-C.
            reader = next(prefetch_items((self._open_reader() for _ in range(1)), Queue(1)))
        else:
            reader = self._open_reader()
        self._unused_reader: Decoder | ImageSequence | None = reader
        self._log = reader.log
        self.geometry, self.colour_tags, self.bit_depth = reader.geometry, reader.colour_tags, reader.bit_depth
        (self.width, self.height), self.pixel_aspect = self.geometry.size, self.geometry.pixel_aspect
        self.fps, self.duration, self.origin, self.metadata = (
            reader.fps,
            reader.duration,
            reader.origin,
            reader.metadata,
        )
        self.is_seekable = not isinstance(reader, Decoder) or reader.demuxer.is_seekable
        self.is_unbounded = isinstance(reader, Decoder) and reader.demuxer.is_unbounded

    @property
    def status(self) -> Literal["ok", "damaged"]:
        """``"damaged"`` after decoding errors, lost data, or an end well before the declared one."""
        return "damaged" if self._log.is_damaged else "ok"

    @property
    def problems(self) -> list[str]:
        """A short message for each damaged range."""
        return self._log.problems

    @property
    def gaps(self) -> list[tuple[float, float]]:
        """Each long time range without frames, as (start, end); of a live stream, the last 1000."""
        return list(self._log.gaps)

    @property
    def frames_read(self) -> int:
        """The number of frames read from `start` to `end`, including those that `max_rate` skipped."""
        return self._log.frames_read

    @property
    def read_until(self) -> float:
        """The end time of the last frame read, or of the last gap."""
        return self._log.read_until

    def __repr__(self) -> str:
        return f"<Video {self.name}: {self.width}x{self.height}, {self.fps:g} fps>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Frame]:
        frames = self._read_frames()
        if self.source.is_live or get_threads() > 1:
            frames = prefetch_items(frames, self._create_queue(compute_queue_size(self.width * self.height)))
        self._iterators.add(frames)
        return frames

    def packets(self) -> Iterator[PacketInfo]:
        """Yield each packet's time, size and keyframe flag, in decoding order, from the keyframe before `start`."""
        reader = self._acquire_reader()
        try:
            for item in reader.read_packets() if isinstance(reader, Decoder) else ():
                time = round(item.time - self.origin, 9)
                if not self._selection.is_after_end(time):
                    yield PacketInfo(time, item.packet.size, item.packet.is_keyframe)
                elif item.packet.is_keyframe:
                    return
        finally:
            reader.close()

    def interrupt(self) -> None:
        """From any thread: end the current loops over a URL or pipe at once, even if they are waiting for data."""
        for item_queue in list(self._queues):
            item_queue.shutdown(immediate=True)

    def close(self) -> None:
        """End all loops over the video and close the file. `status` and the other results remain available."""
        if os.getpid() == self._process_id:
            self.interrupt()
            for iterator in list(self._iterators):
                with suppress(ValueError):  # It is running on another thread, and `interrupt` ends it.
                    iterator.close()
            if self._unused_reader:
                self._unused_reader.close()
        self._unused_reader = None

    def _create_queue(self, size: int) -> Queue[Any]:
        self._queues.add(item_queue := Queue[Any](size))
        return item_queue

    def _open_reader(self) -> Decoder | ImageSequence:
        if self.source.kind == "images":
            return ImageSequence(self.source, self._selection, self._fallback_fps, self._thread_count)
        demuxer = Demuxer(
            self.source, fps=self._fallback_fps, timeout=self._timeout, hardware_device=self._hardware_device
        )
        return Decoder(leak_after_fork(demuxer), self._selection, self._thread_count, self._open_packets(demuxer))

    def _open_packets(self, demuxer: Demuxer) -> Generator[TimedPacket]:
        """A camera's stream is demuxed on its own thread, so that slow decoding does not delay arrival times."""
        if not (demuxer.is_unbounded and self.source.kind == "url"):
            return self._read_packets(demuxer)

        def read_with_reference() -> Generator[TimedPacket]:
            if demuxer.add_reference():  # Closing the container during a blocked read would crash FFmpeg.
                try:
                    yield from self._read_packets(demuxer)
                finally:
                    demuxer.close()

        return prefetch_items(read_with_reference(), self._create_queue(_LIVE_PACKET_QUEUE_SIZE), join_timeout=0)

    def _read_packets(self, demuxer: Demuxer) -> Generator[TimedPacket]:
        return demuxer.read_packets()

    def _acquire_reader(self) -> Decoder | ImageSequence:
        reader, self._unused_reader = self._unused_reader if os.getpid() == self._process_id else None, None
        if reader is None and self.source.kind == "pipe":
            raise UsageError(f"{self.name} can be read only once, by the process that opened it.")
        return reader or self._open_reader()

    def _read_frames(self) -> Generator[Frame]:
        reader, process_id = self._acquire_reader(), os.getpid()
        self._log = reader.log
        try:
            for frame in reader.read_frames():
                yield frame
                check_not_forked(process_id)
        finally:
            if os.getpid() == process_id:
                reader.close()
