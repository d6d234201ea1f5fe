"""What counts as an event."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from unstill.classification.labels import is_label_selected, parse_labels
from unstill.classification.object_detector import resolve_detector_name
from unstill.classification.records import LabelledObject
from unstill.core.errors import UsageError
from unstill.core.timecode import parse_time
from unstill.models.parameters import format_suggestion, get_parameters, parameter
from unstill.tracking.zones import Zone, parse_zones

_MIN_MAX_LENGTH = 1.0


def _create_time_parser(name: str) -> Callable[[str | float], float]:
    def parse_seconds(value: str | float) -> float:
        try:
            return parse_time(value)
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None

    return parse_seconds


def _parse_max_length(value: str | float | None) -> float | None:
    seconds = None if value is None else _create_time_parser("max_length")(value)
    if seconds is not None and seconds < _MIN_MAX_LENGTH:
        raise UsageError(f"max_length must be at least {_MIN_MAX_LENGTH:g} s, not {seconds:g}.")
    return seconds


@dataclass(frozen=True, kw_only=True, eq=False)
class ScanSettings:
    """What counts as an event. `scan` and `MotionDetector` take each field by name; times may be text.

    Examples
    --------
    >>> ScanSettings(min_length="1.5s", zones=["door=10,20 90,80"]).min_length
    1.5
    """

    min_area: float | None = parameter(
        None,
        "The smallest object, in source pixels. By default 100 in 1080p, and 36 in small frames.",
        low=1,
        search=(16, 2000),
    )
    min_length: float = parameter(
        0.1,
        "Ignore motion shorter than this, in seconds.",
        search=(0.1, 3.0),
        convert=_create_time_parser("min_length"),
    )
    merge: float = parameter(
        2.0,
        "Merge events that are at most this many seconds apart.",
        search=(0.5, 10.0),
        convert=_create_time_parser("merge"),
    )
    max_pause: float = parameter(
        60.0,
        "An object that stops in view and moves again within this many seconds gives one event.",
        convert=_create_time_parser("max_pause"),
    )
    max_length: float | None = parameter(
        None, "Split events longer than this many seconds. For live input, 120 by default.", convert=_parse_max_length
    )
    rate: float = parameter(10.0, "Analyse at most this many frames a second.", low=0.01, high=1000)
    zones: Sequence[Zone | str] = parameter((), "Only motion in these zones counts.", convert=parse_zones)
    exclude: Sequence[Zone | str] = parameter(
        (), "Regions of the frame to ignore.", convert=partial(parse_zones, noun="exclusion")
    )
    detect: bool = parameter(False, "Label each moving object as person, vehicle, animal or unknown.")
    detector: str | None = parameter(
        None,
        "The Hugging Face hub name or the directory of an object-detection model. Implies `detect`.",
        convert=resolve_detector_name,
    )
    classes: Sequence[str] = parameter(
        (), "Report only events with one of these labels. Implies `detect`.", convert=parse_labels
    )
    keep_unknown: bool = parameter(True, "With `classes`, also report events with an object of unknown class.")

    def __post_init__(self) -> None:
        settings_class: type = type(self)
        for name, description in get_parameters(settings_class).items():
            object.__setattr__(self, name, description.check(getattr(self, name)))
        if self.classes or self.detector:
            object.__setattr__(self, "detect", True)

    def selects_objects(self, objects: Sequence[LabelledObject]) -> bool:
        """Return whether `classes` selects an event with these objects. One without any counts as unknown."""
        labels = [labelled.label for labelled in objects] or ["unknown"]
        return any(is_label_selected(label, self.classes, self.keep_unknown) for label in labels)

    @classmethod
    def from_names(cls, values: Mapping[str, Any]) -> ScanSettings:
        """Create settings from a mapping. An unknown name raises UsageError with a suggestion."""
        settings_class: type = cls
        for name in values.keys() - (known_names := get_parameters(settings_class)).keys():
            raise UsageError(f"There is no scan setting {name!r}. {format_suggestion(name, known_names)}")
        return cls(**values)

    def resolve_paths(self) -> ScanSettings:
        """Return a copy with absolute zone file paths, because a worker may have another working directory."""
        zones, exclude = (
            [
                msgspec.structs.replace(zone, file=zone.file and str(Path(zone.file).absolute()))
                for zone in parse_zones(*arguments)
            ]
            for arguments in [(self.zones, "zone"), (self.exclude, "exclusion")]
        )
        return replace(self, zones=zones, exclude=exclude)

    def get_min_area(self, width: int, height: int) -> float:
        """Return the minimum object area for this frame size, outside zones that set their own."""
        return self.min_area or max(6.0, max(width, height) / 192) ** 2

    @property
    def smallest_explicit_area(self) -> float:
        """The smallest `min_area` that was set globally or for a zone, or infinity."""
        return min(
            self.min_area or math.inf, *(zone.min_area or math.inf for zone in parse_zones(self.zones)), math.inf
        )
