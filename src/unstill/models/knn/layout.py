"""The memory layout and the write schedule of the samples.

Each pixel has three ring buffers: short, middle and long term. A new sample enters the first, and the oldest sample of
one ring moves on to the next. Each ring has a clock that advances by `CLOCK_CYCLE / period` for each frame. A group of
16 pixels writes when the clock plus the group's fixed phase passes a multiple of `CLOCK_CYCLE`.

    samples   [slot, block, field, lane]  the channels, then 1 if the sample was background-like when it was taken
    ages      [block, lane]               frames learned, counted up to the end of the warm-up
    clocks    [ring]
"""

import math

import numpy as np

from unstill.kernels.arrays import WIDTH, count_blocks
from unstill.models.state import Layout

RING_COUNT = 3
MAX_RING_LENGTH = MAX_NEIGHBOURS = 255
MAX_THRESHOLD = 65535
CLOCK_BITS = 24
CLOCK_CYCLE = 1 << CLOCK_BITS


def get_layout(shape: tuple[int, ...], ring_length: int) -> Layout:
    # An odd block count keeps a block's slots in different cache sets.
    block_count, field_count = count_blocks(shape[0] * shape[1]) | 1, math.prod(shape[2:]) + 1
    return {
        "samples": ((RING_COUNT * ring_length, block_count, field_count, WIDTH), np.uint8),
        "ages": ((block_count, WIDTH), np.uint8),
        "clocks": ((RING_COUNT,), np.int64),
    }


def compute_periods(rate: float, ring_length: int) -> list[int]:
    """Return the frames between writes to each ring, so that the samples' ages approximate an exponential decay."""
    log_retention = math.log1p(-min(max(rate, 1e-12), 1 - 1e-12))
    short, middle, long = (int(math.log(weight) / log_retention) + 1 for weight in (0.7, 0.4, 0.1))
    return [span // ring_length + 1 for span in (short, middle - short, long - middle)]


def advance_clocks(clocks: np.ndarray, rates: list[float], ring_length: int) -> np.ndarray:
    """Advance `clocks` by one frame for each rate. Return the schedule [frame, ring, (clock before, increment)]."""
    modulus, rows = ring_length * CLOCK_CYCLE, []
    current = [clock % modulus for clock in clocks.tolist()]
    for rate in rates:
        increments = [-(-CLOCK_CYCLE // period) * (rate > 0) for period in compute_periods(rate, ring_length)]
        rows.append(list(zip(current, increments, strict=True)))
        current = [(clock + increment) % modulus for clock, increment in rows[-1]]
    clocks[:] = current
    return np.array(rows, np.int64)
