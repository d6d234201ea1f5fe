"""The snapshots and clips on disk. A file's name follows from its event, so recovery needs no directory scan."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from unstill.core.redaction import get_logger
from unstill.service.config import RetentionConfig, create_slug
from unstill.service.records import StoredEvent

MEDIA_DIRECTORY = "media"
SNAPSHOT_SUFFIX = ".jpg"
PARTIAL_SUFFIX = ".partial"

_DEFAULT_FREE_FRACTION = 0.05
_MAX_DEFAULT_FREE_BYTES = 2 * 10**9
_EVENT_ID = re.compile(r"-(\d{1,18})\.\w+\Z", re.ASCII)

_logger = get_logger(__name__)


class MediaDirectory:
    def __init__(self, directory: Path, retention: RetentionConfig) -> None:
        self.directory = directory.resolve()
        default_min_free = min(shutil.disk_usage(directory).total * _DEFAULT_FREE_FRACTION, _MAX_DEFAULT_FREE_BYTES)
        self.min_free = retention.min_free if retention.min_free >= 0 else int(default_min_free)

    def get_free_space(self) -> int:
        media_root = self._get_media_root()
        return shutil.disk_usage(media_root if media_root.exists() else self.directory).free

    def _get_media_root(self) -> Path:
        """The media directory may be a link to another disk."""
        return (self.directory / MEDIA_DIRECTORY).resolve()

    def has_free_space(self) -> bool:
        """Whether files may be written. The limit is half of `min_free`, so that retention acts first."""
        return self.get_free_space() > self.min_free // 2

    def get_stem(self, event: StoredEvent) -> Path:
        """Return the path of an event's files, without a suffix. The date and time are UTC."""
        camera_directory = self.directory / MEDIA_DIRECTORY / create_slug(event.camera)
        return camera_directory / f"{event.start:%Y-%m-%d}" / f"{event.start:%H%M%S}Z-{event.id}"

    def get_relative_path(self, path: Path) -> str:
        return path.relative_to(self.directory).as_posix()

    def resolve_path(self, relative_path: str | None) -> Path | None:
        """Return the path of a regular file, or None if it is missing or a link leads out of the directory."""
        if not relative_path:
            return None
        path = self.directory / relative_path
        is_inside = not path.is_symlink() and path.resolve().is_relative_to(self._get_media_root())
        return path if is_inside and path.is_file() else None

    def write_snapshot(self, event: StoredEvent, jpeg: bytes) -> str:
        """Write or replace an event's snapshot atomically, and return its relative path."""
        partial_path = self.get_stem(event).with_suffix(PARTIAL_SUFFIX)
        partial_path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial_path.write_bytes(jpeg)
            return self.get_relative_path(partial_path.replace(partial_path.with_suffix(SNAPSHOT_SUFFIX)))
        finally:
            partial_path.unlink(missing_ok=True)

    def read_snapshot(self, event: StoredEvent | None) -> bytes | None:
        with suppress(OSError):
            if event and (path := self.resolve_path(event.snapshot)):
                return path.read_bytes()
        return None

    def update_file_fields(self, event: StoredEvent) -> StoredEvent:
        """Return the event with `snapshot`, `clip` and `size` set to match the files that exist."""
        snapshot, clip = self.resolve_path(event.snapshot), self.resolve_path(event.clip)
        return replace(
            event,
            snapshot=event.snapshot if snapshot else None,
            clip=event.clip if clip else None,
            size=sum(path.stat().st_size for path in (snapshot, clip) if path),
        )

    def delete_files(self, event: StoredEvent) -> None:
        """Delete the files that the event lists, and their date directory if that leaves it empty."""
        for path in filter(None, map(self.resolve_path, (event.snapshot, event.clip))):
            try:
                path.unlink(missing_ok=True)
            except PermissionError as error:  # raising would stop retention at this file for ever
                _logger.warning("Cannot delete %s: %s.", path, error.strerror)
            with suppress(OSError):
                path.parent.rmdir()


def parse_event_id(relative_path: str) -> int | None:
    match = _EVENT_ID.search(relative_path)
    return int(match[1]) if match else None
