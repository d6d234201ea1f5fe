"""Drawing the actors of one frame, with their shadows and reflections."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from unstill.synthetic.drawing.canvas import create_canvas
from unstill.synthetic.drawing.paint_kernel import Box, merge_layer

SHADOW = -1
"""The label of a shadow. Actors count from 1."""

OPAQUE = np.ones(4, np.float32)


def create_translucent_blend(gain: float) -> np.ndarray:
    """Return the blend of a translucent actor: `gain` times its colour is added to the background."""
    opacity = 0.02
    return np.array([opacity, opacity, opacity, gain / opacity], np.float32)


@dataclass(frozen=True, eq=False)
class ShadowModel:
    """The shadows and reflections that actors cast.

    Parameters
    ----------
    depth : array of 3
        The fraction of red, green and blue that a shadow takes. By default there are no shadows.
    lateral_m, distance_m : float
        Where the shadow of a point one metre up falls, in metres.
    softness : float
        The width of a shadow's edge, as a fraction of the actor's height.
    upright : float
        From 0 for a shadow on the ground, to 1 for one on a wall just behind the actor.
    contact : float
        The fraction of the light that is also lost right under an actor, where it hides the sky.
    reflection : float
        The opacity of an actor's reflection in the floor.
    """

    depth: np.ndarray = field(default_factory=lambda: np.zeros(3, np.float32))
    lateral_m: float = 0.8
    distance_m: float = 0.3
    softness: float = 0.03
    reflection: float = 0
    upright: float = 0
    contact: float = 0

    @cached_property
    def lights(self) -> list[ShadowModel]:
        """One for each shadow that an actor casts."""
        sky = ShadowModel(np.full(3, self.contact, np.float32), lateral_m=0, distance_m=0, softness=0.25)
        return [light for light in (self, sky) if light.depth[1]]


class Drawable(Protocol):
    """An actor, as a scene uses it. Each draw method paints on an empty layer and returns the modified box."""

    times: range
    blend: np.ndarray
    """`OPAQUE`, or from `create_translucent_blend`."""

    def get_base_row(self, time: int) -> float:
        """Return the row of its contact with the ground."""

    def draw(self, layer: np.ndarray, time: int) -> Box: ...

    def draw_shadow(self, layer: np.ndarray, time: int, shadow_model: ShadowModel) -> Box: ...

    def draw_reflection(self, layer: np.ndarray, time: int) -> Box: ...

    def draw_lights(self, canvas: np.ndarray, time: int) -> None:
        """Draw its headlights on the ground, if it has any."""


@dataclass
class Compositor:
    canvas: np.ndarray
    labels: np.ndarray
    depth_rows: np.ndarray
    shadow_model: ShadowModel

    def draw_actors(self, actors: Sequence[tuple[int, Drawable]], time: int) -> None:
        """Draw numbered actors, the farthest first."""
        layer, shadow_model = create_canvas(*self.labels.shape), self.shadow_model
        ordered = sorted((actor.get_base_row(time), actor_id, actor) for actor_id, actor in actors)
        if shadow_model.reflection:
            blend = np.array([shadow_model.reflection] * 3 + [1], np.float32)
            for base_row, _, actor in ordered:
                self._merge_layer(layer, actor.draw_reflection(layer, time), blend, 0, base_row)
        for light in shadow_model.lights:
            # One layer for all, since a shadow is no darker where it meets another.
            left, top, right, bottom = zip(*(actor.draw_shadow(layer, time, light) for _, actor in actors), strict=True)
            blend = np.zeros(4, np.float32)
            blend[:3] = light.depth
            self._merge_layer(layer, (min(left), min(top), max(right), max(bottom)), blend, SHADOW, ordered[-1][0])
        for _, actor in actors:
            actor.draw_lights(self.canvas, time)
        for base_row, actor_id, actor in ordered:
            self._merge_layer(layer, actor.draw(layer, time), actor.blend, actor_id, base_row)

    def _merge_layer(self, layer: np.ndarray, box: Box, blend: np.ndarray, label: int, base_row: float) -> None:
        merge_layer(layer, box, self.canvas, blend, self.labels, label, self.depth_rows, max(base_row, 0.0))
