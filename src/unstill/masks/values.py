"""The labels of a mask."""

import numpy as np
from numpy.typing import ArrayLike

from unstill.core.errors import UsageError
from unstill.kernels.arrays import as_read_only

BACKGROUND, SHADOW, FOREGROUND = 0, 127, 255


def validate_mask(mask: ArrayLike) -> np.ndarray:
    """Return `mask` as kernels read it: contiguous read-only uint8 (H, W), where all but 0 and 127 is foreground."""
    array = np.asarray(mask)
    if array.ndim != 2 or array.dtype.char not in "B?":
        raise UsageError(f"A mask must be a uint8 or boolean array (height, width), not {array.dtype} {array.shape}.")
    return as_read_only(array).view(np.uint8)
