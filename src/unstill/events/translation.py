"""Tests whether a sequence of boxes moves consistently in one direction."""

import statistics
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from unstill.events.observation import Observation, has_constant_size

_MAX_DRIFT_SPEED = 1 / 250  # frame widths a second: slower motion may be camera drift, and must cover more distance
_BORDER_DRIFT_FACTOR = 5  # camera drift is largest at the border, and brings new content into view there
_MIN_STRAIGHTNESS = 0.7  # net displacement over path length
_MIN_STRAND_ELONGATION = 10  # squared box diagonal over area: about 3 for a car and 5 for a person


class MotionThresholds(NamedTuple):
    """The thresholds that depend on the video."""

    frame_size: tuple[int, int]
    min_distance: float
    max_distance: float
    """An object must translate by half its shorter side, clamped to these limits in pixels."""
    lookback_seconds: float
    """The in-place motion before a translation that is reported with it."""


def is_translating(run: Sequence[Observation], thresholds: MotionThresholds) -> bool:
    """Whether the latest observations of `run`, sampled at any stride, advance in one direction."""
    for step_count in (2, 3, 5):
        stride = 1
        while step_count * stride < len(run):
            observations = [run[-1 - stride * offset] for offset in range(step_count, -1, -1)]
            if _has_enough_steps(observations, stride) and _is_directed(observations, thresholds):
                return True
            stride *= 2
    return False


def compute_translation(previous: Observation, current: Observation, frame_size: tuple[int, int]) -> complex:
    """Return the displacement of the whole box. It is 0 for a box that only grows or shrinks."""
    size_change = abs(current.width - previous.width) + abs(current.height - previous.height)
    if size_change > 0.25 * (current.width + current.height):
        return 0
    return complex(
        _compute_axis_shift(previous.x, previous.width, current.x, current.width, frame_size[0]),
        _compute_axis_shift(previous.y, previous.height, current.y, current.height, frame_size[1]),
    )


def _has_enough_steps(observations: list[Observation], stride: int) -> bool:
    """An object of constant size needs three steps, or two at a low frame rate. Any other needs five."""
    if len(observations) > 5:
        return True
    is_low_rate = stride == 1 and 0.5 <= observations[-1].time - observations[0].time < 1.9
    return (len(observations) > 3 or is_low_rate) and has_constant_size(observations)


def _is_directed(observations: list[Observation], thresholds: MotionThresholds) -> bool:
    """Whether the net displacement is large enough, and every step contributes to it."""
    displacement = observations[-1].centre - observations[0].centre
    if abs(displacement) < thresholds.min_distance or abs(displacement) < _get_min_distance(observations, thresholds):
        return False
    steps = [current.centre - previous.centre for previous, current in pairwise(observations)]
    is_monotonic = all((step / displacement).real > 0.35 / len(steps) for step in steps)
    return is_monotonic and abs(displacement) >= _MIN_STRAIGHTNESS * sum(map(abs, steps))


def _get_min_distance(observations: list[Observation], thresholds: MotionThresholds) -> float:
    diagonals = [abs(complex(observation.width, observation.height)) for observation in observations]
    elongations = [
        diagonal**2 / max(observation.area, 1) for diagonal, observation in zip(diagonals, observations, strict=True)
    ]
    if statistics.median(elongations) >= _MIN_STRAND_ELONGATION:
        return min(diagonals) / 2  # A web, a cable or a twig sways by many times its thickness.
    shorter_side = min(min(observation.width, observation.height) for observation in observations)
    drift = _MAX_DRIFT_SPEED * max(thresholds.frame_size) * (observations[-1].time - observations[0].time)
    if all(_touches_border(observation, thresholds.frame_size) for observation in observations):
        drift *= _BORDER_DRIFT_FACTOR
    return min(max(shorter_side / 2, drift), thresholds.max_distance)


def _touches_border(observation: Observation, frame_size: tuple[int, int]) -> bool:
    x, y, width, height = observation.box
    return min(x, y, frame_size[0] - x - width, frame_size[1] - y - height) < 0.5


def _compute_axis_shift(start: float, length: float, new_start: float, new_length: float, limit: int) -> float:
    """Return the smaller shift of two opposite edges, if their signs agree. An edge on the border is ignored."""
    edges = (start, new_start), (start + length, new_start + new_length)
    shifts = [new - old for old, new in edges if 0.5 < old < limit - 0.5 or 0.5 < new < limit - 0.5]
    return min(shifts, key=abs) if shifts and shifts[0] * shifts[-1] > 0 else 0.0
