"""The affine motion between two views of one scene."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from unstill.core.errors import UsageError
from unstill.kernels.arrays import WIDTH, count_blocks
from unstill.registration.pyramid import Pyramid
from unstill.registration.warp import IDENTITY, validate_matrix
lazy from unstill.registration.align_kernel import align_pyramids, allocate_scratch

MIN_SUPPORT = 0.12
"""Below this, the fit may follow an object in front of a textureless background."""

_NO_WEIGHTS = np.empty(0, np.float32)
_MIN_SIDE = 8


class Motion(NamedTuple):
    """The motion from a reference image to a frame."""

    matrix: np.ndarray
    """(2, 3). What is at (x, y) in the reference is at ``matrix @ (x, y, 1)`` in the frame."""
    explained: float
    """The fraction of the reference's detail in view that the frame matches, from 0 to 1. Under 0.2, do not trust the
    matrix: the images show different things, or nothing."""
    support: float
    """The fraction of the whole image that has detail and matches, reduced if it is concentrated in one area.
    It is small when the fit depends on one object."""
    moved: bool
    """Whether the matrix differs from the starting estimate."""


def align(
    reference: Pyramid,
    frame: Pyramid,
    *,
    start: ArrayLike | None = None,
    weights: Pyramid | None = None,
    still: float = 0.1,
    max_tiles: int = 160,
) -> Motion:
    """Estimate the motion between two filled pyramids, which a frame loop can reuse.

    Parameters
    ----------
    start : (2, 3) array, optional
        An estimate to improve. Shifts of up to an eighth of the image from it are found.
    weights : Pyramid, optional
        From 0 to 1, in the reference's coordinates: the weight of each pixel.
    still : float
        The tolerance, in full-size pixels. An estimate that is already within it is returned unchanged.
    max_tiles : int
        The maximum number of 16x8 patches to compare on a level.
    """
    for other in (frame, weights or frame):
        if (other.shape, other.finest) != (reference.shape, reference.finest):
            raise UsageError(f"Images to align must have one size, not {reference.shape} and {other.shape}.")
    matrix = IDENTITY.copy() if start is None else validate_matrix(start)
    if min(reference.shape) < _MIN_SIDE:
        return Motion(matrix, 0.0, 0.0, False)
    buffers = reference.buffer, frame.buffer, weights.buffer if weights else _NO_WEIGHTS
    scratch = allocate_scratch(reference.levels, count_blocks(max(max_tiles, 1)) * WIDTH)
    moved, explained, support = align_pyramids(
        buffers, reference.levels, reference.finest, matrix, float(still), scratch
    )
    return Motion(matrix, explained, support, moved)
