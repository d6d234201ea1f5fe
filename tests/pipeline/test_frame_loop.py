import logging
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import unstill
from tests.encoding import encode_video, generate_indexed_frames
from tests.scan.servers import serve_http_camera
from unstill.pipeline import frame_loop
from unstill.pipeline.frame_loop import FrameLoop

JOBS = {"segment": "masks", "track": "tracks.csv", "key": "cutout.mkv"}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("frame_loop")
    for name in ("video.mkv", "video.ts"):
        encode_video(directory / name, generate_indexed_frames(200), g=10)
    return directory


@pytest.fixture(scope="module")
def file_server_url(directory):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def interrupt_at_one_second(seconds, _total):
    if seconds >= 1:
        raise KeyboardInterrupt


def run_job(name, source, output_directory, **options):
    return getattr(unstill, name)(source, output_directory / JOBS[name], model="mog2", **options)


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize("filename", ["video.mkv", "video.ts"])
def test_ctrl_c_on_an_http_file_propagates_and_writes_nothing(file_server_url, tmp_path, name, filename):
    with pytest.raises(KeyboardInterrupt):
        run_job(name, f"{file_server_url}/{filename}", tmp_path, progress=interrupt_at_one_second)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", JOBS)
def test_ctrl_c_on_a_camera_keeps_the_output(directory, tmp_path, name):
    with serve_http_camera(lambda write: write((directory / "video.ts").read_bytes())) as address:
        result = run_job(name, f"http://{address}/camera", tmp_path, progress=interrupt_at_one_second)
    assert (result.status, (tmp_path / JOBS[name]).exists()) == ("ok", True)


@pytest.mark.parametrize("name", JOBS)
def test_stop_token_ends_a_file_with_status_stopped(directory, tmp_path, name):
    stop = unstill.StopToken()
    result = run_job(name, directory / "video.mkv", tmp_path, stop=stop, progress=lambda *_: stop.stop())
    assert (result.status, result.frames, (tmp_path / JOBS[name]).exists()) == ("stopped", 1, True)


def test_stop_token_calls_only_the_registered_callbacks_once():
    stop, calls = unstill.StopToken(), []
    callbacks = [partial(calls.append, name) for name in ("registered", "removed", "late")]
    stop.add_callback(callbacks[0])
    stop.add_callback(callbacks[1])
    stop.remove_callback(callbacks[1])
    assert not stop.wait(0)
    stop.stop()
    stop.stop()
    stop.add_callback(callbacks[2])
    assert (calls, stop.wait()) == (["registered", "late"], True)


@pytest.mark.parametrize(("seconds_per_frame", "expected_count"), [(0.03, 200), (0.16, 56)])
def test_frames_are_dropped_only_under_overload(directory, monkeypatch, caplog, seconds_per_frame, expected_count):
    times = []
    monkeypatch.setattr(frame_loop, "monotonic", lambda: len(times) * seconds_per_frame)
    with unstill.Video(directory / "video.mkv") as video, FrameLoop(video, max_lag=1) as loop:
        for frame in loop:
            times.append(frame.time)  # advances the clock
    assert len(times) == pytest.approx(expected_count, abs=1)
    assert loop.dropped_frame_count == 200 - len(times)
    assert sum(record.levelno == logging.WARNING for record in caplog.records) == (expected_count < 200)
