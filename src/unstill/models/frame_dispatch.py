"""The path of a frame from the caller to a model's kernel, and of the mask back. It is the same for every model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from unstill.core.errors import UsageError
from unstill.kernels.arrays import as_read_only
from unstill.masks.cleanup import MAX_MEDIAN_RADIUS, MAX_RADIUS, clean_in_place
from unstill.masks.values import BACKGROUND
from unstill.models import frame_conversion, stabilizer
from unstill.models.frame_conversion import FrameFormat
from unstill.models.parameters import get_parameters, parameter
from unstill.models.state import LEARN_ALL, LEARN_NONE, FrameBatch, Layout, State, allocate_arrays
from unstill.video.frame import Frame

Times = list[float | None]

_COPY_BATCH_SIZE = 16
_NO_FRAMES = np.empty((1, 0, 0, 3), np.uint8)
_BOOLEANS, _NUMBERS = (bool, np.bool_), (int, float, np.number)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FrameDispatcher(ABC):
    """The base of `Model`: the shared parameters, the hooks that a model implements, and the code that calls them."""

    name: ClassVar[str]
    paper: ClassVar[str] = ""
    benefits_from_batching: ClassVar[bool] = False
    """Whether copying separate frames into one array for one kernel call is faster than a call for each."""
    benefits_from_seeding: ClassVar[bool] = False
    """Whether commands estimate the background of a file in advance, and seed the model with it."""
    produces_connected_masks: ClassVar[bool] = False
    """Whether each object is one connected region of the mask, so that tracking needs no morphological clean-up."""
    reads_planes: ClassVar[bool] = False
    """Whether `_segment_batch` reads `FrameBatch.planes`."""
    reads_neighbours: ClassVar[bool] = False
    """Whether a pixel's label depends on its neighbours. NaN pixels are then filled with the background."""

    channels: Literal["rgb", "bgr"] = parameter("rgb", "Channel order of colour arrays.")
    value_range: tuple[float, float] | None = parameter(
        None,
        "The values of black and white, if not 0 and 255, 65535 or 1.0.",
        convert=frame_conversion.parse_value_range,
    )
    fps: float = parameter(25.0, "Frames per second, for frames without a timestamp.", low=1e-6, high=1e6)
    stabilize: bool = parameter(False, "Compensate for camera shake. Masks stay in each frame's own coordinates.")
    median_radius: int = parameter(
        0, "Median-filter the mask in a square of 2r + 1 pixels.", low=0, high=MAX_MEDIAN_RADIUS, search=(0, 5)
    )
    open_radius: int = parameter(
        0, "Remove foreground thinner than 2r + 1 pixels.", low=0, high=MAX_RADIUS, search=(0, 2)
    )
    close_radius: int = parameter(0, "Fill gaps narrower than 2r + 1 pixels.", low=0, high=MAX_RADIUS, search=(0, 6))
    fill_holes: bool = parameter(False, "Fill regions that the foreground encloses.", search=(False, True))
    min_area: int = parameter(0, "Remove regions of fewer pixels.", low=0, search=(0, 200))

    _state: State | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        for name, metadata in get_parameters(type(self)).items():
            object.__setattr__(self, name, metadata.check(getattr(self, name)))

    @abstractmethod
    def _get_state_layout(self, shape: tuple[int, ...]) -> Layout:
        """Describe the state arrays for frames of (H, W) or (H, W, 3).

        They are the saved format and may come from an untrusted file, so no content may cause an out-of-bounds access.
        """

    @abstractmethod
    def _segment_batch(self, state: State, batch: FrameBatch) -> np.ndarray:
        """Classify and learn; return new masks (N, H, W). A pixel that has learned nothing yet is background."""

    @abstractmethod
    def _get_background(self, state: State) -> np.ndarray:
        """Return the background in `state.shape`, as levels from 0 to 255."""

    def _get_probability(self, state: State) -> np.ndarray:
        raise UsageError(f"The {self.name} model has no soft mask. Use fusion or lee.")

    def _seed_state(self, state: State, batch: FrameBatch) -> None:
        self._segment_batch(state, batch)

    def _get_initial_background(self, shape: tuple[int, ...]) -> np.ndarray | None:
        """Return the image of the empty scene that the parameters hold for frames of `shape`, if any."""
        return None

    def _set_state(self, state: State | None) -> None:
        object.__setattr__(self, "_state", state)

    def _create_state(self, frame_format: FrameFormat) -> State:
        shape = frame_format.working_shape
        layout = self._get_state_layout(shape) | (stabilizer.get_layout(shape) if self.stabilize else {})
        return State(frame_format, allocate_arrays(layout, f"The {self.name} model for {frame_format} frames"))

    def _get_or_create_state(self, frame_format: FrameFormat) -> State:
        state = self._state
        if state and (state.frame_format.shape == frame_format.shape or state.shape == frame_format.working_shape):
            return state
        if state and state.frame_count:
            raise UsageError(
                f"The frame is {frame_format}, but this model learned on {state.frame_format}. "
                "Match it or call reset()."
            )
        if (image := self._get_initial_background(frame_format.working_shape)) is not None:
            state = self._reset_from_image(image)
            state.frame_format = frame_format
            return state
        self._set_state(state := self._create_state(frame_format))
        return state

    def _reset_from_image(self, image: np.ndarray) -> State:
        frame_format = _get_frame_format(image)
        levels, nan_mask = frame_conversion.to_levels(image[None], self.value_range)
        state = self._create_state(frame_format)
        learn = LEARN_ALL if nan_mask is None else as_read_only(~nan_mask.ravel())
        self._seed_state(state, FrameBatch(levels, learn, False, [1 / self.fps]))
        if self.stabilize:
            stabilizer.set_reference(state, levels[0])
        state.frame_count = 1
        self._set_state(state)
        return state

    def _is_read_as_planes(self, frame: Any) -> bool:
        return isinstance(frame, Frame) and reads_only_yuv_planes(self)

    def _apply_frame(self, frame: Any, learn: Any, time: float | None, reduced: bool = False) -> np.ndarray:
        if type(frame) is not np.ndarray:
            time = _get_frame_time(frame) if time is None else time
            if self._is_read_as_planes(frame):
                frame_format = _get_frame_format(frame)
                learn_mask, state = _validate_learn_mask(learn, frame_format), self._get_or_create_state(frame_format)
                return self._process_levels(state, frame_format, _NO_FRAMES, learn_mask, [time], reduced, frame.yuv)[0]
            frame = frame_conversion.frame_to_array(frame, self.channels)
        frame_format = frame_conversion.validate_frame_format(frame.shape, frame.dtype)
        return self._apply_array(frame[None], frame_format, learn, [time], reduced)[0]

    def _apply_frames(self, frames: Any, learn: Any, times: Sequence[float] | None) -> np.ndarray:
        if hasattr(frames, "__array__"):
            frames = frame_conversion.as_array(frames)
            frame_conversion.check_is_batch(frames, "apply_batch")
        elif isinstance(frames, Iterator):  # a reader may reuse one buffer for every frame
            frames = [frame.copy() if isinstance(frame, np.ndarray) else frame for frame in frames]
        elif isinstance(frames, Iterable):
            frames = list(frames)
        else:
            raise UsageError(f"apply_batch takes a sequence of frames, not {type(frames).__name__}.")
        if times is not None and len(times) != len(frames):
            raise UsageError(f"There are {len(frames)} frames but {len(times)} times.")
        timestamps: Times = [_get_frame_time(frame) for frame in frames] if times is None else list(times)
        _compute_intervals(None, timestamps, 1.0, frozen=True)  # rejects an invalid time before any frame is learned
        if len(frames) == 0:
            return np.zeros((0, *(self._state.shape[:2] if self._state else (0, 0))), np.uint8)
        if isinstance(frames, list):
            return self._apply_list(frames, learn, timestamps)
        frame_format = frame_conversion.validate_frame_format(frames.shape[1:], frames.dtype)
        if frames.dtype == np.uint8 and frames.flags.c_contiguous and self.value_range is None:
            return self._apply_array(frames, frame_format, learn, timestamps)
        apply = self._apply_in_batches if self.benefits_from_batching else self._apply_sequentially
        return apply(frames, frame_format, learn, timestamps)

    def _apply_list(self, frames: list[Any], learn: Any, times: Times) -> np.ndarray:
        frames = [
            frame if self._is_read_as_planes(frame) else frame_conversion.frame_to_array(frame, self.channels)
            for frame in frames
        ]
        first, *others = dict.fromkeys(map(_get_frame_format, frames))
        for other in others:
            if other.working_shape != first.working_shape:
                raise UsageError(f"The frames of a batch must have one shape, but there are both {first} and {other}.")
        apply = self._apply_in_batches if self.benefits_from_batching and not others else self._apply_sequentially
        return apply(frames, first, learn, times)

    def _apply_sequentially(self, frames: Any, frame_format: FrameFormat, learn: Any, times: Times) -> np.ndarray:
        masks = np.empty((len(frames), *frame_format.shape[:2]), np.uint8)
        for mask, frame, time in zip(masks, frames, times, strict=True):
            mask[...] = self._apply_frame(frame, learn, time)
        return masks

    def _apply_in_batches(self, frames: Any, frame_format: FrameFormat, learn: Any, times: Times) -> np.ndarray:
        """Apply frames that must be copied, `_COPY_BATCH_SIZE` at a time, to bound the memory of the copies."""
        if len(frames) <= _COPY_BATCH_SIZE:
            if isinstance(frames, list):
                frames = np.concatenate([frame_conversion.pack_frames(frame[None]) for frame in frames])
            return self._apply_array(frames, frame_format, learn, times)
        masks = np.empty((len(frames), *frame_format.shape[:2]), np.uint8)
        for start in range(0, len(frames), _COPY_BATCH_SIZE):
            batch = slice(start, start + _COPY_BATCH_SIZE)
            masks[batch] = self._apply_in_batches(frames[batch], frame_format, learn, times[batch])
        return masks

    def _apply_array(
        self, frames: np.ndarray, frame_format: FrameFormat, learn: Any, times: Times, reduced: bool = False
    ) -> np.ndarray:
        learn_mask, state = _validate_learn_mask(learn, frame_format), self._get_or_create_state(frame_format)
        levels, nan_masks = frame_conversion.to_levels(frames, self.value_range)
        if nan_masks is None and not (self.stabilize and len(times) > 1):
            return self._process_levels(state, frame_format, levels, learn_mask, times, reduced)
        masks = np.empty(frames.shape[:3], np.uint8)
        for index, time in enumerate(times):
            frame = levels[index : index + 1]
            if nan_masks is None or not (nan_mask := nan_masks[index]).any():
                masks[index] = self._process_levels(state, frame_format, frame, learn_mask, [time])[0]
                continue
            if state.frame_count and (self.reads_neighbours or self.stabilize):
                frame = frame.copy()
                frame[0, nan_mask] = self._get_background(state)[nan_mask]
            valid_mask = learn_mask if learn_mask is LEARN_NONE else as_read_only(learn_mask & ~nan_mask.ravel())
            masks[index] = self._process_levels(state, frame_format, as_read_only(frame), valid_mask, [time])[0]
            masks[index, nan_mask], state.nan_mask = BACKGROUND, nan_mask
        return masks

    def _process_levels(
        self,
        state: State,
        frame_format: FrameFormat,
        levels: np.ndarray,
        learn_mask: np.ndarray,
        times: Times,
        reduced: bool = False,
        planes: Any = None,
    ) -> np.ndarray:
        """Run the kernel on converted frames, clean the masks, and advance `state.time`."""
        frozen = learn_mask is LEARN_NONE
        intervals, last_time = _compute_intervals(state.time, times, 1 / self.fps, frozen)
        cleanup = self.median_radius, self.open_radius, self.close_radius, self.fill_holes, self.min_area
        # Clean-up and stabilisation are specified in source pixels, so they need full-size masks.
        reduced = reduced and not (self.stabilize or any(cleanup))
        batch = FrameBatch(levels, learn_mask, frozen, intervals, planes, reduced)
        if self.stabilize:
            hooks = stabilizer.ModelHooks(self._segment_batch, self._get_background, self._seed_state, 1 / self.fps)
            masks = stabilizer.segment_stabilized(hooks, state, batch)
        else:
            masks = self._segment_batch(state, batch)
        if any(cleanup):
            for mask in masks:
                clean_in_place(mask, *cleanup)
        state.has_result, state.nan_mask = True, None
        if not frozen:
            state.frame_count, state.time, state.frame_format = state.frame_count + len(times), last_time, frame_format
        return masks


def reads_only_yuv_planes(model: FrameDispatcher) -> bool:
    """Return whether `model` reads only the 8-bit 4:2:0 planes of a `Frame`."""
    return model.reads_planes and model.value_range is None and not model.stabilize


def _get_frame_time(frame: Any) -> float | None:
    return frame.time if isinstance(frame, Frame) else None


def _get_frame_format(frame: np.ndarray | Frame) -> FrameFormat:
    if isinstance(frame, Frame):
        return frame_conversion.validate_frame_format((frame.height, frame.width, 3), _NO_FRAMES.dtype)
    return frame_conversion.validate_frame_format(frame.shape, frame.dtype)


def _validate_learn_mask(learn: Any, frame_format: FrameFormat) -> np.ndarray:
    if isinstance(learn, _BOOLEANS):
        return LEARN_ALL if learn else LEARN_NONE
    learn_mask, shape = np.asarray(learn), frame_format.shape[:2]
    if learn_mask.dtype != bool or learn_mask.shape != shape:
        received = f"{learn_mask.dtype} {learn_mask.shape}" if learn_mask.ndim else repr(learn)
        raise UsageError(f"learn must be True, False or a boolean array of shape {shape}, not {received}.")
    return as_read_only(learn_mask).ravel()


def _compute_intervals(
    last_time: float | None, times: Times, default_interval: float, frozen: bool
) -> tuple[list[float], float | None]:
    """Return each frame's seconds since the last learned frame, and the new `last_time`.

    A missing or decreasing time, as at the start of another video, gets `default_interval`.
    """
    intervals = []
    for time in times:
        if time is not None and not (isinstance(time, _NUMBERS) and math.isfinite(time)):
            raise UsageError(f"time must be a finite number of seconds, not {time!r}.")
        is_ordered = time is not None and last_time is not None and time >= last_time
        intervals.append(float(time - last_time) if is_ordered else default_interval)  # type: ignore[operator]
        if not frozen:
            last_time = float(time) if time is not None else 0.0 if last_time is None else last_time + default_interval
    return intervals, last_time
