"""The public interface of every model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from unstill.core.atomic_files import PathLike
from unstill.core.errors import UsageError
from unstill.core.output_guard import check_output
from unstill.masks.values import BACKGROUND, FOREGROUND, SHADOW
from unstill.models import frame_conversion, stabilizer, storage
from unstill.models.frame_dispatch import FrameDispatcher
from unstill.models.parameters import get_parameters
from unstill.models.state import Arrays, State
from unstill.video.frame import Frame

__all__ = ["BACKGROUND", "FOREGROUND", "SHADOW", "Model"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model(FrameDispatcher):
    """A background model: it takes frames from a fixed camera, in order, and labels the foreground pixels.

    Frames are grey (H, W) or colour (H, W, 3) arrays of uint8, uint16 or floats, or the frames of a `Video`.
    Masks are uint8 (H, W): 0 background, 127 shadow, 255 foreground. Use a model from one thread at a time.

    A subclass is a frozen dataclass of parameters. It implements `_get_state_layout`, `_segment_batch` and
    `_get_background`.
    """

    def apply(
        self, frame: ArrayLike | Frame, *, learn: bool | ArrayLike = True, time: float | None = None
    ) -> np.ndarray:
        """Classify a frame, and learn from it.

        Parameters
        ----------
        frame : array or Frame
            Of the same size as the earlier ones. NaN pixels are background and are not learned.
        learn : bool or (H, W) array of bool
            False changes nothing in the model. An array selects the pixels that may learn.
        time : float, optional
            In seconds. By default a `Video` frame's own time, or else one step of `fps` after the last frame.

        Returns
        -------
        mask : (H, W) array of uint8
        """
        return self._apply_frame(frame, learn, time, reduced=False)

    def apply_reduced(
        self, frame: ArrayLike | Frame, *, learn: bool | ArrayLike = True, time: float | None = None
    ) -> np.ndarray:
        """As `apply`, but a model that works on a smaller copy of the frame may return its mask at that size."""
        return self._apply_frame(frame, learn, time, reduced=True)

    def apply_batch(
        self,
        frames: ArrayLike | Iterable[ArrayLike | Frame],
        *,
        learn: bool | ArrayLike = True,
        times: Sequence[float] | None = None,
    ) -> np.ndarray:
        """Return the masks (N, H, W) of N calls of `apply`, faster. An array of frames is not copied."""
        return self._apply_frames(frames, learn, times)

    def seed(self, picture: ArrayLike | Frame) -> None:
        """Reset the model, and initialise it from an image of the empty scene instead of from the first frame."""
        self._reset_from_image(frame_conversion.frame_to_array(picture, self.channels))

    def probability(self) -> np.ndarray:
        """Return the foreground probability of each pixel of the last frame, as float32 (H, W)."""
        if not (self._state and self._state.has_result):
            raise UsageError("There is no last frame yet. Call apply first.")
        probability = self._get_probability(self._state)
        probability = stabilizer.warp_to_frame(self._state, probability) if self.stabilize else probability
        return (
            probability if self._state.nan_mask is None else np.where(self._state.nan_mask, np.float32(0), probability)
        )

    def background(self) -> np.ndarray:
        """Return the background image, in the frames' shape and dtype."""
        if not (self._state and self._state.frame_count):
            raise UsageError("The model has learned no background yet. Call apply first.")
        return frame_conversion.from_levels(
            self._get_background(self._state), self._state.frame_format, self.value_range
        )

    def reset(self) -> None:
        """Discard the learned state. The next frame may have any size."""
        self._set_state(None)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the parameters and the learned state. `unstill.load` resumes from the file, bit for bit.

        Only with `overwrite` may it replace a file that unstill did not write.
        """
        storage.write_snapshot(check_output(path, overwrite=overwrite), *self._take_snapshot())

    @property
    def parameters(self) -> dict[str, Any]:
        """Every parameter by name, as `unstill.create` takes them."""
        return {name: getattr(self, name) for name in get_parameters(type(self))}

    @property
    def state_bytes(self) -> int:
        """The size of the model's arrays, scratch space included."""
        return sum(array.nbytes for array in self._state.arrays.values()) if self._state else 0

    def __repr__(self) -> str:
        defaults = get_parameters(type(self))
        changed = (
            f"{name}={f'<array {value.shape}>' if isinstance(value, np.ndarray) else repr(value)}"
            for name, value in self.parameters.items()
            if isinstance(value, np.ndarray) or value != defaults[name].default
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.restore, (type(self), *self._take_snapshot())

    def _take_snapshot(self) -> tuple[storage.Header, Arrays]:
        """Return the model as plain data. The arrays are not copied."""
        values = self.parameters
        arrays = {f"parameter.{name}": value for name, value in values.items() if isinstance(value, np.ndarray)}
        scalars = {name: value for name, value in values.items() if not isinstance(value, np.ndarray)}
        state, learned = self._state, None
        if state and state.frame_count:
            shape, dtype = state.frame_format
            learned = storage.Learned(shape, dtype.name, state.frame_count, state.time)
            arrays |= {f"state.{name}": array for name, array in state.arrays.items() if not name.startswith("_")}
        return storage.Header(storage.FORMAT_VERSION, self.name, scalars, learned), arrays

    @classmethod
    def _from_snapshot(cls, header: storage.Header, arrays: Mapping[str, np.ndarray]) -> Self:
        """Invert `_take_snapshot`, migrating from `header.format_version` one version at a time."""
        versions = range(header.format_version, storage.FORMAT_VERSION)
        parameters: dict[str, Any] = header.parameters | storage.select_arrays(arrays, "parameter.")
        for version in versions:
            parameters = cls._migrate_parameters(version, parameters)
        model = cls(**parameters)
        if learned := header.learned:
            state = model._create_state(frame_conversion.validate_frame_format(learned.shape, np.dtype(learned.dtype)))
            state.frame_count, state.time = learned.frame_count, learned.time
            saved = storage.select_arrays(arrays, "state.")
            for version in versions:
                saved = model._migrate_arrays(version, saved, state)
            storage.copy_saved_arrays(saved, state.arrays)
            model._set_state(state)
        return model

    @classmethod
    def _migrate_parameters(cls, version: int, parameters: dict[str, Any]) -> dict[str, Any]:
        """Convert parameters saved in format `version` to format `version + 1`."""
        return parameters

    def _migrate_arrays(self, version: int, saved: Arrays, state: State) -> Arrays:
        """Convert state arrays saved in format `version` to format `version + 1`.

        `state` holds zeros in the current layout, so `state.arrays | saved` adds the arrays that `saved` lacks.
        """
        return saved
