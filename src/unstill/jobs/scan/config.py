"""The options that apply to all inputs of a scan. Each worker process receives a copy."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from unstill.events.records import Event
from unstill.events.settings import ScanSettings
from unstill.jobs.scan.clock_range import ClockRange
from unstill.models.base import Model
from unstill.models.parameters import get_parameters
from unstill.pipeline.working_resolution import copy_for_min_area

_MIN_FAST_DECODE_AREA = 64  # one 8x8 transform block


@dataclass(frozen=True, kw_only=True)
class OutputConfig:
    """The absolute output directory, and the clip options of `scan`. Padding is in seconds."""

    directory: Path
    clips: bool
    boxes: bool
    before: float
    after: float


@dataclass(frozen=True)
class ScanConfig:
    model: Model
    settings: ScanSettings
    output: OutputConfig | None = None
    start: float = 0.0
    end: float = math.inf
    fps: float | None = None
    hwaccel: str | None = None
    join: bool = False
    clock_range: ClockRange = field(default_factory=ClockRange)

    @property
    def allows_fast_decode(self) -> bool:
        """Whether the model downscales frames enough to average out the block edges of unfiltered decoding."""
        size = get_parameters(type(self.model)).get("size")
        has_default_size = size is not None and self.model.parameters["size"] == size.default
        return has_default_size and self.settings.smallest_explicit_area >= _MIN_FAST_DECODE_AREA

    def selects_event(self, event: Event) -> bool:
        """Apply the filters. They act on finished events, so changing one needs no new analysis."""
        is_in_range = self.clock_range.overlaps_interval(event.clock, event.length)
        return is_in_range and self.settings.selects_objects(event.objects)

    def create_model(self, width: int, height: int) -> Model:
        """Return an untrained copy of `model`, with a working resolution that suits the smallest object."""
        return copy_for_min_area(self.model, self.settings.smallest_explicit_area, width, height)
