"""The back-plate: one image of the empty scene, given or estimated."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from unstill.core.atomic_files import PathLike
from unstill.core.errors import UsageError
from unstill.kernels.arrays import as_read_only
from unstill.models import frame_conversion
from unstill.models.luma import LUMA
from unstill.models.parameters import parameter
from unstill.models.plates.estimate import estimate_levels
from unstill.models.plates.picture import ReferenceImageModel
from unstill.models.state import FrameBatch, Layout, State
from unstill.video.frame import Frame
lazy from unstill.video.images import read_image

_SAMPLE_COUNT = 12
_FIRST_INTERVAL = 0.4  # seconds; later intervals are half the plate's age, up to memory / _SAMPLE_COUNT


def _validate_image(value: Any) -> np.ndarray | None:
    """Return a private copy, so that a saved model needs no other file."""
    if value is None:
        return None
    image = np.array(frame_conversion.as_array(value))
    frame_conversion.validate_frame_format(image.shape, image.dtype)
    return as_read_only(image)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Plate(ReferenceImageModel):
    """The difference from an image of the empty scene. It finds a whole subject, and all else that has changed.

    A given plate never changes. With none, the model keeps a dozen frames from the last `memory` seconds, and
    estimates the plate from them as `estimate_background` does, each time that it takes a new one.

    Examples
    --------
    >>> Plate(plate=np.full((1, 3), 10, np.uint8)).apply(np.array([[10, 90, 20]], np.uint8))
    array([[  0, 255,   0]], dtype=uint8)
    """

    name = "plate"
    benefits_from_seeding = True

    plate: np.ndarray | Frame | PathLike | None = parameter(  # noqa: RUF009
        None, "An image of the empty scene, or its file. By default it is estimated.", convert=_validate_image
    )
    memory: float = parameter(
        40.0, "Seconds of history from which the plate is estimated.", low=1e-3, high=1e9, search=(5, 300)
    )

    def __post_init__(self) -> None:
        plate = None if isinstance(self.plate, str) and self.plate.lower() == "none" else self.plate
        if isinstance(plate, str | os.PathLike):
            object.__setattr__(self, "_input_paths", (os.path.realpath(plate),))
            plate = read_image(plate)
            plate = plate[..., 2::-1] if plate.ndim == 3 and self.channels == "bgr" else plate
        object.__setattr__(
            self, "plate", None if plate is None else frame_conversion.frame_to_array(plate, self.channels)
        )
        super().__post_init__()

    def _get_state_layout(self, shape: tuple[int, ...]) -> Layout:
        if self.plate is not None:
            return super()._get_state_layout(shape)
        return super()._get_state_layout(shape) | {
            "samples": ((_SAMPLE_COUNT, *shape), np.uint8),
            "sampled": (shape[:2], bool),
            "schedule": ((3,), np.float64),  # age, age at the next sample, sample count
        }

    def _get_initial_background(self, shape: tuple[int, ...]) -> np.ndarray | None:
        if not isinstance(self.plate, np.ndarray):
            return None
        frame_format = frame_conversion.FrameFormat(self.plate.shape, self.plate.dtype)
        if frame_format.shape[:2] != shape[:2]:
            raise UsageError(f"The frame is {frame_format._replace(shape=shape)}, but the plate is {frame_format}.")
        image = frame_conversion.pack_frames(self.plate[None])[0]
        if image.ndim == len(shape):
            return image
        if image.ndim == 2:  # as a night camera's image is, though its video has three channels
            return np.dstack([image] * 3)
        grey = image @ np.array(LUMA[::-1] if self.channels == "bgr" else LUMA)
        return (grey if frame_format.dtype.kind == "f" else np.rint(grey)).astype(frame_format.dtype)

    def _seed_state(self, state: State, batch: FrameBatch) -> None:
        self._compare_frames(state.arrays["picture"], batch, max_step=0)
        if self.plate is None:
            state.arrays["samples"][...] = frame_conversion.round_levels(batch.frames)
            state.arrays["sampled"].reshape(-1)[:] = batch.learn
            state.arrays["schedule"][...] = self.memory, self.memory + self.memory / _SAMPLE_COUNT, _SAMPLE_COUNT

    def _segment_batch(self, state: State, batch: FrameBatch) -> np.ndarray:
        if len(batch.frames) == 1:
            return self._segment_frame(state, batch)
        masks = np.empty(batch.frames.shape[:3], np.uint8)
        for index, interval in enumerate(batch.intervals):
            masks[index] = self._segment_frame(
                state, batch._replace(frames=batch.frames[index : index + 1], intervals=[interval])
            )[0]
        return masks

    def _segment_frame(self, state: State, batch: FrameBatch) -> np.ndarray:
        masks = self._compare_frames(state.arrays["picture"], batch, max_step=0)
        if self.plate is None and not batch.frozen:
            schedule = state.arrays["schedule"]
            schedule[0] += batch.intervals[0]
            age, due, sample_count = schedule.tolist()
            if age >= due - 1e-6:  # rounding must not make a sample a frame late
                sample_count = int(sample_count) if 0 <= sample_count < 2**53 else 0
                schedule[1:] = age + min(max(age / 2, _FIRST_INTERVAL), self.memory / _SAMPLE_COUNT), sample_count + 1
                self._take_sample(state, batch, sample_count)
        return masks

    def _take_sample(self, state: State, batch: FrameBatch, sample_count: int) -> None:
        samples, sampled = state.arrays["samples"][: sample_count + 1], state.arrays["sampled"]
        frame, slot = frame_conversion.round_levels(batch.frames[0]), sample_count % _SAMPLE_COUNT
        learn_mask = (
            batch.learn.reshape(sampled.shape) if batch.learn.size > 1 else np.full_like(sampled, batch.learn[0])
        )
        samples[slot] = frame
        if not learn_mask.all():
            samples[slot][~learn_mask] = frame_conversion.round_levels(self._get_background(state)[~learn_mask])
        if sample_count and (is_first_sample := learn_mask & ~sampled).any():
            samples[:, is_first_sample] = frame[is_first_sample]
        sampled |= learn_mask
        if sample_count >= 2:
            newest_first = [samples[slot - index] for index in range(len(samples))]
            plate = estimate_levels(newest_first, match_first_exposure=True).astype(batch.frames.dtype, copy=False)
            self._compare_frames(
                state.arrays["picture"], batch._replace(frames=as_read_only(plate[None])), max_step=255
            )
