"""One object in one frame, and the conversion of observations to motion segments."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from unstill.events.timeline import MotionSegment

_MAX_SIZE_RATIO = 1.6


class Observation(NamedTuple):
    """One object in one frame, in source pixels."""

    time: float
    x: float
    y: float
    width: float
    height: float
    area: float
    zones: tuple[str, ...] | None
    """The zones that it is in and is large enough for. None if it is too small, or is outside all zones."""

    @property
    def box(self) -> tuple[float, float, float, float]:
        return self.x, self.y, self.width, self.height

    @property
    def centre(self) -> complex:
        return complex(self.x + self.width / 2, self.y + self.height / 2)


def has_constant_size(observations: Sequence[Observation]) -> bool:
    sides = [observation.width for observation in observations], [observation.height for observation in observations]
    return all(max(lengths) <= _MAX_SIZE_RATIO * min(lengths) for lengths in sides)


def create_segment(track_id: int, observations: Sequence[Observation], zones: tuple[str, ...]) -> MotionSegment:
    trajectory = np.array([observation[:6] for observation in observations], float)
    return MotionSegment(observations[0].time, observations[-1].time, zones, trajectory, track_id)


def create_segments(track_id: int, pairs: Iterable[tuple[Observation, Observation]]) -> list[MotionSegment]:
    """Return one segment for each chain of consecutive `pairs` whose observations share the same zones."""
    chains: list[tuple[tuple[str, ...], list[Observation]]] = []
    for previous, current in pairs:
        if previous.zones is None or current.zones is None:
            continue
        zones = tuple(name for name in current.zones if name in previous.zones)
        if current.zones and not zones:
            continue
        if chains and chains[-1][0] == zones and chains[-1][1][-1] is previous:
            chains[-1][1].append(current)
        else:
            chains.append((zones, [previous, current]))
    return [create_segment(track_id, observations, zones) for zones, observations in chains]
