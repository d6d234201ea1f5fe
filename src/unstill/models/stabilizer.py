"""Stabilisation for any model: frames are warped to a reference view, and masks are warped inverse.

The reference is the first frame. When the camera moves permanently, the model is reseeded from its own background,
warped to the new view, with the newly visible strip taken from the frame.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from unstill.kernels.arrays import as_read_only
from unstill.masks.cleanup import clean_mask
from unstill.models import frame_conversion
from unstill.models.state import LEARN_ALL, FrameBatch, Layout, State
from unstill.registration.align import MIN_SUPPORT, align
from unstill.registration.pyramid import Pyramid, select_finest_level
from unstill.registration.warp import IDENTITY, compose, compute_max_shift, invert, warp

_MIN_WARP_SHIFT = 0.25  # pixels; a smaller shift does not justify the blur of a warp
_REFRESH_INTERVAL, _REFRESH_RATE = 8, 0.25  # frames; blend weight
_MAX_MISFIT = 0.6  # the fraction of the reference's detail that may be unmatched before the reference is updated
_BORDER_OPEN_RADIUS = 3
_POSE_TIME_CONSTANT = 4.0  # seconds
_MAX_MEAN_SHIFT, _MAX_SHIFT = 0.015, 0.05  # fractions of the longer side at which the reference view moves
_SHAKE_MARGIN = 5  # multiples of the shake amplitude that are added to `_MAX_SHIFT`


class ModelHooks(NamedTuple):
    """The operations of the model under stabilisation."""

    segment_batch: Callable[[State, FrameBatch], np.ndarray]
    get_background: Callable[[State], np.ndarray]
    seed_state: Callable[[State, FrameBatch], None]
    default_interval: float


def get_layout(shape: tuple[int, ...]) -> Layout:
    return {
        "camera_poses": ((2, 2, 3), np.float64),  # the last and the mean, minus the identity
        "camera_drift": ((2, 3), np.float64),  # the mean change of the pose from frame to frame
        "camera_shake": ((1,), np.float64),  # the mean deviation from the drift, in pixels
        "camera_misfit": ((1,), np.float64),  # the mean fraction of the reference's detail that frames do not match
        "camera_reference": ((Pyramid.length(shape, select_finest_level(shape)),), np.float32),
        "camera_view": (shape, np.uint8),  # a recent stabilised frame, which fills what is out of view
        "_camera_frame": ((Pyramid.length(shape, select_finest_level(shape)),), np.float32),
        "_camera_pose": ((2, 3), np.float64),
    }


def _get_pyramid(state: State, name: str) -> Pyramid:
    return Pyramid(state.shape, select_finest_level(state.shape), state.arrays[name])


def set_reference(state: State, image: np.ndarray) -> None:
    """Make `image` the reference view."""
    state.arrays["camera_view"][...] = frame_conversion.round_levels(image)
    _get_pyramid(state, "camera_reference").fill(state.arrays["camera_view"])


def segment_stabilized(model: ModelHooks, state: State, batch: FrameBatch) -> np.ndarray:
    """Return the mask (1, H, W) of a batch of one frame, in that frame's own coordinates."""
    frame, pose = frame_conversion.round_levels(batch.frames[0]), IDENTITY
    if state.frame_count:
        last, mean_pose = state.arrays["camera_poses"] + IDENTITY
        motion = align(
            _get_pyramid(state, "camera_reference"), _get_pyramid(state, "_camera_frame").fill(frame), start=last
        )
        pose = motion.matrix if motion.support >= MIN_SUPPORT else mean_pose
        if not batch.frozen:
            if state.frame_count % _REFRESH_INTERVAL == 0:
                _refresh_reference(state, frame, pose, motion.explained)
            pose = _update_pose(model, state, frame, pose, batch.intervals[0])
    elif not batch.frozen:
        set_reference(state, frame)
    is_shifted = compute_max_shift(pose, state.shape) > _MIN_WARP_SHIFT
    state.arrays["_camera_pose"][...] = pose if is_shifted else IDENTITY
    if is_shifted:
        inside = np.empty(state.shape[:2], bool)
        stabilized = warp(frame, pose, fill=state.arrays["camera_view"], inside=inside)
        if batch.learn.size > 1:
            inside &= warp(batch.learn.reshape(inside.shape) * np.uint8(255), pose) == 255
        batch = batch._replace(frames=as_read_only(stabilized[None]))
        if not batch.frozen:
            batch = batch._replace(learn=as_read_only(inside.ravel()))
    mask = model.segment_batch(state, batch)[0]
    if is_shifted:  # the border is replicated next, which would stretch noise into streaks
        for border in mask[:1], mask[-1:], mask.T[:1], mask.T[-1:]:
            if border.any():
                border[...] = clean_mask(border, open_radius=_BORDER_OPEN_RADIUS)
    return warp_to_frame(state, mask, nearest=True)[None]


def warp_to_frame(state: State, plane: np.ndarray, nearest: bool = False) -> np.ndarray:
    """Warp `plane` from the reference view to the last frame's coordinates, replicating its border."""
    pose = state.arrays["_camera_pose"]
    return plane if (pose == IDENTITY).all() else warp(plane, invert(pose), nearest=nearest)


def _refresh_reference(state: State, frame: np.ndarray, pose: np.ndarray, explained: float) -> None:
    view, reference = state.arrays["camera_view"], state.arrays["camera_reference"]
    view[...] = warp(frame, pose, fill=view)
    misfit = state.arrays["camera_misfit"]
    misfit += _REFRESH_RATE * (1 - explained - misfit)
    if misfit[0] > _MAX_MISFIT:  # each update adds a small error, so routine updates would make the view drift
        reference += _REFRESH_RATE * (_get_pyramid(state, "_camera_frame").fill(view).buffer - reference)


def _update_pose(model: ModelHooks, state: State, frame: np.ndarray, pose: np.ndarray, seconds: float) -> np.ndarray:
    """Record `pose`, and move the reference view if the camera has left it. Return the pose relative to that view."""
    shape, side = state.shape, max(state.shape[:2])
    last, mean_pose = state.arrays["camera_poses"] + IDENTITY
    rate = -math.expm1(-seconds / _POSE_TIME_CONSTANT)
    mean_pose += rate * (pose - mean_pose)
    drift, shake = state.arrays["camera_drift"].copy(), state.arrays["camera_shake"].item()
    warm_up_rate = max(rate, 1 / (state.frame_count + 1))
    drift += warm_up_rate * (pose - last - drift)
    shake += warm_up_rate * (compute_max_shift(pose - last - drift + IDENTITY, shape) - shake)
    if compute_max_shift(pose, shape) > min(_MAX_SHIFT * side + _SHAKE_MARGIN * shake, min(shape[:2]) / 4):
        pose = mean_pose = _move_reference_view(model, state, frame, pose, pose)
    elif compute_max_shift(mean_pose, shape) > max(_MAX_MEAN_SHIFT * side, 2) + shake:
        pose, mean_pose = _move_reference_view(model, state, frame, pose, mean_pose), IDENTITY
    state.arrays["camera_poses"][...] = pose - IDENTITY, mean_pose - IDENTITY
    state.arrays["camera_drift"][...], state.arrays["camera_shake"][0] = drift, shake
    return pose


def _move_reference_view(
    model: ModelHooks, state: State, frame: np.ndarray, pose: np.ndarray, view: np.ndarray
) -> np.ndarray:
    """Reseed the model in `view`, and return `pose` relative to it."""
    centre = np.array([state.shape[1] / 2, state.shape[0] / 2, 1])
    integer_shift = np.c_[np.eye(2), np.rint((view - IDENTITY) @ centre)]
    if compute_max_shift(view - integer_shift + IDENTITY, state.shape) < compute_max_shift(view, state.shape) / 4:
        view = integer_shift  # an integer shift adds no blur
    inverse = invert(view)
    pose = compose(pose, inverse)
    image = warp(frame_conversion.round_levels(model.get_background(state)), inverse, fill=warp(frame, pose))
    for array in state.arrays.values():
        array[...] = 0
    state.frame_count = 0
    model.seed_state(state, FrameBatch(as_read_only(image[None]), LEARN_ALL, False, [model.default_interval]))
    set_reference(state, image)
    state.frame_count = 1
    return pose
