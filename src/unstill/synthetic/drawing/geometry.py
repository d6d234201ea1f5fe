"""Shapes between indexed points, in the order they are painted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# The columns of a table of parts. A capsule has two corners, and -1 for the others.
CORNERS, RADIUS, END_RADIUS, ONE_SIDED, COLOUR, OPACITY, TILE, TEXTURE, SHADING, COLUMNS = (
    0,
    4,
    5,
    6,
    7,
    10,
    11,
    12,
    13,
    14,
)

# The columns of a transform: two rows of an affine map from (x, y, z) to the canvas, and then these.
SCALE, SOFTNESS, BLUR_X, BLUR_Y, TRANSFORM_SIZE = 8, 9, 10, 11, 12

Point = Sequence[float] | np.ndarray


class Material(NamedTuple):
    """A surface. `texture` and `shading` are fractions of its brightness."""

    colour: Sequence[float] | np.ndarray
    tile: int = 0
    texture: float = 0
    shading: float = 0
    opacity: float = 1

    def with_gain(self, gain: float) -> Material:
        return self._replace(colour=[gain * channel for channel in self.colour])


def create_identity_transform(softness: float = 1) -> np.ndarray:
    """The transform of a shape list whose x and y are already the canvas's columns and rows."""
    return np.array([1, 0, 0, 0, 0, 1, 0, 0, 1, softness, 0, 0], np.float32)


def create_capsules(
    starts: ArrayLike, ends: ArrayLike, radii: ArrayLike, colours: ArrayLike, material: Material | None = None
) -> np.ndarray:
    """Many capsules at once, as a table of parts. `paint_shapes` gives all but their colours."""
    parts = np.empty((np.size(starts), COLUMNS), np.float32)
    parts[:] = _create_part_row((0, 0, -1, -1), 0, 0, False, material or Material((0, 0, 0)))
    parts[:, 0], parts[:, 1], parts[:, COLOUR:OPACITY] = starts, ends, colours
    parts[:, RADIUS] = parts[:, END_RADIUS] = radii
    return parts


def _create_part_row(
    corners: Sequence[int], radius: float, end_radius: float, one_sided: bool, material: Material
) -> tuple[float, ...]:
    return (*corners, radius, end_radius, one_sided, *material.colour, material.opacity, *material[1:4])


class ShapeList:
    """A list of shapes. In a body or an environment, x is forward, y is to the left and z is up, in metres."""

    def __init__(self, joints: int = 0) -> None:
        self._points: list[Point] = [(0, 0, 0)] * joints
        self._rows: list[Sequence[float]] = []

    @property
    def points(self) -> np.ndarray:
        return np.array(self._points, np.float32).reshape(-1, 3)

    @property
    def parts(self) -> np.ndarray:
        return np.array(self._rows, np.float32).reshape(-1, COLUMNS)

    def _add_points(self, points: Sequence[Point]) -> range:
        self._points += points
        return range(len(self._points) - len(points), len(self._points))

    def add_bone(self, start: int, end: int, radius: float, end_radius: float, material: Material) -> None:
        """A tapering capsule between two joints, which are placed later."""
        self._rows.append(_create_part_row((start, end, -1, -1), radius, end_radius, False, material))

    def add_capsule(self, start: Point, end: Point, radius: float, material: Material, taper: float = 1) -> None:
        first, second = self._add_points([start, end])
        self.add_bone(first, second, radius, radius * taper, material)

    def add_discs(self, centres: np.ndarray, radii: ArrayLike, colours: ArrayLike, material: Material) -> None:
        indices = self._add_points(centres.tolist())
        self._rows += create_capsules(indices, indices, radii, colours, material).tolist()

    def add_quad(
        self, corners: Sequence[Point], material: Material, rounding: float = 0, one_sided: bool = False
    ) -> None:
        """A convex quadrilateral. If one-sided, it shows only where its corners run anticlockwise."""
        self._rows.append(_create_part_row(self._add_points(corners), rounding, 0, one_sided, material))

    def add_rectangle(self, x0: float, x1: float, y0: float, y1: float, material: Material, z: float = 0) -> None:
        """A level rectangle."""
        self.add_quad([(x0, y0, z), (x1, y0, z), (x1, y1, z), (x0, y1, z)], material)

    def add_inset(self, wall: Sequence[Point], span: Sequence[float], material: Material, rounding: float = 0) -> None:
        """A panel on one of a box's faces; `span` is its left, right, bottom and top, as fractions of that face."""
        left, right, bottom, top = span
        corners = [
            [(a + (b - a) * u) * (1 - v) + (d + (c - d) * u) * v for a, b, c, d in zip(*wall, strict=True)]
            for u, v in ((left, bottom), (right, bottom), (right, top), (left, top))
        ]
        self.add_quad(corners, material, rounding, one_sided=True)

    def add_box(
        self, low: Point, high: Point, material: Material, slopes: Point = (0, 0, 0), rounding: float = 0
    ) -> list[list[Point]]:
        """A box whose top is drawn in by `slopes` at the back, front and sides.

        Returns its right, front, left, back and top faces, for `add_inset`.
        """
        (x0, y0, z0), (x1, y1, z1), (back, front, side) = low, high, slopes
        base: list[Point] = [(x0, y0, z0), (x1, y0, z0), (x1, y1, z0), (x0, y1, z0)]
        x0, x1, y0, y1 = x0 + back, x1 - front, y0 + side, y1 - side
        top: list[Point] = [(x0, y0, z1), (x1, y0, z1), (x1, y1, z1), (x0, y1, z1)]
        faces = [[base[n], base[(n + 1) % 4], top[(n + 1) % 4], top[n]] for n in range(4)] + [top]
        for corners, gain in zip(faces, (0.9, 0.72, 0.8, 0.66, 1.1), strict=True):
            self.add_quad(corners, material.with_gain(gain), rounding, one_sided=True)
        return faces
