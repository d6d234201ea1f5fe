from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from unstill.cli import console
from unstill.cli.options import FLAG, End, Format, Fps, Model, Overwrite, Start
from unstill.core.atomic_files import is_stdout
from unstill.core.timecode import format_time
from unstill.report.tables import print_rows
lazy from unstill.jobs import activities as job

_MAX_LISTED_TRACKS = 20
_HEADINGS_WITH_UNITS = {"duration": "duration (s)", "speed": "speed (px/s)", "size": "size (px)"}


def _add_units(row: dict[str, Any]) -> dict[str, Any]:
    return {_HEADINGS_WITH_UNITS.get(name, name): value for name, value in row.items()}


def activities(
    tracks: Annotated[Path, Parameter(name="TRACKS")],
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    video: str | None = None,
    silhouettes: Annotated[bool, FLAG] = False,
    model: Model = None,
    start: Start = None,
    end: End = None,
    fps: Fps = None,
    overwrite: Overwrite = False,
    format: Format = "table",
) -> None:
    """Cluster tracks into classes of movement, and rank them by how unusual they are.

    Parameters
    ----------
    tracks
        What `unstill track -o` wrote, or any table of frame, time, id, x, y, width and height.
    output
        An HTML page, or a CSV file with each track's class and score. With --video, by default TRACKS-activities.html.
    video
        The video that was tracked. The page draws on its background.
    silhouettes
        Also compare the objects' outlines, which are found in the video with --model.
    """
    if video and not output:
        output = tracks.parent / f"{tracks.stem}-activities.html"
    with console.show_progress("Finding silhouettes" if silhouettes else "Learning") as update:
        result = job.activities(
            tracks, output, video=video, silhouettes=silhouettes, model=model, start=start, end=end, fps=fps,
            overwrite=overwrite, progress=update,
        )  # fmt: skip
    if is_stdout(output):
        return
    columns = result.rows.dtype.names or ()
    classes = [{"class": activity.number, **activity._asdict()} for activity in result.classes]
    if format != "table":
        rows = result.to_records()
        print_rows(rows, columns, format, document={"classes": classes, "tree": result.tree, "tracks": rows})
        return
    for row, activity in zip(classes, result.classes, strict=True):
        row["from"], row["to"] = ("{:.0f},{:.0f}".format(*activity.path[end]) for end in (0, -1))
    styles = {"share": "{:.0%}".format, "start": format_time, "unusualness": "{:z.1f}".format}
    styles |= dict.fromkeys(_HEADINGS_WITH_UNITS.values(), "{:.1f}".format)
    columns_shown = "class", "tracks", "share", "from", "to", *_HEADINGS_WITH_UNITS.values()
    print_rows(map(_add_units, classes), columns_shown, styles=styles)
    count = len(result.unusual)
    print(
        f"\n{count} unusual track{'s' * (count != 1)}"
        + f", of which the first {_MAX_LISTED_TRACKS}" * (count > _MAX_LISTED_TRACKS)
    )
    if count:
        listed = result.to_records(result.unusual[:_MAX_LISTED_TRACKS])
        headings = [_HEADINGS_WITH_UNITS.get(name, name) for name in columns if name != "unusual"]
        print_rows(map(_add_units, listed), headings, styles=styles)
    console.print_note(f"Wrote {output}." if output else "Add -o FILE.html to see the paths.")
