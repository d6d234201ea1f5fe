"""Detects an object that arrives too fast to be tracked and then moves in place, such as a bird that lands."""

from collections.abc import Sequence

import numpy as np

from unstill.events.observation import Observation
from unstill.events.patch_difference import FrameSample, compute_colour_distance

_MIN_SECONDS = 1.0  # in view without interruption
_MIN_CHANGE_COUNT = 5
_MAX_AREA_RATIO = 1.5
_MIN_DEFORMATION = 0.1  # range of a box edge, as a fraction of the box's side
_MIN_COLOUR_DISTANCE = 12.0  # intensity levels


class ArrivalDetector:
    """Tests one track for three properties that foliage, lamps and screens do not have together.

    It has been in view at a constant area since it appeared. Its colour differs from what was there before, which
    displaced foliage's does not. Its outline deforms, which a lamp's or a screen's does not.
    """

    def __init__(self, first: Observation, empty_sample: FrameSample) -> None:
        self._first, self._empty_sample = first, empty_sample
        self._last_time = first.time

    def add_observation(self, observation: Observation, sample: FrameSample) -> bool:
        """Return False if `observation` rules out an arrival."""
        is_consecutive, self._last_time = sample.previous_time == self._last_time, observation.time
        if not (is_consecutive and 1 / _MAX_AREA_RATIO <= observation.area / self._first.area <= _MAX_AREA_RATIO):
            return False
        if observation.time - self._first.time > _MIN_SECONDS:
            return True
        return compute_colour_distance(self._empty_sample, sample, observation.box) >= _MIN_COLOUR_DISTANCE

    def is_moving_in_place(self, run: Sequence[Observation], min_distance: float) -> bool:
        """Whether the outline has deformed during `run`, by half of `min_distance` or more."""
        if len(run) < _MIN_CHANGE_COUNT or run[-1].time - self._first.time < _MIN_SECONDS:
            return False
        boxes = np.array([observation.box for observation in run])
        edge_ranges = np.maximum(np.ptp(boxes[:, :2], axis=0), np.ptp(boxes[:, :2] + boxes[:, 2:], axis=0))
        return bool((edge_ranges >= np.maximum(_MIN_DEFORMATION * boxes[-1, 2:], min_distance / 2)).any())
