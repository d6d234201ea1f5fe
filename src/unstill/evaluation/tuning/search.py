"""The search space, which is every parameter with a `search` range that the user did not set, and its optimisation."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any, get_args

import numpy as np

from unstill.core.errors import UsageError
from unstill.core.optional_imports import import_extra
from unstill.evaluation.model_specs import format_spec, get_custom_parameters
from unstill.events.settings import ScanSettings
from unstill.kernels.threads import get_threads
from unstill.models.base import Model
from unstill.models.parameters import Parameter, get_parameters
from unstill.models.registry import DEFAULT, create_from_spec, parse_spec
from unstill.pipeline.frame_loop import Progress

MIN_GAIN = 0.001
"""The minimum score gain that justifies changing a setting."""

_TRIALS_PER_BATCH = 4  # fixed, so that results do not depend on the thread count
_SEARCH_TIME_FRACTION = 0.85  # the rest is for reverting changes without effect
_LOG_SCALE_RATIO = 8  # the minimum high / low of a range that is sampled on a log scale


class DeadlineExceeded(Exception):
    """Ends a trial that is still running at the deadline."""


@dataclass
class Deadline:
    expires_at: float

    @property
    def remaining_seconds(self) -> float:
        return self.expires_at - time.monotonic()

    def raise_if_expired(self) -> None:
        if self.remaining_seconds < 0:
            raise DeadlineExceeded

    def __enter__(self) -> None:
        """Leaving the block expires the deadline, so that Ctrl-C does not wait for running trials."""

    def __exit__(self, *_error: object) -> None:
        self.expires_at = -math.inf


NO_DEADLINE = Deadline(math.inf)


@dataclass(frozen=True)
class SearchResult:
    changes: Changes
    score: float
    trials: int


def import_optuna() -> ModuleType:
    return import_extra("optuna", "Tuning")


def search_parameters(
    space: SearchSpace,
    default_score: float,
    compute_score: Callable[[Changes, Deadline], float],
    *,
    trials: int,
    deadline: Deadline,
    seed: int,
    progress: Progress | None,
) -> SearchResult:
    """Maximise `compute_score` with TPE, then revert each change that gains less than `MIN_GAIN`."""
    optuna = import_optuna()
    distributions = {name: _create_distribution(optuna, parameter) for name, parameter in space.parameters.items()}
    budget_seconds = max(deadline.remaining_seconds, 1e-9)
    search_deadline = Deadline(deadline.expires_at - (1 - _SEARCH_TIME_FRACTION) * budget_seconds)

    def run_trial(changes: Changes, trial_deadline: Deadline = search_deadline) -> float | None:
        try:
            return compute_score(changes, trial_deadline)
        except DeadlineExceeded, UsageError:  # a model may reject a combination of valid values
            return None

    best: tuple[Changes, float] = {}, default_score
    started_count = finished_count = 0
    with (
        _suppress_logging(optuna),
        ThreadPoolExecutor(min(get_threads(), _TRIALS_PER_BATCH), "unstill-trials") as pool,
        search_deadline,
    ):
        sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, constant_liar=True)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        defaults = {name: _clamp_default(parameter) for name, parameter in space.parameters.items()}
        study.add_trial(optuna.trial.create_trial(params=defaults, distributions=distributions, value=default_score))
        while started_count < trials and search_deadline.remaining_seconds > 0 and best[1] < 1:
            batch = [study.ask(distributions) for _ in range(min(_TRIALS_PER_BATCH, trials - started_count))]
            proposals = [{name: _round_significant(value) for name, value in trial.params.items()} for trial in batch]
            for trial, changes, result in zip(batch, proposals, pool.map(run_trial, proposals), strict=True):
                study.tell(trial, result or 0.0)
                finished_count += result is not None
                if result is not None and result > best[1]:
                    best = changes, result
            started_count += len(batch)
            if progress:
                progress(max(started_count / trials, 1 - deadline.remaining_seconds / budget_seconds), 1)

    changes, best_score = (
        {name: value for name, value in best[0].items() if value != space.parameters[name].default},
        best[1],
    )
    for name in list(changes):
        reduced = {other: value for other, value in changes.items() if other != name}
        if (result := run_trial(reduced, deadline)) is not None and result >= best[1] - MIN_GAIN:
            changes, best_score = reduced, result
    return SearchResult(changes, best_score, finished_count)


def _is_range(values: tuple[Any, ...]) -> bool:
    return len(values) == 2 and all(type(value) in (int, float) for value in values)


def _create_distribution(optuna: ModuleType, parameter: Parameter) -> Any:
    values, distributions = parameter.search or (), optuna.distributions
    if not _is_range(values):
        return distributions.CategoricalDistribution(values)
    low, high = values
    is_integer = float not in (get_args(parameter.type) or (parameter.type,))
    return (distributions.IntDistribution if is_integer else distributions.FloatDistribution)(
        low, high, log=0 < _LOG_SCALE_RATIO * low <= high
    )


def _clamp_default(parameter: Parameter) -> Any:
    """Return the value in the search range that is nearest to the default."""
    value, values = parameter.default, parameter.search or ()
    if _is_range(values):
        return values[0] if value is None else min(max(value, values[0]), values[1])
    return value if value in values else values[0]


def _round_significant(value: Any) -> Any:
    """Round to three significant figures before scoring, so that the saved settings give the reported score."""
    return float(f"{value:.3g}") if isinstance(value, float) else value


@contextmanager
def _suppress_logging(optuna: ModuleType) -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


Changes = dict[str, Any]
"""Values other than the defaults, by ``model.NAME`` or ``scan.NAME``."""


class SearchSpace:
    """`settings` are the scan settings that the user set, or None when tuning on masks."""

    def __init__(self, model: str | Model | None, settings: dict[str, Any] | None) -> None:
        self._model_class = type(create_from_spec(model))
        self._fixed_parameters = (
            get_custom_parameters(model) if isinstance(model, Model) else parse_spec(model or DEFAULT)[1]
        )
        self._initial_parameters = create_from_spec(model).parameters
        self._settings = settings or {}
        self.parameters = _get_searchable_parameters("model", self._model_class, self._fixed_parameters)
        if settings is not None:
            self.parameters |= _get_searchable_parameters("scan", ScanSettings, settings)
        if not self.parameters:
            raise UsageError("Every setting that could be tuned was given, so there is nothing to search.")

    def create_model(self, changes: Changes) -> Model:
        return self._model_class(**self._initial_parameters | _select_changes("model", changes))

    def get_settings(self, changes: Changes) -> dict[str, Any]:
        return self._settings | _select_changes("scan", changes)

    def get_spec(self, changes: Changes) -> str:
        return format_spec(self._model_class.name, self._fixed_parameters | _select_changes("model", changes))

    def describe_changes(self, changes: Changes) -> dict[str, tuple[Any, Any]]:
        """Return each change as (default, new value)."""
        return {name: (self.parameters[name].default, value) for name, value in changes.items()}

    def check_writable(self) -> None:
        for name, value in self._fixed_parameters.items():
            if isinstance(value, np.ndarray):
                raise UsageError(f'A settings file cannot hold an array. Give the model as "NAME:{name}=FILE".')


def _get_searchable_parameters(prefix: str, parameter_class: type, fixed: dict[str, Any]) -> dict[str, Parameter]:
    return {
        f"{prefix}.{name}": parameter
        for name, parameter in get_parameters(parameter_class).items()
        if parameter.search and name not in fixed
    }


def _select_changes(prefix: str, changes: Changes) -> dict[str, Any]:
    return {name.partition(".")[2]: value for name, value in changes.items() if name.startswith(f"{prefix}.")}
