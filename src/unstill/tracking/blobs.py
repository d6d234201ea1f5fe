"""Blob detection: the connected regions of a mask, in source pixels."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unstill.core.errors import UsageError
from unstill.masks.regions import Regions, find_regions
from unstill.masks.values import validate_mask
from unstill.models import frame_conversion
from unstill.tracking.dtypes import APPEARANCE_SIZE, BAND_COUNT, BIN_COUNT, SILHOUETTE_ROWS
from unstill.video.frame import Frame
lazy from unstill.tracking.appearance_kernel import compute_appearances
lazy from unstill.tracking.blob_split_kernel import find_cuts, paint_split_regions
lazy from unstill.tracking.shape_kernel import compute_silhouettes, trim_boxes

MAX_BLOB_COUNT = 4000
"""Only this many of the largest blobs are kept, since a frame with more is mostly noise."""


@dataclass(frozen=True, eq=False)
class Blobs:
    """The blobs of one frame, sorted by top edge."""

    boxes: np.ndarray
    """float (N, 4): x, y, width, height."""
    areas: np.ndarray
    size: tuple[int, int]
    """The frame's width and height."""
    mask_scale: float = 1.0
    """The side of a mask pixel."""
    appearances: np.ndarray | None = None
    """float32 (N, APPEARANCE_SIZE), if the frame was given."""
    silhouettes: np.ndarray | None = None
    """uint32 (N, SILHOUETTE_ROWS), if the frame was given."""

    def __len__(self) -> int:
        return len(self.areas)

    def select(self, keep: np.ndarray) -> Blobs:
        appearances = None if self.appearances is None else self.appearances[keep]
        silhouettes = None if self.silhouettes is None else self.silhouettes[keep]
        return Blobs(self.boxes[keep], self.areas[keep], self.size, self.mask_scale, appearances, silhouettes)


def compute_default_min_area(width: int, height: int) -> float:
    """Three fifths of a 16x16 object in 1080p. It scales with the frame's side, since noise does not shrink."""
    return 150 * math.sqrt(width * height / (1920 * 1080))


def find_blobs(
    mask: ArrayLike,
    *,
    min_area: float | None = None,
    size: tuple[int, int] | None = None,
    frame: ArrayLike | Frame | None = None,
) -> Blobs:
    """Find the blobs of `mask`, which may be downscaled from a frame of `size`.

    With `frame`, regions are also split where they narrow sharply, boxes exclude thin protrusions such as cables and
    tails, and each blob has an appearance descriptor and a silhouette.
    """
    mask = validate_mask(mask)
    image = frame if frame is None or isinstance(frame, Frame) else frame_conversion.as_array(frame)
    if size is None:
        size = _get_image_size(mask if image is None else image)
    scale_x, scale_y = size[0] / mask.shape[1], size[1] / mask.shape[0]
    if not 0.8 < scale_x / scale_y < 1.25:
        raise UsageError(
            f"The mask is {mask.shape[1]}x{mask.shape[0]}, which does not fit a {size[0]}x{size[1]} frame."
        )
    min_mask_area = (compute_default_min_area(*size) if min_area is None else min_area) / (scale_x * scale_y)
    regions = find_regions(mask, min_area=min_mask_area)
    if image is not None and len(regions):
        regions = _split_regions(regions, min_mask_area)
    if len(regions) > MAX_BLOB_COUNT:
        regions = regions.select(np.argsort(np.argsort(-regions.areas, kind="stable")) < MAX_BLOB_COUNT)
    scale, areas = np.array([scale_x, scale_y, scale_x, scale_y]), regions.areas * (scale_x * scale_y)
    if image is None or not len(regions):
        return Blobs(regions.boxes * scale, areas, size, max(scale_x, scale_y))
    boxes, silhouettes = _compute_body_boxes(regions), np.zeros((len(regions), SILHOUETTE_ROWS), np.uint32)
    compute_silhouettes(regions.runs, boxes, silhouettes)
    appearances = _compute_appearances(regions, image)
    blobs = Blobs(boxes * scale, areas, size, max(scale_x, scale_y), appearances, silhouettes)
    return blobs.select(np.argsort(boxes[:, 1], kind="stable"))


def _compute_body_boxes(regions: Regions) -> np.ndarray:
    offsets, boxes = np.empty(len(regions), np.int64), np.empty_like(regions.boxes)
    profiles, lines = np.zeros(regions.boxes[:, 2:].sum(), np.int32), np.zeros((2, regions.shape[1] + 1), np.int32)
    trim_boxes(regions.runs, regions.boxes, offsets, profiles, lines, boxes)
    return boxes


def _split_regions(regions: Regions, min_area: float) -> Regions:
    offsets = np.empty(len(regions), np.int64)
    profiles = np.zeros((2, regions.boxes[:, 2:].sum() + len(regions)), np.int32)
    if not find_cuts(regions.runs, regions.boxes, regions.areas, float(min_area), offsets, profiles):
        return regions
    paint_split_regions(regions.runs, regions.boxes, offsets, profiles[0], mask := np.zeros(regions.shape, np.uint8))
    return find_regions(mask, min_area=min_area)


def _get_image_size(image: np.ndarray | Frame) -> tuple[int, int]:
    if isinstance(image, Frame):
        return image.width, image.height
    height, width = frame_conversion.validate_frame_format(image.shape, image.dtype).shape[:2]
    return width, height


def _compute_appearances(regions: Regions, image: np.ndarray | Frame) -> np.ndarray:
    if isinstance(image, Frame):
        planes = image.yuv[:3]
    else:
        intensities = frame_conversion.to_levels(image[None], None)[0][0].reshape(*image.shape[:2], -1)
        planes = intensities[..., intensities.shape[2] // 2], intensities[..., -1], intensities[..., 0]
    appearances = np.zeros((len(regions), BAND_COUNT, 3, BIN_COUNT), np.float32)
    compute_appearances(
        regions.runs, regions.boxes, regions.areas, regions.shape, *planes, isinstance(image, Frame), appearances
    )
    return appearances.reshape(-1, APPEARANCE_SIZE)
