"""Mask clean-up: median filter, opening, closing, hole filling and removal of small regions."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from unstill.core.errors import UsageError
from unstill.kernels.arrays import as_read_only
from unstill.masks.regions import find_holes, find_regions
from unstill.masks.values import BACKGROUND, FOREGROUND, validate_mask
lazy from unstill.masks.cleanup_kernel import dilate, filter_majority, pack_bits, write_changes

MAX_RADIUS, MAX_MEDIAN_RADIUS = 63, 8


def clean_mask(
    mask: ArrayLike,
    *,
    median_radius: int = 0,
    open_radius: int = 0,
    close_radius: int = 0,
    fill_holes: bool = False,
    min_area: int = 0,
) -> np.ndarray:
    """Return a filtered copy of a mask. The steps run in parameter order; a radius r means a square of 2r + 1.

    Parameters
    ----------
    mask : (H, W) array of uint8 or bool
        Every value but 0 and 127 is foreground. Shadow (127) stays unless the foreground grows over it.
    median_radius : int
        Give each pixel the majority label of its square. This removes noise and smooths outlines.
    open_radius : int
        Remove foreground that the square does not fit into.
    close_radius : int
        Fill gaps that the square does not fit into.
    fill_holes : bool
        Fill whatever the foreground encloses.
    min_area : int
        Remove 8-connected regions of fewer pixels.

    Examples
    --------
    >>> clean_mask(np.array([[255, 0, 255, 0, 0, 0, 0, 255]], np.uint8), close_radius=1, min_area=2)
    array([[255, 255, 255,   0,   0,   0,   0,   0]], dtype=uint8)
    """
    limits = {
        "median": (median_radius, MAX_MEDIAN_RADIUS),
        "open": (open_radius, MAX_RADIUS),
        "close": (close_radius, MAX_RADIUS),
    }
    for name, (radius, max_radius) in limits.items():
        if not (hasattr(radius, "__index__") and 0 <= radius <= max_radius):
            raise UsageError(f"{name}_radius must be an integer from 0 to {max_radius}, not {radius!r}.")
    array = np.asarray(mask)
    cleaned = validate_mask(array).copy()
    clean_in_place(cleaned, int(median_radius), int(open_radius), int(close_radius), fill_holes, min_area)
    return cleaned != BACKGROUND if array.dtype == bool else cleaned


def clean_in_place(
    mask: np.ndarray, median_radius: int, open_radius: int, close_radius: int, fill_holes: bool, min_area: int
) -> None:
    """As `clean_mask`, on a contiguous uint8 mask and without validation."""
    if median_radius or open_radius or close_radius:
        _apply_filters(mask, median_radius, open_radius, close_radius)
    if fill_holes:
        find_holes(mask).paint(FOREGROUND, mask)
    if min_area > 1:
        regions = find_regions(mask)
        regions.select(regions.areas < min_area).paint(BACKGROUND, mask)


@functools.lru_cache(maxsize=8)
def _create_full_row(width: int) -> np.ndarray:
    """Return a packed row in which every pixel is set."""
    return as_read_only(
        np.packbits(np.pad(np.ones(width, bool), (64, 64 + -width % 64)), bitorder="little").view(np.int64)
    )


def _apply_filters(mask: np.ndarray, median_radius: int, open_radius: int, close_radius: int) -> None:
    full_row = _create_full_row(mask.shape[1])
    original, bits = np.zeros((2, len(mask), len(full_row)), np.int64)
    pack_bits(as_read_only(mask), original)
    if median_radius:
        filter_majority(original.view(np.uint16), full_row.view(np.uint16), median_radius, bits.view(np.uint16))
    else:
        bits[...] = original
    for radius, erodes in (open_radius, True), (open_radius, False), (close_radius, False), (close_radius, True):
        if radius:
            dilated = (~bits if erodes else bits) & full_row  # to erode is to dilate the background
            dilate(dilated.ravel(), len(full_row), radius, dilated.flatten())
            bits = ~dilated if erodes else dilated
    write_changes(original, bits & full_row, mask)
