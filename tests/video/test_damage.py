"""Damaged and truncated files are read to the end, and each loss is reported."""

import shutil

import numpy as np
import pytest

from tests.encoding import corrupt_bytes, decode_frame_index, encode_video, generate_indexed_frames, list_packet_ranges
from unstill import InputError, Video
from unstill.video.selection import FrameSelection, ReadLog
from unstill.video.timestamps import TimestampNormalizer

FORMATS = {
    "mp4": {"g": 25},
    "mkv": {"g": 25, "sound": ("aac", 8)},
    "ts": {"g": 25},
    "flv": {"g": 25},
    "avi": {"codec": "mpeg4", "g": 25},
    "webm": {"codec": "libvpx-vp9", "deadline": "realtime", "cpu-used": 8, "g": 25},
}


@pytest.fixture(scope="module")
def intact_files(tmp_path_factory):
    directory, frames = tmp_path_factory.mktemp("originals"), generate_indexed_frames(200, 96, 96)
    return {suffix: encode_video(directory / f"v.{suffix}", frames, **options) for suffix, options in FORMATS.items()}


@pytest.fixture
def copy_file(intact_files, tmp_path):
    return lambda suffix: shutil.copy(intact_files[suffix], tmp_path) and tmp_path / f"v.{suffix}"


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 3}, {"max_rate": 5}])
def test_reading_resumes_after_damage_with_correct_times(copy_file, suffix, options):
    path = copy_file(suffix)
    positions = list_packet_ranges(path)
    corrupt_bytes(path, positions[60][0] + 10, positions[72][0] - positions[60][0])
    video = Video(path, **options)
    later_frames = [
        (frame.index, decode_frame_index(frame.rgb), round(frame.time * 25)) for frame in video if frame.time >= 5
    ]
    assert later_frames == [(n, n, n) for n in range(125, 200, 5 if "max_rate" in options else 1)]
    assert video.status == "damaged"
    assert video.problems[0].startswith("Damaged data")
    assert any(start < 2.7 < end for start, end in video.gaps)
    assert 125 < video.frames_read < 200


@pytest.mark.parametrize("suffix", ["ts", "mkv", "flv"])
def test_reading_resumes_after_a_long_run_of_zeros(copy_file, suffix):
    path = copy_file(suffix)
    data, positions = path.read_bytes(), list_packet_ranges(path)
    path.write_bytes(data[: positions[60][0]] + bytes(300_000) + data[positions[72][0] :])
    video = Video(path)
    assert [decode_frame_index(frame.rgb) for frame in video if frame.time >= 5] == list(range(125, 200))
    assert video.status == "damaged"


def test_damage_outside_the_time_range_is_not_reported(copy_file):
    path = copy_file("mp4")
    corrupt_bytes(path, list_packet_ranges(path)[110][0], 300)
    for time_range in ({"end": 3}, {"start": 6.5}):
        video = Video(path, **time_range)
        assert list(video)
        assert (video.status, video.gaps) == ("ok", [])


@pytest.mark.parametrize("suffix", ["mkv", "flv", "avi", "webm", "mp4"])
@pytest.mark.parametrize("start", [0, 7])
def test_a_file_truncated_between_packets_is_damaged(copy_file, suffix, start, tmp_path):
    path = copy_file(suffix)
    if suffix == "mp4":
        path = encode_video(
            tmp_path / "streamable.mp4", generate_indexed_frames(200), container={"movflags": "faststart"}, g=25
        )
    path.write_bytes(path.read_bytes()[: list_packet_ranges(path)[100][0]])
    video = Video(path, start=start)
    assert len(list(video)) == pytest.approx(0 if start else 100, abs=1)
    assert video.status == "damaged"
    assert "should last until 00:00:08" in video.problems[-1]
    assert video.gaps == [pytest.approx((start or 4, 8), abs=0.15)]


@pytest.mark.parametrize(("suffix", "codec"), [("flv", "flv"), ("wmv", "wmv2")])
def test_unreadable_trailing_data_is_damage(tmp_path, suffix, codec):
    path = encode_video(tmp_path / f"v.{suffix}", generate_indexed_frames(200, 96, 96), codec=codec)
    for trailer, status in (b"", "ok"), (b"\x01" * 200_000, "damaged"):
        path.write_bytes(path.read_bytes() + trailer)
        video = Video(path)
        assert (len(list(video)), video.status) == (200, status)


def test_an_mp4_that_lost_its_index_is_refused(copy_file):
    path = copy_file("mp4")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="cut off"):
        Video(path)


def test_a_lost_first_keyframe_does_not_shift_the_times(copy_file):
    path = copy_file("mp4")
    corrupt_bytes(path, *list_packet_ranges(path)[0])
    video = Video(path)
    last = list(video)[-1]
    assert (last.index, last.time, video.status) == (199, pytest.approx(7.96), "damaged")


@pytest.mark.parametrize("suffix", FORMATS)
def test_random_damage_never_breaks_the_order_or_hides_a_loss(copy_file, suffix):
    rng = np.random.default_rng(0)
    for trial in range(10):
        path = copy_file(suffix)
        for _ in range(1 + trial % 3):
            corrupt_bytes(path, rng.integers(path.stat().st_size), rng.choice([1, 50, 3000]), trial)
        try:
            video = Video(path, threads=1 + trial % 3)
        except InputError:
            continue
        frames = list(video)
        assert (np.diff([0] + [frame.time for frame in frames]) >= 0).all()
        assert (np.diff([frame.index for frame in frames]) > 0).all()
        assert {frame.rgb.shape for frame in frames} == {(video.height, video.width, 3)}
        assert len(frames) > 175 or video.status == "damaged" or video.gaps or suffix == "ts"


def test_reading_continues_after_a_pid_change(copy_file, tmp_path):
    path = copy_file("ts")
    second_file = encode_video(
        tmp_path / "rest.ts", generate_indexed_frames(50, 96, 96), container={"mpegts_start_pid": "500"}
    )
    path.write_bytes(path.read_bytes() + second_file.read_bytes())
    # FFmpeg holds the last packet of the old PID until the file ends, where it disturbs the last frames.
    assert [decode_frame_index(frame.rgb) for frame in Video(path)][:244] == [*range(199), *range(45)]


def test_time_continues_after_a_small_backward_jump():
    normalizer = TimestampNormalizer(0.04)
    times = [normalizer.assign_time(timestamp, timestamp) for timestamp in (5.0, 5.04, 5.08, 4.9, 4.94)]
    assert times == pytest.approx([5.0, 5.04, 5.08, 5.12, 5.16])


def test_one_corrupt_timestamp_shifts_no_other_frame(tmp_path):
    path = encode_video(tmp_path / "v.flv", generate_indexed_frames(100), bf=0)
    data = bytearray(path.read_bytes())
    data[list_packet_ranges(path)[40][0] + 4] = 9  # the high byte of that tag's time
    path.write_bytes(data)
    video = Video(path)
    assert [frame.time for frame in video] == pytest.approx(np.arange(100) / 25)
    assert video.gaps == []


@pytest.mark.parametrize("padding", [b"\0", b"\xff"])
@pytest.mark.parametrize("suffix", FORMATS)
def test_trailing_padding_is_not_damage(copy_file, suffix, padding):
    path = copy_file(suffix)
    path.write_bytes(path.read_bytes() + padding * 300_000)
    video = Video(path)
    assert (len(list(video)), video.problems) == (200, [])


@pytest.mark.parametrize("suffix", ["mkv", "flv", "avi"])
def test_padding_in_place_of_declared_frames_is_damage(copy_file, suffix):
    path = copy_file(suffix)
    data = path.read_bytes()
    path.write_bytes(data[: list_packet_ranges(path)[100][0]].ljust(len(data) + 300_000, b"\0"))
    video = Video(path)
    assert (len(list(video)) < 105, video.status) == (True, "damaged")


def test_corrupt_mjpeg_is_reported_at_its_time_and_still_decoded(tmp_path):
    path = encode_video(tmp_path / "v.avi", generate_indexed_frames(10, 96, 96), codec="mjpeg", layout="yuvj420p")
    data, (position, size) = bytearray(path.read_bytes()), list_packet_ranges(path)[5]
    data[position + size // 2 : position + size - 2] = bytes(size - 2 - size // 2)
    data[position + size // 2 : position + size // 2 + 8] = b"\xff\0" * 4  # no valid Huffman code
    path.write_bytes(data)
    video = Video(path, threads=3)
    assert [decode_frame_index(frame.rgb) for frame in video] == list(range(10))
    assert video.problems == ["Damaged data at 00:00:00.200."]


@pytest.mark.parametrize("side", [20_000, 60_000])
def test_an_oversized_frame_is_refused_with_the_limit(tmp_path, side):
    (path := tmp_path / "v.y4m").write_bytes(b"YUV4MPEG2 W%d H%d F25:1 Ip C420\nFRAME\n" % (side, side) + bytes(5000))
    with pytest.raises(InputError, match=r"v\.y4m.*16384"):
        Video(path)


def test_the_read_log_is_bounded_and_counts_what_it_omits():
    log = ReadLog(FrameSelection(), fps=25, max_gap_count=3)
    for time in range(5, 255, 5):
        log.record_damage(time)
        log.record_frame(time)
    assert [end for _, end in log.gaps] == [240, 245, 250]
    assert log.problems[9:] == ["Damaged data at 00:00:50.000.", "And 40 more."]
