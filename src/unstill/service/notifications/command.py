"""Runs a program for each notification. Values reach it as arguments and environment, never through a shell."""

import os
import re
import subprocess
from pathlib import Path

import msgspec

from unstill.service.config import CommandConfig
from unstill.service.notifications.sink import RejectionError, Sink, format_summary
from unstill.service.records import Notification

_RUN_TIMEOUT = 60.0
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


class CommandSink(Sink):
    max_rejections = 3  # a program that fails may already have had its side effect

    def __init__(self, config: CommandConfig, directory: Path) -> None:
        self._command, self._directory = config.command, directory

    def send_notification(self, notification: Notification, snapshot: bytes | None) -> None:
        values = self._get_values(notification)
        program, *templates = self._command
        arguments = [_PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), each) for each in templates]
        try:
            status = subprocess.run(
                [program, *arguments],
                input=msgspec.json.encode(notification),
                stdout=subprocess.DEVNULL,
                env=os.environ | {f"UNSTILL_{name.upper()}": value for name, value in values.items()},
                timeout=_RUN_TIMEOUT,
            ).returncode
        except subprocess.TimeoutExpired:
            raise RejectionError(f"the program ran for more than {_RUN_TIMEOUT:g} s") from None
        if status:
            raise RejectionError(f"the program exited with status {status}")

    def _get_values(self, notification: Notification) -> dict[str, str]:
        event = notification.event
        return {
            "type": notification.type,
            "camera": notification.camera,
            "time": notification.time.isoformat(),
            "summary": format_summary(notification),
            "event_id": str(event.id) if event else "",
            "zones": ",".join(event.zones) if event else "",
            "labels": ",".join(event.labels) if event else "",
            "snapshot": str(self._directory / event.snapshot) if event and event.snapshot else "",
            "clip": str(self._directory / event.clip) if event and event.clip else "",
        }
