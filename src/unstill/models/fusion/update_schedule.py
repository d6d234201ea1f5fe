"""The time step of an update. Inactive cells are updated only a few times a second."""

from typing import NamedTuple

import numpy as np

MAX_DEFERRED_SECONDS = 0.21
"""The longest time for which an update may be put off."""

_MIN_STEP, _MAX_STEP = 1e-3, 0.25  # seconds; a frame after a gap must not be weighted by all of the gap


class UpdateIntervals(NamedTuple):
    """In seconds."""

    elapsed: float
    active_step: float
    inactive_step: float
    """Zero if the update of inactive cells is deferred."""


def schedule_update(elapsed: float, pending_seconds: np.ndarray, may_defer: bool) -> UpdateIntervals:
    """Return the steps for one frame, and update `pending_seconds`, the deferred time of inactive cells."""
    step = min(max(elapsed, _MIN_STEP), _MAX_STEP)
    total = min(max(float(pending_seconds), 0) + step, _MAX_STEP)
    is_deferred = may_defer and total + step <= MAX_DEFERRED_SECONDS
    pending_seconds[()] = total * is_deferred
    return UpdateIntervals(float(elapsed), step, total * (not is_deferred))
