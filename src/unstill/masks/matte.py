"""Alpha matting: soft, temporally stable edges at full resolution, from a coarse mask."""

import numpy as np

from unstill.kernels.arrays import as_read_only
from unstill.kernels.threads import parallel_for
from unstill.masks.regions import find_holes, find_regions
lazy from unstill.masks.matte_kernel import compute_trimap, restore_bit_depth, solve_matte

_MIN_PIXELS_PER_THREAD = 50_000
_MIN_HOLE_DIFFERENCE, _MIN_DIFFERING_FRACTION = 25, 0.7
_MIN_WEAK_PROBABILITY, _MIN_WEAK_DIFFERENCE = 0.02, 40


class MatteEstimator:
    """Extracts the foreground from one video's frames, in order.

    Within `radius` pixels of the mask's outline, each pixel is modelled as a blend of the background and a nearby
    foreground colour. That gives its alpha, and its colour without background spill. Elsewhere the mask applies.

    Parameters
    ----------
    background : uint8 (H, W, 3)
        The empty scene. It is updated wherever a frame shows the background.
    radius : int
        The largest expected error of the mask's outline, in pixels.
    """

    def __init__(self, background: np.ndarray, radius: int = 2) -> None:
        self._background_planes = np.ascontiguousarray(np.moveaxis(background, -1, 0), np.float32)
        self._radius = radius
        height, width = background.shape[:2]
        self._alpha: np.ndarray = np.zeros((height, width), np.float32)
        self._trimap = np.empty((height, width), np.uint8)
        self._previous_frame: np.ndarray | None = None
        self._partition = {"total": height, "grain": _MIN_PIXELS_PER_THREAD // width}

    def extract_foreground(
        self,
        rgb: np.ndarray,
        probability: np.ndarray,
        replacement: np.ndarray | None = None,
        full_depth: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return straight-alpha RGBA, or RGB composited over `replacement`. Do not modify `rgb` until the next call.

        With `full_depth`, the same frame as uint16, `replacement` and the result are uint16 too.
        """
        height, width = self._alpha.shape
        if any(image is not None and image.shape != (height, width, 3) for image in (rgb, replacement, full_depth)):
            raise ValueError(f"All images must have the background's shape, {(height, width, 3)}.")
        rgb = as_read_only(np.asarray(rgb, np.uint8))
        if full_depth is None:
            return self._solve_frame(rgb, probability, replacement)
        output = np.empty((height, width, 4 if replacement is None else 3), np.uint16)
        images = map(as_read_only, (full_depth, full_depth if replacement is None else replacement))
        rgba = self._solve_frame(rgb, probability, None)
        parallel_for(restore_bit_depth, rgba, rgb, *images, output, **self._partition)
        return output

    def _solve_frame(self, rgb: np.ndarray, probability: np.ndarray, replacement: np.ndarray | None) -> np.ndarray:
        probability = probability.astype(np.float32, copy=False).reshape(self._alpha.shape)
        prior, frame = as_read_only(self._fill_false_holes(self._apply_hysteresis(probability, rgb), rgb)), rgb[None]
        output = np.empty((*self._alpha.shape, 4 if replacement is None else 3), np.uint8)
        output_words = output.reshape(-1)[: output.size // 4 * 4].view(np.int32)
        replacement = frame if replacement is None else as_read_only(np.asarray(replacement, np.uint8))[None]
        has_previous = self._previous_frame is not None
        parallel_for(compute_trimap, prior, self._radius, self._trimap, **self._partition)
        parallel_for(
            solve_matte, frame, self._previous_frame if has_previous else frame, np.float32(has_previous), prior,
            self._trimap, self._radius, self._background_planes, self._alpha, replacement, output, output_words,
            **self._partition,
        )  # fmt: skip
        self._previous_frame = frame
        return output

    def _compute_differences(self, rgb: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.abs(rgb[rows, columns] - self._background_planes[:, rows, columns].T).max(axis=1)

    def _apply_hysteresis(self, probability: np.ndarray, rgb: np.ndarray) -> np.ndarray:
        """Add weak pixels that touch the foreground and differ from the background, such as a grey shirt on a wall."""
        is_strong, is_possible, radius = probability >= 0.5, probability > _MIN_WEAK_PROBABILITY, self._radius
        rows, columns = np.divmod(np.flatnonzero(is_possible ^ is_strong), probability.shape[1])
        is_candidate = self._compute_differences(rgb, rows, columns) > _MIN_WEAK_DIFFERENCE
        for offset in -radius, radius:  # Exclude the mask's soft outline, which the matte resolves.
            is_candidate &= is_possible[np.clip(rows + offset, 0, len(rgb) - 1), columns]
            is_candidate &= is_possible[rows, np.clip(columns + offset, 0, rgb.shape[1] - 1)]
        rows, columns, candidates = rows[is_candidate], columns[is_candidate], is_strong.copy()
        candidates[rows, columns] = True
        regions = find_regions(candidates)
        # Weak pixels may only complete an object, so they must be a minority of it.
        is_added = regions.select(regions.sums(is_strong) > regions.areas / 2).paint(1)[rows, columns] > 0
        probability = probability.copy()
        probability[rows[is_added], columns[is_added]] = 0.5
        return probability

    def _fill_false_holes(self, probability: np.ndarray, rgb: np.ndarray) -> np.ndarray:
        """A true hole, as between an arm and the body, shows the background. Any other is part of the object."""
        holes = find_holes(probability >= 0.5)
        if not len(holes):
            return probability
        rows, starts, stops, hole_indices = holes.runs.T
        differences = self._compute_differences(rgb, rows, (starts + stops) // 2)
        differing_areas = np.bincount(hole_indices, (differences > _MIN_HOLE_DIFFERENCE) * (stops - starts), len(holes))
        is_false = differing_areas > _MIN_DIFFERING_FRACTION * holes.areas
        return np.maximum(probability, holes.select(is_false).paint(1)) if is_false.any() else probability
