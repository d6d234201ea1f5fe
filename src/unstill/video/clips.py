"""Clips made by copying packets, which is fast and leaves the video and audio unchanged."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import av

from unstill.core.atomic_files import write_file_atomically
from unstill.core.errors import InputError, OutputError
from unstill.video.clip_muxer import CLIP_FORMATS as CLIP_FORMATS
from unstill.video.clip_muxer import ClipMuxer, select_clip_format
from unstill.video.decoder import Decoder
from unstill.video.frame_conversion import Geometry
from unstill.video.images import ImageSequence
from unstill.video.packet_buffer import BufferedPacket, PacketBuffer, PacketRange
from unstill.video.reader import Video
from unstill.video.transcode import transcode_video

_BROWSER_CODECS = {"h264", "vp8", "vp9", "av1"}
_BROWSER_PIXEL_FORMATS = {"yuv420p", "yuvj420p"}
_BROWSER_SUFFIXES = {".mp4", ".mov", ".webm"}
_MAX_LEAD_SECONDS, _MAX_LEAD_FRAMES = 600.0, 1000  # between a clip's keyframe and its requested start

# The file is playable up to its last whole fragment at any time, and becomes an ordinary MP4 file when it is closed.
_STREAMING_OPTIONS = {"flush_packets": "1", "max_interleave_delta": "1000000"}
_FRAGMENT_OPTIONS = {"movflags": "hybrid_fragmented+delay_moov", "frag_duration": "1000000"}


class Clip(NamedTuple):
    path: Path
    start: float
    """The source time of its first frame."""
    plays_in_browsers: bool = True
    has_presentation_times: bool = True
    """False if the source has reordered frames without presentation times, so that playback would stutter."""
    source_geometry: Geometry | None = None

    def open_video(self, start: float | None = None) -> Video:
        """Open the clip with frames of the source's size, to which boxes refer, even after a size change."""
        return _ResizedVideo(self.path, self.source_geometry, start=start)


class _CannotCopyError(InputError):
    """A copy would show frames that the requested range must not contain."""


def write_clip(packet_ranges: Iterable[PacketRange], stem: Path) -> Clip:
    """Concatenate `packet_ranges`, which must have equal codec parameters. The codecs determine the suffix.

    A range that depends on frames hidden by an edit list is encoded from its source instead.
    """
    first_range = next(packet_ranges := iter(packet_ranges))
    packet_buffer = first_range.packet_buffer
    suffix, audio_stream = select_clip_format(packet_buffer)
    path = stem.with_name(stem.name + suffix)
    range_count = 0
    try:
        with (
            write_file_atomically(path) as temporary_path,
            _translate_errors(path),
            closing(ClipMuxer(temporary_path, packet_buffer, audio_stream)) as muxer,
        ):
            for packet_range in itertools.chain([first_range], packet_ranges):
                range_count += 1
                muxer.start_segment()
                for packet in _validate_packets(packet_range):
                    muxer.write_packet(packet)
            if muxer.start_time is None:
                raise InputError("No keyframe can be read there.")
    except _CannotCopyError:
        if range_count > 1 or not packet_buffer.demuxer.is_seekable:
            raise
        return _transcode_range(first_range, stem)
    return _create_clip(path, packet_buffer, muxer)


class ClipWriter:
    """Writes a live clip incrementally, directly to `path`, so that it survives a crash and needs little memory.

    Keep `packet_buffer.keep_from` at or before `start`, and afterwards at or before the last time written.
    """

    def __init__(self, packet_buffer: PacketBuffer, stem: Path, start: float) -> None:
        suffix, audio_stream = select_clip_format(packet_buffer)
        self.path, self._packet_buffer = stem.with_name(stem.name + suffix), packet_buffer
        options = _STREAMING_OPTIONS | (_FRAGMENT_OPTIONS if suffix in (".mp4", ".mov") else {})
        with _translate_errors(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(exist_ok=False)
            self._muxer = ClipMuxer(self.path, packet_buffer, audio_stream, options)
        self._start, self._last_packet_number = start, -1

    def write_until(self, time: float) -> None:
        """Write the buffered packets, up to the first video packet that is presented at or after `time`."""
        packet_buffer = self._packet_buffer
        if self._muxer.start_time is None:
            packets = packet_buffer.get_range(self._start).packets
        else:
            packets = packet_buffer.get_packets_after(self._last_packet_number)
        with _translate_errors(self.path):
            for packet in packets:
                if (
                    packet.is_video
                    and packet.time >= time + packet_buffer.origin
                    and self._muxer.start_time is not None
                ):
                    return
                self._muxer.write_packet(packet)
                self._last_packet_number = packet.number

    def close(self) -> Clip:
        """Complete the file. If no keyframe was written, remove it and raise InputError."""
        with _translate_errors(self.path):
            self._muxer.close()
            if self._muxer.start_time is None:
                self.path.unlink(missing_ok=True)
                raise InputError("No keyframe can be read there.")
        return _create_clip(self.path, self._packet_buffer, self._muxer)


class _ResizedVideo(Video):
    def __init__(self, path: Path, geometry: Geometry | None, **options: Any) -> None:
        self._target_geometry = geometry
        super().__init__(path, **options)

    def _open_reader(self) -> Decoder | ImageSequence:
        reader, target = super()._open_reader(), self._target_geometry
        if target and target.size != reader.geometry.size:
            (width, height), pixel_aspect = target.size, target.pixel_aspect
            if reader.geometry.is_transposed:
                width, height, pixel_aspect = height, width, 1 / pixel_aspect
            reader.geometry = dataclasses.replace(
                reader.geometry, stored_width=width, stored_height=height, stored_pixel_aspect=pixel_aspect
            )
        return reader


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror}.") from None
    except av.FFmpegError as error:
        raise InputError(f"Its packets cannot be copied: {error.strerror}.") from None


def _validate_packets(packet_range: PacketRange) -> Iterator[BufferedPacket]:
    packet_buffer = packet_range.packet_buffer
    max_lead = max(_MAX_LEAD_SECONDS, _MAX_LEAD_FRAMES / packet_buffer.demuxer.fps)
    for packet in packet_range.packets:
        if packet.is_video and packet.data.is_discard:
            raise _CannotCopyError("It depends on frames that an edit list hides.")
        is_before_jump = packet.is_keyframe and packet.time < packet_range.start + packet_buffer.origin - max_lead
        if is_before_jump and packet_buffer.demuxer.is_seekable:
            raise _CannotCopyError("It depends on frames from before a timestamp jump.")
        yield packet


def _transcode_range(packet_range: PacketRange, stem: Path) -> Clip:
    packet_buffer, _, start, end = packet_range
    path = stem.with_name(f"{stem.name}.mp4")
    video = Video(packet_buffer.demuxer.source, start=max(start, 0.0), end=end if end < math.inf else None)
    return Clip(path, transcode_video(video, path), source_geometry=video.geometry)


def _create_clip(path: Path, packet_buffer: PacketBuffer, muxer: ClipMuxer) -> Clip:
    assert muxer.start_time is not None
    start, codec = muxer.start_time - packet_buffer.origin, packet_buffer.demuxer.stream.codec_context
    if muxer.starts_at_recovery_point:
        with suppress(InputError), Video(path, threads=1) as video:
            start += video.origin
    plays_in_browsers = (
        codec.codec.canonical_name in _BROWSER_CODECS
        and codec.pix_fmt in _BROWSER_PIXEL_FORMATS
        and path.suffix in _BROWSER_SUFFIXES
    )
    return Clip(path, start, plays_in_browsers, packet_buffer.demuxer.has_presentation_times, packet_buffer.geometry)
