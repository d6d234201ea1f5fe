"""The hybrid's per-pixel `history`: the time until which it is active, that until which it is held, the last mask."""

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.bits import count_trailing_zeros
from unstill.kernels.jit import kernel
from unstill.models.frame_conversion_kernel import load_learn_mask


@kernel
def measure_regions(runs: np.ndarray, motion_mask: np.ndarray, history: tuple, now: float, totals: np.ndarray) -> None:
    """For each region, count its active pixels and those in the last mask, and find the latter's latest hold time."""
    active_until, held_until, previous_mask = history
    for run in range(len(runs)):
        row, region = np.uint64(runs[run, 0]), runs[run, 3]
        active = overlap = 0
        latest = totals[region, 2]
        for column in range(np.uint64(runs[run, 1]), np.uint64(runs[run, 2])):
            active += (motion_mask[row, column] != 0) | (active_until[row, column] > now)
            if previous_mask[row, column]:
                overlap += 1
                latest = max(latest, held_until[row, column])
        totals[region, 0] += active
        totals[region, 1] += overlap
        totals[region, 2] = latest


@kernel
def update_history(
    runs: np.ndarray,
    hold_times: np.ndarray,
    motion_mask: np.ndarray,
    mask: np.ndarray,
    learn: np.ndarray,
    until: float,
    history: tuple,
) -> None:
    active_until, held_until, previous_mask = history
    for offset in range(0, mask.size, WIDTH):
        count = mask.size - offset
        learn_mask = load_learn_mask(learn, offset, count)
        lanes.store(
            previous_mask,
            offset,
            lanes.where(
                learn_mask, lanes.load_ints(mask, offset, count), lanes.load_ints(previous_mask, offset, count)
            ),
            count,
        )
        moving_bits = lanes.to_bitmask(learn_mask & (lanes.load_ints(motion_mask, offset, count) != 0))
        while moving_bits:
            active_until.flat[offset + count_trailing_zeros(moving_bits)] = until
            moving_bits &= moving_bits - 1
    for run in range(len(runs)):
        row = runs[run, 0]
        for column in range(runs[run, 1], runs[run, 2]):
            if learn[0 if learn.size == 1 else row * mask.shape[1] + column]:
                held_until[row, column] = hold_times[runs[run, 3]]
