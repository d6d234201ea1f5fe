"""H.264 copies, made on demand, of clips that a browser cannot play. Only the most recent few are kept."""

import threading
from contextlib import suppress
from pathlib import Path

from unstill.core.errors import OutputError
from unstill.service.media import MediaDirectory
from unstill.video.reader import Video
from unstill.video.transcode import transcode_video

_SLOT_COUNT = 4
_MAX_SIDE = 960


class PreviewCache:
    """The files have fixed names, so a crash leaves nothing that the next start does not delete."""

    def __init__(self, media: MediaDirectory) -> None:
        self._media, self._lock = media, threading.Lock()
        self._slots: dict[Path, tuple[Path, int] | None] = {
            media.directory / f".unstill-preview-{index}.mp4": None for index in range(_SLOT_COUNT)
        }
        self.clear()

    def clear(self) -> None:
        for path in list(self._slots):
            with suppress(OSError):
                path.unlink()

    def get_preview(self, clip: Path) -> Path:
        """Return the path of the copy. One clip is transcoded at a time, to leave the CPU to the cameras."""
        source = clip, clip.stat().st_size
        with self._lock:
            path = next((path for path, cached in self._slots.items() if cached == source), None)
            if path is None:
                if not self._media.has_free_space():
                    raise OutputError("There is no disk space for a preview.")
                path = next(iter(self._slots))
                self._slots[path] = None
                path.unlink(missing_ok=True)
                transcode_video(Video(clip, threads=1), path, max_side=_MAX_SIDE)
            del self._slots[path]  # reinserting it makes the first slot the least recently used
            self._slots[path] = source
            return path
