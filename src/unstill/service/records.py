"""What the service stores. The API and the notifications are these records as JSON, with times in UTC."""

from datetime import UTC, datetime
from typing import Literal

import msgspec

from unstill.events.records import Box
from unstill.service.config import NotificationType


class EventObject(msgspec.Struct, frozen=True, kw_only=True):
    """One track of an event, at `box` at `time`. The last three fields are None without an object detector."""

    track_id: int
    box: Box
    time: datetime
    label: str | None = None
    detail: str | None = None
    confidence: float | None = None


class StoredEvent(msgspec.Struct, frozen=True, kw_only=True):
    """An event. `snapshot` and `clip` are paths in the directory and on the server, and `size` is their bytes."""

    id: int
    camera: str
    start: datetime
    end: datetime | None = None
    status: Literal["open", "complete", "interrupted"] = "open"
    score: float = 0.0
    box: Box = (0, 0, 0, 0)
    width: int = 0
    height: int = 0
    zones: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    objects: tuple[EventObject, ...] = ()
    snapshot: str | None = None
    clip: str | None = None
    size: int = 0
    starred: bool = False


class StoredCrossing(msgspec.Struct, frozen=True, kw_only=True):
    camera: str
    line: str
    direction: str
    track_id: int
    time: datetime


class OfflinePeriod(msgspec.Struct, frozen=True, kw_only=True):
    camera: str
    start: datetime
    end: datetime | None = None
    cause: str


class Notification(msgspec.Struct, frozen=True, kw_only=True):
    """`id` is the same in every attempt, so that a receiver can discard duplicates."""

    id: str
    type: NotificationType
    camera: str
    time: datetime
    event: StoredEvent | None = None
    offline_period: OfflinePeriod | None = None
    url: str | None = None


class CameraHealth(msgspec.Struct, kw_only=True):
    """The current state of a camera. The counts are totals since the service started."""

    name: str
    id: str
    state: Literal["connecting", "online", "offline"] = "connecting"
    problems: dict[str, str] = {}
    """Current faults by component, such as ``stream`` or ``clips``."""
    is_moving: bool = False
    is_overloaded: bool = False
    width: int = 0
    height: int = 0
    lag: float = 0.0
    """Seconds from the arrival of the last frame to its analysis."""
    frame_count: int = 0
    dropped_frame_count: int = 0
    event_count: int = 0
    disconnect_count: int = 0


def convert_timestamp(timestamp: float) -> datetime:
    """Return a Unix time as a UTC datetime, rounded to milliseconds."""
    return datetime.fromtimestamp(round(timestamp, 3), UTC)
