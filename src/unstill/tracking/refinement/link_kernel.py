"""The cost of continuing one track with another. A cost of 1 is as probable as two different objects."""

import math
from typing import Any

import numpy as np

from unstill.kernels.jit import inline_kernel, kernel
from unstill.tracking.dtypes import APPEARANCE_SIZE
from unstill.tracking.refinement.dtypes import MAX_APPEARANCE_DISTANCE, MIN_MEMBER_AREA

_CONNECTED_DISCOUNT = 0.8  # an object that enters a group is likely to leave it again
_MAX_RESIDENT_GAP = 60.0  # seconds
_MAX_LOG_AREA_RATIO = 1.6
_RECEDED_AREA_RATIO = 0.2  # of an endpoint to the largest area of its track


@inline_kernel
def _compute_appearance_cost(end: Any, start: Any) -> float:
    similarity = 0.0
    for index in range(APPEARANCE_SIZE):
        similarity += end.appearance[index] * start.appearance[index]
    return (1 - similarity) / MAX_APPEARANCE_DISTANCE**2 if similarity > 0 else 0.2


@inline_kernel
def _share_region(
    end: Any, start: Any, forward_paths: np.ndarray, backward_paths: np.ndarray, regions: np.ndarray
) -> bool:
    """Whether the two extrapolated paths meet in a region of which the object is a substantial part."""
    gap_length = start.step - end.step - 1
    first, last = max(gap_length - start.path_length, 0), min(end.path_length, gap_length) - 1
    if first <= last:
        for offset in ((first + last) // 2, first, last):
            forward = forward_paths[end.path_start + offset]
            backward = backward_paths[start.path_start + gap_length - 1 - offset]
            if forward.region >= 0 and forward.region == backward.region:
                return min(forward.area, backward.area) > MIN_MEMBER_AREA * regions[forward.region].area
    return False


@inline_kernel
def _compute_link_cost(end: Any, start: Any, is_connected: bool, max_gap: float, reversal_cost: float) -> float:
    gap = start.time - end.time
    # An object that winds about in one area, such as an animal in an arena, is neither predictable nor likely to leave.
    tortuosity = max(end.tortuosity, start.tortuosity) ** 2
    erratic_speed = 3 * tortuosity * max(end.typical_speed, start.typical_speed)
    max_gap = max(max_gap, min(tortuosity * min(end.duration, start.duration), _MAX_RESIDENT_GAP))
    size = math.sqrt(max(end.size[0] * end.size[1], start.size[0] * start.size[1]))
    # Under perspective, these are the mean image velocities over the gap that each endpoint predicts.
    zoom = start.scale / end.scale
    end_vx, end_vy = end.velocity[0] * zoom, end.velocity[1] * zoom
    start_vx, start_vy = start.velocity[0] / zoom, start.velocity[1] / zoom
    speed = max(math.hypot(end_vx, end_vy), math.hypot(start_vx, start_vy))
    turn = math.hypot(end_vx - start_vx, end_vy - start_vy) / (speed + size / 2 + erratic_speed)
    is_reversed = end_vx * start_vx + end_vy * start_vy <= 0
    error_x = start.centre[0] - end.centre[0] - gap * (end_vx + start_vx) / 2
    error_y = start.centre[1] - end.centre[1] - gap * (end_vy + start_vy) / 2
    cost = (error_x**2 + error_y**2) / (size + min(gap, max_gap) * (0.4 * speed + erratic_speed)) ** 2
    if is_connected:
        # The object cannot have left its group unseen, so no motion within the group excludes the link.
        cost = 0.4 * cost / (1 + cost) + 0.1 * turn**2
    elif gap > max_gap or (gap > 0.5 and (start.is_at_border or end.is_at_border)):
        return math.inf
    else:
        cost += (gap / max_gap * (0.5 + turn / 2)) ** 2 + 0.05 * turn**2
    cost += reversal_cost * is_reversed * min(turn, 1.0) ** 2
    # Two tracks that both wind about in one area are more probably one object than a departure and an arrival.
    discount = (_CONNECTED_DISCOUNT if is_connected else 1.0) * (1 - 0.8 * min(end.tortuosity, start.tortuosity) ** 4)
    if cost * discount >= 1:
        return math.inf
    has_receded = end.area < _RECEDED_AREA_RATIO * end.max_area and start.area < _RECEDED_AREA_RATIO * start.max_area
    if is_reversed and ((end.is_at_border and start.is_at_border) or (has_receded and gap > 0.5)):
        return math.inf
    area_error = math.log(end.area * zoom**2 / start.area)
    zoom_error = 2 * math.log(zoom) - min(gap, max_gap) * (end.growth_rate + start.growth_rate)
    size_cost = (area_error**2 + zoom_error**2 / (1 + gap)) / _MAX_LOG_AREA_RATIO**2
    # Two short tracklets are weak evidence for a long interval between them.
    gap_length = start.step - end.step - 1
    length_cost = 0.3 * gap_length / (gap_length + 4 * min(end.observation_count, start.observation_count))
    cost += _compute_appearance_cost(end, start) + size_cost + length_cost
    return cost * discount


@kernel
def find_link_candidates(
    ends: np.ndarray,
    starts: np.ndarray,
    forward_paths: np.ndarray,
    backward_paths: np.ndarray,
    regions: np.ndarray,
    first_starts: np.ndarray,
    max_gap: float,
    reversal_cost: float,
    candidates: np.ndarray,
    costs: np.ndarray,
) -> None:
    """For each end, keep the starts that cost less than the initial values of its row of `costs`.

    `starts` must be sorted by step, and `first_starts` gives the first one after each end.
    """
    for track in range(len(ends)):
        end = ends[track]
        search_duration = max(max_gap, min(end.duration, _MAX_RESIDENT_GAP))
        for candidate in range(first_starts[track], len(starts)):
            start = starts[candidate]
            if start.time - end.time > search_duration and start.step > end.step + end.path_length + 1:
                break
            is_connected = _share_region(end, start, forward_paths, backward_paths, regions)
            cost = _compute_link_cost(end, start, is_connected, max_gap, reversal_cost)
            if cost < 1:
                worst = 0
                for slot in range(costs.shape[1]):
                    if costs[track, slot] > costs[track, worst]:
                        worst = slot
                if cost < costs[track, worst]:
                    candidates[track, worst], costs[track, worst] = candidate, cost
