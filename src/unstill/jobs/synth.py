"""`synth`: labelled test scenes."""

import functools
import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from numbers import Integral, Real
from pathlib import Path

import numpy as np

from unstill.core.atomic_files import PathLike
from unstill.core.errors import UsageError
from unstill.core.output_guard import check_output_directory, protect_inputs
from unstill.core.timecode import parse_time
from unstill.pipeline.frame_loop import Progress
from unstill.synthetic import actor_factory, storage
from unstill.synthetic.actors.person import MOTIONS
from unstill.synthetic.backgrounds.environments import ENVIRONMENTS
from unstill.synthetic.conditions import Conditions, create_empty_scene
from unstill.synthetic.scene import Scene
from unstill.synthetic.user_media import FrameSequence, KeyedClip, check_green_screen, create_user_background

_TRAFFIC = "traffic"
_ACTORS = (_TRAFFIC, *MOTIONS)
_SIZE, _SECONDS, _FPS = (320, 240), 8.0, 25.0
_MAX_DEFAULT_SIDE, _SIDE_RANGE, _MAX_FRAME_COUNT = 1280, range(16, 4097), 200_000

Source = str | FrameSequence


@dataclass(frozen=True)
class WrittenScene:
    """One labelled video that `synth` wrote."""

    path: Path
    frames: int
    width: int
    height: int
    fps: float


@protect_inputs()
def synth(
    output: PathLike,
    *,
    background: PathLike | Sequence[PathLike] | None = None,
    actor: PathLike | Sequence[PathLike] | None = None,
    seed: int = 0,
    size: str | tuple[int, int] | None = None,
    duration: float | str | None = None,
    fps: float | None = None,
    sway: float = 1,
    shake: float = 0,
    light: float = 0,
    shadows: float = 0.35,
    rain: float = 0,
    noise: float = 2,
    video: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> list[WrittenScene]:
    """Write labelled scenes that `evaluate` reads, as ``OUTPUT/BACKGROUND/ACTOR``: each actor over each background.

    Parameters
    ----------
    background : str or path, or several
        "street", "park", "lakeside" or "room"; or your own image or video. By default traffic is shown in all
        four environments, and any other actor in the park.
    actor : str or path, or several
        "traffic"; a figure that is "drinking", "jogging", "picking-up", "scratching", "sitting-down", "standing-up" or
        "walking"; or your own green-screen clip. By default, traffic and the seven motions.
    seed : int
        The same seed and options give the same scenes.
    size : str or (width, height), optional
        By default that of your footage, reduced to 1280 pixels, or else 320x240.
    duration : float or str, optional
        Seconds. By default the length of your green-screen clip, or else 8; never more than your videos last.
    fps : float, optional
        By default that of your videos, or else 25. Their frames are used one for one.
    sway : float
        Wind in leaves and on water: 1 is a breeze and 4 a gale.
    shake : float
        The camera's shake, in pixels.
    light : float
        From 0 to 1: cloud shadows, lamps that are switched, and swings of exposure.
    shadows : float
        The fraction of the light that a cast shadow takes.
    rain : float
        1 is a shower and 5 a downpour.
    noise : float
        The sensor's noise, in grey levels.
    video : bool
        Write ``input.mp4`` in place of a directory of JPEGs.
    overwrite : bool
        Allow an output to replace a file that unstill did not write. Inputs are never replaced.
    progress : callable, optional
        Called with the frames written and the frames in all.
    """
    conditions = Conditions(sway=sway, shake=shake, light=light, shadows=shadows, rain=rain, noise=noise)
    if not isinstance(seed, Integral) or seed < 0:
        raise UsageError(f"seed must be a whole number from 0 up, not {seed!r}.")
    if fps is not None and not (isinstance(fps, Real) and 1 <= float(fps) <= 1000):
        raise UsageError(f"fps must be a number from 1 to 1000, not {fps!r}.")
    size, seconds = None if size is None else _parse_size(size), None if duration is None else parse_time(duration)
    backgrounds, actors = (
        _open_sources(background, "background", list(ENVIRONMENTS)),
        _open_sources(actor, "actor", _ACTORS),
    )
    pairs = [
        (environment, actor_source)
        for actor_source in actors or _ACTORS
        for environment in backgrounds or (ENVIRONMENTS if actor_source == _TRAFFIC else ["park"])
    ]
    directory = check_output_directory(output)
    plans = [
        _plan_scene(directory, environment, actor_source, size, seconds, fps) for environment, actor_source in pairs
    ]
    _check_directories([plan.path for plan in plans], [*backgrounds, *actors], overwrite)

    done, total = itertools.count(1), sum(plan.frames for plan in plans)
    for plan, (environment, actor_source) in zip(plans, pairs, strict=True):
        metadata = {
            "background": _get_source_name(environment),
            "actor": _get_source_name(actor_source),
            "seed": int(seed),
            "fps": plan.fps,
        }
        metadata |= {name: float(strength) for name, strength in asdict(conditions).items()}
        storage.write_scene(
            _create_scene(plan, environment, actor_source, int(seed), conditions),
            plan.path,
            plan.fps,
            video=video,
            metadata=metadata,
            on_frame=lambda: progress(next(done), total) if progress else None,
        )
    return plans


def _parse_size(size: str | tuple[int, int]) -> tuple[int, int]:
    sides = re.split(r"[x\u00d7*,]", size.lower()) if isinstance(size, str) else np.ravel(size).astype(str).tolist()
    if len(sides) != 2 or not all(re.fullmatch(r"\s*\d{1,9}\s*", side) and int(side) in _SIDE_RANGE for side in sides):
        raise UsageError(f"size must be WIDTHxHEIGHT, each from {_SIDE_RANGE[0]} to {_SIDE_RANGE[-1]}, not {size!r}.")
    return int(sides[0]), int(sides[1])


def _open_sources(values: PathLike | Sequence[PathLike] | None, option: str, names: Sequence[str]) -> list[Source]:
    sources: list[Source] = []
    for value in dict.fromkeys([values] if isinstance(values, str | os.PathLike) else values or ()):
        name = re.sub(r"[\s_]+", "-", value.strip().lower()) if isinstance(value, str) else ""
        if name in names:
            sources.append(name)
        elif re.fullmatch(r"[\w-]+", name) and not Path(value).exists():
            raise UsageError(f"The {option} {value!r} is not a file, nor one of {', '.join(names)}.")
        else:
            sources.append(FrameSequence(value))
    return sources


def _get_source_name(source: Source) -> str:
    if isinstance(source, str):
        return source
    files = source.video.source.files
    return (files[0].stem if len(files) == 1 else files[0].absolute().parent.name).lstrip(".") or "footage"


def _plan_scene(
    output: Path,
    environment: Source,
    actor: Source,
    size: tuple[int, int] | None,
    seconds: float | None,
    fps: float | None,
) -> WrittenScene:
    """Fill in the size, rate and length that the caller omitted, from the user's media if there is any."""
    sequences = [source for source in (environment, actor) if isinstance(source, FrameSequence)]
    videos = [sequence for sequence in reversed(sequences) if not sequence.is_still]
    if sequences and not size:
        source_size = sequences[0].video.width, sequences[0].video.height
        reduction = max(max(source_size) / _MAX_DEFAULT_SIDE, 1)
        size = (
            max(round(source_size[0] / reduction), _SIDE_RANGE[0]),
            max(round(source_size[1] / reduction), _SIDE_RANGE[0]),
        )
    fps = float(fps or (videos[0].video.fps if videos else _FPS))
    if seconds is None:
        requested_count = (
            actor.count_frames(_MAX_FRAME_COUNT) if isinstance(actor, FrameSequence) else round(_SECONDS * fps)
        )
        frames = min([requested_count, *(sequence.count_frames(requested_count) for sequence in videos)])
    elif not 1 <= (frames := round(seconds * fps)) <= _MAX_FRAME_COUNT:
        raise UsageError(
            f"A scene must have 1 to {_MAX_FRAME_COUNT} frames, but {seconds:g} s at {fps:g} fps is {frames}."
        )
    if short := next((sequence for sequence in videos if sequence.count_frames(frames) < frames), None):
        raise UsageError(
            f"{short.video.name} has {short.count_frames(frames)} frames, but that duration needs {frames}."
        )
    if isinstance(actor, FrameSequence):
        check_green_screen(actor, frames)
    return WrittenScene(output / _get_source_name(environment) / _get_source_name(actor), frames, *(size or _SIZE), fps)


def _check_directories(directories: list[Path], sources: list[Source], overwrite: bool) -> None:
    sequences = [source for source in sources if isinstance(source, FrameSequence)]
    input_parents = {
        parent: sequence for sequence in sequences for parent in sequence.video.source.files[0].resolve().parents
    }
    planned_directories = set()
    for directory in directories:
        if str(directory).casefold() in planned_directories:
            raise UsageError(f"Two scenes would both be written to {directory}. Rename one of the files.")
        if sequence := input_parents.get(directory.resolve()):
            raise UsageError(f"The output {directory} holds the input {sequence.video.name}. Choose another directory.")
        planned_directories.add(str(directory).casefold())
        storage.check_scene_directory(directory, overwrite)


def _create_scene(plan: WrittenScene, environment: Source, actor: Source, seed: int, conditions: Conditions) -> Scene:
    background = (
        functools.partial(create_user_background, environment)
        if isinstance(environment, FrameSequence)
        else environment
    )
    scene = create_empty_scene(seed, background, (plan.width, plan.height), plan.frames, plan.fps, conditions)
    rng = np.random.default_rng(seed)
    if isinstance(actor, FrameSequence):
        scene.actors = [KeyedClip(actor, scene.background.view, plan.frames)]
    elif actor == _TRAFFIC:
        scene.actors = actor_factory.create_traffic(rng, scene, plan.fps)
    else:
        scene.actors = [actor_factory.create_single_actor(rng, scene, plan.fps, actor)]
    return scene
