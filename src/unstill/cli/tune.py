from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from unstill.cli import console
from unstill.cli.evaluation_options import EventOptions, LabelledPath, Labels
from unstill.cli.options import TIME, End, Format, Fps, Model, Overwrite, Start
from unstill.core.atomic_files import is_stdout
from unstill.report.tables import escape_control_characters, print_rows
lazy from unstill.evaluation.tuning import tune as job


def tune(
    path: LabelledPath,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    model: Model = None,
    labels: Labels = None,
    time_limit: Annotated[float, TIME] = 240,
    trials: int = 200,
    seed: int = 0,
    start: Start = None,
    end: End = None,
    fps: Fps = None,
    overwrite: Overwrite = False,
    format: Format = "table",
    events: EventOptions | None = None,
) -> None:
    """Find the settings that score best on your labels. Those that you give stay as they are.

    Parameters
    ----------
    output
        The settings file to write, as FILE.toml. --config loads it.
    time_limit
        Stop searching after this long.
    trials
        The maximum number of trials.
    seed
        The same seed gives the same result, unless time runs out.
    """
    with console.show_progress("Tuning") as update:
        result = job.tune(
            path, output, model=model, labels=labels, time_limit=time_limit, trials=trials, seed=seed,
            start=start, end=end, fps=fps, overwrite=overwrite, progress=update,
            **(events or EventOptions()).to_settings(),
        )  # fmt: skip
    for note in result.notes:
        console.print_warning(note)
    if is_stdout(output):
        return
    document = result.to_dict()
    changes = [{"setting": name} | values for name, values in document["changes"].items()]
    if changes or format != "table":
        rows = [document] if format == "jsonl" else changes
        print_rows(
            rows, ["setting", "default", "tuned"], format, document=document, styles={"default": str, "tuned": str}
        )
    if format == "table":
        print(escape_control_characters(result.summary))
    console.print_note(
        f"Ran {result.trials} trials in {result.seconds:.0f} s. Use the settings with --config {output}."
    )
