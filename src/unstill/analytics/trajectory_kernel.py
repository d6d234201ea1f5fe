"""Sequential passes over trajectories. Track n is rows ``bounds[n]:bounds[n + 1]``, and NaN positions are skipped."""

import math

import numpy as np

from unstill.kernels.jit import inline_kernel, kernel


@kernel
def sum_path_lengths(
    pixels: np.ndarray, positions: np.ndarray, bounds: np.ndarray, min_steps: np.ndarray, lengths: np.ndarray
) -> None:
    """Add each track's path length to `lengths`, in steps of at least its `min_steps` pixels, which removes jitter."""
    for track in range(len(lengths)):
        anchor = last = -1
        for row in range(bounds[track], bounds[track + 1]):
            if math.isnan(positions[row, 0]):
                continue
            last = row
            if anchor < 0:
                anchor = row
            if math.hypot(pixels[row, 0] - pixels[anchor, 0], pixels[row, 1] - pixels[anchor, 1]) >= min_steps[track]:
                lengths[track] += _get_distance(positions, anchor, row)
                anchor = row
        if anchor >= 0:
            lengths[track] += _get_distance(positions, anchor, last)


@inline_kernel
def _get_distance(points: np.ndarray, first: int, second: int) -> float:
    return math.hypot(points[first, 0] - points[second, 0], points[first, 1] - points[second, 1])


@kernel
def fit_speeds(
    times: np.ndarray, positions: np.ndarray, weights: np.ndarray, bounds: np.ndarray, radius: float, speeds: np.ndarray
) -> None:
    """Set each row's speed from a weighted linear fit over `radius` seconds, and at least one row, on each side."""
    for track in range(len(bounds) - 1):
        first = last = bounds[track]
        for row in range(bounds[track], bounds[track + 1]):
            while first < row - 1 and times[first] < times[row] - radius:
                first += 1
            while last + 1 < bounds[track + 1] and (last <= row or times[last + 1] <= times[row] + radius):
                last += 1
            sum_w = sum_t = sum_tt = sum_x = sum_y = sum_tx = sum_ty = 0.0
            for other in range(first, last + 1):
                if not math.isnan(positions[other, 0]):
                    w, t = weights[other], times[other] - times[row]
                    x, y = positions[other, 0] - positions[row, 0], positions[other, 1] - positions[row, 1]
                    sum_w, sum_t, sum_tt = sum_w + w, sum_t + w * t, sum_tt + w * t * t
                    sum_x, sum_y, sum_tx, sum_ty = sum_x + w * x, sum_y + w * y, sum_tx + w * t * x, sum_ty + w * t * y
            variance = sum_w * sum_tt - sum_t * sum_t
            covariance = math.hypot(sum_w * sum_tx - sum_t * sum_x, sum_w * sum_ty - sum_t * sum_y)
            speeds[row] = covariance / variance if variance > 0 else math.nan
