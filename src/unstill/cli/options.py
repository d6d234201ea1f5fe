"""Options that several commands share. A command annotates its parameters with these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter, Token
lazy import msgspec

from unstill.core.errors import UsageError
from unstill.core.timecode import parse_time
lazy from unstill.tracking.zones import Zone


def _parse_seconds(_value_type: object, tokens: Sequence[Token]) -> float:
    return parse_time(tokens[0].value)


def _parse_zone_tokens(_value_type: object, tokens: Sequence[Token]) -> list[Any]:
    """Cyclopts passes the tables of a settings file as JSON text."""
    try:
        return [
            msgspec.json.decode(token.value, type=Zone)
            if token.source != "cli" and token.value[:1] == "{"
            else token.value
            for token in tokens
        ]
    except msgspec.DecodeError as error:
        raise UsageError(f"A zone in {tokens[0].source} is invalid: {error}.") from None


FLAG = Parameter(negative=(), show_default=False)
ZONES = Parameter(converter=_parse_zone_tokens, json_list=False, metavar="ZONE")
TIME = Parameter(converter=_parse_seconds, metavar="TIME")
"""For any option that is a time: ``Annotated[float, TIME]`` takes 90, 1.5s, 1:30 and so on."""

Input = Annotated[
    str,
    Parameter(name="INPUT", help="A video, a directory or glob of images, a URL, or - for stdin."),
]
Model = Annotated[
    str | None,
    Parameter(
        name="--model", metavar="MODEL", help="NAME or NAME:KEY=VALUE,... By default fusion. See `unstill models`."
    ),
]
Start = Annotated[
    float | None, TIME, Parameter(help="Start at this time, in seconds or with a unit: 90, 1.5s, 1:30 or 00:01:30.250.")
]
End = Annotated[float | None, TIME, Parameter(help="Stop at this time.")]
Fps = Annotated[float | None, Parameter(help="Frames a second of input without timestamps, such as images.")]
Format = Annotated[
    Literal["table", "json", "jsonl", "csv"], Parameter(metavar="FORMAT", help="How to print the result.")
]
Overwrite = Annotated[
    bool, FLAG, Parameter(help="Allow an output to replace a file that unstill did not write. Never an input.")
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class InputFlags:
    """A command declares ``input_flags: InputFlags = DEFAULT_INPUT_FLAGS``, and passes on ``**vars(input_flags)``."""

    start: Start = None
    end: End = None
    fps: Fps = None


DEFAULT_INPUT_FLAGS = InputFlags()
