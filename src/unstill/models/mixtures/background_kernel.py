"""Computes a mixture's background image."""

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel, kernel
from unstill.kernels.lanes import Lanes

EPSILON = 2.0**-23


@inline_kernel
def compute_background_posterior(fitness: Lanes, slope: float, offset: float) -> Lanes:
    """Return Lee's P(B | mode). `fitness` is the mode's weight divided by its standard deviation."""
    return 1 / (1 + lanes.exp(lanes.minimum(offset - slope * fitness, 40)))


@kernel
def blend_means(
    counts: np.ndarray,
    weights: np.ndarray,
    mode_parameters: np.ndarray,
    weight_limit: float,
    slope: float,
    offset: float,
    image: np.ndarray,
    start: int,
    stop: int,
) -> None:
    area, prototype = image.shape[1] * image.shape[2], lanes.load_pixels(image, 0, 0)
    for block in range(start, stop):
        count = lanes.load_ints(counts, block * WIDTH)
        total, blend = lanes.splat(0), prototype
        for rank in range(mode_parameters.shape[0]):
            leading = (count > rank) & (total <= weight_limit)
            if not lanes.any_of(leading):
                break
            slot = rank * mode_parameters.shape[1] + block
            weight, mode_offset = lanes.load(weights, slot * WIDTH), slot * mode_parameters.shape[2] * WIDTH
            if slope:
                weight *= compute_background_posterior(
                    weight / lanes.sqrt(lanes.load(mode_parameters, mode_offset)), slope, offset
                )
            blend = lanes.where(
                leading, blend + weight * lanes.load_like(mode_parameters, mode_offset + WIDTH, prototype), blend
            )
            total = lanes.where(leading, total + weight, total)
        blend *= lanes.where(total > (0 if slope else EPSILON), 1 / total, 0)
        lanes.store_pixels(image, block * WIDTH, blend, area - block * WIDTH)
