"""Copies or transcodes a source's audio into a video that is being written."""

from fractions import Fraction
from typing import Any

import av

from unstill.video.demuxer import Demuxer, TimedPacket
from unstill.video.reader import Video

# The codecs that players accept in each container. Other audio is encoded with the first one.
_CODECS = {
    "mp4": ("aac", "mp3", "ac3", "alac"),
    "mov": ("aac", "alac", "pcm_s16le", "pcm_s16be", "pcm_s24le", "pcm_s24be"),
    "matroska": ("aac", "mp3", "ac3", "opus", "vorbis", "flac"),
    "webm": ("libopus", "opus", "vorbis"),
    "avi": ("libmp3lame", "mp3"),
    "mpegts": ("aac", "mp3", "ac3"),
}
_SAMPLE_RATE = 48_000
_MAX_INTERLEAVE_SECONDS = 5.0  # A container may store audio this far before the video of the same time.


class AudioCopier:
    """Reads the source a second time, for its audio alone. For a source without audio it does nothing."""

    def __init__(self, video: Video, container: Any, format_name: str) -> None:
        self._container, self._origin = container, video.origin
        self._demuxer = Demuxer(video.source, fps=video.fps)
        self._input_stream: Any = self._demuxer.container.streams.best("audio")
        self._output_stream: Any = None
        self._next_item: TimedPacket | None = None
        self._last_pts = -1
        codec = self._input_stream and self._input_stream.codec_context
        if not (codec and codec.sample_rate and format_name in _CODECS):
            return
        # Most containers need AAC's extradata, which MPEG-TS does not provide.
        codec_name = codec.codec.canonical_name
        self._copies_packets = codec_name in _CODECS[format_name] and (codec_name != "aac" or bool(codec.extradata))
        if self._copies_packets:
            self._output_stream = container.add_stream_from_template(self._input_stream, opaque=True)
        else:
            layout = "mono" if codec.layout.nb_channels == 1 else "stereo"
            self._output_stream = container.add_stream(_CODECS[format_name][0], _SAMPLE_RATE, layout=layout)
        self._demuxer.seek(video.start + video.origin - _MAX_INTERLEAVE_SECONDS)
        items = self._demuxer.read_packets(self._input_stream)
        self._items = (item for item in items if item.packet.stream_index == self._input_stream.index)
        self._next_item = next(self._items, None)

    def write_until(self, end_time: float, start_time: float) -> None:
        """Write the audio before the source time `end_time`. `start_time` is the source time of the output's start."""
        while self._next_item and self._next_item.time - self._origin < end_time:
            packet, time = self._next_item.packet, self._next_item.time - self._origin - start_time
            self._next_item = next(self._items, None)
            packet.pts = packet.dts = round(time / packet.time_base)
            if not self._copies_packets:
                if time > -1:
                    self._transcode_packet(packet)
            elif packet.pts > self._last_pts and not packet.is_discard:
                self._last_pts, packet.stream = packet.pts, self._output_stream
                self._container.mux_one(packet)

    def finish(self) -> None:
        if self._output_stream and not self._copies_packets:
            self._container.mux(self._output_stream.encode(None))

    def close(self) -> None:
        self._demuxer.close()

    def _transcode_packet(self, packet: Any) -> None:
        sample_rate = self._input_stream.codec_context.sample_rate
        try:
            frames = packet.decode()
        except av.FFmpegError:
            return  # Damaged audio becomes silence.
        for frame in frames:
            pts = self._last_pts + 1 if frame.pts is None else round(frame.pts * packet.time_base * sample_rate)
            # Timestamps are coarser than samples, so a frame that is nearly contiguous is made contiguous.
            if self._last_pts >= 0 and abs(pts - self._last_pts) < sample_rate // 50:
                pts = self._last_pts + 1
            if pts < 0 < pts + frame.samples:
                frame, pts = _drop_leading_samples(frame, -pts), 0
            if pts > self._last_pts:
                frame.pts, frame.time_base, self._last_pts = pts, Fraction(1, sample_rate), pts + frame.samples - 1
                self._container.mux(self._output_stream.encode(frame))


def _drop_leading_samples(frame: Any, sample_count: int) -> Any:
    fifo, frame.pts = av.AudioFifo(), None
    fifo.write(frame)
    fifo.read(sample_count)
    return fifo.read()
