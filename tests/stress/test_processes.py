"""Kills, full disks, concurrent runs and long streams: no hang, and no partial output."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest

import unstill
from tests.commands import run_command, run_python
from tests.scan.scenes import get_time_ranges, ranges_match, write_crossing_video
from tests.scan.servers import run_process, serve_http_camera, wait_until

COMMAND = sys.executable, "-m", "unstill"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_crossing_video(tmp_path_factory.mktemp("footage") / "a.mp4", 8, (2, 4))


def read_directory(directory):
    visible = (
        path for path in directory.rglob("*") if path.is_file() and ".unstill" not in str(path.relative_to(directory))
    )
    return {path.relative_to(directory): path.read_bytes() for path in visible}


def test_a_second_scan_into_one_directory_is_refused_and_changes_nothing(clip, tmp_path):
    concurrent_runs = []
    result = unstill.scan(
        clip, tmp_path, on_event=lambda _: concurrent_runs.append(run_command("scan", clip, "-o", tmp_path))
    )
    assert [(run_result.status, "Another scan" in run_result.err) for run_result in concurrent_runs] == [(1, True)]
    assert (tmp_path / result.events[0].clip).is_file()
    assert unstill.scan(clip, tmp_path).resumed == 1


@pytest.mark.slow
def test_a_kill_during_a_save_leaves_a_whole_model(tmp_path):
    script = """
import sys, numpy, unstill
model = unstill.create("median")
model.apply(numpy.random.default_rng(0).integers(0, 256, (480, 640, 3), numpy.uint8))
while True:
    model.save(sys.argv[1])
    print(flush=True)
"""
    image = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    for delay in np.random.default_rng(1).random(6) / 10:
        with run_process(sys.executable, "-c", script, tmp_path / "model.npz", **PIPES) as process:
            process.stdout.readline()
            time.sleep(delay)
        assert (unstill.load(tmp_path / "model.npz").background() == image).all()
    assert list(tmp_path.glob(".unstill-*")), "No kill came in the middle of a save."


@pytest.mark.slow
def test_a_repeatedly_killed_scan_equals_an_uninterrupted_one(tmp_path):
    for n in range(16):
        write_crossing_video(tmp_path / "in" / f"{n}.mp4", 14, (2, 4), (9, 11), seed=n)
    expected = unstill.scan(tmp_path / "in", tmp_path / "whole")
    for kills, delay in enumerate(np.random.default_rng(0).random(6) / 10):
        with run_process(*COMMAND, "scan", tmp_path / "in", "-o", tmp_path / "out", **PIPES):
            wait_until(lambda kills=kills: len(list(tmp_path.glob("out/.unstill/*-chunk*"))) > 2 * kills)
            time.sleep(delay)
    result = unstill.scan(tmp_path / "in", tmp_path / "out")
    assert result.events == expected.events
    assert read_directory(tmp_path / "out" / "events") == read_directory(tmp_path / "whole" / "events")
    assert not list((tmp_path / "out").rglob(".unstill-*"))


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("arguments", [("scan", "out"), ("track", "out.csv"), ("key", "out.mov"), ("key", "out")])
def test_a_full_disk_is_named_and_leaves_no_part_of_a_file(clip, tmp_path, arguments):
    script = """
import resource, sys, unstill.cli
resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))
sys.exit(unstill.cli.main())
"""
    command = [sys.executable, "-B", "-c", script, arguments[0], clip, "-o", tmp_path / arguments[1]]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stderr.count("\n"), "Cannot write" in process.stderr) == (1, 1, True), (
        process.stderr
    )
    assert not read_directory(tmp_path)
    assert not list(tmp_path.rglob(".unstill-*"))


@pytest.mark.slow
def test_a_home_that_cannot_be_written_changes_nothing(clip, tmp_path):
    (home := tmp_path / "home").touch()  # no one can write under a file, not even root
    environment = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"], str(home)) | {"UNSTILL_CACHE": ""}
    arguments = ["track", clip, "--model", "median", "--plot", tmp_path / "paths.png", "--format", "json", "-q"]
    process = run_python("-m", "unstill", *arguments, **environment)
    assert (tmp_path / "paths.png").is_file()
    assert process.stdout == run_command(*arguments).out


@posix_only
@pytest.mark.slow
def test_interrupting_a_camera_keeps_its_masks(tmp_path):
    data, is_finished = write_crossing_video(tmp_path / "a.ts", 20, (2, 4)).read_bytes(), threading.Event()

    def send_stream(write):
        write(data)
        is_finished.wait(60)

    with (
        serve_http_camera(send_stream) as address,
        run_process(*COMMAND, "segment", f"http://{address}/a", "-o", tmp_path / "out", **PIPES) as process,
    ):
        wait_until(lambda: len(list(tmp_path.rglob("*.png"))) > 100)
        process.send_signal(signal.SIGINT)
        status = process.wait(30)
        is_finished.set()
    numbers = sorted(int(path.stem[3:]) for path in (tmp_path / "out").iterdir())
    assert (status, numbers[:100], numbers[-1]) == (0, list(range(1, 101)), len(numbers))


@pytest.mark.slow
def test_an_hour_of_live_stream_keeps_its_times_and_its_memory(tmp_path):
    data = write_crossing_video(tmp_path / "a.ts", 30, (2, 4), noise=3, crf=18).read_bytes()
    with run_process(*COMMAND, "scan", "-", "-o", tmp_path / "out", **PIPES) as process:
        sizes = []
        for n in range(120):
            process.stdin.write(data)
            process.stdin.flush()
            assert ranges_match(get_time_ranges([json.loads(process.stdout.readline())]), [(30 * n + 2, 30 * n + 4)])
            sizes.append(psutil.Process(process.pid).memory_info().rss)
        summary = json.loads(process.communicate()[0])
    assert (summary["events"], summary["frames"], summary["status"]) == (120, 36_000, "ok")
    assert sizes[-1] - sizes[19] < 10e6 < 100 * len(data) / 4  # far less than keeping the packets would take
