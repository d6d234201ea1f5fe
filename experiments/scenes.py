"""Scenes and measures that several experiments use."""

from collections.abc import Iterable, Mapping

import numpy as np

import unstill
from unstill.evaluation.masks.metrics import ConfusionCounts, TruthMask
from unstill.models.registry import create_from_spec
from unstill.synthetic import actor_factory
from unstill.synthetic.actors.vehicles import create_vehicle
from unstill.synthetic.conditions import Conditions, create_empty_scene
from unstill.synthetic.scene import RenderedFrame, Scene

FPS, SEEDS = 25, range(5)


def create_scene(
    environment: str, seed: int, frames: int, size: tuple[int, int] = (160, 120), **conditions: float
) -> Scene:
    return create_empty_scene(seed, environment, size, frames, FPS, Conditions(noise=2, **conditions))


def create_busy_street(seed: int, frames: int, **conditions: float) -> Scene:
    """Traffic from the first frame on."""
    scene = create_scene("street", seed, frames, **conditions)
    scene.actors = actor_factory.create_traffic(np.random.default_rng(seed), scene, FPS)
    return scene


def render_parked_car(seed: int, frames: int, shown: range) -> tuple[list[RenderedFrame], np.ndarray]:
    """A street with a car that stands in it for these frames only, and the car's pixels."""
    scene, rng = create_scene("street", seed, frames), np.random.default_rng(seed)
    car = create_vehicle(rng, actor_factory.create_material_factory(rng))
    scene.actors = [
        actor_factory.create_route_actor(rng, scene, car, scene.background.routes[0], FPS, arrival_time=0, pause=frames)
    ]
    return [scene.render(time, empty=time not in shown) for time in range(frames)], scene.render(0).truth == 255


def compute_foreground(model: str | unstill.Model, rendered_frames: Iterable[RenderedFrame]) -> np.ndarray:
    """Where the model finds foreground, (frames, height, width)."""
    return create_from_spec(model).apply_batch(np.array([rendered.picture for rendered in rendered_frames])) == 255


def compute_counts(masks: np.ndarray, rendered_frames: Iterable[RenderedFrame]) -> list[ConfusionCounts]:
    """For each frame. Shadows are negatives."""
    return [
        TruthMask(rendered.truth == 255, rendered.truth < 255).count_confusion(mask)
        for mask, rendered in zip(masks, rendered_frames, strict=True)
    ]


def count_frames_until_clear(fraction: np.ndarray) -> int:
    """How many frames pass until a fraction of wrong pixels stays under a tenth of its peak."""
    return int(np.flatnonzero(fraction >= fraction.max() / 10)[-1]) + 1


def average_over_seeds(runs: Iterable[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    runs = list(runs)
    return {name: np.mean([run[name] for run in runs], axis=0) for name in runs[0]}
