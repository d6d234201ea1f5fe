"""Motion estimation between arrays of any dtype."""

import functools
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unstill.core.errors import UsageError
from unstill.registration.align import Motion, align
from unstill.registration.pyramid import Pyramid, select_finest_level
from unstill.registration.warp import IDENTITY, compose, compute_max_shift, warp

_MIN_RELIABLE_SUPPORT, _GLOBAL_SUPPORT = 0.2, 0.8
_ZOOMS = (1, 0.89, 1.12, 0.79, 1.26)  # images that are seconds apart may differ by more than one fit can reach
_MIN_AREA_RATIO = 0.7  # an image that is zoomed out further would have to be enlarged, and would blur the rest
_MIN_SHIFT_FRACTION = 1 / 300  # of the longer side


def estimate_motion(
    reference: Any, frame: Any, *, start: ArrayLike | None = None, weights: ArrayLike | None = None
) -> Motion:
    """Estimate the translation, rotation, zoom and shear of the whole image between two views of a scene.

    Objects that move on their own, and changes of light, are ignored as long as most of the scene's detail is in both.

    Parameters
    ----------
    reference, frame : arrays or a `Video`'s frames
        Grey or colour, of one size.
    start : (2, 3) array, optional
        An estimate to improve, such as the last frame's. Shifts of up to an eighth of the image from it are found.
    weights : (H, W) array, optional
        From 0 to 1, for each pixel of the reference: its weight in the fit. Give 0 to known foreground.

    Returns
    -------
    motion : Motion
        ``warp(frame, motion.matrix)`` is aligned with the reference. `motion.explained` is the quality of the fit.

    References
    ----------
    .. [1] J. Bergen, P. Anandan, K. Hanna and R. Hingorani, "Hierarchical model-based motion estimation", ECCV 1992.

    Examples
    --------
    >>> scene = np.random.default_rng(0).random((24, 32)).repeat(5, 0).repeat(5, 1)
    >>> estimate_motion(scene[:-3, 7:], scene[3:, :-7]).matrix[:, 2].round(1)
    array([ 7., -3.])
    """
    reference_pyramid, frame_pyramid = (
        _create_pyramid(np.asarray(getattr(image, "rgb", image)), 0) for image in (reference, frame)
    )
    weight_pyramid = None
    if weights is not None:
        plane = np.asarray(weights, np.float32)
        if plane.shape != reference_pyramid.shape or not ((plane >= 0) & (plane <= 1)).all():
            raise UsageError(f"weights must be an array of shape {reference_pyramid.shape}, with values from 0 to 1.")
        weight_pyramid = Pyramid(reference_pyramid.shape).fill(plane)
    return align(reference_pyramid, frame_pyramid, start=start, weights=weight_pyramid, still=0.005, max_tiles=1024)


def align_images(images: list[np.ndarray]) -> list[np.ndarray]:
    """Return `images` unchanged or, if the camera clearly moved, those that can be warped to the first one's view."""
    first, finest = images[0], select_finest_level(images[0].shape)
    min_shift = max(_MIN_SHIFT_FRACTION * max(first.shape[:2]), 1)
    pyramid = functools.cache(lambda index: _create_pyramid(images[index], finest))

    def is_static_pair(first_index: int, second_index: int) -> bool:
        motion = align(pyramid(first_index), pyramid(second_index))
        return motion.support > _MIN_RELIABLE_SUPPORT and compute_max_shift(motion.matrix, first.shape) < min_shift

    if is_static_pair(0, len(images) // 2) and is_static_pair(0, len(images) - 1):
        return images
    poses, unaligned, has_global_motion = {0: IDENTITY}, [], False
    for index in range(1, len(images)):
        for zoom in _ZOOMS:
            guess = np.c_[zoom * np.eye(2), (1 - zoom) / 2 * np.array(first.shape[1::-1])]
            motion = align(pyramid(0), pyramid(index), start=compose(guess, poses[max(poses)]))
            if motion.support > _MIN_RELIABLE_SUPPORT:
                poses[index] = motion.matrix
                has_global_motion |= (
                    motion.support > _GLOBAL_SUPPORT and compute_max_shift(poses[index], first.shape) >= min_shift
                )
                break
        else:
            unaligned.append(index)
    moved_count = sum(compute_max_shift(pose, first.shape) >= min_shift for pose in poses.values())
    if moved_count < max(len(poses) / 4, 2):
        return images
    # If the unaligned images are static among themselves, the other fits followed a large object.
    if (
        not has_global_motion
        and 3 * sum(is_static_pair(*pair) for pair in pairwise(unaligned)) > len(unaligned) - 1 > 0
    ):
        return images
    usable = {index: pose for index, pose in poses.items() if np.linalg.det(pose[:, :2]) > _MIN_AREA_RATIO}
    return [warp(images[index], pose, fill=first) for index, pose in usable.items()]


def _create_pyramid(image: np.ndarray, finest: int) -> Pyramid:
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)) or image.dtype.kind not in "buif":
        raise UsageError(f"An image must be (height, width[, 3]) numbers, not {image.dtype} {image.shape}.")
    if not image.size:
        raise UsageError(f"The image is empty: its shape is {image.shape}.")
    image = image[..., :3] if image.shape[2:] > (1,) else image.reshape(image.shape[:2])
    if image.dtype != np.uint8:  # brightness and contrast do not matter, so its range is scaled to 0 to 255
        is_finite = np.isfinite(image := image.astype(np.float32))
        low, high = image.min(where=is_finite, initial=np.inf), image.max(where=is_finite, initial=-np.inf)
        image = np.where(is_finite, (image - low) * (255 / (high - low)), 0) if high > low else np.zeros_like(image)
    return Pyramid(image.shape, finest).fill(image)
