"""Alignment from coarse to fine: a search for the shift on the smallest level, then Gauss-Newton steps on each."""

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel, kernel, subroutine_kernel
from unstill.registration.tiles_kernel import FIELDS, compute_match_quality, measure_tiles, solve_affine_step
from unstill.registration.warp_kernel import compute_source_line, sample

_SEARCH_RADIUS = 5  # of the search, in pixels of the smallest level: about an eighth of the image
_MAX_GRADIENT = 3.0  # gradients are clamped in the search, so that one high-contrast object cannot dominate
_MAX_ITERATIONS = 6
_SMALL_STEP, _LEVEL_TOLERANCE = 0.5, 0.25  # pixels of a level: needs no coarser level; has converged
_GOOD_FIT, _MIN_FIT = 0.6, 0.1
_SUPPORT_MARGIN = 1.5  # a fitting start is replaced only by a fit with this many times its support
_MAX_STEP = 2.0


def allocate_scratch(levels: np.ndarray, tiles: int) -> tuple[np.ndarray, ...]:
    """Allocate the tile table, the search planes, the linear system with its solution, and two matrices."""
    height, width = levels[-1, 1:].tolist()
    planes = np.empty((5, height + 2 * _SEARCH_RADIUS, width + 2 * _SEARCH_RADIUS + WIDTH), np.float32)
    return np.empty((FIELDS, tiles), np.float32), planes, np.empty((7, 7)), np.empty((2, 2, 3))


@inline_kernel
def _rescale_matrix(source: np.ndarray, scale: float, target: np.ndarray) -> None:
    """Write the equivalent transform for images that are `scale` times as large."""
    for axis in range(2):
        a, b = source[axis, 0], source[axis, 1]
        target[axis, 2] = source[axis, 2] * scale + (1 - a - b) * (scale - 1) / 2
        target[axis, 0], target[axis, 1] = a, b


@inline_kernel
def _search_shift(buffers: tuple, size: tuple[int, int, int], matrix: np.ndarray, planes: np.ndarray) -> None:
    """Add the integer shift that maximises the correlation of the two images' gradients."""
    reference, frame, weights = buffers
    origin, height, width = size
    stride, area = planes.shape[2], planes.shape[1] * planes.shape[2]
    corner = _SEARCH_RADIUS * stride + _SEARCH_RADIUS
    planes[:] = 0
    for row in range(height):
        for column in range(0, width, WIDTH):
            frame_values, _ = sample(frame, origin, height, width, compute_source_line(matrix, column, row), False)
            lanes.store(planes, 4 * area + corner + row * stride + column, frame_values)
    for row in range(height - 1):
        for column in range(0, width - 1, WIDTH):
            index, plane_index = origin + row * width + column, corner + row * stride + column
            weight = lanes.as_floats(lanes.iota() < width - 1 - column)
            masked_weight = weight * lanes.load(weights, index) if weights.size else weight
            for axis in range(2):
                reference_values = lanes.load(reference, index + (width if axis else 1)) - lanes.load(reference, index)
                frame_values = lanes.load(planes[4], plane_index + (stride if axis else 1)) - lanes.load(
                    planes[4], plane_index
                )
                lanes.store(
                    planes[axis],
                    plane_index,
                    masked_weight * lanes.clamp(reference_values, -_MAX_GRADIENT, _MAX_GRADIENT),
                )
                lanes.store(
                    planes[2 + axis], plane_index, weight * lanes.clamp(frame_values, -_MAX_GRADIENT, _MAX_GRADIENT)
                )
    best, best_x, best_y = 0.0, 0, 0
    for y in range(-_SEARCH_RADIUS, _SEARCH_RADIUS + 1):
        for x in range(-_SEARCH_RADIUS, _SEARCH_RADIUS + 1):
            correlation_x = correlation_y = lanes.splat(0.0)
            shifted = 2 * area + y * stride + x
            for column in range(corner, corner + width - 1, WIDTH):
                for index in range(column, column + (height - 1) * stride, stride):
                    correlation_x = lanes.fma(
                        lanes.load(planes, index), lanes.load(planes, shifted + index), correlation_x
                    )
                    correlation_y = lanes.fma(
                        lanes.load(planes, area + index), lanes.load(planes, area + shifted + index), correlation_y
                    )
            score = lanes.reduce_sum(
                correlation_x + correlation_y
            )  # a shift loses overlap, which breaks ties toward the smaller one
            if score > best:
                best, best_x, best_y = score, x, y
    for axis in range(2):
        matrix[axis, 2] += matrix[axis, 0] * best_x + matrix[axis, 1] * best_y


@inline_kernel
def _take_step(matrix: np.ndarray, change: np.ndarray, height: int, width: int) -> float:
    """Apply `change`, limited to `_MAX_STEP` pixels. Return its maximum displacement before the limit."""
    length = max(abs(change[0]) + abs(change[1]) + abs(change[2]), abs(change[3]) + abs(change[4]) + abs(change[5]))
    if not 0 < length < np.inf:
        return 0.0
    fraction = min(_MAX_STEP / length, 1)
    for axis in range(2):
        a, b = matrix[axis, 0] * fraction, matrix[axis, 1] * fraction
        delta_x = (a * change[0] + b * change[3]) * 2 / max(height, width)
        delta_y = (a * change[1] + b * change[4]) * 2 / max(height, width)
        matrix[axis, 0] += delta_x
        matrix[axis, 1] += delta_y
        matrix[axis, 2] += a * change[2] + b * change[5] - delta_x * (width - 1) / 2 - delta_y * (height - 1) / 2
    return length


@subroutine_kernel
def refine_level(
    buffers: tuple, size: tuple[int, int, int], matrix: np.ndarray, scratch: tuple, steps: int, step_tolerance: float
) -> tuple[float, float, float]:
    """Iterate on one level until a step is below `step_tolerance`. Return its length and the match quality."""
    tiles, _, system, _ = scratch
    length, count = 0.0, 1
    for _ in range(steps):
        count = measure_tiles(buffers, size, matrix, tiles)
        solve_affine_step(tiles, count, system, system[6])
        length = _take_step(matrix, system[6], size[1], size[2])
        if length < step_tolerance:
            break
    explained, support = compute_match_quality(tiles, count)
    return length, explained, support


@inline_kernel
def _get_level_size(levels: np.ndarray, level: int) -> tuple[int, int, int]:
    return levels[level, 0], levels[level, 1], levels[level, 2]


@kernel
def align_pyramids(
    buffers: tuple, levels: np.ndarray, finest: int, matrix: np.ndarray, tolerance: float, scratch: tuple
) -> tuple[bool, float, float]:
    """Improve the matrix in place. `views` holds the buffers of the reference, the frame and the weights (or none).

    Return whether it changed, and `compute_match_quality`.
    """
    fine_matrix, coarse_matrix = scratch[3][0], scratch[3][1]
    scale, single_step, max_steps = float(1 << finest), np.int64(1), np.int64(_MAX_ITERATIONS)
    _rescale_matrix(matrix, 1 / scale, fine_matrix)
    length, explained, support = refine_level(
        buffers, _get_level_size(levels, finest), fine_matrix, scratch, single_step, 0.0
    )
    if explained > _GOOD_FIT and length * scale < tolerance:
        return False, explained, support
    step_tolerance = max(2 * tolerance / scale, 0.01)  # the error after a step is a small fraction of its length
    if explained > _GOOD_FIT and length < _SMALL_STEP:
        if length > step_tolerance:
            _, explained, support = refine_level(
                buffers, _get_level_size(levels, finest), fine_matrix, scratch, max_steps, step_tolerance
            )
        _rescale_matrix(fine_matrix, scale, matrix)
        return True, explained, support
    coarsest = len(levels) - 1
    _rescale_matrix(matrix, 1 / (1 << coarsest), coarse_matrix)
    _search_shift(buffers, _get_level_size(levels, coarsest), coarse_matrix, scratch[1])
    for level in range(coarsest, finest, -1):
        if level < coarsest:  # on the smallest, a tile is so much of the image that it mixes scene and objects
            refine_level(buffers, _get_level_size(levels, level), coarse_matrix, scratch, max_steps, _LEVEL_TOLERANCE)
        _rescale_matrix(coarse_matrix, 2.0, coarse_matrix)
    _, coarse_explained, coarse_support = refine_level(
        buffers, _get_level_size(levels, finest), coarse_matrix, scratch, max_steps, step_tolerance
    )
    if coarse_support > support * (_SUPPORT_MARGIN if length < _SMALL_STEP else 1) and coarse_explained > _MIN_FIT:
        _rescale_matrix(coarse_matrix, scale, matrix)
        return True, coarse_explained, coarse_support
    if length * scale < tolerance or length > _SMALL_STEP or explained < _MIN_FIT:
        return False, explained, support
    _, explained, support = refine_level(
        buffers, _get_level_size(levels, finest), fine_matrix, scratch, max_steps, step_tolerance
    )
    _rescale_matrix(fine_matrix, scale, matrix)  # the coarse levels followed something else, such as a large object
    return True, explained, support
