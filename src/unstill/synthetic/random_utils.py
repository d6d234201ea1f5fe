"""Random values and signals."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def choose_item[T](rng: Generator, choices: Sequence[T], weights: Sequence[float] | None = None) -> T:
    bounds = np.cumsum(weights or [1] * len(choices))
    return choices[int(bounds.searchsorted(rng.random() * bounds[-1], side="right"))]


def generate_smooth_noise(rng: Generator, count: int, period: float) -> np.ndarray:
    """Return `count` samples with standard deviation 1 and a correlation length of about `period` samples."""
    position = np.arange(count) / max(period, 1) + rng.random()
    key = position.astype(int)
    values = rng.standard_normal(int(count / max(period, 1)) + 3)
    angle = smoothstep(position - key) * (math.pi / 2)
    return values[key] * np.cos(angle) + values[key + 1] * np.sin(angle)


def smoothstep(value: np.ndarray) -> np.ndarray:
    value = np.minimum(np.maximum(value, 0), 1)
    return value * value * (3 - 2 * value)


def generate_step_signal(rng: Generator, count: int, interval: float, ramp: float, levels: np.ndarray) -> np.ndarray:
    """Return a signal that cycles through `levels`, about `interval` samples each, with `ramp`-sample transitions."""
    starts = np.cumsum(ramp + 1 + interval * rng.uniform(0.15, 1.85, int(count / (0.15 * interval + ramp + 1)) + 1))
    position = np.interp(
        np.arange(count), np.repeat(starts, 2) + [-ramp, 0] * len(starts), _compute_step_indices(len(starts))
    )
    level_index = position.astype(int)
    fraction = smoothstep(position - level_index).reshape(-1, *[1] * (levels.ndim - 1))
    return levels[level_index % len(levels)] * (1 - fraction) + levels[(level_index + 1) % len(levels)] * fraction


def _compute_step_indices(steps: int) -> np.ndarray:
    return np.arange(1, 2 * steps + 1) // 2


def hash_seed(seed: int, index: int) -> int:
    """Return 48 pseudo-random bits from `seed` and `index`, so that frames can be rendered in any order."""
    bits = (seed + index * 0x9E3779B97F4A7C15) & 0xFFFFFFFFFFFFFFFF
    bits = (bits ^ bits >> 31) * 0xBF58476D1CE4E5B9 & 0xFFFFFFFFFFFFFFFF
    return (bits ^ bits >> 29) >> 16


def generate_seed(rng: Generator) -> int:
    return int(rng.integers(1 << 62))


def sample_colour(rng: Generator, saturation: float = 1.0) -> np.ndarray:
    """Return an RGB colour. Saturation is log-uniform, so most colours are close to grey."""
    intensity = rng.uniform(10, 235)
    return np.clip(intensity + rng.standard_normal(3) * (saturation * sample_log_uniform(rng, 3, 70)), 3, 255)
