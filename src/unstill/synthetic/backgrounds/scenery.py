"""Static items of an environment. Each is drawn at a ground point (x, y), in metres."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.random import Generator

from unstill.synthetic.backgrounds.background import FOLIAGE, BackgroundBuilder
from unstill.synthetic.drawing.geometry import Material, Point, ShapeList, create_capsules
from unstill.synthetic.drawing.textures import BRICKS, GRAIN, LEAVES, MOTTLE
from unstill.synthetic.random_utils import choose_item, sample_colour, sample_log_uniform

DrawFunction = Callable[[BackgroundBuilder, Generator, float, float], None]

FAR = 3000
"""The extent of the ground plane, in metres."""

_WALLS = (168, 92, 70), (205, 190, 160), (222, 218, 208), (140, 142, 148), (186, 150, 110), (96, 104, 122)


def jitter_colour(rng: Generator, colour: Point, spread: float = 0.15) -> list[float]:
    return (np.multiply(colour, np.exp(rng.normal(0, spread) + rng.normal(0, spread / 5, 3)))).tolist()


def draw_back_to_front(
    builder: BackgroundBuilder, rng: Generator, items: Iterable[tuple[DrawFunction, float, float]]
) -> None:
    """Draw items, the farthest first."""
    for draw_item, x, y in sorted(items, key=lambda item: -builder.to_world(item[1], item[2])[1]):
        draw_item(builder, rng, x, y)


def draw_landscape(builder: BackgroundBuilder, rng: Generator, ground: Material) -> None:
    """Sky with clouds, a far line of woods, and ground up to it."""
    view, shapes = builder.view, ShapeList()
    right, horizon = view.columns + 20, view.horizon
    if horizon > 0:
        colour = choose_item(rng, ((150, 190, 236), (176, 204, 235), (214, 220, 228)))
        sky = Material(jitter_colour(rng, colour, 0.06), MOTTLE, 0.008, 0.14)
        shapes.add_rectangle(-9, right, -9, horizon + 9, sky)
        for x, y, size in rng.random((12, 3)) * (right, 0.7 * horizon, 0.12 * horizon):
            shapes.add_capsule((x, y, 0), (x + 6 * size, y, 0), 1.5 * size, Material((246, 246, 248), opacity=0.5), 0.4)
        builder.draw_image_space(shapes.points, shapes.parts, softness=1 + min(0.1 * horizon, 15))
        shapes, centres = ShapeList(), rng.random((120, 3)) * (right, -0.025 * view.rows, 0) + (0, horizon, 0)
        haze = np.multiply.outer(rng.uniform(0.85, 1.1, 120), (92, 118, 112))
        shapes.add_discs(centres, view.rows * rng.uniform(0.008, 0.03, 120), haze, Material((0, 0, 0), LEAVES, 0.04))
    shapes.add_rectangle(-9, right, max(horizon, -9), view.rows + 9, ground)
    shapes.add_rectangle(-9, right, max(horizon, -9), view.rows + 9, ground._replace(tile=MOTTLE, opacity=0.45))
    builder.draw_image_space(shapes.points, shapes.parts)


def sample_grass_material(rng: Generator) -> Material:
    colour = choose_item(rng, ((96, 132, 58), (116, 136, 70), (140, 130, 92), (228, 232, 240)), (6, 4, 1.5, 0.5))
    return Material(jitter_colour(rng, colour), GRAIN, rng.uniform(0.05, 0.16) * (0.3 if colour[2] > 200 else 1), -0.06)


def _draw_ground_shadow(builder: BackgroundBuilder, x: float, y: float, radius: float, rng: Generator) -> None:
    shapes = ShapeList()
    for u, v in rng.normal(0, 0.35 * radius, (5, 2)).tolist():
        half = 0.5 * radius
        shapes.add_rectangle(
            x + u - half, x + u + half, y + v - half, y + v + half, Material((12, 18, 26), opacity=0.1)
        )
    builder.draw(shapes, surface_type=0, softness=1 + 0.1 * radius * builder.compute_visible_scale(x, y, radius, 1))


def _draw_crown(builder: BackgroundBuilder, rng: Generator, centre: Point, radius: float, scale: float) -> None:
    """Clumps of leaves, lit from above, with gaps between them."""
    count = int(min(25 + 0.45 * (radius * scale) ** 2, 7000))
    clumps = rng.normal(0, 1, (22, 2))
    clumps *= 0.75 * rng.random((22, 1)) ** 0.4 / np.hypot(*clumps.T)[:, None]
    spread = np.clip(rng.normal(0, 0.14, (count, 2)), -0.3, 0.3)
    offsets = clumps[np.arange(count) * 22 // count] + spread
    light = np.exp(rng.normal(0, 0.16, count) - 2.2 * spread[:, 1] - 0.8 * spread[:, 0] - 0.35 * offsets[:, 1])
    colour = jitter_colour(
        rng, choose_item(rng, ((62, 100, 42), (42, 76, 40), (92, 118, 46), (160, 104, 40)), (5, 3, 3, 0.4))
    )
    column, row, _ = builder.view.project_point(*builder.to_world(centre[0], centre[1]), centre[2])
    points = np.zeros((count, 3), np.float32)
    points[:, :2] = offsets * (radius * scale) + (column, row)
    radii = radius * scale * rng.uniform(0.9, 2, count) / count**0.5
    parts = create_capsules(
        np.arange(count), np.arange(count), radii, np.outer(light, colour), Material(colour, LEAVES, 0.14, 0.2)
    )
    builder.draw_image_space(points, parts, FOLIAGE, row + centre[2] * scale)


def draw_tree(builder: BackgroundBuilder, rng: Generator, x: float, y: float) -> None:
    radius, trunk = rng.uniform(1.7, 3.4), rng.uniform(1.8, 2.8)
    if scale := builder.compute_visible_scale(x, y, 1.1 * radius, trunk + 2 * radius):
        _draw_ground_shadow(builder, x, y, radius, rng)
        shapes, bark = ShapeList(), Material(jitter_colour(rng, (76, 60, 46)), GRAIN, 0.15, 0.4)
        shapes.add_capsule((x, y, 0), (x, y, trunk), 0.065 * radius, bark, 0.75)
        for end in rng.normal((x, y, trunk + 0.8 * radius), 0.3 * radius, (4, 3)).tolist():
            shapes.add_capsule((x, y, trunk), end, 0.04 * radius, bark, 0.3)
        builder.draw(shapes, ground_point=(x, y))
        _draw_crown(builder, rng, (x, y, trunk + 0.8 * radius), radius, scale)


def draw_bush(builder: BackgroundBuilder, rng: Generator, x: float, y: float) -> None:
    radius = sample_log_uniform(rng, 0.5, 1.4)
    if scale := builder.compute_visible_scale(x, y, radius, 2 * radius):
        _draw_ground_shadow(builder, x, y, radius, rng)
        _draw_crown(builder, rng, (x, y, 0.55 * radius), radius, scale)


def draw_lamp_post(builder: BackgroundBuilder, rng: Generator, x: float, y: float) -> None:
    if builder.compute_visible_scale(x, y, 1, 5):
        shapes, metal = ShapeList(), Material(jitter_colour(rng, (70, 76, 80), 0.3), shading=0.4)
        if rng.random() < 0.7:
            shapes.add_capsule((x, y, 0), (x, y, 4.2), 0.07, metal, 0.6)
            shapes.add_capsule((x, y, 4.35), (x, y, 4.35), 0.2, Material((236, 234, 220), shading=0.2))
        else:
            shapes.add_capsule((x, y, 0), (x, y, 2.4), 0.04, metal)
            shapes.add_capsule(
                (x, y, 2.5), (x, y, 2.5), 0.33, Material(choose_item(rng, ((190, 40, 36), (40, 80, 170))))
            )
            shapes.add_capsule((x, y, 2.5), (x, y, 2.5), 0.22, Material((236, 236, 236)))
        builder.draw(shapes, ground_point=(x, y))


def draw_bench(builder: BackgroundBuilder, rng: Generator, x: float, y: float) -> None:
    if builder.compute_visible_scale(x, y, 1.2, 1):
        shapes, wood = ShapeList(), Material(jitter_colour(rng, (136, 92, 56)), GRAIN, 0.08)
        for u in x - 0.8, x + 0.8:
            shapes.add_capsule((u, y + 0.4, 0), (u, y + 0.45, 0.85), 0.035, Material((40, 40, 44)))
            shapes.add_capsule((u, y, 0), (u, y, 0.42), 0.035, Material((40, 40, 44)))
        for low in 0.56, 0.74:
            shapes.add_box((x - 0.95, y + 0.38, low), (x + 0.95, y + 0.42, low + 0.13), wood)
        shapes.add_box((x - 0.95, y - 0.05, 0.4), (x + 0.95, y + 0.38, 0.46), wood)
        builder.draw(shapes, ground_point=(x, y))


def draw_fence(builder: BackgroundBuilder, rng: Generator, y: float, extent: float) -> None:
    shapes, material, gap = ShapeList(), Material(sample_colour(rng, 0.4).tolist()), sample_log_uniform(rng, 0.35, 2)
    for x in np.arange(-extent, extent, gap).tolist():
        if builder.compute_visible_scale(x, y, gap, 1.1):
            shapes.add_capsule((x, y, 0), (x, y, 1.05), 0.025, material)
            for z in 0.5, 1:
                shapes.add_capsule((x, y, z), (x + gap, y, z), 0.025, material)
    builder.draw(shapes)


BUILDING_WIDTH = 11


def draw_building(builder: BackgroundBuilder, rng: Generator, x: float, y: float) -> None:
    """A house or shop whose front is at `y`, and faces the line y = 0."""
    floors, half = int(rng.integers(2, 5)), BUILDING_WIDTH / 2 * rng.uniform(0.85, 1)
    if not (scale := builder.compute_visible_scale(x, y, 2.5 * half, 3.2 * floors)):
        return
    shapes, tile = ShapeList(), BRICKS if scale > 12 and rng.random() < 0.6 else MOTTLE
    walls = Material(jitter_colour(rng, choose_item(rng, _WALLS)), tile, rng.uniform(0.02, 0.07), 0.06)
    (front, back), top = sorted((y, y + 9 * np.sign(y))), 3.2 * floors
    wall = shapes.add_box((x - half, front, 0), (x + half, back, top), walls)[0 if y > 0 else 2]
    shapes.add_box((x - half - 0.2, front - 0.2, top), (x + half + 0.2, back + 0.2, top + 0.4), walls.with_gain(0.6))
    bays, frame = int(rng.integers(3, 6)), Material(jitter_colour(rng, (215, 212, 204)))
    for floor, bay in np.ndindex(floors, bays):
        shop = floor == 0 and bay % 3 != 2
        side, sill = (0.1, 0.05) if shop else (0.27, 0.32)
        glass = Material(jitter_colour(rng, (52, 66, 82), 0.35), MOTTLE, 0.16 if shop else 0.08, 0.35)
        for material, inset in (frame, 0), (glass, 0.035):
            left, right = (bay + side + inset) / bays, (bay + 1 - side - inset) / bays
            shapes.add_inset(
                wall, (left, right, (floor + sill + inset) / floors, (floor + 0.78 - inset) / floors), material
            )
    if rng.random() < 0.6:
        sign = Material(sample_colour(rng, 2).tolist(), builder.textures.choose_tile(rng), 0.15)
        shapes.add_inset(wall, (0.03, 1.95 / bays, 0.82 / floors, 1.02 / floors), sign)
    builder.draw(shapes)


def draw_furniture(builder: BackgroundBuilder, rng: Generator, x: float, y: float) -> None:
    """A table, a cupboard or full shelves."""
    half, half_depth, kind = rng.uniform(0.3, 0.9), rng.uniform(0.2, 0.4), rng.integers(3)
    if not builder.compute_visible_scale(x, y, half + half_depth, 2):
        return
    shapes, top = ShapeList(), rng.uniform(0.9, 2) if kind else 0.75
    material = Material(
        jitter_colour(rng, choose_item(rng, ((130, 90, 55), (200, 198, 190), (50, 50, 55))), 0.25), MOTTLE, 0.04, 0.1
    )
    _draw_ground_shadow(builder, x, y, half, rng)
    if kind == 0:
        for u, v in (-half, half_depth), (half, half_depth), (-half, -half_depth), (half, -half_depth):
            shapes.add_capsule(
                (x + 0.9 * u, y + 0.9 * v, 0), (x + 0.9 * u, y + 0.9 * v, 0.7), 0.03, material.with_gain(0.5)
            )
    faces = shapes.add_box((x - half, y - half_depth, 0 if kind else 0.7), (x + half, y + half_depth, top), material)
    for wall in (faces[0], faces[2]) if kind else ():
        for shelf in range(4):
            bottom, colour = 0.03 + shelf * 0.24, material.with_gain(0.25 if kind == 2 else 0.7)
            shapes.add_inset(wall, (0.05, 0.95, bottom, bottom + 0.21), colour)
            for left in rng.uniform(0.05, 0.85, 7 * (kind == 2)).tolist():
                book = Material(sample_colour(rng, 1.5).tolist())
                shapes.add_inset(wall, (left, left + 0.08, bottom, bottom + rng.uniform(0.1, 0.19)), book)
    for u in rng.uniform(-0.7 * half, 0.7 * half, rng.integers(4)).tolist():
        size, item_material = (
            rng.uniform(0.05, 0.2, 3),
            Material(sample_colour(rng).tolist(), builder.textures.choose_tile(rng), 0.15),
        )
        shapes.add_box(
            (x + u - size[0], y - size[1], top), (x + u + size[0], y + size[1], top + 2 * size[2]), item_material
        )
    builder.draw(shapes, ground_point=(x, y))
