"""Detects an object that is in view for only three analysed frames, such as a meteor or a passing bird."""

import itertools
from collections import deque
from collections.abc import Sequence

import numpy as np

from unstill.events.observation import Observation, has_constant_size
from unstill.events.patch_difference import FrameSample, Patch
from unstill.events.timeline import compute_overlap
from unstill.masks.values import FOREGROUND

MAX_CANDIDATE_COUNT = 3
"""With more new regions in a frame, as in rain or snow, some three would line up by chance."""

_MIN_DURATION = 0.15  # seconds, so that an insect at the lens is rejected at any frame rate
_MAX_POSITION_ERROR = 0.1  # as a fraction of the distance covered
_TRANSIENT_THRESHOLD = 40  # luma levels

type Streak = tuple[Observation, Observation, Observation]


class StreakDetector:
    """Finds three regions of one size, in consecutive frames, that fit a constant high velocity."""

    def __init__(self, min_distance: float) -> None:
        self._min_distance = min_distance
        self._candidates: deque[list[Observation]] = deque(maxlen=2)

    def find_streaks(
        self, candidates: list[Observation], sample: FrameSample, previous_sample: FrameSample
    ) -> list[Streak]:
        """Add the regions of the next frame that no established track explains, and return the streaks they end."""
        streaks: list[Streak] = []
        for first, middle, last in (
            itertools.product(*self._candidates, candidates) if len(self._candidates) == 2 else ()
        ):
            if (
                self._is_streak(first, middle, last)
                and not any(compute_overlap(streak[-1].box, last.box) for streak in streaks)
                and Patch(previous_sample, *last.box).differs_in(sample)
            ):
                streaks.append((first, middle, last))
        self._candidates.append(candidates)
        return streaks

    def _is_streak(self, first: Observation, middle: Observation, last: Observation) -> bool:
        duration, displacement = last.time - first.time, last.centre - first.centre
        if duration < _MIN_DURATION or abs(displacement) < max(middle.width, middle.height, self._min_distance):
            return False
        error = abs(first.centre + displacement * (middle.time - first.time) / duration - middle.centre)
        return error <= _MAX_POSITION_ERROR * abs(displacement) and has_constant_size([first, middle, last])


def compute_transient_mask(luma_images: Sequence[np.ndarray]) -> np.ndarray | None:
    """Return where the last of `luma_images` differs strongly from all the others, or None if it does nowhere.

    The model's mask is not enough, because a model that rejects rain also rejects a thin streak.
    """
    *earlier_images, current = luma_images
    is_transient = None
    for earlier in reversed(earlier_images):
        differs = np.maximum(earlier, current) - np.minimum(earlier, current) > _TRANSIENT_THRESHOLD
        is_transient = differs if is_transient is None else is_transient & differs
        if not is_transient.any():
            return None
    return None if is_transient is None else is_transient * np.uint8(FOREGROUND)
