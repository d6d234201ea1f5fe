"""Classification by the k nearest samples, with OpenCV's rules. `layout.py` describes the arrays and the schedule."""

from typing import Any, NamedTuple

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel, kernel
from unstill.kernels.lanes import Lanes, uint8
from unstill.kernels.stack import allocate_stack_array
from unstill.masks.values import BACKGROUND, FOREGROUND
from unstill.models.frame_conversion_kernel import load_learn_mask
from unstill.models.knn.layout import CLOCK_BITS, CLOCK_CYCLE, MAX_THRESHOLD, RING_COUNT
from unstill.models.shadow_kernel import project_onto_colour

_TILE = 64  # blocks whose samples stay in the cache while a batch of frames passes over them
_ALL_LANES = (1 << WIDTH) - 1
_BOUNDS_SIZE = 2 * 3 * WIDTH
_PHASE_GROUP_BITS = 4  # 16 pixels share a phase
# Steps of a three-dimensional low-discrepancy sequence, which spreads the writes evenly over each period.
_PHASE_STEPS = tuple(int(CLOCK_CYCLE / 1.2207440846057596**power) for power in (1, 2, 3))


class KernelParameters(NamedTuple):
    threshold: float
    neighbours: float
    darkest_shadow: float
    shadow_label: float
    """`FOREGROUND` disables the shadow test."""
    warm_up_frames: float
    """A pixel is labelled background until it has learned this many frames, at most 255."""


@inline_kernel
def _get_offset(samples: np.ndarray, slot: int, block: int) -> int:
    return (slot * samples.shape[1] + block) * samples.shape[2] * WIDTH


@inline_kernel
def _load_sample(samples: np.ndarray, offset: int, prototype: Lanes) -> tuple[Lanes, Lanes]:
    """Return a sample's colour and its flag."""
    flag = lanes.load_ints(samples, offset + lanes.channel_count(prototype) * WIDTH) != 0
    return lanes.load_like(samples, offset, prototype), flag


@inline_kernel
def _count_neighbours(
    samples: np.ndarray, parameters: KernelParameters, block: int, pixels: Any, row_length: int
) -> tuple[Any, Any]:
    """Count the near flagged samples and all near samples, as uint8, until every pixel has enough flagged ones."""
    near_count = flagged_count = uint8.zeros()
    limit = int(min(np.ceil(parameters.threshold), MAX_THRESHOLD)) if parameters.threshold > 0 else 0
    for slot in range(len(samples)):
        offset = _get_offset(samples, slot, block)
        lanes.prefetch(samples, offset + row_length * samples.shape[2])  # the block below will need similar slots
        is_near = uint8.is_within_distance(samples, offset, pixels, limit)
        flag = uint8.load(samples, offset + len(pixels) * WIDTH)
        near_count = uint8.add_saturating(near_count, is_near)
        flagged_count = uint8.add_saturating(flagged_count, uint8.bitwise_and(is_near, flag))
        if uint8.get_at_least_bits(flagged_count, int(parameters.neighbours)) == _ALL_LANES:
            break
    return flagged_count, near_count


@inline_kernel
def _find_shadow_candidates(samples: np.ndarray, offset: int, bounds: np.ndarray, channel_count: int) -> int:
    """Return a bitmask without the pixels whose sample is unflagged, or is outside `bounds` in every channel."""
    sample = any_channel = uint8.load(samples, offset)
    below = uint8.subtract_saturating(uint8.load(bounds, 0), sample)
    above = uint8.subtract_saturating(sample, uint8.load(bounds, channel_count * WIDTH))
    for channel in range(1, channel_count):
        sample = uint8.load(samples, offset + channel * WIDTH)
        low, high = uint8.load(bounds, channel * WIDTH), uint8.load(bounds, (channel_count + channel) * WIDTH)
        below = uint8.minimum(below, uint8.subtract_saturating(low, sample))
        above = uint8.minimum(above, uint8.subtract_saturating(sample, high))
        any_channel = uint8.bitwise_or(any_channel, sample)
    outside = uint8.bitwise_or(uint8.minimum(below, any_channel), above)  # a black sample stays a candidate
    flag = uint8.load(samples, offset + channel_count * WIDTH)
    return uint8.get_at_least_bits(uint8.subtract_saturating(flag, outside), 1)


@inline_kernel
def _find_shadows(
    samples: np.ndarray, parameters: KernelParameters, block: int, pixels: Lanes, is_pending: Lanes
) -> Lanes:
    shadow_count, required, channel_count = lanes.as_ints(0), int(parameters.neighbours), lanes.channel_count(pixels)
    bounds, pending_bits = allocate_stack_array(_BOUNDS_SIZE, np.uint8), lanes.to_bitmask(is_pending)
    lanes.store(bounds, 0, pixels)
    lanes.store(
        bounds, channel_count * WIDTH, lanes.minimum(pixels * (1 / max(parameters.darkest_shadow, 0.0)) + 1, 255)
    )
    for slot in range(len(samples)):
        offset = _get_offset(samples, slot, block)
        if pending_bits & _find_shadow_candidates(samples, offset, bounds, channel_count):
            colour, flag = _load_sample(samples, offset, pixels)
            dot_product, norm, ratio, error = project_onto_colour(pixels, colour)
            is_darker = (dot_product <= norm) & (dot_product >= parameters.darkest_shadow * norm)
            shadow_count += lanes.as_ints(
                is_pending & flag & is_darker & (error < parameters.threshold * ratio * ratio)
            )
            is_pending &= (shadow_count < required) & ~(flag & (norm == 0))  # in OpenCV a black sample ends the search
            pending_bits = lanes.to_bitmask(is_pending)
            if not pending_bits:
                break
    return shadow_count >= required


@inline_kernel
def _get_clock(schedule: np.ndarray, frame: int, block: int, ring: int) -> int:
    group = block * WIDTH >> _PHASE_GROUP_BITS
    return schedule[np.uintp(frame), ring, 0] + group * _PHASE_STEPS[ring] % CLOCK_CYCLE


@inline_kernel
def _is_due(schedule: np.ndarray, frame: int, block: int, ring: int) -> bool:
    return _get_clock(schedule, frame, block, ring) % CLOCK_CYCLE + schedule[np.uintp(frame), ring, 1] >= CLOCK_CYCLE


@inline_kernel
def _get_oldest_offset(samples: np.ndarray, schedule: np.ndarray, frame: int, block: int, ring: int) -> int:
    ring_length, position = len(samples) // RING_COUNT, _get_clock(schedule, frame, block, ring) >> CLOCK_BITS
    return _get_offset(samples, ring * ring_length + (position if position < ring_length else 0), block)


@inline_kernel
def _update_rings(
    samples: np.ndarray, schedule: np.ndarray, frame: int, block: int, pixels: Lanes, flag: Lanes, learning: Lanes
) -> None:
    """In each ring that is due, replace the oldest sample with the oldest of the ring before it, or with `pixels`."""
    for ring in range(RING_COUNT - 1, -1, -1):
        if _is_due(schedule, frame, block, ring):
            new_colour, new_flag = pixels, flag
            if ring > 0:
                source = _get_oldest_offset(samples, schedule, frame, block, ring - 1)
                new_colour, new_flag = _load_sample(samples, source, pixels)
            offset = _get_oldest_offset(samples, schedule, frame, block, ring)
            old_colour, old_flag = _load_sample(samples, offset, pixels)
            lanes.store(samples, offset, lanes.where(learning, new_colour, old_colour))
            flag_offset = offset + lanes.channel_count(pixels) * WIDTH
            lanes.store(samples, flag_offset, (learning & new_flag) | (~learning & old_flag))


@inline_kernel
def _label_block(
    samples: np.ndarray, parameters: KernelParameters, block: int, pixels: Lanes, is_foreground: Lanes
) -> Lanes:
    labels = lanes.where(is_foreground, FOREGROUND, lanes.as_ints(BACKGROUND))
    if parameters.shadow_label != FOREGROUND and lanes.any_of(is_foreground):
        is_shadow = _find_shadows(samples, parameters, block, pixels, is_foreground) & is_foreground
        labels = lanes.where(is_shadow, int(parameters.shadow_label), labels)
    return labels


@kernel
def segment(
    samples: np.ndarray,
    ages: np.ndarray,
    parameters: KernelParameters,
    schedule: np.ndarray,
    frames: np.ndarray,
    learn: np.ndarray,
    masks: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Label blocks `start` to `stop` of each frame, and learn from them."""
    area, required = masks.shape[1] * masks.shape[2], int(parameters.neighbours)
    warm_up_frames = int(parameters.warm_up_frames)
    for first in range(start, stop, _TILE):
        for frame in range(len(masks)):
            for block in range(first, min(first + _TILE, stop)):
                pixel, count = block * WIDTH, area - block * WIDTH
                index = frame * area + pixel
                flagged_count, near_count = _count_neighbours(
                    samples, parameters, block, uint8.load_pixels(frames, index, count), masks.shape[2]
                )
                ready_bits = uint8.get_at_least_bits(uint8.load(ages, pixel), warm_up_frames)
                if uint8.get_at_least_bits(flagged_count, required) & ready_bits == _ALL_LANES:
                    lanes.store(masks, index, lanes.as_ints(BACKGROUND), count)
                else:
                    age = lanes.load_ints(ages, pixel)
                    is_foreground = ~uint8.is_at_least(flagged_count, required) & (age >= warm_up_frames)
                    pixels = lanes.load_pixels(frames, index, count)
                    lanes.store(masks, index, _label_block(samples, parameters, block, pixels, is_foreground), count)
                    lanes.store(ages, pixel, age + ((age < warm_up_frames) & load_learn_mask(learn, pixel, count)))
                if (
                    _is_due(schedule, frame, block, 0)
                    | _is_due(schedule, frame, block, 1)
                    | _is_due(schedule, frame, block, 2)
                ):
                    pixels, flag = lanes.load_pixels(frames, index, count), uint8.is_at_least(near_count, required)
                    _update_rings(samples, schedule, frame, block, pixels, flag, load_learn_mask(learn, pixel, count))
