"""Sends one sink its notifications in order, on a thread of its own, and retries with backoff."""

import threading
from collections import deque
from dataclasses import dataclass

import msgspec

from unstill.core.redaction import get_logger, redact_text
from unstill.service.media import MediaDirectory
from unstill.service.notifications.outbox import Outbox
from unstill.service.notifications.sink import RejectionError, Sink
from unstill.service.records import Notification

MAX_PENDING_COUNT = 5000

_MIN_RETRY_DELAY, _MAX_RETRY_DELAY = 0.5, 10.0
_REJECTIONS_BEFORE_REQUEUE = 10  # so that one notification that is always refused does not block the others

_logger = get_logger(__name__)


class SinkHealth(msgspec.Struct):
    name: str
    error: str | None = None
    pending_count: int = 0
    delivered_count: int = 0
    discarded_count: int = 0


@dataclass(eq=False)
class _Delivery:
    row_id: int
    notification: Notification
    rejection_count: int = 0


class DeliveryWorker:
    """The queue in memory mirrors the outbox table, so that delivery also works while the table cannot be written."""

    def __init__(self, name: str, key: str, sink: Sink, outbox: Outbox, media: MediaDirectory) -> None:
        self._sink, self._outbox, self._media = sink, outbox, media
        self._health = SinkHealth(name)
        self._queue = deque(_Delivery(*row) for row in outbox.list_notifications(key))
        self._requeued: deque[_Delivery] = deque()
        self._lock, self._wakeup = threading.Lock(), threading.Event()
        self._is_stopping = False
        self._thread = threading.Thread(target=self._deliver_until_stopped, name=f"unstill-{name}", daemon=True)

    def start(self) -> None:
        self._sink.start()
        self._thread.start()

    def request_stop(self) -> None:
        """Make the thread end when its queue is empty, or at its next failure."""
        self._is_stopping = True
        self._wakeup.set()

    def join(self, timeout: float) -> None:
        self._thread.join(max(timeout, 0))
        with self._lock:
            self._queue.clear()
            self._requeued.clear()
        self._sink.close()

    def get_health(self) -> SinkHealth:
        return msgspec.structs.replace(self._health, pending_count=len(self._queue) + len(self._requeued))

    def enqueue_notification(self, row_id: int, notification: Notification) -> None:
        with self._lock:
            self._queue.append(_Delivery(row_id, notification))
            is_full = len(self._queue) + len(self._requeued) > MAX_PENDING_COUNT
            oldest = (self._requeued or self._queue)[0]
        if is_full:
            self._health.discarded_count += 1
            self._complete_delivery(oldest)
        self._wakeup.set()

    def _deliver_until_stopped(self) -> None:
        retry_delay = _MIN_RETRY_DELAY
        while True:
            self._wakeup.clear()
            is_stopping = self._is_stopping
            with self._lock:
                delivery = next(iter(self._queue or self._requeued), None)
            if delivery and self._attempt_delivery(delivery):
                retry_delay = _MIN_RETRY_DELAY
            elif is_stopping:
                return
            elif delivery:
                self._wakeup.wait(retry_delay)
                retry_delay = min(2 * retry_delay, _MAX_RETRY_DELAY)
            else:
                self._wakeup.wait()

    def _attempt_delivery(self, delivery: _Delivery) -> bool:
        notification, health = delivery.notification, self._health
        try:
            self._sink.send_notification(notification, self._media.read_snapshot(notification.event))
        except Exception as error:
            cause = redact_text(str(error) or type(error).__name__).rstrip(".")
            if not health.error:
                _logger.warning("Cannot notify %s: %s. Retrying.", health.name, cause)
            health.error = cause
            if isinstance(error, RejectionError):
                self._handle_rejection(delivery)
            return False
        if health.error:
            _logger.info("Notifications reach %s again.", health.name)
        health.error, health.delivered_count = None, health.delivered_count + 1
        self._complete_delivery(delivery)
        return True

    def _handle_rejection(self, delivery: _Delivery) -> None:
        delivery.rejection_count += 1
        if delivery.rejection_count >= self._sink.max_rejections:
            _logger.warning("%s rejected a notification %d times.", self._health.name, delivery.rejection_count)
            self._health.discarded_count += 1
            self._complete_delivery(delivery)
        elif delivery.rejection_count >= _REJECTIONS_BEFORE_REQUEUE:
            with self._lock:
                if self._remove_from_queues(delivery):
                    self._requeued.append(delivery)

    def _complete_delivery(self, delivery: _Delivery) -> None:
        with self._lock:
            self._remove_from_queues(delivery)
        self._outbox.delete_notification(delivery.row_id)

    def _remove_from_queues(self, delivery: _Delivery) -> bool:
        for queue in self._queue, self._requeued:
            if queue and queue[0] is delivery:
                queue.popleft()
                return True
        return False
