"""Version 0.1.0 pickled `unstill.opencv.BackgroundSubtractorMOG2` with an instance of this class, by this path."""

from typing import NamedTuple

import numpy as np


class Form(NamedTuple):
    """Read only by `BackgroundSubtractorMOG2.__setstate__`, which converts it to a `FrameFormat`."""

    shape: tuple[int, ...]
    dtype: np.dtype
