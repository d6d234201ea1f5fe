"""The kernels of `MatteEstimator`."""

from typing import Any

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel, kernel
from unstill.kernels.lanes import Lanes

BACKGROUND, UNKNOWN, FOREGROUND = 0, 1, 2

# Squared distances between colours, summed over the channels.
_NOISE_DISTANCE = 3 * 4.0**2
_MIN_CONTRAST = 3 * 6.0**2  # Below this contrast with the background, the mask outweighs the colours.
_PRIOR_DISTANCE = 3 * 12.0**2  # The mask has the weight of a sample with this residual.
_STATIC_DISTANCE = 3 * 5.0**2

_SMOOTHING = 0.75  # The weight of the previous alpha in a static pixel.
_ALPHA_MARGIN = 0.1  # Alpha within this distance of 0 or 1 is clamped.
_LEARNING_RATE = 0.05
_RING_COUNT = 3


@inline_kernel
def _locate_neighbours(trimap: Any, row: int, column: int, offset_y: int, offset_x: int) -> tuple[int, Lanes]:
    """Return the index of a shifted vector, or -1 if it cannot be loaded, and which of its lanes are in the image."""
    height, width = trimap.shape
    index = min(max(row + offset_y, 0), height - 1) * width + column + offset_x
    columns = lanes.iota() + (column + offset_x)
    is_loadable = (index >= 0) & (index + WIDTH <= height * width)
    return index if is_loadable else -1, (columns >= 0) & (columns < width)


@kernel
def compute_trimap(prior: Any, radius: int, trimap: Any, start: int, stop: int) -> None:
    width = trimap.shape[1]
    for row in range(start, stop):
        for column in range(0, width, WIDTH):
            centre = lanes.load(prior, row * width + column, width - column)
            minimum_prior, maximum_prior = centre, centre
            for offset_y in range(-radius, radius + 1, radius):
                for offset_x in range(-radius, radius + 1, radius):
                    index, is_valid = _locate_neighbours(trimap, row, column, offset_y, offset_x)
                    if index >= 0:
                        sample = lanes.where(is_valid, lanes.load(prior, index), centre)
                        minimum_prior, maximum_prior = (
                            lanes.minimum(minimum_prior, sample),
                            lanes.maximum(maximum_prior, sample),
                        )
            label = lanes.as_ints(minimum_prior >= 0.5) + lanes.as_ints(maximum_prior >= 0.5)
            lanes.store(trimap, row * width + column, label, width - column)


@inline_kernel
def _compute_squared_norm(difference: Lanes) -> Lanes:
    return lanes.channel_sum(difference * difference)


@inline_kernel
def _compute_weight(error: Lanes) -> Lanes:
    similarity = _NOISE_DISTANCE / (_NOISE_DISTANCE + error)
    return similarity * similarity


@inline_kernel
def _estimate_alpha(
    frame: Any, trimap: Any, row: int, column: int, radius: int, pixel: Lanes, background: Lanes, probability: Lanes
) -> tuple[Lanes, Lanes]:
    """Return alpha and a foreground colour: means over labelled neighbours, weighted by their compositing residual."""
    difference = pixel - background
    total_weight = _compute_weight(lanes.splat(_PRIOR_DISTANCE))
    alpha, colour, colour_weight = total_weight * probability, pixel * 1e-9, lanes.splat(1e-9)
    for ring in range(1, _RING_COUNT + 1):
        ring_weight = np.float32(1 / ring)
        for direction in range(9):
            offset_y, offset_x = (direction // 3 - 1) * ring * radius, (direction % 3 - 1) * ring * radius
            index, is_valid = _locate_neighbours(trimap, row, column, offset_y, offset_x)
            if index < 0 or direction == 4:
                continue
            label, sample = lanes.load_ints(trimap, index), lanes.load_pixels(frame, index)
            contrast = sample - background
            fraction = (lanes.channel_sum(difference * contrast) + _MIN_CONTRAST * probability) / (
                _compute_squared_norm(contrast) + _MIN_CONTRAST
            )
            fraction = lanes.clamp(fraction, 0.0, 1.0)
            blend_error = _compute_squared_norm(difference - fraction * contrast)
            background_error = _compute_squared_norm(pixel - sample)
            foreground_weight = lanes.where(
                is_valid & (label == FOREGROUND),
                ring_weight * _compute_weight(blend_error),
                0.0,
            )
            # Leaves and water differ from the background image, but resemble adjacent background pixels.
            background_weight = lanes.where(
                is_valid & (label == BACKGROUND),
                ring_weight * _compute_weight(background_error),
                0.0,
            )
            alpha += foreground_weight * fraction
            total_weight += foreground_weight + background_weight * (1 - probability)
            colour += foreground_weight * sample
            colour_weight += foreground_weight
    return lanes.clamp(
        (alpha / total_weight - _ALPHA_MARGIN) / (1 - 2 * _ALPHA_MARGIN), 0.0, 1.0
    ), colour / colour_weight


@kernel
def solve_matte(
    frame: Any, previous_frame: Any, has_previous: Any, prior: Any, trimap: Any, radius: int,
    background_planes: Any, alpha_plane: Any, replacement: Any, output: Any, output_words: Any, start: int, stop: int,
) -> None:  # fmt: skip
    height, width = trimap.shape
    area = height * width
    for row in range(start, stop):
        for column in range(0, width, WIDTH):
            offset, count = row * width + column, width - column
            pixel, label = lanes.load_pixels(frame, offset, count), lanes.load_ints(trimap, offset, count)
            background = lanes.pack_channels(
                lanes.load(background_planes, offset, count),
                lanes.load(background_planes, area + offset, count),
                lanes.load(background_planes, 2 * area + offset, count),
            )
            alpha, colour, previous_alpha = (
                lanes.as_floats(label == FOREGROUND),
                pixel,
                lanes.load(alpha_plane, offset, count),
            )
            if lanes.any_of(label == UNKNOWN):
                probability = lanes.load(prior, offset, count)
                fraction, sampled_colour = _estimate_alpha(
                    frame, trimap, row, column, radius, pixel, background, probability
                )
                alpha = lanes.where(label == UNKNOWN, fraction, alpha)
                foreground_colour = sampled_colour + fraction * (
                    pixel - fraction * sampled_colour - (1 - fraction) * background
                )
                colour = lanes.where(label == UNKNOWN, lanes.clamp(foreground_colour, 0.0, 255.0), pixel)
            if lanes.any_of(alpha != previous_alpha):
                change = (
                    _compute_squared_norm(pixel - lanes.load_pixels(previous_frame, offset, count)) / _STATIC_DISTANCE
                )
                correction = (previous_alpha - alpha) * (has_previous * _SMOOTHING) / (1 + change * change)
                alpha += lanes.where((label == UNKNOWN) | (abs(correction) > _ALPHA_MARGIN), correction, 0.0)
                alpha = lanes.rint(255 * alpha) / 255
                lanes.store(alpha_plane, offset, alpha, count)
            updated = lanes.unpack_channels(
                background + lanes.where(label == BACKGROUND, _LEARNING_RATE, 0.0) * (pixel - background)
            )
            for channel in range(3):
                # Rounding keeps a black pixel from decaying to subnormal numbers, which are slow.
                lanes.store(background_planes, channel * area + offset, lanes.rint(256 * updated[channel]) / 256, count)
            if output.shape[2] == 3:
                replacement_pixel = lanes.load_pixels(replacement, offset, count)
                lanes.store_pixels(
                    output, offset, replacement_pixel + alpha * (colour - replacement_pixel) + 0.5, count
                )
            else:
                # Transparent pixels far from an edge are black, which compresses well and discloses no background.
                red, green, blue = lanes.unpack_channels(
                    lanes.where((label != BACKGROUND) | (alpha > 0), colour + 0.5, 0.0)
                )
                word = lanes.as_ints(red) | lanes.as_ints(green) << 8 | lanes.as_ints(blue) << 16
                lanes.store(output_words, offset, word | lanes.as_ints(255 * alpha + 0.5) << 24, count)


@kernel
def restore_bit_depth(
    rgba: Any, rgb: Any, full_depth: Any, replacement: Any, output: Any, start: int, stop: int
) -> None:
    """Apply the colour correction of `rgba` over `rgb` to `full_depth`. Composite it if `output` has 3 channels."""
    for row in range(start, stop):
        for column in range(rgb.shape[1]):
            pixel = rgba[row, column]
            alpha, is_cleared = np.int64(pixel[3]), not (pixel[0] | pixel[1] | pixel[2] | pixel[3])
            for channel in range(3):
                correction = 257 * (np.int64(pixel[channel]) - np.int64(rgb[row, column, channel]))
                value = 0 if is_cleared else min(max(full_depth[row, column, channel] + correction, 0), 65535)
                if output.shape[2] == 3:
                    value = (alpha * value + (255 - alpha) * replacement[row, column, channel] + 127) // 255
                output[row, column, channel] = value
            if output.shape[2] == 4:
                output[row, column, 3] = 257 * alpha
