from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from unstill.cli import console
from unstill.cli.evaluation_options import EventOptions, LabelledPath, Labels
from unstill.cli.options import End, Format, Fps, Overwrite, Start
from unstill.core.atomic_files import is_stdout
from unstill.report.tables import print_rows
lazy from unstill.evaluation import evaluate as job
lazy from unstill.evaluation.events.runner import EventEvaluation
lazy from unstill.evaluation.label_discovery import is_unlabelled_video
lazy from unstill.evaluation.masks.runner import MaskEvaluation

# The field and the format of each column of the printed table.
_MASK_TABLE = {
    "F": ("f", "{:.3f}"),
    "precision": ("precision", "{:.3f}"),
    "recall": ("recall", "{:.3f}"),
    "specificity": ("specificity", "{:.4f}"),
    "FPR": ("fpr", "{:.4f}"),
    "FNR": ("fnr", "{:.3f}"),
    "PWC": ("pwc", "{:.2f}"),
    "correct": ("percent_correct", "{:.2f}%"),
    "if empty": ("empty_percent_correct", "{:.2f}%"),
    "frames/s": ("frames_per_second", "{:.0f}"),
    "MB": ("megabytes", "{:.1f}"),
}
_EVENT_TABLE = {
    "hits": ("hits", "{}"),
    "misses": ("misses", "{}"),
    "false alarms": ("false_alarms", "{}"),
    "hits/h": ("hits_per_hour", "{:.1f}"),
    "misses/h": ("misses_per_hour", "{:.1f}"),
    "false/h": ("false_alarms_per_hour", "{:.1f}"),
    "F": ("f", "{:.3f}"),
    "missed time": ("missed_seconds", "{:.1f} s"),
    "extra time": ("extra_seconds", "{:.1f} s"),
}


def evaluate(
    path: LabelledPath,
    /,
    *,
    model: Annotated[list[str] | None, Parameter(metavar="MODEL")] = None,
    labels: Labels = None,
    results: Annotated[list[Path] | None, Parameter(metavar="DIR")] = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    look_ahead: bool = True,
    start: Start = None,
    end: End = None,
    fps: Fps = None,
    overwrite: Overwrite = False,
    format: Format = "table",
    events: EventOptions | None = None,
) -> int:
    """Score models against ground-truth masks, event times or tracks.

    Parameters
    ----------
    model
        NAME or NAME:KEY=VALUE,... By default fusion. Repeat it, or give all, to compare models. See `unstill models`.
    results
        A directory of masks that another program made, to score too. May be repeated.
    output
        A page, as FILE.html; or the models' masks side by side, as FILE.mp4. To compare models on a video without
        labels, by default VIDEO-models.mp4.
    look_ahead
        Let models estimate their initial background from later frames, as segment does.
    """
    is_comparing = len(model or ()) > 1 or any(spec.lower().startswith("all") for spec in model or ())
    if is_comparing and output is None and is_unlabelled_video(path, labels):
        output = Path(f"{path.stem}-models.mp4")
    with console.show_progress("Evaluating") as update:
        result = job.evaluate(
            path, model, labels=labels, results=results or (), output=output, look_ahead=look_ahead,
            start=start, end=end, fps=fps, overwrite=overwrite, progress=update,
            **(events or EventOptions()).to_settings(),
        )  # fmt: skip
    for note in result.notes:
        console.print_warning(note)
    if is_stdout(output):
        return 0
    if not isinstance(result, MaskEvaluation) and not isinstance(result, EventEvaluation):
        rows, columns = result.to_table()
        styles = {
            "foreground_percent": "{:.2f}".format,
            "frames_per_second": "{:.0f}".format,
            "memory_bytes": "{:,}".format,
        }
        print_rows(rows, columns, format, document={"models": rows, "notes": result.notes}, styles=styles)
        if output:
            console.print_note(f"Open {output}")
        return console.report_damage(str(path), result.problems)
    if isinstance(result, MaskEvaluation):
        rows, name, table = list(_list_mask_rows(result)), "video", _MASK_TABLE
    else:
        rows, name, table = list(_list_event_rows(result)), "clip", _EVENT_TABLE
    if format == "table":
        _print_table(rows, name, table)
    else:
        print_rows(rows, list(rows[0]), format, document=result.to_dict())
    if output:
        console.print_note(f"Open {output}")
    return 0


def _list_mask_rows(result: MaskEvaluation) -> Iterator[dict[str, Any]]:
    """Yield a row for each video and model, then for each category, then overall."""
    tables = [
        {"video": scores.videos, "category": scores.categories, "overall": {"": scores.overall}}
        for scores in result.models
    ]
    for level, names in tables[0].items():
        for name in names:
            for scores, table in zip(result.models, tables, strict=True):
                yield {"level": level, "video": name, "model": scores.model} | asdict(table[level][name])


def _list_event_rows(result: EventEvaluation) -> Iterator[dict[str, Any]]:
    for name in result.models[0].clips:
        for scores in result.models:
            yield {"level": "clip", "clip": name, "model": scores.model} | scores.clips[name].to_dict()
    for scores in result.models:
        yield {"level": "overall", "clip": "", "model": scores.model} | scores.overall.to_dict()


def _print_table(rows: list[dict[str, Any]], unit: str, table: dict[str, tuple[str, str]]) -> None:
    """Print the rows, without means over a single video or a single category."""
    names = list(dict.fromkeys(row[unit] for row in rows if row["level"] == unit))
    table_rows = []
    for row in rows:
        member_count = sum(scores.startswith(f"{row[unit]}/") for scores in names)
        if {unit: True, "category": 1 < member_count < len(names), "overall": len(names) > 1}[row["level"]]:
            values = row | {"megabytes": row.get("memory_bytes") and row["memory_bytes"] / 1e6}
            cells = {heading: values[field] for heading, (field, _) in table.items()}
            table_rows.append({unit: row[unit] or "overall", "model": row["model"]} | cells)
    print_rows(
        table_rows, [unit, "model", *table], styles={heading: style.format for heading, (_, style) in table.items()}
    )
