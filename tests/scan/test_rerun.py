"""A rerun into a scan directory keeps what it cannot recreate, and leaves nothing stale."""

import json
import shutil
from pathlib import Path

import pytest

import unstill
from tests.scan.scenes import get_time_ranges, ranges_match, write_crossing_video
from unstill.jobs.scan import batch

LEGACY_ROOT = "/tmp/unstill-fixture"
"""Where version 0.1.0 ran: ``scan card1 -o output``, then ``scan card2 - -o output --one-video``."""


@pytest.fixture(scope="module")
def first_scan(tmp_path_factory):
    directory = tmp_path_factory.mktemp("first")
    write_crossing_video(directory / "template" / "door.mp4", 12, (1, 3), (8, 10))
    result = unstill.scan(directory / "template" / "door.mp4", directory / "template" / "out")
    (directory / "template").rename(directory / "moved")
    return directory / "moved", result


@pytest.fixture
def clips(first_scan, tmp_path, monkeypatch):
    """Change to a moved copy of a scan of door.mp4 into out, and return the content of its two clips."""
    directory, result = first_scan
    shutil.copytree(directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    assert unstill.scan("door.mp4", "out").resumed == 1
    return read_clips(result.files)


def read_clips(files, directory="out"):
    return [Path(directory, event.clip).read_bytes() for file in files for event in file.events if event.clip]


def assert_report_lists_all_files(result):
    listed = {
        path
        for file in result.files + result.archived
        for event in file.events
        for path in (event.clip, event.thumbnail, file.picture, file.heat_map)
    } | {result.joined_video, *(file.picture for file in result.files)}
    on_disk = {path.relative_to("out").as_posix() for path in Path("out/events").rglob("*") if path.is_file()}
    assert on_disk == listed - {None}


def forbid_analysis(monkeypatch):
    monkeypatch.setattr(batch, "scan_chunk", None)


def test_clips_of_a_replaced_source_are_archived_with_their_events(clips):
    write_crossing_video(Path("door.mp4"), 7, (4, 6), seed=1)
    for _ in range(2):
        result = unstill.scan("door.mp4", "out")
        assert ranges_match(get_time_ranges(result.events), [(4, 6)])
        assert ranges_match(get_time_ranges(result.archived[0].events), [(1, 3), (8, 10)])
        assert read_clips(result.archived) == clips
        assert_report_lists_all_files(result)


@pytest.mark.parametrize("options", [{"min_length": 5}, {"end": 6}, {"after": 0}, {"clips": False, "merge": 9}])
def test_rerun_that_asks_for_less_keeps_the_clips_and_a_full_rerun_removes_duplicates(clips, options):
    result = unstill.scan("door.mp4", "out", **options)
    assert set(clips) <= set(read_clips(result.files + result.archived))
    result = unstill.scan("door.mp4", "out")
    assert (read_clips(result.files), result.archived) == (clips, [])
    assert_report_lists_all_files(result)


def test_rerun_without_clips_leaves_them_in_place(clips):
    result = unstill.scan("door.mp4", "out", clips=False)
    assert (result.resumed, read_clips(result.files)) == (1, clips)


def test_longer_clips_supersede_the_old_ones_without_new_analysis(clips, monkeypatch):
    forbid_analysis(monkeypatch)
    result = unstill.scan("door.mp4", "out", merge=9)
    assert (result.ok, len(result.events), result.archived) == (True, 1, [])
    assert_report_lists_all_files(result)


@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: data[:-100], lambda data: bytes(len(data))])
@pytest.mark.parametrize("name", ["door-0002.mp4", "door-0001.jpg", "scene.jpg"])
def test_damaged_output_is_rebuilt(clips, name, damage):
    expected = (path := Path("out/events/door", name)).read_bytes()
    path.write_bytes(damage(expected))
    result = unstill.scan("door.mp4", "out")
    assert (path.read_bytes(), result.archived) == (expected, [])
    assert_report_lists_all_files(result)


def test_damaged_state_is_recomputed(clips):
    expected = unstill.scan("door.mp4", "out").files
    for path in Path("out/.unstill").glob("*.jsonl"):
        path.write_bytes(path.read_bytes().replace(b"1", b"2"))
    result = unstill.scan("door.mp4", "out")
    assert (result.files, result.resumed, result.archived) == (expected, 0, [])


def test_another_input_with_the_same_name_gets_its_own_directory(clips):
    result = unstill.scan(write_crossing_video(Path("card/door.mp4"), 5, (1, 3), seed=1), "out")
    assert result.events[0].clip == "events/door~2/door~2-0001.mp4"
    assert read_clips(result.archived) == clips


def test_user_files_named_like_clips_are_not_replaced(clips):
    (path := Path("other/events/door/door-0001.mp4")).parent.mkdir(parents=True)
    path.write_text("user data")
    Path("other/events/all-events.mp4").write_text("user data")
    assert unstill.scan("door.mp4", "other").ok
    with pytest.raises(unstill.UsageError, match="all-events"):
        unstill.scan("door.mp4", "other", one_video=True)
    assert path.read_text() == Path("other/events/all-events.mp4").read_text() == "user data"


def test_joined_video_follows_the_clips(clips):
    joined = Path("out", unstill.scan("door.mp4", "out", one_video=True).joined_video)
    full_size = joined.stat().st_size
    assert unstill.scan("door.mp4", "out", end=6).joined_video == "events/all-events.mp4"
    assert joined.stat().st_size < 0.7 * full_size
    assert unstill.scan("door.mp4", "out", min_length=5).joined_video is None
    assert not joined.exists()


@pytest.mark.parametrize("output", [None, "other"])
def test_source_that_is_replaced_during_the_scan_is_reported(clips, output):
    replacement = write_crossing_video(Path("new.mp4"), 12, seed=1)

    def replace_source(done, _total):
        if done > 0.2 and replacement.exists():
            replacement.replace("door.mp4")

    (file,) = unstill.scan("door.mp4", output, progress=replace_source).files
    assert (file.status, file.problems) == ("damaged", ["The file changed during the scan. Scan it again."])
    assert [event.clip for event in file.events] == [None, None]
    assert unstill.scan("door.mp4", output).events == []


def test_paths_in_a_report_cannot_reach_outside_the_directory(clips):
    shutil.rmtree("out/.unstill")
    report = Path("out/events.json")
    report.write_text(report.read_text().replace("events/door/door-0001.mp4", "events/door/../../../door.mp4"))
    assert unstill.scan("door.mp4", "out").ok
    assert Path("door.mp4").exists()


@pytest.fixture
def legacy_report(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "saved" / "1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for path in Path("output/.unstill").glob("*-owner.json"):
        owner = json.loads(path.read_text())
        path.write_text(json.dumps(owner | {"result": str(tmp_path / Path(owner["result"]).relative_to(LEGACY_ROOT))}))
    return json.loads(Path("output/events.json").read_text())


def test_directory_of_version_1_keeps_its_names_events_and_clips(legacy_report):
    old_clips = {path.read_bytes() for path in Path("output/events").glob("*/*.mp4")}
    write_crossing_video(Path("card2/door.mp4"), 2)
    assert unstill.scan("card2", "output").files[0].picture == "events/door~2/scene.jpg"

    report = json.loads(Path("output/events.json").read_text())
    (live, _), (archived,) = report["files"], report["archived"]
    old_stored, old_live = legacy_report["files"]
    assert old_live["events"][0].items() <= live["events"][0].items()
    assert (old_live | {"events": live["events"]}).items() <= live.items()
    assert get_time_ranges(archived["events"]) == get_time_ranges(old_stored["events"]) == [(1.1, 2.9), (7.1, 8.9)]
    assert {path.read_bytes() for path in Path("output/events").glob("*/**/*.mp4")} == old_clips


def test_rescan_of_a_directory_of_version_1_finds_its_events_again(legacy_report):
    for card, name, expected in ("card2", "door~2", [(1, 3), (7, 9)]), ("card1", "door", [(1, 3)]):
        result = unstill.scan(card, "output")
        assert ranges_match(get_time_ranges(result.events), expected)
        assert result.events[0].clip == f"events/{name}/{name}-0001.mp4"
