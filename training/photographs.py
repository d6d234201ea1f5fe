"""Backgrounds and textures cut from photographs."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from unstill.synthetic.backgrounds.background import Background, BackgroundBuilder
from unstill.synthetic.drawing import effects_kernel
from unstill.synthetic.drawing.canvas import create_canvas
from unstill.synthetic.drawing.projection import sample_camera
from unstill.synthetic.drawing.textures import Textures
from unstill.synthetic.random_utils import choose_item, sample_colour, sample_log_uniform


def sample_crop(rng: Generator, photographs: list[np.ndarray], height: int, width: int) -> np.ndarray:
    """Return a float32 (H, W, 3) crop with random scale, orientation, saturation and hue."""
    photograph = choose_item(rng, photographs, [math.sqrt(photograph.size) for photograph in photographs])
    photograph = np.rot90(photograph, choose_item(rng, range(4), (12, 1, 1, 1)))[:, :: choose_item(rng, (1, -1))]
    scale = min(photograph.shape[0] / height, photograph.shape[1] / width)
    rows, columns = (max(int(side * scale * zoom), 1) for zoom in [rng.uniform(0.25, 1)] for side in (height, width))
    top, left = rng.integers(photograph.shape[0] - rows + 1), rng.integers(photograph.shape[1] - columns + 1)
    step = max(rows // (3 * height), 1)
    region = np.ascontiguousarray(photograph[top : top + rows : step, left : left + columns : step])
    crop = cv2.resize(region, (width, height), interpolation=cv2.INTER_AREA if rows > height else cv2.INTER_CUBIC)
    crop = crop.astype(np.float32)[..., rng.permutation(3) if rng.random() < 0.4 else slice(None)]
    grey = crop.mean(axis=2, keepdims=True)
    return grey + (crop - grey) * np.float32(rng.uniform(0.15, 1))


def sample_surface(rng: Generator, photographs: list[np.ndarray], height: int, width: int) -> np.ndarray:
    """Return a nearly uniform surface, such as a road, a floor or snow."""
    crop = sample_crop(rng, photographs, height * choose_item(rng, (1, 2)), width)
    crop = cv2.resize(crop, (width, height), interpolation=cv2.INTER_AREA)
    if rng.random() < 0.6:
        crop -= 0.85 * cv2.blur(crop, (15, 15))
    crop -= crop.mean(axis=(0, 1))
    colour = sample_colour(rng, 0.4).astype(np.float32)
    return colour + crop * np.float32(sample_log_uniform(rng, 0.01, 0.16) * (colour.mean() + 30) / (crop.std() + 1))


def sample_half_plane(rng: Generator, height: int, width: int, softness: float) -> np.ndarray:
    """Return 1 below a random, roughly horizontal line and 0 above it, with a ramp of `softness` pixels."""
    rows, columns = np.ogrid[:height, :width]
    distance = rows - height * rng.uniform(0.1, 0.7) + (columns - width / 2) * rng.normal(0, 0.4) * rng.random()
    return np.clip(distance / softness, 0, 1).astype(np.float32)


def create_photographic_background(
    rng: Generator, width: int, height: int, photographs: list[np.ndarray], textures: Textures, *, is_plain: bool
) -> Background:
    """Return a photograph, often with a uniform surface as the ground, or only that surface if `is_plain`."""
    builder = BackgroundBuilder(sample_camera(rng, width, height, (-2.5, 0.1), (2, 30)), textures)
    shape = builder.canvas.shape[1:]
    image = (sample_surface if is_plain else sample_crop)(rng, photographs, *shape)
    for _ in range(choose_item(rng, (0, 1, 2), (4, 4, 2))):
        weight = sample_half_plane(rng, *shape, softness=sample_log_uniform(rng, 1, 8))[..., None]
        image += weight * (sample_surface(rng, photographs, *shape) - image)
    builder.canvas[:3] = image.transpose(2, 0, 1)
    return builder.build(indoors=rng.random() < 0.35)


def add_photographic_detail(rng: Generator, background: Background, photographs: list[np.ndarray]) -> None:
    """Modulate a drawn background with a photograph, as dirt and uneven light would."""
    canvas = create_canvas(*background.packed.shape)
    effects_kernel.unpack_canvas(background.packed, canvas)
    crop = sample_crop(rng, photographs, *background.packed.shape)
    detail = (crop - crop.mean(axis=(0, 1))) * (sample_log_uniform(rng, 0.04, 0.3) / (crop.std() + 1))
    canvas[:3] *= np.exp(detail).transpose(2, 0, 1)
    effects_kernel.pack_canvas(canvas, background.packed)
