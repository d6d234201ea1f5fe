"""Leaves that sway, water that ripples and air that shimmers."""

import numpy as np
from numpy.random import Generator

from unstill.synthetic.backgrounds.background import Background
from unstill.synthetic.drawing import effects_kernel
from unstill.synthetic.drawing.textures import AnimatedNoise, get_noise_tile
from unstill.synthetic.random_utils import generate_smooth_noise


class Ripple:
    """Displaces part of the background with coarse and fine noise."""

    def __init__(
        self,
        background: Background,
        amount: np.ndarray,
        coarse: AnimatedNoise,
        amplitude: np.ndarray,
        fine: AnimatedNoise,
        flutter: np.ndarray,
        upright: float,
        flicker: float,
        glint: float,
    ) -> None:
        self._background, self._amount, self._coarse, self._fine = background, amount, coarse, fine
        self._amplitude, self._flutter, self._appearance = (
            amplitude,
            flutter,
            (float(upright), float(flicker), float(glint)),
        )

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        coarse, fine = self._coarse, self._fine
        amplitude, flutter = (
            coarse.sample(time, float(self._amplitude[time])),
            fine.sample(time, float(self._flutter[time])),
        )
        packed = self._background.get_packed_image(time)
        effects_kernel.displace_pixels(
            packed, canvas, self._amount, coarse.tile, amplitude, fine.tile, flutter, *self._appearance
        )


def create_foliage_effect(
    rng: Generator,
    background: Background,
    frames: int,
    *,
    amplitude: float,
    branch_size: float,
    period: float = 12,
    flutter: float = 0.5,
    leaf_size: float = 2,
    flicker: float = 0.1,
    gusts: float = 0.5,
) -> Ripple:
    """Wind in the background's foliage.

    Branches `branch_size` pixels wide swing by `amplitude` pixels every `period` frames. Leaves `leaf_size` pixels
    wide move by `flutter` pixels and change brightness by the fraction `flicker`. With `gusts` at 1, the strength
    varies from almost 0 to twice the mean.
    """
    columns, wind = (
        background.view.columns,
        np.clip(1 + gusts * generate_smooth_noise(rng, frames, 5 * period), 0.03, 2.2),
    )
    coarse = AnimatedNoise(rng, get_noise_tile(columns, branch_size), period)
    fine = AnimatedNoise(rng, get_noise_tile(columns, leaf_size), max(1.0, period / 4))
    return Ripple(
        background, background.foliage, coarse, amplitude * wind, fine, flutter * wind, 0.6, flicker / flutter, 0
    )


def create_water_effect(
    rng: Generator,
    background: Background,
    frames: int,
    *,
    amplitude: float,
    size: float,
    period: float = 5,
    flicker: float = 0.15,
    glint: float = 0,
    flow: float = 0,
) -> Ripple:
    """Ripples `size` pixels high on the background's water, which flows by `flow` pixels a frame. `glint` is 0 to 1."""
    columns, wind = background.view.columns, np.clip(1 + 0.2 * generate_smooth_noise(rng, frames, 90), 0.3, 2)
    coarse = AnimatedNoise(rng, get_noise_tile(columns, 3 * size, stretch=4), 2 * period, flow)
    fine = AnimatedNoise(rng, get_noise_tile(columns, size, stretch=4), period, flow)
    return Ripple(
        background, background.water, coarse, amplitude * wind, fine, wind, 0.6, flicker, glint and 70 + 80 * glint
    )


class Shimmer:
    """Hot air, which moves the whole image by about `amplitude` pixels. Keep that small: the labels stay in place."""

    def __init__(self, rng: Generator, background: Background, *, amplitude: float, size: float, period: float) -> None:
        self._full_mask, self._amplitude = np.ones_like(background.depth_rows), amplitude
        self._drift = AnimatedNoise(rng, get_noise_tile(background.view.columns, size), period)

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        packed, tile = np.empty(self._full_mask.shape, np.int32), self._drift.tile
        effects_kernel.pack_canvas(canvas, packed)
        amplitude, no_flutter = self._drift.sample(time, self._amplitude), self._drift.sample(time, 0.0)
        effects_kernel.displace_pixels(
            packed, canvas, self._full_mask, tile, amplitude, tile, no_flutter, 1.0, 0.0, 0.0
        )
