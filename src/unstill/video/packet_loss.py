"""A workaround: FFmpeg's demuxers skip damaged data without an error while they resynchronise."""

import os
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

_MAX_HEADER_BYTES = 512  # between two packets
_MAX_CHECKED_BYTES = 1 << 20
_MAX_TRAILER_BYTES = 1 << 16
_MAX_EVIDENCE_DISTANCE = 4  # packets between a byte anomaly and the timestamp gap that it causes
_TS_LAYOUTS = [(0, 188), (0, 192), (4, 192), (0, 204)]  # offset of the sync byte, packet size
_TS_SYNC_BYTE = b"G"
_PADDING_BYTES = b"\x00\xff"  # Recorders preallocate with zeros, and erased flash memory reads as 0xFF.


class PacketLossDetector:
    """Reports a loss where a timestamp gap coincides with a byte anomaly. Intact files can have either one alone."""

    def __init__(self, format_names: set[str], frame_period: float, path: Path | None) -> None:
        self._format_names, self._frame_period, self._path = format_names, frame_period, path
        self._has_contiguous_packets = not format_names.isdisjoint({"matroska", "flv"})
        self._max_position = 0
        self._video_positions: deque[int] = deque(maxlen=2)
        self._previous_packet: Any = None
        self._previous_end: int | None = None
        self._previous_dts: float | None = None
        self._packets_since_anomaly = self._packets_since_gap = _MAX_EVIDENCE_DISTANCE + 1

    def detect_loss(self, packet: Any, is_video: bool) -> bool:
        """Return True if data was lost just before `packet`. Call it for every packet of every stream, in order."""
        self._max_position = max(self._max_position, (packet.pos or 0) + packet.size)
        if (is_video and packet.is_corrupt) or (self._has_contiguous_packets and self._detect_skipped_bytes(packet)):
            self._packets_since_anomaly = 0
        if not is_video:
            return False
        if packet.pos is not None:
            self._video_positions.append(packet.pos)
        if packet.dts is not None:
            dts = packet.dts * float(packet.time_base)
            if self._previous_dts is not None and 1.5 * self._frame_period < dts - self._previous_dts < 3600:
                self._packets_since_gap = 0
                if self._has_lost_sync():
                    self._packets_since_anomaly = 0
            self._previous_dts = dts
        distances = self._packets_since_anomaly, self._packets_since_gap
        self._packets_since_anomaly += 1
        self._packets_since_gap += 1
        return min(distances) == 0 and max(distances) <= _MAX_EVIDENCE_DISTANCE

    def has_unread_data(self) -> bool:
        """After the last packet: return True if much data follows it, in a format that has no large trailer."""
        if self._path is None or self._format_names.isdisjoint({"asf", "flv"}) or not self._max_position:
            return False
        data_size = _get_unpadded_size(self._path)
        return data_size - self._max_position > max(data_size // 10, _MAX_TRAILER_BYTES)

    def ends_with_padding(self) -> bool:
        """After the last packet: return True if only a trailer and padding follow it."""
        if self._path is None:
            return False
        data_size = _get_unpadded_size(self._path)
        with suppress(OSError):
            return data_size - self._max_position < _MAX_TRAILER_BYTES and data_size < self._path.stat().st_size - 16
        return False

    def _has_lost_sync(self) -> bool:
        """Check the MPEG-TS sync bytes before the last packet. FFmpeg's continuity counter misses 1 loss in 16."""
        if self._path and "mpegts" in self._format_names and len(self._video_positions) == 2:
            start, end = self._video_positions
            with suppress(OSError), self._path.open("rb") as file:
                file.seek(start)
                data = file.read(min(max(end - start, 0), _MAX_CHECKED_BYTES))
                return all(data[offset::size].strip(_TS_SYNC_BYTE) for offset, size in _TS_LAYOUTS)
        return False

    def _detect_skipped_bytes(self, packet: Any) -> bool:
        previous_packet, previous_end, position = self._previous_packet, self._previous_end, packet.pos
        self._previous_packet = packet
        if position is not None or previous_end is not None:
            self._previous_end = max(position or 0, previous_end or 0) + packet.size  # Packets may share one block.
        if previous_end is None or position is None or position - previous_end <= _MAX_HEADER_BYTES:
            return False
        side_data_size = sum(side_data.data_size for side_data in previous_packet.iter_sidedata())
        return position - previous_end - side_data_size > _MAX_HEADER_BYTES


def _get_unpadded_size(path: Path) -> int:
    """Return the file's size without trailing padding, or 0 if it cannot be read."""
    with suppress(OSError), path.open("rb") as file:
        for end in range(file.seek(0, os.SEEK_END), 0, -_MAX_CHECKED_BYTES):
            start = file.seek(max(end - _MAX_CHECKED_BYTES, 0))
            if data := file.read(end - start).rstrip(_PADDING_BYTES):
                return start + len(data)
    return 0
