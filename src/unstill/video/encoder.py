"""Encodes arrays into a video file. The suffix, channel count and bit depth select the codec."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from unstill.core.errors import UsageError
from unstill.core.output_signatures import MEDIA_SIGNATURE
from unstill.core.redaction import get_logger
from unstill.kernels.threads import get_threads
from unstill.video.audio import AudioCopier
from unstill.video.frame import ColourTags
from unstill.video.frame_conversion import convert_av_frame, create_av_frame
from unstill.video.reader import Video

_logger = get_logger(__name__)


class Encoding(NamedTuple):
    codec: str
    pixel_format: str
    options: dict[str, str]


class OutputFormat(NamedTuple):
    """A container, and its encodings for uint8 masks (lossless), and for uint8 and uint16 RGB and RGBA."""

    name: str
    mask: Encoding
    rgb: tuple[Encoding, Encoding]
    rgba: tuple[Encoding, Encoding] | None = None


# With B-frames, AVI loses presentation times, and an MP4 file of variable rate declares a wrong duration.
_H264 = Encoding("libx264", "yuv420p", {"preset": "veryfast", "crf": "18", "bf": "0"})
_H264_10_BIT = _H264._replace(pixel_format="yuv420p10le")
_H264_LOSSLESS = Encoding("libx264", "gray", {"preset": "ultrafast", "qp": "0"})
# Players support 10 bits in HEVC far more widely than in H.264.
_HEVC_10_BIT = Encoding(
    "libx265", "yuv420p10le", {"preset": "superfast", "crf": "18", "x265-params": "log-level=none:bframes=0"}
)
_MIN_HEVC_SIDE = 64
_PRORES = Encoding("prores_aw", "yuva444p10le", {"profile": "4"})
_FFV1 = Encoding("ffv1", "bgra", {"level": "3"})
_VP9 = Encoding(
    "libvpx-vp9", "yuv420p", {"deadline": "realtime", "cpu-used": "7", "row-mt": "1", "crf": "20", "b": "0"}
)
_VP9_ALPHA = _VP9._replace(pixel_format="yuva420p")  # PyAV's libvpx has no 10-bit formats.
_VP9_LOSSLESS = _VP9._replace(options=_VP9.options | {"lossless": "1", "crf": "0"})

OUTPUT_FORMATS = {
    ".mp4": OutputFormat("mp4", _H264_LOSSLESS, (_H264, _HEVC_10_BIT)),
    ".m4v": OutputFormat("mp4", _H264_LOSSLESS, (_H264, _HEVC_10_BIT)),
    ".ts": OutputFormat("mpegts", _H264_LOSSLESS, (_H264, _HEVC_10_BIT)),
    ".mov": OutputFormat("mov", _H264_LOSSLESS, (_H264, _HEVC_10_BIT), (_PRORES, _PRORES)),
    ".mkv": OutputFormat(
        "matroska", _H264_LOSSLESS, (_H264, _HEVC_10_BIT), (_FFV1, _FFV1._replace(pixel_format="gbrap16le"))
    ),
    ".avi": OutputFormat("avi", Encoding("ffv1", "gray", {}), (_H264, _H264_10_BIT)),
    ".webm": OutputFormat("webm", _VP9_LOSSLESS, (_VP9, _VP9), (_VP9_ALPHA, _VP9_ALPHA)),
}
_TIME_BASE = Fraction(1, 90_000)
_MAX_GAP_SECONDS = {"mp4": 6 * 3600, "mov": 6 * 3600, "mpegts": 3600, "avi": 1800}
_MATRIX_BT709, _MATRIX_BT601, _MATRIX_BT2020 = 1, 6, 9  # ITU-T H.273 codes
_SCALER_MATRICES = {_MATRIX_BT709: Colorspace.ITU709, _MATRIX_BT2020: Colorspace.BT2020}


def select_encoding(suffix: str, channels: int, is_16_bit: bool = False) -> Encoding:
    output_format = OUTPUT_FORMATS[suffix.lower()]
    if channels == 1:
        return output_format.mask
    if (encodings := output_format.rgb if channels == 3 else output_format.rgba) is None:
        raise UsageError(f"A {suffix} file cannot be transparent. Write .mov, .webm, .mkv or PNGs, or use --over.")
    return encodings[is_16_bit]


class Encoder:
    """The first image sets the size and the codec, and its time becomes 0.

    `source_video` provides the pixel aspect ratio, the colour tags and the audio.
    """

    def __init__(self, path: Path, fps: float, source_video: Video | None, copy_audio: bool) -> None:
        self._path, self._source_video, self._copy_audio = path, source_video, copy_audio
        self._format_name = OUTPUT_FORMATS[path.suffix.lower()].name
        self._rate = Fraction(fps).limit_denominator(1001) or Fraction(1, 1000)
        self._time_base = 1 / self._rate if self._format_name == "avi" else _TIME_BASE
        self._container: Any = None
        self._audio_copier: AudioCopier | None = None
        self._min_pts = 0

    def write(self, image: np.ndarray, time: float) -> None:
        if self._container is None:
            self._open_container(image, time)
        context = self._stream.codec_context
        av_frame = create_av_frame(image)
        if av_frame.format.name != context.pix_fmt:
            matrix = _SCALER_MATRICES.get(context.colorspace, Colorspace.ITU601)
            # From RGB to YUV, the scaler's fast rounding is within one level of the exact result.
            av_frame = convert_av_frame(
                av_frame, context.pix_fmt, "BILINEAR", dst_colorspace=matrix, dst_color_range=context.color_range
            )
        av_frame.color_primaries, av_frame.color_trc = context.color_primaries, context.color_trc
        av_frame.pts, av_frame.time_base = self._assign_pts(time), self._time_base
        self._mux_packets(self._stream.encode(av_frame))
        if self._audio_copier:
            self._audio_copier.write_until(time + 1 / float(self._rate), self._start_time)

    def finish(self) -> None:
        self._mux_packets(self._stream.encode(None))
        if self._audio_copier:
            self._audio_copier.finish()
        self._container.close()

    def close(self) -> None:
        if self._audio_copier:
            self._audio_copier.close()
        if self._container is not None:
            with suppress(av.FFmpegError):
                self._container.close()

    def _assign_pts(self, time: float) -> int:
        pts = max(round((time - self._start_time) / self._time_base), self._min_pts)
        if (gap := float((pts - self._min_pts) * self._time_base)) > _MAX_GAP_SECONDS.get(self._format_name, np.inf):
            raise UsageError(
                f"The timestamps jump by {gap:.0f} s, which a {self._path.suffix} file cannot store. "
                "Write .mkv or PNGs, or use --start and --end."
            )
        self._min_pts = pts + (1 if self._format_name == "avi" else 90)  # Matroska's resolution is 1 ms.
        return pts

    def _mux_packets(self, packets: list[Any]) -> None:
        for packet in packets:
            # Some encoders set no duration, and then the last frame would have none.
            packet.duration = packet.duration or round(1 / (self._rate * packet.time_base))
            self._container.mux_one(packet)

    def _open_container(self, image: np.ndarray, time: float) -> None:
        (height, width), format_name, video = image.shape[:2], self._format_name, self._source_video
        codec, pixel_format, options = self._select_encoding(image)
        self._start_time = time
        container_options = {"movflags": "+faststart"} if format_name == "mp4" else {}
        self._container = av.open(self._path, "w", format_name, container_options=container_options)
        self._container.metadata["service_provider" if format_name == "mpegts" else "comment"] = MEDIA_SIGNATURE
        self._stream = self._container.add_stream(codec, self._rate, dict(options))
        context = self._stream.codec_context
        context.width, context.height, context.pix_fmt, context.time_base = width, height, pixel_format, self._time_base
        context.thread_type, context.thread_count = "AUTO", min(get_threads(), 16)
        if codec == "libx265" and format_name in ("mp4", "mov"):
            context.codec_tag = "hvc1"  # Apple's players reject the default tag.
        _set_colour_tags(context, video.colour_tags if video and image.ndim == 3 else ColourTags(), image.ndim == 2)
        if video and video.pixel_aspect != 1:
            context.sample_aspect_ratio = video.pixel_aspect
        if video and self._copy_audio and video.source.kind in ("file", "url") and video.duration:
            self._audio_copier = AudioCopier(video, self._container, format_name)

    def _select_encoding(self, image: np.ndarray) -> Encoding:
        (height, width), is_16_bit = image.shape[:2], image.dtype == np.uint16
        encoding = select_encoding(self._path.suffix, image.size // (height * width), is_16_bit)
        if encoding == _HEVC_10_BIT and min(width, height) < _MIN_HEVC_SIDE:
            encoding = _H264_10_BIT
        if is_16_bit and not encoding.pixel_format.endswith("le"):
            _logger.warning("%s output has 8 bits. Write .mov or .mkv to keep the bit depth.", self._path.suffix)
        if encoding.codec in ("libx264", "libx265") and (width % 2 or height % 2):  # 4:2:0 needs even sizes.
            return encoding._replace(pixel_format=encoding.pixel_format.replace("420", "444"))
        return encoding


def _set_colour_tags(context: Any, tags: ColourTags, is_mask: bool) -> None:
    is_yuv = context.pix_fmt.startswith("yuv")
    context.color_range = ColorRange.MPEG if is_yuv and not is_mask else ColorRange.JPEG
    context.color_primaries, context.color_trc = tags.primaries, tags.transfer
    if is_yuv and tags.matrix in _SCALER_MATRICES:
        context.colorspace = tags.matrix
    elif is_yuv:  # Editors assume BT.709 for ProRes, and programs that ignore tags assume BT.601 for the rest.
        context.colorspace = _MATRIX_BT709 if context.name.startswith("prores") else _MATRIX_BT601
