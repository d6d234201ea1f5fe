"""The configuration of the service. Each class is one table of the TOML file."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from unstill.analytics.lines import Line
from unstill.events.settings import ScanSettings

NotificationType = Literal["event_start", "event_end", "camera_offline", "camera_online"]
Text = Annotated[str, Meta(min_length=1)]


class Seconds(float):
    """A duration, which the file may give as text such as ``"2min"``."""


class ByteCount(int):
    """A size, which the file may give as text such as ``"50 GB"``."""


class ServerConfig(msgspec.Struct, frozen=True, kw_only=True):
    host: Text = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8471
    token: Annotated[str, Meta(pattern=r"^[!-~]([ -~]*[!-~])?\Z")] | None = None
    public_url: Annotated[str, Meta(pattern="^https?://")] | None = None
    """The address of the page in notifications."""


class RetentionConfig(msgspec.Struct, frozen=True, kw_only=True):
    max_days: Annotated[float, Meta(gt=0)] = 365.0
    max_size: ByteCount = ByteCount(2**63 - 1)
    min_free: ByteCount = ByteCount(-1)
    """Negative selects the default, which depends on the size of the disk."""


class SinkConfig(msgspec.Struct, frozen=True, kw_only=True):
    """The filters that every sink has. An empty list matches everything."""

    cameras: tuple[str, ...] = ()
    zones: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    types: tuple[NotificationType, ...] = ()
    cooldown: Seconds = Seconds(0)


class WebhookConfig(SinkConfig, frozen=True, kw_only=True):
    url: Annotated[str, Meta(pattern=r"^(?i:https?)://[^\s/]+\S*\Z")]
    headers: dict[Annotated[str, Meta(pattern=r"^[\w-]+\Z")], Annotated[str, Meta(pattern=r"^[ -~]*\Z")]] = {}


class MqttConfig(SinkConfig, frozen=True, kw_only=True):
    host: Annotated[str, Meta(pattern=r"^[^\s/@]+\Z")]
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    username: str | None = None
    password: str | None = None
    tls: bool = False
    topic: Annotated[str, Meta(pattern=r"^[\w/-]+\Z")] = "unstill"
    discovery_prefix: Annotated[str, Meta(pattern=r"^[\w/-]*\Z")] = "homeassistant"


class AppriseConfig(SinkConfig, frozen=True, kw_only=True):
    url: Text


class CommandConfig(SinkConfig, frozen=True, kw_only=True):
    command: Annotated[tuple[str, ...], Meta(min_length=1)]


class CameraOptions(msgspec.Struct, frozen=True, kw_only=True):
    """The keys of a camera that are not scan settings."""

    name: Annotated[str, Meta(min_length=1, max_length=64, pattern=r"^[^\x00-\x1f]+\Z")]
    url: str
    substream: str | None = None
    model: str | None = None
    fps: Annotated[float, Meta(gt=0, lt=10_000)] | None = None
    clips: bool = True
    before: Seconds = Seconds(3)
    after: Seconds = Seconds(2)
    offline_delay: Seconds = Seconds(0)


@dataclass(frozen=True, repr=False)
class CameraConfig:
    options: CameraOptions
    settings: ScanSettings
    lines: tuple[Line, ...]


@dataclass(frozen=True, repr=False)
class ServiceConfig:
    directory: Path
    server: ServerConfig
    retention: RetentionConfig
    cameras: list[CameraConfig]
    sinks: dict[str, SinkConfig]
    """By position in the file, such as ``webhooks[0]``. Logs use that name, because a sink's URL is a secret."""


def create_slug(camera_name: str) -> str:
    """Return the ASCII form of a name that is used in file paths, routes and MQTT topics.

    Examples
    --------
    >>> create_slug("Front door / 2"), create_slug("Tür")
    ('front_door_2', 'tfcr')
    """
    escaped = re.sub(r"[^\x00-\x7f]", lambda character: f"{ord(character[0]):x}", camera_name.casefold())
    return re.sub(r"[^a-z0-9-]+", "_", escaped)[:100]
