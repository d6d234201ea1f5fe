"""Cameras and schedulers for the tests: each on a free port of loopback, started and stopped by the test."""

import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition was still false after the timeout."
        time.sleep(0.05)
    return value


@contextmanager
def run_process(*command, **options):
    with subprocess.Popen([str(argument) for argument in command], **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serve_http_camera(*sessions):
    """Yield the address of a server that answers the n-th request by calling `sessions[n](write)`, then refuses."""
    pending_sessions = list(sessions)

    class CameraHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            session = pending_sessions.pop(0) if pending_sessions else None
            self.send_response(200 if session else 503)
            self.end_headers()
            if session:
                with suppress(ConnectionError):
                    session(self.wfile.write)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), CameraHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def publish_rtsp(path, url):
    """Send a file to an RTSP server in real time, as a camera does."""
    with av.open(str(path)) as source, av.open(url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as server:
        streams = [server.add_stream_from_template(stream) for stream in source.streams]
        start_time = time.monotonic()
        for packet in source.demux():
            if packet.size:
                time.sleep(max(start_time + float(packet.dts * packet.time_base) - time.monotonic(), 0))
                packet.stream = streams[packet.stream_index]
                server.mux(packet)
