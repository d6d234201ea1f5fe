"""A detector that classifies by colour, so that the quick tests need no model."""

import numpy as np
from scipy import ndimage

from unstill.classification.labels import get_label
from unstill.classification.object_detector import ObjectDetector
from unstill.classification.records import DetectedObjects

COLOURS = {"person": (230, 30, 30), "truck": (30, 30, 230), "dog": (30, 230, 30), "bench": (240, 240, 20)}


def create_detections(*rows):
    """Each row is (class name, score, x, y, width, height)."""
    names = [row[0] for row in rows]
    return DetectedObjects(
        boxes=np.array([row[2:] for row in rows], np.float32).reshape(-1, 4),
        scores=np.array([row[1] for row in rows], np.float32),
        labels=np.array([get_label(name) for name in names], str),
        details=np.array(names, str),
    )


class ColourDetector(ObjectDetector):
    def __init__(self):
        self.call_count = 0

    def detect(self, rgb, short_side):
        self.call_count += 1
        rows = []
        for name, colour in COLOURS.items():
            regions, _ = ndimage.label(np.abs(rgb.astype(int) - colour).max(axis=2) < 50)
            rows += [
                (name, 0.9, x.start, y.start, x.stop - x.start, y.stop - y.start)
                for y, x in ndimage.find_objects(regions)
            ]
        return create_detections(*rows)
