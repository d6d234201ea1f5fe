"""The threads of one camera. No failure in them reaches another camera, and they reconnect until stopped."""

import math
import queue
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from unstill.core.errors import InputError, UnstillError
from unstill.core.redaction import get_logger, redact_text
from unstill.pipeline.frame_loop import FrameLoop
from unstill.pipeline.stop_token import StopToken
from unstill.pipeline.stream_reader import StreamReader
from unstill.report.scan_images import render_scene
from unstill.service.availability import AvailabilityLog
from unstill.service.camera_writer import CameraWriter
from unstill.service.config import CameraConfig
from unstill.service.geometry import GeometrySetting
from unstill.service.main_stream import MainStreamBuffer
from unstill.service.media import MediaDirectory
from unstill.service.notifications.dispatcher import Dispatcher
from unstill.service.recorder import EventRecorder
from unstill.service.status import CameraStatus
from unstill.service.store import EventStore
from unstill.service.stream_session import StreamSession
from unstill.service.warm_up import warm_up_kernels
from unstill.video.frame import Frame
from unstill.video.live import LiveVideo
from unstill.video.sources import resolve_source

_STALL_TIMEOUT = 10.0
_MIN_GAP = 3.0  # seconds
_MAX_ANALYSIS_LAG = 0.5  # seconds; beyond it, decoded frames are not analysed
_MAX_DECODING_LAG = 2.0  # seconds; beyond it, decoding skips to the newest keyframe
_OVERLOAD_HOLD_TIME = 60.0

_logger = get_logger(__name__)


class CameraWorker:
    def __init__(self, config: CameraConfig, store: EventStore, media: MediaDirectory, dispatcher: Dispatcher) -> None:
        options = config.options
        self._config, self._store, self._stop = config, store, StopToken()
        self.status, self.geometry = CameraStatus(options.name), GeometrySetting(config, store)
        self.health = self.status.health
        recorder = EventRecorder(options, store, media, dispatcher, self.status)
        self._writer = CameraWriter(options.name, recorder, AvailabilityLog(options, store, dispatcher))
        self._main_stream = MainStreamBuffer(options.before)
        self._connection_locks: list[threading.Lock] = []
        self._last_frame: Frame | None = None
        self._live_snapshot: tuple[Frame, bytes] | None = None
        self._last_arrival_time, self._last_drop_time = 0.0, -math.inf

    def start(self) -> None:
        options = self._config.options
        self._writer.thread.start()
        self._start_stream(options.name, options.substream or options.url, self._analyse_frames, self._handle_outage)
        if options.substream and options.clips:
            on_outage = partial(self.status.set_problem, "main_stream", log=False)
            self._start_stream(f"{options.name} (main stream)", options.url, self._buffer_packets, on_outage)

    def request_stop(self) -> None:
        self._stop.stop()

    def join(self, deadline: float) -> None:
        """Wait for the open event and its clip, but not for a thread that is blocked while connecting."""
        for lock in self._connection_locks:
            if lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
                lock.release()
        self._writer.request_stop()
        self._writer.thread.join(max(deadline - time.monotonic(), 1))

    def encode_live_snapshot(self) -> bytes | None:
        """Return the latest frame as a JPEG. Frames are encoded only on request."""
        frame, cached = self._last_frame, self._live_snapshot
        if frame and not (cached and cached[0] is frame):
            self._live_snapshot = cached = frame, render_scene(frame.rgb, float(frame.pixel_aspect))
        return cached[1] if cached else None

    def _start_stream(
        self,
        name: str,
        url: str,
        read_video: Callable[[LiveVideo, StreamReader[LiveVideo]], None],
        on_outage: Callable[[str], None],
    ) -> None:
        reader = StreamReader(name, partial(self._connect, url), self._stop, on_outage=on_outage)
        self._connection_locks.append(lock := threading.Lock())

        def read_connections() -> None:
            for video in reader:
                with lock:
                    if self._stop.is_stopped:
                        video.close()
                        video.release()
                    else:
                        self._read_connection(video, reader, read_video)

        threading.Thread(target=read_connections, name=f"unstill-{name}", daemon=True).start()

    def _connect(self, url: str) -> LiveVideo:
        options = self._config.options
        try:
            warm_up_kernels(options.model)
            return LiveVideo(
                resolve_source(url),
                buffer_packets=options.clips,
                max_lag=_MAX_DECODING_LAG,
                max_rate=self._config.settings.rate,
                fps=options.fps,
                threads=1,
                timeout=_STALL_TIMEOUT,
            )
        except Exception as error:
            raise InputError(self._describe_error(error)) from None

    def _read_connection(
        self,
        video: LiveVideo,
        reader: StreamReader[LiveVideo],
        read_video: Callable[[LiveVideo, StreamReader[LiveVideo]], None],
    ) -> None:
        try:
            with video:
                read_video(video, reader)
        except Exception as error:
            reader.failure = self._describe_error(error)
        self._writer.submit(self._writer.recorder.close_clip_from, video.packet_buffer)
        self._writer.submit(video.release)

    def _analyse_frames(self, video: LiveVideo, reader: StreamReader[LiveVideo]) -> None:
        health, writer = self.health, self._writer
        health.width, health.height, previous_drop_count = video.width, video.height, health.dropped_frame_count
        session = StreamSession(video, self._config, self.geometry, self._main_stream, self._store, writer, self.status)
        try:
            with closing(session), FrameLoop(video, stop=self._stop, max_lag=_MAX_ANALYSIS_LAG) as loop:
                for frame in loop:
                    if self._last_frame and health.state == "online":
                        self._record_gap(video, frame, self._last_frame)
                    self._last_frame, self._last_arrival_time = frame, frame.arrival_time or time.monotonic()
                    session.process_frame(frame, self._last_arrival_time)
                    reader.mark_frame()
                    self._update_health(previous_drop_count + loop.dropped_frame_count + video.dropped_frame_count)
        finally:
            health.is_moving = False
            writer.submit(writer.recorder.finish_event)

    def _record_gap(self, video: LiveVideo, frame: Frame, previous_frame: Frame) -> None:
        """A stall shorter than the timeout, or a long run of dropped frames, must not be shown as a quiet period."""
        gap = frame.time - previous_frame.time
        if not video.is_bursty:  # a camera's timestamps may ignore a stall, or jump without one
            gap = frame.arrival_time - previous_frame.arrival_time
        if gap > _MIN_GAP + 2 / min(video.fps, self._config.settings.rate):
            end_time = time.time() - (time.monotonic() - frame.arrival_time)
            self._writer.submit(self._writer.availability.add_gap, end_time - gap, end_time)

    def _buffer_packets(self, video: LiveVideo, reader: StreamReader[LiveVideo]) -> None:
        self._stop.add_callback(video.interrupt)
        try:
            for packet in video.packets():
                if self._stop.is_stopped:
                    break
                self._main_stream.add_packet(video, packet.time)
                reader.mark_frame()
                self.status.clear_problem("main_stream")
        finally:
            self._stop.remove_callback(video.interrupt)
            self._main_stream.clear()

    def _update_health(self, dropped_frame_count: int) -> None:
        health, now = self.health, time.monotonic()
        if health.state != "online":
            health.state = "online"
            self.status.clear_problem("stream")
            self._writer.submit(self._writer.availability.mark_online, time.time())
        health.frame_count, health.lag = health.frame_count + 1, round(now - self._last_arrival_time, 3)
        if dropped_frame_count > health.dropped_frame_count:
            health.dropped_frame_count, health.is_overloaded, self._last_drop_time = dropped_frame_count, True, now
            # FrameLoop logs it.
            self.status.set_problem("load", "The CPU is overloaded, so fewer frames are analysed.", log=False)
        elif health.is_overloaded and now - self._last_drop_time > _OVERLOAD_HOLD_TIME:
            health.is_overloaded = False
            self.status.clear_problem("load")

    def _handle_outage(self, cause: str) -> None:
        was_online = self.health.state == "online"
        self.health.state = "offline"
        self.health.disconnect_count += was_online
        self.status.set_problem("stream", cause, log=False)
        silence = time.monotonic() - self._last_arrival_time if was_online else 0.0
        with suppress(queue.ShutDown):
            self._writer.submit(self._writer.availability.mark_offline, time.time() - silence, redact_text(cause))

    def _describe_error(self, error: Exception) -> str:
        """The text of an unexpected error may quote the URL, in a form that only an exact match finds."""
        if isinstance(error, UnstillError):
            return str(error)
        _logger.debug("%s failed.", self.health.name, exc_info=error)
        urls = filter(None, (self._config.options.url, self._config.options.substream))
        return redact_text(f"{type(error).__name__}: {error}", urls)
