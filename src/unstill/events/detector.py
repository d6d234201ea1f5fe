"""The per-frame motion detector, for callers that own the frame loop."""

import math
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import compress
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from unstill.classification.object_detector import load_detector
from unstill.classification.records import LabelledObject
from unstill.core.errors import UsageError
from unstill.events.class_gate import ClassGate
from unstill.events.event_stream import EventStream
from unstill.events.records import Event
from unstill.events.segment_detector import SegmentDetector
from unstill.events.settings import ScanSettings
from unstill.events.timeline import MotionSegment, SegmentGroup, Timeline
from unstill.events.track_labeller import TrackLabeller
from unstill.models.base import Model
from unstill.models.registry import create_from_spec
from unstill.pipeline.array_frame import ArrayFrame
from unstill.pipeline.working_resolution import copy_for_min_area
from unstill.tracking.tracker import Tracker
from unstill.tracking.tracks import Tracks
from unstill.video.frame import Frame

LIVE_MAX_LENGTH = 120.0
"""The default `max_length` of live input, in seconds. An event's segments are held in memory until it ends."""

_LIVE_LOOKBACK_SECONDS = 8.0  # bounds the delay of an event's end while an unconfirmed track moves in place
_RATE_TOLERANCE = 0.99  # of one interval, so that frames that `Video(max_rate=rate)` selected are all analysed


@dataclass(frozen=True, kw_only=True, eq=False)
class MotionUpdate:
    """The result of `MotionDetector.update`. Coordinates are source pixels, and times are seconds.

    Attributes
    ----------
    time : float
        Of the frame.
    is_moving : bool
        Whether any object is moving now.
    boxes : (N, 4) array of int
        The x, y, width and height of each moving object.
    track_ids : (N,) array of int
        One for each box. They are 0 in a time-lapse, where objects are not tracked.
    zones : list of str
        The zones in which an object is moving now.
    started : list of Event
        The events that this frame confirmed, as known so far.
    ended : list of Event
        The events that have ended, complete. The n-th event to end is the n-th that started.
    objects : list of LabelledObject
        With `detect`, the labels known so far in the open event.
    tracks : Tracks
        All tracked objects in view, including stationary and unconfirmed ones.
    ended_track_ids : list of int
        The tracks that ended with this frame.
    is_analysed : bool
        False if the frame was skipped, because of `rate` or because it was unchanged. `boxes`, `track_ids`, `zones`
        and `tracks` are then those of the last analysed frame.
    ended_groups : list of SegmentGroup
        The trajectories of each event in `ended`.
    """

    time: float
    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4), int))
    track_ids: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    zones: list[str] = field(default_factory=list)
    started: list[Event] = field(default_factory=list)
    ended: list[Event] = field(default_factory=list)
    objects: list[LabelledObject] = field(default_factory=list)
    tracks: Tracks = field(default_factory=lambda: Tracker().alive)
    ended_track_ids: list[int] = field(default_factory=list)
    is_analysed: bool = False
    ended_groups: list[SegmentGroup] = field(default_factory=list, repr=False)

    @property
    def is_moving(self) -> bool:
        return len(self.boxes) > 0


class MotionDetector:
    """Detects moving objects and motion events in one stream, frame by frame, as `scan` does.

    Memory use is constant. Calls from several threads are serialised, and separate instances run in parallel.

    Parameters
    ----------
    model : str or Model, optional
        ``NAME[:KEY=VALUE,...]``, or a model, which continues to learn.
    settings : ScanSettings, optional
    fps : float, optional
        Frames a second, for arrays that are given without a time. By default the model's, which is 25.
    channels : {"rgb", "bgr"}, optional
        The channel order of arrays. By default the model's, which is RGB. OpenCV's arrays are BGR.
    **scan_settings
        Any field of `ScanSettings`: `min_area`, `min_length`, `merge`, `max_length` (120 s by default), `rate`,
        `zones`, `exclude`, `detect`, `detector`, `classes`, `keep_unknown`. With `classes`, an event starts when its
        first selected label is known. The object detector runs inside `update`.

    Examples
    --------
    >>> detector = MotionDetector("plate", fps=10)
    >>> for index in range(10):
    ...     frame = np.full((120, 160), 90, np.uint8)
    ...     if index:
    ...         frame[40:80, 10 * index : 10 * index + 20] = 220
    ...     update = detector.update(frame)
    >>> update.is_moving, update.boxes.tolist(), update.track_ids.tolist()
    (True, [[90, 40, 20, 40]], [1])
    >>> [(event.start, event.end) for event in detector.finish().ended]
    [(0.1, 0.9)]
    """

    def __init__(
        self,
        model: str | Model | None = None,
        settings: ScanSettings | None = None,
        *,
        fps: float | None = None,
        channels: Literal["rgb", "bgr"] | None = None,
        **scan_settings: Any,
    ) -> None:
        settings = ScanSettings.from_names(vars(settings or ScanSettings()) | scan_settings)
        self.settings = replace(settings, max_length=settings.max_length or LIVE_MAX_LENGTH)
        self.model = create_from_spec(model, **({"channels": channels} if channels else {}))
        if channels not in (None, self.model.channels):
            raise UsageError(f"channels={channels!r} conflicts with the model's channels={self.model.channels!r}.")
        if not (fps is None or (isinstance(fps, Real) and 0 < fps < math.inf)):
            raise UsageError(f"fps must be a number above 0, not {fps!r}.")
        if self.settings.detect:
            load_detector(self.settings.detector)
        self._class_gate = ClassGate(self.settings)
        self._owns_model = not isinstance(model, Model)
        self._frames = _FrameAdapter(self.model, fps)
        self._lock = threading.RLock()
        self._segment_detector: SegmentDetector | None = None
        self._event_stream = EventStream(self.settings)
        self._last_update = MotionUpdate(time=-math.inf)
        self._due_time = -math.inf
        self._active_track_ids: set[int] = set()

    @property
    def analysed_frames(self) -> int:
        """The number of frames that the model has processed."""
        return self._segment_detector.analysed_frames if self._segment_detector else 0

    @property
    def analysed_size(self) -> tuple[int, int] | None:
        """The width and height at which the model works."""
        return self._segment_detector.analysed_size if self._segment_detector else None

    @property
    def earliest_pending_time(self) -> float:
        """No event that has yet to end starts before this time. A recorder keeps its frames from here."""
        with self._lock:
            watermark = self._segment_detector.watermark if self._segment_detector else -math.inf
            return min(watermark, self._event_stream.earliest_time)

    def update(self, frame: ArrayLike | Frame, time: float | None = None) -> MotionUpdate:
        """Process the next frame. The array may be reused after the call.

        Parameters
        ----------
        frame : array or Frame
            As for `Model.apply`. All frames must have the same size.
        time : float, optional
            In seconds. By default a `Frame`'s own time, or else ``1 / fps`` after the previous frame. A time that
            runs backward ends the open event, as `finish` does.
        """
        with self._lock:
            frame, time = self._frames.adapt(frame, time)
            detector = self._get_segment_detector(frame)
            if time >= self._last_update.time:
                return self._process_frame(detector, frame, time)
            finished = self.finish()
            self._process_frame(detector, frame, time)
            return replace(finished, time=time, is_analysed=True)

    def finish(self) -> MotionUpdate:
        """End the open event, at the end of the stream. The model keeps its background."""
        with self._lock:
            update = MotionUpdate(time=self._last_update.time, ended_track_ids=sorted(self._active_track_ids))
            if detector := self._segment_detector:
                update = self._add_events(update, detector, detector.finish(), math.inf)
            self._event_stream, self._active_track_ids = EventStream(self.settings), set()
            self._last_update, self._due_time = MotionUpdate(time=-math.inf), -math.inf
            return update

    def _get_segment_detector(self, frame: Frame) -> SegmentDetector:
        size = frame.width, frame.height
        if self._segment_detector is None:
            if self._owns_model and not self.model.state_bytes:
                self.model = copy_for_min_area(self.model, self.settings.smallest_explicit_area, *size)
            self._segment_detector = SegmentDetector(self.model, self.settings, *size, _LIVE_LOOKBACK_SECONDS)
        elif size != (expected := self._segment_detector.frame_size):
            raise UsageError(
                f"The frame is {size[0]}x{size[1]}, but the earlier frames were {expected[0]}x{expected[1]}. "
                "Resize it, or create a new MotionDetector."
            )
        return self._segment_detector

    def _process_frame(self, detector: SegmentDetector, frame: Frame, time: float) -> MotionUpdate:
        interval, analysed_frames = 1 / self.settings.rate, detector.analysed_frames
        segments = []
        if time > self._last_update.time and time >= self._due_time - _RATE_TOLERANCE * interval:
            segments = detector.update(frame, time)
            self._due_time = max(self._due_time, time) + interval
        if detector.analysed_frames == analysed_frames:
            self._last_update = replace(self._last_update, time=time, is_analysed=False, ended_track_ids=[])
            return self._last_update
        moving_objects = detector.get_moving_objects()
        previous_ids, self._active_track_ids = self._active_track_ids, set(detector.tracker.alive.ids.tolist())
        self._last_update = MotionUpdate(
            time=time,
            boxes=np.rint([observation[1:5] for _, observation in moving_objects]).astype(int).reshape(-1, 4),
            track_ids=np.array([track_id for track_id, _ in moving_objects], int),
            zones=list(dict.fromkeys(zone for _, observation in moving_objects for zone in observation.zones or ())),
            tracks=detector.tracks,
            ended_track_ids=sorted(previous_ids - self._active_track_ids),
            is_analysed=True,
        )
        update = self._add_events(self._last_update, detector, segments, detector.watermark)
        self._last_update = replace(self._last_update, objects=update.objects)
        return update

    def _add_events(
        self, update: MotionUpdate, detector: SegmentDetector, segments: list[MotionSegment], watermark: float
    ) -> MotionUpdate:
        started, ended = self._event_stream.update(segments, watermark)
        if detector.labeller:
            return self._add_labelled_events(update, detector.labeller, math.prod(detector.frame_size), started, ended)
        if not (started or ended):
            return update
        frame_area = math.prod(detector.frame_size)
        return replace(
            update,
            started=[group.to_event(frame_area) for group in started],
            ended=[group.to_event(frame_area) for group in ended],
            ended_groups=ended,
        )

    def _add_labelled_events(
        self,
        update: MotionUpdate,
        labeller: TrackLabeller,
        frame_area: int,
        started: list[SegmentGroup],
        ended: list[SegmentGroup],
    ) -> MotionUpdate:
        ended_events = [labeller.create_event(group, frame_area) for group in ended]
        overdue, is_selected = self._class_gate.add_events(
            [group.to_event(frame_area) for group in started], ended_events
        )
        start = self._class_gate.open_event_start
        objects = [] if start is None else labeller.get_provisional_objects(start, update.time)
        labeller.discard_before(self.earliest_pending_time)
        return replace(
            update,
            started=overdue + self._class_gate.announce_open_event(objects),
            ended=list(compress(ended_events, is_selected)),
            ended_groups=list(compress(ended, is_selected)),
            objects=objects,
        )


class _FrameAdapter:
    """Wraps arrays as frames, and assigns their times."""

    def __init__(self, model: Model, fps: float | None = None) -> None:
        self._model, self._interval = model, 1 / (fps or model.fps)
        self._index, self._time = 0, -self._interval

    def adapt(self, frame: ArrayLike | Frame, time: float | None = None) -> tuple[Frame, float]:
        if time is None:
            time = frame.time if isinstance(frame, Frame) else self._time + self._interval
        elif not (isinstance(time, Real) and math.isfinite(time)):
            raise UsageError(f"time must be a finite number of seconds, not {time!r}.")
        if not isinstance(frame, Frame):
            frame = ArrayFrame(frame, self._index, float(time), self._model)
        self._index, self._time = self._index + 1, float(time)
        return frame, self._time


def find_events(
    frames: Iterable[ArrayLike | Frame], model: str | Model | None = None, settings: ScanSettings | None = None
) -> Iterator[Event]:
    """Yield the events in `frames`, each as soon as it has ended.

    Every frame is analysed, whatever `settings.rate` is, and the model is not seeded. Arrays are ``1 / model.fps``
    seconds apart. For event starts and boxes too, use `MotionDetector`.

    Examples
    --------
    >>> list(find_events(np.zeros((5, 48, 64), np.uint8), "plate"))
    []
    """
    model, settings = create_from_spec(model), settings or ScanSettings()
    timeline, detector = Timeline(settings), None
    for frame, time in map(_FrameAdapter(model).adapt, frames):
        detector = detector or SegmentDetector(model, settings, frame.width, frame.height)
        timeline.add(detector.update(frame, time))
        yield from _create_events(timeline.pop_finished(detector.watermark), detector, settings)
    if detector:
        timeline.add(detector.finish())
        yield from _create_events(timeline.pop_finished(), detector, settings)


def _create_events(groups: list[SegmentGroup], detector: SegmentDetector, settings: ScanSettings) -> list[Event]:
    create_event = detector.labeller.create_event if detector.labeller else SegmentGroup.to_event
    events = [create_event(group, math.prod(detector.frame_size)) for group in groups]
    return [event for event in events if settings.selects_objects(event.objects)]
