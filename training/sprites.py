"""Actors made of a deforming image: clip art, or a photograph inside a silhouette, an ellipse or a rectangle."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from training.assets import Assets
from training.photographs import sample_crop
from unstill.kernels.arrays import WIDTH
from unstill.synthetic.actors.compositor import OPAQUE, ShadowModel
from unstill.synthetic.drawing.paint_kernel import Box
from unstill.synthetic.random_utils import choose_item, generate_smooth_noise, sample_log_uniform


def sample_sprite(rng: Generator, assets: Assets, size: float, colour: np.ndarray, is_flat: bool) -> np.ndarray:
    """Return float32 premultiplied RGBA of about `size` squared pixels. If `is_flat`, it is nearly all `colour`."""
    clip_art = choose_item(rng, assets.sprites)[:, :: choose_item(rng, (1, -1))].astype(np.float32)
    shape = choose_item(rng, ("silhouette", "ellipse", "rectangle"), (70, 13, 17))
    aspect = math.sqrt(clip_art.shape[1] / clip_art.shape[0]) * math.exp(rng.normal(0, 0.15))
    width, height = max(round(size * aspect), 3), max(round(size / aspect), 3)
    clip_art = cv2.resize(clip_art, (width, height), interpolation=cv2.INTER_AREA if size < 100 else cv2.INTER_LINEAR)
    if shape == "silhouette" and size > 7:
        alpha = np.clip((clip_art[..., 3] / 255 - 0.45) * max(size / 80, 1.3) + 0.5, 0, 1)
    elif shape == "rectangle":
        alpha = np.ones((height, width))
    else:
        y, x = np.linspace(-1, 1, height + 2)[1:-1, None], np.linspace(-1, 1, width + 2)[1:-1]
        alpha = np.clip((1 - np.hypot(x, y)) * size / 2 + 0.5, 0, 1)
    crop = sample_crop(rng, assets.photographs, height, width)
    if is_flat or rng.random() < 0.5:
        detail = crop if rng.random() < 0.6 else clip_art[..., :3].mean(axis=2, keepdims=True)
        detail = (detail - detail.mean(axis=(0, 1))) / (detail.std() + 5)
        image = colour + detail * (colour.mean() + 20) * sample_log_uniform(rng, 0.01, 0.06 if is_flat else 0.45)
    else:
        weight = rng.random() * (shape == "silhouette")
        image = (weight * clip_art[..., :3] + (1 - weight) * crop) * rng.uniform(0.4, 1.05)
    sprite = np.dstack([image.clip(0, 270) * alpha[..., None], alpha]).astype(np.float32)
    return np.pad(sprite, ((1, 1), (1, 1), (0, 0)))


class SpriteActor:
    """A sprite that moves `speed` pixels a frame, and stops at `anchor` for `pause` frames from `arrival_time`."""

    blend = OPAQUE

    def __init__(
        self,
        rng: Generator,
        sprite: np.ndarray,
        canvas_shape: tuple[int, int],
        frame_count: int,
        anchor: complex,
        *,
        speed: float,
        arrival_time: float,
        pause: float,
    ) -> None:
        self._sprite, (height, width), time = sprite, sprite.shape[:2], np.arange(frame_count)
        is_moving = (time < arrival_time) | (time >= arrival_time + pause)
        heading = rng.uniform(0, 2 * math.pi) if rng.random() < 0.6 else choose_item(rng, (0, math.pi))
        turning = generate_smooth_noise(rng, frame_count, rng.uniform(15, 80)) * choose_item(rng, (0, 0.3, 1.5))
        speeds = speed * is_moving * np.exp(generate_smooth_noise(rng, frame_count, 20) * rng.random() ** 3)
        sway = generate_smooth_noise(rng, frame_count, rng.uniform(6, 40)) * (rng.random() < 0.6)
        travel = np.cumsum(speeds * np.exp(1j * (heading + turning)))
        travel -= travel[min(max(int(arrival_time), 0), frame_count - 1)]
        self._centres = anchor + travel + sway * height * sample_log_uniform(rng, 0.002, 0.03)
        self._scales = np.exp(np.clip(travel.imag / canvas_shape[0] * rng.uniform(0, 1.2), -0.7, 0.7))
        self._angles = turning * (rng.random() < 0.35) + 0.03 * sway * rng.random()
        self._phases = np.cumsum(speeds) * (rng.uniform(3, 9) / height) + 0.5 * sway
        self._bend = rng.uniform(0.02, 0.14) * width * (rng.random() < 0.6)
        self._blurs = np.minimum(abs(np.gradient(self._centres.real)) * rng.uniform(0, 0.6), 12).astype(int)
        extent = 1.5 * max(height, width) * self._scales
        offsets = self._centres - complex(canvas_shape[1], canvas_shape[0]) / 2
        is_visible = (abs(offsets.real) < canvas_shape[1] / 2 + extent) & (
            abs(offsets.imag) < canvas_shape[0] / 2 + extent
        )
        visible = np.flatnonzero(is_visible)
        self.times = range(visible[0], visible[-1] + 1) if len(visible) else range(0)

    def get_base_row(self, time: int) -> float:
        return float(self._centres[time].imag + self._scales[time] * len(self._sprite) / 2)

    def draw(self, layer: np.ndarray, time: int) -> Box:
        return self._paint(layer, time, (0, 1), (self._blurs[time] // 2 * 2 + 1, 1))

    def draw_shadow(self, layer: np.ndarray, time: int, shadow_model: ShadowModel) -> Box:
        upright = shadow_model.upright
        flat = 0.5 * shadow_model.distance_m + math.copysign(0.12, shadow_model.distance_m)
        side = int(shadow_model.softness * len(self._sprite)) // 2 * 2 + 1
        return self._paint(layer, time, (-shadow_model.lateral_m, flat + upright * (1 - flat)), (side, side))

    def draw_reflection(self, layer: np.ndarray, time: int) -> Box:
        return self._paint(layer, time, (0, -1), (3, 5))

    def draw_lights(self, canvas: np.ndarray, time: int) -> None:
        """A sprite has no lights."""

    def _paint(self, layer: np.ndarray, time: int, down: tuple[float, float], blur: tuple[int, int]) -> Box:
        """Paint the sprite with its vertical axis mapped to `down`, about its base, and a box blur of `blur`."""
        (height, width), scale, angle = self._sprite.shape[:2], self._scales[time], self._angles[time]
        cos, sin = scale * math.cos(angle), scale * math.sin(angle)
        projection = np.array([[1, down[0]], [0, math.copysign(max(abs(down[1]), 0.1), down[1])]])
        matrix, base = projection @ [[cos, -sin], [sin, cos]], np.array([0, scale * height / 2])
        centre = np.array([self._centres[time].real, self._centres[time].imag]) + base - projection @ base
        extent = abs(matrix) @ (width / 2 + self._bend, height / 2) + blur
        (left, top), (right, bottom) = np.clip([centre - extent, centre + extent], 0, layer.shape[:0:-1]).astype(int)
        if left == right or top == bottom:
            return layer.shape[2], layer.shape[1], 0, 0
        (a, b), (c, d) = np.linalg.inv(matrix).tolist()
        x = np.arange(left, right, dtype=np.float32) - float(centre[0])
        y = np.arange(top, bottom, dtype=np.float32)[:, None] - float(centre[1])
        u, v = a * x + b * y, c * x + d * y + height / 2
        if self._bend:  # The lower part swings like legs.
            u += v * v * np.sin(u * (4 / width) + float(self._phases[time])) * (self._bend / height**2)
        patch = cv2.remap(self._sprite, u + width / 2, v, cv2.INTER_LINEAR)
        patch = (cv2.blur(patch, tuple(map(int, blur))) if max(blur) > 1 else patch).transpose(2, 0, 1)
        region = layer[:, top:bottom, left:right]
        np.divide(patch[:3], patch[3] + 1e-6, out=region[:3])
        np.maximum(region[3], patch[3], out=region[3])
        return int(left) & -WIDTH, int(top), int(right), int(bottom)
