"""Camera motion. For shake the frame is warped to the background; for a pan or zoom the model is warped instead."""

from typing import NamedTuple

import numpy as np

from unstill.kernels.arrays import WIDTH
from unstill.models.fusion.layout import BACKGROUND_SECONDS
from unstill.models.state import Arrays, Layout
from unstill.registration.align import MIN_SUPPORT, align
from unstill.registration.pyramid import Pyramid, select_finest_level
from unstill.registration.warp import IDENTITY, compose, compute_max_shift, invert, warp

_MIN_SHIFT = 0.25  # pixels; correcting less would only blur the frame
_MIN_EXPLAINED = 0.25
_DRIFT_TIME_CONSTANT = 0.4  # seconds
_MAX_DRIFT, _MAX_STEADY_DRIFT, _MAX_STEADY_JITTER = 6.0, 1.0, 0.3  # pixels
_MAX_DISTORTION = 0.3  # of scale, rotation or shear
_BACKGROUND_SECONDS_AFTER_WARP = 0.4  # resampling blurs the background image, so it is then updated faster


class CameraAlignment(NamedTuple):
    """The transform between the background image and a frame."""

    matrix: np.ndarray
    """From the background's pixels to the frame's."""
    is_identity: bool
    explained: float = 1.0
    """The fraction of the background's detail that the frame matches."""
    has_detail: bool = True
    """Whether the background has enough detail for `explained` to be meaningful."""

    def warp_to_background(self, image: np.ndarray, scratch: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
        """Return a frame's `image`, resampled into `scratch` if needed. Set `valid_mask` to the pixels it covers."""
        if self.is_identity:
            valid_mask.fill(True)
            return image
        for source, target in zip(image, scratch, strict=True):
            target[...] = warp(source, self.matrix, inside=valid_mask)
        return scratch

    def warp_to_frame(self, plane: np.ndarray) -> np.ndarray:
        return plane if self.is_identity else warp(plane, invert(self.matrix))


def get_alignment_layout(height: int, width: int) -> Layout:
    """`pose` holds the last alignment matrix and its running mean, each minus the identity."""
    length = Pyramid.length((height, width), select_finest_level((height, width)))
    return {"pose": ((2, 2, 3), np.float64), "_pyramids": ((3, length), np.float32)}


def _is_plausible(offset: np.ndarray) -> bool:
    (a, b, x), (c, d, y) = offset.tolist()
    return abs(a) + abs(b) + abs(c) + abs(d) < 2 * _MAX_DISTORTION and abs(x) + abs(y) < 1e5


def get_previous_alignment(arrays: Arrays) -> CameraAlignment:
    offset = arrays["pose"][0]
    if offset.any() and _is_plausible(offset):
        return CameraAlignment(IDENTITY + offset, False)
    return CameraAlignment(IDENTITY, True)


def estimate_alignment(arrays: Arrays, image: np.ndarray, previous: CameraAlignment) -> CameraAlignment:
    shape, finest = image.shape[1:], select_finest_level(image.shape[1:])
    planes = arrays["background_image"][0], image[0], arrays["background_confidence"]
    background, frame, weights = (
        Pyramid(shape, finest, buffer).fill(plane) for buffer, plane in zip(arrays["_pyramids"], planes, strict=True)
    )
    motion = align(background, frame, start=previous.matrix, weights=weights, still=_MIN_SHIFT / 2)
    has_detail = motion.support > MIN_SUPPORT
    is_reliable = has_detail and motion.explained > _MIN_EXPLAINED and _is_plausible(motion.matrix - IDENTITY)
    matrix = motion.matrix if is_reliable else previous.matrix
    is_identity = compute_max_shift(matrix, shape) < _MIN_SHIFT
    return CameraAlignment(IDENTITY if is_identity else matrix, is_identity, motion.explained, has_detail)


def update_pose(arrays: Arrays, alignment: CameraAlignment, interval: float) -> None:
    """Store `alignment`. If its running mean shows a pan or zoom and not just shake, warp the model by that mean."""
    offset, drift = arrays["pose"]
    offset[...] = alignment.matrix - IDENTITY
    if alignment.is_identity or not _is_plausible(drift):
        drift.fill(0)
        return
    drift += (offset - drift) * min(interval / _DRIFT_TIME_CONSTANT, 1)
    shape = arrays["background_confidence"].shape
    distance, jitter = compute_max_shift(IDENTITY + drift, shape), compute_max_shift(IDENTITY + offset - drift, shape)
    if distance > _MAX_DRIFT or (distance > _MAX_STEADY_DRIFT and jitter < _MAX_STEADY_JITTER):
        inverse = invert(IDENTITY + drift)
        _warp_model(arrays, inverse)
        offset[...] = compose(alignment.matrix, inverse) - IDENTITY
        drift.fill(0)


def _warp_model(arrays: Arrays, matrix: np.ndarray) -> None:
    """Resample the state at `matrix` times each pixel. Pixels that come into view become unobserved."""
    images = *arrays["background_image"], *arrays["previous_aligned_image"]
    for plane in (*images, arrays["background_confidence"], arrays["previous_probability"]):
        plane[...] = warp(plane, matrix)
    statistics = arrays["statistics"]
    height, block_count, field_count, _ = statistics.shape
    planes = statistics.transpose(2, 0, 1, 3).reshape(field_count, height, -1)
    for field, plane in enumerate(planes):
        statistics[:, :, field] = warp(plane, matrix, nearest=True, fill=0).reshape(height, block_count, WIDTH)
    for plane in arrays["change_thresholds"]:
        plane[...] = warp(plane.astype(np.float32), matrix, nearest=True, fill=0)
    seconds = statistics[:, :, BACKGROUND_SECONDS // WIDTH]
    np.minimum(seconds, _BACKGROUND_SECONDS_AFTER_WARP, out=seconds)
