"""The models by name."""

import inspect
import pkgutil
import re
from typing import Any

from unstill.core.atomic_files import PathLike
from unstill.core.errors import UsageError
from unstill.core.output_guard import register_inputs
from unstill.models import storage
from unstill.models.base import Model
from unstill.models.parameters import format_suggestion, get_parameters

DEFAULT = "fusion"

MODELS: dict[str, str] = {
    "fusion": "unstill.models.fusion.model:Fusion",
    "plate": "unstill.models.plates.plate:Plate",
    "difference": "unstill.models.plates.picture:Difference",
    "median": "unstill.models.plates.picture:Median",
    "hybrid": "unstill.models.plates.hybrid:Hybrid",
    "texture": "unstill.models.texture.model:Texture",
    "stauffer-grimson": "unstill.models.mixtures.stauffer_grimson:StaufferGrimson",
    "kaewtrakulpong": "unstill.models.mixtures.kaewtrakulpong:KaewTraKulPong",
    "lee": "unstill.models.mixtures.lee:Lee",
    "mog2": "unstill.models.mixtures.mog2:Mog2",
    "knn": "unstill.models.knn.model:Knn",
}
"""The import path of each class, so that only the one in use is imported."""


def get_model_class(name: str) -> type[Model]:
    key = str(name).strip().lower().replace("_", "-")
    if key not in MODELS:
        raise UsageError(f"There is no model named {name!r}. {format_suggestion(key, MODELS)}")
    return pkgutil.resolve_name(MODELS[key])


def create(name: str = DEFAULT, **parameters: Any) -> Model:
    """Create a model by name, or from a ``--model`` value. `unstill models` lists the names and their parameters.

    Examples
    --------
    >>> create("mog2", history=200)
    Mog2(history=200)
    >>> create("mog2:history=200")
    Mog2(history=200)
    """
    name, spec_parameters = parse_spec(str(name))
    model_class, parameters = get_model_class(name), spec_parameters | parameters
    known = get_parameters(model_class)
    for key in parameters:
        if key not in known:
            raise UsageError(f"The {model_class.name} model has no parameter {key!r}. {format_suggestion(key, known)}")
    return model_class(**parameters)


def describe_models(name: str | None = None) -> list[dict[str, Any]]:
    """Every model, or the one named, with its paper and parameters: what `unstill models --format json` prints.

    Examples
    --------
    >>> describe_models("fusion")[0]["default"]
    True
    """
    fields = ("name", "default", "low", "high", "choices", "help")
    return [
        {
            "name": model_class.name,
            "default": model_class.name == DEFAULT,
            "summary": " ".join((inspect.getdoc(model_class) or "").split("\n\n")[0].split()),
            "paper": model_class.paper,
            "parameters": [
                {key: getattr(metadata, key) for key in fields} for metadata in get_parameters(model_class).values()
            ],
        }
        for model_class in map(get_model_class, [name] if name else MODELS)
    ]


def parse_spec(spec: str) -> tuple[str, dict[str, str]]:
    """Split ``NAME[:KEY=VALUE,...]``. A value may hold commas, as a range or a path does.

    Examples
    --------
    >>> parse_spec("mog2:history=200, value-range=0,4095")
    ('mog2', {'history': '200', 'value_range': '0,4095'})
    """
    name, _, rest = spec.partition(":")
    parameters = {}
    for pair in filter(None, re.split(r",\s*(?=[\w-]+\s*=)", rest.strip(", "))):
        key, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"Write a model as NAME:KEY=VALUE,KEY=VALUE. In {spec!r}, {pair!r} has no value.")
        parameters[key.strip().lower().replace("-", "_")] = value.strip()
    return name.strip(), parameters


def create_from_spec(spec: str | Model | None = None, **defaults: Any) -> Model:
    """Create a model from ``NAME[:KEY=VALUE,...]``, with `defaults` for omitted keys. A model is returned unchanged."""
    if isinstance(spec, Model):
        register_inputs(*getattr(spec, "_input_paths", ()))  # files that it read when it was constructed
        return spec
    name, parameters = parse_spec(DEFAULT if spec is None else str(spec))
    return create(name, **defaults | parameters)


def load(path: PathLike) -> Model:
    """Resume a model that `Model.save` wrote."""
    with storage.open_snapshot(path) as (header, arrays):
        return storage.restore(get_model_class(header.model), header, arrays)
