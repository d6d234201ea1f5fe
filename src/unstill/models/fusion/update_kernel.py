"""Updating the background image and the statistics from a frame and its foreground probabilities."""

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel, kernel
from unstill.kernels.lanes import Lanes
from unstill.kernels.planes import load_clamped, load_colours, store_colours
from unstill.kernels.subnormals import flush_subnormals, restore_subnormals
from unstill.models.fusion import layout
from unstill.models.fusion.colour_kernel import (
    apply_illumination,
    compute_chroma_residual,
    compute_squared_norm,
    predict_background,
)
from unstill.models.fusion.layout import BLOCK_SIZE, CELL, FIRST_MODE, MODE_SIZE, VARIANCE, WEIGHT, Illumination

# Time constants, in seconds.
_BACKGROUND_TIME, _DEVIATION_TIME, _MIXTURE_TIME, _PEAK_TIME, _RESIDUAL_TIME = 2.0, 4.0, 12.0, 0.5, 0.2
_OUTLIER_TIME = 6.0  # the background image's for a distant colour, so that a passing shadow barely changes it
_MAX_SECONDS = 60.0
_MARGIN = 2  # pixels around the foreground in which the background image is not updated either
_INITIAL_LUMA_DEVIATION, _INITIAL_CHROMA_DEVIATION = 2.5, 1.5
_INITIAL_VARIANCE, _MIN_VARIANCE, _MAX_VARIANCE = 60.0, 6.0, 200.0


@inline_kernel
def _update_mean(statistics: np.ndarray, offset: int, sample: Lanes, rate: Lanes) -> Lanes:
    mean = lanes.load(statistics, offset)
    mean += rate * (sample - mean)
    lanes.store(statistics, offset, mean)
    return mean


@inline_kernel
def _update_mixture(statistics: np.ndarray, block: int, pixel: Lanes, illumination: Illumination, rate: Lanes) -> None:
    """Update the nearest mode that matches `pixel`. If none does, replace the mode of lowest weight."""
    min_distance, min_weight = lanes.splat(np.inf), lanes.splat(np.inf)
    nearest = weakest = lanes.as_ints(-1)
    for mode in range(FIRST_MODE, BLOCK_SIZE, MODE_SIZE):
        offset = block + mode
        mean = apply_illumination(lanes.load_like(statistics, offset, pixel), illumination)
        lanes.store(statistics, offset, mean)
        distance, weight = compute_squared_norm(pixel - mean), lanes.load(statistics, offset + WEIGHT)
        is_nearer = (weight > 0) & (
            distance < lanes.minimum(9 * lanes.load(statistics, offset + VARIANCE), min_distance)
        )
        nearest, min_distance = lanes.where(is_nearer, mode, nearest), lanes.where(is_nearer, distance, min_distance)
        weakest, min_weight = lanes.where(weight < min_weight, mode, weakest), lanes.minimum(weight, min_weight)
    unmatched = nearest < 0
    nearest = lanes.where(unmatched, weakest, nearest)
    min_distance = lanes.where(unmatched, _INITIAL_VARIANCE, min_distance)
    for mode in range(FIRST_MODE, BLOCK_SIZE, MODE_SIZE):
        offset, is_selected = block + mode, (rate > 0) & (nearest == mode)
        weight = lanes.load(statistics, offset + WEIGHT) * (1 - rate)
        weight = lanes.where(is_selected, lanes.where(unmatched, 0, weight) + rate, weight)
        lanes.store(statistics, offset + WEIGHT, weight)
        gain = lanes.where(is_selected, rate / weight, 0)
        mean, variance = lanes.load_like(statistics, offset, pixel), lanes.load(statistics, offset + VARIANCE)
        lanes.store(statistics, offset, mean + gain * (pixel - mean))
        updated = lanes.clamp(variance + gain * (min_distance - variance), _MIN_VARIANCE, _MAX_VARIANCE)
        lanes.store(statistics, offset + VARIANCE, lanes.where(rate > 0, updated, variance))


@inline_kernel
def _update_motion(statistics: np.ndarray, block: int, difference: Lanes, seconds: Lanes) -> Lanes:
    """Update the age and the frame-difference statistics. Return the learning rate of long-term statistics."""
    age = lanes.load(statistics, block + layout.AGE)
    motion = lanes.where((age > 0) & (seconds > 0), lanes.sqrt(compute_squared_norm(difference)), 0)
    rate = seconds / lanes.clamp(age + seconds, 1e-6, _MIXTURE_TIME)
    _update_mean(statistics, block + layout.MEAN_FRAME_DIFFERENCE, lanes.minimum(motion, 30), rate)
    peak = lanes.load(statistics, block + layout.PEAK_FRAME_DIFFERENCE) * (1 - seconds * (1 / _PEAK_TIME))
    lanes.store(statistics, block + layout.PEAK_FRAME_DIFFERENCE, lanes.maximum(peak, motion))
    lanes.store(statistics, block + layout.AGE, lanes.minimum(age + seconds, _MAX_SECONDS))
    return rate


@inline_kernel
def _update_background(
    statistics: np.ndarray, block: int, pixel: Lanes, background: Lanes, seconds: Lanes, is_reset: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """Return the new background and its luma and chroma deviations. `seconds` is the time observed as background."""
    total = lanes.where(is_reset, 0, lanes.load(statistics, block + layout.BACKGROUND_SECONDS)) + seconds
    lanes.store(statistics, block + layout.BACKGROUND_SECONDS, lanes.minimum(total, _MAX_SECONDS))
    observed = lanes.minimum(total, lanes.load(statistics, block + layout.AGE) + seconds)  # less than total if seeded
    rate = seconds / lanes.clamp(observed, 1e-6, _DEVIATION_TIME)
    _, residual_u, residual_v = compute_chroma_residual(pixel, background)
    # The limits let a deviation grow gradually, but not jump at one undetected object.
    luma = abs(lanes.unpack_channels(pixel - background)[0])
    luma_limit = 3 * lanes.load(statistics, block + layout.LUMA_DEVIATION) + 3
    chroma_limit = 3 * lanes.load(statistics, block + layout.CHROMA_DEVIATION) + 2
    time_constant = _BACKGROUND_TIME + (_OUTLIER_TIME - _BACKGROUND_TIME) * lanes.clamp(luma / luma_limit - 1, 0, 1)
    luma = lanes.where(is_reset, _INITIAL_LUMA_DEVIATION, lanes.minimum(luma, luma_limit))
    chroma = lanes.where(
        is_reset, _INITIAL_CHROMA_DEVIATION, lanes.minimum(abs(residual_u) + abs(residual_v), chroma_limit)
    )
    return (
        background + (pixel - background) * (seconds / lanes.clamp(total, 1e-6, time_constant)),
        _update_mean(statistics, block + layout.LUMA_DEVIATION, luma, rate),
        _update_mean(statistics, block + layout.CHROMA_DEVIATION, chroma, rate),
    )


@inline_kernel
def _dilate_probability(probability: np.ndarray, row: int, column: int) -> Lanes:
    """Return the maximum over five rows and five columns, sampled at the centre, the edges and the corners."""
    height, width = probability.shape
    maximum = lanes.splat(0.0)
    for dy in range(-_MARGIN, _MARGIN + 1, _MARGIN):
        row_start = min(max(row + dy, 0), height - 1) * width
        for dx in range(-_MARGIN, _MARGIN + 1, _MARGIN):
            maximum = lanes.maximum(maximum, load_clamped(probability, row_start, column + dx, width))
    return maximum


@kernel
def update_rows(
    image: np.ndarray,
    previous_image: np.ndarray,
    probability: np.ndarray,
    learn_mask: np.ndarray,
    active_cells: np.ndarray,
    illumination: Illumination,
    intervals: tuple[float, float, float],
    hold: float,
    background_image: np.ndarray,
    statistics: np.ndarray,
    background_confidence: np.ndarray,
    change_thresholds: np.ndarray,
    previous_probability: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Update rows of the last five arrays. `intervals` is an `UpdateIntervals`."""
    control = flush_subnormals()
    height, width = probability.shape
    elapsed, active_seconds, inactive_seconds = intervals
    for row in range(start, stop):
        for column in range(0, width, WIDTH):
            is_active = active_cells[row // CELL, column // CELL] or active_cells[row // CELL, column // CELL + 1]
            step = active_seconds if is_active else inactive_seconds
            if step == 0:
                continue
            offset = row * width + column
            block, pixel = offset // WIDTH * BLOCK_SIZE, load_colours(image, offset)
            learns = lanes.load(learn_mask, offset)
            foreground = _dilate_probability(probability, row, column) if is_active else lanes.splat(0.0)
            before = lanes.load(statistics, block + layout.FOREGROUND_SECONDS)
            # An object that appears after a gap in the timestamps was not present throughout the gap.
            duration = lanes.where(before > 0, before + elapsed, step)
            duration = lanes.where(foreground > 0.4, duration, before * max(1 - 5 * step, 0))
            is_reset = learns & ((duration > hold) | (lanes.load(statistics, block + layout.AGE) == 0))
            duration = lanes.where(learns, lanes.where(is_reset, 0, duration), before)
            lanes.store(statistics, block + layout.FOREGROUND_SECONDS, duration)
            # Cleared on reset, or the network's recurrent input would keep an absorbed object in the foreground.
            lanes.store(previous_probability, offset, lanes.where(is_reset, 0, lanes.load(probability, offset)))
            confidence = lanes.where(is_reset, 1, lanes.clamp(1.5 - 2.5 * foreground, 0, 1))
            confidence = lanes.where(learns, confidence, lanes.load(background_confidence, offset))
            lanes.store(background_confidence, offset, confidence)
            seconds = lanes.where(learns, step, 0)
            background = predict_background(load_colours(background_image, offset), pixel, illumination)
            background, luma_deviation, chroma_deviation = _update_background(
                statistics, block, pixel, background, seconds * confidence, is_reset
            )
            store_colours(background_image, offset, background)
            residual, rate = lanes.unpack_channels(pixel - background)[0], seconds / (seconds + _RESIDUAL_TIME)
            _update_mean(statistics, block + layout.RECENT_RESIDUAL, residual, lanes.where(is_reset, 1, rate))
            previous = apply_illumination(load_colours(previous_image, offset), illumination)
            rate = _update_motion(statistics, block, pixel - previous, seconds)
            _update_mixture(statistics, block, pixel, illumination, rate)
            is_observed = lanes.load(statistics, block + layout.AGE) > 0
            luma_limit = lanes.where(is_observed, lanes.clamp(4 * luma_deviation + 4.5, 4, 28), 0)
            lanes.store(change_thresholds, offset, luma_limit)
            lanes.store(change_thresholds, height * width + offset, lanes.clamp(3.5 * chroma_deviation + 5.5, 5, 24))
    restore_subnormals(control)
