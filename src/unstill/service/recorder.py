"""Writes one camera's events: rows, snapshots and clips. Its methods run on the camera's writer thread."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from unstill.core.errors import OutputError, UnstillError
from unstill.report.scan_images import render_thumbnail
from unstill.service.config import CameraOptions
from unstill.service.event_builder import Snapshot
from unstill.service.media import MediaDirectory
from unstill.service.notifications.dispatcher import Dispatcher
from unstill.service.records import StoredEvent
from unstill.service.recovery import is_playable
from unstill.service.status import CameraStatus
from unstill.service.store import EventStore
from unstill.video.clips import ClipWriter
from unstill.video.packet_buffer import PacketBuffer

_SNAPSHOT_MAX_SIDE = 960


class ClipSource(NamedTuple):
    packet_buffer: PacketBuffer
    time_offset: float = 0.0
    """Its own time minus that of the analysed stream."""


@dataclass
class _Recording:
    event: StoredEvent
    snapshot: Snapshot
    source: ClipSource
    writer: ClipWriter | None = None
    written_until: float = -math.inf
    end_time: float = math.inf


class EventRecorder:
    """Times are those of the analysed stream. A file that cannot be written never prevents a notification."""

    def __init__(
        self,
        options: CameraOptions,
        store: EventStore,
        media: MediaDirectory,
        dispatcher: Dispatcher,
        status: CameraStatus,
    ) -> None:
        self._options, self._store, self._media = options, store, media
        self._dispatcher, self._status = dispatcher, status
        self._recording: _Recording | None = None

    def start_event(self, event: StoredEvent, snapshot: Snapshot, source: ClipSource, start_time: float) -> None:
        self.finish_event()  # the padding of the previous clip gives way, so that notifications stay in order
        # The row comes first, so that recovery finds every file.
        self._store.database.submit_write(partial(self._store.save_event, event))
        self._recording = recording = _Recording(event, snapshot, source)
        self._status.clear_problem("files")
        self._write_snapshot(recording)
        if self._options.clips:
            with self._report_file_errors():
                self._check_free_space()
                recording.written_until = start_time - self._options.before
                clip_start = recording.written_until + source.time_offset
                recording.writer = ClipWriter(source.packet_buffer, self._media.get_stem(event), clip_start)
                recording.event = replace(recording.event, clip=self._media.get_relative_path(recording.writer.path))
            self._extend_clip(recording, snapshot.frame.time)
        self._publish_event(recording)

    def update_event(self, event: StoredEvent) -> None:
        if recording := self._recording:
            _set_event(recording, event)
            self._publish_event(recording)

    def end_event(self, event: StoredEvent, snapshot: Snapshot, end_time: float) -> None:
        """The event is published when its clip has been padded, by `advance_to` or `finish_event`."""
        if recording := self._recording:
            _set_event(recording, event)
            recording.end_time = end_time + self._options.after
            if snapshot != recording.snapshot or not recording.event.snapshot:
                recording.snapshot = snapshot
                self._write_snapshot(recording)

    def advance_to(self, time: float, last_motion_time: float) -> float:
        """Extend the clip, and return the time from which it still needs packets."""
        if recording := self._recording:
            if time >= recording.end_time:
                self.finish_event()
            else:
                self._extend_clip(recording, min(time, last_motion_time + self._options.after))
                return recording.written_until if recording.writer else math.inf
        return math.inf

    def finish_event(self) -> None:
        recording, self._recording = self._recording, None
        if recording is None:
            return
        self._extend_clip(recording, recording.end_time)
        self._close_clip(recording)
        if recording.event.status == "open":  # the analysis failed
            recording.event = replace(recording.event, status="interrupted", end=recording.event.start)
        self._publish_event(recording)

    def close_clip_from(self, packet_buffer: PacketBuffer) -> None:
        """Close the clip if it is copied from this buffer, whose connection has ended. The event continues."""
        if (recording := self._recording) and recording.source.packet_buffer is packet_buffer:
            self._extend_clip(recording, recording.end_time)
            self._close_clip(recording)

    def _extend_clip(self, recording: _Recording, time: float) -> None:
        if recording.writer:
            with self._report_file_errors():
                self._check_free_space()
                recording.writer.write_until(time + recording.source.time_offset)
                recording.written_until = max(recording.written_until, time)
                return
            self._close_clip(recording)

    def _close_clip(self, recording: _Recording) -> None:
        writer, recording.writer = recording.writer, None
        if writer is None:
            return
        with self._report_file_errors():
            writer.close()
            with writer.path.open("rb+") as file:
                os.fsync(file.fileno())
            return
        if not is_playable(writer.path):
            with suppress(OSError):
                writer.path.unlink()

    def _write_snapshot(self, recording: _Recording) -> None:
        with self._report_file_errors():
            self._check_free_space()
            frame, box = recording.snapshot
            jpeg = render_thumbnail(frame.rgb, box, pixel_aspect=float(frame.pixel_aspect), max_side=_SNAPSHOT_MAX_SIDE)
            recording.event = replace(recording.event, snapshot=self._media.write_snapshot(recording.event, jpeg))

    def _publish_event(self, recording: _Recording) -> None:
        with self._report_file_errors():
            recording.event = self._media.update_file_fields(recording.event)
        self._dispatcher.publish_event(recording.event)

    def _check_free_space(self) -> None:
        if not self._media.has_free_space():
            raise OutputError("The disk is nearly full.")

    @contextmanager
    def _report_file_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, UnstillError) as error:
            self._status.set_problem("files", f"A clip or snapshot is missing or incomplete. {error}")


def _set_event(recording: _Recording, event: StoredEvent) -> None:
    recording.event = replace(event, snapshot=recording.event.snapshot, clip=recording.event.clip)
