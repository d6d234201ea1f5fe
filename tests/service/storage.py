"""The store, the media directory and the dispatcher without cameras, and events to put in them."""

import time
from contextlib import closing, contextmanager
from datetime import timedelta
from types import SimpleNamespace

from msgspec.structs import replace

from unstill.service.config_loader import load_config
from unstill.service.database import Database
from unstill.service.media import MediaDirectory
from unstill.service.notifications.dispatcher import Dispatcher, create_sinks
from unstill.service.records import StoredEvent, convert_timestamp
from unstill.service.retention import RetentionPolicy
from unstill.service.store import EventStore

DAY = 86_400
UNOPENED_CAMERAS = [{"name": name, "url": f"rtsp://127.0.0.1/{name}"} for name in ("door", "yard")]
"""For configurations that are parsed but whose cameras are never started."""


@contextmanager
def open_storage(directory, **document):
    config = load_config({"cameras": UNOPENED_CAMERAS} | document, directory=directory)
    directory.mkdir(exist_ok=True)
    with closing(Database(directory)) as database:
        store, media = EventStore(database), MediaDirectory(directory, config.retention)
        dispatcher = Dispatcher(config, create_sinks(config), store, media)
        retention = RetentionPolicy(config.retention, store, media)
        dispatcher.start()
        try:
            yield SimpleNamespace(config=config, store=store, media=media, dispatcher=dispatcher, retention=retention)
        finally:
            dispatcher.stop()


def create_event(storage, start_time=None, camera="door", **fields):
    """Return a complete event of 5 s that is not stored yet."""
    start = convert_timestamp(time.time() if start_time is None else start_time)
    fields = {"end": start + timedelta(seconds=5), "status": "complete"} | fields
    return StoredEvent(id=storage.store.allocate_event_id(), camera=camera, start=start, **fields)


def add_event(storage, start_time=None, camera="door", *, snapshot=None, clip=None, starred=False, **fields):
    """Store an event. `snapshot` and `clip` are the contents of its files."""
    event = create_event(storage, start_time, camera, **fields)
    if snapshot:
        event = replace(event, snapshot=storage.media.write_snapshot(event, snapshot))
    if clip:
        path = storage.media.get_stem(event).with_suffix(".mp4")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(clip)
        event = replace(event, clip=storage.media.get_relative_path(path))
    storage.store.save_event(storage.media.update_file_fields(event))
    storage.store.set_starred(event.id, starred)
    return storage.store.get_event(event.id)


def list_media_files(directory):
    return {path.relative_to(directory).as_posix() for path in (directory / "media").rglob("*") if path.is_file()}
