"""The memory layout of `fusion`'s images and statistics. This module does not load Numba.

Images are three float32 planes: Y from 0 to 255, and U and V centred on zero. They are padded to whole cells and blocks
by replicating the border. The statistics of a block of pixels are contiguous: `statistics[row, block, field, lane]`.
"""

from typing import NamedTuple

from unstill.kernels.arrays import WIDTH, count_blocks

CELL = 8
"""Side, in pixels, of the squares in which the network is run or skipped."""

FEATURE_COUNT = 28
PREVIOUS_PROBABILITY_FEATURE = 27
MAX_ACTIVATION = 127
"""Features and activations are integers from 0 to this."""

MAX_STEPS_PER_SUM = 12
"""Calls of `accumulate_dot` between calls of `widen_sums`. Weights are scaled so that these cannot overflow."""

# Offsets of the fields in a block. These four are updated only where the pixel is classified as background:
LUMA_DEVIATION = 0 * WIDTH  # mean absolute difference from the background image
CHROMA_DEVIATION = 1 * WIDTH
BACKGROUND_SECONDS = 2 * WIDTH  # time for which the background image was observed
FOREGROUND_SECONDS = 3 * WIDTH  # time of uninterrupted foreground
# The rest are updated everywhere, so that a misclassification cannot reinforce itself:
AGE = 4 * WIDTH  # seconds since the pixel was first observed; 0 if it never was
MEAN_FRAME_DIFFERENCE = 5 * WIDTH
PEAK_FRAME_DIFFERENCE = 6 * WIDTH  # decays with time
RECENT_RESIDUAL = 7 * WIDTH  # short-term mean of the signed luma difference from the background image
FIRST_MODE = 8 * WIDTH  # three modes of a Gaussian mixture follow: Y, U, V, variance, weight
VARIANCE, WEIGHT, MODE_SIZE = 3 * WIDTH, 4 * WIDTH, 5 * WIDTH
BLOCK_SIZE = FIRST_MODE + 3 * MODE_SIZE

Illumination = tuple[float, float, float, float, float]
"""A global illumination change: gain and offset of Y, gain of chroma, and offsets of U and V per level of Y."""
SAME_ILLUMINATION = (1.0, 0.0, 1.0, 0.0, 0.0)

SAMPLE_GRID, HISTOGRAM_BINS = 32, 256
ILLUMINATION_SCRATCH_SHAPE = (7, 1, SAMPLE_GRID**2 + HISTOGRAM_BINS)
"""Samples of the frame's Y, U and V, those of the background, and their weights followed by a histogram."""


class WorkingSize(NamedTuple):
    """The downsampling factor for some frames, and their size after it."""

    factor: int
    height: int
    width: int

    @classmethod
    def from_shape(cls, shape: tuple[int, ...], max_side: int) -> WorkingSize:
        factor = -(-max(shape[:2]) // max_side)
        return cls(factor, -(-shape[0] // factor), -(-shape[1] // factor))

    @property
    def padded_shape(self) -> tuple[int, int]:
        return -(-self.height // CELL) * CELL, count_blocks(self.width) * WIDTH
