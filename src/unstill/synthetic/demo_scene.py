"""The scene of the demo and of the README: a street in wind and passing cloud, with three periods of traffic."""

import itertools

import numpy as np

from unstill.synthetic.actor_factory import create_route_actor
from unstill.synthetic.actors.animals import create_animal
from unstill.synthetic.actors.body import MaterialFactory
from unstill.synthetic.actors.person import create_person
from unstill.synthetic.actors.vehicles import create_vehicle
from unstill.synthetic.conditions import Conditions, create_empty_scene
from unstill.synthetic.drawing.geometry import Material
from unstill.synthetic.drawing.textures import GRAIN
from unstill.synthetic.scene import Scene

FPS, SECONDS = 10, 40  # the rate that `scan` analyses; more frames would only slow the first run

_RED, _BLUE, _YELLOW, _NAVY, _TAN = (200, 42, 38), (40, 96, 190), (236, 186, 44), (40, 52, 88), (156, 104, 56)


def _cycle_materials(*colours: tuple[int, int, int]) -> MaterialFactory:
    colour_cycle = itertools.cycle(colours)
    return lambda: Material(next(colour_cycle), GRAIN, 0.04, 0.22)


def create_demo_scene(light: float = 0.4, fps: int = FPS) -> Scene:
    conditions = Conditions(sway=1.5, light=light, shadows=0.35, noise=2)
    scene = create_empty_scene(6, "street", (640, 360), fps * SECONDS, fps, conditions)
    near_lane, far_lane, near_pavement, _, far_pavement, _ = scene.background.routes
    # The seeds choose the shapes: two saloons, a hatchback, a van and a dog.
    create_rng = np.random.default_rng
    schedule = [
        (create_vehicle(create_rng(3), _cycle_materials(_BLUE)), near_lane, 5.0, 12.0),
        (create_person(create_rng(4), _cycle_materials(_RED, _NAVY)), near_pavement, 19.0, 1.9),
        (create_animal(create_rng(29), _cycle_materials(_TAN)), near_pavement, 18.0, 1.9),
        (create_person(create_rng(7), _cycle_materials(_BLUE, _NAVY), "jogging"), far_pavement, 19.5, 3.4),
        (create_vehicle(create_rng(1), _cycle_materials(_YELLOW)), far_lane, 17.5, 8.0),
        (create_vehicle(create_rng(2), _cycle_materials(_RED)), near_lane, 21.0, 8.0),
        (create_vehicle(create_rng(5), _cycle_materials((228, 230, 232))), far_lane, 35.0, 12.0),
    ]
    scene.actors = [
        create_route_actor(create_rng(0), scene, body, route, fps, arrival_time, speed=speed)
        for body, route, arrival_time, speed in schedule
    ]
    return scene
