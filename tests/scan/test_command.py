import csv
import io
import json
import shutil

import pytest

from tests.commands import run_command
from tests.scan.scenes import get_time_ranges, ranges_match, write_crossing_video

CROSSINGS = [(1, 3), (7, 9)]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reports")
    write_crossing_video(directory / "two.mp4", 10, *CROSSINGS)
    write_crossing_video(directory / "still.mp4", 2)
    return directory


def scan_events(*arguments):
    status, out, err = run_command("scan", *arguments, "--format", "json")
    assert status == 0, err
    return [event for file in json.loads(out)["files"] for event in file["events"]]


def test_json_csv_and_json_lines_agree(directory, tmp_path):
    outputs = {
        output_format: run_command("scan", directory, "--format", output_format, "-o", tmp_path).out
        for output_format in ("json", "csv", "jsonl")
    }
    still, two = json.loads(outputs["json"])["files"]
    assert (still["status"], still["events"], still["frames"], still["duration"], still["gaps"]) == (
        "ok",
        [],
        20,
        2,
        [],
    )
    assert ranges_match(get_time_ranges(two["events"]), CROSSINGS)

    rows, lines = (
        list(csv.DictReader(io.StringIO(outputs["csv"]))),
        list(map(json.loads, outputs["jsonl"].splitlines())),
    )
    assert [row["type"] for row in rows] == [line["type"] for line in lines] == ["file", "event", "event", "file"]
    for event, row, line in zip(two["events"], rows[1:3], lines[1:3], strict=True):
        assert event.items() <= line.items()
        assert (row["path"], row["clip"]) == (two["path"], event["clip"])
        numbers = [float(row[name]) for name in ("start", "end", "score", "x", "y", "width", "height")]
        assert numbers == [event["start"], event["end"], event["score"], *event["box"]]
    assert (tmp_path / "events.csv").read_text() == outputs["csv"]
    assert json.loads((tmp_path / "events.json").read_text())["files"] == [still, two]


def test_table_has_a_row_for_a_quiet_file_and_notes_stay_off_stdout(directory):
    status, out, err = run_command("scan", directory)
    assert status == 0
    assert any(line.split()[:3] == [str(directory / "still.mp4"), "ok", "0"] for line in out.splitlines())
    assert "2 events in 2 files" in err
    assert run_command("--quiet", "scan", directory) == (0, out, "")


def test_dvr_scan_flags_are_accepted(directory, tmp_path):
    (tmp_path / "left.txt").write_text("0 0 60 0 60 95 0 95\n")
    flags = "-i", directory / "two.mp4", "-l", "0.3s", "-st", "00:00:05", "-dt", "4.5s", "-tb", 1, "-tp", 1, "-so"
    (by_file,) = scan_events(*flags, "-R", tmp_path / "left.txt")
    (by_flag,) = scan_events(*flags, "-a", 0, 0, 60, 0, 60, 95, 0, 95, "-a", 0, 90, 9, 90, 9, 95)
    assert (by_file["zones"], by_flag["zones"]) == (["left"], ["zone 1"])
    assert ranges_match(get_time_ranges([by_file, by_flag]), [(7, 8), (7, 8)])


def test_settings_file_gives_zones_and_flags_override_it(directory, tmp_path):
    (settings := tmp_path / "a.toml").write_text(
        '[scan]\nmerge = "10s"\n[[scan.zones]]\nname = "left"\npolygon = [[0, 0], [60, 96]]\nmin_area = 50\n'
    )
    assert [event["zones"] for event in scan_events(directory, "--config", settings)] == [["left"]]
    assert len(scan_events(directory, "--config", settings, "--merge", 1)) == 2


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [("[scan]\nmin_lenght = 1", "min-lenght"), ("[[zones]]\npolygon = [[0, 0], [9, 9]]\ncolour = 1", "colour")],
)
def test_unknown_key_is_refused_by_name(directory, tmp_path, text, expected_text):
    (tmp_path / "a.toml").write_text(text)
    status, _, err = run_command("scan", directory, "--config", tmp_path / "a.toml")
    assert status == 2
    assert expected_text in err


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["--zone", "gate=100,10 400,80"], "gate"),
        (["--start", 5, "--end", 2], "end"),
        (["--boxes"], "output directory"),
        (["--join", "--start", 1], "joined"),
        (["--model", "nonesuch"], "nonesuch"),
        (["--fps", 0], "fps"),
        (["-o", "events.mp4"], "--one-video"),
    ],
)
def test_invalid_option_is_refused_before_any_result(directory, arguments, expected_text):
    status, out, err = run_command("scan", directory, *arguments, "--format", "jsonl")
    assert (status, out) == (2, "")
    assert expected_text in err


def test_zone_that_fits_only_some_files_fails_the_others(directory, tmp_path):
    larger = write_crossing_video(tmp_path / "large.mp4", 1, size=(120, 200))
    status, out, _ = run_command(
        "scan", directory / "still.mp4", larger, "--zone", "gate=100,10 190,80", "--format", "json"
    )
    small, large = json.loads(out)["files"]
    assert (status, small["status"], large["status"]) == (1, "failed", "ok")
    assert "gate" in small["problems"][0]


def test_names_stay_text_in_the_csv(directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(directory / "two.mp4", "=SUM(1,2).mp4")
    out = run_command("scan", "=SUM(1,2).mp4", "--zone", '=1+"2"=0,0 128,96', "--format", "csv").out
    row = next(csv.DictReader(io.StringIO(out)))
    assert (row["path"], row["zones"]) == ("'=SUM(1,2).mp4", '\'=1+"2"')
