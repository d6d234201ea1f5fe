"""The validated measurement options that `track` and `measure` share."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from unstill.analytics.calibration import Calibration, Units
from unstill.analytics.lines import Line, parse_lines
from unstill.core.errors import UsageError
from unstill.core.timecode import parse_time
from unstill.tracking.geometry_parser import check_inside_frame

DEFAULT_MIN_IMMOBILITY = 2.0


@dataclass(frozen=True)
class MeasurementOptions:
    """See `unstill.measure`. `immobility_speed` is in ``units.speed``, and times are seconds."""

    lines: list[Line]
    calibration: Calibration | None
    units: Units
    interval: float | None
    immobility_speed: float | None
    min_immobility: float

    @classmethod
    def parse(
        cls,
        lines: Iterable[Line | str] = (),
        calibration: Calibration | str | None = None,
        speed_unit: str | None = None,
        interval: float | str | None = None,
        immobility_speed: float | None = None,
        min_immobility: float | str = DEFAULT_MIN_IMMOBILITY,
    ) -> MeasurementOptions:
        if calibration is not None and not isinstance(calibration, Calibration):
            calibration = Calibration.parse(str(calibration))
        if (seconds := None if interval is None else parse_time(interval)) == 0:
            raise UsageError("interval must be above 0 seconds.")
        if immobility_speed is not None and not 0 < immobility_speed < math.inf:
            raise UsageError(f"immobility_speed must be above 0, not {immobility_speed}.")
        units = Units.from_calibration(calibration, speed_unit)
        return cls(parse_lines(lines), calibration, units, seconds, immobility_speed, parse_time(min_immobility))

    def fit_to_frame(self, width: int, height: int, pixel_aspect: float) -> MeasurementOptions:
        """Return the options for frames of this geometry. Raise if a line or the calibration is outside them."""
        for line in self.lines:
            check_inside_frame((line.start, line.end), width, height, line.display_name)
        if self.calibration is None:
            return self
        check_inside_frame(self.calibration.points, width, height, "The calibration")
        return replace(self, calibration=replace(self.calibration, pixel_aspect=pixel_aspect))
