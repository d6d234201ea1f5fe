"""`key`: foreground extraction from a fixed shot, without a green screen."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unstill.core.atomic_files import PathLike
from unstill.core.errors import UsageError
from unstill.core.output_guard import protect_inputs
from unstill.masks.matte import MatteEstimator
from unstill.masks.values import FOREGROUND
from unstill.models.base import Model
from unstill.models.plates.estimate import estimate_background
from unstill.models.registry import create_from_spec
from unstill.pipeline.frame_loop import FrameLoop, Progress, ReadSummary
from unstill.pipeline.seeding import sample_frames, seed_from_image
from unstill.pipeline.stop_token import StopToken
from unstill.video.encoder import select_encoding
from unstill.video.frame import Frame
from unstill.video.reader import Video
from unstill.video.replacement_background import Colour, ReplacementBackground
from unstill.video.writer import has_video_suffix, open_writer

_SAMPLE_COUNT = 32
_PLATE_SECONDS = 5.0
_CONTEXT_SECONDS = 120.0  # sampled before and after the selected range
_MIN_MATCHING_EDGE_FRACTION = 0.4
_WARM_UP_FRAMES, _WARM_UP_SECONDS = 30, 3.0
_ABSORPTION_SECONDS = 86400  # An actor who stands still must remain foreground.
_PREFIX = "key"


@dataclass(frozen=True)
class KeyResult(ReadSummary):
    """The read summary, the output path, and the background image that was used."""

    output: Path
    plate: np.ndarray | None


@protect_inputs()
def key(
    source: PathLike,
    output: PathLike,
    *,
    plate: PathLike | np.ndarray | None = None,
    over: PathLike | Colour | None = None,
    model: str | Model | None = None,
    start: float | str | None = None,
    end: float | str | None = None,
    fps: float | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    stop: StopToken | None = None,
) -> KeyResult:
    """Extract the foreground with soft edges, keeping the resolution, bit depth, colour tags and audio.

    Parameters
    ----------
    source : str or path
        Anything that `Video` reads; `start`, `end` and `fps` are as there.
    output : str or path
        ``.mov`` (ProRes 4444), ``.webm``, ``.mkv``, or a directory for ``key000001.png`` and so on, all with alpha.
        With `over`, any video suffix.
    plate : path or uint8 RGB array, optional
        An image or a short video of the empty scene. By default it is estimated from `start` to `end` and two minutes
        on either side; for a stream, it is the first frame.
    over : colour or path, optional
        A new background: ``"green"``, ``"#00b140"``, ``(0, 177, 64)``, an image or a video.
    model : str or Model, optional
        ``NAME[:KEY=VALUE,...]``, or a model. One that has learned nothing starts from the plate.
    overwrite : bool
        Allow an output to replace a file that unstill did not write. Inputs are never replaced.
    progress : callable, optional
        Called with the seconds processed and the total seconds, or None if the total is unknown.
    stop : StopToken, optional
        Ends the job early. The output then covers the frames processed, and `status` is ``"stopped"``.
    """
    background_model = create_from_spec(model)
    if "hold" in background_model.parameters:
        background_model = create_from_spec(model, hold=_ABSORPTION_SECONDS)
    if over is None and has_video_suffix(output):
        select_encoding(Path(output).suffix, channels=4)
    with ExitStack() as stack:
        video = stack.enter_context(Video(source, start=start, end=end, fps=fps))
        replacement = None if over is None else stack.enter_context(closing(ReplacementBackground(over, video)))
        plate_video = None if plate is None or isinstance(plate, np.ndarray) else stack.enter_context(Video(plate))
        other_inputs = [other for other in (plate_video, replacement and replacement.video) if other]
        writer = stack.enter_context(
            open_writer(output, like=video, sound=True, prefix=_PREFIX, spare=other_inputs, overwrite=overwrite)
        )
        if isinstance(plate, np.ndarray):
            background: np.ndarray | None = plate
        elif plate_video:
            samples = sample_frames(
                plate_video, _SAMPLE_COUNT, seconds=_PLATE_SECONDS, max_decode_seconds=_PLATE_SECONDS
            )
            background = _estimate_plate(samples)
        else:
            background = None if video.source.is_live else _estimate_plate(_sample_shot(video))
        if background is not None:
            _check_plate(background, video)
            _initialize_model(background_model, background, video)
        with FrameLoop(video, progress=progress, stop=stop) as loop:
            for frame, image in _extract_foregrounds(loop, background_model, background, replacement, video.bit_depth):
                writer.write(image, frame.time, frame.index)
    fields = vars(loop.get_summary())
    if replacement and replacement.problems:
        fields |= {"status": "damaged", "problems": [*video.problems, f"In the background: {replacement.problems[0]}"]}
    return KeyResult(**fields, output=Path(output), plate=background)


def _extract_foregrounds(
    frames: Iterable[Frame],
    model: Model,
    background: np.ndarray | None,
    replacement: ReplacementBackground | None,
    bit_depth: int,
) -> Iterator[tuple[Frame, np.ndarray]]:
    """Yield each frame with its foreground: RGBA, or RGB over `replacement`."""
    estimator, start_time = None, 0.0
    for frame in frames:
        mask = model.apply(frame)
        if estimator is None:
            radius = max(round(math.sqrt(frame.width * frame.height) / 240), 2)
            estimator, start_time = MatteEstimator(frame.rgb if background is None else background, radius), frame.time
        try:
            probability = model.probability()
        except UsageError:
            probability = mask == FOREGROUND
        full_depth = frame.full_depth if bit_depth > 8 else None
        if bit_depth > 8 and full_depth is None:  # An image sequence may mix bit depths.
            full_depth = frame.rgb * np.uint16(257)
        replacement_image = replacement.get_image(frame.time - start_time) if replacement else None
        yield frame, estimator.extract_foreground(frame.rgb, probability, replacement_image, full_depth)


def _initialize_model(model: Model, plate: np.ndarray, video: Video) -> None:
    """Seed a new model from `plate`. Warm it up on the first seconds, which show how leaves and water move."""
    if model.state_bytes:
        return
    seed_from_image(model, plate)
    if model.benefits_from_seeding and not video.source.is_live:
        frames = sample_frames(video, _WARM_UP_FRAMES, seconds=_WARM_UP_SECONDS, max_decode_seconds=_WARM_UP_SECONDS)
        for frame in frames[:0:-1]:  # In reverse, so that the warm-up ends next to the first frame.
            model.apply_reduced(frame, time=2 * frames[0].time - frame.time)


def _check_plate(plate: np.ndarray, video: Video) -> None:
    if plate.shape[2:] != (3,) or plate.dtype != np.uint8:
        raise UsageError(f"The plate must be a uint8 array of (height, width, 3), not {plate.dtype} {plate.shape}.")
    if (size := plate.shape[1::-1]) != (video.width, video.height):
        raise UsageError(f"The plate must be {video.width}x{video.height}, as the video is, not {size[0]}x{size[1]}.")


def _estimate_plate(frames: list[Frame]) -> np.ndarray | None:
    if len(frames) <= 1:
        return frames[0].rgb if frames else None
    return estimate_background([frame.rgb for frame in frames], exposure="first")


def _sample_shot(video: Video) -> list[Frame]:
    """Sample the selected range and the footage around it, where an actor who stands still in the range has moved."""
    inside = sample_frames(video, _SAMPLE_COUNT, seconds=math.inf, max_decode_seconds=math.inf)
    if not inside or (not video.start and video.end is None):
        return inside
    start, end = max(video.start - _CONTEXT_SECONDS, 0.0), video.end and video.end + _CONTEXT_SECONDS
    with Video(video.source, start=start, end=end, fps=video.fps) as context:
        samples = sample_frames(context, _SAMPLE_COUNT, seconds=math.inf, max_decode_seconds=math.inf)
    outside = [
        frame
        for frame in samples
        if not video.start <= frame.time < (video.end or math.inf) and _has_same_view(inside[0], frame)
    ]
    indices = np.linspace(0, len(inside) - 1, min(max(len(samples) - len(outside), 1), len(inside)), dtype=int)
    return [inside[index] for index in indices] + outside


def _has_same_view(reference: Frame, frame: Frame) -> bool:
    """Return False after a cut or a camera move: few of the reference's edges are then at the same position."""
    step = max(reference.width // 640, 1)
    expected, actual = (
        np.array(np.gradient(np.pad(image.yuv.y[::step, ::step].astype(np.float32), 1, "edge")))
        for image in (reference, frame)
    )
    magnitudes = np.hypot(*expected)
    is_edge = magnitudes >= np.quantile(magnitudes, 0.95)
    return np.mean((np.hypot(*(actual - expected)) <= magnitudes / 2)[is_edge]) >= _MIN_MATCHING_EDGE_FRACTION
