from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from unstill.cli import console
from unstill.cli.options import FLAG, TIME, Format, Overwrite
from unstill.report.tables import print_rows

Several = Annotated[list[str] | None, Parameter(metavar="NAME|FILE")]


def synth(
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    background: Several = None,
    actor: Several = None,
    seed: int = 0,
    size: str | None = None,
    duration: Annotated[float | None, TIME] = None,
    fps: float | None = None,
    sway: float = 1,
    shake: float = 0,
    light: float = 0,
    shadows: float = 0.35,
    rain: float = 0,
    noise: float = 2,
    video: Annotated[bool, FLAG] = False,
    overwrite: Overwrite = False,
    format: Format = "table",
) -> None:
    """Make labelled test scenes: each actor over each background. Both options may be repeated.

    Parameters
    ----------
    output
        The folder. Each scene goes in BACKGROUND/ACTOR under it, in the form that `unstill evaluate` reads.
    background
        street, park, lakeside, room, or your own picture or video.
    actor
        traffic, drinking, jogging, picking-up, scratching, sitting-down, standing-up, walking, or a green-screen clip.
    seed
        The same seed and options give the same scenes.
    size
        WIDTHxHEIGHT. By default that of your footage, or 320x240.
    duration
        Of each scene. By default that of your green-screen clip, or 8 s.
    fps
        Frames a second. By default that of your footage, or 25.
    sway
        Wind in leaves and on water: 0 is calm, 1 a breeze and 4 a gale.
    shake
        The camera's shake, in pixels.
    light
        From 0 to 1: cloud shadows, switched lamps and swings of exposure.
    shadows
        From 0 to 1: the share of the light that a cast shadow takes.
    rain
        1 is a shower and 5 a downpour.
    noise
        The sensor's noise, in grey levels.
    video
        Write input.mp4 in place of a folder of JPEGs.
    """
    from unstill.jobs import synth as job

    with console.show_progress("Drawing") as update:
        scenes = job.synth(
            output, background=background, actor=actor, seed=seed, size=size, duration=duration, fps=fps, sway=sway,
            shake=shake, light=light, shadows=shadows, rain=rain, noise=noise, video=video,
            overwrite=overwrite, progress=update,
        )  # fmt: skip
    print_rows(map(asdict, scenes), ["path", "frames", "width", "height", "fps"], format)
    console.print_note(f"Score a model on {'them' if len(scenes) > 1 else 'it'} with: unstill evaluate {output}")
