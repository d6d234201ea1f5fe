"""One connection to a stream or pipe, which can buffer its recent packets for clips."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

from unstill.video.demuxer import Demuxer, TimedPacket
from unstill.video.frame import Frame
from unstill.video.packet_buffer import PacketBuffer
from unstill.video.reader import Video
from unstill.video.sources import Source


class LiveVideo(Video):
    """A `Video` that is read once. Call `release` after the last clip has been written from `packet_buffer`.

    To record without decoding, loop over `packets()` instead of the frames.

    Parameters
    ----------
    buffer_packets : bool
        Add the video and audio packets to `packet_buffer` as they arrive.
    max_lag : float, optional
        If a camera's packet waits longer than this many seconds to be decoded, skip to the newest keyframe. Skipped
        frames stay in `packet_buffer`, count in `dropped_frame_count`, and appear in `gaps`.

    Attributes
    ----------
    is_finite : bool
        Whether the end of the input is the end of the footage, and not a lost connection.
    is_bursty : bool
        Whether packets may arrive faster or slower than real time.
    """

    def __init__(self, source: Source, *, buffer_packets: bool, max_lag: float | None = None, **options: Any) -> None:
        self._buffer_packets, self._max_lag = buffer_packets, max_lag or math.inf
        self._newest_keyframe_time = -math.inf
        self._referenced_demuxer: Demuxer | None = None
        self.dropped_frame_count = 0
        try:
            super().__init__(source, **options)
        except BaseException:
            self.release()
            raise
        self.packet_buffer.origin, self.packet_buffer.geometry = self.origin, self.geometry

    def __iter__(self) -> Iterator[Frame]:
        if self.is_bursty or self._max_lag == math.inf:
            return super().__iter__()
        # A queue of decoded frames would add lag that `max_lag` cannot see, so the caller's thread decodes.
        self._iterators.add(frames := self._read_frames())
        return frames

    def release(self) -> None:
        demuxer, self._referenced_demuxer = self._referenced_demuxer, None
        if demuxer:
            demuxer.close()

    def _open_packets(self, demuxer: Demuxer) -> Generator[TimedPacket]:
        demuxer.add_reference()
        self._referenced_demuxer, self.packet_buffer = demuxer, PacketBuffer(demuxer)
        self.is_finite = self.source.kind == "pipe" or not demuxer.is_unbounded
        self.is_bursty = self.is_finite or demuxer.container.format.name in ("hls", "dash")
        packets = super()._open_packets(demuxer)
        return packets if self.is_bursty else self._drop_late_packets(packets)

    def _read_packets(self, demuxer: Demuxer) -> Generator[TimedPacket]:
        for item in demuxer.read_packets(self.packet_buffer.audio_stream if self._buffer_packets else None):
            if not self._buffer_packets or self.packet_buffer.add_packet(item).is_video:
                if item.packet.is_keyframe:
                    self._newest_keyframe_time = item.time
                yield item

    def _drop_late_packets(self, packets: Generator[TimedPacket]) -> Generator[TimedPacket]:
        resume_time = None
        with closing(packets):
            for item in packets:
                is_late = time.monotonic() - item.arrival_time > self._max_lag
                if resume_time is None and is_late and self._newest_keyframe_time > item.time + self._max_lag / 2:
                    resume_time = self._newest_keyframe_time
                if resume_time is None or (item.packet.is_keyframe and item.time >= resume_time):
                    resume_time = None
                    yield item
                else:
                    self.dropped_frame_count += 1
