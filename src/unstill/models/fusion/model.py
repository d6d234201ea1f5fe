"""The default model, and the order of its steps on a frame."""

import functools
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from unstill.kernels.arrays import WIDTH
from unstill.kernels.threads import parallel_for
from unstill.masks.values import FOREGROUND
from unstill.models.base import Model
from unstill.models.frame_conversion import MAX_SIDE
from unstill.models.fusion import inference, network
from unstill.models.fusion.alignment import (
    CameraAlignment,
    estimate_alignment,
    get_alignment_layout,
    get_previous_alignment,
    update_pose,
)
from unstill.models.fusion.input_frame import YUV_TO_RGB, InputFrame
from unstill.models.fusion.layout import (
    AGE,
    BACKGROUND_SECONDS,
    BLOCK_SIZE,
    CELL,
    ILLUMINATION_SCRATCH_SHAPE,
    SAME_ILLUMINATION,
    Illumination,
    WorkingSize,
)
from unstill.models.fusion.migration import migrate_version_1
from unstill.models.fusion.scene_change import SceneChangeState
from unstill.models.fusion.update_schedule import MAX_DEFERRED_SECONDS, UpdateIntervals, schedule_update
from unstill.models.parameters import parameter
from unstill.models.state import Arrays, FrameBatch, Layout, State
from unstill.registration.warp import IDENTITY, warp
lazy from unstill.models.fusion.features_kernel import write_expected_image
lazy from unstill.models.fusion.illumination_kernel import fit_illumination
lazy from unstill.models.fusion.update_kernel import update_rows

# The observation time credited to a seed image. Its colours are reliable, but it has no information on their variance.
_SEED_SECONDS = {BACKGROUND_SECONDS: 3.0, AGE: 0.3}
_WARM_UP_SECONDS = 2.0  # after a reset; no update is deferred in this time
_DUPLICATE_THRESHOLD_SCALE = 0.5


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fusion(Model):
    """Per-pixel statistics, classified by a small network. It needs no tuning, no labels and no empty first frame.

    Illumination changes and camera motion are compensated first. Where the frame still differs from the background
    image, the network separates objects from shadows, foliage, water, rain and ghosts. Shadows are background (0).

    Examples
    --------
    >>> Fusion(hold=10)
    Fusion(hold=10.0)
    """

    name: ClassVar[str] = "fusion"
    benefits_from_seeding: ClassVar[bool] = True
    produces_connected_masks: ClassVar[bool] = True
    reads_planes: ClassVar[bool] = True
    reads_neighbours: ClassVar[bool] = True

    sensitivity: float = parameter(
        0.5, "Raise it to find fainter objects, and lower it for fewer false ones.", low=0, high=1, search=(0.15, 0.85)
    )
    hold: float = parameter(60.0, "Seconds that a stopped object stays foreground.", low=0, high=86400, search=(2, 600))
    size: int = parameter(
        512,
        "Longest working side in pixels. Larger frames are reduced by an integer factor.",
        low=32,
        high=MAX_SIDE,
    )

    def _get_state_layout(self, shape: tuple[int, ...]) -> Layout:
        size = WorkingSize.from_shape(shape, self.size)
        height, width = size.padded_shape
        image, plane = ((3, height, width), np.float32), ((height, width), np.float32)
        return {
            **dict.fromkeys(["background_image", "previous_image", "_image", "_expected_image"], image),
            **dict.fromkeys(["previous_aligned_image", "_aligned_image"], image),  # used only if the camera moved
            **dict.fromkeys(["background_confidence", "previous_probability", "_probability"], plane),
            **dict.fromkeys(["pending_update_seconds", "skipped_seconds"], ((), np.float64)),
            "statistics": ((height, width // WIDTH, BLOCK_SIZE // WIDTH, WIDTH), np.float32),
            "change_thresholds": ((2, height, width), np.uint8),  # luma, or 0 if unobserved, and chroma
            "foreground_cells": ((height // CELL, width // CELL), np.uint8),
            "scene_change": ((len(SceneChangeState._fields),), np.float64),
            **get_alignment_layout(height, width),
            **inference.get_scratch_layout(height, width),
            "_samples": (ILLUMINATION_SCRATCH_SHAPE, np.float32),
            "_valid_mask": ((height, width), bool),
            "_soft_mask": (shape[:2] if size.factor > 1 else (0, 0), np.uint8),
            "_is_upsampled": ((), bool),
        }

    def _migrate_arrays(self, version: int, saved: Arrays, state: State) -> Arrays:
        return migrate_version_1(saved, state.arrays) if version == 1 else saved

    def _get_weights(self) -> network.Weights:
        return network.load_weights()

    def _segment_batch(self, state: State, batch: FrameBatch) -> np.ndarray:
        arrays, size, masks = state.arrays, WorkingSize.from_shape(state.shape, self.size), []
        learn_mask = None if batch.frozen else _downsample_learn_mask(batch.learn, state.shape, size)
        arrays["_is_upsampled"][()] = is_upsampled = size.factor > 1 and not batch.reduced
        for index, interval in enumerate(batch.intervals):
            frame, image = InputFrame.from_batch(batch, index, self.channels), arrays["_image"]
            frame.downsample_into(image, size.factor)
            if learn_mask is None:
                self._process_frame(arrays, interval, None)
            elif not _skip_if_unchanged(arrays, interval):
                self._process_frame(arrays, interval + max(0.0, float(arrays["skipped_seconds"])), learn_mask)
                arrays["skipped_seconds"][()] = 0
                _swap_arrays(arrays, "previous_image", "_image")
            if is_upsampled:
                masks.append(frame.upsample_mask(arrays["_probability"], image[0], size, arrays["_soft_mask"]))
            else:
                is_foreground = arrays["_probability"][: size.height, : size.width] > 0.5
                masks.append(is_foreground.view(np.uint8) * np.uint8(FOREGROUND))
        return masks[0][None] if len(masks) == 1 else np.stack(masks)

    def _process_frame(self, arrays: Arrays, interval: float, learn_mask: np.ndarray | None) -> CameraAlignment:
        """Classify `_image` into `_probability`, in the frame's coordinates. Update the model within `learn_mask`."""
        background, valid_mask, probability = arrays["background_image"], arrays["_valid_mask"], arrays["_probability"]
        previous_alignment = get_previous_alignment(arrays)
        alignment = estimate_alignment(arrays, arrays["_image"], previous_alignment)
        image = alignment.warp_to_background(arrays["_image"], arrays["_aligned_image"], valid_mask)
        previous_image = arrays["previous_image" if previous_alignment.is_identity else "previous_aligned_image"]
        confidence = arrays["background_confidence"]
        illumination = fit_illumination(image, background, confidence, valid_mask, arrays["_samples"])
        is_steady = alignment.is_identity and illumination == SAME_ILLUMINATION
        expected = background
        if not (is_steady and arrays["change_thresholds"][0].min()):
            expected, is_comparable = arrays["_expected_image"], valid_mask & (arrays["change_thresholds"][0] > 0)
            write_expected_image(image, background, is_comparable, illumination, expected)
        changed_fraction = inference.select_active_cells(arrays, image, expected, self.sensitivity)
        scene_change = SceneChangeState(*arrays["scene_change"].tolist()).advance(
            interval, changed_fraction, alignment.explained, alignment.has_detail
        )
        if scene_change.is_abrupt_change:
            arrays["_active_cells"].fill(0)
        foreground_cells = self._predict_foreground(arrays, (image, expected, previous_image), illumination, alignment)
        if learn_mask is not None:
            arrays["scene_change"][:], arrays["foreground_cells"][...] = scene_change, foreground_cells
            arrays["previous_probability"][...] = probability
            if not alignment.is_identity:
                _swap_arrays(arrays, "previous_aligned_image", "_aligned_image")
            if scene_change.needs_reset:
                self._reset_background(arrays, np.ones_like(valid_mask) & learn_mask, interval)
                return CameraAlignment(IDENTITY, True)
            if not scene_change.is_update_suspended:
                if learn_mask.ndim == 2 and not alignment.is_identity:
                    learn_mask = warp(learn_mask, alignment.matrix)
                may_defer = is_steady and scene_change.age > _WARM_UP_SECONDS and not scene_change.is_abrupt_change
                intervals = schedule_update(interval, arrays["pending_update_seconds"], may_defer)
                learn_mask = valid_mask if learn_mask.all() else valid_mask & learn_mask
                self._update_model(arrays, image, previous_image, learn_mask, illumination, intervals)
                update_pose(arrays, alignment, interval)
        if not alignment.is_identity:
            probability[...] = alignment.warp_to_frame(probability)
        return alignment

    def _predict_foreground(
        self, arrays: Arrays, images: inference.Images, illumination: Illumination, alignment: CameraAlignment
    ) -> np.ndarray:
        """Run the network. Training overrides this to record its inputs."""
        return inference.predict_foreground(arrays, images, illumination, self.sensitivity, self._get_weights())

    def _reset_background(self, arrays: Arrays, learn_mask: np.ndarray, interval: float) -> None:
        """Restart the model from `_image` within `learn_mask`."""
        np.copyto(arrays["statistics"], 0, where=learn_mask.reshape(len(learn_mask), -1, 1, WIDTH))
        arrays["_probability"][learn_mask] = arrays["pose"][:] = arrays["scene_change"][:] = 0
        intervals = schedule_update(interval, arrays["pending_update_seconds"], may_defer=False)
        self._update_model(arrays, arrays["_image"], arrays["_image"], learn_mask, SAME_ILLUMINATION, intervals)

    def _update_model(
        self,
        arrays: Arrays,
        image: np.ndarray,
        previous_image: np.ndarray,
        learn_mask: np.ndarray,
        illumination: Illumination,
        intervals: UpdateIntervals,
    ) -> None:
        outputs = "background_image", "statistics", "background_confidence", "change_thresholds", "previous_probability"
        parallel_for(
            update_rows,
            *(image, previous_image, arrays["_probability"], learn_mask, arrays["_active_cells"]),
            *(illumination, tuple(intervals), self.hold),
            *(arrays[name] for name in outputs),
            total=len(learn_mask),
            grain=inference.PIXELS_PER_TASK // learn_mask.shape[1],
        )

    def _seed_state(self, state: State, batch: FrameBatch) -> None:
        self._segment_batch(state, batch._replace(reduced=True))
        for field, credit in _SEED_SECONDS.items():
            seconds = state.arrays["statistics"][:, :, field // WIDTH]
            seconds[seconds > 0] = credit

    def _get_background(self, state: State) -> np.ndarray:
        size, (height, width) = WorkingSize.from_shape(state.shape, self.size), state.shape[:2]
        yuv = np.moveaxis(state.arrays["background_image"][:, : size.height, : size.width], 0, 2)
        matrix = YUV_TO_RGB[:: -1 if self.channels == "bgr" else 1]
        image = (yuv @ matrix.T if len(state.shape) == 3 else yuv[..., 0]).clip(0, 255)
        if size.factor == 1:
            return image
        padding = [(0, height - size.height), (0, width - size.width), (0, 0)][: image.ndim]
        scale = 1 / size.factor
        return warp(np.pad(image, padding, "edge"), [[scale, 0, (scale - 1) / 2], [0, scale, (scale - 1) / 2]])

    def _get_probability(self, state: State) -> np.ndarray:
        if state.arrays["_is_upsampled"]:
            return state.arrays["_soft_mask"] * np.float32(1 / 255)
        size = WorkingSize.from_shape(state.shape, self.size)
        return state.arrays["_probability"][: size.height, : size.width].copy()


def _swap_arrays(arrays: Arrays, first: str, second: str) -> None:
    arrays[first], arrays[second] = arrays[second], arrays[first]


def _skip_if_unchanged(arrays: Arrays, interval: float) -> bool:
    """If `_image` matches the last processed frame, repeat that frame's result and return True.

    This makes static footage cheap, and keeps a recorder's duplicate frames out of the statistics.
    """
    age, skipped_seconds = arrays["scene_change"][0], float(arrays["skipped_seconds"]) + interval
    if not (age > 0 and skipped_seconds + interval <= MAX_DEFERRED_SECONDS):
        return False
    # While the result could change, skip only near-exact duplicates.
    is_idle = age > _WARM_UP_SECONDS and not arrays["foreground_cells"].any()
    scale = 1.0 if is_idle else _DUPLICATE_THRESHOLD_SCALE
    if inference.has_image_changed(arrays, scale):
        return False
    arrays["skipped_seconds"][()] = skipped_seconds
    arrays["_probability"][...] = get_previous_alignment(arrays).warp_to_frame(arrays["previous_probability"])
    return True


def _downsample_learn_mask(learn: np.ndarray, shape: tuple[int, ...], size: WorkingSize) -> np.ndarray:
    """Return `FrameBatch.learn` at the working size: a pixel is learned if all of its source pixels may be."""
    if learn.size == 1:
        return learn
    (height, width), factor = size.padded_shape, size.factor
    padded = np.pad(learn.reshape(shape[:2]), ((0, height * factor - shape[0]), (0, width * factor - shape[1])), "edge")
    rows = np.logical_and.reduce(padded.reshape(height, factor, -1), axis=1)
    return functools.reduce(np.logical_and, (rows[:, offset::factor] for offset in range(factor)))
