"""A sliding window of the compressed video and audio packets of a file or stream, from which clips are written."""

import itertools
import math
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

from unstill.video.demuxer import Demuxer, TimedPacket
from unstill.video.frame_conversion import Geometry
from unstill.video.keyframes import is_recovery_point
from unstill.video.reader import Video

_MAX_BUFFERED_BYTES = 200 << 20
_MAX_INTERLEAVE_SECONDS = 2.0  # A container may store audio this far from the video of the same time.
_MIN_SEEK_SECONDS = 10.0
_TIME_TOLERANCE = 1e-3


class BufferedPacket(NamedTuple):
    data: Any
    time: float
    """Presentation time on the container's timeline."""
    duration: float
    is_video: bool
    is_keyframe: bool
    number: int


class PacketRange(NamedTuple):
    """The packets that are needed to present `start` to `end`, from a keyframe, and the buffer that describes them."""

    packet_buffer: PacketBuffer
    packets: Iterable[BufferedPacket]
    start: float
    end: float


class PacketBuffer:
    """Holds the packets that are needed to decode from `keep_from` on. One thread may add while others read.

    Time arguments count from `origin`, the container's time of the first frame.
    """

    def __init__(self, demuxer: Demuxer, origin: float = 0.0, geometry: Geometry | None = None) -> None:
        self.demuxer, self.origin, self.geometry = demuxer, origin, geometry
        self.audio_stream = next(filter(_is_decodable_audio, demuxer.container.streams.audio), None)
        self.keep_from = -math.inf
        self._packets: deque[BufferedPacket] = deque()
        self._byte_count, self._newest_time, self._packet_numbers = 0, -math.inf, itertools.count()
        self._lock = threading.Lock()

    def add_packet(self, item: TimedPacket) -> BufferedPacket:
        data = item.packet
        is_video = data.stream_index == self.demuxer.stream.index
        duration = float(data.duration * data.time_base) if data.duration else 0.0
        is_keyframe = is_video and data.is_keyframe
        packet = BufferedPacket(data, item.time, duration, is_video, is_keyframe, next(self._packet_numbers))
        with self._lock:
            self._packets.append(packet)
            self._byte_count += data.size
            if is_video:
                self._newest_time = max(self._newest_time, packet.time)
            if is_keyframe:
                self._evict_packets(self.keep_from)
            while self._byte_count > _MAX_BUFFERED_BYTES:
                self._byte_count -= self._packets.popleft().data.size
        return packet

    def get_range(self, start: float, end: float = math.inf) -> PacketRange:
        """Return the buffered packets for this time range."""
        with self._lock:
            packets = list(self._packets)
        return PacketRange(self, list(self._limit_to_end(self._slice_for_start(packets, start), end)), start, end)

    def get_packets_after(self, packet_number: int) -> list[BufferedPacket]:
        with self._lock:
            return list(itertools.takewhile(lambda packet: packet.number > packet_number, reversed(self._packets)))[
                ::-1
            ]

    def _evict_packets(self, time: float) -> None:
        """Keep two keyframes before `time`, in case the later one is a recovery point."""
        packets = list(self._packets)
        if indices := _find_keyframes_until(packets, time + self.origin)[-2:]:
            self._packets = deque(_slice_from_keyframe(packets, indices[0]))
            self._byte_count = sum(packet.data.size for packet in self._packets)

    def _slice_for_start(self, packets: list[BufferedPacket], start: float) -> list[BufferedPacket]:
        indices = _find_keyframes_until(packets, start + self.origin)
        if len(indices) > 1 and is_recovery_point(self.demuxer.stream, packets[indices[-1]].data):
            indices.pop()
        return _slice_from_keyframe(packets, indices[-1] if indices else 0)

    def _limit_to_end(self, packets: Iterable[BufferedPacket], end: float) -> Iterator[BufferedPacket]:
        """Stop once no frame before `end` is missing, nor any frame that is presented before an included one."""
        end += self.origin
        max_time, needs_video, needs_audio = -math.inf, True, self.audio_stream is not None
        for packet in packets:
            if packet.is_video:
                is_complete = packet.time > max_time >= end - packet.duration - _TIME_TOLERANCE
                follows_gap = max_time > -math.inf and packet.time > end + _MAX_INTERLEAVE_SECONDS
                needs_video = needs_video and not (is_complete or follows_gap)
                if needs_video:
                    max_time = max(max_time, packet.time)
                    yield packet
                elif packet.time > end + _MAX_INTERLEAVE_SECONDS:
                    return
            elif needs_audio := needs_audio and packet.time < max(end, max_time):
                yield packet
            if not (needs_video or needs_audio):
                return


class FilePacketBuffer(PacketBuffer):
    """Reads a file once, in order, for any number of ranges: some formats cannot seek."""

    def __init__(self, video: Video) -> None:
        super().__init__(Demuxer(video.source, fps=video.fps), video.origin, video.geometry)
        self._unread_packets = self.demuxer.read_packets(self.audio_stream)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.demuxer.close()

    def read_range(self, start: float = 0.0, end: float = math.inf, next_start: float = math.inf) -> PacketRange:
        """Read lazily. `next_start` is the start of the next range, which may be before `end`."""
        return PacketRange(self, self._limit_to_end(self._read_packets(start, next_start), end), start, end)

    def _read_packets(self, start: float, next_start: float) -> Iterator[BufferedPacket]:
        container_time = start + self.origin
        if container_time - max(self._newest_time, self.origin) > _MIN_SEEK_SECONDS:
            self._seek_to_time(container_time - _MAX_INTERLEAVE_SECONDS)
        self.keep_from = start
        while self._newest_time <= container_time and (item := next(self._unread_packets, None)):
            self.add_packet(item)
        self.keep_from = next_start
        yield from self._slice_for_start(list(self._packets), start)
        while item := next(self._unread_packets, None):
            yield self.add_packet(item)

    def _seek_to_time(self, container_time: float, *, can_retry: bool = True) -> None:
        if self.demuxer.seek(container_time):
            self._packets, self._byte_count, self._newest_time = deque(), 0, -math.inf
            self._unread_packets = self.demuxer.read_packets(self.audio_stream)
            keyframe = next((packet for packet in map(self.add_packet, self._unread_packets) if packet.is_video), None)
            if can_retry and keyframe and is_recovery_point(self.demuxer.stream, keyframe.data):
                self._seek_to_time(keyframe.time - 1 / self.demuxer.fps, can_retry=False)


def _find_keyframes_until(packets: list[BufferedPacket], time: float) -> list[int]:
    return [
        index for index, packet in enumerate(packets) if packet.is_keyframe and packet.time <= time + _TIME_TOLERANCE
    ]


def _slice_from_keyframe(packets: list[BufferedPacket], index: int) -> list[BufferedPacket]:
    """Return the packets from `index` on, with the audio that is stored before that keyframe but presented after it."""
    early_audio = [packet for packet in packets[:index] if not packet.is_video and packet.time >= packets[index].time]
    return early_audio + packets[index:]


def _is_decodable_audio(stream: Any) -> bool:
    return stream.codec_context is not None and bool(stream.codec_context.sample_rate)
