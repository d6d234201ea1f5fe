from datetime import datetime
from pathlib import Path

import pytest

import unstill
from tests.scan.scenes import get_time_ranges, ranges_match, write_crossing_video
from unstill.jobs.scan.start_time import PathTimeParser


def write_recording(directory, names, *crossings, seconds=6):
    return [
        write_crossing_video(directory / name, seconds, *crossings, begin=n * seconds) for n, name in enumerate(names)
    ]


@pytest.mark.parametrize("join", [False, True])
def test_unrelated_files_raise_no_event(tmp_path, join):
    write_crossing_video(tmp_path / "a.mp4", 3)
    write_crossing_video(tmp_path / "b.mp4", 3, seed=1)
    write_crossing_video(tmp_path / "c.mp4", 3, seed=2, size=(120, 200), fps=30)
    result = unstill.scan(tmp_path, join=join)
    assert (result.ok, result.events, [file.frames for file in result.files]) == (True, [], [30, 30, 90])


def test_event_crosses_a_join_and_so_does_its_clip(tmp_path):
    write_recording(tmp_path / "in", ["9.mp4", "10.mp4", "11.mp4"], (4.5, 7.5), (14, 16))
    separate = unstill.scan(tmp_path / "in")
    assert [len(file.events) for file in separate.files] == [1, 1, 1]
    joined = unstill.scan(tmp_path / "in", tmp_path / "out", join=True)
    assert [len(file.events) for file in joined.files] == [1, 0, 1]
    assert ranges_match(get_time_ranges(joined.events), [(4.5, 7.5), (2, 4)])
    assert ranges_match(get_time_ranges(unstill.scan(tmp_path / "out" / joined.events[0].clip).events), [(1.5, 4.5)])
    assert unstill.scan(tmp_path / "in", tmp_path / "out", join=True).resumed == 3


@pytest.mark.parametrize(("second", "events"), [("ch1_20240502000002.mp4", 1), ("ch1_20240502010000.mp4", 2)])
def test_files_are_joined_only_if_their_times_follow(tmp_path, second, events):
    write_recording(tmp_path, ["ch1_20240501235956.mp4", second], (4.5, 7.5))
    result = unstill.scan(tmp_path, join=True)
    assert len(result.events) == events
    assert result.events[0].clock.replace(microsecond=0) == datetime(2024, 5, 2)


def test_time_comes_from_metadata_where_the_name_has_none(tmp_path):
    def set_creation_time(stream):
        stream.container.metadata["creation_time"] = "2023-11-05T06:30:00Z"

    (event,) = unstill.scan(write_crossing_video(tmp_path / "a.mp4", 5, (2, 4), prepare=set_creation_time)).events
    assert event.clock.isoformat().startswith("2023-11-05T06:30:02")


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        (None, "VID_20240501_213005.mp4", "2024-05-01 21:30:05"),
        (None, "NVR_ch2_main_20240501213005_20240501220000.dav", "2024-05-01 21:30:05"),
        (None, "2024-05-01 21.30.05.mov", "2024-05-01 21:30:05"),
        (None, "PXL_20240501_213005123.mp4", "2024-05-01 21:30:05"),
        (None, "2024/05/01/21-30-05.mp4", "2024-05-01 21:30:05"),
        (None, "export 20240501_213005/0007.mp4", None),
        (None, "2024-05-01 at 09.30.05 PM.mov", None),
        (None, "01-05-2024_213005.mp4", None),
        (None, "20241399_213005.mp4", None),
        ("%d-%m-%Y_%H%M%S", "cam 01-05-2024_213005.mp4", "2024-05-01 21:30:05"),
        ("%Y-%m-%d/%H/*/%M.%S", "2024-05-01/21/door/30.05.mp4", "2024-05-01 21:30:05"),
        ("%b %d %y %I.%M %p", "may 1 24 9.30 pm.mp4", "2024-05-01 21:30:00"),
        ("%s", "1714599005.ts", "2024-05-01 21:30:05+00:00"),
    ],
)
def test_time_is_parsed_from_the_path(pattern, path, expected):
    assert PathTimeParser(pattern).parse_path(Path(path)) == (expected and datetime.fromisoformat(expected))


@pytest.mark.parametrize("pattern", ["%H%M", "%Y%m%d%Q", "%Y%m%d%d", "%d.%m.%Y"])
def test_invalid_clock_pattern_is_refused(tmp_path, pattern):
    with pytest.raises(unstill.UsageError, match="clock pattern"):
        unstill.scan(write_crossing_video(tmp_path / "a.mp4", 1), clock=pattern)
