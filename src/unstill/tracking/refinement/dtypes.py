"""Record types of the offline refinement. A box is (left, top, right, bottom) in source pixels.

A step is the index of a frame among those that were tracked, whatever its number in the video.
"""

from typing import NamedTuple

import numpy as np

from unstill.tracking.dtypes import APPEARANCE_SIZE, SILHOUETTE_ROWS

REGION = np.dtype(
    [
        ("step", np.int32),
        ("box", np.float32, 4),
        ("area", np.float32),  # 0 once it has been attached to another region
        ("segment", np.int32),
        ("is_group", np.int32),
        ("silhouette_box", np.float32, 4),
        ("silhouette", np.uint32, SILHOUETTE_ROWS),
        ("appearance", np.uint8, APPEARANCE_SIZE),
    ]
)
"""A blob of a confirmed online track, with its fragments. Silhouette and appearance are those of the main blob."""

MAX_APPEARANCE_DISTANCE = 0.3
"""The Hellinger distance between two appearance descriptors at which they are probably different objects."""

MIN_WHOLE_AREA = 0.6
"""A region with more than this fraction of the expected area is probably a whole object."""

MIN_MEMBER_AREA = 0.1
"""A region is no evidence of an object with less than this fraction of its area."""

INFERRED, ISOLATED, DIVIDED, DETECTED = 0, 1, 2, 3
"""The origin of a box: interpolation, a region of one object, a part of a group's region, or the object detector."""

OBSERVATION = np.dtype(
    [
        ("track", np.int32),
        ("step", np.int32),
        ("region", np.int32),  # or -1
        ("origin", np.int32),
        ("box", np.float32, 4),
        ("area", np.float32),
        ("detection_weight", np.float32),  # above 0 where the detector measured `box` in this frame
    ]
)
"""One object in one frame. Arrays of these are sorted by track and then by step, with tracks numbered from 0."""

ENDPOINT = np.dtype(
    [
        ("step", np.int64),
        ("time", float),
        *((name, float, 2) for name in ("centre", "velocity", "size")),
        ("area", float),
        ("scale", float),  # the expected object height here
        ("growth_rate", float),  # of `scale`, relative and per second
        ("max_area", float),  # over the whole track
        ("duration", float),
        ("tortuosity", float),  # 0 for a straight path, and near 1 for an object that stays in one area
        ("typical_speed", float),  # root mean square
        ("observation_count", np.int64),
        ("is_at_border", np.int64),
        ("path_start", np.int64),
        ("path_length", np.int64),
        ("appearance", np.float32, APPEARANCE_SIZE),  # a unit vector, or zero if unknown
    ]
)
"""An object at the start or the end of its track. Its path continues from there through the regions that cover it."""


class SizeModel(NamedTuple):
    """Objects on a ground plane have an image height that is linear in the row of their bottom edge."""

    intercept: float
    slope: float
    min_height: float
    aspect_ratio: float
    """Width over height."""
    density: float
    """Foreground area over squared height."""
    fragment_ratio: float
    """A region with less than this fraction of the expected area is probably only part of an object."""

    def predict_heights(self, boxes: np.ndarray) -> np.ndarray:
        return np.maximum(self.intercept + self.slope * boxes[..., 3], self.min_height)

    def predict_sizes(self, boxes: np.ndarray) -> np.ndarray:
        return np.outer(self.predict_heights(boxes), (self.aspect_ratio, 1))

    def compute_area_ratios(self, records: np.ndarray) -> np.ndarray:
        """The foreground area of each region or observation relative to the expected one."""
        return records["area"] / (self.density * self.predict_heights(records["box"]) ** 2)


class Recording(NamedTuple):
    """The regions and timestamps of a recording."""

    regions: np.ndarray
    """`REGION` records, sorted by step."""
    region_offsets: np.ndarray
    """The index of the first region of each step, and then the region count."""
    times: np.ndarray
    width: float
    height: float
    mask_scale: float
    size_model: SizeModel = SizeModel(1.0, 0.0, 1.0, 1.0, 1.0, 0.0)
    """A placeholder until `create_segments` has fitted it."""
