"""Inspects a keyframe packet without changing the state of the stream's decoder."""

from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

import av

_H264_IDR_NAL_TYPE = 5


class CodecParameters(NamedTuple):
    width: int
    height: int
    pixel_aspect: Fraction
    extradata: bytes | None


def is_idr_frame(stream: Any, keyframe: Any) -> bool:
    """Return True for an H.264 keyframe that resets the decoder."""
    if stream.codec_context.name == "h264":
        with suppress(av.FFmpegError):
            return bool(_apply_bitstream_filter(f"filter_units=pass_types={_H264_IDR_NAL_TYPE}", stream, keyframe))
    return False


def is_recovery_point(stream: Any, keyframe: Any) -> bool:
    """Return True if `keyframe` only starts an H.264 intra refresh, whose first frame comes at about the next one."""
    if stream.codec_context.name == "h264" and not is_idr_frame(stream, keyframe):
        with suppress(av.FFmpegError):
            return not _decode_alone(_create_context(stream, get_new_extradata(keyframe)), keyframe)
    return False


def get_new_extradata(packet: Any) -> bytes | None:
    return bytes(packet.get_sidedata("new_extradata")) if packet.has_sidedata("new_extradata") else None


def probe_codec_parameters(stream: Any, keyframe: Any) -> CodecParameters | None:
    """Return the parameters in effect at `keyframe`. After a size change they differ from the container's header."""
    extradata = get_new_extradata(keyframe)
    with suppress(av.FFmpegError, ValueError):
        if stream.codec_context.name in ("h264", "hevc") and (stream.codec_context.extradata or b"\0")[0] == 0:
            # Annex B streams repeat their parameter sets in each keyframe.
            packets = _apply_bitstream_filter("extract_extradata", stream, keyframe)
            extradata = next(map(get_new_extradata, packets), None)
        context = _create_context(stream, extradata, flags2="+showall")
        for frame in _decode_alone(context, keyframe):
            return CodecParameters(frame.width, frame.height, to_fraction(context.sample_aspect_ratio), extradata)
    return None


def to_fraction(pixel_aspect: Any) -> Fraction:
    """Convert FFmpeg's sample aspect ratio, which is 0 where it is unspecified."""
    return Fraction(pixel_aspect.numerator, pixel_aspect.denominator) if pixel_aspect else Fraction(1)


def _create_context(stream: Any, extradata: bytes | None, **options: str) -> Any:
    context = av.CodecContext.create(stream.codec_context.name, "r")
    context.extradata, context.thread_count = extradata or stream.codec_context.extradata, 1
    context.options = {"skip_loop_filter": "all", **options}
    return context


def _decode_alone(context: Any, packet: Any) -> list[av.VideoFrame]:
    return context.decode(av.Packet(bytes(packet))) + context.decode(None)


def _apply_bitstream_filter(description: str, stream: Any, packet: Any) -> list[Any]:
    return av.BitStreamFilterContext(description, stream).filter(av.Packet(bytes(packet)))
