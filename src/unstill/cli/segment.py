from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from unstill.cli import console
from unstill.cli.options import DEFAULT_INPUT_FLAGS, Format, Input, InputFlags, Model, Overwrite
lazy from unstill.jobs import segment as job
lazy from unstill.pipeline.precompile import precompile_stages


def segment(
    source: Input,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    view: Literal["mask", "overlay", "foreground", "background"] = "mask",
    model: Model = None,
    load_model: Path | None = None,
    save_model: Path | None = None,
    input_flags: InputFlags = DEFAULT_INPUT_FLAGS,
    overwrite: Overwrite = False,
    format: Format = "table",
) -> int:
    """Write a mask of what moves for every frame: 0 background, 127 shadow, 255 foreground.

    Parameters
    ----------
    output
        A directory for bin000001.png and so on, or a video: .mp4, .mkv, .mov, .webm or .avi.
    view
        The mask, the frame with the mask tinted on it, the foreground on black, or the learned background.
    load_model
        Resume from a saved model.
    save_model
        Save the model after the last frame, as FILE.npz.
    """
    with precompile_stages(model, tracking=False), console.show_progress("Segmenting") as update:
        result = job.segment(
            source, output, model=model, view=view, load_model=load_model, save_model=save_model,
            overwrite=overwrite, progress=update, **vars(input_flags),
        )  # fmt: skip
    return console.report_output(result, result.output, format)
