from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from unstill.cli import console
from unstill.cli.options import DEFAULT_INPUT_FLAGS, Format, Input, InputFlags, Model, Overwrite
lazy from unstill.jobs import key as job
lazy from unstill.pipeline.precompile import precompile_stages


def key(
    source: Input,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    plate: str | None = None,
    over: str | None = None,
    model: Model = None,
    input_flags: InputFlags = DEFAULT_INPUT_FLAGS,
    overwrite: Overwrite = False,
    format: Format = "table",
) -> int:
    """Cut the foreground out of a fixed shot, with no green screen. The sound is kept.

    Parameters
    ----------
    output
        With alpha: .mov (ProRes 4444), .webm, .mkv or a directory of PNGs. With --over, .mp4 too.
    plate
        An image or a short video of the empty scene. By default it is estimated from the whole clip.
    over
        A new background: a colour (green, 00b140), an image or a video.
    """
    with precompile_stages(model, tracking=False), console.show_progress("Keying") as update:
        result = job.key(
            source,
            output,
            plate=plate,
            over=over,
            model=model,
            overwrite=overwrite,
            progress=update,
            **vars(input_flags),
        )
    return console.report_output(result, result.output, format)
