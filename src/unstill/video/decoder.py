"""One pass over a file or stream: decodes packets into frames with times and indices, and continues after damage."""

import heapq
import itertools
import math
import struct
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import av

from unstill.core.errors import InputError
from unstill.core.timecode import format_time
from unstill.video.demuxer import Demuxer, TimedPacket
from unstill.video.frame import ColourTags, Frame
from unstill.video.frame_conversion import MAX_SIDE, DecodedFrame, Geometry, get_bit_depth
from unstill.video.keyframes import is_idr_frame, is_recovery_point, to_fraction
from unstill.video.selection import FrameSelection, ReadLog

_MAX_REORDER = 16
_MAX_BUFFERED_PACKETS = 2000
_MAX_LIVE_GAP_COUNT = 1000
_MIN_FAST_DECODE_PIXELS = 1280 * 720  # Smaller frames decode quickly, and their block edges survive downscaling.
_MAX_THREADS = 8  # Each thread holds its own frames, and more gain little.


class _PendingFrame(NamedTuple):
    """A packet whose frame the codec has not output yet."""

    time: float
    packet_number: int
    is_skippable: bool
    is_keyframe: bool
    arrival_time: float


class Decoder:
    """The constructor decodes the first frame, which gives the geometry and the time origin.

    `packets` yields the video packets of `demuxer` from its start. Decoding overwrites their `pts`.
    """

    def __init__(
        self, demuxer: Demuxer, selection: FrameSelection, threads: int, packets: Generator[TimedPacket]
    ) -> None:
        self.demuxer, self._selection = demuxer, selection
        self.fps, self.duration = demuxer.fps, demuxer.duration
        self.metadata = dict(demuxer.container.metadata) | dict(demuxer.stream.metadata)
        self.log = ReadLog(selection, self.fps, _MAX_LIVE_GAP_COUNT if demuxer.is_unbounded else None)
        self._codec = codec = demuxer.stream.codec_context
        self._decodes_fast = selection.fast_decode and codec.width * codec.height >= _MIN_FAST_DECODE_PIXELS
        codec.thread_type, codec.thread_count = "FRAME", min(threads, _MAX_THREADS)
        codec.options = self._get_codec_options()
        crop = codec.coded_side_data.get("frame_cropping")
        self._crop = struct.unpack_from("<4I", crop) if crop else None
        self._pending: list[_PendingFrame] = []  # a heap
        self._has_presentation_times = demuxer.has_presentation_times
        self._decodes_keyframes_only = selection.keyframes_only
        self._next_index, self._last_index, self._last_time, self._last_slot = 0, 0, -math.inf, -math.inf
        self._packets = packets
        try:
            self._probed_packets = self._probe_first_frame()
        except BaseException:
            self.close()
            raise
        # With frame threading, an error is reported this many packets late.
        error_delay = codec.thread_count if codec.active_thread_type else 1
        self._recent_times: deque[float] = deque(maxlen=error_delay)

    def close(self) -> None:
        self._packets.close()
        self.demuxer.close()

    def read_packets(self) -> Iterator[TimedPacket]:
        """Return the packets from the keyframe at which decoding must start."""
        packets: Iterator[TimedPacket] = itertools.chain(self._probed_packets, self._packets)
        self._probed_packets = []
        start_time = self._selection.read_start + self.origin
        return packets if start_time <= self.origin else self._skip_to_time(packets, start_time, can_retry=True)

    def read_frames(self) -> Iterator[Frame]:
        selection, codec = self._selection, self._codec
        slot_times: dict[float, float] = {}
        for packet_number, (packet, time, follows_loss, arrival_time) in enumerate(self.read_packets()):
            time = round(time - self.origin, 9)
            if follows_loss:
                self.log.record_damage(time)
            is_skippable = (
                not self._claim_slot(slot_times, time)
                and self._can_skip_frames
                and self._has_presentation_times
                and not self.log.is_near_damage(time)
            )
            is_dropped = (is_skippable and codec.codec.intra_only) or (
                self._decodes_keyframes_only and not packet.is_keyframe
            )
            if not packet.is_discard:
                may_be_absent = is_skippable or selection.keyframes_only
                pending = time, packet_number, may_be_absent, packet.is_keyframe, arrival_time
                heapq.heappush(self._pending, _PendingFrame(*pending))
            if not is_dropped:
                # IDR frames need no flush between them, so they are decoded in parallel.
                if self._decodes_keyframes_only and not is_idr_frame(self.demuxer.stream, packet):
                    if packet_number:
                        yield from self._decode_frames(None)  # Otherwise the codec treats this one as out of order.
                        codec.flush_buffers()
                    self._decodes_keyframes_only = not is_recovery_point(self.demuxer.stream, packet)
                codec.skip_frame = "NONREF" if is_skippable else "DEFAULT"
                self._recent_times.append(time)
                packet.pts = packet_number  # The decoded frame inherits it.
                yield from self._decode_frames(packet)
            if selection.is_after_end(self._last_time):
                return
        yield from self._decode_frames(None)
        while self._pending:
            self._skip_frame(heapq.heappop(self._pending))
        if not selection.is_after_end(self._last_time):
            self._check_truncation()

    def _get_codec_options(self) -> dict[str, str]:
        options = {"max_pixels": str(MAX_SIDE**2 - 1)}
        if self._codec.name == "mjpeg":
            options["err_detect"] = "explode"  # Otherwise this decoder ignores bitstream errors.
        if self._decodes_fast and self._codec.name == "h264":  # Without its filters, HEVC drifts three times as far.
            options["skip_loop_filter"] = "all"
        return options

    def _probe_first_frame(self) -> list[TimedPacket]:
        """Decode up to the first frame, and return the packets from which to decode again."""
        name, items = self.demuxer.source.name, deque[TimedPacket](maxlen=_MAX_BUFFERED_PACKETS)
        # Errors before a stream's first keyframe are not damage. A seekable file begins with a keyframe.
        has_started, is_damaged = self.demuxer.is_seekable, False
        for item in itertools.chain(self._packets, [None]):
            if item:
                if item.packet.is_keyframe and not (is_damaged or any(other.packet.is_keyframe for other in items)):
                    has_started = True
                    items.clear()
                    self._codec.flush_buffers()
                items.append(item)
            av_frames, has_failed = self._decode_packet(item.packet if item else None)
            is_damaged = is_damaged or (has_failed and has_started)
            if av_frames and items:
                break
        else:
            raise InputError(f"{name} holds no frame that can be decoded.")
        self._codec.flush_buffers()
        av_frame = av_frames[0]
        self.geometry = Geometry.from_av_frame(av_frame, name, to_fraction(self.demuxer.stream.sample_aspect_ratio))
        self.colour_tags = ColourTags(av_frame.color_primaries, av_frame.color_trc, av_frame.colorspace)
        self.bit_depth = get_bit_depth(av_frame)
        self._can_skip_frames = not av_frame.interlaced_frame  # Its two fields may be two packets.
        visible_items = [item for item in items if not item.packet.is_discard] or list(items)
        first_item = next((item for item in visible_items if item.packet.pts == av_frame.pts), visible_items[0])
        self.origin = (visible_items[0] if is_damaged or not self._has_presentation_times else first_item).time
        return list(items)

    def _skip_to_time(self, packets: Iterator[TimedPacket], time: float, can_retry: bool) -> Iterator[TimedPacket]:
        # Containers seek in decoding order, in which a frame may come well before its presentation time.
        seek_time = time - _MAX_REORDER / self.fps
        if has_sought := self.demuxer.seek(seek_time if can_retry else max(seek_time, self.origin + 1e-3)):
            packets = self.demuxer.read_packets()
        previous_gop: list[TimedPacket] = []
        gop: list[TimedPacket] = []
        for item in packets:
            if has_sought and not gop:
                self._next_index = self.demuxer.count_frames_before(item, self.origin)
            if item.packet.is_keyframe and item.time <= time:
                self._next_index += _count_visible_frames(previous_gop)
                previous_gop, gop = gop, []
            gop.append(item)
            if item.time > time or len(gop) > _MAX_BUFFERED_PACKETS:
                break
        if can_retry and gop and gop[0].packet.is_keyframe and is_recovery_point(self.demuxer.stream, gop[0].packet):
            if previous_gop or not has_sought or gop[0].time <= self.origin:
                return itertools.chain(previous_gop, gop, packets)
            return self._skip_to_time(itertools.chain(gop, packets), gop[0].time - 1e-3, can_retry=False)
        self._next_index += _count_visible_frames(previous_gop)
        return itertools.chain(gop, packets)

    def _claim_slot(self, slot_times: dict[float, float], time: float) -> bool:
        """Return True if the packet at `time` is the one to decode for its slot, of those read so far."""
        slot = self._selection.get_slot(time, self.fps)
        # Preferring a slot's reference frame would decode less, but its uneven intervals lose brief objects.
        is_selected = slot not in slot_times or time <= slot_times[slot]
        slot_times[slot] = min(time, slot_times.get(slot, math.inf))
        if len(slot_times) > 4 * _MAX_REORDER:
            del slot_times[next(iter(slot_times))]
        return is_selected and not self._selection.is_before_start(time)

    def _decode_packet(self, packet: Any) -> tuple[list[av.VideoFrame], bool]:
        """Return the decoded frames, and whether decoding failed. None drains the codec, despite any errors."""
        av_frames, has_failed = [], False
        for _ in range(1 if packet is not None else _MAX_THREADS + _MAX_REORDER):
            try:
                av_frames = self._codec.decode(packet)
                break
            except av.EOFError:
                break
            except av.FFmpegError:
                has_failed = True
        if has_failed and packet is not None and self._codec.name == "mjpeg":
            av_frames = _decode_damaged_jpeg(packet)
        if self._crop:
            for av_frame in av_frames:
                av_frame.crop_top, av_frame.crop_bottom, av_frame.crop_left, av_frame.crop_right = self._crop
                with suppress(av.FFmpegError):  # Players too ignore a crop that exceeds the frame.
                    av_frame.apply_cropping(unaligned=True)
        return av_frames, has_failed

    def _decode_frames(self, packet: Any) -> Iterator[Frame]:
        selection, log = self._selection, self.log
        av_frames, has_failed = self._decode_packet(packet)
        if has_failed and self._recent_times:
            log.record_damage(self._recent_times[0])
        for av_frame in av_frames:
            pending = self._pop_pending_frame(av_frame.pts, av_frame.key_frame)
            if pending is None or (time := pending.time) < 0:
                continue
            if av_frame.is_corrupt or av_frame.decode_error_flags:
                log.record_damage(time)
            if self._last_time >= 0 and log.is_near_damage(self._last_time) and not self.demuxer.has_full_index:
                # Whole packets may be missing, so only the timestamps tell how many frames were lost.
                self._next_index = max(self._next_index, self._last_index + round((time - self._last_time) * self.fps))
            self._last_time = time = max(time, self._last_time)
            self._last_index = self._next_index
            self._next_index += 1
            log.record_frame(time)
            if selection.keyframes_only and not (self._decodes_keyframes_only or pending.is_keyframe):
                continue
            if selection.max_rate:
                if (slot := selection.get_slot(time, self.fps)) == self._last_slot:
                    continue
                self._last_slot = slot
            if selection.contains_time(time):
                frame = DecodedFrame(self._last_index, time, av_frame, self.geometry)
                frame.arrival_time = pending.arrival_time
                yield frame

    def _pop_pending_frame(self, packet_number: int | None, is_keyframe: bool) -> _PendingFrame | None:
        """Return the record of the frame decoded from this packet. Packets with earlier times produced no frame."""
        pending = self._pending
        is_pending = any(frame.packet_number == packet_number for frame in pending)
        if self._has_presentation_times and not is_pending:
            if self.log.is_damaged:
                return None
            self._has_presentation_times = False  # The timestamps are in decoding order, so assign them in sequence.
        if self._has_presentation_times or (is_keyframe and is_pending):
            while pending and pending[0].packet_number != packet_number:
                self._skip_frame(heapq.heappop(pending))
        else:
            while pending and packet_number is not None and pending[0].packet_number < packet_number - _MAX_REORDER:
                self._skip_frame(heapq.heappop(pending))
        if pending:
            return heapq.heappop(pending)
        return _PendingFrame(max(self._last_time + 1 / self.fps, 0.0), -1, False, is_keyframe, 0.0)

    def _skip_frame(self, pending: _PendingFrame) -> None:
        """Account for a packet that produced no frame. In intact video, one that was not skipped held no frame."""
        if pending.time < 0:
            return
        if pending.is_skippable:
            self.log.record_frame(pending.time)
            if not self._selection.keyframes_only:
                self._last_slot = self._selection.get_slot(pending.time, self.fps)
        self._next_index += pending.is_skippable or self.log.is_damaged

    def _check_truncation(self) -> None:
        log = self.log
        end_time = max(self._last_time + 1 / self.fps, log.read_until if log.frames_read else 0.0)
        if missing_duration := self.demuxer.get_missing_duration():
            expected_end = max(self.duration or 0.0, end_time) or missing_duration
            log.record_problem(
                f"It ends at {format_time(end_time)}, but should last until {format_time(expected_end)}."
            )
        elif self.demuxer.read_error:
            log.record_problem(f"Reading stopped at {format_time(end_time)}: {self.demuxer.read_error}.")
        if log.is_damaged and self.duration:
            log.record_gap_until(self.duration, is_lost=missing_duration > 0)


def _count_visible_frames(items: list[TimedPacket]) -> int:
    return sum(not item.packet.is_discard for item in items)


def _decode_damaged_jpeg(packet: Any) -> list[Any]:
    """Decode without error detection. Some cameras have a small error in every frame, and those frames are usable."""
    with suppress(av.FFmpegError):
        context = av.CodecContext.create("mjpeg", "r")
        context.options = {"max_pixels": str(MAX_SIDE**2 - 1)}
        return context.decode(packet)
    return []
