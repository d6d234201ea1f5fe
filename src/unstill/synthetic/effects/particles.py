"""Small moving particles that are labelled as background: rain, snow, spray, insects and the digits of a clock."""

import numpy as np
from numpy.random import Generator

from unstill.synthetic.drawing.geometry import OPACITY, Material, create_capsules, create_identity_transform
from unstill.synthetic.drawing.paint_kernel import paint_shapes
from unstill.synthetic.drawing.textures import get_default_textures
from unstill.synthetic.random_utils import generate_seed, hash_seed


def _create_streaks(radii: np.ndarray, intensity: float, opacity: float | np.ndarray) -> np.ndarray:
    """Parts from the first half of some points to the second half."""
    indices = np.arange(len(radii))
    parts = create_capsules(indices, indices + len(radii), radii, intensity)
    parts[:, OPACITY] = opacity
    return parts


def _draw_particles(canvas: np.ndarray, points: np.ndarray, parts: np.ndarray, transform: np.ndarray) -> None:
    paint_shapes(canvas, points.reshape(-1, 3), parts, transform, get_default_textures().tiles)


class Precipitation:
    """`count` drops that fall by `speed` pixels a frame, as streaks of `length`. Slow, thick ones are snow."""

    def __init__(
        self,
        rng: Generator,
        width: int,
        height: int,
        *,
        count: int,
        speed: float,
        length: float,
        radius: float,
        opacity: float,
        intensity: float = 235,
    ) -> None:
        scales = np.exp(rng.normal(0, 0.4, count))
        heading = np.stack([rng.normal(rng.normal(0, 0.25), 0.07, count), np.ones(count), np.zeros(count)], 1)
        self._span = np.array([width + 2 * length, height + 2 * length, 1])
        self._starts, self._steps = rng.random((count, 3)) * self._span, heading * (scales * speed)[:, None]
        self._ends = np.array([0, 1])[:, None, None] * heading * (scales * length)[:, None] - (length, 2 * length, 0)
        self._parts = _create_streaks(radius * scales, intensity, opacity * rng.uniform(0.4, 1, count))
        self._transform = create_identity_transform(1 + radius)

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        points = (self._starts + self._steps * time) % self._span + self._ends
        _draw_particles(canvas, points.astype(np.float32), self._parts, self._transform)


class Fountain:
    """A jet of spray `height` pixels high, rising from a column and row."""

    def __init__(self, rng: Generator, column: float, row: float, height: float, count: int = 70) -> None:
        flight = rng.uniform(15, 40)
        self._phases, self._rates = rng.random(count), rng.uniform(0.8, 1.2, count) / flight
        self._horizontal_ranges = rng.normal(rng.normal(0, 0.15), rng.uniform(0.05, 0.3), count) * height
        self._vertical_ranges = 4 * height * rng.uniform(0.6, 1, count)
        self._parts = _create_streaks(height * rng.uniform(0.015, 0.06, count), 240, rng.uniform(0.15, 0.6))
        self._transform = create_identity_transform(1 + height / 30)
        self._transform[[3, 7]] = column, row

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        age = (self._phases + self._rates * time) % 1 + [[0], [0.06]]
        points = np.zeros((*age.shape, 3), np.float32)
        points[..., 0], points[..., 1] = self._horizontal_ranges * age, self._vertical_ranges * age * (age - 1.06)
        _draw_particles(canvas, points, self._parts, self._transform)


class Insects:
    """About every `interval` frames, a blurred blob of up to `radius` pixels crosses the lens for a few frames."""

    def __init__(self, rng: Generator, *, radius: float, interval: int, intensity: float) -> None:
        self._radius, self._interval, self._intensity, self._seed = radius, interval, intensity, generate_seed(rng)

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        occurrence, age = divmod(time, self._interval)
        bits = hash_seed(self._seed, occurrence)
        age -= bits % self._interval
        if 0 <= age <= bits >> 20 & 3:
            rng, size = np.random.default_rng(bits), np.array([canvas.shape[2], canvas.shape[1], 0])
            start, step = rng.random(3) * size, rng.normal(0, 0.2, 3) * size
            radius = self._radius * rng.uniform(0.3, 1)
            points = np.array([start + step * age, start + step * (age + 0.4)], np.float32)
            parts = _create_streaks(np.array([radius]), self._intensity, rng.uniform(0.3, 0.9))
            _draw_particles(canvas, points, parts, create_identity_transform(1 + radius))


_SEGMENTS = np.array([[0, 0, 1, 0], [1, 0, 1, 1], [1, 1, 1, 2], [0, 2, 1, 2], [0, 1, 0, 2], [0, 0, 0, 1], [0, 1, 1, 1]])
_DIGITS = np.array([63, 6, 91, 79, 102, 109, 125, 7, 127, 111])[:, None] >> np.arange(7) & 1


class Clock:
    """Six digits, `size` pixels high, in a corner of the frame. They change every `period` frames."""

    def __init__(self, rng: Generator, width: int, height: int, *, size: float, period: float) -> None:
        self._period, self._start = period, int(rng.integers(86400))
        ends = _SEGMENTS.reshape(7, 2, 2).transpose(1, 0, 2)[:, None] * (0.42 * size, 0.5 * size)
        self._points = np.zeros((2, 6, 7, 3), np.float32)
        self._points[..., :2] = ends
        self._points[..., 0] += (size * (0.75 * np.arange(6) + 0.35 * (np.arange(6) // 2)))[:, None]
        self._transform = create_identity_transform()
        self._transform[3] = size / 2 if rng.random() < 0.5 else width - 5.5 * size
        self._transform[7] = size / 2 if rng.random() < 0.5 else height - 1.5 * size
        indices = np.arange(42)
        self._parts = create_capsules(
            indices, indices + 42, 0.3 + size / 20, 250 if rng.random() < 0.8 else 5, Material((0, 0, 0))
        )

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        seconds = self._start + int(time / self._period)
        digits = [*divmod(seconds // 3600 % 24, 10), *divmod(seconds // 60 % 60, 10), *divmod(seconds % 60, 10)]
        _draw_particles(canvas, self._points, self._parts[_DIGITS[digits].ravel() > 0], self._transform)
