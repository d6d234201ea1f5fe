"""Phone, chat and mail notifications through Apprise."""

import apprise
from apprise.attachment.memory import AttachMemory

from unstill.core.errors import UsageError
from unstill.service.config import AppriseConfig
from unstill.service.notifications.sink import RejectionError, Sink, format_summary
from unstill.service.records import Notification

_NOTIFY_TIMEOUT = 60.0


class AppriseSink(Sink):
    def __init__(self, config: AppriseConfig, name: str) -> None:
        self._client = apprise.Apprise()
        if not self._client.add(config.url):
            raise UsageError(f"{name}.url: Apprise does not accept this URL.")

    def send_notification(self, notification: Notification, snapshot: bytes | None) -> None:
        details = [
            f"{notification.time.astimezone():%Y-%m-%d %H:%M:%S}",
            notification.offline_period and notification.offline_period.cause,
            notification.url,
        ]
        result = self._client.notify(
            title=format_summary(notification),
            body="\n".join(detail for detail in details if isinstance(detail, str)),
            body_format=apprise.NotifyFormat.TEXT,
            notify_type=apprise.NotifyType.WARNING
            if notification.type == "camera_offline"
            else apprise.NotifyType.INFO,
            attach=AttachMemory(snapshot, "snapshot.jpg", "image/jpeg") if snapshot else None,
            timeout=_NOTIFY_TIMEOUT,
        )
        if not result:
            raise RejectionError("Apprise could not deliver it")
