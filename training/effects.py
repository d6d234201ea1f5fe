"""Background motion and illumination changes that `unstill.synthetic` lacks. All are labelled as background."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from unstill.synthetic.drawing.textures import get_noise_tile
from unstill.synthetic.random_utils import choose_item, generate_smooth_noise, generate_step_signal, sample_log_uniform

Shape = tuple[int, int]
_TILE_SIDE = 256


class NoiseField:
    """Two layers of noise of standard deviation 1 and feature height `size`, moving at about `velocity` pixels a frame.

    `turbulence` is the layers' relative speed, which makes the pattern evolve. `perspective` shrinks the upper rows.
    """

    def __init__(
        self,
        rng: Generator,
        shape: Shape,
        size: float,
        *,
        stretch: float = 1,
        velocity: complex = 0,
        turbulence: float = 0,
        perspective: float = 0,
    ) -> None:
        self._tile = np.ascontiguousarray(get_noise_tile(0, 2, 1, choose_item(rng, (0, 0.8, 1.3)))[:, :_TILE_SIDE])
        zoom = size / (2 if rng.random() < 0.5 else 5)
        y, x = np.indices(shape, np.float32)
        depth = 1 / (1 + perspective * (y / shape[0] - 0.6))
        y, x = np.cumsum(depth**2, axis=0), (x - shape[1] / 2) * depth
        self._maps = x / (zoom * stretch), (y + x * rng.normal(0, 0.08)) / zoom
        relative = turbulence * np.exp(2j * math.pi * rng.random())
        self._steps = [complex(v.real / stretch, v.imag) / zoom for v in (velocity + relative, velocity - relative)]
        self._origins = _TILE_SIDE * (rng.random(2) + 1j * rng.random(2))

    def sample(self, time: int) -> np.ndarray:
        first, second = (
            cv2.remap(
                self._tile,
                self._maps[0] + float(offset.real % _TILE_SIDE),
                self._maps[1] + float(offset.imag % _TILE_SIDE),
                cv2.INTER_LINEAR,
                borderMode=cv2.BORDER_WRAP,
            )
            for offset in self._origins - np.multiply(self._steps, time)
        )
        return (first + second) * 0.71


def _sample_velocity(rng: Generator, low: float, high: float) -> complex:
    return complex(sample_log_uniform(rng, low, high) * np.exp(2j * math.pi * rng.random()))


class Waves:
    """Travelling waves within `region`, with optional foam or glints on their crests."""

    def __init__(self, rng: Generator, region: np.ndarray) -> None:
        size, speed = sample_log_uniform(rng, 1.5, 16), sample_log_uniform(rng, 0.03, 0.3)
        velocity = _sample_velocity(rng, 0.3, 1.5) * speed * size
        self._field = NoiseField(
            rng,
            region.shape,
            size,
            stretch=sample_log_uniform(rng, 2, 12),
            velocity=velocity,
            turbulence=speed * size * rng.uniform(0.2, 1),
            perspective=rng.uniform(0, 1.1),
        )
        self._region, self._gain = region, sample_log_uniform(rng, 0.03, 0.3)
        self._foam, self._crest = rng.uniform(20, 130) * (rng.random() < 0.45), rng.uniform(0.2, 2)
        self._sharpness = sample_log_uniform(rng, 0.7, 4)

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        wave = self._field.sample(time)
        canvas[:3] *= 1 + self._gain * wave * self._region
        if self._foam:
            canvas[:3] += np.clip((wave - self._crest) * self._sharpness, 0, 1) * self._region * self._foam


class Surf:
    """A band of foam whose ragged front advances and retreats."""

    def __init__(self, rng: Generator, shape: Shape, frame_count: int) -> None:
        self._field = NoiseField(
            rng, shape, rng.uniform(3, 10), stretch=rng.uniform(2, 6), velocity=0.4j, turbulence=0.4
        )
        y, x = np.indices(shape, np.float32)
        self._rows = y + x * rng.normal(0, 0.07) + NoiseField(rng, shape, 25, stretch=4).sample(0) * rng.uniform(1, 7)
        swell = generate_smooth_noise(rng, frame_count, sample_log_uniform(rng, 25, 120))
        self._fronts = shape[0] * (rng.uniform(0.2, 0.6) + rng.uniform(0.05, 0.25) * swell)
        self._level, self._trough = rng.uniform(15, 70), rng.uniform(0, 0.35)

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        noise = self._field.sample(time)
        behind = float(self._fronts[time]) - self._rows + 1.5 * noise
        canvas[:3] *= 1 - self._trough / (1 + (behind + 3) ** 2 / 12)
        canvas[:3] += np.clip(behind / 3, 0, 1) * np.tanh(noise + 0.4) * self._level


class Vapour:
    """Clouds, smoke, steam or blowing snow that drifts within `region`."""

    def __init__(self, rng: Generator, region: np.ndarray) -> None:
        velocity = _sample_velocity(rng, 0.08, 2.5)
        size, stretch = sample_log_uniform(rng, 12, 70), rng.uniform(1, 3)
        self._field = NoiseField(
            rng, region.shape, size, stretch=stretch, velocity=velocity, turbulence=abs(velocity) / 3
        )
        self._region, self._level = region * rng.uniform(0.2, 0.9), rng.uniform(130, 290)
        self._sharpness, self._cover = sample_log_uniform(rng, 0.15, 0.7), rng.uniform(0, 0.6)

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        opacity = np.clip(self._field.sample(time) * self._sharpness + self._cover, 0, 1) * self._region
        canvas[:3] += (self._level - canvas[:3]) * opacity


class WaterJets:
    """Fountains of ballistic droplets, with fluctuating pressure and gusts that blow the spray sideways."""

    def __init__(self, rng: Generator, shape: Shape, frame_count: int) -> None:
        jet_count, self._flight = int(rng.integers(1, 5)), rng.uniform(18, 60)
        height = sample_log_uniform(rng, 0.3, 0.9) * min(shape[0], 200)
        count = int(jet_count * height * sample_log_uniform(rng, 8, 30))
        self._jets, self._phases = rng.integers(jet_count, size=count), rng.random(count)
        self._columns = (rng.uniform(0.05, 0.95, jet_count) * shape[1])[self._jets]
        self._rows = (shape[0] * (rng.uniform(0.55, 1) + rng.normal(0, 0.05, jet_count)))[self._jets]
        self._heights = 4 * height * rng.uniform(0.5, 1.1, jet_count)[self._jets] * (1 - 0.25 * rng.random(count) ** 3)
        lean = rng.normal(0, 0.4 * rng.random() ** 2, jet_count)[self._jets]
        self._ranges = height * (lean + rng.normal(0, sample_log_uniform(rng, 0.02, 0.12), count))
        self._drag = height * rng.uniform(0.2, 1, count) * rng.uniform(0.08, 0.45)
        length = frame_count + 70
        self._wind = generate_smooth_noise(rng, length, sample_log_uniform(rng, 20, 120))
        self._pressure, self._wobble, self._flow = (
            np.array([generate_smooth_noise(rng, length, rng.uniform(2, 12)) for _ in range(jet_count)]) * amplitude
            for amplitude in (rng.uniform(0.02, 0.14), rng.uniform(0.01, 0.07) * height, rng.uniform(0.3, 0.9))
        )
        self._masses = rng.exponential(1, count) ** rng.uniform(0.5, 2)
        self._density, self._level = sample_log_uniform(rng, 0.2, 1.8), rng.uniform(200, 280)
        self._blur = int(rng.integers(1, 3)), int(rng.integers(2, 5))

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        _, height, width = canvas.shape
        age = (self._phases + time / self._flight) % 1
        launch = self._jets, (time + 65 - age * self._flight).astype(int)
        x = self._columns + (self._ranges + self._wobble[launch]) * age + self._drag * age**2 * self._wind[time]
        y = self._rows + self._heights * age * (age - 1 - self._pressure[launch])
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < np.minimum(self._rows + 2, height))
        masses = np.exp(self._flow[launch]) * (1.2 - age) * self._masses
        density = np.bincount((y.astype(int) * width + x.astype(int))[inside], masses[inside], height * width)
        density = cv2.blur(density.astype(np.float32).reshape(height, width), self._blur)
        canvas[:3] += (self._level - canvas[:3]) * (1 - np.exp(-self._density * density))


class Strands:
    """Cables, twigs or the infrared-lit threads of a web, oscillating about their rest positions."""

    def __init__(self, rng: Generator, shape: Shape, frame_count: int) -> None:
        count, position = int(sample_log_uniform(rng, 1, 7)), np.linspace(0, 1, 24)
        ends = rng.uniform(-0.2, 1.2, (2, count, 1, 2)) * shape[::-1]
        self._points = ends[0] + (ends[1] - ends[0]) * position[:, None]
        profile = np.sin(math.pi * position) if rng.random() < 0.6 else position**2
        self._modes = profile[:, None] * rng.normal(0, sample_log_uniform(rng, 1.5, 9), (count, 1, 2))
        self._swing = generate_smooth_noise(rng, frame_count, sample_log_uniform(rng, 2, 20))
        self._thickness, self._blur = int(rng.integers(1, 4)), choose_item(rng, (1, 3, 5))
        self._level, self._opacity = choose_item(rng, (250, 20), (7, 3)), rng.uniform(0.4, 1) / 255

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        mask = np.zeros(canvas.shape[1:], np.uint8)
        points = (16 * (self._points + self._modes * self._swing[time])).astype(np.int32)
        cv2.polylines(mask, list(points), False, (255,), self._thickness, cv2.LINE_AA, 4)
        canvas[:3] += (self._level - canvas[:3]) * (cv2.blur(mask, (self._blur,) * 2) * np.float32(self._opacity))


class Branches:
    """Clusters of leaves in front of the scene, bent by gusts."""

    def __init__(self, rng: Generator, shape: Shape, frame_count: int) -> None:
        y, x = self._grid = np.indices(shape, np.float32)
        root = rng.random() * shape[1], choose_item(rng, (0, rng.random())) * shape[0]
        distance = np.hypot(x - root[0], y - root[1]) / sample_log_uniform(rng, 40, 200)
        leaves, clumps, shade = (NoiseField(rng, shape, size).sample(0) for size in (rng.uniform(2, 7), 20, 3))
        alpha = np.clip(3 * (leaves + clumps + 2.5 - 4 * distance), 0, 1) * (distance < 1.1)
        colour = np.array([50, 70, 35]) * sample_log_uniform(rng, 0.3, 2.2) * rng.normal(1, 0.15, 3)
        texture = np.exp(shade * rng.uniform(0.1, 0.5)) * alpha
        self._layer = np.dstack([texture[..., None] * colour, alpha]).astype(np.float32)
        amplitude, period = sample_log_uniform(rng, 1, 10), sample_log_uniform(rng, 4, 20)
        size = rng.uniform(40, 120)
        self._modes = np.array([NoiseField(rng, shape, size).sample(0) * amplitude * distance for _ in range(3)])
        gusts = np.clip(0.7 + 0.6 * generate_smooth_noise(rng, frame_count, 6 * period), 0.05, 2)
        self._weights = np.array([generate_smooth_noise(rng, frame_count, period) * gusts for _ in range(4)]).T

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        (a, b, c, d), (y, x), modes = self._weights[time].tolist(), self._grid, self._modes
        maps = x + a * modes[0] + b * modes[1], y + 0.6 * c * modes[2] + 0.6 * d * modes[0]
        layer = cv2.remap(self._layer, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT).transpose(2, 0, 1)
        canvas[:3] *= 1 - layer[3]
        canvas[:3] += layer[:3]


class LightChange:
    """A pattern of light that fades or sweeps in and out: sun and its shadows, a lamp, or light through a door."""

    def __init__(self, rng: Generator, luma: np.ndarray, frame_count: int) -> None:
        y, x = np.indices(luma.shape, np.float32) / max(luma.shape)
        angle, kind = rng.uniform(0, 2 * math.pi), choose_item(rng, ("shadows", "beam", "smooth", "highlights"))
        along = (x - rng.random()) * math.cos(angle) + (y - 0.75 * rng.random()) * math.sin(angle)
        across = (x - rng.random()) * math.sin(angle) - (y - 0.75 * rng.random()) * math.cos(angle)
        self._sharpness = max(luma.shape) / sample_log_uniform(rng, 2, 40)
        noise = NoiseField(rng, luma.shape, sample_log_uniform(rng, 25, 150), stretch=2).sample(0)
        if kind == "shadows":
            pattern = np.clip((noise + rng.uniform(0, 1)) * sample_log_uniform(rng, 1, 8), 0, 1)
        elif kind == "beam":
            half_width = rng.uniform(0.12, 0.4) + rng.normal(0, 0.2) * along
            pattern = np.clip((half_width - abs(across)) * self._sharpness, 0, 1)
        elif kind == "smooth":
            pattern = np.exp(-(along**2 + across**2) / rng.uniform(0.15, 0.8) ** 2)
        else:
            pattern = np.clip((luma - np.quantile(luma, rng.uniform(0.2, 0.7))) / rng.uniform(15, 90), 0, 1)
        self._pattern = (pattern + rng.uniform(0, 0.4)).astype(np.float32)
        self._along = along if kind == "beam" and rng.random() < 0.7 else None
        log_gain = sample_log_uniform(rng, 0.12, 0.8) * choose_item(rng, (1, -1)) * rng.normal(1, 0.1, (3, 1, 1))
        self._change = np.expm1(log_gain).astype(np.float32)
        ramp = sample_log_uniform(rng, 1 if self._along is None else 15, 90)
        interval = frame_count * rng.uniform(0.2, 0.6)
        self._levels = generate_step_signal(rng, frame_count, interval, ramp, rng.permutation([0.0, 1.0]))

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        if level := float(self._levels[time]):
            weight = (
                level if self._along is None else np.clip((1.4 * level - 0.7 - self._along) * self._sharpness, 0, 1)
            )
            canvas[:3] *= np.maximum(1 + self._change * (self._pattern * weight), 0.1)


class Haze:
    """A loss of contrast that grows towards the top of the image."""

    def __init__(self, rng: Generator, shape: Shape) -> None:
        depth = np.linspace(1, rng.uniform(0.3, 1), shape[0], dtype=np.float32)[:, None]
        self._transmission = sample_log_uniform(rng, 0.18, 0.65) ** depth
        self._airlight = (1 - self._transmission) * rng.uniform(110, 230)

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        canvas[:3] *= self._transmission
        canvas[:3] += self._airlight


class AutoExposure:
    """A gain that pulls the mean level back to its first value, with a lag. Frames must be rendered in order."""

    def __init__(self, rng: Generator) -> None:
        self._rate, self._strength = sample_log_uniform(rng, 0.03, 0.5), rng.uniform(0.6, 2)
        self._target, self._gain = 0.0, 1.0

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        level = float(canvas[1, ::4, ::4].mean()) + 5
        self._target = self._target or level
        self._gain += self._rate * (min(max((self._target / level) ** self._strength, 0.35), 2.5) - self._gain)
        canvas[:3] *= self._gain
