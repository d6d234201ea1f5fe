"""Options that `evaluate` and `tune` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from unstill.cli.options import TIME, ZONES

LabelledPath = Annotated[
    Path,
    Parameter(
        name="PATH",
        help="A CDnet tree or one video's directory; a CSV file of event times; or video to pair with --labels.",
    ),
]
Labels = Annotated[
    Path | None,
    Parameter(help="A directory of masks; a CSV file with file, start and end; or, for evaluate, a track file."),
]


@Parameter(name="*", group=Group("With event times, as for scan", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class EventOptions:
    min_area: Annotated[float | None, Parameter(help="The minimum object area, in source pixels.")] = None
    min_length: Annotated[float | None, TIME, Parameter(help="Ignore motion that does not last this long.")] = None
    merge: Annotated[float | None, TIME, Parameter(help="A pause of up to this long does not end an event.")] = None
    max_pause: Annotated[
        float | None, TIME, Parameter(help="An object may stop in view this long within one event.")
    ] = None
    max_length: Annotated[float | None, TIME, Parameter(help="Split events that are longer.")] = None
    zones: Annotated[list[str] | None, ZONES, Parameter(name=["--zone", "--zones"], help="Count motion only here.")] = (
        None
    )
    exclude: Annotated[list[str] | None, ZONES, Parameter(help="Ignore a region of the frame.")] = None
    rate: Annotated[float | None, Parameter(help="Analyse at most this many frames a second.")] = None

    def to_settings(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}
