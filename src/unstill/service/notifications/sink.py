"""The interface of a notification receiver, and the forms in which sinks present a notification."""

from abc import ABC, abstractmethod
from typing import ClassVar

from unstill.service.records import Notification

SEND_TIMEOUT = 10.0


class RejectionError(Exception):
    """The receiver answered and refused the notification. Any other exception means that it is unreachable."""


class Sink(ABC):
    max_rejections: ClassVar[int] = 1000
    """A notification is discarded after this many rejections."""

    @abstractmethod
    def send_notification(self, notification: Notification, snapshot: bytes | None) -> None:
        """Deliver one notification with its JPEG snapshot, or raise. Each sink is called on a thread of its own."""

    def start(self) -> None:  # noqa: B027
        """Begin to connect, for a sink that keeps a connection."""

    def update_camera_state(self, camera: str, **states: bool) -> None:  # noqa: B027
        """Take the current ``online`` or ``motion`` state of a camera. It must not block."""

    def close(self) -> None:  # noqa: B027
        """Release the connection, for a sink that keeps one."""


def format_summary(notification: Notification) -> str:
    """Return one sentence for a person to read."""
    camera, event = notification.camera, notification.event
    if event is None:
        return f"{camera} is {'offline' if notification.type == 'camera_offline' else 'back online'}"
    subject = ", ".join(label for label in event.labels if label != "unknown").capitalize() or "Motion"
    location = f"{camera} ({', '.join(event.zones)})" if event.zones else camera
    if notification.type == "event_start" or event.end is None:
        return f"{subject} at {location}"
    return f"{subject} at {location} ended after {(event.end - event.start).total_seconds():.0f} s"
