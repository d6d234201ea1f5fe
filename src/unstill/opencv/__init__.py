"""Drop-in replacements for OpenCV's background subtractors: the same methods, several times faster.

Change ``cv2.createBackgroundSubtractorMOG2`` or ``cv2.createBackgroundSubtractorKNN`` to this module's function.
OpenCV itself is not needed.

Examples
--------
>>> import numpy as np
>>> subtractor = createBackgroundSubtractorMOG2(history=200)
>>> subtractor.apply(np.full((1, 2, 3), 90, np.uint8))
array([[127, 127]], dtype=uint8)
"""

from unstill.opencv.knn import BackgroundSubtractorKNN, createBackgroundSubtractorKNN
from unstill.opencv.mog2 import BackgroundSubtractorMOG2, createBackgroundSubtractorMOG2

__all__ = [
    "BackgroundSubtractorKNN",
    "BackgroundSubtractorMOG2",
    "createBackgroundSubtractorKNN",
    "createBackgroundSubtractorMOG2",
]
