"""The wall-clock range and the EDL."""

from datetime import datetime
from pathlib import Path

import pytest

import unstill
from tests.commands import run_command
from tests.scan.scenes import get_time_ranges, ranges_match, write_crossing_video
from unstill.jobs.scan.clock_range import ClockRange
from unstill.report.scan_edl import write_edl


@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [
        ("2024-05-01", "2024-05-01", True),
        ("2024-05-02", None, True),
        ("2024-05-02T00:00:11", None, False),
        (None, "2024-05-01 23:59", False),
        (None, "2024-04-30", False),
        ("22:00", "6:00", True),
        ("06:00", "22:00", False),
        ("00:00", "00:01", True),
        ("23:00", None, True),
        ("12:00", "24:00", True),
        (datetime(2024, 5, 1, 23), "2024-05-03", True),
    ],
)
def test_clock_range_overlaps_an_event_that_crosses_midnight(since, until, expected):
    assert ClockRange.parse(since, until).overlaps_interval(datetime(2024, 5, 1, 23, 59, 50), 20) is expected


@pytest.mark.parametrize(
    ("since", "until"),
    [("01/02/2024", None), ("22", None), ("25:00", None), ("2024-05-02", "2024-04-30"), ("2024-05-01", "06:00")],
)
def test_invalid_clock_range_is_refused(since, until):
    with pytest.raises(unstill.UsageError, match="since"):
        ClockRange.parse(since, until)


def test_clock_range_filters_events_skips_files_and_keeps_those_without_a_time(tmp_path, caplog):
    source = write_crossing_video(tmp_path / "20240501_215955.mp4", 10, (1, 3), (7, 9))
    for name in "20240501_120000.mp4", "unknown.mp4":
        source.copy(tmp_path / name)
    result = unstill.scan(tmp_path, since="22:00", until="06:00")
    assert result.out_of_range == [str(tmp_path / "20240501_120000.mp4")]
    night, unknown = result.files
    assert ranges_match(get_time_ranges(night.events), [(7, 9)]) and ranges_match(night.filtered, [(1, 3)])
    assert len(unknown.events) == 2 and "unknown.mp4 has no wall-clock time" in caplog.text


def test_edl_has_merged_padded_edits_and_splits_one_at_a_join(tmp_path, monkeypatch):
    def create_file(path, *ranges):
        fields = {"score": 1, "box": (0, 0, 1, 1), "extent": (0, 0, 1, 1), "moment": 0}
        events = [unstill.Event(start=start, end=end, **fields) for start, end in ranges]
        return unstill.FileResult(path=path, duration=70, fps=25, events=events)

    monkeypatch.chdir(tmp_path)
    files = [create_file("a.mp4", (0.5, 2), (4, 5.2), (62, 73)), create_file("b\n.mp4"), create_file("c.mp4")]
    write_edl("events.edl", unstill.ScanResult(files=files), before=1, after=2)
    assert [line for line in Path("events.edl").read_text().splitlines() if line and "SOURCE" not in line] == [
        "TITLE: unstill events",
        "FCM: NON-DROP FRAME",
        "001  AX       B     C        00:00:00:00 00:00:07:05 01:00:00:00 01:00:07:05",
        "* FROM CLIP NAME: a.mp4",
        "002  AX       B     C        00:01:01:00 00:01:10:00 01:00:07:05 01:00:16:05",
        "* FROM CLIP NAME: a.mp4",
        "003  AX       B     C        00:00:00:00 00:00:05:00 01:00:16:05 01:00:21:05",
        r"* FROM CLIP NAME: b\n.mp4",
    ]


def test_edl_option_writes_a_file_or_stdout(tmp_path):
    source, path = write_crossing_video(tmp_path / "a.mp4", 4, (1, 3)), tmp_path / "a.edl"
    assert [run_command("scan", source, "--edl", path).status for _ in range(2)] == [0, 0]
    assert run_command("scan", source, "--edl", "-").out == path.read_text()
    assert "00:00:00:00 00:00:04:00" in path.read_text()


@pytest.mark.parametrize("value", ["22:00:00", '"22:00"', "2024-05-01T22:00:00", "2024-05-02"])
def test_settings_file_accepts_toml_dates_and_times(tmp_path, value):
    (tmp_path / "settings.toml").write_text(f"[scan]\nsince = {value}\n")
    source = write_crossing_video(tmp_path / "20240501_120000.mp4", 1)
    status, _, err = run_command("scan", source, "--config", tmp_path / "settings.toml")
    assert (status, "1 file outside" in err) == (0, True)
