"""The frame loop of every job: progress, cancellation, Ctrl-C and load shedding."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from time import monotonic
from typing import Literal, Self

from unstill.core.redaction import get_logger
from unstill.pipeline.stop_token import StopToken
from unstill.video.frame import Frame
lazy from unstill.video.reader import Video

type Progress = Callable[[float, float | None], None]
"""Called with the seconds processed and the total seconds, or None if the total is unknown."""

_OVERLOAD_WARNING_INTERVAL = 600.0  # seconds of stream time

_logger = get_logger(__name__)


@dataclass(frozen=True)
class ReadSummary:
    """How much of a video was read.

    The fields are those of `Video`. `status` is ``"stopped"`` if a `StopToken` ended the job before the end of its
    input.
    """

    source: str
    frames: int
    status: Literal["ok", "damaged", "stopped"]
    problems: list[str]
    gaps: list[tuple[float, float]]


class FrameLoop:
    """Iterates over the frames of a video. Put the loop inside ``with``, which applies the rule for Ctrl-C.

    An unbounded input, such as a camera, has no other end: after its first frame Ctrl-C ends the ``with`` block
    normally, and the caller keeps its results. For any other input, KeyboardInterrupt propagates.

    Parameters
    ----------
    video : Video
    progress : callable, optional
        Called after each frame with the seconds processed and the total seconds.
    stop : StopToken, optional
        Ends the loop before the next frame, even while a live input is silent.
    max_lag : float, optional
        Drop frames while the loop body is more than this many seconds behind real time.
    frames : iterable of Frame, optional
        The frames of `video`, if the caller has buffered them.

    Attributes
    ----------
    dropped_frame_count : int
        The frames dropped because of `max_lag`.
    """

    def __init__(
        self,
        video: Video,
        *,
        progress: Progress | None = None,
        stop: StopToken | None = None,
        max_lag: float | None = None,
        frames: Iterable[Frame] | None = None,
    ) -> None:
        self._video, self._progress, self._max_lag = video, progress, max_lag
        self._frames = video if frames is None else frames
        self._stop = stop or StopToken()
        self._frame_count = 0
        self._was_stopped = False
        self.dropped_frame_count = 0

    @property
    def is_incomplete(self) -> bool:
        """Whether the loop was stopped before the end of an input that has one."""
        return self._was_stopped and not self._video.is_unbounded

    def get_summary(self) -> ReadSummary:
        video = self._video
        status: Literal["ok", "damaged", "stopped"] = "stopped" if self.is_incomplete else video.status
        # The decoder reads ahead, so after a stop it has counted frames that were never processed.
        frame_count = self._frame_count if self._was_stopped else video.frames_read
        return ReadSummary(video.name, frame_count, status, video.problems, video.gaps)

    def __enter__(self) -> Self:
        self._stop.add_callback(self._video.interrupt)
        return self

    def __exit__(self, _error_type: object, error: BaseException | None, _traceback: object) -> bool | None:
        self._stop.remove_callback(self._video.interrupt)
        if isinstance(error, KeyboardInterrupt) and self._video.is_unbounded and self._frame_count:
            _logger.debug("Ctrl-C ended %s after %d frames.", self._video.name, self._frame_count)
            self._was_stopped = True
            return True
        return None

    def __iter__(self) -> Iterator[Frame]:
        video = self._video
        end = min(filter(None, (video.end, video.duration)), default=None)
        frames = self._frames if self._max_lag is None else self._drop_late_frames(self._max_lag)
        if not self._stop.is_stopped:
            for frame in frames:
                yield frame
                self._frame_count += 1
                if self._progress:
                    self._progress(frame.time - video.start, end and end - video.start)
                if self._stop.is_stopped:
                    break
        self._was_stopped = self._stop.is_stopped

    def _drop_late_frames(self, max_lag: float) -> Iterator[Frame]:
        """Lag is processing time minus stream time, so neither clock drift nor a network stall causes drops."""
        lag, previous_time, warning_time = 0.0, math.inf, -math.inf
        request_time = math.inf
        for frame in self._frames:
            if frame.arrival_time:  # The wait for a frame that had already arrived was spent decoding it.
                lag += min(max(monotonic() - max(request_time, frame.arrival_time), 0.0), 2 * max_lag + 1)
            lag, previous_time = max(lag - max(frame.time - previous_time, 0.0), 0.0), frame.time
            if lag <= max_lag:
                start_time = monotonic()
                yield frame
                # One slow call, such as a kernel compilation, must not cause a long run of dropped frames.
                lag += min(monotonic() - start_time, 2 * max_lag + 1)
                request_time = monotonic()
                continue
            self.dropped_frame_count, request_time = self.dropped_frame_count + 1, monotonic()
            if frame.time - warning_time > _OVERLOAD_WARNING_INTERVAL:
                warning_time = frame.time
                _logger.warning("Analysis of %s is %.1f s behind; frames are being dropped.", self._video.name, lag)
