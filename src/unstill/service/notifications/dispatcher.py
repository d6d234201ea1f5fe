"""Stores each change of an event or a camera, and in the same transaction the notifications that it causes."""

import hashlib
import math
import time
import uuid
from collections.abc import Callable
from datetime import datetime
from functools import partial

from unstill.service.config import (
    AppriseConfig,
    CommandConfig,
    MqttConfig,
    NotificationType,
    ServiceConfig,
    SinkConfig,
    WebhookConfig,
)
from unstill.service.media import MediaDirectory
from unstill.service.notifications.command import CommandSink
from unstill.service.notifications.delivery import DeliveryWorker, SinkHealth
from unstill.service.notifications.outbox import Outbox
from unstill.service.notifications.sink import Sink
from unstill.service.notifications.webhook import WebhookSink
from unstill.service.records import Notification, OfflinePeriod, StoredEvent
from unstill.service.store import EventStore
lazy from unstill.service.notifications.apprise_sink import AppriseSink
lazy from unstill.service.notifications.mqtt import MqttSink

_DRAIN_TIMEOUT = 3.0


def create_sinks(config: ServiceConfig) -> dict[str, Sink]:
    """Return a sink, not yet connected, for each one in the configuration."""
    sinks: dict[str, Sink] = {}
    for name, sink_config in config.sinks.items():
        match sink_config:
            case WebhookConfig():
                sinks[name] = WebhookSink(sink_config)
            case MqttConfig():
                sinks[name] = MqttSink(sink_config, [camera.options.name for camera in config.cameras])
            case AppriseConfig():
                sinks[name] = AppriseSink(sink_config, name)
            case CommandConfig():
                sinks[name] = CommandSink(sink_config, config.directory)
    return sinks


class _Subscription:
    """One sink's filters, and the open events and offline periods (subjects) whose start it has been sent."""

    def __init__(self, config: SinkConfig, key: str, sink: Sink, worker: DeliveryWorker, announced: set[str]) -> None:
        self.config, self.key, self.sink, self.worker, self.announced = config, key, sink, worker, announced
        self._suppressed_event_ids: set[int] = set()
        self._cooldown_ends: dict[str, float] = {}

    def matches_camera(self, camera: str) -> bool:
        return not self.config.cameras or camera in self.config.cameras

    def matches_event(self, event: StoredEvent) -> bool:
        filters = (self.config.zones, event.zones), (self.config.labels, event.labels)
        return self.matches_camera(event.camera) and all(
            not accepted or not set(accepted).isdisjoint(values) for accepted, values in filters
        )

    def select_event_types(self, subject: str, event: StoredEvent) -> list[NotificationType]:
        """An event may first match on a later update, when it enters a zone or gets a label."""
        types: list[NotificationType] = []
        if subject not in self.announced and event.id not in self._suppressed_event_ids and self.matches_event(event):
            if (now := time.monotonic()) < self._cooldown_ends.get(event.camera, -math.inf):
                self._suppressed_event_ids.add(event.id)
            else:
                self._cooldown_ends[event.camera] = now + self.config.cooldown
                self.announced.add(subject)
                types.append("event_start")
        if event.status != "open":
            self._suppressed_event_ids.discard(event.id)
            if subject in self.announced:
                self.announced.remove(subject)
                types.append("event_end")
        return types

    def select_availability_notifications(self, subject: str, period: OfflinePeriod) -> list[NotificationType]:
        if period.end is None and subject not in self.announced and self.matches_camera(period.camera):
            self.announced.add(subject)
            return ["camera_offline"]
        if period.end is not None and subject in self.announced:
            self.announced.remove(subject)
            return ["camera_online"]
        return []


class Dispatcher:
    def __init__(self, config: ServiceConfig, sinks: dict[str, Sink], store: EventStore, media: MediaDirectory) -> None:
        self._store, self._public_url = store, config.server.public_url
        keys = _create_sink_keys(config.sinks)
        self._outbox = outbox = Outbox(store.database, keys.values())
        self._subscriptions = [
            _Subscription(
                config.sinks[name],
                keys[name],
                sink,
                DeliveryWorker(name, keys[name], sink, outbox, media),
                outbox.list_announced_subjects(keys[name]),
            )
            for name, sink in sinks.items()
        ]

    def start(self) -> None:
        for subscription in self._subscriptions:
            subscription.worker.start()

    def stop(self) -> None:
        """Deliver what can be delivered within a few seconds. The rest stays in the outbox."""
        deadline = time.monotonic() + _DRAIN_TIMEOUT
        for subscription in self._subscriptions:
            subscription.worker.request_stop()
        for subscription in self._subscriptions:
            subscription.worker.join(deadline - time.monotonic())

    def get_health(self) -> list[SinkHealth]:
        return [subscription.worker.get_health() for subscription in self._subscriptions]

    def publish_event(self, event: StoredEvent) -> None:
        """Store the current state of an event, and notify the sinks for which it starts or ends."""
        subject = f"event {event.id}"
        select_types = partial(_Subscription.select_event_types, subject=subject, event=event)
        self._publish_record(event, subject, select_types, partial(self._store.save_event, event))
        for subscription in self._subscriptions:
            if subscription.matches_event(event):
                subscription.sink.update_camera_state(event.camera, motion=event.status == "open")

    def publish_offline_period(self, period: OfflinePeriod) -> None:
        """Store an offline period, and notify the sinks that it has started or ended."""
        subject = f"camera {period.camera}"
        select_types = partial(_Subscription.select_availability_notifications, subject=subject, period=period)
        self._publish_record(period, subject, select_types, partial(self._store.save_offline_period, period))
        for subscription in self._subscriptions:
            if subscription.matches_camera(period.camera):
                subscription.sink.update_camera_state(period.camera, online=period.end is not None)

    def _publish_record(
        self,
        record: StoredEvent | OfflinePeriod,
        subject: str,
        select_types: Callable[[_Subscription], list[NotificationType]],
        save_record: Callable[[], None],
    ) -> None:
        with self._store.database.write_lock:
            deliveries = [
                (subscription, self._outbox.allocate_row_id(), self._create_notification(notification_type, record))
                for subscription in self._subscriptions
                for notification_type in select_types(subscription)
                if notification_type in (subscription.config.types or [notification_type])
            ]
            announced_keys = [each.key for each in self._subscriptions if subject in each.announced]

            def write_rows() -> None:
                save_record()
                self._outbox.set_announcements(subject, announced_keys)
                for subscription, row_id, notification in deliveries:
                    self._outbox.insert_notification(row_id, subscription.key, notification)

            self._store.database.submit_write(write_rows)
            for subscription, row_id, notification in deliveries:
                subscription.worker.enqueue_notification(row_id, notification)

    def _create_notification(
        self, notification_type: NotificationType, record: StoredEvent | OfflinePeriod
    ) -> Notification:
        event = record if isinstance(record, StoredEvent) else None
        is_start = notification_type in ("event_start", "camera_offline")
        occurred_at: datetime = record.start if is_start else record.end or record.start
        return Notification(
            id=uuid.uuid4().hex,
            type=notification_type,
            camera=record.camera,
            time=occurred_at,
            event=event,
            offline_period=record if isinstance(record, OfflinePeriod) else None,
            url=self._public_url and self._public_url + (f"#event={event.id}" if event else ""),
        )


def _create_sink_keys(configs: dict[str, SinkConfig]) -> dict[str, str]:
    """Return a key for each sink that survives reordering the file and editing filters, and contains no secret."""
    keys: dict[str, str] = {}
    for name, config in configs.items():
        destination = [getattr(config, field, None) for field in ("url", "host", "port", "topic", "command")]
        digest = hashlib.sha256(repr(destination).encode()).hexdigest()[:12]
        keys[name] = f"{digest}-{sum(key.startswith(digest) for key in keys.values())}"
    return keys
