"""The state of the whole service, as ``GET /api/health`` returns it."""

from typing import Literal

import msgspec

from unstill.service.notifications.delivery import SinkHealth
from unstill.service.records import CameraHealth


class ServiceHealth(msgspec.Struct, kw_only=True):
    """`status` is ``"ok"`` only if every camera is online and nothing has a problem. Sizes are bytes."""

    status: Literal["ok", "degraded"]
    problems: list[str]
    """Faults of the storage. Cameras and sinks list their own."""
    cameras: list[CameraHealth]
    sinks: list[SinkHealth]
    media_size: int
    free_space: int
    revision: int
    """Changes whenever the stored events do."""
