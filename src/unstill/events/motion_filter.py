"""Decides when one tracked object is moving.

An observation is *changed* if the pixels in its box differ from those of the last changed observation. Consecutive
changed observations form a motion run. A run is reported only around the times at which it is *confirmed*: the object
translates in one direction, or it has just arrived and moves in place. This rejects a clock's digits, a blinking lamp
and a vibrating leaf, includes the motion of an animal before it walks away, and ends when a car has parked.
"""

import math
from collections import deque

from unstill.events.arrival import ArrivalDetector
from unstill.events.observation import Observation, create_segment, create_segments
from unstill.events.oscillation import OscillationDetector
from unstill.events.patch_difference import FrameSample, Patch
from unstill.events.timeline import MotionSegment, SegmentKind, compute_overlap
from unstill.events.translation import MotionThresholds, compute_translation, is_translating

# Durations are in seconds.
_RUN_TIMEOUT = 2.5  # without a changed observation
_MAX_CHANGE_INTERVAL = 0.45  # between continuous changes; a clock's digits and keyframes change less often
_IN_PLACE_TIMEOUT = 20.0  # in-place motion is reported for this long after the last confirmation
_SEGMENT_DURATION = 1.0
_COMPARISON_INTERVAL = 0.35  # between patch comparisons of a translating object, to save time
_MIN_RESTING_FRACTION = 0.5  # of the box overlap and of the area: less is a remnant that the object left behind


class TrackMotionFilter:
    """Converts the observations of one track, in time order, to motion segments.

    `empty_sample` is a recent frame without foreground where the track begins, or None if there is no such frame.
    """

    def __init__(
        self,
        track_id: int,
        first: Observation,
        sample: FrameSample,
        empty_sample: FrameSample | None,
        thresholds: MotionThresholds,
    ) -> None:
        self._track_id, self._thresholds = track_id, thresholds
        self.last_observation = self._last_changed = first
        self._patch, self._patch_time = Patch(sample, *first.box), first.time
        self._run: deque[Observation] = deque(maxlen=256)
        self._pending_pairs: deque[tuple[Observation, Observation]] = deque()
        self._confirmation_time = -math.inf
        self._anchor, self._heading = first, 0j
        self._last_reported: Observation | None = None
        self._moving_area = first.area
        self._arrival = empty_sample and ArrivalDetector(first, empty_sample)
        self._oscillation: OscillationDetector | None = OscillationDetector(
            first, thresholds.min_distance, is_new=bool(empty_sample)
        )

    def is_moving(self, time: float) -> bool:
        """Whether the object is in view at `time`, in a confirmed run that has changed within the last second."""
        return (
            self.last_observation.time == time
            and self.last_observation.zones is not None
            and self._is_confirmed(time)
            and time - self._run[-1].time <= _SEGMENT_DURATION
        )

    def get_watermark(self, time: float) -> float:
        """Return the earliest start of any segment that is emitted after `time`."""
        if self._last_reported:
            return self._last_reported.time
        if self._pending_pairs:
            return self._pending_pairs[0][0].time
        return time if time - self._last_changed.time > _RUN_TIMEOUT else max(self._anchor.time, time - _RUN_TIMEOUT)

    def add_observation(self, observation: Observation, sample: FrameSample) -> list[MotionSegment]:
        """Process the track's next observation, and return the segments that it confirms."""
        is_consecutive, self.last_observation = self._last_changed is self.last_observation, observation
        time = observation.time
        if self._arrival and not self._arrival.add_observation(observation, sample):
            self._arrival = None
        if self._oscillation:
            self._oscillation.add_observation(observation)
            self._oscillation = None if self._oscillation.is_free else self._oscillation
        segments = self._end_run() if self._run and time - self._run[-1].time > _RUN_TIMEOUT else []
        if self._last_reported and time - self._last_reported.time > _RUN_TIMEOUT and not self._is_confirmed(time):
            segments += self._emit_resting_segment()
        if self._detect_change(observation, sample) and (previous := self._link_change(observation, is_consecutive)):
            segments += self._extend_run(previous, observation)
        return segments

    def finish(self, *, is_in_view: bool = False) -> list[MotionSegment]:
        """Return the remaining segments. `is_in_view` means that the video ended, and not the track."""
        segments = self._end_run()
        last = self._last_reported
        if is_in_view and last and self.last_observation.time - last.time > _MAX_CHANGE_INTERVAL:
            segments += self._emit_resting_segment()
        return segments

    def _is_confirmed(self, time: float) -> bool:
        return time - self._confirmation_time <= _IN_PLACE_TIMEOUT

    def _end_run(self) -> list[MotionSegment]:
        pairs = self._pending_pairs
        segments = self._emit_pending_segments() if pairs and self._is_confirmed(pairs[-1][1].time) else []
        pairs.clear()
        self._run.clear()
        self._confirmation_time = -math.inf
        return segments

    def _extend_run(self, previous: Observation, observation: Observation) -> list[MotionSegment]:
        time, pairs = observation.time, self._pending_pairs
        if self._run and previous.time > self._run[-1].time:  # a pause that is too short to end the run
            pairs.append((self._run[-1], previous))
        self._run.extend([observation] if self._run else [previous, observation])
        pairs.append((previous, observation))
        was_confirmed = self._is_confirmed(time)
        if self._oscillation and self._oscillation.is_oscillating:
            self._confirmation_time = -math.inf
        elif time - self._confirmation_time > _SEGMENT_DURATION and self._confirm_run():
            self._confirmation_time = time
        if not self._is_confirmed(time):
            while pairs and time - pairs[0][0].time > self._thresholds.lookback_seconds:
                pairs.popleft()
            return []
        if self._oscillation and self._oscillation.is_undecided(time):
            return []
        is_expiring = not self._is_confirmed(time + _RUN_TIMEOUT)
        is_due = not was_confirmed or is_expiring or time - pairs[0][0].time >= _SEGMENT_DURATION
        return self._emit_pending_segments() if is_due else []

    def _confirm_run(self) -> bool:
        return is_translating(self._run, self._thresholds) or bool(
            self._arrival and self._arrival.is_moving_in_place(self._run, self._thresholds.min_distance)
        )

    def _detect_change(self, observation: Observation, sample: FrameSample) -> bool:
        time = observation.time
        distance = abs(compute_translation(self._last_changed, observation, self._thresholds.frame_size))
        is_travelling = distance and time - self._confirmation_time < 2 * _SEGMENT_DURATION
        if is_travelling and time - self._patch_time < _COMPARISON_INTERVAL:
            return True
        # Camera shake raises the noise threshold above an object's own change, so a large translation overrides it.
        if not self._patch.differs_in(sample, use_noise_threshold=distance < self._thresholds.min_distance):
            return False
        self._patch, self._patch_time = Patch(sample, *observation.box), time
        return True

    def _link_change(self, observation: Observation, is_consecutive: bool) -> Observation | None:
        """Return the earlier observation whose motion a changed one continues, or None for an isolated change."""
        previous, self._last_changed = self._last_changed, observation
        interval = observation.time - previous.time
        if interval <= _MAX_CHANGE_INTERVAL or (is_consecutive and interval < 1):
            self._anchor = observation
            return previous
        # A slow object changes rarely, but keeps its heading.
        anchor, heading = self._anchor, self._heading
        translation = compute_translation(anchor, observation, self._thresholds.frame_size)
        is_recent = observation.time - anchor.time <= _RUN_TIMEOUT
        if translation or not is_recent:
            self._anchor, self._heading = observation, translation
        return anchor if is_recent and heading and (translation / heading).real > 0 else None

    def _emit_pending_segments(self) -> list[MotionSegment]:
        segments = create_segments(self._track_id, self._pending_pairs)
        if segments and not self._last_reported:
            segments[0] = segments[0]._replace(kind=SegmentKind.STARTING)
        self._last_reported = self._pending_pairs[-1][1]
        self._moving_area += (self._pending_pairs[0][0].area - self._moving_area) / 2
        self._pending_pairs.clear()
        return segments

    def _emit_resting_segment(self) -> list[MotionSegment]:
        """Report that the object is still where its motion ended, if it is."""
        reported, current, self._last_reported = self._last_reported, self.last_observation, None
        if not reported or reported.zones is None or current.area < _MIN_RESTING_FRACTION * self._moving_area:
            return []
        if compute_overlap(reported.box, current.box) < _MIN_RESTING_FRACTION:
            return []
        return [create_segment(self._track_id, [reported, current], reported.zones)._replace(kind=SegmentKind.RESTING)]
