"""Estimates the background from footage that never shows it unoccluded."""

import math
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from unstill.core.errors import UsageError
from unstill.kernels.arrays import WIDTH, allocate_aligned_zeros
from unstill.models import frame_conversion
from unstill.models.plates.constants import WHITE
from unstill.models.plates.sample_selection import compute_exposure_gains, estimate_tolerance, select_samples
from unstill.registration.estimate import align_images
from unstill.video.frame import Frame
lazy from unstill.models.plates.estimate_kernel import blend_samples, downsample_image

MAX_SAMPLES, _MIN_SAMPLES = 64, 16
_MAX_TOTAL_PIXELS = 200_000_000
_THUMBNAIL_CELLS = 16_000
_MAX_RELIABLE_GAIN = 2.5  # a sample much darker or brighter than the rest has lost its detail, as in a fade


def estimate_background(
    frames: Iterable[ArrayLike | Frame],
    *,
    exposure: Literal["usual", "first"] = "usual",
    channels: Literal["rgb", "bgr"] = "rgb",
    value_range: tuple[float, float] | None = None,
) -> np.ndarray:
    """Estimate an image of the empty scene from frames that contain moving objects.

    Each cell takes its most persistent value. A rarer value that at least two frames show replaces it if it is more
    continuous with its surroundings or more stable, as when a parked object leaves. If the camera shakes or
    zooms, the image has the first frame's view.

    Parameters
    ----------
    frames : iterable of arrays or of a `Video`'s frames
        A few dozen, spread over the footage, are best. Of more than 64 (fewer above 1080p), an even selection is used.
    exposure : {"usual", "first"}
        The result has the brightness of most frames, or of the first.
    channels : {"rgb", "bgr"}
        The channel order for a `Video`'s frames. Arrays keep their own.
    value_range : (low, high), optional
        The values of black and white, if not 0 and 255, 65535 or 1.0.

    Returns
    -------
    image : array
        In the frames' own shape and dtype.

    Examples
    --------
    >>> frames = np.full((10, 40, 60), 90, np.uint8)
    >>> frames[:7, 10:30, 20:35] = 200
    >>> int(estimate_background(frames).max())
    90
    """
    if exposure not in ("usual", "first"):
        raise UsageError(f"exposure must be usual or first, not {exposure!r}.")
    value_range = frame_conversion.parse_value_range(value_range)
    samples = [frame_conversion.frame_to_array(frame, channels) for frame in _subsample_evenly(frames)]
    frame_format = frame_conversion.validate_common_format(samples)
    samples = align_images([frame_conversion.pack_frames(sample[None])[0] for sample in samples])
    levels = estimate_levels(samples, value_range, match_first_exposure=exposure == "first")
    return frame_conversion.from_levels(levels, frame_format, value_range)


def _subsample_evenly(frames: Iterable[Any]) -> list[Any]:
    if not isinstance(frames, Iterable) or isinstance(frames, str):
        raise UsageError(
            f"Give several frames, as a list, an array (N, height, width[, 3]) or a Video, not {frames!r:.60}."
        )
    if isinstance(frames, np.ndarray):
        frame_conversion.check_is_batch(frames, "estimate_background")
    samples, stride, reuses_buffers = [], 1, iter(frames) is frames
    for index, frame in enumerate(frames):
        if index % stride == 0:
            samples.append(frame.copy() if reuses_buffers and isinstance(frame, np.ndarray) else frame)
            size = (
                frame.width * frame.height if isinstance(frame, Frame) else math.prod(getattr(frame, "shape", ())[:2])
            )
            if len(samples) > MAX_SAMPLES or (len(samples) > _MIN_SAMPLES and len(samples) * size > _MAX_TOTAL_PIXELS):
                samples, stride = samples[::2], 2 * stride
    if not samples:
        raise UsageError("There are no frames to estimate the background from.")
    return samples


def estimate_levels(
    samples: list[np.ndarray], value_range: frame_conversion.ValueRange = None, match_first_exposure: bool = False
) -> np.ndarray:
    """Estimate the background as levels, from grey or three-channel arrays of one shape and dtype."""
    shape = samples[0].shape
    (height, width), channels = shape[:2], math.prod(shape[2:])
    cell = max(round(math.sqrt(height * width / _THUMBNAIL_CELLS)), 2)
    thumbnails = np.empty((len(samples), channels, -(-height // cell), -(-width // cell)), np.float32)
    line = np.empty(width * channels, np.float32)
    for sample, thumbnail in zip(samples, thumbnails, strict=True):
        levels, _ = frame_conversion.to_levels(sample[None], value_range)
        downsample_image(levels, cell, line, thumbnail)

    gains = compute_exposure_gains(thumbnails)
    np.multiply(thumbnails, gains[..., None, None], out=thumbnails, where=thumbnails < WHITE)
    np.minimum(thumbnails, 255, out=thumbnails)
    is_reliable = (np.maximum(gains, 1 / gains) < _MAX_RELIABLE_GAIN).all(axis=1)
    tolerance = estimate_tolerance(thumbnails)
    is_selected = select_samples(thumbnails, tolerance, is_reliable)

    gain_vectors, scratch = (
        allocate_aligned_zeros((len(samples), 3, WIDTH)),
        allocate_aligned_zeros((len(samples), 4, WIDTH)),
    )
    gain_vectors[...] = (gains / gains[0] if match_first_exposure and is_reliable[0] else gains)[..., None]
    scene, cell_indices = np.empty(shape, levels.dtype), np.arange(width) // cell
    for y, top in enumerate(range(0, height, cell)):  # band by band, so that the samples are never copied whole
        band = frame_conversion.to_levels_with_nan_marker(
            np.array([sample[top : top + cell] for sample in samples]), value_range
        )
        blend_samples(
            band,
            is_selected[:, y].take(cell_indices, axis=1),
            gain_vectors,
            tolerance,
            scratch,
            scene[top : top + cell],
        )
    return scene
