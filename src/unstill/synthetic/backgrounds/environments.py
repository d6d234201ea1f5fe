"""Generated environments. With `crop` above 1, each shows part of a view that is `crop` times larger."""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from unstill.synthetic.backgrounds import scenery
from unstill.synthetic.backgrounds.background import WATER, Background, BackgroundBuilder
from unstill.synthetic.backgrounds.scenery import FAR, DrawFunction, jitter_colour
from unstill.synthetic.drawing.geometry import Material, ShapeList
from unstill.synthetic.drawing.projection import sample_camera
from unstill.synthetic.drawing.textures import BRICKS, GRAIN, MOTTLE, WAVES, Textures
from unstill.synthetic.random_utils import choose_item, sample_colour, sample_log_uniform


def _create_item_row(
    rng: Generator, draw_item: DrawFunction, y: float, gap: float, scatter: float = 0
) -> list[tuple[DrawFunction, float, float]]:
    xs = (np.arange(-6, 10) + rng.random()) * gap
    return [(draw_item, x + rng.normal(0, scatter), y + abs(rng.normal(0, scatter)) * np.sign(y)) for x in xs.tolist()]


def _draw_road(builder: BackgroundBuilder, rng: Generator, lanes: int) -> float:
    """A road along y = 0, with pavements. Returns half its width."""
    shapes, half = ShapeList(), 1.7 * lanes
    tar = Material(jitter_colour(rng, (116, 115, 118), 0.25), GRAIN, rng.uniform(0.01, 0.05))
    slabs, line = Material(jitter_colour(rng, (176, 170, 162)), GRAIN, 0.04), Material((228, 228, 220), GRAIN, 0.04)
    shapes.add_rectangle(-FAR, FAR, -half - 3, half + 3, slabs)
    for x in range(-24, 40, 2):
        shapes.add_rectangle(x, x + 0.05, -half - 3, half + 3, slabs.with_gain(0.78))
    shapes.add_rectangle(-FAR, FAR, -half - 0.2, half + 0.2, slabs.with_gain(0.6))
    shapes.add_rectangle(-FAR, FAR, -half, half, tar)
    shapes.add_rectangle(-FAR, FAR, -half, half, tar._replace(tile=MOTTLE, opacity=0.6))
    for lane in range(lanes):
        y = 3.4 * lane - half
        builder.add_route("road", y + 1.7, backward=lane >= lanes / 2)
        for track in y + 0.7, y + 2.2:
            shapes.add_rectangle(-FAR, FAR, track, track + 0.5, Material((20, 20, 22), opacity=0.05))
        for x in range(-42, 90, 6) if lane else ():
            shapes.add_rectangle(x, x + 2.5, y - 0.08, y + 0.08, line)
    for side in -1, 1:
        shapes.add_rectangle(-FAR, FAR, side * (half - 0.3), side * (half - 0.18), line)
        builder.add_route("foot", side * (half + 1.3), backward=side > 0)
        builder.add_route("foot", side * (half + 2.1), backward=side < 0)
    crossing = rng.uniform(-10, 10)
    for y in np.arange(0.6 - half, half - 0.8, 1).tolist() if rng.random() < 0.3 else ():
        shapes.add_rectangle(crossing, crossing + 3, y, y + 0.5, line)
    builder.draw(shapes)
    return half


def create_street(rng: Generator, width: int, height: int, textures: Textures, crop: float = 1) -> Background:
    """A road from above, between houses or trees."""
    angle = choose_item(rng, (rng.normal(0, 0.25), rng.uniform(0.5, 1.57)))
    builder = BackgroundBuilder(sample_camera(rng, width, height, (-0.45, 0.25), (4.5, 9), crop), textures, angle)
    scenery.draw_landscape(builder, rng, scenery.sample_grass_material(rng))
    half = _draw_road(builder, rng, choose_item(rng, (2, 3, 4), (4, 1, 1)))
    items: list[tuple[DrawFunction, float, float]] = []
    camera_is_over_road = builder.to_world(0, 0)[1] * math.cos(angle) < half + 2
    for side in (1, -1) if camera_is_over_road else (1,):
        if rng.random() < 0.65:
            items += _create_item_row(
                rng, scenery.draw_building, side * (half + 3 + 2 * rng.integers(2)), scenery.BUILDING_WIDTH
            )
            items += _create_item_row(rng, scenery.draw_tree, side * (half + 2.7), rng.uniform(12, 30))
        else:
            scenery.draw_fence(builder, rng, side * (half + 3.1), 30)
            items += _create_item_row(rng, scenery.draw_tree, side * (half + 4.5), rng.uniform(4, 9), 1.5)
        items += _create_item_row(rng, scenery.draw_lamp_post, side * (half + 0.5), rng.uniform(9, 18))
    scenery.draw_back_to_front(
        builder, rng, items + _create_item_row(rng, scenery.draw_bush, -half - 4, rng.uniform(3, 12), 1)
    )
    return builder.build()


def create_park(rng: Generator, width: int, height: int, textures: Textures, crop: float = 1) -> Background:
    """A lawn with a path, benches and trees."""
    builder = BackgroundBuilder(
        sample_camera(rng, width, height, (0, 0.4), (2.4, 5), crop), textures, rng.normal(0, 0.25)
    )
    scenery.draw_landscape(builder, rng, scenery.sample_grass_material(rng))
    shapes, gravel = ShapeList(), Material(jitter_colour(rng, (190, 176, 152), 0.1), GRAIN, 0.05)
    shapes.add_rectangle(-FAR, FAR, -1.65, 1.65, gravel.with_gain(0.7))
    shapes.add_rectangle(-FAR, FAR, -1.5, 1.5, gravel)
    builder.draw(shapes)
    builder.add_route("foot", -0.7)
    builder.add_route("foot", 0.7, backward=True)
    items = _create_item_row(rng, scenery.draw_tree, 5, rng.uniform(5, 10), 2) + _create_item_row(
        rng, scenery.draw_tree, 18, 6, 4
    )
    items += _create_item_row(rng, scenery.draw_bush, 3.5, rng.uniform(2, 6), 1.2) + _create_item_row(
        rng, scenery.draw_bench, 1.9, 11
    )
    items += _create_item_row(rng, scenery.draw_lamp_post, choose_item(rng, (-1.9, 1.9)), 13)
    if rng.random() < 0.4:
        items += _create_item_row(rng, scenery.draw_building, 32, scenery.BUILDING_WIDTH)
    scenery.draw_back_to_front(builder, rng, items)
    return builder.build()


def create_lakeside(rng: Generator, width: int, height: int, textures: Textures, crop: float = 1) -> Background:
    """Water that mirrors a wooded shore."""
    builder = BackgroundBuilder(sample_camera(rng, width, height, (0.05, 0.35), (2.5, 6), crop), textures)
    scenery.draw_landscape(builder, rng, scenery.sample_grass_material(rng))
    shore = sample_log_uniform(rng, 8, 35)
    items = _create_item_row(rng, scenery.draw_tree, shore + 4, 4.5, 2) + _create_item_row(
        rng, scenery.draw_bush, shore + 1, 3.5, 0.6
    )
    scenery.draw_back_to_front(builder, rng, items)
    line = max(int(builder.view.project_point(*builder.to_world(0, shore))[1]), 0)
    mirror = builder.canvas[:3, :line][:, ::-1][:, : builder.canvas.shape[1] - line].copy()
    shapes, colour = ShapeList(), choose_item(rng, ((88, 124, 156), (72, 100, 96), (140, 158, 176)))
    water = Material(jitter_colour(rng, colour), WAVES, sample_log_uniform(rng, 0.03, 0.2), rng.uniform(-0.1, 0.25))
    shapes.add_rectangle(-9, width + 20, line, height + 9, water)
    builder.draw_image_space(shapes.points, shapes.parts, WATER)
    mirrored = builder.canvas[:3, line : line + mirror.shape[1]]
    mirrored += (0.8 * mirror - mirrored) * np.linspace(rng.uniform(0.4, 0.8), 0, mirror.shape[1])[:, None]
    builder.add_route("water", 0)
    builder.add_route("water", 0.4 * shore, backward=True)
    builder.add_route("foot", shore + 0.3)
    return builder.build()


def _draw_wall(
    builder: BackgroundBuilder, rng: Generator, start: tuple[float, float], end: tuple[float, float], material: Material
) -> None:
    """A wall with doors, windows and images. Seen from the room, it runs from left to right."""
    shapes, length = ShapeList(), math.dist(start, end)
    wall = [(*start, 0), (*end, 0), (*end, 3), (*start, 3)]
    shapes.add_quad([(*start, 0), (*end, 0), (*end, 9), (*start, 9)], material)
    shapes.add_inset(wall, (0, 1, 0, 0.04), material.with_gain(0.45))
    along = rng.uniform(0.2, 1)
    while along < length - 1.5:
        panel_width, bottom, top, inside = choose_item(
            rng,
            [
                (0.95, 0, 0.7, Material(jitter_colour(rng, (140, 104, 70), 0.45), MOTTLE, 0.04, 0.1)),
                (1.4, 0.33, 0.8, Material((235, 245, 255), MOTTLE, 0.1)),
                (0.8, 0.42, 0.64, Material(sample_colour(rng, 1.5).tolist(), builder.textures.choose_tile(rng), 0.35)),
            ],
        )
        for edge, panel_material in (0, material.with_gain(rng.uniform(0.25, 1.2))), (0.06, inside):
            span = (
                (along + edge) / length,
                (along + panel_width - edge) / length,
                bottom and bottom + edge / 3,
                top - edge / 3,
            )
            shapes.add_inset(wall, span, panel_material)
        along += panel_width + rng.uniform(0.3, 2)
    builder.draw(shapes)


def create_room(rng: Generator, width: int, height: int, textures: Textures, crop: float = 1) -> Background:
    """A furnished room, or a corridor."""
    corridor = rng.random() < 0.35
    angle = math.pi / 2 + rng.normal(0, 0.08) if corridor else rng.uniform(0, 0.6)
    builder = BackgroundBuilder(sample_camera(rng, width, height, (0.05, 0.35), (1.8, 2.9), crop), textures, angle)
    tile = choose_item(rng, (GRAIN, MOTTLE, BRICKS, textures.choose_tile(rng)))
    floor, shapes = (
        Material(jitter_colour(rng, (146, 132, 118), 0.3), tile, sample_log_uniform(rng, 0.01, 0.08), 0.1),
        ShapeList(),
    )
    shapes.add_rectangle(-9, width + 20, -9, height + 9, floor)
    builder.draw_image_space(shapes.points, shapes.parts)
    shapes, gap, joint = ShapeList(), rng.uniform(0.4, 1), floor.with_gain(rng.uniform(0.6, 1.1))
    for offset in (gap * np.arange(-14, 15)).tolist():
        shapes.add_rectangle(-14, 14, offset, offset + 0.025, joint)
        shapes.add_rectangle(offset, offset + 0.025, -14, 14, joint)
    builder.draw(shapes)
    side, end = (rng.uniform(1.3, 2.4), rng.uniform(6, 18)) if corridor else (rng.uniform(1.8, 3.5), 4.5)
    walls = Material(jitter_colour(rng, (204, 200, 186), 0.2), MOTTLE, 0.01, rng.uniform(-0.25, 0.15))
    _draw_wall(builder, rng, (end, side), (end, -side if corridor else -9), walls.with_gain(0.85))
    _draw_wall(builder, rng, (-12, side), (end, side), walls)
    if corridor:
        _draw_wall(builder, rng, (end, -side), (-12, -side), walls.with_gain(0.75))
    else:
        items = [
            (scenery.draw_furniture, x, side - 0.45) for x in np.arange(-7, end - 1, 2).tolist() if rng.random() < 0.6
        ]
        items += [(scenery.draw_furniture, rng.uniform(-3, 3), -1.4) for _ in range(rng.integers(2))]
        scenery.draw_back_to_front(builder, rng, items)
    builder.add_route("foot", -0.4)
    builder.add_route("foot", 0.5, backward=True)
    return builder.build(indoors=True)


ENVIRONMENTS: dict[str, Callable[[Generator, int, int, Textures, float], Background]] = {
    "street": create_street,
    "park": create_park,
    "lakeside": create_lakeside,
    "room": create_room,
}
