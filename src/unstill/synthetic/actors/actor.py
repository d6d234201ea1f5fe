"""A body on a path."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from unstill.synthetic.actors.body import Body, MotionState
from unstill.synthetic.actors.compositor import OPAQUE, ShadowModel
from unstill.synthetic.drawing import geometry
from unstill.synthetic.drawing.paint_kernel import Box, paint_shapes
from unstill.synthetic.drawing.projection import PinholeCamera
from unstill.synthetic.drawing.textures import Textures
from unstill.synthetic.random_utils import generate_smooth_noise

_MAX_APPROACH_FRAMES = 4000
_MAX_DISTANCE_RATIO = 6
"""An actor's scale reaches 0 at this multiple of its anchor's distance."""


@dataclass(frozen=True, kw_only=True)
class GroundPath:
    """A line over the ground through an anchor, where the actor may pause and turn.

    Parameters
    ----------
    lateral_m, distance_m : float
        The anchor, in metres from the camera.
    heading, turn : float
        In radians. A heading of 0 is to the right, and pi/2 is away from the camera.
    speed : float
        In metres a frame.
    arrival_time, pause : float
        The frame at which it reaches the anchor, and the frames it stays.
    idle_motion : float
        The amplitude of joint motion during the pause, in radians: typically 0.02 to 0.2.
    lateral_deviation : float
        The amplitude of its deviation from the line, as a fraction of its height.
    """

    lateral_m: float
    distance_m: float
    heading: float
    speed: float
    arrival_time: float
    pause: float = 0
    turn: float = 0
    idle_motion: float = 0
    lateral_deviation: float = 0


class Actor:
    """A body scaled by `size`, with its pose and transform for every frame in which it or its shadow may be visible.

    `exposure` is the fraction of a frame's motion that blurs it, and `beam` the opacity of its headlights' glare.
    """

    blend = OPAQUE

    def __init__(
        self,
        rng: Generator,
        body: Body,
        path: GroundPath,
        view: PinholeCamera,
        frames: int,
        textures: Textures,
        *,
        size: float = 1,
        exposure: float = 0.3,
        beam: float = 0,
    ) -> None:
        self.body, self._tiles = body, textures.tiles
        first = int(max(path.arrival_time - _MAX_APPROACH_FRAMES, 0))
        time = np.arange(first, min(path.arrival_time + path.pause + _MAX_APPROACH_FRAMES, frames))
        before, after = np.maximum(path.arrival_time - time, 0), np.maximum(time - path.arrival_time - path.pause, 0)
        braking = 6.0 if path.pause else 1e-6
        moving = (before + after + 1e-6) / (before + after + braking)
        distance = path.speed * (after - before) * moving
        heading = path.heading + path.turn * np.minimum(after / 8, 1)
        deviation = path.lateral_deviation * body.height * size * np.sin(distance / (1.3 * body.height * size))
        ground = (distance + 1j * deviation) * np.exp(1j * heading) + complex(path.lateral_m, path.distance_m)
        distance_m = np.maximum(ground.imag, 0.05 * path.distance_m)
        column, row, scale = view.project_point(ground.real, distance_m)
        scale = scale * size * np.clip(_MAX_DISTANCE_RATIO - distance_m / path.distance_m, 0, 1)
        extent = scale * (body.length + 2 * body.height)
        is_visible = (abs(column - view.columns / 2) < view.columns / 2 + extent) & (row > -extent) & (scale > 0)
        is_visible &= (row - scale * (1.3 * body.height + body.length) < view.rows) & (ground.imag >= distance_m)
        visible_indices = np.flatnonzero(is_visible)
        self.times = (
            range(first + visible_indices[0], first + visible_indices[-1] + 1) if len(visible_indices) else range(0)
        )
        if not self.times:
            return
        span = slice(visible_indices[0], visible_indices[-1] + 1)
        self._compute_transforms(view, column[span], row[span], scale[span], heading[span], exposure)
        pause_progress = (
            np.clip((time[span] - path.arrival_time) / max(path.pause, 1), 0, 1)
            if path.pause
            else np.ones(len(self.times))
        )
        idle_motion = path.idle_motion * generate_smooth_noise(rng, len(self.times), rng.uniform(8, 40))
        self._points = body.pose(
            MotionState(distance[span] / size + rng.random(), moving[span], pause_progress, idle_motion)
        )
        self._parts = self._sort_parts_by_depth(path) if body.is_articulated else body.parts
        self._beam = _create_headlights(body, beam) if beam else None
        self._shadows: dict[ShadowModel, np.ndarray] = {}

    def _compute_transforms(
        self,
        view: PinholeCamera,
        column: np.ndarray,
        row: np.ndarray,
        scale: np.ndarray,
        heading: np.ndarray,
        exposure: float,
    ) -> None:
        """Compute each frame's affine transform. Perspective is treated as constant over the body."""
        slant, tilt = (view.centre - column) / view.focal, np.maximum((view.horizon - row) / view.focal, -1.5)
        self._ground = np.array([scale, scale * slant, scale * tilt])
        cos, sin = scale * np.cos(heading), scale * np.sin(heading)
        transforms = np.zeros((geometry.TRANSFORM_SIZE, len(row)), np.float32)
        transforms[0], transforms[1], transforms[3] = cos + slant * sin, slant * cos - sin, column
        transforms[4], transforms[5], transforms[6], transforms[7] = tilt * sin, tilt * cos, -scale, row
        transforms[geometry.SCALE], transforms[geometry.SOFTNESS] = scale, 1
        transforms[geometry.BLUR_X :, 1:] = np.clip(np.diff(transforms[3:8:4]) * exposure, -12, 12)
        self._transforms = transforms.T.copy()

    def _sort_parts_by_depth(self, path: GroundPath) -> np.ndarray:
        parts, angle = self.body.parts, path.heading + math.atan2(path.lateral_m, path.distance_m)
        depth = self._points.mean(axis=0) @ (math.sin(angle), math.cos(angle), -0.1)
        return parts[np.argsort(-depth[parts[:, :2].astype(int)].sum(axis=1), kind="stable")]

    def _paint_pose(self, layer: np.ndarray, time: int, transform: np.ndarray) -> Box:
        points = self._points[(time - self.times.start) % len(self._points)]
        return paint_shapes(layer, points, self._parts, transform, self._tiles)

    def get_transform(self, time: int) -> np.ndarray:
        """Return the transform from the body's coordinates to the canvas. See `geometry.TRANSFORM_SIZE`."""
        return self._transforms[time - self.times.start]

    def get_base_row(self, time: int) -> float:
        return float(self.get_transform(time)[7])

    def draw(self, layer: np.ndarray, time: int) -> Box:
        return self._paint_pose(layer, time, self.get_transform(time))

    def draw_shadow(self, layer: np.ndarray, time: int, shadow_model: ShadowModel) -> Box:
        if shadow_model not in self._shadows:
            (scale, slant, tilt), transforms = self._ground, self._transforms.copy()
            transforms[:, 2], transforms[:, 6] = (
                shadow_model.lateral_m * scale + shadow_model.distance_m * slant,
                shadow_model.distance_m * tilt,
            )
            transforms[:, 3] += 0.3 * shadow_model.upright * transforms[:, 2]
            transforms[:, 2:7:4] += shadow_model.upright * (self._transforms[:, 2:7:4] - transforms[:, 2:7:4])
            transforms[:, geometry.SCALE] *= np.clip(0.45 + shadow_model.upright - tilt / scale, 0.45, 1)
            transforms[:, geometry.SOFTNESS] += shadow_model.softness * self.body.height * scale
            self._shadows[shadow_model] = transforms
        return self._paint_pose(layer, time, self._shadows[shadow_model][time - self.times.start])

    def draw_reflection(self, layer: np.ndarray, time: int) -> Box:
        transform = self.get_transform(time).copy()
        transform[6] *= -1
        transform[geometry.SOFTNESS] += 0.1 * transform[geometry.SCALE]
        return self._paint_pose(layer, time, transform)

    def draw_lights(self, canvas: np.ndarray, time: int) -> None:
        if self._beam:
            transform = self.get_transform(time).copy()
            transform[geometry.SOFTNESS] += 0.9 * self.body.height * transform[geometry.SCALE]
            paint_shapes(canvas, *self._beam, transform, self._tiles)


def _create_headlights(body: Body, opacity: float) -> tuple[np.ndarray, np.ndarray]:
    glare, front, light = geometry.ShapeList(), body.length / 2, geometry.Material((255, 245, 215), opacity=opacity)
    glare.add_quad([(front, -0.8, 0), (front + 5, -1.7, 0), (front + 5, 1.7, 0), (front, 0.8, 0)], light)
    glare.add_capsule((front, -0.6, 0.6), (front, 0.6, 0.6), 0.6, light)
    return glare.points, glare.parts
