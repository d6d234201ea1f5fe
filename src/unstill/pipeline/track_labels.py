"""Run the object detector on sparse frames of a recording, and label its finished tracks."""

import math

import numpy as np

from unstill.classification.classifier import TrackClassifier
from unstill.classification.crops import compute_quality
from unstill.classification.object_detector import ObjectDetector
from unstill.classification.records import DetectedObjects, LabelledObject
from unstill.classification.voting import NO_VOTE, combine_votes, is_monochrome, match_detections
from unstill.pipeline.frame_loop import FrameLoop
from unstill.pipeline.stop_token import StopToken
from unstill.tracking.dtypes import VISIBLE
from unstill.tracking.tracks import Tracks, split_by_field
from unstill.tracking.zones import ZoneMap, sample_mask
from unstill.video.frame import Frame
from unstill.video.reader import Video

DETECTION_INTERVAL = 0.2
"""Seconds between the frames that the detector sees."""

_MAX_REUSE_DURATION = 5.0  # seconds
_VOTE_COUNT = 7


class SparseDetector:
    """Detects objects in one frame every `DETECTION_INTERVAL`.

    Attributes
    ----------
    detections : dict
        By frame index, in source pixels.
    """

    def __init__(self, detector: ObjectDetector, zone_map: ZoneMap) -> None:
        self.detector, self._zone_map = detector, zone_map
        self.detections: dict[int, DetectedObjects] = {}
        self.monochrome_frames: set[int] = set()
        self._due_time = self._reuse_deadline = -math.inf

    def add_frame(self, frame: Frame, has_foreground: bool) -> None:
        """Detect objects if it is time to. While no frame has foreground, earlier detections are reused."""
        if has_foreground:
            self._reuse_deadline = -math.inf
        if frame.time < self._due_time:
            return
        self._due_time = frame.time + DETECTION_INTERVAL - 1e-3
        if frame.time < self._reuse_deadline:
            self.detections[frame.index] = next(reversed(self.detections.values()))
        else:
            objects = self.detector.detect_frame(frame.rgb)
            included = self._zone_map.apply_exclusions(np.ones((frame.height, frame.width), bool))
            centres = objects.boxes[:, :2] + objects.boxes[:, 2:] / 2
            self.detections[frame.index] = objects.select(sample_mask(included, *centres.T))
            self._reuse_deadline = -math.inf if has_foreground else frame.time + _MAX_REUSE_DURATION
        if is_monochrome(frame.rgb):
            self.monochrome_frames.add(frame.index)

    def to_arrays(self) -> dict[int, np.ndarray]:
        """Return the detections in the form that `refine_tracks` takes."""
        return {
            index: np.column_stack([objects.boxes, objects.scores, objects.labels == "person"])
            for index, objects in self.detections.items()
        }


def label_tracks(
    tracks: Tracks, sparse: SparseDetector, video: Video, stop: StopToken | None = None
) -> dict[int, LabelledObject]:
    """Return each track's label, by ID. Tracks too small or brief for the sparse detections get crops of their own."""
    objects = {int(track.ids[0]): _vote_on_track(track, sparse, video) for track in tracks.by_track()}
    unknown_ids = [track_id for track_id, labelled in objects.items() if labelled.label == "unknown"]
    if unknown_ids and not video.source.is_live:
        objects |= classify_crops(Tracks(tracks.rows[np.isin(tracks.ids, unknown_ids)]), sparse.detector, video, stop)
    return objects


def classify_crops(
    tracks: Tracks, detector: ObjectDetector, video: Video, stop: StopToken | None = None
) -> dict[int, LabelledObject]:
    """Read `video` again, and classify each of `tracks`, which are in order of frame, as soon as it ends."""
    classifier = TrackClassifier(detector)
    objects: dict[int, LabelledObject] = {}
    rows_by_frame = {int(rows["frame"][0]): rows for rows in split_by_field(tracks.rows, "frame")}
    last_frames = dict(zip(tracks.ids.tolist(), tracks.rows["frame"].tolist(), strict=True))
    with FrameLoop(video, stop=stop) as loop:
        for frame in loop:
            if (rows := rows_by_frame.pop(frame.index, None)) is not None:
                classifier.add_frame(frame, Tracks(rows), frame.time)
                ended_ids = [track_id for track_id in rows["id"].tolist() if last_frames[track_id] == frame.index]
                objects |= {result.track_id: result for result in map(classifier.classify_track, ended_ids) if result}
                classifier.discard_tracks(ended_ids)
            if not rows_by_frame:
                break
    return objects


def _vote_on_track(track: Tracks, sparse: SparseDetector, video: Video) -> LabelledObject:
    rows, boxes = track.rows, track.xywh
    qualities = compute_quality(boxes, rows["area"], rows["state"] == VISIBLE, video.width, video.height)
    ranking, frames = np.argsort(-qualities, kind="stable").tolist(), rows["frame"].tolist()
    views = [index for index in ranking if frames[index] in sparse.detections][:_VOTE_COUNT]
    votes = [match_detections(sparse.detections[frames[index]], boxes[index]) for index in views]
    result = combine_votes(votes, is_strict=frames[views[0]] in sparse.monochrome_frames) if views else NO_VOTE
    return result.to_object(int(track.ids[0]), boxes[ranking[0]], float(rows["time"][ranking[0]]))
