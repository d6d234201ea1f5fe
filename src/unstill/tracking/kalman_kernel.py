"""The motion model: one Kalman filter for each axis, with noise proportional to the object's size."""

import math
from typing import Any

from unstill.kernels.jit import inline_kernel

_MEASUREMENT_NOISE = 0.06  # standard deviation of a measured centre, in object sizes
_PROCESS_NOISE = 0.5  # velocity change per second, relative to the object's size and speed
_MIN_EXTENT = 0.5
_MANOEUVRE_THRESHOLD = 4.0  # squared normalised innovation above which the covariance is inflated


@inline_kernel
def compute_size(track: Any) -> float:
    return math.sqrt(track.x.size * track.y.size)


@inline_kernel
def compute_measurement_variance(track: Any, context: Any) -> float:
    """The variance of a measured centre."""
    return (_MEASUREMENT_NOISE * compute_size(track)) ** 2 + (0.5 * context.mask_scale) ** 2


@inline_kernel
def get_border_side(axis: Any, span: Any, mask_scale: float) -> int:
    """Return -1 or 1 if `span` touches only the low or only the high frame border, and otherwise 0."""
    return int(span.high >= axis.frame_size - 2 * mask_scale) - int(span.low <= 2 * mask_scale)


@inline_kernel
def initialise_axis(
    axis: Any, span: Any, frame_size: float, mask_scale: float, measurement_variance: float, max_speed: float
) -> None:
    axis.low, axis.high, axis.frame_size = span.low, span.high, frame_size
    axis.centre = axis.origin = (span.low + span.high) / 2
    axis.last_visible.low, axis.last_visible.high = span.low, span.high
    axis.velocity = axis.mean_velocity = axis.undersized_displacement = 0.0
    axis.entry_side = get_border_side(axis, span, mask_scale)
    axis.centre_variance, axis.covariance, axis.velocity_variance = measurement_variance, 0.0, (max_speed / 3) ** 2


@inline_kernel
def extend_axis(axis: Any, length: float, side: int) -> None:
    """Add `length` to the size on `side`, without a change of velocity."""
    axis.size += max(length, 0.0)
    axis.centre += side * max(length, 0.0) / 2


@inline_kernel
def _predict_axis(axis: Any, interval: float, noise: float, max_size: float) -> None:
    axis.centre += axis.velocity * interval
    axis.mean_velocity += (axis.velocity - axis.mean_velocity) * interval / (interval + 0.7)
    axis.centre_variance += interval * (
        2 * axis.covariance + interval * (axis.velocity_variance + noise * interval / 3)
    )
    axis.covariance += interval * (axis.velocity_variance + noise * interval / 2)
    axis.velocity_variance += noise * interval
    if axis.entry_side and axis.size < max_size:
        extend_axis(
            axis,
            (axis.centre if axis.entry_side < 0 else axis.frame_size - axis.centre) - axis.size / 2,
            axis.entry_side,
        )
    axis.low = min(max(axis.centre - axis.size / 2, 0.0), axis.frame_size - _MIN_EXTENT)
    axis.high = max(min(axis.centre + axis.size / 2, axis.frame_size), _MIN_EXTENT)


@inline_kernel
def predict_track(track: Any, interval: float) -> None:
    noise = _PROCESS_NOISE**2 * (track.x.size * track.y.size + track.x.velocity**2 + track.y.velocity**2)
    _predict_axis(track.x, interval, noise, 3 * track.y.size)
    _predict_axis(track.y, interval, noise, 3 * track.x.size)


@inline_kernel
def compute_outside_fraction(axis: Any) -> float:
    """The fraction of the object that is beyond the frame border in its direction of motion."""
    outside_length = axis.size / 2 - axis.centre if axis.velocity < 0 else axis.centre + axis.size / 2 - axis.frame_size
    return max(outside_length, 0.0) / axis.size


@inline_kernel
def compute_slack(axis: Any, low: float, high: float) -> float:
    """The maximum offset of the centre from the middle of a span that is larger or smaller than the object."""
    return abs(high - low - axis.size) / 2


@inline_kernel
def compute_nearest_centre(axis: Any, low: float, high: float) -> float:
    """The centre nearest the prediction at which the object lies within the span, or the span within the object."""
    middle, max_offset = (low + high) / 2, compute_slack(axis, low, high)
    return min(max(axis.centre, middle - max_offset), middle + max_offset)


@inline_kernel
def correct_axis(axis: Any, centre: float, variance: float) -> None:
    innovation = centre - axis.centre
    inflation = innovation**2 / (axis.centre_variance + variance) / _MANOEUVRE_THRESHOLD
    if inflation > 1:
        axis.centre_variance *= inflation
        axis.covariance *= inflation
        axis.velocity_variance *= inflation
    innovation_variance = axis.centre_variance + variance
    axis.centre += axis.centre_variance / innovation_variance * innovation
    axis.velocity += axis.covariance / innovation_variance * innovation
    axis.velocity_variance -= axis.covariance**2 / innovation_variance
    axis.covariance *= variance / innovation_variance
    axis.centre_variance *= variance / innovation_variance


@inline_kernel
def reset_undersized_axis(axis: Any, span: Any, interval: float) -> None:
    """Reset the size to a blob of under half of it that has moved its own length, and so is not partly occluded."""
    size = span.high - span.low
    low_shift = span.low - axis.last_visible.low
    high_shift = span.high - axis.last_visible.high
    shift = min(max(min(low_shift, high_shift), 0.0), max(low_shift, high_shift))  # the shift common to both edges
    axis.undersized_displacement = axis.undersized_displacement + shift if size < 0.5 * axis.size else 0.0
    if abs(axis.undersized_displacement) > size:
        axis.centre, axis.size, axis.undersized_displacement = (span.low + span.high) / 2, size, 0.0
        axis.velocity_variance += axis.velocity**2 + (shift / max(interval, 1e-3)) ** 2
    axis.last_visible.low, axis.last_visible.high = span.low, span.high


@inline_kernel
def compute_overlap(first: Any, second: Any) -> float:
    """The intersection area of two boxes."""
    width = min(first.x.high, second.x.high) - max(first.x.low, second.x.low)
    height = min(first.y.high, second.y.high) - max(first.y.low, second.y.low)
    return max(width, 0.0) * max(height, 0.0)


@inline_kernel
def compute_box_area(box: Any) -> float:
    return (box.x.high - box.x.low) * (box.y.high - box.y.low)


@inline_kernel
def compute_ratio(first: float, second: float) -> float:
    return min(first, second) / max(first, second)


@inline_kernel
def compute_relative_step(context: Any, track: Any) -> float:
    """The distance that the track has moved since the last frame, in object sizes."""
    return context.interval * math.hypot(track.x.mean_velocity, track.y.mean_velocity) / compute_size(track)


@inline_kernel
def compute_update_rate(interval: float, time_constant: float) -> float:
    """The weight of a new value in an exponential moving average."""
    return min(interval / (interval + time_constant), 0.5)
