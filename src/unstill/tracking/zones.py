"""Named regions of the frame, excluded regions, and their pixel masks."""

import math
import os
import re
from collections.abc import Iterable
from pathlib import Path

import msgspec
import numpy as np
lazy from PIL import Image, ImageDraw, ImageOps

from unstill.core.errors import UsageError
from unstill.core.output_guard import register_inputs
from unstill.tracking.geometry_parser import (
    NUMBER,
    Point,
    check_inside_frame,
    check_not_url,
    check_unique_names,
    escape_surrogates,
    parse_numbers,
    parse_points,
    split_name,
    validate_points,
)

_COORDINATES = r"[-+\d.\s,;()\[\]]*"
_CIRCLE = re.compile(rf"circle(?=[\s:(]):?({_COORDINATES})", re.IGNORECASE)
_MIN_AREA = re.compile(r"[:,\s]\s*min[-_]area\s*=(.*)$", re.IGNORECASE)
_IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".pbm"}


class Zone(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A region of the frame: a `polygon`, a `circle` or a `file`. A ``[[zones]]`` settings table has the same keys.

    Parameters
    ----------
    name : str
        The name in results. Exclusions need none.
    polygon : sequence of (x, y)
        Three or more vertices in source pixels, or two opposite corners of a rectangle.
    file : str
        A mask image, white (or opaque) inside the zone; or a DVR-Scan region file, with one polygon a line.
    min_area : float, optional
        The minimum object area in this zone, in source pixels.
    circle : (x, y, radius), optional
        In source pixels. The centre must be inside the frame.

    Examples
    --------
    >>> Zone.parse("door=10,20 90,20 50,80:min_area=30").polygon
    ((10.0, 20.0), (90.0, 20.0), (50.0, 80.0))
    >>> Zone.parse("centre=circle 320,240 100").circle
    (320.0, 240.0, 100.0)
    """

    name: str = ""
    polygon: tuple[Point, ...] = ()
    file: str = ""
    min_area: float | None = None
    circle: tuple[float, float, float] | None = None

    def __post_init__(self) -> None:
        check_not_url(str(self.file))
        msgspec.structs.force_setattr(self, "file", str(self.file))
        msgspec.structs.force_setattr(self, "name", escape_surrogates(str(self.name)))
        if bool(len(self.polygon)) + bool(self.file) + (self.circle is not None) != 1:
            raise UsageError(f"{self.display_name} needs either a polygon, a circle or a file.")
        if self.circle is not None:
            msgspec.structs.force_setattr(self, "circle", _validate_circle(self.circle, self.display_name))
        elif not self.file:
            msgspec.structs.force_setattr(self, "polygon", validate_points(self.polygon, self.display_name))
        if self.min_area is not None and not 0 < self.min_area < math.inf:
            raise UsageError(f"{self.display_name} needs a min_area above 0, not {self.min_area}.")

    @property
    def display_name(self) -> str:
        return f"Zone {self.name or self.file!r}"

    @classmethod
    def parse(cls, text: str, default_name: str = "") -> Zone:
        """Parse ``[NAME=]SHAPE[:min_area=N]``, where SHAPE is ``X,Y X,Y ...``, ``circle X,Y RADIUS`` or a path."""
        check_not_url(text)
        min_area = None
        if option := _MIN_AREA.search(text):
            if not re.fullmatch(NUMBER, option[1].strip()):
                raise UsageError(f"In the zone {text!r}, min_area must be a number of pixels.")
            text, min_area = text[: option.start()], float(option[1])
        name, shape = split_name(text)
        subject = f"Zone {name or default_name!r}"
        if circle := _CIRCLE.fullmatch(shape):
            numbers = parse_numbers(circle[1]) or ()
            return cls(name or default_name, min_area=min_area, circle=_validate_circle(numbers, subject))
        if re.fullmatch(_COORDINATES, shape):
            return cls(name or default_name, parse_points(shape, subject), min_area=min_area)
        if os.path.isfile(text):  # noqa: PTH113 (a path may contain "="; Path.is_file raises on a very long one)
            name, shape = "", text
        return cls(name or Path(shape).stem, file=shape, min_area=min_area)

    def rasterize(self, width: int, height: int) -> np.ndarray:
        """Return the zone's boolean mask (H, W) for a frame of this size."""
        if self.file:
            register_inputs(self.file)
        if self.circle:
            x, y, radius = self.circle
            check_inside_frame([(x, y)], width, height, self.display_name)
            mask = np.hypot(np.arange(width) + 0.5 - x, np.arange(height)[:, None] + 0.5 - y) <= radius
        elif Path(self.file).suffix.lower() in _IMAGE_SUFFIXES:
            mask = self._read_mask_image(width, height)
        else:
            mask = self._fill_polygons(self._read_region_file() if self.file else [self.polygon], width, height)
        if not mask.any():
            raise UsageError(f"{self.display_name} contains no pixel of the {width}x{height} frame.")
        return mask

    def _read_region_file(self) -> list[tuple[Point, ...]]:
        try:
            lines = Path(self.file).read_text("utf-8-sig").splitlines()
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "it is not UTF-8 text"
            raise UsageError(
                f"{self.display_name}: cannot read {self.file}: {reason}. "
                "Give X,Y vertices, 'circle X,Y RADIUS', a mask image or a region file."
            ) from None
        return [
            parse_points(vertices, f"{self.display_name}, on line {number} of {self.file},")
            for number, line in enumerate(lines, 1)
            if (vertices := line.partition("#")[0].strip())
        ]

    def _fill_polygons(self, polygons: Iterable[tuple[Point, ...]], width: int, height: int) -> np.ndarray:
        canvas = Image.new("1", (width, height))
        for polygon in polygons:
            check_inside_frame(polygon, width, height, self.display_name)
            if len(polygon) == 2:
                (left, top), (right, bottom) = np.sort(np.rint(polygon).astype(int), axis=0).tolist()
                canvas.paste(1, (left, top, right, bottom))
            else:
                ImageDraw.Draw(canvas).polygon(polygon, fill=1)
        return np.asarray(canvas, np.uint8) > 0

    def _read_mask_image(self, width: int, height: int) -> np.ndarray:
        try:
            with Image.open(self.file) as image:
                upright = ImageOps.exif_transpose(image)
                if upright.mode.startswith(("I", "F")):  # convert() would clip its values at 255
                    upright = Image.fromarray(np.asarray(upright) > np.asarray(upright).max() / 2)
                rgba = np.asarray(upright.convert("RGBA"))
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise UsageError(f"{self.display_name}: cannot read the image {self.file}: {error}") from None
        rows, columns = rgba.shape[:2]
        if not math.isclose(columns / rows, width / height, rel_tol=0.02):
            raise UsageError(f"{self.display_name} is a {columns}x{rows} image, but the frame is {width}x{height}.")
        alpha, brightness = rgba[..., 3], rgba[..., :3].max(axis=2)
        values = alpha if alpha.min() == 0 else brightness
        return resize_nearest(values > values.max() // 2, height, width)


class ZoneMap:
    """Zones and exclusions, given as `Zone` or as text, rasterised for one frame size.

    `masks` has each zone's boolean mask (H, W). Excluded pixels belong to no zone.
    """

    def __init__(
        self, zones: Iterable[Zone | str], exclusions: Iterable[Zone | str], *, width: int, height: int
    ) -> None:
        self.width, self.height = width, height
        self.zones, self.exclusions = parse_zones(zones), parse_zones(exclusions, "exclusion")
        self.names = [zone.name for zone in self.zones]
        self.files = [zone.file for zone in self.zones + self.exclusions if zone.file]
        self._included: np.ndarray | None = None
        self._included_by_shape: dict[tuple[int, ...], np.ndarray] = {}
        if excluded := [zone.rasterize(width, height) for zone in self.exclusions]:
            self._included = ~np.logical_or.reduce(excluded)
            if not self._included.any():
                raise UsageError(f"The exclusions cover the whole {width}x{height} frame.")
        self.masks = [self.apply_exclusions(zone.rasterize(width, height)) for zone in self.zones]
        for zone, mask in zip(self.zones, self.masks, strict=True):
            if not mask.any():
                raise UsageError(f"{zone.display_name} lies wholly within the exclusions.")

    def apply_exclusions(self, mask: np.ndarray) -> np.ndarray:
        """Return `mask`, which may be at a model's working resolution, with the excluded pixels set to 0."""
        if self._included is None:
            return mask
        if mask.shape not in self._included_by_shape:
            self._included_by_shape[mask.shape] = resize_nearest(self._included, *mask.shape)
        return mask * self._included_by_shape[mask.shape]

    def get_min_areas(self, default: float) -> list[float]:
        """Return each zone's `min_area`, or `default` where it has none."""
        return [zone.min_area or default for zone in self.zones]

    def contains_points(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return whether each zone contains each point, as booleans (zones, points)."""
        return np.array([sample_mask(mask, x, y) for mask in self.masks], bool).reshape(len(self.masks), len(x))


def parse_zones(specs: Iterable[Zone | str] | Zone | str | None, noun: str = "zone") -> tuple[Zone, ...]:
    """Convert text, paths, vertex arrays or `Zone` objects to zones. An unnamed zone is named ``NOUN NUMBER``."""
    zones = []
    specs = [specs] if isinstance(specs, Zone | str | os.PathLike) else [] if specs is None else specs
    for number, spec in enumerate(specs, 1):
        default_name = f"{noun} {number}"
        if isinstance(spec, np.ndarray):  # str() abbreviates a long array
            if spec.shape[-1:] != (2,):
                raise UsageError(f"An array for {default_name} must hold (x, y) vertices. Give a mask as an image.")
            spec = Zone(default_name, tuple((x, y) for x, y in spec.reshape(-1, 2)))
        zone = spec if isinstance(spec, Zone) else Zone.parse(str(spec), default_name)
        name = zone.name or escape_surrogates(Path(zone.file).stem) or default_name
        zones.append(msgspec.structs.replace(zone, name=name))
    if noun == "zone":
        check_unique_names([zone.name for zone in zones], noun)
    return tuple(zones)


def _validate_circle(circle: Iterable[float], subject: str) -> tuple[float, float, float]:
    try:
        x, y, radius = map(float, circle)
        if math.isfinite(x + y) and 0 < radius < math.inf:
            return x, y, radius
    except TypeError, ValueError:
        pass
    raise UsageError(f"{subject} needs a centre and a radius above 0, as in 'circle 320,240 100', not {circle!r:.80}.")


def sample_mask(mask: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the value of `mask` at each point. Points are clamped to the frame."""
    return mask[y.astype(int).clip(0, mask.shape[0] - 1), x.astype(int).clip(0, mask.shape[1] - 1)]


def compute_coverage(mask: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize a boolean mask by area averaging, to values from 0 to 255. `resize_nearest` could drop a thin zone."""
    return np.asarray(Image.fromarray(mask * np.uint8(255)).resize((width, height), Image.Resampling.BOX))


def resize_nearest(image: np.ndarray, height: int, width: int) -> np.ndarray:
    if image.shape == (height, width):
        return image
    rows = ((np.arange(height) + 0.5) * image.shape[0] / height).astype(int)
    columns = ((np.arange(width) + 0.5) * image.shape[1] / width).astype(int)
    return image.take(rows, 0).take(columns, 1)
