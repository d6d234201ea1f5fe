"""The detection stage: from a frame to its mask and blobs."""

import math
from typing import NamedTuple

import numpy as np

from unstill.masks.cleanup import clean_mask
from unstill.models.base import Model
from unstill.pipeline.array_frame import ArrayFrame
from unstill.tracking.blobs import Blobs, compute_default_min_area
from unstill.tracking.stopped_objects import StoppedObjectMask
from unstill.tracking.tracker import Tracker
from unstill.tracking.zones import ZoneMap
from unstill.video.frame import Frame

_MIN_STOP_DELAY = 0.9  # seconds
_MAX_MEDIAN_RADIUS, _MAX_CLOSE_RADIUS = 3, 9


class Detections(NamedTuple):
    """The output of the detection stage for one frame."""

    frame: Frame
    """At full resolution."""
    time: float
    """In seconds. It differs from `frame.time` while a scan reads the end of the preceding file."""
    mask: np.ndarray
    """At the model's working resolution, exclusions included."""
    blobs: Blobs
    """In source pixels, outside the exclusions."""


class DetectionStage:
    """Runs the model, cleans its mask, applies exclusions and extracts the blobs for `tracker`.

    Parameters
    ----------
    model : Model
    tracker : Tracker
        Its `min_area` applies outside the zones that set a smaller one. It is then lowered to the smallest of these.
    zone_map : ZoneMap
    size : (width, height)
        Of the frames.
    use_appearance : bool
        Compute each blob's colour histogram and split blobs at constrictions, for more stable track IDs.
    hold_stopped_objects : bool
        Keep the model from absorbing a tracked object that has stopped, however long it stays.
    """

    def __init__(
        self,
        model: Model,
        tracker: Tracker,
        zone_map: ZoneMap,
        size: tuple[int, int],
        *,
        use_appearance: bool = True,
        hold_stopped_objects: bool = False,
    ) -> None:
        self.model, self.tracker = model, tracker
        self._zone_map, self._use_appearance = zone_map, use_appearance
        # Blocking learning early degrades the background under slow objects, so wait while the model holds them itself.
        delay = max(model.parameters.get("hold", 0) / 4, _MIN_STOP_DELAY)
        self._stopped_objects = StoppedObjectMask(*size, delay) if hold_stopped_objects else None
        self._default_min_area = compute_default_min_area(*size) if tracker.min_area is None else tracker.min_area
        self._zone_min_areas = zone_map.get_min_areas(self._default_min_area)
        self._min_area = min([self._default_min_area, *self._zone_min_areas])
        tracker.min_area, tracker.size = self._min_area, size

    def detect(self, frame: Frame, time: float | None = None) -> Detections:
        """Process the next frame. `time` defaults to `frame.time`."""
        time = frame.time if time is None else time
        mask = self.compute_mask(frame, time)
        blobs = self.tracker.blobs_of(self._zone_map.apply_exclusions(mask), frame if self._use_appearance else None)
        return Detections(frame, time, mask, self._filter_by_zone_area(blobs))

    def compute_mask(self, frame: Frame, time: float | None = None) -> np.ndarray:
        """Return a mask, at the model's working resolution, in which each object is one connected region."""
        learn: np.ndarray | bool = True
        if self._stopped_objects:
            learn = self._stopped_objects.update(self.tracker.alive, frame.time if time is None else time)
        mask = self.model.apply_reduced(frame.array if isinstance(frame, ArrayFrame) else frame, time=time, learn=learn)
        if self.model.produces_connected_masks:
            return mask
        side = math.sqrt(self._min_area)
        return clean_mask(
            mask,
            median_radius=int(min(side / 4, _MAX_MEDIAN_RADIUS)),
            close_radius=int(min(side / 2, _MAX_CLOSE_RADIUS)),
        )

    def _filter_by_zone_area(self, blobs: Blobs) -> Blobs:
        """Keep a blob that is below the default minimum area only if its centre is in a zone that accepts it."""
        if self._min_area == self._default_min_area:
            return blobs
        is_inside = self._zone_map.contains_points(*(blobs.boxes[:, :2] + blobs.boxes[:, 2:] / 2).T)
        min_areas = np.where(is_inside, np.array(self._zone_min_areas)[:, None], np.inf)
        return blobs.select(blobs.areas >= min_areas.min(axis=0, initial=self._default_min_area))
