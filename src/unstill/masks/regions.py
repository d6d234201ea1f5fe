"""Connected regions of a mask. They are run-length encoded, so empty space costs almost nothing."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unstill.core.errors import UsageError
from unstill.kernels.arrays import as_read_only
from unstill.masks.values import FOREGROUND, validate_mask
lazy from unstill.masks.regions_kernel import find_runs, label_runs, measure_runs, paint_runs, select_runs, sum_runs

_PIXELS_PER_RUN = 64  # sizes the first allocation; a noisier mask is read twice


@dataclass(frozen=True, eq=False)
class Regions:
    """The regions of one mask, numbered from 0 in the order that their first pixels appear."""

    shape: tuple[int, ...]
    runs: np.ndarray
    """int32 (R, 4), in reading order: row, first column, the column after the last, and region."""
    areas: np.ndarray
    """int64 (N,), in pixels."""
    boxes: np.ndarray
    """int64 (N, 4): x, y, width, height."""
    centroids: np.ndarray
    """float64 (N, 2): the mean column and the mean row."""

    def __len__(self) -> int:
        return len(self.areas)

    def select(self, keep: ArrayLike) -> Regions:
        """Return the regions for which `keep`, one boolean per region, is true. They are renumbered."""
        is_selected = self._broadcast_per_region(keep, np.dtype(bool))
        runs = np.empty_like(self.runs)
        count = select_runs(self.runs, np.where(is_selected, is_selected.cumsum() - 1, -1), runs)
        return Regions(
            self.shape, runs[:count], self.areas[is_selected], self.boxes[is_selected], self.centroids[is_selected]
        )

    def paint(self, values: ArrayLike = FOREGROUND, onto: np.ndarray | None = None) -> np.ndarray:
        """Fill the regions with one value, or each with its own, on an array of the mask's shape or on a new mask."""
        canvas = np.zeros(self.shape, np.uint8) if onto is None else onto
        if canvas.shape != self.shape or not (canvas.flags.c_contiguous and canvas.flags.writeable):
            raise UsageError(f"Paint onto a contiguous, writable array of shape {self.shape}, not {canvas.shape}.")
        paint_runs(self.runs, self._broadcast_per_region(values, canvas.dtype), canvas)
        return canvas

    def labels(self) -> np.ndarray:
        """Return an int32 image with 0 outside the regions, and each region's number plus one inside it."""
        return self.paint(np.arange(1, len(self) + 1), np.zeros(self.shape, np.int32))

    def sums(self, plane: np.ndarray) -> np.ndarray:
        """Return the sum of an array of the mask's shape over each region, as float64 (N,). Booleans are counted."""
        if plane.shape != self.shape:
            raise UsageError(f"The array to sum must have the mask's shape {self.shape}, not {plane.shape}.")
        totals = np.zeros(len(self))
        sum_runs(self.runs, as_read_only(plane.view(np.uint8) if plane.dtype == bool else plane), totals)
        return totals

    def _broadcast_per_region(self, values: ArrayLike, dtype: np.dtype) -> np.ndarray:
        if np.shape(values) not in ((), (len(self),)):
            raise UsageError(f"There are {len(self)} regions, but the values have the shape {np.shape(values)}.")
        return np.full(len(self), values, dtype)


def find_regions(mask: ArrayLike, *, min_area: float = 0) -> Regions:
    """Find the 8-connected regions of a mask's foreground.

    Parameters
    ----------
    mask : (H, W) array of uint8 or bool
        Every value but 0 and 127 (shadow) is foreground.
    min_area : float
        Omit regions of fewer pixels.

    Examples
    --------
    >>> mask = np.zeros((6, 8), np.uint8)
    >>> mask[1:3, 2:6] = mask[5, 0] = 255
    >>> find_regions(mask, min_area=2).boxes
    array([[2, 1, 4, 2]])
    """
    return _label_regions(validate_mask(mask), min_area, is_background=False)


def find_holes(mask: ArrayLike) -> Regions:
    """Find the 4-connected regions that are not foreground and do not reach the mask's border."""
    gaps = _label_regions(validate_mask(mask), 0, is_background=True)
    corners, sizes = gaps.boxes[:, :2], gaps.boxes[:, 2:]
    return gaps.select(((corners > 0) & (corners + sizes < gaps.shape[::-1])).all(axis=1))


def _label_regions(mask: np.ndarray, min_area: float, is_background: bool) -> Regions:
    runs = np.empty((mask.size // _PIXELS_PER_RUN + len(mask), 4), np.int32)
    if (count := find_runs(mask, is_background, runs)) > len(runs):
        find_runs(mask, is_background, runs := np.empty((count, 4), np.int32))
    run_count, region_count = label_runs(runs[:count], not is_background, float(min_area), np.empty(count, np.int32))
    areas, boxes, centroids = (
        np.zeros(region_count, np.int64),
        np.empty((region_count, 4), np.int64),
        np.zeros((region_count, 2)),
    )
    measure_runs(runs := runs[:run_count], areas, boxes, centroids)
    return Regions(mask.shape, runs, areas, boxes, centroids)
