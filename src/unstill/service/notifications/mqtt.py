"""MQTT: each notification as a message, retained state topics, and Home Assistant discovery."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from unstill import __version__
from unstill.service.config import MqttConfig, create_slug
from unstill.service.notifications.sink import SEND_TIMEOUT, Sink
from unstill.service.records import Notification

_MAX_RECONNECT_DELAY = 5
_KEEPALIVE = 30
_CONNECT_TIMEOUT = 2.0
_STATE_PAYLOADS = {"online": ("availability", "online", "offline"), "motion": ("motion", "ON", "OFF")}


class MqttSink(Sink):
    def __init__(self, config: MqttConfig, cameras: Sequence[str]) -> None:
        self._config, self._status_topic = config, f"{config.topic}/status"
        self._retained: dict[str, bytes | str] = {self._status_topic: "online"}
        """Published again on each connection, since a restarted broker may have lost them."""
        self._lock, self._connected = threading.Lock(), threading.Event()
        self._connect_error = "the broker cannot be reached"
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        client.username_pw_set(config.username, config.password)
        client.will_set(self._status_topic, "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, _MAX_RECONNECT_DELAY)
        client.on_connect = self._handle_connect
        client.on_disconnect = lambda *_: self._connected.clear()
        if config.tls:
            client.tls_set()
        for camera in config.cameras or cameras:
            if config.discovery_prefix:
                self._retained |= self._create_discovery_messages(camera)
            self.update_camera_state(camera, online=False, motion=False)

    def start(self) -> None:
        self._client.connect_async(
            self._config.host, self._config.port or (8883 if self._config.tls else 1883), _KEEPALIVE
        )
        self._client.loop_start()

    def send_notification(self, notification: Notification, snapshot: bytes | None) -> None:
        if not self._connected.wait(_CONNECT_TIMEOUT):
            raise ConnectionError(self._connect_error)
        if snapshot and notification.type == "event_start":
            self._client.publish(self._get_topic(notification.camera, "snapshot"), snapshot, retain=True)
        message = self._client.publish(
            self._get_topic(notification.camera, "event"), msgspec.json.encode(notification), 1
        )
        message.wait_for_publish(SEND_TIMEOUT)
        if not message.is_published():
            raise TimeoutError("the broker did not acknowledge the message")

    def update_camera_state(self, camera: str, **states: bool) -> None:
        with self._lock:
            for state, value in states.items():
                name, on_payload, off_payload = _STATE_PAYLOADS[state]
                topic, payload = self._get_topic(camera, name), on_payload if value else off_payload
                if self._retained.get(topic) != payload:
                    self._retained[topic] = payload
                    self._client.publish(topic, payload, retain=True)

    def close(self) -> None:
        if self._connected.is_set():
            with suppress(RuntimeError):  # the broker publishes the will instead
                self._client.publish(self._status_topic, "offline", qos=1, retain=True).wait_for_publish(1)
        self._client.disconnect()
        self._client.loop_stop()

    def _handle_connect(self, client: Client, _userdata: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self._connect_error = f"the broker refused the connection: {reason}"
            return
        with self._lock:
            for topic, payload in self._retained.items():
                client.publish(topic, payload, retain=True)
        self._connected.set()

    def _get_topic(self, camera: str, name: str) -> str:
        return f"{self._config.topic}/{create_slug(camera)}/{name}"

    def _create_discovery_messages(self, camera: str) -> dict[str, bytes]:
        device_id = f"{create_slug(self._config.topic)}_{create_slug(camera)}"
        service_availability = {"topic": self._status_topic}
        camera_availability = {"topic": self._get_topic(camera, "availability")}
        entities: dict[str, tuple[str, dict[str, Any]]] = {
            "motion": ("binary_sensor", {
                "device_class": "motion",
                "state_topic": self._get_topic(camera, "motion"),
                "availability": [service_availability, camera_availability],
                "availability_mode": "all",
            }),
            "connection": ("binary_sensor", {
                "device_class": "connectivity",
                "state_topic": camera_availability["topic"],
                "payload_on": "online",
                "payload_off": "offline",
            }),
            "snapshot": ("image", {"image_topic": self._get_topic(camera, "snapshot"), "content_type": "image/jpeg"}),
        }  # fmt: skip
        shared_values = {
            "availability": [service_availability],
            "device": {"identifiers": [device_id], "name": camera, "manufacturer": "unstill"},
            "origin": {"name": "unstill", "sw_version": __version__},
        }
        return {
            f"{self._config.discovery_prefix}/{component}/{device_id}/{name}/config": msgspec.json.encode(
                shared_values | {"name": name.capitalize(), "unique_id": f"{device_id}_{name}"} | values
            )
            for name, (component, values) in entities.items()
        }
