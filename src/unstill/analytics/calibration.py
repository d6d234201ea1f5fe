"""The mapping from source pixels to real units, and the units of length and speed."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from unstill.core.errors import UsageError
from unstill.tracking.geometry_parser import Point, check_not_url, parse_points, validate_points

_METRES = {"um": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0, "km": 1e3, "in": 0.0254, "ft": 0.3048, "yd": 0.9144}
_SPEED_UNITS = {f"{unit}/s": metres for unit, metres in _METRES.items()} | {
    "km/h": 1 / 3.6,
    "mph": 0.44704,
    "kn": 1852 / 3600,
}
"""Each speed unit in metres a second."""

_LENGTH = r"(\d+(?:[.,]\d+)?|\.\d+)"
_SPEC = re.compile(
    r"(?P<points>[^=]*)=(?P<size>.*?)(?P<unit>[^\W\d]*)\s*(?::\s*anchor\s*=\s*(?P<anchor>\w+)\s*)?", re.S
)
_SYNTAX = "'X,Y X,Y = 50 cm' for a length, or 'X,Y X,Y X,Y X,Y = 3.5 x 12 m' for a rectangle on the ground"
_MAX_OVERHEAD_FORESHORTENING = 1.25  # a camera within about 37 degrees of the vertical
_MAX_RESIDUAL = 0.05  # as a fraction of the extent of the ground points


@dataclass(frozen=True)
class Calibration:
    """The scale of the scene: two `points` and a `length`, or four or more `points` and their `ground` coordinates.

    Parameters
    ----------
    points : sequence of (x, y)
        In source pixels.
    length : float, optional
        The distance between two points. The scale is then uniform, so the camera must face the plane of motion.
    ground : sequence of (x, y), optional
        The coordinates of each point on the ground plane. A homography then corrects for perspective.
    unit : {"m", "cm", "mm", "um", "km", "in", "ft", "yd"}
    anchor : {"centre", "bottom"}, optional
        The point of a box that is mapped. By default the bottom centre if `ground` shows an oblique view, since an
        object touches the ground there, and otherwise the centre.
    pixel_aspect : float
        The displayed width of a pixel over its height. `track` and `measure` take it from the video.

    Examples
    --------
    >>> Calibration.parse("100,50 300,50 = 50 cm").map_to_ground([(40, 80)])
    array([[10., 20.]])
    >>> Calibration.parse("200,400 440,400 380,100 260,100 = 3.5 x 12 m").ground
    ((0.0, 0.0), (3.5, 0.0), (3.5, 12.0), (0.0, 12.0))
    """

    points: tuple[Point, ...]
    length: float | None = None
    ground: tuple[Point, ...] | None = None
    unit: str = "m"
    anchor: Literal["centre", "bottom"] | None = None
    pixel_aspect: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "points", validate_points(self.points, "The calibration"))
        if self.ground is not None:
            object.__setattr__(self, "ground", validate_points(self.ground, "The calibration's ground"))
        if self.unit not in _METRES:
            raise UsageError(f"The calibration's unit must be one of {', '.join(_METRES)}, not {self.unit!r}.")
        if self.anchor not in (None, "centre", "bottom"):
            raise UsageError(f"The calibration's anchor must be centre or bottom, not {self.anchor!r}.")
        if self.ground is None:
            if len(self.points) != 2 or self.length is None:
                raise UsageError(f"A calibration by length needs 2 points, not {len(self.points)}. Give {_SYNTAX}.")
            if not 0 < self.length < math.inf:
                raise UsageError(f"The calibration's length must be above 0, not {self.length}.")
        elif self.length is not None or not 4 <= len(self.points) == len(self.ground):
            raise UsageError(
                f"A ground calibration needs 4 or more points, as many ground coordinates and no length; got "
                f"{len(self.points)} and {len(self.ground)}. Give {_SYNTAX}."
            )
        self.homography  # noqa: B018 (raises for degenerate points)

    def format_size(self) -> str:
        """Return the part after the equals sign of the text that `parse` accepts."""
        match self.ground:
            case None:
                size = f"{self.length:.10g}"
            case ((0, 0), (width, 0), corner, (0, depth)) if corner == (width, depth) and min(corner) > 0:
                size = f"{width:.10g} x {depth:.10g}"
            case _:
                size = " ".join(f"{x:.10g},{y:.10g}" for x, y in self.ground)
        return f"{size} {self.unit}" + f":anchor={self.anchor}" * bool(self.anchor)

    @classmethod
    def parse(cls, text: str) -> Calibration:
        """Parse ``POINTS = SIZE UNIT[:anchor=centre|bottom]``.

        SIZE is a length; ``A x B`` for a rectangle whose first side is A and whose second is B; or ``X,Y`` ground
        coordinates for each point.
        """
        check_not_url(text)
        if not (match := _SPEC.fullmatch(text)) or not match["unit"]:
            raise UsageError(f"The calibration must be {_SYNTAX}, not {text!r:.100}.")
        points, unit = parse_points(match["points"], "The calibration"), match["unit"].casefold().replace("μ", "u")
        options = {"unit": unit, "anchor": match["anchor"] and match["anchor"].replace("center", "centre")}
        if sides := re.fullmatch(rf"\s*{_LENGTH}\s*(?:(?:{unit})?\s*[x\u00d7*]\s*{_LENGTH}\s*)?", match["size"], re.I):
            width, *depth = (float(side.replace(",", ".")) for side in sides.groups() if side)
            if not depth:
                return cls(points, length=width, **options)  # type: ignore[arg-type]
            ground: tuple[Point, ...] = ((0, 0), (width, 0), (width, depth[0]), (0, depth[0]))
        else:
            ground = parse_points(match["size"], "The calibration's ground coordinates")
        return cls(points, ground=ground, **options)  # type: ignore[arg-type]

    @cached_property
    def homography(self) -> np.ndarray:
        """The 3x3 matrix from pixels to the ground plane. Its third coordinate is positive below the horizon."""
        if self.ground is None:
            scale = (self.length or 0) / math.dist(*np.multiply(self.points, (self.pixel_aspect, 1)))
            return np.diag([scale * self.pixel_aspect, scale, 1.0])
        return _fit_homography(np.array(self.points), np.array(self.ground))

    @property
    def uses_bottom_anchor(self) -> bool:
        if self.anchor:
            return self.anchor == "bottom"
        centroid = np.mean(self.points, axis=0)
        origin, *neighbours = self.map_to_ground(
            centroid + np.array([(0, 0), (0.01 / self.pixel_aspect, 0), (0, 0.01)])
        )
        return bool(np.linalg.cond(neighbours - origin) > _MAX_OVERHEAD_FORESHORTENING)

    def map_to_ground(self, points: np.typing.ArrayLike) -> np.ndarray:
        """Convert pixel coordinates (N, 2) to ground coordinates in `unit`. Points above the horizon give NaN."""
        return _apply_homography(self.homography, np.asarray(points, np.float64))


class Units(NamedTuple):
    """The units of a result. `speed_scale` converts from `length` a second to `speed`."""

    length: str = "px"
    speed: str = "px/s"
    speed_scale: float = 1.0

    @classmethod
    def from_calibration(cls, calibration: Calibration | None, speed_unit: str | None) -> Units:
        if calibration is None:
            if speed_unit is not None:
                raise UsageError(f"speed_unit={speed_unit!r} needs a calibration. Without one, speeds are in px/s.")
            return cls()
        speed = (speed_unit or f"{calibration.unit}/s").strip().lower()
        if speed not in _SPEED_UNITS:
            raise UsageError(f"speed_unit must be one of {', '.join(_SPEED_UNITS)}, not {speed_unit!r}.")
        return cls(calibration.unit, speed, _METRES[calibration.unit] / _SPEED_UNITS[speed])

    @property
    def is_calibrated(self) -> bool:
        return self.length != "px"

    def format_length_column(self, name: str) -> str:
        return f"{name}_{self.length}" if self.is_calibrated else name

    def format_speed_column(self, name: str) -> str:
        return f"{name}_{self.speed.replace('/', '_per_')}" if self.is_calibrated else name


def _apply_homography(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    projected = points @ matrix[:, :2].T + matrix[:, 2]
    return projected[:, :2] / np.where(projected[:, 2:] > 0, projected[:, 2:], np.nan)


def _fit_homography(pixels: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """Fit by the normalised direct linear transform (Hartley and Zisserman, algorithm 4.2)."""
    from_pixels, from_ground = _compute_normalisation(pixels), _compute_normalisation(ground)
    sources = np.column_stack([_apply_homography(from_pixels, pixels), np.ones(len(pixels))])
    targets, zeros = _apply_homography(from_ground, ground), np.zeros_like(sources)
    equations = np.block([[sources, zeros, -targets[:, :1] * sources], [zeros, sources, -targets[:, 1:] * sources]])
    _, singular_values, basis = np.linalg.svd(equations)
    normalised = basis[-1].reshape(3, 3)
    if singular_values[7] < 1e-6 or np.linalg.cond(normalised) > 1e5:
        raise UsageError("Three of the calibration's points lie on one line. Choose points that span an area.")
    matrix = np.linalg.inv(from_ground) @ normalised @ from_pixels * np.sign(normalised[2, 2])
    residuals = np.linalg.norm(_apply_homography(matrix, pixels) - ground, axis=1)
    if not (residuals <= _MAX_RESIDUAL * np.ptp(ground, axis=0).max()).all():
        raise UsageError(
            "The calibration's points are not a view of its ground coordinates. Give both in the same order; "
            "for a rectangle, give the corners in order around it."
        )
    return matrix


def _compute_normalisation(points: np.ndarray) -> np.ndarray:
    """Return the similarity transform that gives `points` zero mean and unit mean norm."""
    mean = points.mean(axis=0)
    scale = 1 / np.linalg.norm(points - mean, axis=1).mean()
    return np.array([[scale, 0, -scale * mean[0]], [0, scale, -scale * mean[1]], [0, 0, 1]])
