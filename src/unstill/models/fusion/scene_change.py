"""Detecting that the background image no longer shows the scene: after a cut, a fast pan, or with the lens covered."""

from typing import NamedTuple

_MIN_EXPLAINED = 0.15  # fraction of the background's detail that the frame matches
# Fractions of the image that differ from the background:
_ABRUPT_INCREASE, _MIN_ABRUPT_FRACTION, _TOTAL_CHANGE_FRACTION = 0.25, 0.3, 0.85
# Seconds. The background is still valid after a flash or a brief occlusion.
_ABRUPT_TIMEOUT, _GRADUAL_TIMEOUT, _MIN_RELIABLE_AGE = 0.5, 1.5, 1.0


class SceneChangeState(NamedTuple):
    """All zeros for a new model."""

    age: float
    """Seconds since the background was reset."""
    changed_fraction: float
    unmatched_seconds: float
    """Time for which frames have not matched the background."""
    is_abrupt_change: float
    """1 if the mismatch began between two frames, which is too fast for an object."""

    def advance(self, interval: float, changed_fraction: float, explained: float, has_detail: bool) -> SceneChangeState:
        """Return the state after one more frame."""
        has_jumped = self.is_abrupt_change or changed_fraction - self.changed_fraction > _ABRUPT_INCREASE
        is_abrupt = has_jumped and changed_fraction > _MIN_ABRUPT_FRACTION
        is_total = changed_fraction > _TOTAL_CHANGE_FRACTION
        is_unmatched = (explained < _MIN_EXPLAINED or (is_total and not has_detail)) and (is_abrupt or is_total)
        unmatched_seconds = self.unmatched_seconds + interval if is_unmatched else 0.0
        return SceneChangeState(
            self.age + interval, changed_fraction, unmatched_seconds, float(is_unmatched and is_abrupt)
        )

    @property
    def is_update_suspended(self) -> bool:
        """Whether to protect the background from this frame. A new background may not have measured the noise yet."""
        return bool(self.is_abrupt_change) and self.age - self.unmatched_seconds > _MIN_RELIABLE_AGE

    @property
    def needs_reset(self) -> bool:
        return self.unmatched_seconds > (_ABRUPT_TIMEOUT if self.is_update_suspended else _GRADUAL_TIMEOUT)
