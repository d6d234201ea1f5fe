import shutil
import textwrap
from collections.abc import Callable
from typing import Any

from unstill.cli.options import Format
from unstill.report.tables import print_rows
lazy from unstill.models.base import Model
lazy from unstill.models.parameters import get_parameters
lazy from unstill.models.registry import describe_models


def models(name: str | None = None, /, *, format: Format = "table") -> None:
    """List the models, their parameters and their papers.

    Parameters
    ----------
    name
        One model, with what each of its parameters means.
    """
    descriptions = describe_models(name)
    if format == "table":
        _print_text(descriptions, _format_parameter_details if name else _format_parameter_list)
        if not name:
            print("\nChoose one with --model NAME:KEY=VALUE,... `unstill models NAME` explains its parameters.")
    elif format == "csv":
        rows = [
            {"model": model["name"], "paper": model["paper"], **parameter}
            for model in descriptions
            for parameter in model["parameters"]
        ]
        print_rows(rows, ["model", "name", "default", "low", "high", "choices", "help", "paper"], format)
    else:
        print_rows(descriptions, [], format)


def _print_text(descriptions: list[dict[str, Any]], format_parameters: Callable[[list[dict[str, Any]]], str]) -> None:
    shared = get_parameters(Model)
    for model in descriptions:
        title = model["name"] + " (the default)" * model["default"]
        print(*filter(None, [title, _wrap_text(model["summary"], 2), _wrap_text(model["paper"], 2)]), sep="\n")
        print(
            format_parameters([parameter for parameter in model["parameters"] if parameter["name"] not in shared]),
            end="\n\n",
        )
    print("Every model also has")
    print(format_parameters([parameter for parameter in descriptions[-1]["parameters"] if parameter["name"] in shared]))


def _format_parameter_list(parameters: list[dict[str, Any]]) -> str:
    return _wrap_text(", ".join(map(_format_default, parameters)), 4)


def _format_parameter_details(parameters: list[dict[str, Any]]) -> str:
    lines = []
    for parameter in parameters:
        limits = [
            f"{word} {parameter[key]:g}"
            for word, key in (("from", "low"), ("to", "high"))
            if parameter[key] is not None
        ]
        allowed = " or ".join(map(str, parameter["choices"])) or " ".join(limits)
        lines += [
            f"\n  {_format_default(parameter)}" + f"  ({allowed})" * bool(allowed),
            _wrap_text(parameter["help"], 6),
        ]
    return "\n".join(lines)


def _format_default(parameter: dict[str, Any]) -> str:
    """Format ``name=default`` in command-line syntax."""
    value = parameter["default"]
    return f"{parameter['name']}=" + (f"{value:g}" if isinstance(value, float) else str(value).lower())


def _wrap_text(text: str, indent: int) -> str:
    width, margin = min(max(shutil.get_terminal_size().columns, 40), 120), " " * indent
    return textwrap.fill(text, width, initial_indent=margin, subsequent_indent=margin, break_on_hyphens=False)
