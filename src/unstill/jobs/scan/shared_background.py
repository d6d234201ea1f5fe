"""Detection of a subject that stays still for a whole clip, by comparison with other clips from the same camera.

Each clip is reduced to a summary: a small YUV image of its scene, and the temporal range of its luma. A region is a
subject if it differs from at least half of the clips of that scene, is not a change of illumination, and has its
outline in this clip and not in the others.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from unstill.masks.regions import find_regions
from unstill.video.frame import Frame

_SUMMARY_SIDE = 160
_SAMPLE_COUNT = 5
_MIN_DIFFERENCE = 12.0  # in 8-bit levels
_CHROMA_GAIN = 2.0
_MIN_GAIN = 0.25
_MIN_SCENE_CORRELATION = 0.5
_MAX_CHANGED_FRACTION = 0.5
_MAX_LIGHTING_CORRELATION = 0.6
_MIN_AREA_FRACTION = 0.001
_CAPTION_MARGIN = 0.12  # of the height: cameras print the time and temperature at the top or bottom
_MAX_CERTAIN_ERROR, _MAX_UNCERTAIN_ERROR = 0.35, 0.6  # of `_attribute_outline`, from 1


class StaticSubject(NamedTuple):
    """A box (x, y, width, height) and an area, as fractions of the frame."""

    box: np.ndarray
    area: float
    is_certain: bool


class _Comparison(NamedTuple):
    """Another clip's image at this clip's exposure, where the two differ, and where the other one has motion."""

    background: np.ndarray
    changed_mask: np.ndarray
    active_mask: np.ndarray


class SceneSampler:
    """Collects a few evenly spaced frames of a clip."""

    def __init__(self, start: float, duration: float) -> None:
        self._next_time, self._interval = start, duration / (_SAMPLE_COUNT - 1)
        self._samples: list[np.ndarray] = []

    def add_frame(self, frame: Frame) -> None:
        if frame.time >= self._next_time and len(self._samples) < _SAMPLE_COUNT - 1:
            self._next_time = frame.time + self._interval
            self._samples.append(_downsample_frame(frame))

    def create_summary(self, last_frame: Frame) -> np.ndarray:
        """Return uint8 (4, H, W): the median Y, U and V, and the range of Y after removing changes of exposure."""
        samples = np.array([*self._samples, _downsample_frame(last_frame)])
        median = np.sort(samples, axis=0)[len(samples) // 2]
        blurred = [np.asarray(Image.fromarray(sample[0]).filter(ImageFilter.BoxBlur(1))) for sample in samples]
        luma_range = np.ptp([_match_levels(luma, blurred[0]) for luma in blurred], axis=0)
        return np.concatenate([median, luma_range.clip(0, 255).astype(np.uint8)[None]])


def find_static_subject(
    summary: np.ndarray, other_summaries: Sequence[np.ndarray], watched_mask: np.ndarray, min_area: float
) -> StaticSubject | None:
    """Return the largest subject within `watched_mask`. `min_area` is a fraction of the frame.

    A region that changes during this clip, but not during most others of the scene, is an uncertain subject.
    """
    image = summary[:3].astype(np.float32)
    min_pixel_count = max(min_area, _MIN_AREA_FRACTION) * watched_mask.size
    comparisons = [comparison for other in other_summaries if (comparison := _compare_scene(image, other))]
    subjects, is_active = [], summary[3] > _MIN_DIFFERENCE
    if comparisons:
        backgrounds, changed_masks, active_masks = map(np.array, zip(*comparisons, strict=True))
        is_active &= active_masks.mean(axis=0) < 0.5
        for mask in _list_regions((changed_masks.mean(axis=0) >= 0.5) & watched_mask, min_pixel_count):
            overlaps = changed_masks[:, mask].mean(axis=1)
            background = np.median(backgrounds[overlaps >= overlaps.max() / 2], axis=0)
            outline_error = abs(_attribute_outline(image, background, mask) - 1)
            if outline_error <= _MAX_UNCERTAIN_ERROR and not _is_lighting_change(image[0], background[0], mask):
                subjects.append(_create_subject(mask, is_certain=outline_error <= _MAX_CERTAIN_ERROR))
    subjects += [_create_subject(mask, False) for mask in _list_regions(is_active & watched_mask, min_pixel_count)]
    return max(subjects, key=lambda subject: (subject.is_certain, subject.area), default=None)


def _downsample_frame(frame: Frame) -> np.ndarray:
    scale = min(_SUMMARY_SIDE / max(frame.width, frame.height), 1)
    size = max(round(frame.width * scale), 2), max(round(frame.height * scale), 2)
    # Averaging 3x3 samples for each output pixel removes enough noise.
    planes = (plane[::step, ::step] for plane in frame.yuv[:3] for step in [max(plane.shape[1] // size[0] // 3, 1)])
    return np.array([Image.fromarray(plane).resize(size, Image.Resampling.BOX) for plane in planes])


def _get_scene_rows(plane: np.ndarray) -> slice:
    """Return the rows between the caption margins. A caption looks the same in any scene and at any exposure."""
    margin = int(_CAPTION_MARGIN * len(plane))
    return slice(margin, len(plane) - margin)


def _match_levels(plane: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return `plane` with the gain and offset that best match `reference`, by trimmed least squares."""
    x, y = (np.asarray(array[_get_scene_rows(array)][::3, ::3], np.float32).ravel() for array in (plane, reference))
    gain, offset = 1.0, float(np.median(y - x))
    for _ in range(3):
        residuals = np.abs(gain * x + offset - y)
        is_inlier = residuals <= 2 * np.partition(residuals, len(x) // 2)[len(x) // 2] + 1
        x_mean, y_mean = x[is_inlier].mean(), y[is_inlier].mean()
        x_centred = x[is_inlier] - x_mean
        # The added term pulls the gain of a nearly constant plane toward 1.
        gain = float((x_centred @ (y[is_inlier] - y_mean) + len(x)) / (x_centred @ x_centred + len(x)))
        offset = float(y_mean - gain * x_mean)
    return plane * np.float32(gain) + np.float32(offset)


def _compare_scene(image: np.ndarray, other: np.ndarray) -> _Comparison | None:
    """Compare `image` with the summary `other`. Return None if that shows another scene."""
    if other.shape[1:] != image.shape[1:]:
        return None
    matched = np.array([_match_levels(plane, reference) for plane, reference in zip(other[:3], image, strict=True)])
    if matched[0].std() < _MIN_GAIN * other[0].std():  # With a gain near 0, any scene matches a featureless one.
        return None
    # The distance to the range of each 3x3 neighbourhood tolerates a camera that has shifted slightly.
    distances = np.maximum(image - _filter_3x3(matched, np.maximum), _filter_3x3(matched, np.minimum) - image)
    is_changed = np.maximum(distances[0], _CHROMA_GAIN * distances[1:].max(axis=0)) > _MIN_DIFFERENCE
    if is_changed.mean() > _MAX_CHANGED_FRACTION:
        return None
    rows, is_unchanged = _get_scene_rows(is_changed), ~_filter_3x3(is_changed, np.maximum)
    if _correlate_gradients(image[0, rows], matched[0, rows], is_unchanged[rows]) < _MIN_SCENE_CORRELATION:
        return None
    return _Comparison(matched, is_changed, _filter_3x3(other[3] > _MIN_DIFFERENCE / 2, np.maximum))


def _filter_3x3(array: np.ndarray, reduce: np.ufunc) -> np.ndarray:
    """Apply np.minimum or np.maximum over each 3x3 neighbourhood of the last two axes."""
    padded = np.pad(array, [(0, 0)] * (array.ndim - 2) + [(1, 1), (1, 1)], "edge")
    rows = reduce(reduce(padded[..., :-2, :], padded[..., 1:-1, :]), padded[..., 2:, :])
    return reduce(reduce(rows[..., :-2], rows[..., 1:-1]), rows[..., 2:])


def _list_regions(mask: np.ndarray, min_pixel_count: float) -> list[np.ndarray]:
    """Return the mask of each region that is not a caption, largest first. Nearby fragments form one region."""
    if np.count_nonzero(mask) < min_pixel_count:
        return []
    regions, height = find_regions(_filter_3x3(mask, np.maximum), min_area=min_pixel_count), len(mask)
    masks = []
    for index in np.argsort(-regions.areas, kind="stable"):
        _, top, _, region_height = regions.boxes[index]
        region = regions.paint(np.arange(len(regions)) == index) > 0
        is_caption = top + region_height <= _CAPTION_MARGIN * height + 1 or top >= (1 - _CAPTION_MARGIN) * height - 1
        if not is_caption and np.count_nonzero(mask & region) >= min_pixel_count:
            masks.append(_filter_3x3(region, np.minimum))
    return masks


def _compute_gradients(image: np.ndarray) -> np.ndarray:
    return np.array(np.gradient(image, axis=(-2, -1)))


def _correlate_gradients(first: np.ndarray, second: np.ndarray, mask: np.ndarray) -> float:
    """Return the correlation of the gradients in `mask`. It is near 1 if neither image has any."""
    a, b = (_compute_gradients(image)[:, mask].ravel() for image in (first, second))
    noise = 0.5 * len(a) + 1e-6
    return float((a @ b + noise) / np.sqrt((a @ a + noise) * (b @ b + noise)))


def _attribute_outline(image: np.ndarray, background: np.ndarray, mask: np.ndarray) -> float:
    """Return the fraction of the edge around `mask` that is in `image`: 1 for an object, 0 where one has left.

    An edge that both have, with different contrast, gives a value outside that range.
    """
    outline = _filter_3x3(_filter_3x3(mask, np.maximum), np.maximum) & ~_filter_3x3(mask, np.minimum)
    image_gradients, difference_gradients = (
        _compute_gradients(array)[..., outline].ravel() for array in (image, image - background)
    )
    return float(image_gradients @ difference_gradients / (difference_gradients @ difference_gradients + 1e-6))


def _is_lighting_change(luma: np.ndarray, background_luma: np.ndarray, mask: np.ndarray) -> bool:
    """Return True if the background's texture is still visible in `mask`, as it is under sunlight or a shadow."""
    interior = _filter_3x3(mask, np.minimum)
    a, b = (_compute_gradients(image)[:, interior].ravel() for image in (luma, background_luma))
    return bool(a @ b > _MAX_LIGHTING_CORRELATION * np.sqrt((a @ a + len(a)) * (b @ b + len(b))))


def _create_subject(mask: np.ndarray, is_certain: bool) -> StaticSubject:
    rows, columns = np.nonzero(mask)
    box = np.array([columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]) / np.tile(mask.shape[::-1], 2)
    return StaticSubject(box, float(mask.mean()), is_certain)
