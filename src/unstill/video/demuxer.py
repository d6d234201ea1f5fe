"""Reads a container's packets and assigns each a presentation time. Nothing here decodes."""

import errno
import itertools
import statistics
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import av
from av.format import Flags

from unstill.core.errors import InputError
from unstill.video.container import describe_error, open_container, select_video_stream
from unstill.video.hardware import create_hwaccel
from unstill.video.packet_loss import PacketLossDetector
from unstill.video.sources import Source
from unstill.video.timestamps import MAX_REORDER_FRAMES, MIN_ARRIVAL_INTERVAL, ArrivalClock, TimestampNormalizer

DEFAULT_FPS = 25.0

_MAX_FAILED_READS = 1000
_MAX_SEQUENTIAL_BYTES = 256 << 20  # Up to this offset, reading all packets replaces a seek.
_UNKNOWN_AVI_LENGTH = 1 << 30
_RATE_SAMPLE_SECONDS, _RATE_SAMPLE_PACKETS = 1.0, 300


class TimedPacket(NamedTuple):
    packet: Any
    time: float
    """Presentation time on the container's timeline. Subtract `Video.origin` for a frame's time."""
    follows_loss: bool = False
    arrival_time: float = 0.0
    """`time.monotonic()` when it was read."""


class Demuxer:
    """The main video stream of a file, URL or pipe. It closes once `close` has been called for each reference."""

    def __init__(
        self, source: Source, *, fps: float | None = None, timeout: float = 10.0, hardware_device: str | None = None
    ) -> None:
        self.source, self.container = source, open_container(source, timeout, create_hwaccel(hardware_device))
        self._reference_count, self._reference_lock = 1, threading.Lock()
        try:
            self.stream = select_video_stream(self.container, source.name)
        except InputError:
            self.close()
            raise
        codec, container_format = self.stream.codec_context, self.container.format
        self._format_names = set(container_format.name.split(","))
        self._can_reset_clock = bool(container_format.flags & Flags.ts_discont.value)
        self.has_timestamps = not (
            container_format.flags & Flags.no_timestamps.value or container_format.name.endswith(("_pipe", "mpjpeg"))
        )
        # AVI stores no presentation times, and FFmpeg cannot derive them for these codecs.
        self._uses_dts = "avi" in self._format_names and codec.name in ("h264", "hevc")
        self.has_presentation_times = not codec.has_b_frames or (self.has_timestamps and not self._uses_dts)
        self.read_error: str | None = None
        """Why reading stopped before the end, if it did."""
        self._time_base = float(self.stream.time_base)
        self._max_packet_end = self._max_video_dts = 0.0
        self._new_extradata: Any = None
        self._startup_packets: deque[TimedPacket] = deque()
        self._arrival_clock: ArrivalClock | None = None
        self.is_unbounded = source.is_live and not self.duration and (self.container.size or 0) <= 0
        self.fps = self._get_declared_rate(fps)
        # FFmpeg reports DEFAULT_FPS for a raw stream that declares no rate.
        if source.kind == "url" and self.is_unbounded and not (self.has_timestamps or fps) and self.fps == DEFAULT_FPS:
            self._measure_arrival_rate()
        self._normalizer = self._create_normalizer()

    def add_reference(self) -> bool:
        """Keep the container open until one more `close`. Return False if it is already closed."""
        with self._reference_lock:
            self._reference_count += self._reference_count > 0
            return self._reference_count > 0

    def close(self) -> None:
        with self._reference_lock:
            self._reference_count -= 1
            if self._reference_count == 0:
                self.container.close()

    @property
    def is_seekable(self) -> bool:
        """Whether a timestamp identifies a position in the file. Otherwise `seek` does nothing."""
        return self.has_timestamps and not self._can_reset_clock and self.source.kind != "pipe" and bool(self.duration)

    @property
    def has_full_index(self) -> bool:
        return len(self.stream.index_entries) == self.stream.frames > 0

    @property
    def duration(self) -> float | None:
        """The duration that the container declares, in seconds."""
        stream, container = self.stream, self.container
        if not self.has_timestamps or container.duration_estimation_method == "bitrate":
            return None
        if "avi" in self._format_names:
            return stream.frames * self._time_base if 0 < stream.frames < _UNKNOWN_AVI_LENGTH else None
        if stream.duration:
            return stream.duration * self._time_base
        if not container.duration:
            return None
        # Matroska measures its duration from 0, not from its first timestamp.
        end_time, start_time = container.duration / av.time_base, (stream.start_time or 0) * self._time_base
        return end_time - start_time if end_time > start_time else end_time

    def get_missing_duration(self) -> float:
        """After the last packet: return the seconds that the container declares but does not hold."""
        entries, declared_end = self.stream.index_entries, self.container.duration
        if "mov" in self._format_names and len(entries):
            return max(entries[-1].timestamp * self._time_base - self._max_video_dts, 0.0)
        if "avi" in self._format_names:
            missing = (self.duration or 0.0) - self._max_video_dts - 1 / self.fps
        elif declared_end and self.has_timestamps and self.container.duration_estimation_method == "stream":
            missing = declared_end / av.time_base - self._max_packet_end  # The longest stream sets the duration.
        else:
            return 0.0
        return missing if missing > max(0.5, 3 / self.fps) else 0.0

    def seek(self, target_time: float) -> bool:
        """Seek to a keyframe before `target_time` if that is reliable and faster than reading. Return True if done."""
        if not (self.is_seekable and self.duration):
            return False
        fraction = (target_time - (self.stream.start_time or 0) * self._time_base) / self.duration
        # Without a full index, only reading all packets counts the frames exactly.
        is_far = fraction * (self.container.size or 0) > _MAX_SEQUENTIAL_BYTES
        if fraction <= 0 or not (self.has_full_index or is_far):
            return False
        with suppress(av.FFmpegError, OverflowError):
            self.container.seek(int(target_time / self._time_base), stream=self.stream)
            self._normalizer = self._create_normalizer()
            return True
        return False

    def count_frames_before(self, keyframe: TimedPacket, origin: float) -> int:
        """After a seek: return the index of `keyframe`. Without a full index, a constant rate is assumed."""
        if not self.has_full_index or keyframe.packet.dts is None:
            return max(round((keyframe.time - origin) * self.fps), 0)
        entries = self.stream.index_entries
        entry_count = max(entries.search_timestamp(keyframe.packet.dts, any_frame=True), 0)
        return entry_count - sum(entry.is_discard for entry in entries[: min(entry_count, 1000)])

    def read_packets(self, audio_stream: Any = None) -> Generator[TimedPacket]:
        """Yield the video packets from the current position, interleaved with those of `audio_stream`."""
        while self._startup_packets:
            yield self._startup_packets.popleft()
        unconfirmed: list[TimedPacket] = []
        max_unconfirmed = MAX_REORDER_FRAMES if self.stream.codec_context.has_b_frames else 1
        for item in self._demux_packets():
            packet = item.packet
            if packet.stream_index != self.stream.index:
                if audio_stream is not None and packet.stream_index == audio_stream.index and packet.pts is not None:
                    yield item._replace(time=packet.pts * float(packet.time_base) + self._normalizer.offset)
                continue
            if self._arrival_clock:
                yield item._replace(time=self._arrival_clock.assign_time(item.arrival_time))
                continue
            # A discontinuity is real once a second packet confirms it. Otherwise it was one corrupt timestamp.
            pts, dts = self._get_timestamps(packet)
            if unconfirmed:
                is_valid = self._normalizer.confirms_discontinuity(pts, self._get_timestamps(unconfirmed[0].packet)[0])
            else:
                is_valid = not self._normalizer.is_discontinuous(pts, dts)
            unconfirmed.append(item)
            if is_valid or len(unconfirmed) > max_unconfirmed:
                yield from self._assign_times(unconfirmed, is_first_corrupt=not is_valid)
                unconfirmed = []
        yield from self._assign_times(unconfirmed, is_first_corrupt=False)

    def _get_declared_rate(self, fallback_fps: float | None) -> float:
        stream = self.stream
        if self.has_timestamps:
            rates = [stream.average_rate, stream.guessed_rate, fallback_fps]
        else:
            rates = [fallback_fps, stream.codec_context.framerate]
        fps = next((float(rate) for rate in rates if rate and 0 < rate < 10_000), DEFAULT_FPS)
        if self.has_full_index and (count := len(entries := stream.index_entries)) > 2:
            indices = range(1, count, max(count // 100, 1))
            period = statistics.median(entries[n].timestamp - entries[n - 1].timestamp for n in indices)
            if 1e-4 < period * self._time_base < 0.5 / fps:  # Gaps make up most of the duration.
                return 1 / (period * self._time_base)
        return fps

    def _measure_arrival_rate(self) -> None:
        """Read the first second. If the stream is paced like a camera's, time its packets by their arrival."""
        items: list[TimedPacket] = []
        paced_times: list[float] = []  # Packets that probing has buffered arrive at once, and are excluded.
        for item in itertools.islice(self._demux_packets(), _RATE_SAMPLE_PACKETS):
            if paced_times or (items and item.arrival_time - items[-1].arrival_time > MIN_ARRIVAL_INTERVAL):
                paced_times.append(item.arrival_time)
            items.append(item)
            if len(paced_times) > 1 and (elapsed := paced_times[-1] - paced_times[0]) >= _RATE_SAMPLE_SECONDS:
                self.fps = round((len(paced_times) - 1) / elapsed, 3) or DEFAULT_FPS
                self._arrival_clock = ArrivalClock(item.arrival_time - (len(items) - 1) / self.fps)
                break
        self._startup_packets.extend(item._replace(time=index / self.fps) for index, item in enumerate(items))

    def _create_normalizer(self) -> TimestampNormalizer:
        normalizer = TimestampNormalizer(1 / self.fps, can_wrap=self._can_reset_clock)
        for _ in self._startup_packets:
            normalizer.assign_time(None, None)
        return normalizer

    def _assign_times(self, items: list[TimedPacket], is_first_corrupt: bool) -> Iterator[TimedPacket]:
        for index, (packet, _, follows_loss, arrival_time) in enumerate(items):
            timestamps = (None, None) if is_first_corrupt and index == 0 else self._get_timestamps(packet)
            yield TimedPacket(packet, self._normalizer.assign_time(*timestamps), follows_loss, arrival_time)

    def _get_timestamps(self, packet: Any) -> tuple[float | None, float | None]:
        """Return PTS and DTS in seconds."""
        if not self.has_timestamps:
            return None, None
        dts = None if packet.dts is None else packet.dts * self._time_base
        return dts if packet.pts is None or self._uses_dts else packet.pts * self._time_base, dts

    def _demux_packets(self) -> Iterator[TimedPacket]:
        """Yield the packets of all streams with time 0, and resume after recoverable errors."""
        failure_count, video_index = 0, self.stream.index
        path = self.source.files[0] if self.source.kind == "file" else None
        loss_detector = PacketLossDetector(self._format_names, 1 / self.fps, path)
        while True:
            try:
                for packet in self.container.demux():
                    is_video = packet.stream_index == video_index
                    self._record_extent(packet, is_video)
                    if packet.size:
                        follows_loss = loss_detector.detect_loss(packet, is_video) or failure_count > 0
                        if is_video:
                            failure_count = 0
                            self._repeat_new_extradata(packet)
                        # FFmpeg flushes the last MPEG-TS packets at the end of the file, after it has searched padding.
                        if follows_loss and path and "mpegts" in self._format_names and not packet.is_corrupt:
                            follows_loss = not loss_detector.ends_with_padding()
                        yield TimedPacket(packet, 0.0, follows_loss, time.monotonic())
                if failure_count and not loss_detector.ends_with_padding():
                    self.read_error = "the data is damaged"
                elif loss_detector.has_unread_data():
                    self.read_error = "the rest of the file holds nothing that can be read"
                return
            except av.FFmpegError as error:
                is_unsized_response = self.source.kind == "url" and not self.container.size
                if error.errno == errno.EIO and is_unsized_response:
                    return  # This is how FFmpeg reports the end of such a response.
                if error.errno == errno.EAGAIN and "mpegts" in self._format_names and not is_unsized_response:
                    failure_count = 1  # FFmpeg pauses its search for the next sync byte every 64 kB.
                    continue
                failure_count += 1
                if failure_count > _MAX_FAILED_READS or not isinstance(error, av.InvalidDataError):
                    if not loss_detector.ends_with_padding():
                        self.read_error = describe_error(error)
                    return

    def _record_extent(self, packet: Any, is_video: bool) -> None:
        if packet.pts is not None:
            end_time = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
            self._max_packet_end = max(self._max_packet_end, end_time)
        if is_video and packet.dts is not None:
            self._max_video_dts = max(self._max_video_dts, packet.dts * self._time_base)

    def _repeat_new_extradata(self, packet: Any) -> None:
        """FLV and MP4 send changed codec parameters once. Add them to each keyframe, where decoding may start."""
        if packet.has_sidedata("new_extradata"):
            self._new_extradata = packet.get_sidedata("new_extradata")
        elif self._new_extradata is not None and packet.is_keyframe:
            packet.set_sidedata(self._new_extradata)
