"""Usage errors that are common to all commands, with the correction for each."""

import re
from collections.abc import Sequence
from dataclasses import is_dataclass
from difflib import get_close_matches
from pathlib import Path

import cyclopts

from unstill.cli.commands import COMMANDS
from unstill.cli.dvr_scan import get_advice
from unstill.core.atomic_files import is_url_as_path
from unstill.core.errors import UsageError
lazy from unstill.models.registry import DEFAULT, describe_models

_NOT_LOCAL_MESSAGE = "must be a file or directory on disk, not a URL"


def check_no_empty_arguments(arguments: Sequence[str]) -> None:
    """An unset shell variable would otherwise be read as the working directory."""
    for previous, token in zip(["", *arguments], arguments, strict=False):
        if not token or re.fullmatch(r"--[\w-]+=", token):
            option = token.removesuffix("=") or previous
            raise UsageError(f"The value of {option} is empty." if option.startswith("-") else "An argument is empty.")


def validate_local_path(_value_type: object, value: object) -> None:
    """Reject a URL given for a path option. Cyclopts calls this for every option."""
    if is_dataclass(value):  # Cyclopts validates a flattened group of options as one value.
        for name, field_value in vars(value).items():
            if _contains_url(field_value):
                raise ValueError(f"--{name.replace('_', '-')} {_NOT_LOCAL_MESSAGE}")
    elif _contains_url(value):
        raise ValueError(_NOT_LOCAL_MESSAGE)


def _contains_url(value: object) -> bool:
    return any(
        isinstance(item, Path) and is_url_as_path(item) for item in (value if isinstance(value, list) else [value])
    )


def format_parser_error(error: cyclopts.CycloptsError) -> str:
    """Return a one-line message for a Cyclopts error."""
    error.verbose = False
    match error:
        case cyclopts.UnknownCommandError(unused_tokens=[token, *_]):
            return _format_unknown_command(token)
        case cyclopts.UnknownOptionError():
            return _format_unknown_option(error)
        case cyclopts.UnusedCliTokensError(unused_tokens=[token, *_]):
            return (
                f'"{token}" is one argument too many. Put a value that holds spaces or a * in quotes, '
                "and repeat an option to give it several values."
            )
        case cyclopts.MissingArgumentError(argument=cyclopts.Argument() as argument) if argument.required:
            if error.keyword:
                return f"{error.keyword} needs a value."
            return (
                f"{' or '.join(argument.names)} is missing. See: unstill {' '.join(error.command_chain or ())} --help"
            )
        case cyclopts.ValidationError(argument=cyclopts.Argument() as argument):
            return f"{argument.name} {error.exception_message}.".removeprefix("* ")
    return str(error)


def _format_unknown_command(token: str) -> str:
    if token.startswith("-"):
        return f"The command comes first, and {token} after it. Choose from {', '.join(COMMANDS)}."
    if matches := get_close_matches(token.lower(), COMMANDS, 1):
        return f'There is no command "{token}". Did you mean "{matches[0]}"?'
    return f'There is no command "{token}". Begin with one of {", ".join(COMMANDS)}.'


def _format_unknown_option(error: cyclopts.UnknownOptionError) -> str:
    option = (error.token.keyword or error.token.value).partition("=")[0]
    if error.command_chain and error.command_chain[0] == "scan" and (advice := get_advice(option)):
        return f"Unknown option: {option}. In place of DVR-Scan's, {advice}."
    if model := find_model_with_parameter(name := option.lstrip("-").replace("-", "_")):
        return f"Unknown option: {option}. A model's parameter is given as in --model {model}:{name}=VALUE."
    return str(error)


def find_model_with_parameter(parameter: str) -> str | None:
    """Return the name of a model that has `parameter`, preferring the default model and mog2."""
    name = parameter.replace("-", "_")
    model_names = [
        model["name"] for model in describe_models() if any(item["name"] == name for item in model["parameters"])
    ]
    return next((item for item in (DEFAULT, "mog2", *model_names) if item in model_names), None)
