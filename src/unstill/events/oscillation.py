"""Detects an anchored object that swings back and forth, such as a branch or a flag."""

import math
from collections import deque

from unstill.events.observation import Observation

_WINDOW_SECONDS = 10.0
_MIN_REVERSAL_COUNT = 4  # within the window
_MAX_RANGE_GROWTH = 1.5
_MAX_RANGE = 2.0  # object sizes that the centre of an anchored object covers along each axis


class _AxisOscillation:
    """Counts the changes of direction along one axis that span at least half the range covered so far."""

    def __init__(self, position: float) -> None:
        self._min_position = self._max_position = self._extremum = position
        self._direction = 0.0
        self._reversal_times: deque[float] = deque(maxlen=_MIN_REVERSAL_COUNT)
        self._oscillation_range = 0.0

    @property
    def range(self) -> float:
        return self._max_position - self._min_position

    @property
    def is_oscillating(self) -> bool:
        """It stays True through a calm period, until the object exceeds the range of its oscillation."""
        return self.range < _MAX_RANGE_GROWTH * self._oscillation_range

    def add_position(self, time: float, position: float, min_amplitude: float) -> None:
        self._min_position, self._max_position = min(self._min_position, position), max(self._max_position, position)
        shift = position - self._extremum
        if shift * self._direction > 0:
            self._extremum = position
        elif abs(shift) >= max(self.range / 2, min_amplitude):
            if self._direction:
                self._reversal_times.append(time)
            self._extremum, self._direction = position, shift
            if len(self._reversal_times) == _MIN_REVERSAL_COUNT and time - self._reversal_times[0] <= _WINDOW_SECONDS:
                self._oscillation_range = self.range


class OscillationDetector:
    """Classifies one track as anchored and oscillating, or as free.

    An anchored object swings, or its area pulsates as it moves off and back onto its position in the background. With
    `is_new`, the track began where nothing was moving, so it may be a visitor who paces: only pulsation counts then.
    """

    def __init__(self, first: Observation, min_amplitude: float, *, is_new: bool) -> None:
        self._is_new, self._log_area = is_new, _AxisOscillation(math.log2(max(first.area, 1)))
        self._start_time, self._min_amplitude = first.time, min_amplitude
        self._axes = _AxisOscillation(first.centre.real), _AxisOscillation(first.centre.imag)
        self._max_size = first.width, first.height
        self.is_free = False
        """Whether the object has moved too far to be anchored."""

    @property
    def is_oscillating(self) -> bool:
        main_axis = max(self._axes, key=lambda axis: axis.range)  # The bobbing of a slow walker does not count.
        return self._log_area.is_oscillating or (not self._is_new and main_axis.is_oscillating)

    def is_undecided(self, time: float) -> bool:
        """Whether the track is too new to tell a first swing from a departure."""
        return not self._is_new and time - self._start_time < _WINDOW_SECONDS

    def add_observation(self, observation: Observation) -> None:
        self._max_size = max(self._max_size[0], observation.width), max(self._max_size[1], observation.height)
        self._log_area.add_position(observation.time, math.log2(max(observation.area, 1)), min_amplitude=1)
        positions = observation.centre.real, observation.centre.imag
        for axis, position, size in zip(self._axes, positions, self._max_size, strict=True):
            axis.add_position(observation.time, position, self._min_amplitude)
            self.is_free |= axis.range > _MAX_RANGE * size
