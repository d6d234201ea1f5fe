"""Tests whether the pixels in a box have changed by more than noise and illumination explain.

A mask cannot tell a moving object from a ghost, a parked car or a patch of sunlight: all differ from the background.
"""

import math
from collections import deque
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from unstill.masks.values import FOREGROUND
from unstill.video.frame import Yuv

_MAX_PATCH_SIDE = 36  # samples
_ILLUMINATION_RADIUS = 2  # samples over which illumination is assumed to be uniform
_BLACK_LEVEL = 12.0  # slightly below video black, so that intensity ratios are valid in dark areas
_MIN_THRESHOLD, _MAX_THRESHOLD = 6.0, 28.0
_NOISE_FACTOR = 3.0  # multiplies the upper quartile of the background's residual
_EDGE_TOLERANCE = 0.3  # fraction of local contrast
_GRID_SIDE = 48  # samples for the noise estimate
_STATIC_THRESHOLD = 12

_BAND_MATRIX = (np.abs(np.subtract.outer(*[np.arange(2 * _GRID_SIDE)] * 2)) <= _ILLUMINATION_RADIUS).astype(np.float32)
"""Multiplying by it sums each sample's neighbourhood along one axis."""


class FrameSample:
    """The planes and mask of one analysed frame, with its noise threshold."""

    def __init__(self, time: float, planes: Yuv, mask: np.ndarray, previous: FrameSample | None) -> None:
        self.time, self.planes, self.mask = time, planes, mask
        self.previous_time = previous and previous.time
        self._strides = tuple(max(side // _GRID_SIDE, 1) for side in planes.y.shape)
        self._grid = planes.y[:: self._strides[0], :: self._strides[1]].copy()
        self._previous_grid = self._grid if previous is None else previous._grid

    def has_foreground(self, box: Sequence[float]) -> bool:
        """Whether a tenth or more of `box` is foreground."""
        return bool(self.get_foreground(*_create_box_grid(box, self.planes.y.shape)).mean() >= 0.1)

    def get_foreground(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return whether each pixel, given in source coordinates, is foreground."""
        (height, width), (mask_height, mask_width) = self.planes.y.shape, self.mask.shape
        return self.mask[rows * mask_height // height, columns * mask_width // width] == FOREGROUND

    @cached_property
    def noise_threshold(self) -> float:
        """The residual above which a sample has changed, estimated from the background since the previous frame."""
        rows, columns = (
            np.arange(0, side, stride) * mask_side // side
            for side, stride, mask_side in zip(self.planes.y.shape, self._strides, self.mask.shape, strict=True)
        )
        residuals = _compute_residual(_to_intensities([self._previous_grid]), _to_intensities([self._grid]))[0]
        background = residuals[self.mask[rows][:, columns] == 0]
        if len(background) < _GRID_SIDE:
            return _MIN_THRESHOLD
        quartile_index = len(background) * 3 // 4
        quartile = np.partition(background, quartile_index)[quartile_index]
        return min(max(_NOISE_FACTOR * float(quartile), _MIN_THRESHOLD), _MAX_THRESHOLD)


class Patch:
    """Samples of one frame in and around a box, for comparison with later frames."""

    def __init__(self, sample: FrameSample, x: float, y: float, width: float, height: float) -> None:
        self._grid = _create_box_grid((x, y, width, height), sample.planes.y.shape, has_margin=True)
        self._intensities = _read_intensities(sample.planes, *self._grid)

    def differs_in(self, sample: FrameSample, *, use_noise_threshold: bool = True) -> bool:
        """A uniform object changes only along its edges, so the required sample count grows with the perimeter."""
        threshold = sample.noise_threshold if use_noise_threshold else _MIN_THRESHOLD
        residuals = _compute_residual(self._intensities, _read_intensities(sample.planes, *self._grid))
        is_changed = (residuals > threshold).any(axis=0)
        return int(np.count_nonzero(is_changed)) >= max(sum(is_changed.shape) / 4, 2)


class StaticFrameFilter:
    """Detects unchanged frames, at a fraction of the model's cost."""

    def __init__(self, min_area: float) -> None:
        self._stride = max(int(math.sqrt(min_area) / 2.5), 1)
        self.references: deque[np.ndarray] = deque(maxlen=3)
        """The subsampled luma of the last frames that were not skipped."""

    def is_unchanged(self, planes: Yuv, *, allow_skip: bool) -> bool:
        """Return True if `allow_skip` is set and no 2x2 block of luma samples differs from the reference.

        Otherwise store `planes` as the reference.
        """
        samples = np.ascontiguousarray(planes.y[:: self._stride, :: self._stride])
        if allow_skip and self.references:
            reference = self.references[-1]
            is_changed = np.maximum(reference, samples) - np.minimum(reference, samples) > _STATIC_THRESHOLD
            vertical_pairs = is_changed[1:] & is_changed[:-1]
            if not (vertical_pairs[:, 1:] & vertical_pairs[:, :-1]).any():
                return True
        self.references.append(samples)
        return False


def compute_colour_distance(earlier: FrameSample, current: FrameSample, box: Sequence[float]) -> float:
    """Return the largest change of a plane's mean since `earlier`, over the foreground of `current` in `box`."""
    rows, columns = _create_box_grid(box, current.planes.y.shape)
    is_foreground = current.get_foreground(rows, columns)
    differences = _read_intensities(current.planes, rows, columns) - _read_intensities(earlier.planes, rows, columns)
    return float(np.abs(differences[:, is_foreground].mean(axis=1)).max()) if is_foreground.any() else 0.0


def _create_box_grid(
    box: Sequence[float], shape: tuple[int, ...], has_margin: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and column indices, for broadcasting, of a grid of samples in `box`."""
    x, y, width, height = box
    return _compute_sample_indices(y, height, shape[0], has_margin)[:, None], _compute_sample_indices(
        x, width, shape[1], has_margin
    )


def _read_intensities(planes: Yuv, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    chroma_indices = rows // 2, columns // 2
    return _to_intensities([planes.y[rows, columns], planes.u[chroma_indices], planes.v[chroma_indices]])


def _compute_sample_indices(start: float, length: float, limit: int, has_margin: bool) -> np.ndarray:
    margin = 3 + length / 10 if has_margin else 0
    first = min(max(int(start - margin), 0), limit - 1)
    last = min(max(int(start + length + margin), first + 1), limit)
    return np.arange(first, last, math.ceil((last - first) / _MAX_PATCH_SIDE))


def _to_intensities(planes: list[np.ndarray]) -> np.ndarray:
    return np.maximum(np.array(planes, np.float32) - _BLACK_LEVEL, 2)


def _compute_residual(previous: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Return the change in each sample that a local gain does not explain, on the scale of the darker image."""
    row_filter, column_filter = (_BAND_MATRIX[:side, :side] for side in current.shape[1:])
    counts = np.outer(row_filter.sum(axis=0), column_filter.sum(axis=0))
    previous_mean = row_filter @ previous @ column_filter / counts
    current_mean = row_filter @ current @ column_filter / counts
    previous_contrast, current_contrast = previous / previous_mean - 1, current / current_mean - 1
    # A codec quantises a sharp edge differently at each keyframe.
    tolerance = _EDGE_TOLERANCE * np.minimum(np.abs(previous_contrast), np.abs(current_contrast))
    return (np.abs(current_contrast - previous_contrast) - tolerance) * np.minimum(previous_mean, current_mean)
