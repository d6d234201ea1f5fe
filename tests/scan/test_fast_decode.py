"""The decoding shortcuts of `scan` lose no event and still report damage."""

import pytest

import unstill
from tests.encoding import corrupt_bytes, decode_frame_index, encode_video, generate_indexed_frames, list_packet_ranges
from tests.events.cases import CASES
from tests.scan.scenes import get_time_ranges, ranges_match, write_crossing_video
from unstill.video import decoder

CROSSINGS = [(3.2, 4.4), (8, 10)]


@pytest.fixture(autouse=True)
def decode_small_frames_fast(monkeypatch):
    monkeypatch.setattr(decoder, "_MIN_FAST_DECODE_PIXELS", 0)


@pytest.mark.parametrize("options", [{"bf": 0}, {"bf": 3, "b_strategy": 0}, {"x264-params": "open-gop=1"}])
def test_fast_decoding_yields_one_correct_frame_in_each_slot_from_any_start(tmp_path, options):
    path = encode_video(tmp_path / "a.mp4", generate_indexed_frames(100), g=30, **options)
    video = unstill.Video(path, max_rate=5, fast_decode=True)
    frames = list(video)
    assert [decode_frame_index(frame.rgb) for frame in frames] == [frame.index for frame in frames]
    assert [frame.time for frame in frames] == pytest.approx([frame.index / 25 for frame in frames])
    assert [frame.index // 5 for frame in frames] == list(range(20))
    assert (video.status, video.frames_read, video.gaps) == ("ok", 100, [])
    later_indices = [frame.index for frame in unstill.Video(path, max_rate=5, fast_decode=True, start=2.05)]
    assert later_indices == [frame.index for frame in frames if frame.time >= 2.05]


def test_fast_decoding_selects_the_same_frames_as_full_decoding(tmp_path):
    path = encode_video(tmp_path / "a.mp4", generate_indexed_frames(61), g=250, bf=3, b_strategy=0, sc_threshold=0)
    fast, full = (
        [frame.index for frame in unstill.Video(path, max_rate=10, fast_decode=flag)] for flag in (True, False)
    )
    assert fast == full


def test_the_fast_option_halves_the_analysed_rate(tmp_path):
    (result,) = unstill.scan(write_crossing_video(tmp_path / "a.mp4", 12, *CROSSINGS), fast=True).files
    assert ranges_match(get_time_ranges(result.events), CROSSINGS)
    assert (result.frames, result.analysed_frames <= 60) == (120, True)


def test_damage_and_truncation_are_reported(tmp_path):
    damaged, truncated = (write_crossing_video(tmp_path / name, 8, sc_threshold=0) for name in ("a.mp4", "b.mkv"))
    corrupt_bytes(damaged, *list_packet_ranges(damaged)[50])
    truncated.write_bytes(truncated.read_bytes()[: list_packet_ranges(truncated)[60][0]])
    assert [unstill.scan(path).files[0].status for path in (damaged, truncated)] == ["damaged"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["meteor", "16x16 in 1080p", "burned-in clock", "rain"])
def test_cases_give_the_expected_events_without_deblocking(tmp_path, name):
    case = CASES[name]
    path = case.encode(tmp_path / "a.mp4", **{"x264-params": "deblock=1"})
    assert ranges_match(get_time_ranges(unstill.scan(path, **case.settings).events), case.expected)
