"""Scanning of one live input, with reconnection. Its results go to a sink as messages that it does not modify again."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import datetime, timedelta
from typing import Any

import msgspec
import numpy as np

from unstill.core.errors import InputError, OutputError, UnstillError
from unstill.core.redaction import get_logger, redact_text
from unstill.core.timecode import format_time
from unstill.events.heatmap import accumulate_heatmap, create_heatmap
from unstill.events.records import Event, FileResult, Gap
from unstill.jobs.scan.config import ScanConfig
from unstill.jobs.scan.event_clips import (
    MediaRequest,
    add_problem,
    get_media_stem,
    write_event_media,
    write_scene_images,
)
from unstill.jobs.scan.inputs import ScanInput
from unstill.jobs.scan.stream_session import StreamEvent, StreamSession
from unstill.pipeline.frame_loop import FrameLoop
from unstill.pipeline.stop_token import StopToken
from unstill.pipeline.stream_reader import StreamReader
from unstill.report.scan_images import render_scene
from unstill.video.frame import Frame
from unstill.video.live import LiveVideo

type StreamMessage = Event | Gap | FileResult
"""A FileResult is a snapshot of the input's status, without its events."""

_STALL_SECONDS = 3.0  # without frames on an open connection, from which there is a gap
_MAX_RETRY_INTERVAL = 1.0
_MAX_PROBE_SECONDS = 1.0  # of frames that FFmpeg buffers while it opens a stream
_MAX_PROBLEM_COUNT = 50
_MAX_PENDING_CLIPS = 4

_logger = get_logger(__name__)


class StreamWorker:
    """Call `run` on a thread of its own. Times are the stream's, plus the wall-clock duration of each outage.

    `should_retry` is asked after each failure. `is_incomplete` becomes True if `stop` ends an input that has an end.
    """

    def __init__(
        self,
        scan_input: ScanInput,
        config: ScanConfig,
        stop: StopToken,
        sink: Callable[[StreamWorker, StreamMessage], None],
        should_retry: Callable[[StreamWorker], bool],
    ) -> None:
        self.input, self._config, self._stop, self._sink = scan_input, config, stop, sink
        self._result = FileResult(path=scan_input.path)
        self.reader = StreamReader(
            scan_input.path,
            self._connect,
            stop,
            max_retry_interval=_MAX_RETRY_INTERVAL,
            should_retry=lambda: self._can_retry() and should_retry(self),
        )
        self._session: StreamSession | None = None
        self._offset, self._max_track_id, self._event_count = 0.0, 0, 0
        self._probe_seconds = 0.0
        self._heatmap: np.ndarray | None = None
        # Clips are written and messages are sent in order, on a thread that does not delay the stream.
        self._writer = ThreadPoolExecutor(1, "unstill-clips")
        self._writes: list[Future[None]] = []
        self.is_incomplete = False

    @property
    def has_frames(self) -> bool:
        return self._result.frames > 0

    def run(self) -> None:
        """Scan until the input ends or the worker is stopped. Only an OutputError is raised."""
        with self._writer:
            try:
                self._scan_connections()
            except OutputError:
                raise
            except Exception as error:
                _logger.debug("The scan of %s failed.", self.input.path, exc_info=error)
                cause = str(error) if isinstance(error, UnstillError) else f"{type(error).__name__}: {error}"
                _logger.warning("The scan of %s has ended. %s", self.input.path, cause)
                self._add_problems([redact_text(cause)])
            self._submit_write(self._finalize_result)
            self._wait_for_writes(0)

    def _scan_connections(self) -> None:
        for video in self.reader:
            if self._scan_connection(video):
                break
        if not self.has_frames:
            self._add_problems([self.reader.failure or "It delivered no frames."])
        elif not self.reader.is_connected:
            duration = self._result.duration
            self._add_problems([f"The stream was lost at {format_time(duration)} and did not come back."])
            self._add_gap(min(duration + self.reader.outage_seconds, self._config.end))

    def _can_retry(self) -> bool:
        is_url = self.input.source is not None and self.input.source.kind == "url"
        return is_url and self._result.duration + self.reader.outage_seconds < self._config.end

    def _connect(self) -> LiveVideo:
        """Open the source on another thread, since a silent one would block `stop`."""
        future: Future[LiveVideo] = Future()
        start_time = time.monotonic()
        threading.Thread(target=self._open_video, args=[future], name="unstill-connect", daemon=True).start()
        while not wait([future], 0.1).done:
            if self._stop.is_stopped:
                future.add_done_callback(_close_unused_video)
                raise InputError("The scan was stopped before it delivered a frame.")
        self._probe_seconds = min(time.monotonic() - start_time, _MAX_PROBE_SECONDS)
        return future.result()

    def _open_video(self, future: Future[LiveVideo]) -> None:
        config, output = self._config, self._config.output
        options: dict[str, Any] = {"fps": config.fps, "max_rate": config.settings.rate, "hwaccel": config.hwaccel}
        if not self.has_frames:
            options |= {"start": config.start, "end": config.end if config.end < math.inf else None}
        try:
            assert self.input.source
            video = LiveVideo(self.input.source, buffer_packets=output is not None, **options)
            video.packet_buffer.keep_from = video.start - (output.before if output else 0)
            future.set_result(video)
        except Exception as error:
            future.set_exception(error)

    def _scan_connection(self, video: LiveVideo) -> bool:
        """Scan until the connection ends. Return True if the input has ended too."""
        result, end, previous_frame_count = self._result, self._config.end, self._result.frames
        self._offset = result.duration + self.reader.outage_seconds - self._probe_seconds if self.has_frames else 0.0
        try:
            with video, FrameLoop(video, stop=self._stop) as loop:
                for frame in loop:
                    if frame.time + self._offset >= end:
                        return True
                    self._process_frame(frame, video)
                    result.frames = previous_frame_count + video.frames_read
        except InputError as error:
            self.reader.failure = str(error)
            return False
        finally:
            self._end_session()
            self._submit_write(video.release)
            self._add_problems(video.problems)
            if video.frames_read and self.reader.is_connected and not self._stop.is_stopped:
                result.frames = previous_frame_count + video.frames_read
                result.duration = round(min(video.read_until + self._offset, end), 3)
        if loop.is_incomplete:
            self.is_incomplete = True
            self._add_problems([f"The scan was stopped at {format_time(result.duration)}."])
        return self._stop.is_stopped or video.is_finite or result.duration >= end - 1 / video.fps

    def _process_frame(self, frame: Frame, video: LiveVideo) -> None:
        result = self._result
        if self._session and not video.is_bursty:
            stall_seconds = self.reader.outage_seconds - (frame.time + self._offset - result.duration)
            if stall_seconds > _STALL_SECONDS:
                self._end_session()
                self._offset += stall_seconds
        time = frame.time + self._offset
        if not self.has_frames:
            self._describe_stream(frame, video)
        elif not self._session or (
            time - result.duration > 0.5 and any(abs(end - frame.time) < 0.5 for _, end in video.gaps[-3:])
        ):
            self._add_gap(time)
        if not self._session:
            self._session = StreamSession(video, self._config, self._offset, self._max_track_id, self._submit_event)
        analysed_frame_count = self._session.detector.analysed_frames
        self._session.add_frame(frame)
        result.analysed_frames += self._session.detector.analysed_frames - analysed_frame_count
        result.analysed_size = self._session.detector.analysed_size
        result.duration = round(time + 1 / video.fps, 3)
        self.reader.mark_frame()

    def _describe_stream(self, frame: Frame, video: LiveVideo) -> None:
        result = self._result
        result.width, result.height, result.fps = frame.width, frame.height, video.fps
        if not video.is_finite:
            result.clock = (datetime.now().astimezone() - timedelta(seconds=frame.time)).replace(microsecond=0)
        if output := self._config.output:
            scene_jpeg = render_scene(frame.rgb, float(video.pixel_aspect))
            write_scene_images(result, scene_jpeg, None, self.input.name, output)

    def _end_session(self) -> None:
        session, self._session = self._session, None
        if session:
            session.finish()

    def _add_gap(self, end: float) -> None:
        start, self._result.duration = self._result.duration, round(end, 3)
        self._result.gaps.append((start, self._result.duration))
        self._submit_write(self._send_message, Gap(self._result.path, start, self._result.duration))

    def _add_problems(self, problems: list[str]) -> None:
        self._submit_write(self._record_problems, problems)

    def _submit_event(self, item: StreamEvent) -> None:
        self._max_track_id = max([self._max_track_id, *item.event.track_ids])
        self._submit_write(self._write_event, item)

    def _submit_write(self, function: Callable[..., None], *arguments: Any) -> None:
        self._writes.append(self._writer.submit(function, *arguments))
        self._wait_for_writes(_MAX_PENDING_CLIPS)

    def _wait_for_writes(self, max_pending_count: int) -> None:
        """Raise the exception of any write that has failed."""
        while self._writes and (len(self._writes) > max_pending_count or self._writes[0].done()):
            self._writes.pop(0).result()

    # The methods below run on the writer's thread.

    def _record_problems(self, problems: list[str]) -> None:
        for problem in problems[: _MAX_PROBLEM_COUNT - len(self._result.problems)]:
            add_problem(self._result, problem)

    def _write_event(self, item: StreamEvent) -> None:
        result, output = self._result, self._config.output
        result.occupancy = "occupied"
        if not self._config.selects_event(event := item.event.attach_to_file(result)):
            result.filtered.append((event.start, event.end))
            return
        self._event_count += 1
        if output and item.create_clip:
            request = MediaRequest(event, self._event_count, item.frame_size, segments=item.segments * output.boxes)
            stem = get_media_stem(output, self.input.name, request.number)
            media = write_event_media(request, item.create_clip, stem, output)
            media.apply_to_event(event)
            self._record_problems([media.problem] if media.problem else [])
            self._heatmap = create_heatmap(*item.frame_size) if self._heatmap is None else self._heatmap
            accumulate_heatmap(self._heatmap, item.segments, *item.frame_size)
            write_scene_images(result, None, self._heatmap, self.input.name, output)
        self._send_message(event)

    def _finalize_result(self) -> None:
        result = self._result
        if result.problems:
            result.status = "damaged" if result.frames else "failed"
        elif result.occupancy != "occupied" and not result.gaps:
            result.occupancy = "empty"
        self._sink(self, self._copy_status())

    def _send_message(self, message: Event | Gap) -> None:
        self._sink(self, self._copy_status())
        self._sink(self, message)

    def _copy_status(self) -> FileResult:
        """Return a snapshot of the result so far, without its events."""
        result = self._result
        scanned = min(self._config.start, result.duration), result.duration
        return msgspec.structs.replace(
            result, scanned=scanned, events=[], gaps=result.gaps.copy(), filtered=result.filtered.copy()
        )


def _close_unused_video(future: Future[LiveVideo]) -> None:
    if not future.exception():
        future.result().close()
        future.result().release()
