"""Change detection against a reference image, and the network's input features."""

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel, kernel
from unstill.kernels.lanes import Lanes
from unstill.kernels.planes import load_colours, store_colours
from unstill.models.fusion import layout
from unstill.models.fusion.colour_kernel import (
    apply_illumination,
    compute_chroma_residual,
    compute_squared_norm,
    predict_background,
)
from unstill.models.fusion.layout import BLOCK_SIZE, CELL, FIRST_MODE, MAX_ACTIVATION, MODE_SIZE, Illumination

_MEAN_THRESHOLD_RATIO = 0.4  # a cell's mean has less noise than its pixels, so it reveals fainter objects
_MEAN_CHANGE_COUNT = 4


@kernel
def write_expected_image(
    image: np.ndarray, background: np.ndarray, valid_mask: np.ndarray, illumination: Illumination, expected: np.ndarray
) -> None:
    """Fill `expected` with the background under `illumination` where `valid_mask` is set, and `image` elsewhere."""
    for offset in range(0, valid_mask.size, WIDTH):
        pixel = load_colours(image, offset)
        predicted = predict_background(load_colours(background, offset), pixel, illumination)
        store_colours(expected, offset, lanes.where(lanes.load(valid_mask, offset), predicted, pixel))


@kernel
def count_changes(
    image: np.ndarray,
    reference: np.ndarray,
    thresholds: np.ndarray,
    scale: float,
    counts: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """For rows of cells, count the pixels whose luma or chroma difference exceeds `scale` times its threshold.

    A cell whose mean luma differs counts as at least `_MEAN_CHANGE_COUNT`.
    """
    _, height, width = image.shape
    for cell_row in range(start, stop):
        for column in range(0, width, WIDTH):
            changed = differences = limits = lanes.splat(0.0)
            for offset in range(cell_row * CELL * width + column, (cell_row + 1) * CELL * width, width):
                y, u, v = lanes.unpack_channels(load_colours(image, offset) - load_colours(reference, offset))
                limit = lanes.load(thresholds, offset) * scale
                chroma_limit = lanes.load(thresholds, height * width + offset) * scale
                changed += (abs(y) > limit) | (abs(u) + abs(v) > chroma_limit)
                differences, limits = differences + y, limits + limit
            for half in range(WIDTH // CELL):
                in_cell = lanes.as_floats((lanes.iota() < CELL) ^ (half > 0))
                count = lanes.reduce_sum(changed * in_cell)
                mean_limit = _MEAN_THRESHOLD_RATIO * lanes.reduce_sum(limits * in_cell)
                if abs(lanes.reduce_sum(differences * in_cell)) > mean_limit:
                    count = max(count, np.float32(_MEAN_CHANGE_COUNT))
                counts[cell_row, column // CELL + half] = count


@inline_kernel
def _compress(value: Lanes, midpoint: Lanes) -> Lanes:
    """Map 0 to infinity to 0 to 1, with 0.5 at `midpoint`."""
    return value / (value + midpoint)


@inline_kernel
def _compress_signed(value: Lanes, midpoint: Lanes) -> Lanes:
    """Map all values to 0 to 1, with 0.5 at 0 and 0.75 at `midpoint`."""
    return 0.5 + 0.5 * value / (abs(value) + midpoint)


@inline_kernel
def _quantize_feature(value: Lanes) -> Lanes:
    return lanes.as_ints(lanes.clamp(value, 0, 1) * MAX_ACTIVATION + 0.5)


@inline_kernel
def _store_word(features: np.ndarray, offset: int, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> None:
    word = _quantize_feature(a) | _quantize_feature(b) << 8 | _quantize_feature(c) << 16 | _quantize_feature(d) << 24
    lanes.store(features, offset, word)


@inline_kernel
def _load_neighbours(planes: np.ndarray, channel: int, row: int, column: int) -> tuple[Lanes, ...]:
    """Return the centre and its neighbours to the left, to the right, above and below. The border is replicated."""
    _, height, width = planes.shape
    offset = (channel * height + row) * width + column
    centre = lanes.load(planes, offset)
    if 0 < column < width - WIDTH:
        left, right = lanes.load(planes, offset - 1), lanes.load(planes, offset + 1)
    else:
        left = lanes.gather(planes, lanes.maximum(lanes.iota() - 1, -column) + offset)
        right = lanes.gather(planes, lanes.minimum(lanes.iota() + 1, width - 1 - column) + offset)
    above, below = offset - width * (row > 0), offset + width * (row < height - 1)
    return centre, left, right, lanes.load(planes, above), lanes.load(planes, below)


@inline_kernel
def _compare_gradients(image: np.ndarray, expected: np.ndarray, row: int, column: int, gain: Lanes) -> tuple:
    """Return six sums over the channels.

    They are the gradient magnitudes of `image` and of `expected`, the gradient that `gain` leaves unexplained, the
    difference that a one-pixel shift leaves unexplained, and the two gradients' dot product and total energy.
    """
    edges = expected_edges = new_edges = shift_residual = product = energy = lanes.splat(0.0)
    for channel in range(3):
        value, left, right, above, below = _load_neighbours(image, channel, row, column)
        dx, dy = right - left, below - above
        centre, left, right, above, below = _load_neighbours(expected, channel, row, column)
        expected_dx, expected_dy = gain * (right - left), gain * (below - above)
        edges += abs(dx) + abs(dy)
        expected_edges += abs(right - left) + abs(below - above)
        new_edges += abs(dx - expected_dx) + abs(dy - expected_dy)
        product += dx * expected_dx + dy * expected_dy
        energy += dx * dx + dy * dy + expected_dx * expected_dx + expected_dy * expected_dy
        low = lanes.minimum(lanes.minimum(lanes.minimum(left, right), lanes.minimum(above, below)), centre)
        high = lanes.maximum(lanes.maximum(lanes.maximum(left, right), lanes.maximum(above, below)), centre)
        shift_residual += abs(value - lanes.clamp(value, low, high))
    return edges, expected_edges, new_edges, shift_residual, product, energy


@inline_kernel
def _evaluate_mixture(
    statistics: np.ndarray, block: int, pixel: Lanes, background: Lanes, illumination: Illumination
) -> tuple[Lanes, Lanes]:
    """Return the distance from `pixel` to the mixture, and the weight of the modes that match `background`."""
    distance, background_weight = lanes.splat(1e4), lanes.splat(0.0)
    for mode in range(block + FIRST_MODE, block + BLOCK_SIZE, MODE_SIZE):
        mean = apply_illumination(lanes.load_like(statistics, mode, pixel), illumination)
        variance, weight = lanes.load(statistics, mode + layout.VARIANCE), lanes.load(statistics, mode + layout.WEIGHT)
        distance = lanes.minimum(compute_squared_norm(pixel - mean) / variance + 0.15 / (weight + 1e-5), distance)
        background_weight += lanes.where(compute_squared_norm(background - mean) < 6 * variance, weight, 0)
    return distance, background_weight


@kernel
def write_features(
    image: np.ndarray,
    expected: np.ndarray,
    previous_image: np.ndarray,
    previous_probability: np.ndarray,
    statistics: np.ndarray,
    illumination: Illumination,
    contrast: float,
    active_cells: np.ndarray,
    features: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill `features[row, word, column]` in the active cells. The shipped weights depend on every constant here.

    Differences are given relative to the pixel's noise, to the scene's `contrast` and in absolute levels.
    """
    width, line = image.shape[2], features.shape[2]
    for row in range(start, stop):
        for column in range(0, width, WIDTH):
            if not (active_cells[row // CELL, column // CELL] or active_cells[row // CELL, column // CELL + 1]):
                continue
            offset = row * width + column
            block, output = offset // WIDTH * BLOCK_SIZE, row * features.shape[1] * line + column
            for field in range(0, BLOCK_SIZE, WIDTH):
                lanes.prefetch(statistics, block + width // WIDTH * BLOCK_SIZE + field)  # the next row's
            pixel, background = load_colours(image, offset), load_colours(expected, offset)
            y, background_y = lanes.unpack_channels(pixel)[0], lanes.unpack_channels(background)[0]
            dy, du, dv = lanes.unpack_channels(pixel - background)
            noise = lanes.load(statistics, block + layout.LUMA_DEVIATION)
            gain, residual_u, residual_v = compute_chroma_residual(pixel, background)
            chroma_noise = lanes.load(statistics, block + layout.CHROMA_DEVIATION)
            age = lanes.load(statistics, block + layout.AGE)
            previous = apply_illumination(load_colours(previous_image, offset), illumination)
            difference = lanes.where(age > 0, pixel - previous, 0)
            motion = lanes.sqrt(compute_squared_norm(difference))
            peak_motion = lanes.maximum(motion, lanes.load(statistics, block + layout.PEAK_FRAME_DIFFERENCE))
            mean_motion = lanes.load(statistics, block + layout.MEAN_FRAME_DIFFERENCE)
            distance, background_weight = _evaluate_mixture(statistics, block, pixel, background, illumination)
            edges, expected_edges, new_edges, shift_residual, product, energy = _compare_gradients(
                image, expected, row, column, lanes.minimum(gain, 4)
            )
            _store_word(
                features,
                output + 0 * line,
                _compress_signed(dy, 16),
                _compress(abs(dy) + abs(du) + abs(dv), 8),
                _compress(abs(dy), 3 * noise + 4),
                0.5 + 0.6 * dy / (y + background_y + 16),
            )
            _store_word(
                features,
                output + 1 * line,
                _compress(abs(residual_u) + abs(residual_v), 3 * chroma_noise + 3),
                _compress(abs(du) + abs(dv), 14),
                _compress_signed(residual_u - residual_v, 8),
                _compress(motion, 12),
            )
            _store_word(
                features,
                output + 2 * line,
                _compress(peak_motion, 4 * mean_motion + 6),
                _compress(distance, 12),
                _compress(noise, 8),
                _compress(mean_motion, 6),
            )
            _store_word(
                features,
                output + 3 * line,
                _compress(edges, 30),
                _compress(expected_edges, 30),
                _compress(new_edges, 24),
                _compress(shift_residual, 2 * noise + 10),
            )
            _store_word(
                features,
                output + 4 * line,
                y * (1 / 255),
                _compress(lanes.load(statistics, block + layout.BACKGROUND_SECONDS), 1),
                _compress(age, 1.5),
                background_weight,
            )
            _store_word(
                features,
                output + 5 * line,
                _compress_signed(dy, 3 * noise + 1.5),
                _compress_signed(lanes.load(statistics, block + layout.RECENT_RESIDUAL), 2 * noise + 4),
                0.5 + product / (energy + 4 * noise * noise + 4),
                _compress(new_edges, 0.3 * expected_edges + 5 * noise + 2),
            )
            _store_word(
                features,
                output + 6 * line,
                background_y * (1 / 255),
                _compress(abs(dy), 16 * contrast),
                _compress(edges, 16 * contrast),
                lanes.load(previous_probability, offset),
            )
