"""One Gauss-Newton step of affine alignment (Bergen et al., 1992), made robust by working on small tiles.

Each tile is compared after normalising its brightness and contrast, so illumination may change unevenly. Its error
is then approximated by a quadratic in its shift. The affine fit is iteratively reweighted by each tile's residual.
"""

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel
from unstill.registration.warp_kernel import compute_source_line, sample

# Rows of the tile table: the position; the squared error, ERROR + 2 GRADIENT.shift + shift.HESSIAN.shift; the weight.
_X, _Y, _ONE, _HESSIAN_XX, _HESSIAN_XY, _HESSIAN_YY, _GRADIENT_X, _GRADIENT_Y, _ERROR, _PIXELS, _WEIGHT = range(11)
FIELDS = _WEIGHT + 1

_TILE_ROWS = 8
_NOISE = 1.0  # squared levels; a tile with no more detail than this has a low weight
_INITIAL_TOLERANCE, _FINAL_TOLERANCE = (
    0.5,
    0.06,
)  # the error, relative to a tile's gradient energy, that quarters its weight
_REWEIGHTING_COUNT = 3
_DAMPING = 1e-3


@inline_kernel
def _measure_tile(
    buffers: tuple, size: tuple[int, int, int], matrix: np.ndarray, column: int, top: int, rows: int, tile: np.ndarray
) -> None:
    reference, frame, weights = buffers
    origin, height, width = size
    n = r = f = x = y = rr = ff = rf = xx = xy = yy = xr = yr = xf = yf = lanes.splat(0.0)
    for row in range(top, top + rows):
        index = origin + row * width + column
        frame_values, inside = sample(frame, origin, height, width, compute_source_line(matrix, column, row), False)
        weight = lanes.as_floats(inside & (lanes.iota() < width - 1 - column))
        if weights.size:
            weight *= lanes.load(weights, index)
        frame_values, reference_values = (
            frame_values - 128,
            lanes.load(reference, index) - 128,
        )  # small values keep the sums of squares exact
        gradient_x = (lanes.load(reference, index + 1) - lanes.load(reference, index - 1)) * 0.5
        gradient_y = (lanes.load(reference, index + width) - lanes.load(reference, index - width)) * 0.5
        wr, wf, wx, wy = weight * reference_values, weight * frame_values, weight * gradient_x, weight * gradient_y
        n, r, f, x, y = n + weight, r + wr, f + wf, x + wx, y + wy
        rr, ff, rf = (
            lanes.fma(wr, reference_values, rr),
            lanes.fma(wf, frame_values, ff),
            lanes.fma(wr, frame_values, rf),
        )
        xx, xy, yy = lanes.fma(wx, gradient_x, xx), lanes.fma(wx, gradient_y, xy), lanes.fma(wy, gradient_y, yy)
        xr, yr = lanes.fma(wx, reference_values, xr), lanes.fma(wy, reference_values, yr)
        xf, yf = lanes.fma(wx, frame_values, xf), lanes.fma(wy, frame_values, yf)
    pixels = lanes.reduce_sum(n) + 1e-6
    sum_r, sum_f, sum_x, sum_y = lanes.reduce_sum(r), lanes.reduce_sum(f), lanes.reduce_sum(x), lanes.reduce_sum(y)
    mean_r, mean_f = sum_r / pixels, sum_f / pixels
    variance_r, variance_f = (
        max(lanes.reduce_sum(rr) - sum_r * mean_r, 0),
        max(lanes.reduce_sum(ff) - sum_f * mean_f, 0),
    )
    padded = variance_r + 0.1 * _NOISE * pixels
    gain = np.sqrt(padded / (variance_f + 0.1 * _NOISE * pixels))
    # The component of a shift that resembles a contrast change is unobservable, so it is projected out.
    covariance_x, covariance_y = lanes.reduce_sum(xr) - sum_x * mean_r, lanes.reduce_sum(yr) - sum_y * mean_r
    covariance = lanes.reduce_sum(rf) - sum_r * mean_f
    tile[_HESSIAN_XX] = max(lanes.reduce_sum(xx) - sum_x * sum_x / pixels - covariance_x * covariance_x / padded, 0)
    tile[_HESSIAN_XY] = lanes.reduce_sum(xy) - sum_x * sum_y / pixels - covariance_x * covariance_y / padded
    tile[_HESSIAN_YY] = max(lanes.reduce_sum(yy) - sum_y * sum_y / pixels - covariance_y * covariance_y / padded, 0)
    contrast_ratio = (covariance + 1e-6) / (variance_r + 1e-6)
    tile[_GRADIENT_X] = gain * (lanes.reduce_sum(xf) - sum_x * mean_f - covariance_x * contrast_ratio)
    tile[_GRADIENT_Y] = gain * (lanes.reduce_sum(yf) - sum_y * mean_f - covariance_y * contrast_ratio)
    tile[_ERROR], tile[_PIXELS] = variance_r + gain * (gain * variance_f - 2 * covariance), pixels


@inline_kernel
def measure_tiles(buffers: tuple, size: tuple[int, int, int], matrix: np.ndarray, tiles: np.ndarray) -> int:
    """Fill the table from an even grid over one level, with as many tiles as fit either. Return their number."""
    _, height, width = size
    rows = min(_TILE_ROWS if height > 6 * _TILE_ROWS else _TILE_ROWS // 2, height - 2)
    column_count, row_count = (width + WIDTH // 2) // WIDTH, (height + rows // 2) // rows
    subsampling = min(np.sqrt(tiles.shape[1] / (column_count * row_count + 1)), 1)
    column_count = min(max(int(column_count * subsampling), 1), tiles.shape[1])
    row_count = min(row_count, tiles.shape[1] // column_count)
    tiles[:] = 0
    for tile in range(column_count * row_count):
        column = 1 + max(width - 2 - WIDTH, 0) * (tile % column_count) // max(column_count - 1, 1)
        top = 1 + (height - 2 - rows) * (tile // column_count) // max(row_count - 1, 1)
        _measure_tile(buffers, size, matrix, column, top, rows, tiles[:, tile])
        tiles[_X, tile] = (2 * column + WIDTH - width) / max(height, width)
        tiles[_Y, tile] = (2 * top + rows - height) / max(height, width)
        tiles[_ONE, tile] = 1
    return column_count * row_count


@inline_kernel
def compute_match_quality(tiles: np.ndarray, count: int) -> tuple[float, float]:
    """Return the fraction of the detail in view that matches, and the support: see `Motion`."""
    detailed = matching = sum_x = sum_y = squares = all_squares = lanes.splat(0.0)
    stride = tiles.shape[1]
    for index in range(0, count, WIDTH):
        gradient_energy = lanes.load(tiles, _HESSIAN_XX * stride + index) + lanes.load(
            tiles, _HESSIAN_YY * stride + index
        )
        noise = _NOISE * lanes.load(tiles, _PIXELS * stride + index) + 1
        misfit = lanes.load(tiles, _ERROR * stride + index) / (_INITIAL_TOLERANCE * gradient_energy + noise)
        detail = gradient_energy * gradient_energy / (gradient_energy * gradient_energy + 16 * noise * noise)
        match = detail / (1 + misfit * misfit * misfit * misfit)
        x, y = lanes.load(tiles, _X * stride + index), lanes.load(tiles, _Y * stride + index)
        detailed, matching, sum_x, sum_y = detailed + detail, matching + match, sum_x + match * x, sum_y + match * y
        squares, all_squares = squares + match * (x * x + y * y), all_squares + x * x + y * y
    total = lanes.reduce_sum(matching) + 1e-6
    spread = (
        lanes.reduce_sum(squares) / total
        - (lanes.reduce_sum(sum_x) / total) ** 2
        - (lanes.reduce_sum(sum_y) / total) ** 2
    )
    extent = np.sqrt(min(max(spread, 0) * count / (lanes.reduce_sum(all_squares) + 1e-6), 1))
    return total / (lanes.reduce_sum(detailed) + 1e-3), extent * total / count


@inline_kernel
def _update_tile_weights(tiles: np.ndarray, count: int, change: np.ndarray, tolerance: float) -> None:
    """Weight each tile by its residual after `change`. The weight does not grow with contrast."""
    stride = tiles.shape[1]
    for index in range(0, count, WIDTH):
        x, y = lanes.load(tiles, _X * stride + index), lanes.load(tiles, _Y * stride + index)
        u, v = change[0] * x + change[1] * y + change[2], change[3] * x + change[4] * y + change[5]
        xx, yy = lanes.load(tiles, _HESSIAN_XX * stride + index), lanes.load(tiles, _HESSIAN_YY * stride + index)
        error = lanes.load(tiles, _ERROR * stride + index) + 2 * u * v * lanes.load(tiles, _HESSIAN_XY * stride + index)
        error += u * (u * xx + 2 * lanes.load(tiles, _GRADIENT_X * stride + index))
        error += v * (v * yy + 2 * lanes.load(tiles, _GRADIENT_Y * stride + index))
        error_scale = (
            lanes.maximum(error, 0) + tolerance * (xx + yy) + _NOISE * lanes.load(tiles, _PIXELS * stride + index) + 1
        )
        lanes.store(tiles, _WEIGHT * stride + index, (xx + yy) / (error_scale * error_scale))


@inline_kernel
def _compute_weighted_sum(tiles: np.ndarray, count: int, field: int, first: int, second: int) -> float:
    total, stride = lanes.splat(0.0), tiles.shape[1]
    for index in range(0, count, WIDTH):
        position = lanes.load(tiles, first * stride + index) * lanes.load(tiles, second * stride + index)
        total += position * lanes.load(tiles, field * stride + index) * lanes.load(tiles, _WEIGHT * stride + index)
    return lanes.reduce_sum(total)


@inline_kernel
def solve_affine_step(tiles: np.ndarray, count: int, system: np.ndarray, change: np.ndarray) -> None:
    """Find the `change` c whose shifts u = c0 X + c1 Y + c2 and v = c3 X + c4 Y + c5 best remove the error.

    They are in pixels of the level. X and Y run from -1 to 1 along the longer side. `system` is (6, 7) scratch.
    """
    change[:] = 0
    for iteration in range(_REWEIGHTING_COUNT):
        _update_tile_weights(tiles, count, change, _FINAL_TOLERANCE if iteration else _INITIAL_TOLERANCE)
        for i in range(6):
            for j in range(i, 6):
                system[i, j] = _compute_weighted_sum(tiles, count, _HESSIAN_XX + i // 3 + j // 3, i % 3, j % 3)
            system[i, 6] = -_compute_weighted_sum(tiles, count, _GRADIENT_X + i // 3, i % 3, _ONE)
        damping = _DAMPING * (system[2, 2] + system[5, 5]) + 1e-3  # leaves unobservable parameters unchanged
        for i in range(6):
            system[i, i] += damping
            for below in range(i + 1, 6):
                factor = system[i, below] / system[i, i]
                for j in range(below, 7):
                    system[below, j] -= factor * system[i, j]
        for i in range(5, -1, -1):
            for j in range(i + 1, 6):
                system[i, 6] -= system[i, j] * change[j]
            change[i] = system[i, 6] / system[i, i]
