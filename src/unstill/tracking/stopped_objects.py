"""Feedback from the tracker to the background model, so that a stopped object is not absorbed."""

import math

import numpy as np

from unstill.tracking.dtypes import OCCLUDED
from unstill.tracking.tracks import Tracks

_UPDATE_INTERVAL = 0.5  # seconds
_STOP_RADIUS = 0.5  # in object sizes
_PADDING = 0.25  # of an excluded box, in object sizes


class StoppedObjectMask:
    """Computes the `learn` mask that excludes objects from background learning once they have stopped for `delay` s.

    Only tracks that have moved by their own length are excluded, so ghosts and flicker are still absorbed.
    """

    def __init__(self, width: int, height: int, delay: float) -> None:
        self._shape, self._delay, self._update_time = (height, width), delay, -math.inf
        self._learn_mask: np.ndarray | bool = True
        self._stops: dict[int, tuple[list[float], float]] = {}
        """For each track ID, the centre that it has stayed near, and the time at which it arrived there."""

    def update(self, tracks: Tracks, time: float) -> np.ndarray | bool:
        """Take `Tracker.alive`. Return True, or if objects have stopped, a source-size array that is False on them."""
        if 0 <= time - self._update_time < _UPDATE_INTERVAL:
            return self._learn_mask
        previous_stops, self._stops, self._update_time, self._learn_mask = self._stops, {}, time, True
        for track_id, centre, size in zip(tracks.ids.tolist(), tracks.centres.tolist(), tracks.sizes, strict=True):
            stop = previous_stops.get(track_id, (centre, time))
            self._stops[track_id] = stop if math.dist(stop[0], centre) < _STOP_RADIUS * size else (centre, time)
        is_stopped = time - np.array([arrival for _, arrival in self._stops.values()]) >= self._delay
        is_stopped &= (tracks.rows["displacement"] > tracks.xywh[:, 2:].max(axis=1)) & (
            tracks.rows["state"] != OCCLUDED
        )
        if is_stopped.any():
            self._learn_mask = learn_mask = np.ones(self._shape, bool)
            boxes = tracks.xyxy + np.outer(_PADDING * tracks.sizes + 2, (-1, -1, 1, 1))
            for left, top, right, bottom in boxes[is_stopped].clip(0).astype(int):
                learn_mask[top:bottom, left:right] = False
        return self._learn_mask
