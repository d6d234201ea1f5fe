"""Analyses the frames of one connection, and passes the results to the camera's writer thread."""

import math
import threading
import time
from dataclasses import replace
from datetime import datetime
from functools import partial

from unstill.analytics.lines import LineCounter
from unstill.core.errors import UsageError
from unstill.events.detector import MotionDetector, MotionUpdate
from unstill.events.records import Event
from unstill.kernels.threads import count_available_cores
from unstill.service.camera_writer import CameraWriter
from unstill.service.config import CameraConfig
from unstill.service.event_builder import BestViews, EventBuilder
from unstill.service.geometry import Geometry, GeometrySetting
from unstill.service.main_stream import MainStreamBuffer
from unstill.service.recorder import ClipSource
from unstill.service.records import StoredCrossing, StoredEvent, convert_timestamp
from unstill.service.status import CameraStatus
from unstill.service.store import EventStore
from unstill.video.frame import Frame
from unstill.video.live import LiveVideo

_CLIP_WRITE_INTERVAL = 1.0  # seconds of stream time
_MAX_SPLIT_DELAY = 15.0  # seconds from the point at which `max_length` splits an event to the detector's report of it
_MAX_SLOT_WAIT = 0.25  # seconds, after which a camera proceeds without a slot

# More threads than this in the detector at once only compete for the GIL and the processor's caches.
_analysis_slots = threading.Semaphore(count_available_cores() + 1)


class StreamSession:
    """Each connection has a new background model, so a camera that returns with another view raises no event."""

    def __init__(
        self,
        video: LiveVideo,
        config: CameraConfig,
        geometry: GeometrySetting,
        main_stream: MainStreamBuffer,
        store: EventStore,
        writer: CameraWriter,
        status: CameraStatus,
    ) -> None:
        self._video, self._config, self._geometry, self._main_stream = video, config, geometry, main_stream
        self._store, self._writer, self._status = store, writer, status
        self._builder: EventBuilder | None = None
        self._views = BestViews()
        self._last_frame: Frame | None = None
        self._arrival_time, self._next_write_time = 0.0, -math.inf
        self._create_detector()

    def process_frame(self, frame: Frame, arrival_time: float) -> None:
        if self._geometry.current is not self._applied_geometry:
            self.close()
            self._create_detector()
        self._last_frame, self._arrival_time = frame, arrival_time
        update = self._update_detector(frame)
        self._handle_update(update, frame)
        if update.is_analysed:
            for crossing in self._line_counter.update(update.tracks):
                stored = StoredCrossing(
                    camera=self._config.options.name,
                    line=crossing.line,
                    direction=crossing.direction,
                    track_id=crossing.id,
                    time=self._convert_time(crossing.time, frame),
                )
                self._writer.submit(self._store.database.submit_write, partial(self._store.save_crossing, stored))
        if update.ended or frame.time >= self._next_write_time:
            self._next_write_time = frame.time + _CLIP_WRITE_INTERVAL
            pending_time, last_motion_time = self._detector.earliest_pending_time, frame.time
            if self._builder:  # its packets are already on disk
                pending_time = max(pending_time, frame.time - _MAX_SPLIT_DELAY)
                last_motion_time = self._builder.last_motion_time
            else:
                self._views.discard_before(pending_time)
            self._writer.submit(self._advance_recording, frame.time, last_motion_time, pending_time)

    def close(self) -> None:
        """End the open event."""
        if self._last_frame:
            self._handle_update(self._detector.finish(), self._last_frame)

    def _update_detector(self, frame: Frame) -> MotionUpdate:
        # The object detector can take seconds, for which it must not hold a slot that other cameras wait for.
        has_slot = not self._config.settings.detect and _analysis_slots.acquire(timeout=_MAX_SLOT_WAIT)
        try:
            return self._detector.update(frame)
        finally:
            if has_slot:
                _analysis_slots.release()

    def _create_detector(self) -> None:
        try:
            geometry = self._geometry.fit_to_frame(self._video.width, self._video.height)
            self._status.clear_problem("zones")
        except UsageError as error:
            geometry = Geometry()
            self._status.set_problem("zones", f"{error} The whole frame is watched instead.")
        self._applied_geometry = self._geometry.current
        settings = replace(self._config.settings, zones=geometry.zones, exclude=geometry.exclude)
        self._detector = MotionDetector(self._config.options.model, settings)
        self._line_counter = LineCounter(geometry.lines)

    def _handle_update(self, update: MotionUpdate, frame: Frame) -> None:
        """Starts and ends alternate, and one update may hold several."""
        started, ended = list(update.started), list(update.ended)
        if update.is_analysed and update.is_moving:
            self._views.add_update(update, frame)
        if self._builder and update.is_analysed and not ended and self._builder.add_update(update):
            self._writer.submit(self._writer.recorder.update_event, self._builder.build_open_event())
        while ended if self._builder else started:
            if self._builder:
                self._end_event(self._builder, ended.pop(0))
            else:
                self._start_event(started.pop(0), frame)
        self._status.health.is_moving = self._builder is not None

    def _start_event(self, detected: Event, frame: Frame) -> None:
        event = StoredEvent(
            id=self._store.allocate_event_id(),
            camera=self._config.options.name,
            start=self._convert_time(detected.start, frame),
            score=detected.score,
            width=frame.width,
            height=frame.height,
        )
        self._views.discard_before(detected.start)
        self._builder = builder = EventBuilder(event, detected, frame, self._views)
        source = self._main_stream.get_clip_source(frame.time, self._arrival_time)
        source = source or ClipSource(self._video.packet_buffer)
        start_event = self._writer.recorder.start_event
        self._writer.submit(start_event, builder.build_open_event(), builder.get_snapshot(), source, detected.start)
        self._status.health.event_count += 1

    def _end_event(self, builder: EventBuilder, detected: Event) -> None:
        event = builder.build_complete_event(detected)
        self._writer.submit(self._writer.recorder.end_event, event, builder.get_snapshot(), detected.end)
        self._builder, self._views = None, BestViews()

    def _advance_recording(self, frame_time: float, last_motion_time: float, pending_time: float) -> None:
        """This runs on the writer thread, so no packet is evicted before the clips that were requested have it."""
        needed_time = self._writer.recorder.advance_to(frame_time, last_motion_time)
        keep_from = min(needed_time, pending_time - self._config.options.before)
        self._video.packet_buffer.keep_from, self._main_stream.history_length = keep_from, frame_time - keep_from

    def _convert_time(self, stream_time: float, frame: Frame) -> datetime:
        age = (time.monotonic() - self._arrival_time) + (frame.time - stream_time)
        return convert_timestamp(time.time() - age)
