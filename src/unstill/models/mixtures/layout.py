"""The memory layout of a mixture's modes.

Pixels are in blocks of 16. The arrays are mode-major, with each pixel's best mode first, so a block that matches its
first mode reads that mode's parameters and only the weights of the others.

    counts           [block, lane]               the number of live modes; later ranks are undefined
    weights          [rank, block, lane]
    mode_parameters  [rank, block, field, lane]  the variance, the mean's channels, then the model's extra fields
"""

import math

import numpy as np

from unstill.kernels.arrays import WIDTH, count_blocks
from unstill.models.state import Layout

MAX_MODES = 255


def count_channels(shape: tuple[int, ...]) -> int:
    return math.prod(shape[2:])


def get_layout(shape: tuple[int, ...], modes: int, extra_fields: int = 0) -> Layout:
    blocks = count_blocks(shape[0] * shape[1])
    return {
        "seeded": ((), bool),
        "counts": ((blocks, WIDTH), np.uint8),
        "weights": ((modes, blocks, WIDTH), np.float32),
        "mode_parameters": ((modes, blocks, 1 + count_channels(shape) + extra_fields, WIDTH), np.float32),
    }
