"""The result of tuning, and its TOML settings file."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from unstill.core.atomic_files import PathLike, write_file_atomically
from unstill.core.output_guard import check_output
from unstill.events.settings import ScanSettings
from unstill.models.registry import create_from_spec, parse_spec
from unstill.report.tables import escape_control_characters


class Gain(NamedTuple):
    """The score of the starting settings, and of the best that the search found."""

    before: float
    after: float

    @property
    def gain(self) -> float:
        return self.after - self.before


@dataclass(frozen=True, kw_only=True)
class TuningResult:
    """The result of `unstill.tune`.

    Attributes
    ----------
    model : str
        The model to use, as ``NAME:KEY=VALUE,...``.
    settings : dict
        The settings to give to `scan`. Empty where masks were tuned.
    changes : dict
        Each changed parameter as (default, new value). Empty if the defaults were kept.
    measure : str
        The name of the score.
    searched, left_out : Gain
        The scores on the search set and on the holdout set. Only the second is unbiased.
    left_out_labels : str
        A description of the holdout set.
    """

    model: str
    settings: dict[str, Any]
    changes: dict[str, tuple[Any, Any]]
    measure: str
    searched: Gain
    left_out: Gain
    left_out_labels: str
    trials: int
    seconds: float
    notes: list[str]

    @property
    def improved(self) -> bool:
        return bool(self.changes)

    @property
    def summary(self) -> str:
        before, after = self.left_out
        if self.improved:
            improvement = f"{self.measure.capitalize()} rose from {before:.3f} to {after:.3f}"
            return f"{improvement} on the holdout set: {self.left_out_labels}."
        if self.searched.before == 1:
            return "The defaults are kept: they make no mistake on the labels that were searched."
        if not self.trials:
            return "The defaults are kept: no trial finished in time. Raise the time limit, or use shorter clips."
        if self.searched.gain > 0:
            return f"The defaults are kept: on the holdout set they score {before:.3f}, and the best trial {after:.3f}."
        return f"The defaults are kept: none of {self.trials} trials beat them."

    def to_dict(self) -> dict[str, Any]:
        """Return the document that `unstill tune --format json` prints."""
        gains = {
            name: value._asdict() | {"gain": value.gain}
            for name, value in vars(self).items()
            if isinstance(value, Gain)
        }
        changes = {name: {"default": default, "tuned": tuned} for name, (default, tuned) in self.changes.items()}
        return (
            vars(self) | gains | {"improved": self.improved, "changes": changes, "settings": self._serialise_settings()}
        )

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the TOML file that ``--config`` loads. Only with `overwrite` may it replace a user's own file."""
        name, texts = parse_spec(self.model)
        values = create_from_spec(self.model).parameters
        parameters = {key: values[key] if isinstance(values[key], int | float) else text for key, text in texts.items()}
        table = msgspec.toml.encode(self._serialise_settings() | {"model": {"name": name} | parameters})
        with write_file_atomically(check_output(path, overwrite=overwrite)) as temporary_path:
            temporary_path.write_bytes(
                f"# From unstill tune. {escape_control_characters(self.summary)}\n".encode() + table
            )

    def _serialise_settings(self) -> dict[str, Any]:
        settings = ScanSettings.from_names(self.settings).resolve_paths()
        return _remove_none(
            msgspec.to_builtins({name: getattr(settings, name) for name in self.settings}, enc_hook=str)
        )


def _remove_none(value: Any) -> Any:
    """TOML has no null."""
    if isinstance(value, dict):
        return {key: _remove_none(item) for key, item in value.items() if item is not None}
    return [_remove_none(item) for item in value] if isinstance(value, list | tuple) else value
