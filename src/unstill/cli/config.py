"""`--config FILE.toml`: a key for each option, at the top for every command that has it, or under `[command]`."""

import difflib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from cyclopts import App, Argument, ArgumentCollection
from cyclopts.config import Dict

from unstill.cli.commands import COMMANDS
from unstill.cli.error_messages import find_model_with_parameter
from unstill.core.errors import UsageError
from unstill.core.toml_reader import read_toml

_END_OPTIONS = {"end", "duration"}  # alternatives, so a flag for either overrides both keys


class SettingsFile:
    """A validated settings file. Cyclopts calls it to fill in the options that no flag has set."""

    def __init__(self, path: Path, app: App, command: str) -> None:
        self._path, self._app = path, app
        self._shared = self._normalise_keys(read_toml(path))
        self._sections = {
            name: self._normalise_keys(self._shared.pop(name))
            for name in COMMANDS
            if isinstance(self._shared.get(name), dict)
        }
        self.threads = self._pop_global_option("threads", command, None)
        self.quiet, self.verbose = (self._pop_global_option(name, command, False) for name in ("quiet", "verbose"))
        for name, value in {"quiet": self.quiet, "verbose": self.verbose}.items():
            if not isinstance(value, bool):
                raise UsageError(f"In {path}, {name} must be true or false, not {value!r:.60}.")
        for name, section in self._sections.items():
            self._check_known_keys(section, [name], f" under [{name}]")

    def __call__(self, app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
        if not commands:
            return
        command_options = _get_option_names(arguments)
        self._check_known_keys([key for key in self._shared if key not in command_options], list(COMMANDS))
        values = {key: value for key, value in self._shared.items() if key in command_options} | self._sections.get(
            commands[0], {}
        )
        flags = _get_option_names(argument for argument in arguments if argument.tokens)
        if flags & _END_OPTIONS and command_options >= _END_OPTIONS:
            values = {key: value for key, value in values.items() if key not in _END_OPTIONS}
        if isinstance(model := values.get("model"), dict):
            values["model"] = self._format_model_spec(model)
        Dict(values, source=str(self._path), use_commands_as_keys=False)(app, commands, arguments)

    def _pop_global_option(self, key: str, command: str, default: Any) -> Any:
        """Remove and return a global option, which is needed before the command is parsed."""
        section_values = {name: section.pop(key) for name, section in self._sections.items() if key in section}
        return section_values.get(command, self._shared.pop(key, default))

    def _normalise_keys(self, table: dict[str, Any]) -> dict[str, Any]:
        """Convert keys to option names: `min_length` and `Min-Length` become `min-length`."""
        result: dict[str, Any] = {}
        for key, value in table.items():
            if (option := key.lower().replace("_", "-")) in result:
                raise UsageError(f"{self._path} sets {option} twice.")
            result[option] = value
        return result

    def _format_model_spec(self, table: dict[str, Any]) -> str:
        if "name" not in table:
            raise UsageError(f'In {self._path}, the model table needs a name, such as name = "mog2".')
        parameters = ",".join(f"{key}={value}" for key, value in table.items() if key != "name")
        return f"{table['name']}:{parameters}".removesuffix(":")

    def _check_known_keys(self, keys: Collection[str], commands: list[str], location: str = "") -> None:
        if not keys:
            return
        known_options = {
            option for name in commands for option in _get_option_names(self._app[name].assemble_argument_collection())
        }
        for key in keys:
            if key not in known_options:
                hint = "".join(
                    f" Did you mean {match!r}?" for match in difflib.get_close_matches(key, known_options, 1)
                )
                if model := find_model_with_parameter(key):
                    hint = f' A model\'s parameter goes under [model], with name = "{model}".'
                raise UsageError(f"{self._path} has an unknown key{location}: {key!r:.60}.{hint}")


def _get_option_names(arguments: Iterable[Argument]) -> set[str]:
    return {name[2:].split(".")[0] for argument in arguments for name in argument.names if name.startswith("--")}
