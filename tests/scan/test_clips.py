import av
import numpy as np
import pytest
from PIL import Image

import unstill
from tests.encoding import decode_frame_index, encode_video, find_loud_times, generate_indexed_frames
from tests.scan.scenes import get_time_ranges, ranges_match, write_crossing_video
from unstill.video.clips import write_clip
from unstill.video.concat import concatenate_clips
from unstill.video.packet_buffer import FilePacketBuffer


def read_packets(path, kind="video"):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(**{kind: 0}) if packet.size]


def decode_frame_numbers(path):
    """Return the time and the drawn number of each frame, using only PyAV."""
    with av.open(str(path)) as container:
        frames = [
            (frame.time, decode_frame_index(frame.to_ndarray(format="rgb24"))) for frame in container.decode(video=0)
        ]
    return np.array([time - frames[0][0] for time, _ in frames]), [number for _, number in frames]


def assert_loud_in_odd_seconds(path, start, min_seconds=0.8):
    loud_seconds = find_loud_times(path) + start
    assert np.ptp(loud_seconds) > min_seconds
    assert ((loud_seconds - 0.9) % 2 < 1.15).all()


@pytest.mark.parametrize(("name", "sound", "suffix"), [("a.mp4", "aac", ".mp4"), ("a.mov", "pcm_mulaw", ".mov")])
def test_clip_is_copied_from_a_keyframe_with_its_sound_in_sync(tmp_path, name, sound, suffix):
    source = write_crossing_video(tmp_path / name, 12, (5, 8), fps=25, g=50, sc_threshold=0, sound=(sound, 12))
    (event,) = unstill.scan(source, tmp_path / "out").events
    clip, source_packets = tmp_path / "out" / event.clip, read_packets(source)
    copied = read_packets(clip)
    assert clip.suffix == suffix
    assert copied == source_packets[50 : 50 + len(copied)]
    assert 9.7 <= (50 + len(copied)) / 25 <= 10.3
    assert b"".join(read_packets(clip, "audio")) in b"".join(read_packets(source, "audio"))
    assert_loud_in_odd_seconds(clip, 2, min_seconds=6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"sound": ("aac", 40)}),
        ("a.mkv", {"sound": ("aac", 40)}),
        ("a.ts", {"sound": ("aac", 40)}),
        ("a.mp4", {"x264-params": "open-gop=1"}),
        ("a.avi", {"codec": "mpeg4", "bf": 2, "b": "500k", "sound": ("libmp3lame", 40)}),
        ("a.h264", {"bf": 0}),
    ],
)
def test_overlapping_and_distant_ranges_hold_the_right_frames(tmp_path, name, options):
    source = encode_video(tmp_path / name, generate_indexed_frames(400), fps=10, g=20, **options)
    time_ranges = [(0, 2.5), (1.5, 7.2), (6.1, 9), (31, 33.3), (37, 45)]
    with unstill.Video(source) as video, FilePacketBuffer(video) as packet_buffer:
        for (start, end), (next_start, _) in zip(time_ranges, [*time_ranges[1:], (99, 0)], strict=True):
            clip = write_clip([packet_buffer.read_range(start, end, next_start)], tmp_path / "clip")
            times, numbers = decode_frame_numbers(clip.path)
            assert start - 2.01 <= clip.start <= start + 0.01
            assert numbers == list(range(round(10 * clip.start), numbers[-1] + 1))
            assert min(end, 40) <= (numbers[-1] + 1.01) / 10 <= end + 0.6
            assert np.allclose(times, np.arange(len(times)) / 10, atol=0.01)
            if "sound" in options:
                assert_loud_in_odd_seconds(clip.path, clip.start, min_seconds=0.5)


def test_clip_of_a_variable_rate_is_at_the_event(tmp_path):
    times = np.concatenate([np.arange(150) / 30, 5 + np.arange(80) / 10])
    source = write_crossing_video(tmp_path / "a.mp4", None, (8, 10), fps=30, times=times, sc_threshold=0)
    (event,) = unstill.scan(source, tmp_path / "out", before=0.5, after=0.5).events
    assert ranges_match(get_time_ranges(unstill.scan(tmp_path / "out" / event.clip).events), [(1, 3)])


def test_clip_keeps_the_rotation(tmp_path):
    source = write_crossing_video(tmp_path / "a.mp4", 5, (1, 3), prepare=lambda stream: stream.set_display_rotation(90))
    (event,) = unstill.scan(source, tmp_path / "out").events
    assert event.box[2] > event.box[3]
    with unstill.Video(tmp_path / "out" / event.clip) as clip:
        assert (clip.width, clip.height) == (96, 128)


def test_boxes_are_drawn_around_the_object_and_sound_stays(tmp_path):
    source = write_crossing_video(tmp_path / "a.mp4", 7, (1, 4), sound=("aac", 7))
    (event,) = unstill.scan(source, tmp_path / "out", boxes=True).events
    clip, (x, y, width, height) = tmp_path / "out" / event.clip, event.box
    boxed_frame, source_frame = (
        next(iter(unstill.Video(path, start=event.moment - 0.01))).rgb for path in (clip, source)
    )
    rows, columns = np.nonzero(np.abs(boxed_frame.astype(int) - source_frame).max(axis=2) > 50)
    assert np.allclose(
        [columns.min(), rows.min(), columns.max(), rows.max()], [x - 4, y - 4, x + width + 4, y + height + 4], atol=3
    )
    assert_loud_in_odd_seconds(clip, 0)


def test_clip_that_browsers_cannot_play_gets_a_preview(tmp_path):
    source = write_crossing_video(tmp_path / "a.avi", 5, (1, 3), codec="mpeg4", b="500k")
    (event,) = unstill.scan(source, tmp_path / "out").events
    with av.open(str(tmp_path / "out" / event.preview)) as preview:
        assert preview.streams.video[0].codec_context.name == "h264"
    assert read_packets(tmp_path / "out" / event.clip)[1:] == read_packets(source)[1:49]


def test_packets_that_cannot_be_copied_are_encoded(tmp_path):
    result = unstill.scan(write_crossing_video(tmp_path / "a.y4m", 5, (1, 3), codec="rawvideo"), tmp_path / "out")
    assert result.ok
    assert ranges_match(get_time_ranges(unstill.scan(tmp_path / "out" / result.events[0].clip).events), [(1, 3)])


def test_one_video_holds_every_clip(tmp_path):
    source = write_crossing_video(tmp_path / "a.mp4", 16, (2, 4), (12, 14))
    result = unstill.scan(source, tmp_path / "out", one_video=True)
    clips = [packet for event in result.events for packet in read_packets(tmp_path / "out" / event.clip)]
    assert len(result.events) == 2
    assert read_packets(tmp_path / "out" / result.joined_video) == clips


def test_clips_with_different_codecs_are_joined_with_audio_in_sync(tmp_path):
    silent = encode_video(tmp_path / "a.mp4", generate_indexed_frames(40), fps=10)
    with_audio = encode_video(tmp_path / "b.mov", generate_indexed_frames(100, 96, 192), sound=("pcm_mulaw", 4))
    joined = concatenate_clips([silent, with_audio], tmp_path / "both").path
    times, numbers = decode_frame_numbers(joined)
    assert numbers == [*range(40), *range(100)]
    assert times[40] == pytest.approx(4)
    assert find_loud_times(joined).min() == pytest.approx(5, abs=0.1)
    assert_loud_in_odd_seconds(joined, 0, min_seconds=2.5)


def test_directory_of_images_gives_events_and_clips(tmp_path):
    (tmp_path / "stills").mkdir()
    for frame in unstill.Video(write_crossing_video(tmp_path / "a.mp4", 5, (1, 3))):
        Image.fromarray(frame.rgb).save(tmp_path / "stills" / f"{frame.index}.bmp")
    (event,) = unstill.scan(tmp_path / "stills", tmp_path / "out", fps=10).events
    assert ranges_match(get_time_ranges([event]), [(1, 3)])
    assert len(read_packets(tmp_path / "out" / event.clip)) >= 45


def test_without_clips_there_are_thumbnails_alone(tmp_path):
    (event,) = unstill.scan(write_crossing_video(tmp_path / "a.mp4", 5, (1, 3)), tmp_path / "out", clips=False).events
    assert event.clip is None
    assert not list((tmp_path / "out").rglob("*.mp4"))
    x, y, width, height = event.box
    red, _, blue = Image.open(tmp_path / "out" / event.thumbnail).getpixel((x + width // 2, y + height // 2))
    assert red - blue > 100
