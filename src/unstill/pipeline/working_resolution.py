"""Selects a model's working resolution from the smallest object that it must detect."""

import math

from unstill.models.base import Model
from unstill.models.parameters import get_parameters

_MIN_OBJECT_SIDE = 2.5  # pixels at the working resolution


def copy_for_min_area(model: Model, min_area: float, width: int, height: int) -> Model:
    """Return an untrained copy of `model` whose `size`, if left at its default, resolves objects of `min_area`."""
    parameters = model.parameters
    size_parameter = get_parameters(type(model)).get("size")
    if size_parameter and parameters["size"] == size_parameter.default and min_area < math.inf:
        factor = max(int(math.sqrt(min_area) / _MIN_OBJECT_SIDE), 1)
        parameters["size"] = max(size_parameter.default, math.ceil(max(width, height) / factor))
    return type(model)(**parameters)
