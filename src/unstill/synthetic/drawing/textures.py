"""Square tiles that wrap around: surface textures, and noise that changes with time."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from PIL import Image

from unstill.kernels.arrays import WIDTH
from unstill.synthetic.random_utils import generate_seed, hash_seed, sample_log_uniform

GRAIN, LEAVES, MOTTLE, BRICKS, WAVES = range(5)
"""The tiles that every `Textures` starts with."""

DEVIATION = 40
"""The standard deviation of a texture tile."""

_SIDE = 256


def _pad_with_wraparound(tile: np.ndarray) -> np.ndarray:
    """Repeat the first columns, so that a vector may start at any column."""
    return np.concatenate([tile, tile[..., :WIDTH]], axis=-1)


def _generate_noise(rng: Generator, side: int, size: float, stretch: float = 1, roughness: float = 0) -> np.ndarray:
    """Blobs about `size` pixels high and `stretch` times as wide; with `roughness`, larger ones as well."""
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side) * stretch)
    weights = np.exp(-2 * (frequency * size) ** 2) / (frequency + 1 / side) ** roughness
    weights[0, 0] = 0
    noise = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((side, side), np.float32)) * weights.astype(np.float32))
    return noise / noise.std()


@functools.lru_cache(maxsize=64)
def _create_noise_tile(side: int, half_octaves: int, stretch: float, roughness: float) -> np.ndarray:
    noise = _generate_noise(np.random.default_rng(half_octaves + 10), side, 2 ** (half_octaves / 2), stretch, roughness)
    return _pad_with_wraparound(noise.astype(np.float32))


def get_noise_tile(columns: int, size: float, stretch: float = 1, roughness: float = 0) -> np.ndarray:
    """Noise with standard deviation 1 for a canvas this wide. Sizes are rounded, so that scenes share tiles."""
    side = _SIDE if columns <= 1.5 * _SIDE else 4 * _SIDE
    return _create_noise_tile(side, round(2 * math.log2(min(max(size, 0.25), side / 2))), stretch, roughness)


Windows = tuple[float, float, float, float, float, float]
"""Two windows on a tile, to be added: the row, column and weight of each."""


class AnimatedNoise:
    """Noise that cross-fades to a new window every `period` frames, and translates by `speed` columns a frame."""

    def __init__(self, rng: Generator, tile: np.ndarray, period: float, speed: float = 0) -> None:
        self.tile, self._period, self._speed, self._seed = tile, period, speed, generate_seed(rng)

    def sample(self, time: int, strength: float = 1) -> Windows:
        key, fraction = divmod(time / self._period, 1)
        current_bits, next_bits = hash_seed(self._seed, int(key)), hash_seed(self._seed, int(key) + 1)
        slide, angle = self._speed * time % len(self.tile), fraction * (math.pi / 2)
        return (
            float(current_bits & 1023),
            (current_bits >> 10 & 1023) + slide,
            strength * math.cos(angle),
            float(next_bits & 1023),
            (next_bits >> 10 & 1023) + slide,
            strength * math.sin(angle),
        )


def _generate_bricks(rng: Generator, height: int, length: int) -> np.ndarray:
    rows, columns = np.ogrid[:_SIDE, :_SIDE]
    along = (columns + rows // height % 2 * (length // 2)) % _SIDE
    shades = rng.normal(0, 0.5, (_SIDE, _SIDE))[rows // height, along // length]
    return np.where((rows % height == 0) | (along % length == 0), 1.5, shades)


def _generate_pattern(rng: Generator) -> np.ndarray:
    """Noise, blotches, stripes, checks or bricks."""
    kind, size = rng.integers(6), sample_log_uniform(rng, 1, 14)
    noise = _generate_noise(rng, _SIDE, size, sample_log_uniform(rng, 0.2, 5) ** rng.integers(2), rng.uniform(0, 1))
    rows, columns = np.ogrid[:_SIDE, :_SIDE]
    frequency_x, frequency_y = (np.rint(rng.normal(0, 70 / size, 2)) + 1) * (2 * math.pi / _SIDE)
    if kind < 2:
        return noise
    if kind == 2:
        return np.tanh(5 * (noise - rng.uniform(0, 1.5)))
    if kind == 3:
        phase = columns * frequency_x + rows * frequency_y * rng.integers(2)
        return np.tanh(3 * (np.sin(phase if rng.random() < 0.5 else phase.T) + rng.uniform(0, 0.8))) + 0.2 * noise
    if kind == 4:
        return np.tanh(4 * np.sin(columns * frequency_x)) + np.tanh(4 * np.sin(rows * frequency_y)) + 0.2 * noise
    return _generate_bricks(rng, int(size) + 3, int((size + 3) * rng.uniform(1, 3))) + 0.2 * noise


def _sample_crop(rng: Generator, photograph: np.ndarray) -> np.ndarray:
    image = Image.fromarray(photograph).convert("RGB")
    side = min(image.size) * sample_log_uniform(rng, 0.3, 1)
    left, top = rng.random(2) * (np.array(image.size) - side)
    crop = image.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC, (left, top, left + side, top + side))
    return np.asarray(crop, np.float32).transpose(2, 0, 1)[rng.permutation(3)]


class Textures:
    """A bank of surface textures. It is slow to create, so share it between scenes.

    Parameters
    ----------
    photographs : sequence of uint8 arrays
        Grey or RGB images. Crops of them join the generated patterns.
    patterns, crops : int
        How many tiles of each kind. A tile takes 0.2 MB.
    """

    def __init__(self, photographs: Sequence[np.ndarray] = (), patterns: int = 32, crops: int = 64) -> None:
        rng = np.random.default_rng(0)
        tiles = [
            _generate_noise(rng, _SIDE, 0.8, roughness=0.45),
            np.tanh(_generate_noise(rng, _SIDE, 1.6, roughness=0.4)),
            _generate_noise(rng, _SIDE, 1, stretch=2, roughness=1.1),
            _generate_bricks(rng, 4, 8),
            _generate_noise(rng, _SIDE, 1.3, stretch=5, roughness=0.3),
        ]
        tiles += [_generate_pattern(rng) * rng.normal(1, 0.3, (3, 1, 1)) for _ in range(patterns)]
        tiles += [_sample_crop(rng, photographs[n % len(photographs)]) for n in range(crops if len(photographs) else 0)]
        self.tiles = np.empty((len(tiles), 3, _SIDE, _SIDE + WIDTH), np.int8)
        for stored, tile in zip(self.tiles, tiles, strict=True):
            centred = tile - tile.mean(axis=(-2, -1), keepdims=True)
            stored[:] = _pad_with_wraparound(np.clip(centred * (DEVIATION / (centred.std() + 1e-6)), -127, 127))

    def choose_tile(self, rng: Generator) -> int:
        return int(rng.integers(len(self.tiles)))


@functools.cache
def get_default_textures() -> Textures:
    return Textures()
