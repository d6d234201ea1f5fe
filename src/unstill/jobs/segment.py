"""`segment`: a mask for every frame."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from unstill.core.atomic_files import PathLike
from unstill.core.errors import UsageError
from unstill.core.output_guard import check_output, protect_inputs
from unstill.masks.values import FOREGROUND, SHADOW
from unstill.models.base import Model
from unstill.models.registry import create_from_spec, load
from unstill.pipeline.frame_loop import FrameLoop, Progress, ReadSummary
from unstill.pipeline.seeding import get_background_rgb, seed_from_video
from unstill.pipeline.stop_token import StopToken
from unstill.video.frame import Frame
from unstill.video.reader import Video
from unstill.video.writer import open_writer

View = Literal["mask", "overlay", "foreground", "background"]

_TINTS = {FOREGROUND: (255, 40, 40), SHADOW: (40, 90, 255)}
_MAX_BATCH_PIXELS = 8_000_000


@dataclass(frozen=True)
class SegmentResult(ReadSummary):
    """The read summary, the output path, and the model in its state after the last frame."""

    output: Path
    model: Model


@protect_inputs()
def segment(
    source: PathLike,
    output: PathLike,
    *,
    model: str | Model | None = None,
    view: View = "mask",
    load_model: PathLike | None = None,
    save_model: PathLike | None = None,
    start: float | str | None = None,
    end: float | str | None = None,
    fps: float | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    stop: StopToken | None = None,
) -> SegmentResult:
    """Write a mask for every frame: 0 background, 127 shadow, 255 foreground.

    Parameters
    ----------
    source : str or path
        Anything that `Video` reads; `start`, `end` and `fps` are as there.
    output : str or path
        A video file, or a directory for ``bin000001.png`` and so on, numbered by source frame.
    model : str or Model, optional
        ``NAME[:KEY=VALUE,...]``, or a model, which continues to learn.
    view : {"mask", "overlay", "foreground", "background"}
        What to write: the mask; the frame with the mask tinted on it; the foreground on black; the learned background.
    load_model, save_model : path, optional
        Resume from a saved model; save the model after the last frame.
    overwrite : bool
        Allow an output to replace a file that unstill did not write. Inputs are never replaced.
    progress : callable, optional
        Called with the seconds processed and the total seconds, or None if the total is unknown.
    stop : StopToken, optional
        Ends the job early. The output then covers the frames processed, and `status` is ``"stopped"``.
    """
    if view not in get_args(View):
        raise UsageError(f"view must be one of {', '.join(get_args(View))}, not {view!r}.")
    background_model = create_from_spec(model) if load_model is None else _load_model(load_model, model)
    with Video(source, start=start, end=end, fps=fps) as video:
        if save_model is not None:
            _check_model_path(Path(save_model), Path(output), overwrite)
        if load_model is not None and Path(output).is_file():  # Only save_model may update load_model.
            check_output(output, overwrite=overwrite, inputs=[load_model])
        with open_writer(output, like=video, sound=view in ("overlay", "foreground"), overwrite=overwrite) as writer:
            seed_from_video(background_model, video, past_end=True)
            batch_size = 1 if view == "background" else _select_batch_size(background_model, video)
            with FrameLoop(video, progress=progress, stop=stop) as loop:
                for frame, mask in _compute_masks(background_model, loop, batch_size):
                    writer.write(_RENDERERS[view](frame, mask, background_model), frame.time, frame.index)
            if save_model is not None and writer.count:
                background_model.save(save_model, overwrite=overwrite)
    return SegmentResult(**vars(loop.get_summary()), output=Path(output), model=background_model)


def _load_model(path: PathLike, expected_model: str | Model | None) -> Model:
    model = load(path)
    if expected_model is not None and repr(create_from_spec(expected_model)) not in (
        repr(model),
        f"{type(model).__name__}()",
    ):
        raise UsageError(
            f"load_model={path} contains {model!r}, which conflicts with model={expected_model}. Give only one."
        )
    return model


def _check_model_path(path: Path, output: Path, overwrite: bool) -> None:
    if path.is_dir() or path.resolve() == output.resolve():
        raise UsageError(f"save_model must be a file path other than output, such as model.npz, not {path}.")
    check_output(path, overwrite=overwrite)


def _select_batch_size(model: Model, video: Video) -> int:
    if video.source.is_live or not model.benefits_from_batching:
        return 1
    return min(max(_MAX_BATCH_PIXELS // (video.width * video.height), 1), 16)


def _compute_masks(model: Model, frames: Iterable[Frame], batch_size: int) -> Iterator[tuple[Frame, np.ndarray]]:
    for batch in itertools.batched(frames, batch_size, strict=False):
        yield from zip(batch, model.apply_batch(batch) if len(batch) > 1 else [model.apply(batch[0])], strict=True)


def _render_overlay(frame: Frame, mask: np.ndarray, _model: Model) -> np.ndarray:
    image = frame.rgb.copy()
    pixels = image.reshape(-1, 3)
    for value, tint in _TINTS.items():
        indices = np.flatnonzero(mask == value)
        pixels[indices] = (pixels[indices] >> 1) + (np.array(tint, np.uint8) >> 1)
    return image


def _render_foreground(frame: Frame, mask: np.ndarray, _model: Model) -> np.ndarray:
    image, indices = np.zeros_like(frame.rgb), np.flatnonzero(mask == FOREGROUND)
    image.reshape(-1, 3)[indices] = frame.rgb.reshape(-1, 3)[indices]
    return image


_RENDERERS: dict[str, Callable[[Frame, np.ndarray, Model], np.ndarray]] = {
    "mask": lambda _frame, mask, _model: mask,
    "overlay": _render_overlay,
    "foreground": _render_foreground,
    "background": lambda _frame, _mask, model: get_background_rgb(model),
}
