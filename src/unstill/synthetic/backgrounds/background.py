"""A static background, and the builder that paints one."""

import math
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from unstill.synthetic.drawing import effects_kernel, paint_kernel
from unstill.synthetic.drawing.canvas import blur_plane, compute_canvas_shape, create_canvas
from unstill.synthetic.drawing.geometry import ONE_SIDED, RADIUS, ShapeList, create_identity_transform
from unstill.synthetic.drawing.projection import PinholeCamera
from unstill.synthetic.drawing.textures import Textures

SOLID, FOLIAGE, WATER = 1, 2, 3
_OPAQUE = np.ones(4, np.float32)


class Route(NamedTuple):
    """A line on the ground that suits one kind of traffic: "foot", "road" or "water"."""

    traffic: str
    lateral_m: float
    distance_m: float
    heading: float


@dataclass
class Background:
    """The empty scene. All planes have the shape of a canvas.

    Parameters
    ----------
    packed : int32 plane
        The picture: red, green and blue from the lowest byte up.
    foliage, water : float32 planes
        From 0 to 1, how much wind and ripples move each pixel.
    depth_rows : float32 plane
        The base row of the scenery at each pixel. It occludes actors whose base row is smaller.
    """

    view: PinholeCamera
    packed: np.ndarray
    foliage: np.ndarray
    water: np.ndarray
    depth_rows: np.ndarray
    routes: list[Route] = field(default_factory=list)
    indoors: bool = False
    is_still: ClassVar[bool] = True

    def get_packed_image(self, time: int) -> np.ndarray:
        return self.packed

    def get_colour(self, column: float, row: float) -> np.ndarray:
        rows, columns = self.packed.shape
        pixel = self.packed[min(max(int(row), 0), rows - 1), min(max(int(column), 0), columns - 1)]
        return np.array([pixel & 255, pixel >> 8 & 255, pixel >> 16], float)


class BackgroundBuilder:
    """Paints shape lists back to front. Their origin is the ground near the view's centre, rotated by `angle`."""

    def __init__(self, view: PinholeCamera, textures: Textures, angle: float = 0) -> None:
        self.view, self.textures, self.angle = view, textures, angle
        shape = compute_canvas_shape(view.columns, view.rows)
        self.canvas, self._layer = create_canvas(*shape), create_canvas(*shape)
        self._labels, self._zeros = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        middle = max(0.65 * view.rows, view.horizon + 0.6 * (view.rows - view.horizon))
        self._origin = view.unproject_pixel(view.columns / 2, middle)
        self._cos, self._sin = math.cos(angle), math.sin(angle)
        self.near = 0.3 * view.unproject_pixel(0, view.rows)[1]
        self.routes: list[Route] = []

    def to_world(self, x: float, y: float) -> tuple[float, float]:
        """Return the lateral offset and the distance, in metres, of the local point (`x`, `y`)."""
        return self._origin[0] + x * self._cos - y * self._sin, self._origin[1] + x * self._sin + y * self._cos

    def compute_visible_scale(self, x: float, y: float, radius: float, height: float) -> float:
        """Return the pixels per metre of an object at (`x`, `y`), or 0 if it is outside the view."""
        lateral_m, distance_m = self.to_world(x, y)
        if distance_m < self.near:
            return 0
        column, row, scale = self.view.project_point(lateral_m, distance_m)
        is_outside = abs(column - self.view.columns / 2) > self.view.columns / 2 + radius * scale
        return 0 if is_outside or row + radius * scale < 0 or row - height * scale > self.view.rows else scale

    def add_route(self, traffic: str, y: float, backward: bool = False) -> None:
        self.routes.append(Route(traffic, *self.to_world(0, y), self.angle + math.pi * backward))

    def draw(
        self,
        shapes: ShapeList,
        surface_type: int = SOLID,
        ground_point: tuple[float, float] | None = None,
        softness: float = 1,
    ) -> None:
        """Paint `shapes` in perspective. With `ground_point`, they occlude the actors behind that point."""
        points, parts = shapes.points, shapes.parts
        lateral_m, distance_m = self.to_world(points[:, 0], points[:, 1])  # type: ignore[arg-type]
        # Clip to the near plane by moving each point along the local axis that put it behind the camera.
        shortfall = np.maximum(self.near - distance_m, 0)
        along_x = points[:, 0] * self._sin < points[:, 1] * self._cos
        slant = np.where(along_x, self._cos / (self._sin or 1), -self._sin / self._cos)
        points[:, 0], points[:, 1], scale = self.view.project_point(
            lateral_m + shortfall * slant, distance_m + shortfall, points[:, 2]
        )
        parts[:, RADIUS:ONE_SIDED] *= scale[parts[:, 0].astype(int), None]
        base_row = self.view.project_point(0, max(self.to_world(*ground_point)[1], self.near))[1] if ground_point else 0
        self.draw_image_space(points, parts, surface_type, base_row, softness)

    def draw_image_space(
        self, points: np.ndarray, parts: np.ndarray, surface_type: int = SOLID, base_row: float = 0, softness: float = 1
    ) -> None:
        """Paint parts whose points are columns and rows. A `surface_type` of 0 keeps what lies beneath."""
        box = paint_kernel.paint_shapes(
            self._layer, points, parts, create_identity_transform(softness), self.textures.tiles
        )
        label = surface_type and surface_type + 4 * max(int(base_row), 0)
        paint_kernel.merge_layer(self._layer, box, self.canvas, _OPAQUE, self._labels, label, self._zeros, 0.0)

    def build(self, indoors: bool = False) -> Background:
        packed, surface_type = np.empty_like(self._labels), self._labels & 3
        effects_kernel.pack_canvas(self.canvas, packed)
        foliage, water = surface_type == FOLIAGE, (surface_type == WATER).astype(np.float32)
        # The outline of a tree moves too, so the foliage mask is dilated.
        extent = np.minimum(2 * blur_plane(foliage, 2 + self.view.columns / 200), 1) if foliage.any() else self._zeros
        return Background(
            self.view, packed, extent, water, (self._labels >> 2).astype(np.float32), self.routes, indoors
        )
