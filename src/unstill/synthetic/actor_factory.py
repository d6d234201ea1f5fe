"""Create the actors of test scenes: traffic along a background's routes, or one person in one motion."""

import numpy as np
from numpy.random import Generator

from unstill.synthetic.actors.actor import Actor, GroundPath
from unstill.synthetic.actors.animals import create_animal
from unstill.synthetic.actors.body import Body, MaterialFactory
from unstill.synthetic.actors.person import create_person
from unstill.synthetic.actors.vehicles import create_boat, create_vehicle
from unstill.synthetic.backgrounds.background import Route
from unstill.synthetic.drawing.geometry import Material, ShapeList
from unstill.synthetic.drawing.textures import GRAIN, get_default_textures
from unstill.synthetic.random_utils import choose_item
from unstill.synthetic.scene import Scene

_BRIGHT_COLOURS = (
    (196, 44, 40),
    (40, 92, 180),
    (232, 184, 48),
    (232, 232, 228),
    (36, 132, 124),
    (222, 112, 40),
    (120, 60, 140),
)
_MUTED_COLOURS = (44, 58, 96), (34, 34, 38), (70, 96, 140), (110, 86, 60), (84, 86, 92)
_ARRIVAL_INTERVALS = {"foot": (4, 12), "road": (2, 5), "water": (8, 16)}


def create_material_factory(rng: Generator) -> MaterialFactory:
    """Return a factory whose first material is bright and whose later ones are muted."""
    unused_palettes = [_BRIGHT_COLOURS]
    return lambda: Material(
        choose_item(rng, unused_palettes.pop() if unused_palettes else _MUTED_COLOURS), GRAIN, 0.04, 0.22
    )


def create_route_actor(
    rng: Generator,
    scene: Scene,
    body: Body,
    route: Route,
    fps: float,
    arrival_time: float,
    pause: float = 0,
    size: float = 1,
    speed: float | None = None,
) -> Actor:
    """Create an actor that reaches the middle of `route` at `arrival_time` and stops for `pause` seconds."""
    path = GroundPath(
        lateral_m=route.lateral_m,
        distance_m=route.distance_m,
        heading=route.heading,
        speed=(speed or body.speed) * size / fps,
        arrival_time=arrival_time * fps,
        pause=pause * fps,
        idle_motion=0.03,
    )
    return Actor(rng, body, path, scene.background.view, scene.frames, get_default_textures(), size=size, exposure=0.2)


def create_traffic(rng: Generator, scene: Scene, fps: float) -> list[Actor]:
    """Create people, dogs, cars and boats at realistic sizes and speeds."""
    actors = []
    for route in scene.background.routes:
        arrival_time = rng.uniform(0.5, _ARRIVAL_INTERVALS[route.traffic][1] / 2)
        while arrival_time < scene.frames / fps + 15:
            if route.traffic != "foot":
                body = (create_vehicle if route.traffic == "road" else create_boat)(rng, create_material_factory(rng))
            elif not scene.background.indoors and rng.random() < 0.12:
                body = create_animal(rng, lambda: Material((150, 108, 64), GRAIN, 0.06, 0.25))
            else:
                body = create_person(rng, create_material_factory(rng), "jogging" if rng.random() < 0.15 else "walking")
            actors.append(create_route_actor(rng, scene, body, route, fps, arrival_time))
            arrival_time += rng.uniform(*_ARRIVAL_INTERVALS[route.traffic])
    return [actor for actor in actors if actor.times]


def create_single_actor(rng: Generator, scene: Scene, fps: float, motion: str) -> Actor:
    """Create a person, 58% of the frame height, who moves left to right. Sitting motions add a stool."""
    view, seconds, body = (
        scene.background.view,
        scene.frames / fps,
        create_person(rng, create_material_factory(rng), motion),
    )
    margin = (view.rows - scene.height) / 2
    column = view.columns / 2 + scene.width * {"sitting-down": 0.2, "standing-up": -0.25}.get(motion, 0)
    lateral_m, distance_m = view.unproject_pixel(column, margin + 0.93 * scene.height)
    route, size = Route("foot", lateral_m, distance_m, 0), 0.58 * scene.height / (body.height * view.focal / distance_m)
    arrival_time, pause = {
        "walking": (0.55, 0),
        "jogging": (0.55, 0),
        "sitting-down": (0.55, 0.55),
        "standing-up": (0, 0.5),
    }.get(motion, (0.4, 0.35))
    if motion in ("sitting-down", "standing-up") and scene.background.is_still:
        scene.bake_actors([create_route_actor(rng, scene, _create_stool(), route, fps, 0, size=size)], 0)
    return create_route_actor(rng, scene, body, route, fps, arrival_time * seconds, pause * seconds, size)


def _create_stool() -> Body:
    shapes, wood = ShapeList(), Material((132, 90, 54), GRAIN, 0.08)
    for x, y in np.array([(-1, 1), (1, 1), (-1, -1), (1, -1)]) * 0.17:
        shapes.add_capsule((x, y, 0), (x, y, 0.38), 0.025, wood.with_gain(0.6))
    shapes.add_box((-0.22, -0.22, 0.36), (0.22, 0.22, 0.42), wood)
    return Body.create_rigid(shapes, height=0.42, length=0.44, speed=1)
