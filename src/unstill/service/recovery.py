"""Makes the store and the files agree after a crash."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from unstill.core.errors import InputError
from unstill.core.redaction import get_logger
from unstill.service.media import PARTIAL_SUFFIX, SNAPSHOT_SUFFIX, MediaDirectory
from unstill.service.notifications.dispatcher import Dispatcher
from unstill.service.records import StoredEvent, convert_timestamp
from unstill.service.retention import BATCH_SIZE
from unstill.service.store import EventStore
from unstill.video.clip_muxer import CLIP_FORMATS
from unstill.video.reader import Video

_logger = get_logger(__name__)


def recover_store(store: EventStore, media: MediaDirectory, dispatcher: Dispatcher) -> None:
    """Close the events that were open, and update those whose files retention had deleted without their rows."""
    for event in reversed(store.list_open_events()):
        dispatcher.publish_event(_close_interrupted_event(event, media))
        _logger.info("Recovered event %d of %s, which was open when the service ended.", event.id, event.camera)
    for event in store.list_deletable_media(BATCH_SIZE):
        if (updated := media.update_file_fields(event)) != event:
            store.database.submit_write(partial(store.save_event, updated))


def _close_interrupted_event(event: StoredEvent, media: MediaDirectory) -> StoredEvent:
    """Its row was written before its files, so every file that it may have is found from its stem."""
    stem, end = media.get_stem(event), event.start
    stem.with_suffix(PARTIAL_SUFFIX).unlink(missing_ok=True)
    event = replace(event, snapshot=media.get_relative_path(stem.with_suffix(SNAPSHOT_SUFFIX)), clip=None)
    for relative_path in (media.get_relative_path(stem.with_suffix(suffix)) for suffix in CLIP_FORMATS):
        if path := media.resolve_path(relative_path):
            if is_playable(path):
                event, end = replace(event, clip=relative_path), max(end, convert_timestamp(path.stat().st_mtime))
            else:
                path.unlink()
    return media.update_file_fields(replace(event, end=end, status="interrupted"))


def is_playable(clip: Path) -> bool:
    with suppress(InputError), Video(clip, threads=1):
        return True
    return False
