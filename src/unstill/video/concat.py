"""Concatenates clips into one video."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from unstill.core.atomic_files import write_file_atomically
from unstill.video.clips import Clip, write_clip
from unstill.video.encoder import Encoder
from unstill.video.frame_conversion import resize_image
from unstill.video.packet_buffer import FilePacketBuffer
from unstill.video.reader import Video
from unstill.video.transcode import get_even_size

_SAMPLE_RATE = 48_000
_MAX_AUDIO_DRIFT = 0.05  # seconds


def concatenate_clips(paths: Sequence[Path], stem: Path) -> Clip:
    """Copy packets if all clips have equal parameters. Otherwise encode them all with the geometry of the first."""
    parameter_sets, has_audio = set(), False
    for video, packet_buffer in _open_clips(paths):
        codec = packet_buffer.demuxer.stream.codec_context
        audio = packet_buffer.audio_stream and packet_buffer.audio_stream.codec_context
        audio_parameters = audio and (audio.name, audio.sample_rate, audio.layout.name, audio.extradata)
        parameter_sets.add((codec.name, video.geometry, codec.extradata, audio_parameters))
        has_audio = has_audio or bool(audio)
    if len(parameter_sets) == 1:
        return write_clip((packet_buffer.read_range() for _, packet_buffer in _open_clips(paths)), stem)
    _encode_clips(paths, path := stem.with_name(f"{stem.name}.mp4"), has_audio)
    return Clip(path, 0.0)


def _encode_clips(paths: Sequence[Path], path: Path, has_audio: bool) -> None:
    with (
        Video(paths[0]) as first_video,
        write_file_atomically(path) as temporary_path,
        closing(_ConcatEncoder(temporary_path, first_video, has_audio)) as encoder,
    ):
        size, duration = get_even_size(first_video), 0.0
        for video, packet_buffer in _open_clips(paths):
            offset, encoder.audio_chunks = duration, _decode_audio(packet_buffer, duration)
            aspect_ratio = float(video.width * video.pixel_aspect / video.height / first_video.pixel_aspect)
            for frame in video:
                encoder.write(_letterbox_image(frame.rgb, aspect_ratio, *size), frame.time + offset)
                duration = frame.time + offset + 1 / video.fps
        encoder.finish()


def _open_clips(paths: Sequence[Path]) -> Iterator[tuple[Video, FilePacketBuffer]]:
    """Open one at a time: there may be thousands."""
    for path in paths:
        with Video(path) as video, FilePacketBuffer(video) as packet_buffer:
            yield video, packet_buffer


def _letterbox_image(rgb: np.ndarray, aspect_ratio: float, width: int, height: int) -> np.ndarray:
    """Scale `rgb` to `aspect_ratio` within `width` x `height`, and pad it with black."""
    if math.isclose(aspect_ratio, width / height, rel_tol=0.03):
        return resize_image(rgb, width, height)
    inner_width = max(min(round(height * aspect_ratio), width), 1)
    inner_height = max(min(round(width / aspect_ratio), height), 1)
    top, left = (height - inner_height) // 2, (width - inner_width) // 2
    image = np.zeros((height, width, 3), np.uint8)
    image[top : top + inner_height, left : left + inner_width] = resize_image(rgb, inner_width, inner_height)
    return image


class _ConcatEncoder(Encoder):
    """Writes one continuous audio track: each of `audio_chunks` at its time, with silence between them."""

    def __init__(self, path: Path, source_video: Video, has_audio: bool) -> None:
        super().__init__(path, source_video.fps, source_video, copy_audio=False)
        self.audio_chunks: Iterator[tuple[float, np.ndarray]] = iter(())
        self._has_audio, self._sample_count = has_audio, 0
        self._audio_stream: Any = None

    def write(self, image: np.ndarray, time: float) -> None:
        super().write(image, time)
        while self._audio_stream and self._sample_count < time * _SAMPLE_RATE:
            start, samples = next(self.audio_chunks, (time, None))
            self._write_silence_until(start)
            if samples is None:
                break
            if start > self._sample_count / _SAMPLE_RATE - _MAX_AUDIO_DRIFT:
                self._write_samples(samples)

    def finish(self) -> None:
        if self._audio_stream:
            self._container.mux(self._audio_stream.encode())
        super().finish()

    def _open_container(self, image: np.ndarray, time: float) -> None:
        super()._open_container(image, time)
        if self._has_audio:
            self._audio_stream = self._container.add_stream("aac", _SAMPLE_RATE, layout="stereo")

    def _write_silence_until(self, time: float) -> None:
        while (missing_count := round(time * _SAMPLE_RATE) - self._sample_count) > _MAX_AUDIO_DRIFT * _SAMPLE_RATE:
            self._write_samples(np.zeros((2, min(missing_count, _SAMPLE_RATE)), np.float32))

    def _write_samples(self, samples: np.ndarray) -> None:
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", "stereo")
        frame.sample_rate, frame.pts, frame.time_base = _SAMPLE_RATE, self._sample_count, Fraction(1, _SAMPLE_RATE)
        self._sample_count += frame.samples
        self._container.mux(self._audio_stream.encode(frame))


def _decode_audio(packet_buffer: FilePacketBuffer, offset: float) -> Iterator[tuple[float, np.ndarray]]:
    resampler = av.AudioResampler("fltp", "stereo", _SAMPLE_RATE)
    for packet in packet_buffer.read_range().packets:
        if not packet.is_video:
            with suppress(av.FFmpegError, ValueError):  # Damaged audio becomes silence.
                chunks = [chunk.to_ndarray() for frame in packet.data.decode() for chunk in resampler.resample(frame)]
                if chunks:
                    yield packet.time - packet_buffer.origin + offset, np.concatenate(chunks, axis=1)
