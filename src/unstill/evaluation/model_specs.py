"""Formatting of model specs, ``NAME:KEY=VALUE,...``, which name the models in results."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from unstill.models.base import Model
from unstill.models.parameters import get_parameters


def get_custom_parameters(model: Model) -> dict[str, Any]:
    """Return the parameters that differ from their defaults."""
    declarations = get_parameters(type(model))
    return {
        name: value
        for name, value in model.parameters.items()
        if isinstance(value, np.ndarray) or value != declarations[name].default
    }


def format_spec(name: str, parameters: Mapping[str, Any]) -> str:
    """Return the spec that `--model` accepts.

    Examples
    --------
    >>> format_spec("mog2", {"history": 200, "shadows": False, "value_range": (0.0, 4095.0)})
    'mog2:history=200,shadows=false,value_range=0.0,4095.0'
    """
    return f"{name}:{','.join(f'{key}={_format_value(value)}' for key, value in parameters.items())}".removesuffix(":")


def get_model_name(model: str | Model) -> str:
    return model.strip() if isinstance(model, str) else format_spec(model.name, get_custom_parameters(model))


def _format_value(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return "<array>"
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
