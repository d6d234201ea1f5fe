"""Buffers the packets of a camera's main stream, without decoding them, while its substream is analysed."""

import time

from unstill.service.recorder import ClipSource
from unstill.video.live import LiveVideo

_HISTORY_MARGIN = 5.0  # seconds by which the analysis may be behind this stream
_MAX_SILENCE = 2.0


class MainStreamBuffer:
    def __init__(self, pre_roll: float) -> None:
        self.history_length = pre_roll
        """How many seconds of packets the recorder may still need."""
        self._latest: tuple[LiveVideo, float, float] | None = None

    def add_packet(self, video: LiveVideo, packet_time: float) -> None:
        self._latest = video, packet_time, time.monotonic()
        video.packet_buffer.keep_from = packet_time - self.history_length - _HISTORY_MARGIN

    def clear(self) -> None:
        self._latest = None

    def get_clip_source(self, frame_time: float, frame_arrival_time: float) -> ClipSource | None:
        """Align the streams by arrival time, since their timestamps are unrelated. None if the stream is down."""
        if not (latest := self._latest):
            return None
        video, packet_time, arrival_time = latest
        if time.monotonic() - arrival_time > _MAX_SILENCE:
            return None
        return ClipSource(video.packet_buffer, (packet_time - arrival_time) - (frame_time - frame_arrival_time))
