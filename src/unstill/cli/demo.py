from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from unstill.cli import console
from unstill.cli.options import Format, Model, Overwrite
lazy from unstill.pipeline.precompile import precompile_stages


def demo(
    *, output: Annotated[Path, Parameter(alias="-o")] = Path("unstill-demo"), model: Model = None,
    overwrite: Overwrite = False, format: Format = "table",
) -> int:  # fmt: skip
    """Draw a short street scene, find its motion events, and write a page that shows them.

    Parameters
    ----------
    output
        A directory for the video, its clips and index.html.
    """
    from unstill.cli.scan_output import ResultPrinter, print_summary
    from unstill.jobs import demo as job

    console.print_note("Drawing a street with three periods of traffic, and scanning it. The first run also compiles.")
    with precompile_stages(model, tracking=True), console.show_progress("Demo") as update:
        result = job.demo(output, model=model, overwrite=overwrite, progress=update)
    printer = ResultPrinter(format)
    for file in result.files:
        for event in file.events:
            printer.print_item(event)
        printer.print_item(file)
    printer.print_result(result)
    status = print_summary(result, output)
    console.print_note("Then try your own footage: unstill scan VIDEO -o DIRECTORY")
    return status
