import json
import shutil
import signal
import subprocess
import sys
import threading
import time

import av
import msgspec
import pytest

import unstill
from tests.commands import run_command
from tests.encoding import find_loud_times, list_packet_ranges
from tests.scan.scenes import get_time_ranges, ranges_match, write_crossing_video
from tests.scan.servers import find_free_port, publish_rtsp, run_process, serve_http_camera, wait_until
from unstill.jobs.scan import stream_supervisor, stream_worker

SCAN = sys.executable, "-m", "unstill", "scan"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def create_file_session(path):
    return lambda write: write(path.read_bytes())


def read_all_outputs(directory):
    return b"".join(path.read_bytes() + bytes(path) for path in directory.rglob("*") if path.is_file())


def test_event_and_its_clip_are_reported_while_the_stream_runs(tmp_path):
    path = write_crossing_video(tmp_path / "a.ts", 20, (4, 6), sound=("aac", 20), sc_threshold=0)
    data, pause_offset, reported, was_reported_in_time = (
        path.read_bytes(),
        list_packet_ranges(path)[150][0],
        threading.Event(),
        [],
    )

    def send_stream(write):
        write(data[:pause_offset])
        was_reported_in_time.append(reported.wait(60))
        write(data[pause_offset:])

    with serve_http_camera(send_stream) as address:
        result = unstill.scan(f"http://{address}/a", tmp_path / "out", end=18, on_event=lambda _: reported.set())
    assert was_reported_in_time == [True]
    assert result.ok
    assert ranges_match(get_time_ranges(result.events), [(4, 6)])
    clip = tmp_path / "out" / result.events[0].clip
    assert ranges_match(get_time_ranges(unstill.scan(clip).events), [(2, 4)])
    assert find_loud_times(clip).min() == pytest.approx(1, abs=0.1)
    assert result.events[0].thumbnail in (tmp_path / "out" / "index.html").read_text()


def test_lost_stream_is_reconnected_and_reported_as_a_gap(tmp_path, monkeypatch):
    monkeypatch.setattr(stream_worker, "_MAX_RETRY_INTERVAL", 0.2)
    before, after = (
        write_crossing_video(tmp_path / "a.ts", 4),
        write_crossing_video(tmp_path / "b.ts", 12, (4, 6), seed=1),
    )
    with serve_http_camera(create_file_session(before), None, None, create_file_session(after)) as address:
        url = f"http://admin:hunter2@{address}/live"
        status, out, err = run_command("scan", url, "-o", tmp_path / "out", "--reconnect", 5, "--end", 15)
    gap, event, summary = map(json.loads, out.splitlines())
    ((gap_start, gap_end),) = gap["gaps"]
    assert (status, summary["gaps"], gap_start) == (0, gap["gaps"], pytest.approx(4, abs=0.1))
    assert gap_end > gap_start + 0.5
    assert ranges_match(get_time_ranges([event]), [(gap_end + 4, gap_end + 6)])
    assert b"hunter2" not in (out + err).encode() + read_all_outputs(tmp_path / "out")


def test_stream_that_stalls_without_closing_is_a_gap(tmp_path, monkeypatch):
    monkeypatch.setattr(stream_worker, "_STALL_SECONDS", 0.4)
    before, after, event_received = (
        write_crossing_video(tmp_path / "a.ts", 10, (1, 3)),
        write_crossing_video(tmp_path / "b.ts", 9, seed=1),
        threading.Event(),
    )

    def send_stream(write):
        write(before.read_bytes())
        event_received.wait(60)
        time.sleep(1.5)
        write(after.read_bytes())

    with serve_http_camera(send_stream) as address:
        (file,) = unstill.scan(f"http://{address}/a", end=17, on_event=lambda _: event_received.set()).files
    assert any(9 < start < 10.1 for start, _ in file.gaps)
    assert ranges_match(get_time_ranges(file.events), [(1, 3)], 1.5)


def test_stream_that_never_returns_is_not_reported_as_ok(tmp_path):
    with serve_http_camera(create_file_session(write_crossing_video(tmp_path / "a.ts", 3))) as address:
        (file,) = unstill.scan(f"http://{address}/a", reconnect=0).files
    assert (file.status, file.frames) == ("damaged", 30)
    assert "did not come back" in file.problems[0]


def test_only_camera_that_never_connects_fails_without_its_password(monkeypatch):
    monkeypatch.setattr(stream_supervisor, "STARTUP_TIMEOUT", 0)
    with serve_http_camera() as address:
        status, out, err = run_command("scan", f"http://admin:hunter2@{address}/a")
    assert (status, json.loads(out)["status"]) == (1, "failed")
    assert "hunter2" not in out + err


def test_camera_that_answers_503_is_reported_at_once_and_retried(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(stream_worker, "_MAX_RETRY_INTERVAL", 0.05)
    monkeypatch.setattr(stream_supervisor, "STARTUP_TIMEOUT", 0)
    path, warnings = write_crossing_video(tmp_path / "a.ts", 12, (1, 3)), []
    stop = unstill.StopToken()

    def send_and_stay_open(write):
        write(path.read_bytes())
        stop.wait(60)

    def recover(write):
        warnings.extend(record.message for record in caplog.records if record.levelname == "WARNING")
        send_and_stay_open(write)

    def stop_after_second_event(event):
        events.append(event)
        if len(events) == 2:
            stop.stop()

    events = []
    with serve_http_camera(send_and_stay_open) as healthy, serve_http_camera(None, None, None, recover) as busy:
        urls = [f"http://{healthy}/a", f"http://{busy}/a"]
        result = unstill.scan(urls, stop=stop, on_event=stop_after_second_event)
    assert len(warnings) == 1 and busy in warnings[0] and "Retrying" in warnings[0]
    assert [(file.status, len(file.events)) for file in result.files] == [("ok", 1), ("ok", 1)]


def test_exception_in_one_stream_does_not_stop_another(tmp_path, monkeypatch):
    small, large = (
        write_crossing_video(tmp_path / "a.ts", 8, (1, 3)),
        write_crossing_video(tmp_path / "b.ts", 8, size=(120, 200)),
    )
    update = unstill.MotionDetector.update
    monkeypatch.setattr(
        unstill.MotionDetector, "update", lambda self, frame, time: update(self, frame, time / (frame.width != 200))
    )
    with (
        serve_http_camera(create_file_session(large)) as first,
        serve_http_camera(create_file_session(small)) as second,
    ):
        failed, healthy = unstill.scan([f"http://{first}/a", f"http://{second}/a"], end=7).files
    assert failed.status == "failed" and "ZeroDivisionError" in failed.problems[0]
    assert (healthy.status, len(healthy.events)) == ("ok", 1)


@pytest.mark.parametrize("lost_pattern", [None, "events.*", ".unstill/*"])
def test_restart_keeps_the_earlier_events(tmp_path, lost_pattern):
    output, results = tmp_path / "out", []
    for crossing in (1, 3), (2, 5):
        with serve_http_camera(create_file_session(write_crossing_video(tmp_path / "a.ts", 9, crossing))) as address:
            results.append(unstill.scan(f"http://{address}/a", output, end=8))
        if lost_pattern and len(results) == 1:
            for path in output.glob(lost_pattern):
                path.unlink()
    report = msgspec.json.decode((output / "events.json").read_bytes(), type=unstill.ScanResult)
    assert report.files == results[0].files + results[1].files
    assert ranges_match(get_time_ranges(report.events), [(1, 3), (2, 5)])
    assert len({(output / event.clip).read_bytes() for event in report.events}) == 2
    assert all(event.clip in (output / "events.csv").read_text() for event in report.events)


def test_several_streams_are_scanned_concurrently(tmp_path):
    one, two = write_crossing_video(tmp_path / "a.ts", 8, (1, 3)), write_crossing_video(tmp_path / "b.ts", 8, (3, 5))
    with serve_http_camera(create_file_session(one)) as first, serve_http_camera(create_file_session(two)) as second:
        result = unstill.scan([f"http://{first}/a", f"http://{second}/a"], tmp_path / "out", end=7)
    assert ranges_match(get_time_ranges(result.events), [(1, 3), (3, 5)])
    assert len({event.clip for event in result.events}) == 2


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="It sends a signal.")
def test_rtsp_outage_is_a_gap_and_scanning_resumes(tmp_path):
    if not shutil.which("mediamtx"):
        pytest.skip("MediaMTX is not on PATH. It is on conda-forge.")
    port, output = find_free_port(), tmp_path / "out"
    (tmp_path / "server.yml").write_text(
        f"rtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\nrtmp: no\nhls: no\nwebrtc: no\nsrt: no\n"
        "authInternalUsers: [{user: admin, pass: hunter2, permissions: [{action: publish}, {action: read}]}]\n"
        f"logDestinations: [file]\nlogFile: {tmp_path / 'server.log'}\npaths: {{door: {{}}}}\n"
    )
    url, log = f"rtsp://admin:hunter2@127.0.0.1:{port}/door", tmp_path / "server.log"
    quiet = write_crossing_video(tmp_path / "a.mov", 7, bf=0, sound=("pcm_mulaw", 7))
    visit = write_crossing_video(tmp_path / "b.mov", 12, (5, 7), bf=0, sound=("pcm_mulaw", 12), seed=1)
    unstill.scan(visit)  # so that nothing is compiled while the camera runs

    def publish_with_outage():
        publish_rtsp(quiet, url)
        time.sleep(5)
        publish_rtsp(visit, url)

    with run_process("mediamtx", tmp_path / "server.yml"):
        wait_until(lambda: log.exists() and "listener opened" in log.read_text())
        (sender := threading.Thread(target=publish_with_outage)).start()
        wait_until(lambda: "is publishing" in log.read_text())
        with run_process(*SCAN, url, "-o", output, **PIPES) as process:
            gap, event = (json.loads(process.stdout.readline()) for _ in range(2))
            process.send_signal(signal.SIGINT)
            out, err = process.communicate()
        sender.join()
    ((gap_start, gap_end),) = gap["gaps"]
    assert 4.5 < gap_end - gap_start < 9
    assert event["start"] > gap_end + 1
    assert event["length"] == pytest.approx(2, abs=0.4)
    assert (process.returncode, json.loads(out)["events"]) == (0, 1)
    with av.open(str(output / event["clip"])) as clip:
        assert [stream.codec_context.name for stream in clip.streams] == ["h264", "pcm_mulaw"]
    assert b"hunter2" not in out + err + read_all_outputs(output)
