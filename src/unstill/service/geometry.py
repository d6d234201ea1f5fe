"""A camera's zones, exclusions and lines: from the file or from the page, scaled to the current frame size."""

import math
from functools import partial

import msgspec
from msgspec.structs import replace

from unstill.analytics.lines import Line, parse_lines
from unstill.core.errors import UsageError
from unstill.service.config import CameraConfig
from unstill.service.store import EventStore
from unstill.tracking.zones import Zone, ZoneMap, check_inside_frame, parse_zones

_STATE_KEY = "geometry"


class Geometry(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    zones: tuple[Zone, ...] = ()
    exclude: tuple[Zone, ...] = ()
    lines: tuple[Line, ...] = ()
    size: tuple[int, int] | None = None
    """The frame size that the coordinates refer to. None until a frame has been seen."""

    def fit_to_frame(self, width: int, height: int) -> Geometry:
        """Return the geometry in the pixels of a frame of this size. Raise UsageError if a shape does not fit."""
        old_width, old_height = self.size or (width, height)
        scale_x, scale_y = width / old_width, height / old_height

        def scale_point(x: float, y: float) -> tuple[float, float]:
            return x * scale_x, y * scale_y

        def scale_zone(zone: Zone) -> Zone:
            circle = zone.circle and (*scale_point(*zone.circle[:2]), zone.circle[2] * math.sqrt(scale_x * scale_y))
            polygon = tuple(scale_point(*point) for point in zone.polygon)
            return replace(
                zone, polygon=polygon, circle=circle, min_area=zone.min_area and zone.min_area * scale_x * scale_y
            )

        fitted = Geometry(
            zones=tuple(map(scale_zone, parse_zones(self.zones))),
            exclude=tuple(map(scale_zone, parse_zones(self.exclude, "exclusion"))),
            lines=tuple(
                replace(line, start=scale_point(*line.start), end=scale_point(*line.end))
                for line in parse_lines(self.lines)
            ),
            size=(width, height),
        )
        ZoneMap(fitted.zones, fitted.exclude, width=width, height=height)
        for line in fitted.lines:
            check_inside_frame([line.start, line.end], width, height, line.display_name)
        return fitted


class GeometrySetting:
    """The geometry in use. What was drawn on the page applies until the geometry in the file is edited."""

    def __init__(self, config: CameraConfig, store: EventStore) -> None:
        self._camera, self._store = config.options.name, store
        zones, exclusions = parse_zones(config.settings.zones), parse_zones(config.settings.exclude, "exclusion")
        self._configured = self.current = Geometry(zones=zones, exclude=exclusions, lines=config.lines)
        saved = store.get_camera_state(self._camera, _STATE_KEY, tuple[Geometry, Geometry])
        if saved and saved[0] == self._configured:
            self.current = saved[1]

    def fit_to_frame(self, width: int, height: int) -> Geometry:
        """As `Geometry.fit_to_frame`. The first size that fits is stored as the one that the coordinates refer to."""
        fitted = self.current.fit_to_frame(width, height)
        if self.current.size is None:
            self._save(fitted)
        return fitted

    def set_geometry(self, geometry: Geometry | None, width: int, height: int) -> None:
        """Replace the geometry. None restores that of the file."""
        if geometry is None:
            return self._save(self._configured)
        configured_files = {zone.file for zone in self._configured.zones + self._configured.exclude}
        if any(zone.file and zone.file not in configured_files for zone in geometry.zones + geometry.exclude):
            raise UsageError("A zone's file can be set only in the configuration file.")
        if geometry.size and min(geometry.size) < 1:
            raise UsageError(f"size must be a positive width and height, got {geometry.size}.")
        self._save(geometry.fit_to_frame(width, height))

    def _save(self, geometry: Geometry) -> None:
        self.current = geometry
        state = self._configured, geometry
        self._store.database.submit_write(partial(self._store.set_camera_state, self._camera, _STATE_KEY, state))
