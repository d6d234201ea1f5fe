"""`unstill.tune`."""

import time
from numbers import Integral
from pathlib import Path
from typing import Any

from unstill.core.atomic_files import PathLike
from unstill.core.errors import UsageError
from unstill.core.output_guard import protect_inputs
from unstill.core.timecode import parse_time
from unstill.evaluation.events.labels import EventLabels
from unstill.evaluation.label_discovery import check_input, check_report_path, find_labels
from unstill.evaluation.track_labels import has_track_labels
from unstill.evaluation.tuning.frame_cache import FrameCache
from unstill.evaluation.tuning.objectives import EventObjective, MaskObjective, Objective
from unstill.evaluation.tuning.result import Gain, TuningResult
from unstill.evaluation.tuning.search import (
    MIN_GAIN,
    NO_DEADLINE,
    Changes,
    Deadline,
    SearchSpace,
    import_optuna,
    search_parameters,
)
from unstill.events.settings import ScanSettings
from unstill.models.base import Model
from unstill.pipeline.frame_loop import Progress
from unstill.pipeline.time_range import TimeRange


@protect_inputs()
def tune(
    path: PathLike,
    output: PathLike | None = None,
    *,
    model: str | Model | None = None,
    labels: PathLike | None = None,
    time_limit: float | str = 240,
    trials: int = 200,
    seed: int = 0,
    start: float | str | None = None,
    end: float | str | None = None,
    fps: float | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> TuningResult:
    """Search for the settings that score best on labelled footage. It needs Optuna: ``pip install optuna``.

    About a third of the labels are held out from the search. The result is kept only if it does better on those too.

    Parameters
    ----------
    path, labels
        The footage and its masks or event times, as for `evaluate`.
    output : path, optional
        A TOML file to write, which ``--config`` loads.
    model : str or Model, optional
        ``NAME[:KEY=VALUE,...]``. The parameters that it sets stay as they are.
    time_limit : time
        When to stop searching. Decoding counts; scoring the starting settings and the result always finishes.
    trials : int
        The maximum number of trials.
    seed : int
        The same seed gives the same result, unless time runs out.
    start, end : time, optional
        Read and score only this part of each video. Models begin at `start`.
    fps : float, optional
        The frame rate of input without timestamps.
    overwrite : bool
        Allow an output to replace a file that unstill did not write. Inputs are never replaced.
    progress : callable, optional
        Called with the fraction done, and 1.
    **settings
        With event times, those of `ScanSettings` that are to stay as given, such as ``zones``.
    """
    start_time = time.monotonic()
    deadline = Deadline(start_time + _validate_budget(time_limit, trials, seed))
    import_optuna()
    time_range = TimeRange.parse(start, end)
    check_input(path, labels, fps)
    if has_track_labels(Path(path), None if labels is None else Path(labels)):
        raise UsageError("These labels are tracks, which can only be evaluated. Tuning needs masks or event times.")
    dataset = find_labels(path, labels, settings, time_range, fps)
    space = SearchSpace(model, settings if isinstance(dataset, EventLabels) else None)
    if output is not None:
        check_report_path(Path(output), (".toml",), dataset, overwrite)
        space.check_writable()

    with FrameCache() as cache:
        objective: Objective
        if isinstance(dataset, EventLabels):
            rate = ScanSettings.from_names(settings).rate
            objective = EventObjective(dataset.clips, space.create_model({}), cache, time_range, fps, rate)
        else:
            objective = MaskObjective(dataset.videos, space.create_model({}), cache)

        def compute_score(changes: Changes, trial_deadline: Deadline, holdout: bool = False) -> float:
            return objective.compute_score(
                space.create_model(changes), space.get_settings(changes), holdout, trial_deadline
            )

        default_score, default_holdout_score = (
            compute_score({}, NO_DEADLINE),
            compute_score({}, NO_DEADLINE, holdout=True),
        )
        best = search_parameters(
            space, default_score, compute_score, trials=trials, deadline=deadline, seed=seed, progress=progress
        )
        holdout = Gain(
            default_holdout_score,
            compute_score(best.changes, NO_DEADLINE, holdout=True) if best.changes else default_holdout_score,
        )

    searched = Gain(default_score, best.score)
    accepted = best.changes if min(searched.gain, holdout.gain) > MIN_GAIN else {}
    result = TuningResult(
        model=space.get_spec(accepted),
        settings=space.get_settings(accepted),
        changes=space.describe_changes(accepted),
        measure=objective.metric_name,
        searched=searched,
        left_out=holdout,
        left_out_labels=objective.holdout_description,
        trials=best.trials,
        seconds=round(time.monotonic() - start_time, 1),
        notes=dataset.notes,
    )
    if output is not None:
        result.save(output, overwrite=overwrite)
    return result


def _validate_budget(time_limit: float | str, trials: int, seed: int) -> float:
    if not (isinstance(trials, Integral) and trials >= 1):
        raise UsageError(f"trials must be a whole number of at least 1, not {trials!r}.")
    if not (isinstance(seed, Integral) and 0 <= seed < 2**32):
        raise UsageError(f"seed must be a whole number from 0 to {2**32 - 1}, not {seed!r}.")
    if not (seconds := parse_time(time_limit)):
        raise UsageError("The time limit must be above 0.")
    return seconds
