"""Copies packets into a new container, with timestamps from 0."""

import heapq
import io
import math
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from unstill.core.errors import InputError
from unstill.video.keyframes import get_new_extradata, is_recovery_point, probe_codec_parameters
from unstill.video.packet_buffer import BufferedPacket, PacketBuffer

CLIP_FORMATS = {".mp4": "mp4", ".mov": "mov", ".webm": "webm", ".mkv": "matroska", ".asf": "asf", ".nut": "nut"}
"""In order of preference. MP4 rejects the G.711 audio of many cameras, and MOV accepts it."""
_VIDEO_TIMESCALE = 90_000


def select_clip_format(packet_buffer: PacketBuffer) -> tuple[str, Any]:
    """Return a suffix, and the audio stream if it can be included. Only writing a header tests a pair of codecs."""
    video_stream = packet_buffer.demuxer.stream
    for audio_stream in dict.fromkeys([packet_buffer.audio_stream, None]):
        for suffix, format_name in CLIP_FORMATS.items():
            if format_name == "mp4" and audio_stream and audio_stream.codec_context.codec.canonical_name == "mp2":
                continue  # It would be read back as MP3.
            with suppress(av.FFmpegError, ValueError), av.open(io.BytesIO(), "w", format_name) as container:
                _add_streams(container, video_stream, audio_stream)
                container.start_encoding()
                return suffix, audio_stream
    raise InputError(f"No clip format supports the codec {video_stream.codec_context.name}.")


class ClipMuxer:
    """Writes one or more segments, each from its first keyframe. DTS may be missing or reset, so it is generated."""

    def __init__(
        self, path: Path, packet_buffer: PacketBuffer, audio_stream: Any, options: dict[str, str] | None = None
    ) -> None:
        self.start_time: float | None = None
        """The container time of the first keyframe."""
        self.starts_at_recovery_point = False
        self._source_stream, self._geometry = packet_buffer.demuxer.stream, packet_buffer.geometry
        self._container = av.open(path, "w", CLIP_FORMATS[path.suffix], container_options=options or {})
        self._video_stream, self._audio_stream = _add_streams(self._container, self._source_stream, audio_stream)
        self._sample_rate = audio_stream.codec_context.sample_rate if audio_stream else 0
        # FFmpeg removes ADTS headers by itself, except when it writes fragments.
        is_adts = options and audio_stream and audio_stream.codec_context.name == "aac"
        self._adts_filter = av.BitStreamFilterContext("aac_adtstoasc", audio_stream) if is_adts else None
        self._frame_period = 1 / packet_buffer.demuxer.fps
        codec = self._source_stream.codec_context
        reorder_depth = max(codec.reorder_depth, 2) if codec.has_b_frames else 0
        self._dts_heap = [-index * self._frame_period for index in range(reorder_depth, 0, -1)]
        self._last_dts: dict[bool, float] = {True: -math.inf, False: -math.inf}  # by is_video
        self._duration = 0.0
        self._extradata: bytes | None = None
        self.start_segment()

    def start_segment(self) -> None:
        """Place the next keyframe at the current end of the clip."""
        self._segment_start: float | None = None
        self._segment_offset = self._duration
        self._early_audio: list[BufferedPacket] = []

    def write_packet(self, packet: BufferedPacket) -> None:
        if self._segment_start is None:
            if packet.is_keyframe:
                self._write_first_keyframe(packet)
            elif not packet.is_video:
                self._early_audio.append(packet)
            return
        if packet.time < self._segment_start - 1e-6:  # It references frames that the clip does not contain.
            return
        pts = packet.time - self._segment_start + self._segment_offset
        if packet.is_video:
            dts, duration = heapq.heappushpop(self._dts_heap, pts), packet.duration or self._frame_period
            self._mux_packet(packet, self._video_stream, _VIDEO_TIMESCALE, pts, dts, duration)
            self._duration = max(self._duration, pts + duration)
        elif self._audio_stream and not packet.data.is_discard and pts * self._sample_rate > self._last_dts[False]:
            self._mux_packet(packet, self._audio_stream, self._sample_rate, pts, pts, packet.duration)

    def close(self) -> None:
        self._container.close()

    def _write_first_keyframe(self, keyframe: BufferedPacket) -> None:
        if self.start_time is None:
            self.start_time = keyframe.time
            self.starts_at_recovery_point = is_recovery_point(self._source_stream, keyframe.data)
            self._set_codec_parameters(keyframe)
        self._segment_start = keyframe.time
        for packet in keyframe, *self._early_audio:
            self.write_packet(packet)

    def _set_codec_parameters(self, keyframe: BufferedPacket) -> None:
        context, geometry = self._video_stream.codec_context, self._geometry
        # The container's ratio takes precedence over the bitstream's, and a stream template does not include it.
        pixel_aspect = geometry.stored_pixel_aspect if geometry else Fraction(1)
        if parameters := probe_codec_parameters(self._source_stream, keyframe.data):
            if geometry and parameters[:2] != (geometry.stored_width, geometry.stored_height):
                pixel_aspect = pixel_aspect if "frame_cropping" in context.coded_side_data else parameters.pixel_aspect
            context.width, context.height = parameters.width, parameters.height
            context.extradata = self._extradata = parameters.extradata or context.extradata
        context.sample_aspect_ratio = pixel_aspect

    def _mux_packet(
        self, packet: BufferedPacket, stream: Any, timescale: int, pts: float, dts: float, duration: float
    ) -> None:
        copy = av.Packet(bytes(packet.data))  # Clips overlap, and muxing modifies a packet.
        if self._adts_filter and not packet.is_video:
            try:
                (copy,) = self._adts_filter.filter(copy)
            except av.FFmpegError, ValueError:
                return  # Damaged audio becomes silence.
        copy.stream, copy.time_base = stream, Fraction(1, timescale)
        copy.is_keyframe = packet.is_keyframe or not packet.is_video
        if packet.is_keyframe and (extradata := get_new_extradata(packet.data)) not in (None, self._extradata):
            self._extradata = extradata
            copy.set_sidedata(packet.data.get_sidedata("new_extradata"))
        ticks = self._last_dts[packet.is_video] = int(max(round(dts * timescale), self._last_dts[packet.is_video] + 1))
        copy.dts, copy.pts, copy.duration = ticks, max(round(pts * timescale), ticks), round(duration * timescale)
        self._container.mux_one(copy)


def _add_streams(container: Any, video_stream: Any, audio_stream: Any) -> tuple[Any, Any]:
    output_stream = container.add_stream_from_template(video_stream, opaque=True)
    output_stream.time_base = Fraction(1, _VIDEO_TIMESCALE)
    if video_stream.codec_context.name == "hevc" and video_stream.codec_context.codec_tag == "hvc1":
        output_stream.codec_context.codec_tag = "hvc1"  # Apple's players reject the default tag.
    return output_stream, audio_stream and container.add_stream_from_template(audio_stream, opaque=True)
