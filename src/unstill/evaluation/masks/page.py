"""The HTML page of an evaluation against masks."""

import math
from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox

from unstill.core.atomic_files import PathLike
from unstill.evaluation.masks.metrics import ConfusionCounts
from unstill.evaluation.masks.runner import MaskEvaluation, ModelScores
from unstill.evaluation.masks.worst_frames import OUTCOME_COLOURS
from unstill.report.charts import get_series_colour, render_chart
from unstill.report.page import write_page

_LABEL_PLACEMENTS = [
    ((8, 0), "left", "center"),
    ((-8, 0), "right", "center"),
    ((0, 7), "center", "bottom"),
    ((0, -7), "center", "top"),
]
_MAX_CHART_POINTS = 80  # per-frame F is noisy, so each point pools a window of frames


def write_mask_page(path: PathLike, evaluation: MaskEvaluation, title: str) -> None:
    models = evaluation.models
    has_speeds = any(model.overall.frames_per_second and model.overall.f is not None for model in models)
    write_page(
        path,
        "mask_evaluation.html",
        title=title,
        notes=evaluation.notes,
        models=models,
        ranked=sorted(models, key=lambda model: -(model.overall.f or 0)),
        colours={model.model: get_series_colour(number) for number, model in enumerate(models)},
        error_colours=OUTCOME_COLOURS,
        speed_charts=[
            render_chart(partial(_plot_f_against_speed, models), width=width, height=3.2)
            for width in (11, 4.4)
            if has_speeds
        ],
        time_charts={
            name: render_chart(partial(_plot_f_over_time, models, name), width=11, height=2)
            for name in models[0].videos
        },
    )


def _plot_f_against_speed(models: list[ModelScores], axes: Axes) -> None:
    points = [(number, model.overall.frames_per_second, model.overall.f) for number, model in enumerate(models)]
    timed_points = [(number, speed, f) for number, speed, f in points if speed and f is not None]
    for number, speed, f in timed_points:
        axes.scatter(speed, f, s=70, color=get_series_colour(number), clip_on=False, zorder=3)
    speeds = [speed for _, speed, _ in timed_points]
    axes.set(xscale="log", xlim=(min(speeds) / 2, max(speeds) * 2), ylim=(0, 1), xlabel="Frames a second", ylabel="F")
    _label_points(axes, [(models[number].model, speed, f) for number, speed, f in timed_points])
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if axes.bbox.width > 500 else (1, 3)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:,g}")


def _label_points(axes: Axes, points: list[tuple[str, float, float]]) -> None:
    """Label each point where the text overlaps no other point or label. The legend names the rest."""
    axes.figure.draw_without_rendering()  # type: ignore[union-attr]
    occupied = [Bbox([centre - 6, centre + 6]) for centre in axes.transData.transform([point[1:] for point in points])]
    for name, *position in points:
        for offset, horizontal, vertical in _LABEL_PLACEMENTS:
            text = axes.annotate(name, tuple(position), offset, textcoords="offset points", ha=horizontal, va=vertical)  # type: ignore[arg-type]
            box = text.get_window_extent()
            if not box.count_overlaps(occupied) and axes.bbox.x0 < box.x0 and box.x1 < axes.bbox.x1:
                occupied.append(box)
                break
            text.remove()


def _plot_f_over_time(models: list[ModelScores], video: str, axes: Axes) -> None:
    for number, model in enumerate(models):
        frames, counts = list(model.history[video]), list(model.history[video].values())
        window_size = math.ceil(len(frames) / _MAX_CHART_POINTS)
        windows = [slice(start, start + window_size) for start in range(0, len(frames), window_size)]
        centres = [(frames[window][0] + frames[window][-1]) / 2 for window in windows]
        scores = [math.nan if (f := ConfusionCounts.from_sum(counts[window]).f) is None else f for window in windows]
        axes.plot(centres, scores, ".-", markersize=2.5, linewidth=1.5, color=get_series_colour(number))
    axes.set(ylim=(-0.03, 1.03), xlabel="Frame", ylabel="F")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
