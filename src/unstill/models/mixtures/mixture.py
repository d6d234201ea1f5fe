"""What the mixtures' classes have in common."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from unstill.core.errors import UsageError
from unstill.kernels.threads import parallel_for
from unstill.models.mixtures import layout
from unstill.models.parameters import parameter
from unstill.models.pixelwise import GRAIN, Kernel, PixelwiseModel, run_kernel, unblock_array
from unstill.models.state import Arrays, FrameBatch, State
lazy from unstill.models.mixtures.background_kernel import blend_means

_SEED_FRAME_COUNT = 2**53


class Components(NamedTuple):
    """The modes of each pixel, in levels from 0 to 255. An unused mode is all zeros."""

    weights: np.ndarray
    """(H, W, modes)."""
    means: np.ndarray
    """(H, W, modes, channels)."""
    variances: np.ndarray
    """(H, W, modes)."""


def _get_components(arrays: Arrays, shape: tuple[int, ...]) -> Components:
    weights = unblock_array(arrays["weights"].transpose(1, 2, 0), shape)
    mode_parameters = unblock_array(
        arrays["mode_parameters"][:, :, : 1 + layout.count_channels(shape)].transpose(1, 3, 0, 2), shape
    )
    live = np.arange(weights.shape[2]) < unblock_array(arrays["counts"], shape)[..., None]
    mode_parameters = np.where(live[..., None], mode_parameters, 0)
    return Components(np.where(live, weights, 0), mode_parameters[..., 1:], mode_parameters[..., 0])


def segment_frames(
    kernel: Kernel, parameters: Any, arrays: Arrays, frames: np.ndarray, learn: np.ndarray, frame_count: int
) -> np.ndarray:
    """Run a kernel from `create_tiled_kernel` on the frames that follow `frame_count` learned ones."""
    arguments = arrays["counts"], arrays["weights"], arrays["mode_parameters"], parameters, frame_count
    return run_kernel(kernel, arguments, frames, learn)


def compute_background(
    arrays: Arrays, shape: tuple[int, ...], weight_limit: float, sigmoid: tuple[float, float] = (0, 0)
) -> np.ndarray:
    """Return the weighted mean of each pixel's leading modes, until their total weight exceeds `weight_limit`.

    `sigmoid` is the slope and offset of Lee's posterior, which then scales the weights.
    """
    image = np.empty((1, *shape), np.float32)
    state = arrays["counts"], arrays["weights"], arrays["mode_parameters"]
    scalars = float(weight_limit), *map(float, sigmoid)
    parallel_for(blend_means, *state, *scalars, image, total=len(state[0]), grain=GRAIN)
    return image[0]


def migrate_arrays(version: int, saved: Arrays) -> Arrays:
    """Convert a mixture's arrays from format `version` to the next."""
    renames = {"shapes": "mode_parameters"} if version == 1 else {}
    return {renames.get(name, name): array for name, array in saved.items()}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Mixture(PixelwiseModel):
    """A model that keeps a few Gaussian modes for each pixel."""

    modes: int = parameter(5, "The maximum number of modes of a pixel (K).", low=1, high=layout.MAX_MODES)

    @abstractmethod
    def _prepare_kernel(self, channels: int) -> tuple[Kernel, Any]:
        """Return the kernel and its parameters."""

    @cached_property
    def _kernels_by_channel_count(self) -> dict[int, tuple[Kernel, Any]]:
        return {channels: self._prepare_kernel(channels) for channels in (1, 3)}

    def components(self) -> Components:
        """Return a copy of each pixel's modes: `weights`, `means` and `variances`."""
        if not (self._state and self._state.frame_count):
            raise UsageError("The model has learned no modes yet. Call apply first.")
        return _get_components(self._state.arrays, self._state.shape)

    def _create_kernel_parameters[T](self, parameter_class: type[T], **values: float) -> T:
        """Fill a kernel's named tuple of floats from `values`, and otherwise from the model's parameters."""
        names = parameter_class._fields  # type: ignore[attr-defined]
        return parameter_class(*(float(values[name] if name in values else getattr(self, name)) for name in names))

    def _seed_state(self, state: State, batch: FrameBatch) -> None:
        self._segment_batch(state, batch)
        state.arrays["seeded"][()] = True

    def _get_effective_frame_count(self, state: State) -> int:
        """Count a seed as very many frames: the high initial learning rates would soon overwrite it."""
        return state.frame_count + (_SEED_FRAME_COUNT if state.arrays["seeded"] else 0)

    def _get_kernel_argument(self, state: State, parameters: Any) -> Any:
        return parameters

    def _segment_batch(self, state: State, batch: FrameBatch) -> np.ndarray:
        kernel, parameters = self._kernels_by_channel_count[layout.count_channels(state.shape)]
        argument, frame_count = self._get_kernel_argument(state, parameters), self._get_effective_frame_count(state)
        return segment_frames(kernel, argument, state.arrays, batch.frames, batch.learn, frame_count)

    def _migrate_arrays(self, version: int, saved: Arrays, state: State) -> Arrays:
        return migrate_arrays(version, saved)
