"""Sources of the masks to score: built-in models, external objects with `apply`, and directories of saved masks."""

import copy
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import fmean, median
from time import perf_counter
from typing import Any, Literal

import numpy as np

from unstill.core.errors import UsageError
from unstill.evaluation.masks.datasets import LabelledVideo, find_results
from unstill.evaluation.masks.frame_loader import LabelledFrame, open_video
from unstill.evaluation.masks.mask_images import check_size, extract_foreground, read_mask_image
from unstill.evaluation.model_specs import get_model_name
from unstill.masks.values import FOREGROUND
from unstill.models.base import Model
from unstill.models.registry import create_from_spec
from unstill.pipeline.seeding import needs_seed, seed_from_video

Channels = Literal["rgb", "bgr"]

# A call is excluded from timing, as JIT compilation, if it exceeds both this duration and this multiple of the median.
_COMPILING_SECONDS, _COMPILING_FACTOR = 0.1, 50


def estimate_frames_per_second(durations: list[float]) -> float | None:
    """Return the speed from per-frame durations, without the first call, which initialises a model, or compilation."""
    if not (durations := durations[1:]):
        return None
    max_duration = max(_COMPILING_SECONDS, _COMPILING_FACTOR * median(durations))
    mean_duration = fmean(duration for duration in durations if duration <= max_duration)
    return 1 / mean_duration if mean_duration else None


class MaskProvider(ABC):
    """Produces the masks of consecutive videos, and is reset for each."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._durations: list[float] = []

    def check_videos(self, videos: list[LabelledVideo]) -> None:  # noqa: B027
        """Raise before the run if any of `videos` cannot be scored."""

    def start_video(self, video: LabelledVideo) -> None:
        self._durations = []

    @abstractmethod
    def compute_foregrounds(self, frames: list[LabelledFrame], is_timed: bool = False) -> list[np.ndarray]:
        """Process the next frames, and return the boolean foreground of those that have ground truth."""

    @property
    def frames_per_second(self) -> float | None:
        return estimate_frames_per_second(self._durations)

    @property
    def memory_bytes(self) -> int | None:
        return None

    def _call_timed(self, apply: Callable[..., Any], image: Any, is_timed: bool, **options: Any) -> Any:
        start_time = perf_counter()
        mask = apply(image, **options)
        if is_timed:
            self._durations.append(perf_counter() - start_time)
        return mask


class BuiltinProvider(MaskProvider):
    """Runs a fresh copy of `template` on each video."""

    def __init__(self, name: str, model: Model, look_ahead: bool) -> None:
        super().__init__(name)
        self.template = self._model = model
        self._needs_seed = look_ahead and needs_seed(model)
        self._is_warmed_up = False

    def start_video(self, video: LabelledVideo) -> None:
        super().start_video(video)
        self._model = copy.deepcopy(self.template)
        if self._needs_seed:
            with open_video(video) as source:
                seed_from_video(self._model, source)

    def compute_foregrounds(self, frames: list[LabelledFrame], is_timed: bool = False) -> list[np.ndarray]:
        model = self._model
        masks: Iterable[np.ndarray]
        if is_timed and not self._is_warmed_up:  # a copy loads the kernels, so that this is not timed
            warm_up_model, self._is_warmed_up = copy.deepcopy(model), True
            for frame in frames:
                warm_up_model.apply(frame.convert_for_model(warm_up_model), time=frame.time)
        if is_timed:  # frame by frame, as every other model is
            masks = [
                self._call_timed(model.apply, frame.convert_for_model(model), is_timed, time=frame.time)
                for frame in frames
            ]
        else:
            masks = model.apply_batch(
                [frame.convert_for_model(model) for frame in frames], times=[frame.time for frame in frames]
            )
        return [mask == FOREGROUND for frame, mask in zip(frames, masks, strict=True) if frame.truth]

    @property
    def memory_bytes(self) -> int:
        return self._model.state_bytes


class ExternalProvider(MaskProvider):
    """Any object with `apply`. `factory` creates a fresh instance, where that is possible."""

    def __init__(self, name: str, model: Any, factory: Callable[[], Any] | None, channels: Channels | None) -> None:
        super().__init__(name)
        self._model, self._factory = model, factory
        self._uses_bgr = channels == "bgr" if channels else _expects_bgr(model)
        self._reset_arguments: dict[str, Any] = {}

    def check_videos(self, videos: list[LabelledVideo]) -> None:
        if len(videos) > 1 and not (
            self._factory or hasattr(self._model, "reset") or _can_reset_by_learning_rate(self._model)
        ):
            raise UsageError(
                f"{self.name} can be neither copied nor reset, so its state would persist between videos. "
                "Give a function that makes a new one instead."
            )

    def start_video(self, video: LabelledVideo) -> None:
        super().start_video(video)
        if self._factory:
            self._model = self._factory()
        elif _can_reset_by_learning_rate(self._model):
            self._reset_arguments = {"learningRate": 1}
        elif hasattr(self._model, "reset"):
            self._model.reset()

    def compute_foregrounds(self, frames: list[LabelledFrame], is_timed: bool = False) -> list[np.ndarray]:
        foregrounds = []
        for frame in frames:
            image = (frame.rgb[..., ::-1] if self._uses_bgr else frame.rgb).copy()  # the model may modify it
            options, self._reset_arguments = self._reset_arguments, {}
            mask = self._call_timed(self._model.apply, image, is_timed, **options)
            if frame.truth:
                foregrounds.append(self._extract_foreground(mask, frame))
        return foregrounds

    def _extract_foreground(self, mask: Any, frame: LabelledFrame) -> np.ndarray:
        subject = f"The mask of {self.name} for frame {frame.number}"
        if mask is None:
            raise UsageError(f"{subject} is None. apply must return an array.")
        values = np.asarray(mask)
        values = values[..., 0] if values.ndim == 3 and (values == values[..., :1]).all() else values
        check_size(values.shape, frame.shape, subject)
        return extract_foreground(values, subject)


class DirectoryProvider(MaskProvider):
    """A directory of masks that another program wrote."""

    def __init__(self, name: str, directory: Path) -> None:
        super().__init__(name)
        self._directory = directory
        self._paths_by_video: dict[str, dict[int, Path]] = {}
        self._paths: dict[int, Path] = {}

    def check_videos(self, videos: list[LabelledVideo]) -> None:
        self._paths_by_video = {video.name: find_results(self._directory, video, len(videos) == 1) for video in videos}

    def start_video(self, video: LabelledVideo) -> None:
        self._paths = self._paths_by_video[video.name]

    def compute_foregrounds(self, frames: list[LabelledFrame], is_timed: bool = False) -> list[np.ndarray]:
        return [self._extract_foreground(frame) for frame in frames if frame.truth]

    def _extract_foreground(self, frame: LabelledFrame) -> np.ndarray:
        path = self._paths[frame.number]
        values = read_mask_image(path)
        check_size(values.shape, frame.shape, f"The result {path}")
        return extract_foreground(values, f"The result {path}")


def create_provider(name: str | None, candidate: Any, channels: Channels | None, look_ahead: bool) -> MaskProvider:
    """Create the provider for a model spec, a `Model`, an object with `apply`, or a factory of any of these."""
    is_factory = callable(candidate) and (isinstance(candidate, type) or not hasattr(candidate, "apply"))
    model = candidate() if is_factory else candidate
    if isinstance(model, str | Model):
        return BuiltinProvider(name or get_model_name(model), create_from_spec(model), look_ahead)
    if not callable(getattr(model, "apply", None)):
        raise UsageError(f"A model is a name, an object with apply, or a function that makes one, not {model!r}.")
    return ExternalProvider(
        name or type(model).__name__, model, candidate if is_factory else _create_copy_factory(model), channels
    )


def _create_copy_factory(model: Any) -> Callable[[], Any] | None:
    try:
        copy.deepcopy(model)
    except TypeError, RuntimeError, copy.Error, pickle.PickleError:
        return None
    return lambda: copy.deepcopy(model)


def _is_from_package(model: Any, *packages: str) -> bool:
    return any(f"{base.__module__}.".startswith(f"{name}.") for base in type(model).__mro__ for name in packages)


def _expects_bgr(model: Any) -> bool:
    return _is_from_package(model, "cv2", "pybgs", "unstill.opencv")


def _can_reset_by_learning_rate(model: Any) -> bool:
    """OpenCV's models with a `history` can be neither copied nor reset, but a learning rate of 1 reinitialises them."""
    return _is_from_package(model, "cv2") and hasattr(model, "getHistory")
