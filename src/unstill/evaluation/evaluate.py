"""`unstill.evaluate`: score models against ground-truth masks, event times or tracks."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from unstill.core.atomic_files import PathLike
from unstill.core.errors import UsageError
from unstill.core.output_guard import protect_inputs
from unstill.evaluation.events.labels import EventLabels
from unstill.evaluation.label_discovery import check_input, check_report_path, find_labels, is_unlabelled_video
from unstill.evaluation.masks.providers import (
    BuiltinProvider,
    Channels,
    DirectoryProvider,
    MaskProvider,
    create_provider,
)
from unstill.evaluation.masks.runner import MaskEvaluation, score_masks
from unstill.evaluation.track_labels import has_track_labels
from unstill.models.base import Model
from unstill.models.registry import DEFAULT, MODELS
from unstill.pipeline.frame_loop import Progress
from unstill.pipeline.time_range import TimeRange
from unstill.video.reader import Video
from unstill.video.writer import has_video_suffix
lazy from unstill.evaluation.comparison import Comparison, compare_models
lazy from unstill.evaluation.events.runner import EventEvaluation, score_scans, write_event_page
lazy from unstill.evaluation.masks.page import write_mask_page
lazy from unstill.evaluation.tracks import TrackEvaluation, evaluate_tracks


@protect_inputs()
def evaluate(
    path: PathLike,
    models: Any = None,
    *,
    labels: PathLike | None = None,
    results: PathLike | Iterable[PathLike] | Mapping[str, PathLike] = (),
    output: PathLike | None = None,
    channels: Channels | None = None,
    look_ahead: bool = True,
    start: float | str | None = None,
    end: float | str | None = None,
    fps: float | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> MaskEvaluation | EventEvaluation | TrackEvaluation | Comparison:
    """Score models against ground-truth masks, event times or tracks.

    Parameters
    ----------
    path : path
        For masks: a CDnet tree, one video's directory, or a video or directory of frames with `labels`.
        For events: a clip or directory of clips, or the CSV file that names them.
        For tracks: a video, a MOTChallenge sequence, or a file of finished tracks.
        A video without labels is compared, not scored.
    models : optional
        One, a list, or a dict by name. Each is ``NAME[:KEY=VALUE,...]`` or a `Model`; for masks also any object with
        ``apply(frame)``, or a function that makes one. ``"all"`` stands for every built-in model. Every video
        starts from the model as it was given.
    labels : path, optional
        A directory of masks, a CSV file with the columns file, start and end, or a file of ground-truth tracks.
    results : path, or several, optional
        Directories of masks that another program made.
    output : path, optional
        An HTML page to write; or a video, which shows the models' masks side by side and needs no labels.
    channels : {"rgb", "bgr"}, optional
        The channel order passed to external models. By default RGB, and BGR for OpenCV and BGSLibrary objects.
    look_ahead : bool
        Whether models may estimate their initial background from later frames, as in `segment`.
    start, end : time, optional
        Read and score only this part of each video. Models begin at `start`.
    fps : float, optional
        The frame rate of input without timestamps. By default that in a directory's seqinfo.ini, or 25.
    overwrite : bool
        Allow an output to replace a file that unstill did not write. Inputs are never replaced.
    progress : callable, optional
        Called with the work done and its total.
    **settings
        For events, those of `ScanSettings`. For tracks, ``min_area``, ``min_length`` and ``exclude``.

    Returns
    -------
    MaskEvaluation, EventEvaluation, TrackEvaluation or Comparison
        In the first two, ``.models[0].overall.f`` is the first model's F, and ``.notes`` names what was not scored.
    """
    if channels not in (None, "rgb", "bgr"):
        raise UsageError(f"channels must be rgb or bgr, not {channels!r}.")
    if "model" in settings:
        raise UsageError("evaluate compares several models, so its parameter is named models, not model.")
    time_range = TimeRange.parse(start, end)
    providers: list[MaskProvider] = [
        create_provider(name, model, channels, look_ahead)
        for name, model in _expand_all_models(_list_named_items(models))
    ]
    providers += [
        DirectoryProvider(name or str(directory), Path(directory)) for name, directory in _list_named_items(results)
    ]
    _deduplicate_names(providers)
    check_input(path, labels, fps)
    default_providers = [create_provider(None, DEFAULT, channels, look_ahead)] if not providers else []
    if (output is not None and has_video_suffix(Path(output))) or is_unlabelled_video(Path(path), labels):
        if labels is not None:
            raise UsageError(f"The side-by-side video {output} takes no labels. For scores, write NAME.html.")
        if len(providers) < 2 if output is None else not has_video_suffix(Path(output)):
            raise UsageError(f"{path} has no labels to score. Give --labels, or -o NAME.mp4 for a side-by-side video.")
        templates = _get_builtin_models(providers or default_providers, look_ahead=True)
        with Video(path, start=start, end=end, fps=fps) as video:
            return compare_models(
                video, templates, output, look_ahead=look_ahead, overwrite=overwrite, progress=progress
            )
    if has_track_labels(Path(path), None if labels is None else Path(labels)):
        if output is not None:
            raise UsageError("There is no page for the scores of tracks. Print them with --format csv or json.")
        return evaluate_tracks(
            path,
            labels,
            _get_builtin_models(providers, look_ahead),
            settings=settings,
            time_range=time_range,
            fps=fps,
            progress=progress,
        )

    providers = providers or default_providers
    dataset, title = find_labels(path, labels, settings, time_range, fps), Path(path).resolve().name
    if output is not None:
        check_report_path(Path(output), (".html", ".htm"), dataset, overwrite)
    progress = progress or (lambda _done, _total: None)

    if isinstance(dataset, EventLabels):
        events = score_scans(
            dataset, _get_builtin_models(providers, look_ahead), settings, time_range, fps=fps, progress=progress
        )
        if output is not None:
            write_event_page(output, events, title)
        return events

    masks = score_masks(dataset, providers, render_worst=output is not None, progress=progress)
    if output is not None:
        write_mask_page(output, masks, title)
    return masks


def _list_named_items(items: Any) -> list[tuple[str | None, Any]]:
    """Convert one item, an iterable or a mapping to (name, item) pairs. Only a mapping has names."""
    if isinstance(items, Mapping):
        return [(str(name), item) for name, item in items.items()]
    if isinstance(items, Iterable) and not isinstance(items, str) and not hasattr(items, "apply"):
        return [(None, item) for item in items]
    return [] if items is None else [(None, items)]


def _expand_all_models(items: list[tuple[str | None, Any]]) -> list[tuple[str | None, Any]]:
    """Replace ``all[:KEY=VALUE,...]`` with one spec for each built-in model."""
    expanded: list[tuple[str | None, Any]] = []
    for name, model in items:
        if isinstance(model, str) and (parts := model.partition(":"))[0].strip().lower() == "all":
            expanded += [(None, "".join([model_name, *parts[1:]])) for model_name in MODELS]
        else:
            expanded.append((name, model))
    return expanded


def _deduplicate_names(providers: list[MaskProvider]) -> None:
    name_counts: Counter[str] = Counter()
    for provider in providers:
        name_counts[provider.name] += 1
        if name_counts[provider.name] > 1:
            provider.name += f" ({name_counts[provider.name]})"


def _get_builtin_models(providers: list[MaskProvider], look_ahead: bool) -> dict[str, Model]:
    if external := next((provider for provider in providers if not isinstance(provider, BuiltinProvider)), None):
        raise UsageError(f"{external.name} is not a built-in model, so it can only be scored against masks.")
    if not look_ahead:
        raise UsageError("look_ahead=False applies only to masks, not to events or tracks.")
    return {provider.name: provider.template for provider in providers if isinstance(provider, BuiltinProvider)}
