"""Whole-canvas passes: displacement, gain, warp, blur, sensor response, compression and export."""

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel, kernel
from unstill.kernels.lanes import Lanes, clamp
from unstill.kernels.planes import load_colours, store_colours
from unstill.synthetic.drawing.textures import Windows


@inline_kernel
def _load_tile(tile: np.ndarray, row: int, column: int) -> Lanes:
    wrap = len(tile) - 1
    return lanes.load(tile, (row & wrap) * tile.shape[1] + (column & wrap))


@inline_kernel
def _load_noise(tile: np.ndarray, windows: Windows, row: int, column: int) -> Lanes:
    first = _load_tile(tile, row + int(windows[0]), column + int(windows[1]))
    return first * windows[2] + _load_tile(tile, row + int(windows[3]), column + int(windows[4])) * windows[5]


@inline_kernel
def _unpack_colours(packed: Lanes) -> Lanes:
    return lanes.pack_channels(
        lanes.as_floats(packed & 255), lanes.as_floats(packed >> 8 & 255), lanes.as_floats(packed >> 16)
    )


@inline_kernel
def _sample_bilinear(packed: np.ndarray, x: Lanes, y: Lanes) -> Lanes:
    """Bilinear. Three bytes are exact in a float32, so one gather fetches a whole pixel."""
    rows, columns = packed.shape
    x, y = clamp(x, 0.0, columns - 1.01), clamp(y, 0.0, rows - 1.01)
    left, top = lanes.floor(x), lanes.floor(y)
    offset = lanes.as_ints(top) * columns + lanes.as_ints(left)
    a, b = (
        _unpack_colours(lanes.as_ints(lanes.gather(packed, offset))),
        _unpack_colours(lanes.as_ints(lanes.gather(packed, offset + 1))),
    )
    offset += columns
    c, d = (
        _unpack_colours(lanes.as_ints(lanes.gather(packed, offset))),
        _unpack_colours(lanes.as_ints(lanes.gather(packed, offset + 1))),
    )
    upper, lower = a + (b - a) * (x - left), c + (d - c) * (x - left)
    return upper + (lower - upper) * (y - top)


@kernel
def pack_canvas(canvas: np.ndarray, packed: np.ndarray) -> None:
    """Each pixel as one int32."""
    for offset in range(0, packed.size, WIDTH):
        red, green, blue = lanes.unpack_channels(clamp(load_colours(canvas, offset) + 0.5, 0.0, 255.0))
        lanes.store(packed, offset, lanes.as_ints(red) | lanes.as_ints(green) << 8 | lanes.as_ints(blue) << 16)


@kernel
def unpack_canvas(packed: np.ndarray, canvas: np.ndarray) -> None:
    for offset in range(0, packed.size, WIDTH):
        store_colours(canvas, offset, _unpack_colours(lanes.load_ints(packed, offset)))
        lanes.store(canvas, offset + 3 * packed.size, lanes.splat(1.0))


@kernel
def displace_pixels(
    packed: np.ndarray,
    canvas: np.ndarray,
    amount: np.ndarray,
    coarse: np.ndarray,
    amplitude: Windows,
    fine: np.ndarray,
    flutter: Windows,
    upright: float,
    flicker: float,
    glint: float,
) -> None:
    """Where `amount` is set, redraw the background moved by two noises; the fine one also flickers and glints."""
    rows, columns = packed.shape
    for row in range(rows):
        for column in range(0, columns, WIDTH):
            offset = row * columns + column
            fraction = lanes.load(amount, offset)
            if lanes.any_of(fraction > 0):
                dx = _load_noise(coarse, amplitude, row, column) + _load_noise(fine, flutter, row, column)
                dy = _load_noise(coarse, amplitude, row + 97, column + 59) + _load_noise(
                    fine, flutter, row + 97, column + 59
                )
                colour = _sample_bilinear(packed, lanes.iota() + column + dx * fraction, row + dy * fraction * upright)
                sparkle = _load_noise(fine, flutter, row + 41, column + 131) * fraction
                colour = colour * lanes.maximum(1 + sparkle * flicker, 0.2) + lanes.maximum(sparkle * glint - 200, 0.0)
                store_colours(canvas, offset, lanes.where(fraction > 0, colour, load_colours(canvas, offset)))


@kernel
def apply_gain(
    canvas: np.ndarray, amount: np.ndarray, tile: np.ndarray, windows: Windows, bias: float, change: np.ndarray
) -> None:
    """Change each channel's gain by `change`, in full where `amount` is 1 and noise plus `bias` is above 1."""
    rows, columns = amount.shape
    gain = lanes.pack_channels(change[0], change[1], change[2])
    for row in range(rows):
        for column in range(0, columns, WIDTH):
            offset = row * columns + column
            level = clamp(_load_noise(tile, windows, row, column) + bias, 0.0, 1.0)
            store_colours(
                canvas,
                offset,
                load_colours(canvas, offset)
                * (1 + gain * (level * level * (3 - 2 * level) * lanes.load(amount, offset))),
            )


@kernel
def warp_canvas(
    packed: np.ndarray, labels: np.ndarray, matrix: np.ndarray, canvas: np.ndarray, warped_labels: np.ndarray
) -> None:
    """Fill the canvas and its labels by sampling `packed` through the affine `matrix`."""
    rows, columns = warped_labels.shape
    for row in range(rows):
        for column in range(0, columns, WIDTH):
            columns_f = lanes.as_floats(lanes.iota() + column)
            x, y = (
                columns_f * matrix[0] + (row * matrix[1] + matrix[2]),
                columns_f * matrix[3] + (row * matrix[4] + matrix[5]),
            )
            store_colours(canvas, row * columns + column, _sample_bilinear(packed, x, y))
            nearest = lanes.as_ints(clamp(y + 0.5, 0.0, labels.shape[0] - 1)) * labels.shape[1]
            nearest += lanes.as_ints(clamp(x + 0.5, 0.0, labels.shape[1] - 1))
            lanes.store(warped_labels, row * columns + column, lanes.gather(labels, nearest))


@kernel
def blur_along_axis(source: np.ndarray, canvas: np.ndarray, dx: int, dy: int, weight: float) -> None:
    """Mix in the pixels one step to either side. `dx` is at most the canvas's guard. A negative weight sharpens."""
    rows, columns = source.shape[1], source.shape[2]
    for row in range(rows):
        before, after = min(max(row - dy, 0), rows - 1) * columns - dx, min(max(row + dy, 0), rows - 1) * columns + dx
        for column in range(0, columns, WIDTH):
            x, middle = lanes.iota() + column, load_colours(source, row * columns + column)
            sides = load_colours(source, before + column) + load_colours(source, after + column) - 2 * middle
            inside = (x >= abs(dx)) & (x < columns - abs(dx))
            store_colours(canvas, row * columns + column, lanes.where(inside, middle + sides * weight, middle))


@inline_kernel
def _apply_colour_matrix(colour: Lanes, matrix: np.ndarray) -> Lanes:
    first, second, third = lanes.unpack_channels(colour)
    mixed = (
        lanes.pack_channels(matrix[0, 0], matrix[1, 0], matrix[2, 0]) * first
        + lanes.pack_channels(matrix[0, 1], matrix[1, 1], matrix[2, 1]) * second
    )
    return (
        mixed
        + lanes.pack_channels(matrix[0, 2], matrix[1, 2], matrix[2, 2]) * third
        + lanes.pack_channels(matrix[0, 3], matrix[1, 3], matrix[2, 3])
    )


@kernel
def apply_sensor_response(
    canvas: np.ndarray,
    response: np.ndarray,
    tone_curve: float,
    grain: np.ndarray,
    luma: Windows,
    blotches: np.ndarray,
    chroma: Windows,
) -> None:
    """Apply a 3x4 colour matrix, bend the tone curve, and add noise."""
    rows, columns = canvas.shape[1], canvas.shape[2]
    for row in range(rows):
        for column in range(0, columns, WIDTH):
            offset = row * columns + column
            colour = clamp(_apply_colour_matrix(load_colours(canvas, offset), response), 0.0, 262.0)
            colour += colour * (255 - colour) * (tone_curve / 255) + _load_noise(grain, luma, row, column)
            red, blue = _load_noise(blotches, chroma, row, column), _load_noise(blotches, chroma, row + 97, column + 59)
            store_colours(canvas, offset, colour + lanes.pack_channels(red, red * -0.5 - blue * 0.2, blue))


@inline_kernel
def _transform_block(
    block: np.ndarray, column_transform: np.ndarray, row_transform: np.ndarray, scratch: np.ndarray
) -> None:
    """Multiply each channel of an 8x16 block by one matrix from the left and by another from the right."""
    for row in range(8):
        total = load_colours(block, 0) * column_transform[row, 0]
        for k in range(1, 8):
            total += load_colours(block, k * WIDTH) * column_transform[row, k]
        store_colours(scratch, row * WIDTH, total)
    for row in range(8):
        total = lanes.pack_channels(0.0, 0.0, 0.0)
        for k in range(WIDTH):
            factors = lanes.pack_channels(scratch[0, row, k], scratch[1, row, k], scratch[2, row, k])
            total = lanes.fma(factors, lanes.load(row_transform, k * WIDTH), total)
        store_colours(block, row * WIDTH, total)


@kernel
def compress_canvas(
    canvas: np.ndarray,
    reference: np.ndarray,
    steps: np.ndarray,
    dead_zone: float,
    column_transform: np.ndarray,
    row_transform: np.ndarray,
    colours: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Quantise the 8x8 cosine transform of the difference from a reference. Each matrix comes with its inverse."""
    rows, columns = canvas.shape[1], canvas.shape[2]
    block = scratch[0]
    for top in range(0, rows, 8):
        for corner in range(top * columns, (top + 1) * columns, WIDTH):
            for row in range(8):
                offset = corner + row * columns
                store_colours(
                    block,
                    row * WIDTH,
                    _apply_colour_matrix(load_colours(canvas, offset) - load_colours(reference, offset), colours[0]),
                )
            _transform_block(block, column_transform[0], row_transform[0], scratch[1])
            for offset in range(0, 8 * WIDTH, WIDTH):
                level = load_colours(block, offset) / load_colours(steps, offset)
                store_colours(
                    block, offset, lanes.rint(level - clamp(level, -dead_zone, dead_zone)) * load_colours(steps, offset)
                )
            _transform_block(block, column_transform[1], row_transform[1], scratch[1])
            for row in range(8):
                offset = corner + row * columns
                store_colours(
                    canvas,
                    offset,
                    load_colours(reference, offset)
                    + _apply_colour_matrix(load_colours(block, row * WIDTH), colours[1]),
                )


@kernel
def export_canvas(canvas: np.ndarray, labels: np.ndarray, image: np.ndarray, truth: np.ndarray) -> None:
    """The top left of a canvas as bytes, and its labels as 0, 50 for a shadow (negative) and 255 for an actor."""
    height, width = truth.shape
    for row in range(height):
        for column in range(0, width, WIDTH):
            offset, target_offset = row * canvas.shape[2] + column, row * width + column
            lanes.store_pixels(
                image, target_offset, clamp(load_colours(canvas, offset) + 0.5, 0.0, 255.0), width - column
            )
            label = lanes.load(labels, offset)
            lanes.store(
                truth, target_offset, lanes.where(label > 0, 255.0, lanes.where(label < 0, 50.0, 0.0)), width - column
            )
