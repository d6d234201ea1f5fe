from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from unstill.cli import console
from unstill.cli.measurement_options import (
    DEFAULT_MEASUREMENT_FLAGS,
    DEFAULT_OUTPUT_FLAGS,
    MeasurementFlags,
    OutputFlags,
    omit_none,
    print_measurements,
)
from unstill.cli.options import DEFAULT_INPUT_FLAGS, Format, InputFlags, Overwrite
lazy from unstill.jobs import measure as job


def measure(
    tracks: Annotated[Path, Parameter(name="TRACKS")],
    /,
    *,
    video: str,
    input_flags: InputFlags = DEFAULT_INPUT_FLAGS,
    measurements: MeasurementFlags = DEFAULT_MEASUREMENT_FLAGS,
    outputs: OutputFlags = DEFAULT_OUTPUT_FLAGS,
    overwrite: Overwrite = False,
    format: Format = "table",
) -> None:
    """Measure saved tracks as `track` does, without tracking the video again.

    Parameters
    ----------
    tracks
        What `unstill track -o` wrote, or any table of frame, time, id, x, y, width and height.
    video
        The video that was tracked, for its size, length and background.
    """
    options = omit_none(**vars(input_flags) | vars(measurements) | vars(outputs))
    with console.show_progress("Measuring") as update:
        result = job.measure(tracks, video=video, overwrite=overwrite, progress=update, **options)
    print_measurements(result, format, outputs)
