"""Converting the state that format version 1 saved."""

import numpy as np

from unstill.kernels.arrays import WIDTH
from unstill.models.fusion import layout
from unstill.models.state import Arrays

_RENAMED = {
    "plate": "background_image",
    "free": "background_confidence",
    "watch": "scene_change",
    "owed": "pending_update_seconds",
}
_PREVIOUS_IMAGE_FIELDS = slice(7, 10)
_MAX_THRESHOLDS = 28, 24


def migrate_version_1(saved: Arrays, zeros: Arrays) -> Arrays:
    """Return `saved` in the layout of `zeros`. Version 1 kept the previous image among the statistics."""
    arrays = zeros | {_RENAMED.get(name, name): array for name, array in saved.items()}
    statistics = saved["statistics"]
    if statistics.ndim != 4:
        raise ValueError(f"statistics has shape {statistics.shape}; expected 4 dimensions")
    planes = statistics.transpose(2, 0, 1, 3).reshape(statistics.shape[2], len(statistics), -1)
    arrays["previous_image"] = arrays["previous_aligned_image"] = planes[_PREVIOUS_IMAGE_FIELDS]
    without_image = np.delete(statistics, _PREVIOUS_IMAGE_FIELDS, axis=2)
    arrays["statistics"] = np.insert(without_image, layout.RECENT_RESIDUAL // WIDTH, 0, axis=2)
    luma, chroma, age = (
        planes[field // WIDTH] for field in (layout.LUMA_DEVIATION, layout.CHROMA_DEVIATION, layout.AGE)
    )
    thresholds = np.minimum([4 * luma + 4, 3.5 * chroma + 5], np.reshape(_MAX_THRESHOLDS, (2, 1, 1))) * (age > 0)
    arrays["change_thresholds"] = np.nan_to_num(thresholds).clip(0).astype(np.uint8)
    return arrays
