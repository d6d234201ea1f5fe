"""Affine transforms, as 2x3 matrices on (x, y, 1) with pixel centres at integer coordinates."""

import numpy as np
from numpy.typing import ArrayLike

from unstill.core.errors import UsageError
from unstill.kernels.arrays import as_read_only
from unstill.kernels.threads import parallel_for
lazy from unstill.registration.warp_kernel import warp_rows

IDENTITY = as_read_only(np.eye(2, 3))

_NO_INSIDE_MASK = np.empty((0, 0), bool)
_GRAIN_PIXELS = 100_000


def validate_matrix(matrix: ArrayLike) -> np.ndarray:
    """Return `matrix` as a new float64 array."""
    checked = np.array(matrix, np.float64, order="C")
    if checked.shape != (2, 3) or not abs(checked).max() < 1e9:
        raise UsageError(f"An affine matrix must be 2x3, with numbers below a billion, not {checked.tolist()}.")
    return checked


def invert(matrix: np.ndarray) -> np.ndarray:
    """Return the inverse transform."""
    (a, b, x), (c, d, y) = matrix.tolist()
    return np.array([[d, -b, b * y - d * x], [-c, a, c * x - a * y]]) / (a * d - b * c)


def compose(second: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Return the transform that applies `first`, then `second`."""
    composed = second[:, :2] @ first
    composed[:, 2] += second[:, 2]
    return composed


def compute_max_shift(matrix: np.ndarray, shape: tuple[int, ...]) -> float:
    """Return the maximum displacement, along either axis, of a pixel in an image of `shape`."""
    (a, b, x), (c, d, y) = matrix.tolist()
    half_width, half_height = (shape[1] - 1) / 2, (shape[0] - 1) / 2
    rows = ((a - 1) * half_width, b * half_height, x), (c * half_width, (d - 1) * half_height, y)
    return max(abs(x_shift + y_shift + shift) + abs(x_shift) + abs(y_shift) for x_shift, y_shift, shift in rows)


def warp(
    picture: ArrayLike,
    matrix: ArrayLike,
    *,
    nearest: bool = False,
    fill: ArrayLike | None = None,
    inside: np.ndarray | None = None,
) -> np.ndarray:
    """Resample an image: the result at (x, y) is `picture` at ``matrix @ (x, y, 1)``.

    Parameters
    ----------
    picture : (H, W) or (H, W, 3) array of bool, uint8, uint16 or floats
    matrix : (2, 3) array
        With the matrix from ``estimate_motion(reference, frame)``, the result is aligned with the reference.
    nearest : bool
        Take the nearest pixel, as masks need, instead of blending four.
    fill : number or image, optional
        The value outside the source image. By default its border is replicated.
    inside : (H, W) array of bool, optional
        Receives whether each pixel's source lies inside the image.

    Examples
    --------
    >>> warp(np.array([[10, 20, 40]], np.uint8), [[1, 0, 0.75], [0, 1, 0]], fill=0)
    array([[18, 35,  0]], dtype=uint8)
    """
    array = np.asarray(picture)
    if array.ndim < 2 or array.shape[2:] not in ((), (3,)) or not array.size or array.dtype.char not in "?BHefd":
        raise UsageError(f"Cannot warp {array.dtype} {array.shape}. Give a grey or three-channel image.")
    if inside is not None and not (inside.shape == array.shape[:2] and inside.dtype == bool and inside.flags.carray):
        raise UsageError(f"inside must be a contiguous boolean array of shape {array.shape[:2]}.")
    source = array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
    source = as_read_only(source.view(np.uint8) if array.dtype == bool else source)[None]
    out = np.empty_like(source)
    if fill is None:
        fill_image = source[:0]
    elif np.shape(fill) == array.shape:
        fill_image = as_read_only(np.asarray(fill, source.dtype))[None]
    else:
        fill_image = as_read_only(np.full_like(source, fill))
    arguments = source, validate_matrix(matrix), nearest or array.dtype == bool, fill_image, out
    grain = _GRAIN_PIXELS // array.shape[1]
    parallel_for(warp_rows, *arguments, _NO_INSIDE_MASK if inside is None else inside, total=len(array), grain=grain)
    return out[0].view(bool) if array.dtype == bool else out[0].astype(array.dtype, copy=False)
