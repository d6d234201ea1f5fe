"""Abstract backgrounds: overlapping shapes of every size."""

import numpy as np
from numpy.random import Generator

from unstill.synthetic.backgrounds.background import FOLIAGE, SOLID, WATER, Background, BackgroundBuilder
from unstill.synthetic.drawing import effects_kernel, geometry
from unstill.synthetic.drawing.geometry import Material, ShapeList
from unstill.synthetic.drawing.projection import sample_camera
from unstill.synthetic.drawing.textures import LEAVES, WAVES, Textures
from unstill.synthetic.random_utils import choose_item, sample_colour, sample_log_uniform

_SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def _sample_shapes(
    builder: BackgroundBuilder, rng: Generator, centres: np.ndarray, sizes: np.ndarray, material: Material
) -> tuple[np.ndarray, np.ndarray]:
    """The points and parts of rectangles, bars and ovals, in colours scattered about that of `material`."""
    count = len(sizes)
    halves = sizes[:, None] * np.exp(rng.normal(0, rng.uniform(0.2, 1.1), (count, 2))) / 2
    angles = rng.uniform(0, np.pi, count) * (rng.random(count) < rng.random() ** 2 * 1.5)
    corners = _SQUARE * halves[:, None] * rng.normal(1, 0.1 * rng.random(), (count, 4, 2))
    rotated = (corners[..., 0] + 1j * corners[..., 1]) * np.exp(1j * angles)[:, None]
    points = np.zeros((count, 4, 3), np.float32)
    points[..., 0], points[..., 1] = rotated.real + centres[:, :1], rotated.imag + centres[:, 1:]
    colours = np.add(material.colour, rng.normal(0, sample_log_uniform(rng, 15, 80), (count, 1)))
    colours += rng.normal(0, sample_log_uniform(rng, 2, 35), (count, 3)) * rng.exponential(1, (count, 1))
    parts = geometry.create_capsules(np.zeros(count), 0, 0, np.clip(colours, 2, 290))
    parts[:, : geometry.RADIUS] = np.arange(4 * count).reshape(count, 4)
    parts[:, geometry.RADIUS] = halves.min(axis=1) * (rng.random(count) < rng.random())
    parts[:, geometry.TILE] = rng.integers(len(builder.textures.tiles), size=count)
    parts[:, geometry.TEXTURE] = material.texture * rng.random(count) ** 2
    parts[:, geometry.SHADING] = rng.normal(0, 0.12, count)
    return points.reshape(-1, 3), parts


def _draw_shape_cluster(builder: BackgroundBuilder, rng: Generator, size: np.ndarray, limit: float) -> None:
    """Draw overlapping shapes, the largest of them `limit` times the size of the view."""
    count = int(sample_log_uniform(rng, 1, 150))
    largest = size.max() * min(limit, sample_log_uniform(rng, 0.7, 2.5) / count**0.4)
    sizes = np.sort(largest * sample_log_uniform(rng, 0.03, 0.5) ** rng.random(count))[::-1]
    centres = (rng.random(2) + rng.uniform(-1, 1, (count, 2)) * rng.uniform(0.2, 1, 2)) * size
    material = Material(sample_colour(rng, 0.5), texture=sample_log_uniform(rng, 0.03, 0.7))
    builder.draw_image_space(
        *_sample_shapes(builder, rng, centres, sizes, material), softness=choose_item(rng, (1, 1, 1, 1.6, 4))
    )


def _draw_bush(builder: BackgroundBuilder, rng: Generator, size: np.ndarray) -> None:
    count, spread = int(sample_log_uniform(rng, 40, 400)), size.min() * sample_log_uniform(rng, 0.08, 0.45)
    clumps = rng.random(2) * size + rng.normal(0, spread, (8, 2))
    points = np.zeros((count, 3), np.float32)
    points[:, :2] = clumps[rng.integers(8, size=count)] + rng.normal(0, 0.4 * spread, (count, 2))
    colour = sample_colour(rng) if rng.random() < 0.4 else np.array([55, 80, 35]) * sample_log_uniform(rng, 0.4, 1.8)
    colours = colour * np.exp(rng.normal(0, rng.uniform(0.15, 0.6), (count, 1)))
    radii = spread * rng.uniform(0.5, 1.5, count) * sample_log_uniform(rng, 0.7, 2.5) / count**0.5
    parts = geometry.create_capsules(
        np.arange(count), np.arange(count), radii, colours, Material(colour, LEAVES, 0.4 * rng.random())
    )
    builder.draw_image_space(points, parts, FOLIAGE, size[1] * 2 * (rng.random() < 0.25))


def create_clutter_background(
    rng: Generator, width: int, height: int, textures: Textures, crop: float = 1
) -> Background:
    """From one flat or textured surface to hundreds of shapes; sometimes with water, bushes and poles."""
    builder = BackgroundBuilder(sample_camera(rng, width, height, (-2.5, -0.15), (2, 30), crop), textures)
    size, ground = np.array([width, height]), ShapeList()
    material = Material(
        sample_colour(rng), textures.choose_tile(rng), sample_log_uniform(rng, 0.02, 0.55), rng.normal(0, 0.15)
    )
    ground.add_rectangle(-1, width + 16, -1, height + 8, material)
    builder.draw_image_space(ground.points, ground.parts)
    for _ in range(rng.integers(4)):
        _draw_shape_cluster(builder, rng, size, 0.8)
    if rng.random() < 0.12:
        pond, (left, right) = ShapeList(), rng.uniform(-0.3, 0.8) * height + rng.normal(0, 0.1 * height, 2)
        material = Material(sample_colour(rng, 0.5), WAVES, sample_log_uniform(rng, 0.02, 0.3), rng.normal(0, 0.3))
        pond.add_quad(
            [(-1, left, 0), (width + 16, right, 0), (width + 16, 2 * height, 0), (-1, 2 * height, 0)], material
        )
        builder.draw_image_space(pond.points, pond.parts, WATER)
    for _ in range(choose_item(rng, (0, 1, 2, 4), (6, 2, 1, 1))):
        _draw_bush(builder, rng, size)
    for _ in range(choose_item(rng, (0, 1, 2, 5), (7, 2, 1, 0.5))):
        pole, (column, row) = ShapeList(), rng.uniform((0, 0.4), (1, 1.3)) * size
        top = (
            column + rng.normal(0, 0.3 * width) * (rng.random() < 0.3),
            row - height * rng.uniform(0.2, 1.3),
            0,
        )
        material = Material(sample_colour(rng), textures.choose_tile(rng), 0.3 * rng.random() ** 2, 0.3)
        pole.add_capsule((column, row, 0), top, width * sample_log_uniform(rng, 0.004, 0.06), material)
        builder.draw_image_space(pole.points, pole.parts, SOLID, row)
    return builder.build(indoors=rng.random() < 0.4)


def add_clutter(rng: Generator, background: Background, textures: Textures) -> None:
    """Add small shapes to `background`, since real scenes have more detail than generated ones."""
    builder = BackgroundBuilder(background.view, textures)
    effects_kernel.unpack_canvas(background.packed, builder.canvas)
    for _ in range(rng.integers(1, 4)):
        _draw_shape_cluster(
            builder, rng, np.array([background.view.columns, background.view.rows]), sample_log_uniform(rng, 0.05, 0.3)
        )
    effects_kernel.pack_canvas(builder.canvas, background.packed)
