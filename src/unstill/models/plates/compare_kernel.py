"""Comparing frames with one image, and moving the image toward them."""

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import kernel
from unstill.masks.values import BACKGROUND, FOREGROUND
from unstill.models.frame_conversion_kernel import compute_luma, load_learn_mask
from unstill.models.plates.constants import STEPS_PER_LEVEL

_TILE = 1024  # blocks whose image stays in the cache from one frame of a batch to the next


@kernel
def compare_frames(
    frames: np.ndarray,
    image: np.ndarray,
    learn: np.ndarray,
    parameters: tuple[float, float, bool, bool],
    masks: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Label blocks `start` to `stop`, and move each channel of the image by at most `max_step` levels."""
    threshold, max_step, by_luma, is_bgr = parameters
    area, block_size = masks.shape[1] * masks.shape[2], image.shape[1] * WIDTH
    for tile in range(start, stop, _TILE):
        for index in range(len(frames)):
            for block in range(tile, min(tile + _TILE, stop)):
                offset, count = block * WIDTH, area - block * WIDTH
                current = lanes.load_pixels(frames, index * area + offset, count) * STEPS_PER_LEVEL + 1
                reference = lanes.load_like(image, block * block_size, current)
                is_initialized, change = lanes.channel_max(reference) > 0, current - reference
                distance = abs(compute_luma(change, is_bgr)) if by_luma else lanes.channel_max(abs(change))
                label = lanes.where(
                    is_initialized & (distance > threshold * STEPS_PER_LEVEL), lanes.as_ints(FOREGROUND), BACKGROUND
                )
                lanes.store(masks, index * area + offset, label, count)
                if max_step > 0 or not lanes.all_of(is_initialized):
                    learn_mask = load_learn_mask(learn, offset, count)
                    if lanes.any_of(learn_mask):
                        updated = lanes.where(
                            is_initialized,
                            reference + lanes.clamp(change, -max_step * STEPS_PER_LEVEL, max_step * STEPS_PER_LEVEL),
                            current,
                        )
                        lanes.store(image, block * block_size, lanes.where(learn_mask, lanes.rint(updated), reference))
