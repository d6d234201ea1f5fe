"""A body: its parts, its pose function and its size."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unstill.synthetic.drawing.geometry import Material, ShapeList

MaterialFactory = Callable[[], Material]
"""Returns the next material of a body, the main one first."""


class MotionState(NamedTuple):
    """A body's motion, with one value for each frame."""

    distance: np.ndarray
    """Metres travelled, at the body's own scale."""
    moving: np.ndarray
    """From 0 at rest to 1 at full speed."""
    pause_progress: np.ndarray
    """From 0 before its pause to 1 after it."""
    idle_motion: np.ndarray
    """A small, smooth, random angle."""


@dataclass(frozen=True)
class Body:
    """Parts, and the points that they join.

    Parameters
    ----------
    pose : callable
        From a motion state to points (frames, joints, 3); or to (1, joints, 3), for a rigid body.
    height, length : float
        Its size, in metres.
    speed : float
        Its default speed, in metres a second.
    is_articulated : bool
        Whether its parts must be sorted by their distance from the camera.
    """

    parts: np.ndarray
    pose: Callable[[MotionState], np.ndarray]
    height: float
    length: float
    speed: float
    is_articulated: bool = False

    @classmethod
    def create_rigid(cls, shapes: ShapeList, height: float, length: float, speed: float) -> Body:
        points = shapes.points[None]
        return cls(shapes.parts, lambda _: points, height, length, speed)
