"""Intact video in each common format yields each frame once, in order, at its presentation time, with status ok."""

import pickle
import threading
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

import unstill
from tests.encoding import decode_frame_index, encode_video, generate_indexed_frames
from unstill import InputError, UsageError, Video
from unstill.video import demuxer

FORMATS = {
    "h264.mp4": {"g": 20},
    "h264.mkv": {"g": 20},
    "h264.ts": {"g": 20},
    "h264.flv": {"g": 20},
    "h264.avi": {"g": 20},
    "raw.h264": {"g": 20},
    "open-gop.mp4": {"g": 20, "x264-params": "open-gop=1"},
    "interlaced.ts": {"g": 20, "flags": "+ildct+ilme"},
    "long-sound.mkv": {"g": 20, "sound": ("aac", 6)},
    "long-sound.mp4": {"g": 20, "sound": ("aac", 6)},
    "hevc.mp4": {"codec": "libx265", "preset": "ultrafast", "x265-params": "log-level=none:keyint=20:pools=none"},
    "fragments.mp4": {"g": 20, "sound": ("aac", 3), "container": {"movflags": "frag_keyframe+delay_moov"}},
    "negative-offsets.mp4": {"g": 20, "container": {"movflags": "negative_cts_offsets"}},
    "no-edit-list.mp4": {"g": 20, "container": {"use_editlist": "0"}},
    "camcorder.m2ts": {"g": 20},
    "live.mkv": {"g": 20, "container": {"live": "1"}},
    "sound.avi": {"codec": "mpeg4", "sound": ("pcm_s16le", 5)},
    "sound.flv": {"g": 20, "sound": ("aac", 5)},
    "mpeg4.avi": {"codec": "mpeg4", "bf": 2},
    "mpeg2.mpg": {"codec": "mpeg2video", "bf": 2},
    "mjpeg.avi": {"codec": "mjpeg", "layout": "yuvj422p"},
    "vp9.webm": {"codec": "libvpx-vp9", "deadline": "realtime", "cpu-used": 8, "g": 20},
    "wmv.wmv": {"codec": "wmv2"},
}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    directory = tmp_path_factory.mktemp("formats")
    return cache(lambda name: encode_video(directory / name, generate_indexed_frames(75), **FORMATS[name]))


def read_frame_records(video):
    return [(frame.index, decode_frame_index(frame.rgb), round(frame.time, 3)) for frame in video]


def create_expected_records(indices):
    return [(index, index, round(index / 25, 3)) for index in indices]


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("threads", [1, 3])
def test_each_frame_is_yielded_once_with_its_time(clip, name, threads):
    video = Video(clip(name), threads=threads)
    assert read_frame_records(video) == create_expected_records(range(75))
    assert (video.status, video.problems, video.gaps, video.frames_read) == ("ok", [], [], 75)
    assert (video.width, video.height, video.fps) == (96, 48, 25)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("start", [0.3, 1.6, 2.3])
def test_a_time_range_yields_the_same_frames_as_a_full_read(clip, name, start):
    video = Video(clip(name), start=start, end="2.6s")
    indices = [index for index in range(65) if index / 25 >= start]
    assert read_frame_records(video) == create_expected_records(indices)
    assert (video.status, video.gaps, video.frames_read) == ("ok", [], len(indices))


def test_a_far_seek_in_a_file_with_no_frame_index_keeps_the_count(clip, monkeypatch):
    monkeypatch.setattr(demuxer, "_MAX_SEQUENTIAL_BYTES", 0)
    assert read_frame_records(Video(clip("h264.mkv"), start=2.4)) == create_expected_records(range(60, 75))


@pytest.mark.parametrize("name", FORMATS)
def test_max_rate_selects_by_time_and_counts_every_frame(clip, name):
    video = Video(clip(name), max_rate=5)
    assert read_frame_records(video) == create_expected_records(range(0, 75, 5))
    assert (video.status, video.gaps, video.frames_read) == ("ok", [], 75)
    later_video = Video(clip(name), max_rate=5, start=1.64, end=2.7)
    assert read_frame_records(later_video) == create_expected_records(range(45, 68, 5))
    assert later_video.frames_read == 27


def test_max_rate_keeps_all_frames_of_a_slower_video(clip):
    assert read_frame_records(Video(clip("h264.mkv"), max_rate=25)) == create_expected_records(range(75))


@pytest.mark.parametrize("name", ["h264.mp4", "h264.ts", "raw.h264", "open-gop.mp4", "hevc.mp4", "vp9.webm"])
def test_keyframes_alone_can_be_read(clip, name):
    keyframe_indices = [round(packet.time * 25) for packet in Video(clip(name)).packets() if packet.is_keyframe]
    video = Video(clip(name), keyframes_only=True)
    assert len(keyframe_indices) >= 4
    assert read_frame_records(video) == create_expected_records(keyframe_indices)
    assert (video.status, video.gaps, video.frames_read) == ("ok", [], 75)


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "h264.ts"])
def test_a_time_range_past_the_end_is_empty(clip, name):
    video = Video(clip(name), start=100)
    assert (list(video), video.status, video.gaps) == ([], "ok", [])


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.ts", "v.flv"])
def test_variable_rate_start_offset_and_gap_keep_their_times(tmp_path, name):
    times = np.concatenate([np.arange(60) / 30, 2 + np.arange(10) / 2, 20 + np.arange(30) / 10])
    video = Video(encode_video(tmp_path / name, generate_indexed_frames(100), times=times + 7, fps=30))
    assert [frame.time for frame in video] == pytest.approx(times, abs=1.1e-3)
    assert video.status == "ok"
    assert video.gaps == [(pytest.approx(6.6, abs=0.2), pytest.approx(20))]


def test_a_low_initial_rate_is_not_a_clock_reset(tmp_path):
    times = np.concatenate([np.arange(12) * 0.9, 11 + np.arange(40) / 30])
    video = Video(encode_video(tmp_path / "v.mkv", generate_indexed_frames(52), times=times, fps=30, b_strategy=0))
    assert [frame.time for frame in video] == pytest.approx(times, abs=1.1e-3)


@pytest.mark.parametrize("first", [0, 1000, 2**33 / 90_000 - 3])
def test_time_continues_after_a_clock_reset_or_wraparound(tmp_path, first):
    frames = generate_indexed_frames(150)
    first_file = encode_video(tmp_path / "1.ts", frames[:100], times=first + np.arange(100) / 25)
    second_file = encode_video(tmp_path / "2.ts", frames[100:], times=np.arange(50) / 25)
    first_file.write_bytes(first_file.read_bytes() + second_file.read_bytes())
    video = Video(first_file)
    assert read_frame_records(video) == create_expected_records(range(150))
    assert (video.status, video.gaps) == ("ok", [])
    assert read_frame_records(Video(first_file, start=5)) == create_expected_records(range(125, 150))


def test_a_recording_that_begins_between_keyframes_starts_at_zero(clip, tmp_path):
    data = clip("h264.ts").read_bytes()
    (path := tmp_path / "late.ts").write_bytes(data[188 * (len(data) // 188 // 7) :])
    video = Video(path)
    assert read_frame_records(video) == [(index, index + 20, round(index / 25, 3)) for index in range(55)]
    assert video.status == "ok"


def test_frames_that_an_edit_list_hides_are_not_counted(tmp_path):
    path = encode_video(tmp_path / "trimmed.mp4", generate_indexed_frames(75), times=(np.arange(75) - 7) / 25, g=20)
    for start, first in [(0, 0), (2, 50)]:
        video = Video(path, start=start)
        assert read_frame_records(video) == [(index, index + 7, round(index / 25, 3)) for index in range(first, 68)]
        assert video.status == "ok"


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.ts", "v.avi"])
@pytest.mark.parametrize(("count", "fps"), [(1, 25), (30, Fraction(1, 5))])
def test_one_frame_or_a_time_lapse_is_intact(tmp_path, name, count, fps):
    video = Video(encode_video(tmp_path / name, generate_indexed_frames(count), fps=fps))
    assert [frame.time for frame in video] == pytest.approx([index / fps for index in range(count)])
    assert (video.problems, video.gaps) == ([], [])


def test_fps_applies_only_to_input_without_times(clip):
    assert list(Video(clip("raw.h264"), fps=10))[20].time == pytest.approx(2)
    assert list(Video(clip("h264.mp4"), fps=10))[20].time == pytest.approx(0.8)


def test_a_change_of_size_is_scaled_to_the_first(tmp_path):
    first_file, second_file = (
        encode_video(tmp_path / "1.ts", generate_indexed_frames(10)),
        encode_video(tmp_path / "2.ts", generate_indexed_frames(20, 72, 192)[10:]),
    )
    first_file.write_bytes(first_file.read_bytes() + second_file.read_bytes())
    frames = list(Video(first_file))
    assert {(frame.rgb.shape, frame.yuv.y.shape) for frame in frames} == {((48, 96, 3), (48, 96))}
    assert [decode_frame_index(frame.rgb) for frame in frames] == list(range(20))


@pytest.mark.parametrize("threads", [1, 2])
def test_stopping_early_leaves_no_thread_and_a_new_loop_starts_again(clip, threads):
    unstill.set_threads(threads)
    with Video(clip("h264.mp4")) as video:
        for _ in video:
            break
        assert len(list(video)) == video.frames_read == 75
        iterator = iter(video)
        next(iterator)
    assert "unstill-reader" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.parametrize("name", ["h264.mp4", "mjpeg.avi"])
def test_frames_can_be_pickled(clip, name):
    frame = list(Video(clip(name)))[7]
    copy = pickle.loads(pickle.dumps(frame))
    assert (copy.index, copy.time) == (7, frame.time)
    assert np.array_equal(copy.rgb, frame.rgb)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("gone.mp4", None, "does not exist"),
        ("empty.mp4", b"", "is empty"),
        ("text.mp4", b"Not a video.\n" * 99, "not a video"),
        ("notes.txt", b"Not a video.\n" * 999, "no video"),
        ("fake.png", b"Not a picture.", "no image"),
        ("*.jpg", None, "No file matches"),
    ],
)
def test_invalid_input_is_refused_with_its_name(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause) as error:
        Video(tmp_path / name)
    assert name in str(error.value)


@pytest.mark.parametrize("options", [{"start": 2, "end": 1}, {"start": -1}, {"fps": 0}, {"fps": float("nan")}])
def test_invalid_options_are_refused(clip, options):
    with pytest.raises(UsageError):
        Video(clip("h264.mp4"), **options)


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.ts"])
@pytest.mark.parametrize("b_frame_count", [0, 2])
def test_intra_refresh_video_loses_no_frames_after_a_seek(tmp_path, name, b_frame_count):
    path = encode_video(
        tmp_path / name,
        generate_indexed_frames(100),
        **{"x264-params": f"intra-refresh=1:keyint=20:bframes={b_frame_count}"},
    )
    for first_index in 21, 43, 60, 90:
        video = Video(path, start=first_index / 25)
        assert (read_frame_records(video), video.status) == (create_expected_records(range(first_index, 100)), "ok")
    keyframes = read_frame_records(Video(path, keyframes_only=True))
    assert len(keyframes) >= 4
    assert keyframes == create_expected_records(index for index, _, _ in keyframes)


def test_a_timestamp_jump_is_a_gap_and_does_not_distort_the_frame_rate(tmp_path):
    times = np.arange(80) / 25 + 20_000 * (np.arange(80) >= 40)
    video = Video(encode_video(tmp_path / "v.mp4", generate_indexed_frames(80), times=times, bf=0))
    assert [frame.time for frame in video] == pytest.approx(times)
    assert (video.fps, video.status, video.gaps) == (pytest.approx(25), "ok", [(1.6, 20_001.6)])


@pytest.mark.parametrize("name", ["h264.mp4", "hevc.mp4", "mjpeg.avi"])
def test_automatic_hardware_decoding_gives_the_same_frames(clip, name):
    assert read_frame_records(Video(clip(name), hwaccel="auto", start=1)) == create_expected_records(range(25, 75))


def test_an_unavailable_hardware_device_is_refused(clip):
    with pytest.raises(UsageError, match="Choose from: auto"):
        Video(clip("h264.mp4"), hwaccel="abacus")
