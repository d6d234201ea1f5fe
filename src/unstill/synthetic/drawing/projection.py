"""Perspective: where a point of the ground lies on the canvas."""

from dataclasses import dataclass
from typing import Any

from numpy.random import Generator

from unstill.synthetic.random_utils import sample_log_uniform


@dataclass(frozen=True)
class PinholeCamera:
    """An upright pinhole camera `height` metres above level ground. The other lengths are in pixels."""

    columns: int
    rows: int
    centre: float
    horizon: float
    focal: float
    height: float

    def project_point(self, lateral_m: Any, distance_m: Any, up: Any = 0) -> tuple[Any, Any, Any]:
        """The column, the row and the pixels per metre, for numbers or arrays."""
        scale = self.focal / distance_m
        return self.centre + lateral_m * scale, self.horizon + (self.height - up) * scale, scale

    def unproject_pixel(self, column: float, row: float) -> tuple[float, float]:
        """How far across and away the ground is at a pixel below the horizon."""
        scale = max(row - self.horizon, 0.5) / self.height
        return (column - self.centre) / scale, self.focal / scale


def sample_camera(
    rng: Generator, columns: int, rows: int, horizon: tuple[float, float], height: tuple[float, float], crop: float = 1
) -> PinholeCamera:
    """A view with its horizon (a fraction of the rows) and height in these ranges, cut from one `crop` times larger."""
    left, top = (crop - 1) * columns * rng.random(), (crop - 1) * rows * rng.uniform(0.3, 0.9)
    return PinholeCamera(
        columns,
        rows,
        centre=crop * columns / 2 - left,
        horizon=crop * rows * rng.uniform(*horizon) - top,
        focal=crop * max(columns, rows) * sample_log_uniform(rng, 0.9, 1.8),
        height=sample_log_uniform(rng, *height),
    )
