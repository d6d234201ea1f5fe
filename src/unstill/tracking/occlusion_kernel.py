"""Fragmentation and merging: one object in several blobs, and several objects in one blob."""

import math
from typing import Any

import numpy as np

from unstill.kernels.jit import inline_kernel, kernel
from unstill.tracking.dtypes import MERGED
from unstill.tracking.kalman_kernel import (
    compute_box_area,
    compute_measurement_variance,
    compute_nearest_centre,
    compute_overlap,
    compute_relative_step,
    compute_slack,
    compute_update_rate,
    correct_axis,
    get_border_side,
)

_MAX_FRAGMENTED_DISTANCE = 0.7  # in object sizes: a thin occluder divides an object for about its own length
_MAX_FRAGMENT_EXTENT = 1.4  # of all fragments together, in object sizes
_MINOR_AREA_RATIO = 0.3  # relative to the largest track in the blob
_MERGED_TIMEOUT_RATIO = 10.0  # seconds allowed in the merged state for each second in the visible state


@kernel
def assign_remaining_blobs(contexts: np.ndarray, tracks: np.ndarray, blobs: np.ndarray) -> None:
    """Assign each unmatched track to the blob that covers it, and attach unmatched fragments to their track's blob."""
    context = contexts[0]
    for track in tracks:
        if track.id and track.blob < 0 and track.covering_blob >= 0 and blobs[track.covering_blob].member_count:
            track.blob = track.covering_blob
            blobs[track.covering_blob].member_count += 1
    for track in tracks:
        if track.id:
            track.fragmented_distance = max(
                track.fragmented_distance - 0.2 * compute_relative_step(context, track), 0.0
            )
            track.has_split = False
    for fragment in blobs:
        if fragment.member_count:
            continue
        for track_index in range(len(tracks)):
            track = tracks[track_index]
            if track.id and track.blob >= 0 and compute_overlap(track, fragment) > 0.35 * compute_box_area(fragment):
                parent = blobs[track.blob]
                left, right = min(parent.x.low, fragment.x.low), max(parent.x.high, fragment.x.high)
                top, bottom = min(parent.y.low, fragment.y.low), max(parent.y.high, fragment.y.high)
                max_width = max(_MAX_FRAGMENT_EXTENT * track.x.size, parent.x.high - parent.x.low) + context.mask_scale
                max_height = max(_MAX_FRAGMENT_EXTENT * track.y.size, parent.y.high - parent.y.low) + context.mask_scale
                is_large = fragment.area > 0.3 * parent.area
                if (
                    right - left > max_width
                    or bottom - top > max_height
                    or (is_large and track.fragmented_distance > _MAX_FRAGMENTED_DISTANCE)
                ):
                    track.has_split |= is_large and track.fragmented_distance > _MAX_FRAGMENTED_DISTANCE / 2
                    continue
                if is_large:
                    track.fragmented_distance += 1.2 * compute_relative_step(context, track)
                parent.x.low, parent.x.high, parent.y.low, parent.y.high = left, right, top, bottom
                parent.area += fragment.area
                fragment.member_count, fragment.parent = 1, track.blob
                break


@inline_kernel
def _correct_merged_axis(
    context: Any,
    axis: Any,
    span: Any,
    group_low: float,
    group_high: float,
    measurement_variance: float,
    relative_step: float,
) -> None:
    """Correct one axis from a merged blob, each edge of which measures the track predicted to be outermost."""
    span_size, border = span.high - span.low, get_border_side(axis, span, context.mask_scale)
    low, high = span.low - axis.size * (border < 0), span.high + axis.size * (border > 0)
    if not border:
        axis.entry_side = 0
        axis.size += min(span_size - axis.size, 0.0) * compute_update_rate(relative_step, 3.0)
    owns_low, owns_high = axis.low <= group_low and border >= 0, axis.high >= group_high and border <= 0
    if owns_low != owns_high:
        centre, variance = low + axis.size / 2 if owns_low else high - axis.size / 2, 2 * measurement_variance
    else:
        centre = compute_nearest_centre(axis, low, high)
        variance = 2 * measurement_variance + compute_slack(axis, low, high) ** 2
    correct_axis(axis, centre, variance)
    centre = compute_nearest_centre(axis, low, high)
    axis.low = min(max(centre - axis.size / 2, span.low), span.high - context.mask_scale)
    axis.high = max(min(centre + axis.size / 2, span.high), span.low + context.mask_scale)


@inline_kernel
def correct_merged_tracks(context: Any, tracks: np.ndarray, blob: Any, blob_index: int) -> None:
    left = top = math.inf
    right = bottom = -math.inf
    max_area = 0.0
    for track in tracks:
        if track.blob == blob_index:
            left, right = min(left, track.x.low), max(right, track.x.high)
            top, bottom = min(top, track.y.low), max(bottom, track.y.high)
            max_area = max(max_area, track.area)
    for track_index in range(len(tracks)):
        track = tracks[track_index]
        if track.blob == blob_index:
            if track.area > _MINOR_AREA_RATIO * max_area:  # a much smaller track keeps its prediction
                _correct_merged_axis(
                    context,
                    track.x,
                    blob.x,
                    left,
                    right,
                    compute_measurement_variance(track, context),
                    compute_relative_step(context, track),
                )
                _correct_merged_axis(
                    context,
                    track.y,
                    blob.y,
                    top,
                    bottom,
                    compute_measurement_variance(track, context),
                    compute_relative_step(context, track),
                )
            track.merged_duration += context.interval
            is_within_timeout = track.merged_duration < _MERGED_TIMEOUT_RATIO * min(
                track.visible_duration, track.visible_distance
            )
            if track.area == max_area or (
                is_within_timeout and (blob.area > 1.2 * max_area or track.area <= _MINOR_AREA_RATIO * max_area)
            ):
                track.evidence_time = context.time
            track.state, track.visible_area, track.last_time = MERGED, min(track.area, blob.area), context.time
            track.hits += 1
