"""URLs, standard input and forks."""

import base64
import os
import subprocess
import sys
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.encoding import decode_frame_index, encode_video, generate_indexed_frames
from unstill import InputError, Video

PASSWORD = "hunter" + "2"  # so that no line of a traceback holds it


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return encode_video(tmp_path_factory.mktemp("stream") / "v.ts", generate_indexed_frames(200), g=10)


@pytest.fixture
def server(clip):
    is_finished = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] != "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode():
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="camera"')
                self.end_headers()
            elif self.path == "/missing":
                self.send_error(404)
            else:
                self.send_response(200)
                self.end_headers()
                self.wfile.write(clip.read_bytes())
                if self.path == "/stalls":
                    is_finished.wait(20)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield f"http://me:{PASSWORD}@127.0.0.1:{httpd.server_port}"
        is_finished.set()
        httpd.shutdown()


def test_a_url_is_read_and_its_password_is_redacted(server):
    video = Video(f"{server}/clip")
    assert [decode_frame_index(frame.rgb) for frame in video] == list(range(200))
    assert video.problems == []
    assert PASSWORD not in f"{video!r} {video.name} {video.source}"


def test_an_error_holds_no_password(server):
    with pytest.raises(InputError, match="404") as error:
        Video(f"{server}/missing")
    assert PASSWORD not in "".join(traceback.format_exception(error.value))


def test_a_stalled_stream_times_out_and_is_reported(server):
    video = Video(f"{server}/stalls", timeout=0.3)
    assert len(list(video)) > 190
    assert video.status == "damaged"
    assert "timed out" in video.problems[-1]


def run_python(script, *arguments, **options):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, timeout=60, check=True, **options).stdout.decode().split()


def test_standard_input_is_read(clip):
    script = "import unstill; v = unstill.Video('-', start=1); print(len(list(v)), v.status, v.duration)"
    assert run_python(script, input=clip.read_bytes()) == ["175", "ok", "None"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork here.")
def test_a_forked_child_neither_hangs_nor_disturbs_its_parent(clip):
    script = """
import gc, os, sys, unstill
unstill.set_threads(2)
unread, begun = unstill.Video(sys.argv[1]), unstill.Video(sys.argv[1])
loop = iter(begun)
next(loop)
if os.fork() == 0:
    print(len(list(unread)))
    try:
        next(loop)
    except unstill.UsageError:
        print("refused")
    begun.close()
    del unread, begun, loop
    gc.collect()
    sys.exit()
print(os.wait()[1], len(list(unread)), len(list(loop)))
"""
    assert run_python(script, clip) == ["200", "refused", "0", "200", "199"]
