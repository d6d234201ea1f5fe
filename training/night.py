"""Night scenes. A vehicle's body and lamps are foreground; its beam, reflections and halo are background."""

import math

import numpy as np
from numpy.random import Generator

from training.effects import NoiseField
from unstill.synthetic.actors.actor import Actor
from unstill.synthetic.actors.compositor import OPAQUE, ShadowModel
from unstill.synthetic.drawing import geometry
from unstill.synthetic.drawing.paint_kernel import Box, paint_shapes
from unstill.synthetic.drawing.textures import get_default_textures
from unstill.synthetic.random_utils import choose_item, generate_step_signal, sample_log_uniform

_HEADLIGHT_COLOURS = (1, 1, 1), (0.8, 0.9, 1.3), (0.9, 0.85, 1.2), (1.1, 1, 0.7)
_TAIL_LIGHT_COLOUR = np.array([1, 0.35, 0.25])


def sample_ambient_tint(rng: Generator) -> np.ndarray:
    return choose_item(rng, ((1, 1, 1), (1.1, 1, 0.6), (1.25, 0.9, 0.55), (0.9, 1, 1.1))) * rng.normal(1, 0.05, 3)


def add_glow(
    canvas: np.ndarray, centre: complex, axis: complex, width: float, colour: np.ndarray, reflectance: float = 0
) -> None:
    """Add an elliptical glow with half-axes `axis` and `width`. `reflectance` of it is modulated by the canvas."""
    length = max(abs(axis), 0.5)
    direction, width = (axis / length if axis else 1 + 0j), max(width, 0.5)
    extent_x = 2.5 * math.hypot(length * direction.real, width * direction.imag)
    extent_y = 2.5 * math.hypot(length * direction.imag, width * direction.real)
    left, right = max(int(centre.real - extent_x), 0), min(int(centre.real + extent_x) + 1, canvas.shape[2])
    top, bottom = max(int(centre.imag - extent_y), 0), min(int(centre.imag + extent_y) + 1, canvas.shape[1])
    if left < right and top < bottom:
        x = np.arange(left, right, dtype=np.float32) - centre.real
        y = np.arange(top, bottom, dtype=np.float32)[:, None] - centre.imag
        along, across = x * direction.real + y * direction.imag, x * direction.imag - y * direction.real
        falloff = np.maximum(1 / (1 + (along / length) ** 2 + (across / width) ** 2) ** 2 - 0.02, 0)
        glow, region = falloff * colour.astype(np.float32)[:, None, None], canvas[:3, top:bottom, left:right]
        region += glow * (1 - reflectance + region * (reflectance / 100)) if reflectance else glow


class LitVehicle:
    """A vehicle with headlights and tail lights. `glare` scales their halos, and `wetness` their reflections.

    `tint` is the colour of the ambient light, which is applied later and must not affect the beam.
    """

    blend = OPAQUE

    def __init__(self, rng: Generator, actor: Actor, glare: float, wetness: float, tint: np.ndarray) -> None:
        self._tint = tint
        self._actor, self.times, self._wetness = actor, actor.times, wetness
        self._colour = np.multiply(choose_item(rng, _HEADLIGHT_COLOURS), rng.normal(1, 0.06, 3))
        self._radius, self._glare = rng.uniform(0.14, 0.3) * (1 + 0.4 * glare), glare * rng.uniform(0.6, 1.5)
        self._beam_level, self._beam_length = sample_log_uniform(rng, 40, 450), rng.uniform(2.5, 7)
        self._beam_width = rng.uniform(1.2, 3)
        self._tail_level = sample_log_uniform(rng, 0.2, 0.9)

    def _project(self, time: int, x: float, y: float, z: float) -> complex:
        return complex(*(self._actor.get_transform(time)[:8].reshape(2, 4) @ (x, y, z, 1)))

    def _list_lamps(self, time: int) -> list[tuple[tuple[float, float, float], np.ndarray, float]]:
        """Return the position, colour and relative intensity of each lamp that faces the camera."""
        transform, half = self._actor.get_transform(time), self._actor.body.length / 2
        facing = float(transform[4]) / (math.hypot(transform[4], transform[5]) + 1e-9)
        ends = (half, self._colour, facing + 0.35), (-half, _TAIL_LIGHT_COLOUR, (0.35 - facing) * self._tail_level)
        return [((x, y, 0.7), colour, level) for x, colour, level in ends if level > 0 for y in (-0.62, 0.62)]

    def get_base_row(self, time: int) -> float:
        return self._actor.get_base_row(time)

    def draw(self, layer: np.ndarray, time: int) -> Box:
        lamps, transform = geometry.ShapeList(), self._actor.get_transform(time)
        for position, colour, level in self._list_lamps(time):
            radius = self._radius * (0.5 + 0.5 * level)
            lamps.add_capsule(position, position, radius, geometry.Material((colour * (300 + 900 * level)).tolist()))
        body_box = self._actor.draw(layer, time)
        lamp_box = paint_shapes(layer, lamps.points, lamps.parts, transform, get_default_textures().tiles)
        left, top, right, bottom = zip(body_box, lamp_box, strict=True)
        return min(left), min(top), max(right), max(bottom)

    def draw_shadow(self, layer: np.ndarray, time: int, shadow_model: ShadowModel) -> Box:
        return self._actor.draw_shadow(layer, time, shadow_model)

    def draw_reflection(self, layer: np.ndarray, time: int) -> Box:
        return self._actor.draw_reflection(layer, time)

    def draw_lights(self, canvas: np.ndarray, time: int) -> None:
        front, scale = self._actor.body.length / 2, float(self._actor.get_transform(time)[geometry.SCALE])
        start, centre = (self._project(time, front + distance, 0, 0) for distance in (0, self._beam_length))
        width = 0.6 * scale + abs(self._project(time, 0, self._beam_width, 0) - self._project(time, 0, 0, 0))
        add_glow(canvas, centre, centre - start, width, self._colour / self._tint * self._beam_level, reflectance=0.6)
        for (x, y, _), colour, level in self._list_lamps(time) if self._wetness else ():
            centre = self._project(time, x, y, -1.6)
            add_glow(
                canvas, centre, 1.9j * scale, 0.55 * scale, colour / self._tint * level * self._wetness, reflectance=0.5
            )

    def draw_halos(self, canvas: np.ndarray, time: int) -> None:
        scale = float(self._actor.get_transform(time)[geometry.SCALE])
        for position, colour, level in self._list_lamps(time):
            radius = scale * self._radius * (1.6 + 2.5 * self._glare)
            add_glow(canvas, self._project(time, *position), radius, radius, colour * level * (50 + 110 * self._glare))


class NightLighting:
    """Dim, uneven and tinted ambient light, followed by the halos of street lamps and of `vehicles`."""

    def __init__(
        self, rng: Generator, luma: np.ndarray, frame_count: int, vehicles: list[LitVehicle], tint: np.ndarray
    ) -> None:
        shape, gain = luma.shape, min(sample_log_uniform(rng, 22, 95) / (luma.mean() + 1), 0.8)
        pools = NoiseField(rng, shape, sample_log_uniform(rng, 50, 250), stretch=2).sample(0) * rng.uniform(0.1, 0.6)
        self._ambient = (np.exp(pools) * tint[:, None, None] * gain).astype(np.float32)
        self._vehicles, self._static_lights = vehicles, np.zeros((3, *shape), np.float32)
        self._signals = []
        for _ in range(int(sample_log_uniform(rng, 1, 25))):
            centre, radius = (
                complex(rng.random() * shape[1], rng.random() ** 2 * shape[0]),
                sample_log_uniform(rng, 1, 7),
            )
            colour = rng.uniform(0.5, 1, 3) * sample_log_uniform(rng, 150, 900)
            if rng.random() < 0.06:  # A traffic light or an indicator.
                levels = generate_step_signal(rng, frame_count, sample_log_uniform(rng, 6, 80), 1, np.array([0.0, 1]))
                self._signals.append((centre, radius, colour, levels))
            else:
                add_glow(self._static_lights, centre, radius, radius, colour)

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        canvas[:3] *= self._ambient
        canvas[:3] += self._static_lights
        for centre, radius, colour, levels in self._signals:
            add_glow(canvas, centre, radius, radius, colour * levels[time])
        for vehicle in self._vehicles:
            if time in vehicle.times:
                vehicle.draw_halos(canvas, time)
