"""Bilinear sampling along the lines of an affine transform, mostly without gathers."""

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.bits import count_trailing_zeros
from unstill.kernels.jit import inline_kernel, kernel
from unstill.kernels.lanes import Lanes

_MIN_SPAN_LENGTH = 6
_MAX_SHEAR = 0.3  # beyond this, a block's lanes have so many different offsets that gathering is faster

Line = tuple[np.float32, np.float32, np.float32, np.float32]
"""The source position of a block's first lane, and the step from lane to lane: x, y, dx, dy."""


@inline_kernel
def compute_source_line(matrix: np.ndarray, column: int, row: int) -> Line:
    x = matrix[0, 0] * column + matrix[0, 1] * row + matrix[0, 2]
    y = matrix[1, 0] * column + matrix[1, 1] * row + matrix[1, 2]
    return np.float32(x), np.float32(y), np.float32(matrix[0, 0]), np.float32(matrix[1, 0])


@inline_kernel
def _gather_pixels(frames: np.ndarray, pixels: Lanes) -> Lanes:
    if frames.ndim == 4:
        index = pixels * 3
        return lanes.pack_channels(
            lanes.gather(frames, index), lanes.gather(frames, index + 1), lanes.gather(frames, index + 2)
        )
    return lanes.gather(frames, pixels)


@inline_kernel
def _interpolate(first: Lanes, second: Lanes, fraction: Lanes) -> Lanes:
    return lanes.fma(second - first, fraction, first)


@inline_kernel
def _sample_by_gather(frames: np.ndarray, origin: int, height: int, width: int, xs: Lanes, ys: Lanes) -> Lanes:
    xs, ys = lanes.clamp(xs, 0, width - 1), lanes.clamp(ys, 0, height - 1)
    columns, rows = lanes.as_ints(xs), lanes.as_ints(ys)
    index = rows * width + columns + origin
    right, below = lanes.as_ints(columns < width - 1), lanes.as_ints(rows < height - 1) * width
    upper = _interpolate(_gather_pixels(frames, index), _gather_pixels(frames, index + right), xs - columns)
    lower = _interpolate(
        _gather_pixels(frames, index + below), _gather_pixels(frames, index + below + right), xs - columns
    )
    return _interpolate(upper, lower, ys - rows)


@inline_kernel
def _sample_by_load(
    frames: np.ndarray, index: int, width: int, x_fraction: Lanes, y_fraction: Lanes, nearest: bool
) -> Lanes:
    corner = lanes.load_pixels(frames, index)
    if nearest:
        return corner
    upper = _interpolate(corner, lanes.load_pixels(frames, index + 1), x_fraction)
    lower = _interpolate(
        lanes.load_pixels(frames, index + width), lanes.load_pixels(frames, index + width + 1), x_fraction
    )
    return _interpolate(upper, lower, y_fraction)


@inline_kernel
def sample(frames: np.ndarray, origin: int, height: int, width: int, line: Line, nearest: bool) -> tuple[Lanes, Lanes]:
    """Return 16 samples of the image at pixel `origin`, with its border replicated, and which lie inside it."""
    x, y, dx, dy = line
    if nearest:
        x, y = x + np.float32(0.5), y + np.float32(0.5)
    lane = lanes.iota()
    xs, ys = x + dx * lane, y + dy * lane
    last_x, last_y = x + dx * np.float32(WIDTH - 1), y + dy * np.float32(WIDTH - 1)
    # Excluding the first and last rows lets a load run past either end of a row.
    is_interior = x >= 0 and last_x < width - 1 and min(y, last_y) >= 1 and max(y, last_y) < height - 2
    if not (is_interior and abs(dx - 1) + abs(dy) < _MAX_SHEAR):
        if nearest:
            xs, ys = lanes.floor(xs), lanes.floor(ys)
        inside = (xs >= -0.5) & (xs <= width - 0.5) & (ys >= -0.5) & (ys <= height - 0.5)
        return _sample_by_gather(frames, origin, height, width, xs, ys), inside
    columns, rows = lanes.as_ints(xs), lanes.as_ints(ys)
    x_fraction, y_fraction = xs - columns, ys - rows
    offsets = rows * width + columns - lane
    offset = int(y) * width + int(x)
    values = _sample_by_load(frames, origin + offset, width, x_fraction, y_fraction, nearest)
    pending = lanes.to_bitmask(offsets != offset)
    while pending:  # one more set of loads for each further integer offset
        first = int(count_trailing_zeros(pending))
        offset = int(y + dy * np.float32(first)) * width + int(x + dx * np.float32(first)) - first
        values = lanes.where(
            offsets == offset, _sample_by_load(frames, origin + offset, width, x_fraction, y_fraction, nearest), values
        )
        pending &= lanes.to_bitmask(offsets != offset) & ~(1 << first)
    return values, lanes.splat(True)


@inline_kernel
def _count_steps_within_pixel(position: float, step: float) -> float:
    """Return how many times `step` can be added to `position` before its integer part changes."""
    fraction = position - np.floor(position)
    return ((1 - fraction) if step >= 0 else fraction) / (abs(step) + 1e-9)


@inline_kernel
def _store_rounded(out: np.ndarray, index: int, values: Lanes, count: int) -> None:
    lanes.store_pixels(out, index, lanes.rint(values) if out.itemsize < 4 else values, count)


@inline_kernel
def _warp_span(image: np.ndarray, line: Line, nearest: bool, out: np.ndarray, index: int, remaining: int) -> int:
    """Write the pixels from `index` that share one source offset; return their number. It may overwrite 16 more."""
    height, width = image.shape[1], image.shape[2]
    x, y, dx, dy = line[0] + 0.5 * nearest, line[1] + 0.5 * nearest, line[2] - 1.0, line[3]
    if not (0 <= x < width - 1 and 0 <= y < height - 1):
        return 0
    max_length = min(_count_steps_within_pixel(x, dx), _count_steps_within_pixel(y, dy)) + 1
    length = int(min(max_length, remaining - WIDTH, width - 1 - int(x) - WIDTH))
    if length < _MIN_SPAN_LENGTH:
        return 0
    # All channels have the same offset, so they stay interleaved, and a lane is one channel of one pixel.
    channels = 3 if image.ndim == 4 else 1
    source, below = (int(y) * width + int(x)) * channels, width * channels
    for position in range(0, length * channels, WIDTH):
        values = lanes.load(image, source + position)
        if not nearest:
            steps = lanes.floor((lanes.as_floats(lanes.iota() + position) + 0.5) * (1 / channels))
            x_fraction, y_fraction = lanes.fma(steps, dx, x - int(x)), lanes.fma(steps, dy, y - int(y))
            upper = _interpolate(values, lanes.load(image, source + position + channels), x_fraction)
            lower = lanes.load(image, source + position + below)
            lower = _interpolate(lower, lanes.load(image, source + position + below + channels), x_fraction)
            values = _interpolate(upper, lower, y_fraction)
        _store_rounded(out, index * channels + position, values, WIDTH)
    return length


@kernel
def warp_rows(
    image: np.ndarray,
    matrix: np.ndarray,
    nearest: bool,
    fill: np.ndarray,
    out: np.ndarray,
    inside: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Images are (1, H, W[, 3]). `fill` and `inside` may be empty; with no fill, the border is replicated."""
    height, width = out.shape[1], out.shape[2]
    for row in range(start, stop):
        if inside.size:
            inside[row] = True
        column = 0
        while column < width:
            line = compute_source_line(matrix, column, row)
            index, count = row * width + column, width - column
            written = _warp_span(image, line, nearest, out, index, count)
            column += written or WIDTH
            if not written:
                values, is_inside = sample(image, 0, height, width, line, nearest)
                if not lanes.all_of(is_inside):
                    if fill.size:
                        values = lanes.where(is_inside, values, lanes.load_pixels(fill, index, count))
                    if inside.size:
                        lanes.store(inside, index, is_inside, count)
                _store_rounded(out, index, values, count)
