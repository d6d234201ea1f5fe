"""A clip shows the frames and the geometry that a player shows of its source."""

import shutil
import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from tests.encoding import decode_frame_index, encode_video, find_loud_times, generate_indexed_frames
from unstill import Video
from unstill.video.clips import ClipWriter, write_clip
from unstill.video.concat import concatenate_clips
from unstill.video.packet_buffer import FilePacketBuffer


def write_range(source, start, end, name="clip"):
    with Video(source) as video, FilePacketBuffer(video) as packet_buffer:
        return write_clip([packet_buffer.read_range(start, end)], source.with_name(name))


def read_numbers(video):
    return [decode_frame_index(frame.rgb) for frame in video]


def read_stored_numbers(path):
    """Return all frames in the file, as a player that ignores edit lists would show them."""
    with av.open(path, container_options={"ignore_editlist": "1"}) as container:
        return [decode_frame_index(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def test_frames_hidden_at_the_start_are_not_stored_in_a_clip(tmp_path):
    source = encode_video(
        tmp_path / "v.mp4", generate_indexed_frames(60), times=(np.arange(60) - 20) / 25, g=250, sc_threshold=0
    )
    clip = write_range(source, 0.4, 1.2)
    assert (read_stored_numbers(clip.path), clip.start) == (list(range(30, 50)), pytest.approx(0.4))


def test_frames_hidden_at_the_end_are_not_stored_in_a_clip(tmp_path):
    source = encode_video(
        tmp_path / "v.mp4", generate_indexed_frames(60), g=20, sc_threshold=0, container={"movie_timescale": "1000"}
    )
    data = bytearray(source.read_bytes())
    struct.pack_into(">I", data, data.index(b"elst") + 12, 1200)  # the edit's duration in ms
    source.write_bytes(data)
    video = Video(source)
    assert (read_numbers(video), video.status) == (list(range(30)), "ok")
    assert read_stored_numbers(write_range(source, 0.8, 2.4).path) == list(range(20, 30))


@pytest.mark.parametrize("degrees", [0, 90])
def test_a_clip_keeps_the_rotation_and_the_container_aspect_ratio(tmp_path, degrees):
    def set_geometry(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(degrees)

    source = encode_video(tmp_path / "v.mp4", generate_indexed_frames(10), prepare=set_geometry)
    data = bytearray(source.read_bytes())
    struct.pack_into(">2I", data, data.index(b"pasp") + 4, 4, 3)
    source.write_bytes(data)
    video = Video(write_range(source, 0, 1).path)
    expected = (48, 96, Fraction(3, 4)) if degrees else (96, 48, Fraction(4, 3))
    assert (video.width, video.height, video.pixel_aspect) == expected


@pytest.mark.parametrize("suffix", [".ts", ".flv"])
def test_a_clip_after_a_size_change_declares_its_own_size(tmp_path, suffix):
    first = encode_video(tmp_path / f"1{suffix}", generate_indexed_frames(20, 72, 192), g=10, bf=0)
    second = encode_video(
        tmp_path / f"2{suffix}", generate_indexed_frames(60)[20:], times=np.arange(20, 60) / 25, g=10, bf=0
    )
    flv_header_size = 13 * (suffix == ".flv")
    first.write_bytes(first.read_bytes() + second.read_bytes()[flv_header_size:])
    assert read_numbers(Video(first, start=2)) == list(range(50, 60))
    clip = write_range(first, 1.7, 2.0)
    data = clip.path.read_bytes()
    assert struct.unpack_from(">2H", data, data.rindex(b"avc1") + 28) == (96, 48)
    frames = list(clip.open_video())
    assert [decode_frame_index(frame.rgb) - frame.index for frame in frames] == [round(clip.start * 25)] * len(frames)
    assert frames[0].rgb.shape == (72, 192, 3)
    assert read_numbers(Video(write_range(first, 0, 2, "spanning").path))[:50] == list(range(50))


@pytest.mark.parametrize("suffix", [".mp4", ".ts"])
def test_a_clip_of_intra_refresh_video_covers_its_range(tmp_path, suffix):
    options = {"x264-params": "intra-refresh=1:keyint=5:bframes=0"}
    source = encode_video(tmp_path / f"v{suffix}", generate_indexed_frames(80), fps=5, **options)
    for start in 3.1, 13.1:
        clip = write_range(source, start, start + 1)
        assert clip.start <= start
        assert read_numbers(Video(clip.path))[:5] == [round(clip.start * 5) + index for index in range(5)]


def test_a_clip_does_not_span_a_timestamp_jump(tmp_path):
    times = np.arange(60) / 25 + 4 * 3600 * (np.arange(60) >= 30)
    source = encode_video(tmp_path / "v.mkv", generate_indexed_frames(60), times=times, g=250, sc_threshold=0, bf=0)
    assert read_numbers(Video(write_range(source, 0, 3).path)) == list(range(30))
    assert read_numbers(Video(write_range(source, times[30] - 1, times[30] + 3).path)) == list(range(30, 60))


def test_concatenation_letterboxes_a_clip_of_another_display_shape(tmp_path):
    def widen_pixels(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    white = np.full((3, 48, 96, 3), 255, np.uint8)
    paths = [encode_video(tmp_path / "1.mp4", white), encode_video(tmp_path / "2.mp4", white, prepare=widen_pixels)]
    *_, frame = Video(concatenate_clips(paths, tmp_path / "all").path)
    assert np.flatnonzero(frame.rgb[:, 48, 1] > 127).tolist() == list(range(12, 36))


@pytest.mark.parametrize(("name", "audio_codec"), [("v.ts", "aac"), ("v.mov", "pcm_mulaw")])
def test_an_incremental_clip_is_playable_before_it_is_closed(tmp_path, name, audio_codec):
    source = encode_video(tmp_path / name, generate_indexed_frames(150), g=25, sc_threshold=0, sound=(audio_codec, 6))
    with Video(source) as video, FilePacketBuffer(video) as packet_buffer:
        writer = ClipWriter(packet_buffer, tmp_path / "clip", start=1.3)
        for item in packet_buffer.demuxer.read_packets(packet_buffer.audio_stream):
            time = packet_buffer.add_packet(item).time - video.origin
            if time > 2.5:
                writer.write_until(end_time := min(time - 0.5, 5))
                packet_buffer.keep_from = end_time
        unfinished = shutil.copy(writer.path, tmp_path / f"crashed{writer.path.suffix}")
        clip = writer.close()
    assert read_numbers(Video(unfinished))[:50] == list(range(25, 75))
    video = Video(clip.path)
    numbers = read_numbers(video)
    assert (clip.start, video.status, numbers) == (pytest.approx(1), "ok", list(range(25, numbers[-1] + 1)))
    assert 120 <= numbers[-1] < 125
    assert next(time for time in find_loud_times(clip.path) if time > 1.5) == pytest.approx(2, abs=0.1)
