import inspect
import json
import os
import shutil
import subprocess
import sys
import time

import psutil
import pytest

import unstill
from tests.commands import run_command
from tests.encoding import corrupt_bytes, list_packet_ranges
from tests.scan.scenes import get_time_ranges, ranges_match, write_crossing_video
from unstill.jobs.scan import batch, plan
from unstill.jobs.scan.executors import IsolatedProcessPool
from unstill.jobs.scan.inputs import Inputs, get_relative_paths


@pytest.fixture(scope="module")
def crossing_video(tmp_path_factory):
    return write_crossing_video(tmp_path_factory.mktemp("one") / "walk.mp4", 6, (2, 4))


def copy_video(source, directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, directory / name)
    return directory


def test_unreadable_files_are_reported_and_the_others_scanned(tmp_path, crossing_video):
    copy_video(crossing_video, tmp_path, "1.mp4", "4.mp4")
    (tmp_path / "2.mp4").touch()
    (tmp_path / "3.mp4").write_text("These are notes, not a video.\n" * 40)
    status, out, err = run_command("scan", tmp_path, tmp_path / "5.mp4", "--format", "json")
    files = json.loads(out)["files"]
    assert status == 1
    assert [file["status"] for file in files] == ["ok", "failed", "failed", "ok", "failed"]
    assert [len(file["events"]) for file in files] == [1, 0, 0, 1, 0]
    assert all(name in err for name in ("2.mp4", "3.mp4", "5.mp4"))


def test_damaged_file_is_scanned_past_the_damage(tmp_path):
    path = write_crossing_video(tmp_path / "a.mp4", 8, (6, 7.6), fps=25, g=25)
    packet_ranges = list_packet_ranges(path)
    corrupt_bytes(path, packet_ranges[60][0], packet_ranges[64][0] - packet_ranges[60][0])
    status, out, err = run_command("scan", path, "--format", "json")
    (file,) = json.loads(out)["files"]
    assert (status, file["status"]) == (1, "damaged")
    assert "damaged" in err
    assert ranges_match(get_time_ranges(file["events"]), [(6, 7.6)])


@pytest.mark.parametrize("chunk_seconds", [150, 5])
def test_missing_end_of_a_truncated_file_is_a_gap(tmp_path, monkeypatch, chunk_seconds):
    monkeypatch.setattr(plan, "MAX_CHUNK_SECONDS", chunk_seconds)
    path = write_crossing_video(tmp_path / "a.mkv", 20, (2, 4))
    path.write_bytes(path.read_bytes()[: list_packet_ranges(path)[70][0]])
    (file,) = unstill.scan(path).files
    assert (file.status, len(file.problems), file.duration) == ("damaged", 1, 20)
    assert ranges_match(file.gaps, [(7, 20)])
    assert ranges_match(get_time_ranges(file.events), [(2, 4)])


def test_timestamp_gap_is_not_damage(tmp_path):
    times = [n / 10 for n in (*range(30), *range(100, 160))]
    (file,) = unstill.scan(write_crossing_video(tmp_path / "a.mp4", None, (12, 14), times=times)).files
    assert (file.status, file.frames) == ("ok", 90)
    assert ranges_match(file.gaps, [(3, 10)])
    assert ranges_match(get_time_ranges(file.events), [(12, 14)])


def test_start_past_the_end_is_not_reported_as_ok(crossing_video):
    assert unstill.scan(crossing_video, start=60).files[0].status == "failed"


def test_start_and_end_keep_the_times_of_the_file(crossing_video):
    (file,) = unstill.scan(crossing_video, start=1, end=3).files
    assert (file.frames, file.duration, file.scanned) == (20, 6, (1, 3))
    assert ranges_match(get_time_ranges(file.events), [(2, 3)])


def test_outputs_mirror_the_paths_and_other_files_are_counted(tmp_path, crossing_video):
    directory = copy_video(
        crossing_video, tmp_path / "in", "door/day 1/a.mp4", "yard/day 1/a.mp4", "yard/day 1/A.MOV", "._a.mp4"
    )
    (directory / "notes.txt").write_text("x")
    result = unstill.scan(directory, directory)
    assert sorted(event.clip.casefold() for event in result.events) == [
        "events/door/day 1/a/a-0001.mp4",
        "events/yard/day 1/a/a-0001.mp4",
        "events/yard/day 1/a~2/a~2-0001.mp4",
    ]
    assert len(result.skipped) == 2
    assert unstill.scan(directory, directory).files == result.files  # its own clips are not inputs


def test_globs_are_expanded_and_a_file_is_scanned_once(tmp_path, crossing_video):
    copy_video(crossing_video, tmp_path, "a10.mp4", "a2.mp4", "b[1].mp4")
    result = unstill.scan([str(tmp_path / "a*.mp4"), tmp_path / "a2.mp4", tmp_path / "b[1].mp4"])
    assert [os.path.basename(file.path) for file in result.files] == ["a2.mp4", "a10.mp4", "b[1].mp4"]  # noqa: PTH119


def test_directory_without_videos_is_not_reported_as_ok(tmp_path):
    assert run_command("scan", tmp_path).status == 1


def test_input_among_the_clips_is_refused(tmp_path, crossing_video):
    copy_video(crossing_video, tmp_path, "events/a/a-0001.mp4", "a.mp4")
    assert run_command("scan", tmp_path, "-o", tmp_path).status == 2


def test_timestamp_jump_of_a_year_adds_no_chunks(tmp_path):
    year = 365 * 86400
    times = [index / 10 + year * (index >= 40) for index in range(80)]
    (file,) = unstill.scan(
        write_crossing_video(tmp_path / "a.mkv", None, (1, 3), times=times, bf=0), tmp_path / "out"
    ).files
    assert (file.frames, len(file.events), len(list(tmp_path.glob("out/.unstill/*-chunk*")))) == (80, 1, 1)
    assert ranges_match(file.gaps, [(4, year + 4)])


@pytest.mark.skipif(sys.platform == "win32", reason="needs a FIFO and symlinks")
def test_directory_search_skips_fifos_and_symlink_cycles(tmp_path, crossing_video):
    copy_video(crossing_video, tmp_path, "a/a.mp4")
    os.mkfifo(tmp_path / "pipe.mp4")
    (tmp_path / "a" / "cycle").symlink_to(tmp_path)
    result = unstill.scan(tmp_path)
    assert (result.ok, len(result.files), result.skipped) == (True, 1, [str(tmp_path / "pipe.mp4")])


@pytest.mark.skipif(sys.platform != "linux", reason="needs long paths")
def test_directory_depth_is_not_limited_by_recursion(tmp_path, crossing_video):
    directory = copy_video(crossing_video, tmp_path / "in", "a.mp4")
    for _ in range(300):
        (directory := directory / "d").mkdir()
    shutil.copy(crossing_video, directory)
    recursion_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 250)
    try:
        inputs = Inputs.find([tmp_path / "in"])
    finally:
        sys.setrecursionlimit(recursion_limit)
    assert [len(path.parts) for path in get_relative_paths(inputs.stored)] == [1, 13]


def test_stop_token_marks_the_remaining_files_as_not_scanned(tmp_path, crossing_video):
    stop = unstill.StopToken()
    result = unstill.scan(
        copy_video(crossing_video, tmp_path, "a.mp4", "b.mp4"), stop=stop, on_file=lambda _: stop.stop()
    )
    assert [(file.status, file.occupancy) for file in result.files] == [("ok", "occupied"), ("failed", "uncertain")]


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
def test_chunks_give_the_events_of_one_pass(tmp_path, monkeypatch, name):
    crossings = (2, 4), (8.5, 11.5), (19.7, 22), (28, 30.1)
    path = write_crossing_video(tmp_path / name, 40, *crossings, fps=25, g=60)
    (unsplit,) = unstill.scan(path).files
    monkeypatch.setattr(plan, "MAX_CHUNK_SECONDS", 10)
    (split,) = unstill.scan(path).files
    assert ranges_match(get_time_ranges(unsplit.events), crossings)
    assert ranges_match(get_time_ranges(split.events), get_time_ranges(unsplit.events), 0.1)
    assert (split.status, split.frames, split.gaps, split.duration) == ("ok", 1000, [], 40)


@pytest.mark.slow
def test_results_do_not_depend_on_the_cores(tmp_path, monkeypatch, crossing_video):
    monkeypatch.setattr(plan, "MAX_CHUNK_SECONDS", 10)
    monkeypatch.setattr(batch, "_MIN_POOL_PIXELS", 0)
    directory = copy_video(crossing_video, tmp_path / "in", "b.mp4")
    write_crossing_video(directory / "a.mp4", 40, (8.5, 11.5), (28, 31))
    results = []
    for threads in (1, 3):
        unstill.set_threads(threads)
        results.append(unstill.scan(directory, tmp_path / str(threads)))
    assert results[0] == results[1]
    assert len(results[0].events) == 3


@pytest.mark.slow
def test_worker_that_crashes_fails_one_task():
    with IsolatedProcessPool(2, 1) as pool:
        crash, *others = [pool.submit(os._exit, 9), *(pool.submit(pow, 2, n) for n in range(4))]
        assert [future.result() for future in others] == [1, 2, 4, 8]
        assert isinstance(crash.exception(), unstill.InputError)


@pytest.mark.slow
def test_rerun_after_a_kill_resumes_and_no_worker_is_left(tmp_path):
    source = write_crossing_video(tmp_path / "a.mp4", 12, (2, 4), size=(480, 640), fps=25)
    directory, out = copy_video(source, tmp_path / "in", *(f"{n}.mp4" for n in range(20))), tmp_path / "out"
    command = [sys.executable, "-m", "unstill", "--threads", "2", "scan", directory, "-o", out, "--format", "jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while len(list(out.glob(".unstill/*-chunk*"))) < 3 and process.poll() is None:
            time.sleep(0.02)
        workers = psutil.Process(process.pid).children()
        process.kill()
    assert len(workers) >= 2
    cached_chunks = {path: path.stat().st_mtime_ns for path in out.glob(".unstill/*-chunk*")}
    assert len(cached_chunks) < 20
    result = unstill.scan(directory, out)
    assert all(path.stat().st_mtime_ns == modification_time for path, modification_time in cached_chunks.items())
    assert [(out / event.clip).exists() for event in result.events] == [True] * 20
    assert not list(out.rglob(".unstill-*"))
    assert not any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers)
