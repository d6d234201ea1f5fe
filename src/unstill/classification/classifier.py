"""Label tracks from the frames in which they appear."""

from collections import defaultdict
from collections.abc import Iterable

from unstill.classification.crops import CROP_COUNT, Crop, CropBuffer, compute_quality, extract_crop
from unstill.classification.object_detector import ObjectDetector
from unstill.classification.records import LabelledObject
from unstill.classification.voting import Vote, combine_votes, is_monochrome, match_detections
from unstill.tracking.dtypes import OCCLUDED, VISIBLE
from unstill.tracking.tracks import Tracks
from unstill.video.frame import Frame

_CONTRARY_VOTE = Vote("unknown", "", 1.0)


class TrackClassifier:
    """Keeps the best crops of each track, and runs the detector on them only when a label is requested."""

    def __init__(self, detector: ObjectDetector) -> None:
        self._detector = detector
        self._buffers: defaultdict[int, CropBuffer] = defaultdict(CropBuffer)

    @property
    def track_ids(self) -> set[int]:
        """The tracks that have crops."""
        return set(self._buffers)

    def add_frame(self, frame: Frame, tracks: Tracks, time: float) -> None:
        """Crop the `tracks` whose view in `frame` is among their best so far."""
        tracks = Tracks(tracks.rows[tracks.rows["state"] != OCCLUDED])
        boxes, rows = tracks.xywh, tracks.rows
        qualities = compute_quality(boxes, rows["area"], rows["state"] == VISIBLE, frame.width, frame.height)
        for track_id, box, quality in zip(tracks.ids.tolist(), boxes, qualities.tolist(), strict=True):
            if (buffer := self._buffers[track_id]).should_add(time, quality):
                buffer.add(extract_crop(frame.rgb, box, time, quality))

    def classify_track(self, track_id: int, max_crop_count: int = CROP_COUNT) -> LabelledObject | None:
        """Vote over the track's best crops. Return None if it has none. The detector sees each crop once."""
        if track_id not in self._buffers:
            return None
        crops = self._buffers[track_id].get_usable_crops()[:max_crop_count]
        is_strict = is_monochrome(crops[0].image)
        votes: list[Vote] = []
        for crop in crops:
            votes.append(self._get_vote(crop))
            # Stop when the label would stand even if the remaining crops showed another class.
            if (
                combine_votes(votes + [_CONTRARY_VOTE] * (len(crops) - len(votes)), is_strict=is_strict).label
                != "unknown"
            ):
                break
        result = combine_votes(votes, is_strict=is_strict)
        best = next((crop for crop, vote in zip(crops, votes, strict=False) if vote.label == result.label), crops[0])
        return result.to_object(track_id, best.box, best.time)

    def discard_tracks(self, track_ids: Iterable[int]) -> None:
        for track_id in track_ids:
            self._buffers.pop(track_id, None)

    def _get_vote(self, crop: Crop) -> Vote:
        if crop.detections is None:
            crop.detections = self._detector.detect(crop.image, min(crop.image.shape[:2]))
        return match_detections(crop.detections, crop.image_box)
