"""From frames to motion segments: the detection stage, the tracker and one motion filter for each track."""

import math
import statistics
from collections import deque
from itertools import pairwise

import numpy as np

from unstill.classification.object_detector import load_detector
from unstill.events.motion_filter import TrackMotionFilter
from unstill.events.observation import Observation, create_segment, create_segments
from unstill.events.patch_difference import FrameSample, Patch, StaticFrameFilter
from unstill.events.settings import ScanSettings
from unstill.events.streaks import MAX_CANDIDATE_COUNT, StreakDetector, compute_transient_mask
from unstill.events.timeline import MotionSegment
from unstill.events.track_labeller import TrackLabeller
from unstill.events.translation import MotionThresholds
from unstill.events.zone_filter import ZoneFilter
from unstill.masks.regions import find_regions
from unstill.models.base import Model
from unstill.pipeline.detection import DetectionStage
from unstill.tracking.blobs import Blobs
from unstill.tracking.tracker import Tracker
from unstill.tracking.zones import ZoneMap
from unstill.video.frame import Frame

FILE_LOOKBACK_SECONDS = 60.0

_TIME_LAPSE_INTERVAL = 0.9  # seconds between frames, from which objects cannot be tracked
_SAMPLE_COUNT = 4
_EARLIER_SAMPLE_COUNT, _EARLIER_SAMPLE_INTERVAL = 4, 0.5  # frames, and seconds between them, from before any new track
_MAX_SKIP_SECONDS = 0.27  # between analysed frames, while nothing is in view and nothing changes
_TRACKED_AREA_FRACTION = 0.6  # so that an object near the minimum area keeps its track
_COLUMNS = ["id", "time", "x", "y", "width", "height", "area"]


class SegmentDetector:
    """Finds the motion segments in the frames of one video.

    Parameters
    ----------
    model : Model
    settings : ScanSettings
    width, height : int
    lookback_seconds : float
        The in-place motion before a translation that is reported with it. It bounds the lag of `watermark`.

    Attributes
    ----------
    tracks : Tracks
        The tracks in view in the last analysed frame.
    labeller : TrackLabeller or None
        Holds the labels of the moving tracks, if `settings.detect` is set.
    """

    def __init__(
        self,
        model: Model,
        settings: ScanSettings,
        width: int,
        height: int,
        lookback_seconds: float = FILE_LOOKBACK_SECONDS,
    ) -> None:
        self.model, self.frame_size = model, (width, height)
        self._zone_map = zone_map = ZoneMap(settings.zones, settings.exclude, width=width, height=height)
        self._zone_filter = ZoneFilter(zone_map, settings.get_min_area(width, height), self.frame_size)
        self.tracker = Tracker(min_area=_TRACKED_AREA_FRACTION * self._zone_filter.smallest_area)
        self._stage = DetectionStage(model, self.tracker, zone_map, self.frame_size, use_appearance=False)
        longer_side = max(width, height)
        distances = max(6.0, longer_side / 200), max(12.0, longer_side / 25)
        self._thresholds = MotionThresholds(self.frame_size, *distances, lookback_seconds)
        self._filters: dict[int, TrackMotionFilter] = {}
        self._samples: deque[FrameSample] = deque(maxlen=_SAMPLE_COUNT)
        self._earlier_samples: deque[FrameSample] = deque(maxlen=_EARLIER_SAMPLE_COUNT)
        self._streak_detector = StreakDetector(self._thresholds.max_distance)
        self._static_frame_filter = StaticFrameFilter(self._zone_filter.smallest_area)
        self._is_scene_empty = False
        self._unfiltered_objects: list[tuple[int, Observation]] = []
        self.tracks = self.tracker.alive
        self.labeller = TrackLabeller(load_detector(settings.detector)) if settings.detect else None
        self.analysed_frames = 0
        self.analysed_size: tuple[int, int] | None = None

    @property
    def watermark(self) -> float:
        """No segment that is returned later starts before this time."""
        if not self._samples:
            return -math.inf
        time = self._samples[-1].time
        # A track is confirmed with its first observations, which are in the preceding samples.
        new_track_time = time if self._is_scene_empty else self._samples[0].time
        return min([new_track_time, *(motion_filter.get_watermark(time) for motion_filter in self._filters.values())])

    def get_moving_objects(self) -> list[tuple[int, Observation]]:
        """Return the track ID and observation of each object that is moving in the last analysed frame."""
        objects = [
            (track_id, motion_filter.last_observation)
            for track_id, motion_filter in self._filters.items()
            if motion_filter.is_moving(self._samples[-1].time)
        ]
        track_ids = {track_id for track_id, _ in objects}
        return objects + [item for item in self._unfiltered_objects if item[0] not in track_ids]

    def update(self, frame: Frame, time: float) -> list[MotionSegment]:
        """Process the next frame, and return the segments that it confirms."""
        allow_skip = self._is_scene_empty and time - self._samples[-1].time < _MAX_SKIP_SECONDS
        if self._static_frame_filter.is_unchanged(frame.yuv, allow_skip=allow_skip):
            return []
        detections = self._stage.detect(frame, time)
        mask, blobs = detections.mask, detections.blobs
        self.analysed_frames += 1
        self.analysed_size = mask.shape[1], mask.shape[0]
        self._add_sample(FrameSample(time, frame.yuv, mask, self._samples[-1] if self._samples else None))
        self._is_scene_empty = not (len(blobs) or self._filters)
        self._unfiltered_objects = []
        self.tracks = self.tracker.follow(blobs, time=time, index=frame.index)
        if self._is_time_lapse():
            segments = self._detect_time_lapse_changes(blobs)
            if self.labeller:
                observations = [observation for _, observation in self._unfiltered_objects]
                self.labeller.update_time_lapse(frame, time, observations, segments)
        else:
            segments = self._update_filters() + self._detect_streaks(blobs)
            if self.labeller:
                self.labeller.update(frame, time, self.tracks, segments, self.tracker.alive.ids.tolist())
        return segments

    def finish(self) -> list[MotionSegment]:
        """Return the remaining segments at the end of the video. The next frame may start another one."""
        segments = self._finish_filters()
        if self.labeller:
            self.labeller.end_tracks(segments)
        self._samples.clear()
        self._earlier_samples.clear()
        self._streak_detector = StreakDetector(self._thresholds.max_distance)
        self._is_scene_empty, self._unfiltered_objects = False, []
        return segments

    def _add_sample(self, sample: FrameSample) -> None:
        self._samples.append(sample)
        if not self._earlier_samples or sample.time - self._earlier_samples[-1].time >= _EARLIER_SAMPLE_INTERVAL:
            self._earlier_samples.append(sample)

    def _finish_filters(self) -> list[MotionSegment]:
        filters, self._filters = self._filters, {}
        return [segment for motion_filter in filters.values() for segment in motion_filter.finish(is_in_view=True)]

    def _update_filters(self) -> list[MotionSegment]:
        if not (len(self.tracks) or self._filters):
            return []
        segments = []
        samples = {sample.time: sample for sample in self._samples}
        rows = sorted(self.tracker.earlier.rows[_COLUMNS].tolist()) + self.tracks.rows[_COLUMNS].tolist()
        for track_id, time, *box, area in rows:
            if sample := samples.get(time):
                observation = self._create_observation(sample, box, area)
                if track_id in self._filters:
                    segments += self._filters[track_id].add_observation(observation, sample)
                else:
                    empty_sample = self._find_empty_sample(observation)
                    self._filters[track_id] = TrackMotionFilter(
                        track_id, observation, sample, empty_sample, self._thresholds
                    )
        for track_id in sorted(self._filters.keys() - self.tracker.alive.ids.tolist()):
            segments += self._filters.pop(track_id).finish()
        return segments

    def _find_empty_sample(self, observation: Observation) -> FrameSample | None:
        """Return a frame from shortly before `observation`, unless its box had foreground in any such frame."""
        samples = [
            sample for sample in self._earlier_samples if sample.time <= observation.time - _EARLIER_SAMPLE_INTERVAL
        ]
        return (
            samples[-1] if samples and not any(sample.has_foreground(observation.box) for sample in samples) else None
        )

    def _detect_streaks(self, blobs: Blobs) -> list[MotionSegment]:
        """Return the segments of fast objects that no track has followed for more than three frames."""
        sample, rows = self._samples[-1], self.tracks.rows
        track_ids = dict(rows[["blob", "id"]].tolist())
        tracked_indices = rows["blob"][rows["hits"] > 3].tolist()
        indices = sorted(set(range(len(blobs))).difference(tracked_indices))
        candidates = {
            self._create_observation(sample, blobs.boxes[index].tolist(), float(blobs.areas[index])): track_ids.get(
                index, 0
            )
            for index in (indices if len(indices) <= MAX_CANDIDATE_COUNT else ())
        }
        if not tracked_indices:
            candidates = candidates | {
                region: 0 for region in self._find_transient_regions() if region not in candidates
            }
        segments, previous_sample = [], self._samples[max(len(self._samples) - 2, 0)]
        for streak in self._streak_detector.find_streaks(list(candidates), sample, previous_sample):
            segments += create_segments(candidates[streak[-1]], pairwise(streak))
            if streak[-1].zones is not None:
                self._unfiltered_objects.append((candidates[streak[-1]], streak[-1]))
        return segments

    def _find_transient_regions(self) -> list[Observation]:
        if (mask := compute_transient_mask(self._static_frame_filter.references)) is None:
            return []
        mask = self._zone_map.apply_exclusions(mask)
        # Regions below the minimum area are counted too, because they show that it is raining.
        regions = find_regions(mask, min_area=2)
        if len(regions) > MAX_CANDIDATE_COUNT:
            return []
        scale_x, scale_y = self.frame_size[0] / mask.shape[1], self.frame_size[1] / mask.shape[0]
        boxes, areas = regions.boxes * np.array([scale_x, scale_y] * 2), regions.areas * (scale_x * scale_y)
        return [
            self._create_observation(self._samples[-1], box, area, mask)
            for box, area in zip(boxes.tolist(), areas.tolist(), strict=True)
        ]

    def _create_observation(
        self, sample: FrameSample, box: list[float], area: float, mask: np.ndarray | None = None
    ) -> Observation:
        x, y, width, height = box
        zones = self._zone_filter.find_zones(sample.mask if mask is None else mask, box, area)
        return Observation(sample.time, x, y, width, height, area, zones)

    def _get_frame_intervals(self) -> list[float]:
        return [current.time - previous.time for previous, current in pairwise(self._samples)]

    def _is_time_lapse(self) -> bool:
        intervals = self._get_frame_intervals()
        return bool(intervals) and statistics.median_low(intervals) >= _TIME_LAPSE_INTERVAL

    def _detect_time_lapse_changes(self, blobs: Blobs) -> list[MotionSegment]:
        """Return a segment, lasting until the next frame, for each blob that has changed since the previous frame."""
        previous, current = self._samples[-2], self._samples[-1]
        end = current.time + min(self._get_frame_intervals())
        segments = self._finish_filters()
        for *box, area in np.column_stack([blobs.boxes, blobs.areas]).tolist():
            observation = self._create_observation(current, box, area)
            if observation.zones is not None and Patch(previous, *box).differs_in(current):
                self._unfiltered_objects.append((0, observation))
                segments.append(create_segment(0, [observation], observation.zones)._replace(end=end))
        return segments
