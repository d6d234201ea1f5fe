"""Declaring a model's parameters once, for checking, the command line, the manual and tuning."""

import dataclasses
import difflib
import functools
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin

import msgspec
import numpy as np

from unstill.core.errors import UsageError

_KEYWORD_VALUES = {"yes": True, "on": True, "no": False, "off": False, "none": None}


@dataclasses.dataclass(frozen=True)
class Parameter:
    """The metadata of one parameter.

    `low` and `high` are inclusive limits. `search` is the range or the choices worth trying when tuning.
    `convert` checks and converts a value of a non-scalar type, such as an image.
    """

    default: Any
    help: str
    low: float | None = None
    high: float | None = None
    search: tuple[Any, ...] | None = None
    convert: Callable[[Any], Any] | None = None
    name: str = ""
    type: Any = None

    @property
    def choices(self) -> tuple[Any, ...]:
        return get_args(self.type) if get_origin(self.type) is Literal else ()

    def check(self, value: Any) -> Any:
        """Validate `value` and convert it to the parameter's type. Strings are parsed as command-line values."""
        if self.convert:
            return self.convert(value)
        plain = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
        if isinstance(plain, str):
            plain = plain.strip().lower() if self.choices else _parse_scalar(plain)
        try:
            checked = msgspec.convert(plain, self.type, strict=False)
        except msgspec.ValidationError:
            raise UsageError(f"{self.name} must be {self._describe_expected_value()}, not {value!r}.") from None
        if isinstance(checked, int | float) and not self._is_in_range(checked):
            raise UsageError(f"{self.name} must be {self._describe_expected_value()}, not {value!r}.")
        return checked

    def _is_in_range(self, number: float) -> bool:
        low, high = -math.inf if self.low is None else self.low, math.inf if self.high is None else self.high
        return low <= number <= high and abs(number) < 2**53

    def _describe_expected_value(self) -> str:
        if self.choices:
            return "one of " + ", ".join(map(str, self.choices))
        value_types = get_args(self.type) or (self.type,)
        if bool in value_types:
            return "true or false"
        noun = "a number" if float in value_types else "an integer"
        if self.low is None:
            return noun
        return f"{noun} of at least {self.low:g}" if self.high is None else f"{noun} from {self.low:g} to {self.high:g}"


def _parse_scalar(text: str) -> Any:
    """Parse a number, boolean or None, such as ``.5``, ``+3`` and ``on``."""
    word = text.strip().lower()
    for number_type in int, float:
        with suppress(ValueError):
            return number_type(word)
    return _KEYWORD_VALUES.get(word, word)


def parameter[T](
    default: T,
    help: str,
    *,
    low: float | None = None,
    high: float | None = None,
    search: tuple[Any, ...] | None = None,
    convert: Callable[[Any], Any] | None = None,
) -> T:
    """Declare a field of a model's dataclass. See `Parameter`."""
    metadata = Parameter(default, help, low, high, search, convert)
    return dataclasses.field(default=default, metadata={"parameter": metadata})


@functools.cache
def get_parameters(model_class: type) -> dict[str, Parameter]:
    """Return the parameters of a model class by name, the shared ones first."""
    return {
        field.name: dataclasses.replace(field.metadata["parameter"], name=field.name, type=field.type)
        for field in dataclasses.fields(model_class)
        if "parameter" in field.metadata
    }


def format_suggestion(word: str, known: Iterable[str] | Mapping[str, Any]) -> str:
    """Suggest the closest of the `known` names, or list them all."""
    matches = difflib.get_close_matches(word, list(known), 1)
    return f"Did you mean {matches[0]}?" if matches else f"Choose from {', '.join(known)}."
