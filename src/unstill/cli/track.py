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
from unstill.cli.options import DEFAULT_INPUT_FLAGS, FLAG, TIME, Format, Input, InputFlags, Model, Overwrite
lazy from unstill.jobs import track as job
lazy from unstill.pipeline.precompile import precompile_stages


def track(
    source: Input,
    /,
    *,
    min_area: float | None = None,
    min_length: Annotated[float | None, TIME] = None,
    patience: Annotated[float | None, TIME] = None,
    object_count: int | None = None,
    detect: Annotated[bool, FLAG] = False,
    detector: Annotated[str | None, Parameter(metavar="NAME")] = None,
    classes: Annotated[list[str] | None, Parameter(metavar="LABELS")] = None,
    keep_unknown: bool = True,
    model: Model = None,
    input_flags: InputFlags = DEFAULT_INPUT_FLAGS,
    measurements: MeasurementFlags = DEFAULT_MEASUREMENT_FLAGS,
    outputs: OutputFlags = DEFAULT_OUTPUT_FLAGS,
    overwrite: Overwrite = False,
    format: Format = "table",
) -> int:
    """Track every object, and measure distances, speeds, line crossings and time in zones.

    Parameters
    ----------
    min_area
        The minimum object area, in source pixels. By default 150 in 1080p, in proportion to the frame's side.
    min_length
        Discard shorter tracks. By default 0.3 s.
    patience
        The timeout after which an occluded object's track ends. By default 1.5 s.
    object_count
        The number of objects in a closed scene, such as an arena. Exactly this many tracks then span the recording.
    detect
        Label each track as person, vehicle, animal or unknown, and split counts and speeds by label.
    detector
        The Hugging Face hub name or the directory of an object-detection model. Implies --detect.
    classes
        Keep only tracks with these labels, such as person,vehicle. Implies --detect.
    keep_unknown
        With --classes, also keep tracks of unknown class.
    """
    options = omit_none(
        model=model,
        min_area=min_area,
        min_length=min_length,
        patience=patience,
        object_count=object_count,
        detect=detect,
        detector=detector,
        classes=classes,
        keep_unknown=keep_unknown,
        **vars(input_flags) | vars(measurements) | vars(outputs),
    )
    with precompile_stages(model, tracking=True), console.show_progress("Tracking") as update:
        result = job.track(source, overwrite=overwrite, progress=update, **options)
    print_measurements(
        result, format, outputs, path=result.source, status=result.status, frames=result.frames, gaps=result.gaps
    )
    return console.report_damage(result.source, result.problems)
