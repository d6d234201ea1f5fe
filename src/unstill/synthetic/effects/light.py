"""Light that changes over a part of the scene."""

import math

import numpy as np
from numpy.random import Generator

from unstill.synthetic.backgrounds.background import Background
from unstill.synthetic.drawing import effects_kernel
from unstill.synthetic.drawing.textures import AnimatedNoise, get_noise_tile
from unstill.synthetic.random_utils import generate_seed, hash_seed


def compute_shadow_attenuation(gain: float, blue: float) -> np.ndarray:
    """The fraction of each channel that a shadow takes. Under a blue sky it leaves more blue than red."""
    return (1 - np.minimum(gain * np.array([1 - blue, 1, 1 + 1.5 * blue]), 1)).astype(np.float32)


class Clouds:
    """Shadows `size` pixels high that drift by `speed` pixels a frame. `cover` from -1 to 1 gives few to many."""

    def __init__(
        self,
        rng: Generator,
        background: Background,
        *,
        gain: float,
        size: float,
        speed: float,
        sharpness: float = 1,
        cover: float = 0,
    ) -> None:
        self._tile = get_noise_tile(background.view.columns, size, stretch=2)
        self._full_mask, self._change = np.ones_like(background.depth_rows), -compute_shadow_attenuation(gain, 0.05)
        self._speed, self._sharpness, self._bias = speed, sharpness, 0.5 + cover * sharpness
        self._start = hash_seed(generate_seed(rng), 0)

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        column, fraction = divmod((self._start + self._speed * time) % len(self._tile), 1)
        row = float(self._start >> 12 & 1023)
        windows = row, column, self._sharpness * (1 - fraction), row, column + 1, self._sharpness * fraction
        effects_kernel.apply_gain(canvas, self._full_mask, self._tile, windows, self._bias, self._change)


class Dapple:
    """Sunlight through moving leaves, where `amount` is set: patches `size` pixels high that keep near their place."""

    def __init__(
        self, rng: Generator, amount: np.ndarray, *, gain: float, size: float, period: float, jitter: float = 0.5
    ) -> None:
        self._amount, self._change, self._jitter = amount, -compute_shadow_attenuation(gain, 0.08), jitter
        self._drift = AnimatedNoise(rng, get_noise_tile(amount.shape[1], size, stretch=2, roughness=0.5), period)
        self._anchor = self._drift.sample(0)[:2]

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        # The first window holds the pattern in place. The second fades in and out, elsewhere each time.
        row, column, fading, _, _, rising = self._drift.sample(time)
        windows = *self._anchor, 1.5, row + 64, column, 3 * self._jitter * fading * rising
        effects_kernel.apply_gain(canvas, self._amount, self._drift.tile, windows, 0.5, self._change)


class Lamp:
    """A lit region, with weights `amount`, whose gain for each channel changes by `changes[time]`."""

    def __init__(self, amount: np.ndarray, changes: np.ndarray) -> None:
        self._amount, self._changes, self._tile = amount, changes.astype(np.float32), get_noise_tile(0, 3)

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        effects_kernel.apply_gain(canvas, self._amount, self._tile, (0.0,) * 6, 1.0, self._changes[time])


def create_oval_mask(rng: Generator, background: Background, radius: float, softness: float = 1) -> np.ndarray:
    """Return a random oval, 1 at its centre and 0 outside. `softness` is the fraction of its radius that fades."""
    rows, columns = background.depth_rows.shape
    y = (np.arange(rows, dtype=np.float32)[:, None] - rows * rng.random()) / radius
    x = (np.arange(columns, dtype=np.float32) - columns * rng.random()) / (radius * math.exp(rng.normal(0.3, 0.4)))
    return np.clip((1 - np.hypot(x, y)) / softness, 0, 1).astype(np.float32)
