"""Simulated cameras on loopback, over HTTP or through MediaMTX, and a client of the service's API."""

import json
import queue
import shutil
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import cache
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import NamedTuple

import av
import pytest

import unstill
from tests.scan.scenes import write_crossing_video
from tests.scan.servers import find_free_port, run_process, wait_until
from tests.service.receivers import is_listening, serve_http

PASSWORD = "hunter2"
TOKEN = "test-token"
VISIT_SECONDS = 2.0

_temporary_directory = TemporaryDirectory()


@cache
def encode_segment(has_visit, size, has_audio):
    """Return a file of the empty scene for 1 s, or of a block that crosses it from left to right."""
    seconds = int(VISIT_SECONDS) + 1 if has_visit else 1
    path = Path(_temporary_directory.name, f"{has_visit}-{size[0]}-{has_audio}.{'mov' if has_audio else 'ts'}")
    audio = {"sound": ("pcm_mulaw", seconds)} if has_audio else {}
    return write_crossing_video(path, seconds, *[(0.5, 0.5 + VISIT_SECONDS)] * has_visit, size=size, bf=0, **audio)


class SimulatedCamera:
    """Streams an empty scene at `speed` times real time. Setting its attributes simulates faults."""

    def __init__(self, speed, size=(96, 128), has_audio=False):
        self.url, self.speed, self.size, self.has_audio = "", speed, size, has_audio
        self.is_available, self.is_stalled, self.is_busy = True, False, False
        self._visits = queue.SimpleQueue()

    def add_visit(self):
        self._visits.put(True)

    def write_stream(self, output):
        """Copy one segment after another until `is_available` is cleared."""
        streams, position, due_time = None, 0, time.monotonic()
        while True:
            has_visit = self.is_busy or (not self._visits.empty() and self._visits.get())
            with av.open(encode_segment(has_visit, self.size, self.has_audio)) as segment:
                streams = streams or [output.add_stream_from_template(stream) for stream in segment.streams]
                start = position
                for packet in segment.demux():
                    while self.is_stalled and self.is_available:
                        due_time = time.monotonic()
                        time.sleep(0.02)
                    if not self.is_available:
                        return
                    if not packet.size:
                        continue
                    if packet.stream.type == "video":
                        position, due_time = position + Fraction(1, 10), due_time + 0.1 / self.speed
                        time.sleep(max(due_time - time.monotonic(), 0))
                    packet.pts = packet.dts = packet.pts - packet.stream.start_time + round(start / packet.time_base)
                    packet.stream = streams[packet.stream_index]
                    output.mux(packet)


@contextmanager
def run_http_camera(speed=5, **options):
    camera = SimulatedCamera(speed, **options)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            is_available = camera.is_available
            self.send_response(200 if is_available else 503)
            self.end_headers()
            if is_available:
                writer = SimpleNamespace(write=self.wfile.write)
                with (
                    suppress(OSError, av.FFmpegError),
                    av.open(writer, "w", "mpegts", {"flush_packets": "1"}) as output,
                ):
                    camera.write_stream(output)

    with serve_http(Handler) as server:
        camera.url = f"http://admin:{PASSWORD}@127.0.0.1:{server.server_port}/stream"
        try:
            yield camera
        finally:
            camera.is_available = False


@contextmanager
def run_mediamtx(directory):
    """Yield the base URL of an RTSP server that accepts any path."""
    if not shutil.which("mediamtx"):
        pytest.skip("MediaMTX is not on PATH. It is on conda-forge.")
    port = find_free_port()
    (directory / "mediamtx.yml").write_text(
        f"rtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\nrtmp: no\nhls: no\nwebrtc: no\nsrt: no\n"
        f"authInternalUsers: [{{user: admin, pass: {PASSWORD},"
        " permissions: [{action: publish}, {action: read}]}]\n"
        "logLevel: error\npaths: {all_others: {}}\n"
    )
    with run_process("mediamtx", directory / "mediamtx.yml"):
        wait_until(lambda: is_listening(port))
        yield f"rtsp://admin:{PASSWORD}@127.0.0.1:{port}"


@contextmanager
def run_rtsp_camera(url, speed=1, **options):
    camera, is_closed = SimulatedCamera(speed, **options), threading.Event()
    camera.url = url

    def publish_stream():
        while not is_closed.wait(0.01):
            if camera.is_available:
                with suppress(av.FFmpegError), av.open(url, "w", "rtsp", {"rtsp_transport": "tcp"}) as output:
                    camera.write_stream(output)

    (thread := threading.Thread(target=publish_stream)).start()
    try:
        yield camera
    finally:
        is_closed.set()
        camera.is_available = False
        thread.join()


class ApiResponse(NamedTuple):
    status: int
    headers: object
    body: bytes


class ApiClient:
    def __init__(self, url):
        self.url = url

    def send_request(self, path, method="GET", body=None, token=TOKEN, headers=None):
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        try:
            response = urllib.request.urlopen(urllib.request.Request(self.url + path, data, headers, method=method))
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return ApiResponse(response.status, response.headers, response.read())

    def get_json(self, path):
        status, _, body = self.send_request(path)
        assert status == 200, body
        return json.loads(body)

    def get_camera_health(self, index=0):
        return self.get_json("api/health")["cameras"][index]

    def wait_for_frames(self, count=15, index=0):
        """Wait until the camera has delivered this many more frames, by which its background model is ready."""
        target = self.get_camera_health(index)["frame_count"] + count
        wait_until(lambda: self.get_camera_health(index)["frame_count"] >= target, 180)


@contextmanager
def run_service(directory, cameras, receiver=None, **document):
    """Yield an API client of a service in this process. `cameras` maps names to cameras or to their tables."""
    tables = [
        {"name": name} | (camera if isinstance(camera, dict) else {"url": camera.url})
        for name, camera in cameras.items()
    ]
    document |= {"cameras": tables, "server": {"token": TOKEN}, "webhooks": [{"url": receiver.url}] if receiver else []}
    with unstill.watch(document, directory=directory, port=0) as service:
        yield ApiClient(service.url)
