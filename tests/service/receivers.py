"""Notification receivers on loopback: an HTTP server, a Mosquitto broker and an MQTT subscriber."""

import json
import shutil
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.scan.servers import run_process, wait_until


@contextmanager
def serve_http(handler_class):
    """Yield a server on a free port. Its handlers find their state in `self.server.owner`."""
    handler_class.log_message = lambda *_: None
    with ThreadingHTTPServer(("127.0.0.1", 0), handler_class) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class WebhookReceiver:
    """Records each JSON body that it accepts. `get_status(body)` chooses the response."""

    def __init__(self):
        self.url, self.get_status = "", lambda _body: 200
        self.bodies, self.headers, self.request_count = [], [], 0

    def get_types(self, camera=None):
        return [body["type"] for body in self.bodies if camera in (None, body.get("camera"))]

    def wait_for_type(self, notification_type, count=1, camera=None, timeout=60):
        """Return the `count`-th notification of this type."""

        def select_bodies():
            return [
                body for body in self.bodies if body["type"] == notification_type and camera in (None, body["camera"])
            ]

        wait_until(lambda: len(select_bodies()) >= count, timeout)
        return select_bodies()[count - 1]


@contextmanager
def run_webhook_receiver():
    receiver = WebhookReceiver()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            receiver.request_count += 1
            if (status := receiver.get_status(body)) == 200:
                receiver.headers.append(self.headers)
                receiver.bodies.append(body)
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Location", receiver.url)
                self.end_headers()

    with serve_http(Handler) as server:
        receiver.url = f"http://127.0.0.1:{server.server_port}/hook"
        yield receiver


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


@contextmanager
def run_mosquitto(directory, port):
    """The broker keeps its sessions in `directory`, so a subscriber misses nothing across a restart."""
    if not shutil.which("mosquitto"):
        pytest.skip("Mosquitto is not on PATH.")
    settings = [f"listener {port} 127.0.0.1", "allow_anonymous true", "log_dest none", "user root"]
    settings += ["persistence true", f"persistence_location {directory}/"]
    (directory / "mosquitto.conf").write_text("\n".join(settings) + "\n")
    with run_process("mosquitto", "-c", directory / "mosquitto.conf") as process:
        wait_until(lambda: is_listening(port))
        yield
        process.terminate()
        process.wait()


@contextmanager
def subscribe_to_all_topics(port, client_id="subscriber"):
    """Yield a list that receives (topic, payload) for each message."""
    messages, is_subscribed = [], threading.Event()
    client = Client(CallbackAPIVersion.VERSION2, client_id, clean_session=False)
    client.on_connect = lambda *_: client.subscribe("#", qos=1)
    client.on_subscribe = lambda *_: is_subscribed.set()
    client.on_message = lambda _client, _userdata, message: messages.append((message.topic, message.payload))
    client.reconnect_delay_set(1, 1)
    client.connect("127.0.0.1", port)
    client.loop_start()
    try:
        assert is_subscribed.wait(30)
        yield messages
    finally:
        client.disconnect()
        client.loop_stop()
