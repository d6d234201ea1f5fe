"""The state of each object at the ends of its track, and its extrapolated path beyond them."""

import math
from typing import Any

import numpy as np

from unstill.kernels.jit import inline_kernel, kernel
from unstill.tracking.dtypes import APPEARANCE_SIZE
from unstill.tracking.refinement.dtypes import INFERRED, MIN_MEMBER_AREA
from unstill.tracking.refinement.region_kernel import find_covering_region, predict_height

_MOTION_WINDOW = 1.0  # seconds
_APPEARANCE_WINDOW = 3.0  # seconds
_MIN_WINDING_LENGTH = 5.0  # in object sizes
_MAX_PATH_RATIO = 10  # path steps for each observation of the track, which keeps the total linear
_MAX_CONCEALED_DURATION = 4.0  # seconds that a path may spend in regions that are no evidence of the object
_MAX_DROPOUT = 0.3  # seconds that a path may spend in no region
_VELOCITY_TIME_CONSTANT = 1.5  # seconds in which an object adopts the velocity of its group


@inline_kernel
def _get_inward(track: np.ndarray, direction: int, offset: int) -> Any:
    return track[len(track) - 1 - offset] if direction > 0 else track[offset]


@inline_kernel
def _compute_centre_distance(first: np.ndarray, second: np.ndarray) -> float:
    return math.hypot(first[0] + first[2] - second[0] - second[2], first[1] + first[3] - second[1] - second[3]) / 2


@inline_kernel
def _fit_motion(recording: Any, track: np.ndarray, direction: int, axis: int, endpoint: Any) -> None:
    """Fit a constant velocity on the ground to the observations near the endpoint.

    Under perspective, both the inverse of the expected height and the centre divided by that height are then linear in
    time. Partly occluded observations have a low weight.
    """
    box = _get_inward(track, direction, 0).box
    outer_centre, outer_size = (box[axis] + box[2 + axis]) / 2, box[2 + axis] - box[axis]
    weight_sum = time_sum = time_square_sum = size_sum = area_sum = 0.0
    centre_sum = centre_time_sum = depth_sum = depth_time_sum = 0.0
    for offset in range(len(track)):
        observation = _get_inward(track, direction, offset)
        time = recording.times[observation.step] - endpoint.time
        if abs(time) > _MOTION_WINDOW and offset > 1:
            break
        low, high = observation.box[axis], observation.box[2 + axis]
        depth = 1 / predict_height(recording.size_model, observation.box[3])
        centre, weight = ((low + high) / 2 - outer_centre) * depth, (observation.area * depth) ** 2
        weight_sum += weight
        time_sum += weight * time
        time_square_sum += weight * time**2
        centre_sum += weight * centre
        centre_time_sum += weight * centre * time
        depth_sum += weight * depth
        depth_time_sum += weight * depth * time
        size_sum += weight * (high - low) * depth
        area_sum += weight * observation.area * depth**2
    mean_time = time_sum / weight_sum
    # The ridge term shrinks the velocity of a very short track towards 0.
    time_variance = time_square_sum - weight_sum * (mean_time**2 - 0.001)
    centre_rate = (centre_time_sum - centre_sum * mean_time) / time_variance
    depth_rate = (depth_time_sum - depth_sum * mean_time) / time_variance
    endpoint.scale = 1 / max(depth_sum / weight_sum - depth_rate * mean_time, 0.5 * depth_sum / weight_sum)
    endpoint.growth_rate = -depth_rate * endpoint.scale
    endpoint.size[axis] = size_sum / weight_sum * endpoint.scale
    endpoint.area = area_sum / weight_sum * endpoint.scale**2
    shift, slack = (
        (centre_sum / weight_sum - centre_rate * mean_time) * endpoint.scale,
        abs(outer_size - endpoint.size[axis]) / 2,
    )
    endpoint.centre[axis] = outer_centre + min(max(shift, -slack), slack)
    endpoint.velocity[axis] = (centre_rate - shift * depth_rate) * endpoint.scale


@inline_kernel
def _measure_tortuosity(times: np.ndarray, track: np.ndarray, endpoint: Any) -> None:
    previous, path_length, squared_speed_integral = 0, 0.0, 0.0
    for index in range(len(track)):
        interval = times[track[index].step] - times[track[previous].step]
        if interval >= _MOTION_WINDOW / 2:
            distance = _compute_centre_distance(track[previous].box, track[index].box)
            path_length += distance
            squared_speed_integral += distance**2 / interval
            previous = index
    endpoint.duration = abs(times[track[-1].step] - times[track[0].step])
    if previous:
        # The offset keeps the jitter of a stationary or short track from counting as a winding path.
        offset = _MIN_WINDING_LENGTH * math.sqrt(endpoint.size[0] * endpoint.size[1])
        displacement = _compute_centre_distance(track[0].box, track[previous].box)
        endpoint.tortuosity = (path_length - displacement) / (path_length + offset)
        endpoint.typical_speed = math.sqrt(squared_speed_integral / endpoint.duration)


@inline_kernel
def _measure_endpoint(recording: Any, track: np.ndarray, direction: int, endpoint: Any) -> None:
    box, endpoint.step = _get_inward(track, direction, 0).box, _get_inward(track, direction, 0).step
    endpoint.time, endpoint.observation_count = recording.times[endpoint.step], len(track)
    border_distance = min(box[0], box[1], recording.width - box[2], recording.height - box[3])
    endpoint.is_at_border = border_distance <= 2 * recording.mask_scale
    for axis in range(2):
        _fit_motion(recording, track, direction, axis, endpoint)
    _measure_tortuosity(recording.times, track, endpoint)
    for offset in range(len(track)):
        observation = _get_inward(track, direction, offset)
        endpoint.max_area = max(endpoint.max_area, observation.area)
        if observation.region >= 0 and abs(recording.times[observation.step] - endpoint.time) <= _APPEARANCE_WINDOW:
            region = recording.regions[observation.region]
            weight = observation.area * (1.0 if observation.area > 0.7 * region.area else 0.05)
            for index in range(APPEARANCE_SIZE):
                endpoint.appearance[index] += weight * region.appearance[index]
    squared_norm = 1e-12
    for index in range(APPEARANCE_SIZE):
        squared_norm += endpoint.appearance[index] ** 2
    for index in range(APPEARANCE_SIZE):
        endpoint.appearance[index] /= math.sqrt(squared_norm)


@kernel
def measure_endpoints(
    recording: Any, observations: np.ndarray, offsets: np.ndarray, direction: int, endpoints: np.ndarray
) -> None:
    """Fill the zeroed `endpoints` from the start (`direction` -1) or the end (1) of each track."""
    for track in range(len(endpoints)):
        _measure_endpoint(recording, observations[offsets[track] : offsets[track + 1]], direction, endpoints[track])


@inline_kernel
def _move_into_region(box: np.ndarray, region_box: np.ndarray, axis: int, frame_size: float, margin: float) -> None:
    """Shift `box` along `axis` into `region_box`, which is unbounded where it touches the frame border."""
    low = region_box[axis] if region_box[axis] > margin else -math.inf
    high = region_box[2 + axis] if region_box[2 + axis] < frame_size - margin else math.inf
    size = min(box[2 + axis] - box[axis], 1.2 * (high - low))
    centre = (box[axis] + box[2 + axis]) / 2
    centre = min(max(centre, low + size / 2), high - size / 2) if size < high - low else (low + high) / 2
    box[axis], box[2 + axis] = centre - size / 2, centre + size / 2


@inline_kernel
def _advance_box(model: Any, box: np.ndarray, velocity: np.ndarray, interval: float) -> float:
    """Move `box`, and scale it and `velocity` for perspective. Return the scale factor."""
    # The bottom edge moves with the centre, and also because the box grows.
    bottom_shift = velocity[1] * interval / max(1 - model.slope / 2, 0.5)
    scale = predict_height(model, box[3] + bottom_shift) / predict_height(model, box[3])
    for axis in range(2):
        centre = (box[axis] + box[2 + axis]) / 2 + velocity[axis] * interval
        half_size = (box[2 + axis] - box[axis]) * scale / 2
        box[axis], box[2 + axis] = centre - half_size, centre + half_size
        velocity[axis] *= scale**2
    return scale


@inline_kernel
def _trace_path(recording: Any, endpoint: Any, direction: int, state: np.ndarray, paths: np.ndarray) -> None:
    box, velocity, regions, times = state[:4], state[4:], recording.regions, recording.times
    for axis in range(2):
        box[axis] = endpoint.centre[axis] - endpoint.size[axis] / 2
        box[2 + axis], velocity[axis] = box[axis] + endpoint.size[axis], endpoint.velocity[axis]
    step, previous, concealed_duration, dropout = endpoint.step, -1, 0.0, 0.0
    endpoint.path_length, area = 0, endpoint.area
    remaining_steps = _MAX_PATH_RATIO * endpoint.observation_count
    while remaining_steps > 0 and 0 <= step + direction < len(times):
        interval = times[step + direction] - times[step]
        step += direction
        area *= _advance_box(recording.size_model, box, velocity, interval) ** 2
        segment = regions[previous].segment if previous >= 0 else -1
        index = find_covering_region(recording, step, box, 0.25, segment)
        dropout = dropout + abs(interval) if index < 0 else 0.0
        remaining_steps -= 1
        if index >= 0:
            region = regions[index]
            # Few objects can be a major part of one segment, so following it to its end keeps the total linear.
            remaining_steps += region.is_group and region.segment == segment and area > 0.3 * region.area
            if not region.is_group or area < MIN_MEMBER_AREA * region.area:
                concealed_duration += abs(interval)
            for axis in range(2):
                frame_size = recording.height if axis else recording.width
                _move_into_region(box, region.box, axis, frame_size, 2 * recording.mask_scale)
                if region.segment == segment and region.is_group:
                    last_box = regions[previous].box
                    shift = (region.box[axis] + region.box[2 + axis] - last_box[axis] - last_box[2 + axis]) / 2
                    rate = min(2 * area / region.area, 1.0) / (_VELOCITY_TIME_CONSTANT + abs(interval))
                    velocity[axis] += rate * direction * (shift - velocity[axis] * interval)
        is_inside = 0 < box[0] + box[2] < 2 * recording.width and 0 < box[1] + box[3] < 2 * recording.height
        if dropout > _MAX_DROPOUT or concealed_duration > _MAX_CONCEALED_DURATION or not is_inside:
            break
        if len(paths):
            observation = paths[endpoint.path_start + endpoint.path_length]
            observation.step, observation.region, observation.origin = step, index, INFERRED
            observation.area = area
            for edge in range(4):
                observation.box[edge] = box[edge]
        previous = index
        endpoint.path_length += 1


@kernel
def trace_paths(recording: Any, endpoints: np.ndarray, direction: int, state: np.ndarray, paths: np.ndarray) -> int:
    """Extrapolate each endpoint while regions cover it. Return the total length, and fill `paths` unless it is empty.

    `state` is scratch space for six float32 values.
    """
    total_length = 0
    for endpoint in endpoints:
        endpoint.path_start = total_length
        _trace_path(recording, endpoint, direction, state, paths)
        total_length += endpoint.path_length
    return total_length
