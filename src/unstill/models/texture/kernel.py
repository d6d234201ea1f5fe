"""The texture model's kernel: find the nearest mode, test it, label the pixel, and update the modes."""

from typing import NamedTuple

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel, kernel
from unstill.kernels.lanes import Lanes
from unstill.masks.values import BACKGROUND, FOREGROUND
from unstill.models.frame_conversion_kernel import compute_luma, load_learn_mask
from unstill.models.texture.features_kernel import (
    compute_colour_distance,
    compute_features,
    compute_texture_distance,
    fill_line,
    update_features,
)

_JOINT, _BY_TEXTURE, _BY_COLOUR = range(3)
_PREFETCH_DISTANCE = 3  # blocks
_DEVIATIONS = 2.5
_MIN_VALUE = 1e-12  # keeps decaying values from becoming subnormal


class KernelParameters(NamedTuple):
    rate: np.float32
    pick: np.float32
    background_share: np.float32
    texture_threshold: np.float32
    colour_threshold: np.float32
    intensity_threshold: np.float32
    tolerance: np.float32
    is_bgr: np.float32


@inline_kernel
def _prefetch_mode(modes: tuple, slot_offset: int) -> None:
    """Only some blocks use a given mode, so the hardware prefetcher cannot predict these loads."""
    _, means, features, _ = modes
    for channel in range(means.shape[2]):
        lanes.prefetch(means, slot_offset * means.shape[2] + channel * WIDTH)
    for pair in range(0, features.shape[2], 2):
        lanes.prefetch(features, slot_offset * features.shape[2] + pair * WIDTH)


@inline_kernel
def _find_nearest_mode(
    modes: tuple, block: int, pixels: Lanes, current_features: np.ndarray, parameters: KernelParameters
) -> tuple[Lanes, Lanes, Lanes]:
    """Return the nearest used mode (-1 if none), its weight, and its three distances divided by their thresholds."""
    weights, means, features, _ = modes
    nearest_mode, weight, nearest = lanes.as_ints(-1), lanes.splat(0.0), lanes.splat(np.inf)
    distances = lanes.pack_channels(np.inf, np.inf, np.inf)
    for mode in range(weights.shape[1]):
        mode_weight = lanes.load(weights, (block * weights.shape[1] + mode) * WIDTH)
        slot_offset, next_block = (
            (mode * len(weights) + block) * WIDTH,
            min(block + _PREFETCH_DISTANCE, len(weights) - 1),
        )
        if lanes.any_of(lanes.load(weights, (next_block * weights.shape[1] + mode) * WIDTH) > 0):
            _prefetch_mode(modes, slot_offset + _PREFETCH_DISTANCE * WIDTH)
        if not lanes.any_of(mode_weight > 0):
            continue
        mean = lanes.load_like(means, slot_offset * means.shape[2], pixels)
        intensity = abs(compute_luma(pixels - mean, parameters.is_bgr > 0)) * (
            1 / (255 * parameters.intensity_threshold)
        )
        if parameters.pick == _JOINT and not lanes.any_of((mode_weight > 0) & (intensity < nearest)):
            continue  # too far by intensity alone, so its features need not be read
        texture = compute_texture_distance(current_features, features, slot_offset * features.shape[2]) * (
            1 / parameters.texture_threshold
        )
        if parameters.pick == _JOINT and not lanes.any_of((mode_weight > 0) & (intensity + texture < nearest)):
            continue
        colour = lanes.splat(0.0)
        if lanes.channel_count(pixels) == 3:
            colour = compute_colour_distance(current_features, features, slot_offset * features.shape[2]) * (
                1 / parameters.colour_threshold
            )
        distance = intensity + texture + colour
        if parameters.pick == _BY_TEXTURE:
            distance = texture
        elif parameters.pick == _BY_COLOUR:
            distance = colour if lanes.channel_count(pixels) == 3 else intensity
        is_nearer = (mode_weight > 0) & (distance < nearest)
        nearest_mode, weight = lanes.where(is_nearer, mode, nearest_mode), lanes.where(is_nearer, mode_weight, weight)
        nearest = lanes.where(is_nearer, distance, nearest)
        distances = lanes.where(is_nearer, lanes.pack_channels(texture, colour, intensity), distances)
    return nearest_mode, weight, distances


@inline_kernel
def _is_match(spreads: np.ndarray, block: int, nearest_mode: Lanes, distances: Lanes) -> Lanes:
    limits = lanes.pack_channels(1, 1, 1)
    for mode in range(len(spreads) if spreads.size else 0):
        if lanes.any_of(nearest_mode == mode):
            spread = lanes.load_like(spreads, (mode * spreads.shape[1] + block) * 3 * WIDTH, distances)
            limits = lanes.where(nearest_mode == mode, lanes.clamp(_DEVIATIONS * lanes.sqrt(spread), 0.5, 1.5), limits)
    return lanes.channel_max(distances - limits) < 0


@inline_kernel
def _rank_modes(weights: np.ndarray, block: int, nearest_mode: Lanes, weight: Lanes) -> tuple[Lanes, Lanes]:
    """Return the total weight of the modes ranked before `nearest_mode`, and the mode of lowest weight."""
    cumulative_weight, min_weight, weakest_mode = lanes.splat(0.0), lanes.splat(np.inf), lanes.as_ints(0)
    for mode in range(weights.shape[1]):
        mode_weight = lanes.load(weights, (block * weights.shape[1] + mode) * WIDTH)
        cumulative_weight += lanes.where(
            (mode_weight > weight) | ((mode_weight == weight) & (nearest_mode > mode)), mode_weight, 0.0
        )
        min_weight, weakest_mode = (
            lanes.minimum(mode_weight, min_weight),
            lanes.where(mode_weight < min_weight, mode, weakest_mode),
        )
    return cumulative_weight, weakest_mode


@inline_kernel
def _update_weights(
    weights: np.ndarray,
    block: int,
    learn_mask: Lanes,
    target_mode: Lanes,
    matched: Lanes,
    rate: float,
    first_weight: float,
) -> None:
    start, total = block * weights.shape[1] * WIDTH, lanes.splat(0.0)
    for mode in range(weights.shape[1]):
        old = lanes.load(weights, start + mode * WIDTH)
        new = lanes.where(old > 0, lanes.maximum(old * (1 - rate), _MIN_VALUE), 0.0)
        new = lanes.where(target_mode == mode, lanes.where(matched, new + rate, first_weight), new)
        lanes.store(weights, start + mode * WIDTH, lanes.where(learn_mask, new, old))
        total += new
    scale = lanes.where(learn_mask, 1 / total, 1.0)
    for offset in range(start, start + weights.shape[1] * WIDTH, WIDTH):
        lanes.store(weights, offset, lanes.load(weights, offset) * scale)


@inline_kernel
def _update_mode(
    modes: tuple,
    slot_offset: int,
    pixels: Lanes,
    current_features: np.ndarray,
    distances: Lanes,
    gain: Lanes,
    new: Lanes,
) -> None:
    """Move one mode toward the current values by `gain`, which is 1 for a new mode."""
    _, means, features, spreads = modes
    mean = lanes.load_like(means, slot_offset * means.shape[2], pixels)
    mean = lanes.where(gain > 0, lanes.maximum(mean + gain * (pixels - mean), _MIN_VALUE), mean)
    lanes.store(means, slot_offset * means.shape[2], mean)
    update_features(current_features, features, slot_offset * features.shape[2], gain)
    if spreads.size:
        spread = lanes.load_like(spreads, slot_offset * 3, distances)
        moved = lanes.where(new, 1 / _DEVIATIONS**2, spread + gain * (distances * distances - spread))
        lanes.store(spreads, slot_offset * 3, lanes.where(gain > 0, lanes.maximum(moved, _MIN_VALUE), spread))


@kernel
def segment(
    frame: np.ndarray,
    learn: np.ndarray,
    modes: tuple,
    parameters: KernelParameters,
    rate: float,
    lines: np.ndarray,
    current_features: np.ndarray,
    mask: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Label and learn rows `start` to `stop` of a frame (1, H, W[, 3]). `lines` and `current_features` are scratch."""
    weights, width = modes[0], frame.shape[2]
    block = start * (len(weights) // frame.shape[1])
    for row in range(start - 2, stop):
        fill_line(frame, row + 1, parameters.is_bgr > 0, lines)
        for column in range(0, width if row >= start else 0, WIDTH):
            offset, count = row * width + column, width - column
            pixels = lanes.load_pixels(frame, offset, count)
            compute_features(
                lines, row, column, parameters.tolerance, lanes.channel_count(pixels) == 3, current_features
            )
            nearest_mode, weight, distances = _find_nearest_mode(modes, block, pixels, current_features, parameters)
            matched = _is_match(modes[3], block, nearest_mode, distances)
            cumulative_weight, weakest_mode = _rank_modes(weights, block, nearest_mode, weight)
            is_background = (nearest_mode < 0) | (matched & (cumulative_weight <= parameters.background_share))
            lanes.store(mask, offset, lanes.where(is_background, lanes.as_ints(BACKGROUND), FOREGROUND), count)
            learn_mask = load_learn_mask(learn, offset, count) & (lanes.iota() < count)
            if lanes.any_of(learn_mask):
                target_mode = lanes.where(matched, nearest_mode, weakest_mode)
                _update_weights(weights, block, learn_mask, target_mode, matched, rate, parameters.rate)
                for mode in range(weights.shape[1]):
                    update_mask = learn_mask & (target_mode == mode)
                    if lanes.any_of(update_mask):
                        gain = lanes.where(update_mask, lanes.where(matched, rate, 1.0), 0.0)
                        _update_mode(
                            modes,
                            (mode * len(weights) + block) * WIDTH,
                            pixels,
                            current_features,
                            distances,
                            gain,
                            ~matched,
                        )
            block += 1
