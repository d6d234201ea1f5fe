"""Track updates after data association: correction, creation and deletion."""

import math
from typing import Any

import numpy as np

from unstill.kernels.jit import inline_kernel, kernel
from unstill.tracking.dtypes import APPEARANCE_SIZE, MERGED, OCCLUDED, VISIBLE
from unstill.tracking.kalman_kernel import (
    compute_measurement_variance,
    compute_nearest_centre,
    compute_outside_fraction,
    compute_ratio,
    compute_relative_step,
    compute_size,
    compute_slack,
    compute_update_rate,
    correct_axis,
    extend_axis,
    get_border_side,
    initialise_axis,
    reset_undersized_axis,
)
from unstill.tracking.occlusion_kernel import correct_merged_tracks

MAX_HYPOTHESES_PER_BLOB = 3
_TENTATIVE_TIMEOUT = 0.1
_MAX_OCCLUDED_DISTANCE = 4.0  # in object sizes


@inline_kernel
def _correct_visible_axis(
    context: Any,
    axis: Any,
    span: Any,
    measurement_variance: float,
    relative_step: float,
    is_size_unknown: bool,
    may_grow: bool,
) -> None:
    """Correct one axis from a blob that contains only this object.

    The size adapts slowly to an abrupt change: a stationary object that shrinks is probably partly occluded.
    """
    size, interval, border = span.high - span.low, context.interval, get_border_side(axis, span, context.mask_scale)
    reset_undersized_axis(axis, span, interval)
    if border and (is_size_unknown or axis.entry_side or size < 1.3 * axis.size):
        extend_axis(axis, size - axis.size, border)
        size, centre = axis.size, (span.low if border > 0 else span.high) + border * axis.size / 2
        correct_axis(axis, centre, measurement_variance)
    else:
        axis.size = size if is_size_unknown or axis.entry_side else axis.size
        axis.entry_side = 0
        correct_axis(
            axis,
            compute_nearest_centre(axis, span.low, span.high),
            measurement_variance + compute_slack(axis, span.low, span.high) ** 2,
        )
    if size < 0.8 * axis.size:
        axis.size += (size - axis.size) * compute_update_rate(relative_step + 0.1 * context.interval, 3.0)
    elif may_grow or size < axis.size:
        axis.size += (size - axis.size) * compute_update_rate(
            interval, 0.25 if compute_ratio(size, axis.size) > 0.75 else 0.8
        )
    axis.low, axis.high = span.low, span.high


@inline_kernel
def _is_entering(axis: Any) -> bool:
    return axis.entry_side * axis.velocity < -0.3 * axis.size


@inline_kernel
def _correct_visible_track(context: Any, track: Any, blob: Any, appearance: np.ndarray) -> None:
    measurement_variance = compute_measurement_variance(track, context)
    relative_step = compute_relative_step(context, track)
    may_grow = track.fragmented_distance < 0.1
    is_size_unknown = track.hits < 4 or track.has_split or _is_entering(track.x) or _is_entering(track.y)
    _correct_visible_axis(context, track.x, blob.x, measurement_variance, relative_step, is_size_unknown, may_grow)
    _correct_visible_axis(context, track.y, blob.y, measurement_variance, relative_step, is_size_unknown, may_grow)
    rate = (
        compute_update_rate(relative_step + 0.1 * context.interval, 3.0)
        if blob.area < 0.75 * track.area
        else compute_update_rate(context.interval, 0.4)
    )
    track.area += (blob.area - track.area) * (1.0 if is_size_unknown else rate)
    if context.has_appearances:
        rate = compute_update_rate(context.interval, 1.5) * compute_ratio(blob.area, track.area) ** 2
        rate = max(rate, 0.5 if is_size_unknown else 1 / (track.hits + 1))
        squared_norm = 1e-12
        for index in range(APPEARANCE_SIZE):
            track.appearance[index] += rate * (appearance[index] - track.appearance[index])
            squared_norm += track.appearance[index] ** 2
        for index in range(APPEARANCE_SIZE):
            track.appearance[index] /= math.sqrt(squared_norm)
    track.state, track.visible_area, track.evidence_time = VISIBLE, blob.area, context.time
    track.visible_duration += context.interval
    track.visible_distance += relative_step
    track.merged_duration = 0.0
    track.hits += 1
    track.last_time = context.time


@inline_kernel
def _set_search_span(search_span: Any, axis: Any, span: Any, interval: float) -> None:
    margin = 1.5 * abs(axis.velocity) * interval + 0.3 * axis.size
    search_span.low, search_span.high = span.low - margin, span.high + margin


@inline_kernel
def _is_expired(context: Any, track: Any) -> bool:
    unobserved_duration = context.time - track.evidence_time
    if track.id == 0:
        return unobserved_duration > _TENTATIVE_TIMEOUT
    if track.state != VISIBLE and max(compute_outside_fraction(track.x), compute_outside_fraction(track.y)) > (
        0.95 if track.state == MERGED else 0.7
    ):
        return True
    timeout = min(context.lost_track_timeout, 2 * track.visible_duration)
    if track.state == OCCLUDED:
        timeout = min(
            timeout, _MAX_OCCLUDED_DISTANCE * compute_size(track) / math.hypot(track.x.velocity, track.y.velocity)
        )
    # Even at a low frame rate, a track may miss one frame.
    return unobserved_duration > max(timeout, min(1.5 * context.interval, context.lost_track_timeout))


@inline_kernel
def _create_hypotheses(
    context: Any, tentative: Any, tracks: np.ndarray, count: int, blobs: np.ndarray, pairs: np.ndarray
) -> int:
    """Copy a track of one observation for each of its best unmatched candidate blobs. Return the new track count."""
    for _ in range(MAX_HYPOTHESES_PER_BLOB):
        best_pair = -1
        for index in range(tentative.pair_start, tentative.pair_stop):
            is_unmatched = pairs[index].score > 0 and blobs[pairs[index].blob].member_count == 0
            if is_unmatched and (best_pair < 0 or pairs[index].score > pairs[best_pair].score):
                best_pair = index
        if best_pair < 0:
            break
        pairs[best_pair].score = 0.0
        tracks[count] = tentative
        tracks[count].blob = pairs[best_pair].blob
        tentative.evidence_time = -math.inf
        tracks[count].evidence_time = context.time
        count += 1
    return count


@inline_kernel
def _initialise_track(context: Any, tentative: Any, blob: Any, appearance: np.ndarray) -> None:
    tentative.x.size, tentative.y.size = blob.x.high - blob.x.low, blob.y.high - blob.y.low
    max_speed = max(
        compute_size(tentative) * 4 / max(context.interval, 0.16), 0.25 * math.hypot(context.width, context.height)
    )
    initialise_axis(
        tentative.x,
        blob.x,
        context.width,
        context.mask_scale,
        compute_measurement_variance(tentative, context),
        max_speed,
    )
    initialise_axis(
        tentative.y,
        blob.y,
        context.height,
        context.mask_scale,
        compute_measurement_variance(tentative, context),
        max_speed,
    )
    _set_search_span(tentative.search_area.x, tentative.x, blob.x, 0.0)
    _set_search_span(tentative.search_area.y, tentative.y, blob.y, 0.0)
    tentative.area = tentative.visible_area = blob.area
    tentative.first_time = tentative.last_time = tentative.evidence_time = context.time
    tentative.displacement = tentative.visible_duration = tentative.merged_duration = tentative.visible_distance = (
        tentative.fragmented_distance
    ) = 0.0
    tentative.id, tentative.hits, tentative.state, tentative.blob, tentative.has_split = 0, 1, VISIBLE, -1, False
    if context.has_appearances:
        for index in range(APPEARANCE_SIZE):
            tentative.appearance[index] = appearance[index]


@inline_kernel
def _write_row(context: Any, track: Any, row: Any) -> None:
    x, y = (track.x.low + track.x.high) / 2, (track.y.low + track.y.high) / 2
    if track.state != OCCLUDED:
        track.displacement = max(track.displacement, math.hypot(x - track.x.origin, y - track.y.origin))
    row.frame, row.time, row.id, row.state, row.blob = context.frame, context.time, track.id, track.state, track.blob
    row.x = track.x.low
    row.y = track.y.low
    row.width = track.x.high - track.x.low
    row.height = track.y.high - track.y.low
    row.area, row.vx, row.vy = track.visible_area, track.x.velocity, track.y.velocity
    row.first_time, row.last_time, row.hits = track.first_time, track.last_time, track.hits
    row.displacement = track.displacement


@kernel
def update_tracks(
    contexts: np.ndarray,
    tracks: np.ndarray,
    blobs: np.ndarray,
    appearances: np.ndarray,
    pairs: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Correct, create and delete tracks.

    Confirmed tracks fill `rows` from its start. The first two rows of newly confirmed tracks fill it from its end.
    """
    context = contexts[0]
    count = context.track_count
    for index in range(context.track_count):
        if tracks[index].hits == 1:
            count = _create_hypotheses(context, tracks[index], tracks, count, blobs, pairs)
    for index in range(len(blobs)):
        if blobs[index].member_count > 1:
            correct_merged_tracks(context, tracks[: context.track_count], blobs[index], index)
    kept_count = context.row_count = context.initial_row_count = 0
    for index in range(count):
        track = tracks[index]
        if track.blob < 0:
            track.state = OCCLUDED
        elif blobs[track.blob].member_count <= 1:
            _correct_visible_track(
                context, track, blobs[track.blob], appearances[track.blob if context.has_appearances else 0]
            )
        if track.blob >= 0:
            _set_search_span(track.search_area.x, track.x, blobs[track.blob].x, context.interval)
            _set_search_span(track.search_area.y, track.y, blobs[track.blob].y, context.interval)
        if track.id == 0 and track.hits == 3:
            track.id = track.first_row.id = track.second_row.id = context.last_id = context.last_id + 1
            context.initial_row_count += 2
            rows[-context.initial_row_count] = track.first_row
            rows[1 - context.initial_row_count] = track.second_row
        if not _is_expired(context, track):
            if track.id or track.state == VISIBLE:
                _write_row(context, track, rows[context.row_count] if track.id else track.second_row)
                context.row_count += track.id > 0
            tracks[kept_count] = track
            kept_count += 1
    context.unmatched_blob_count = 0
    for index in range(len(blobs)):
        if blobs[index].member_count == 0:
            context.unmatched_blob_count += 1
            _initialise_track(
                context, tracks[kept_count], blobs[index], appearances[index if context.has_appearances else 0]
            )
            _write_row(context, tracks[kept_count], tracks[kept_count].first_row)
            kept_count += 1
    context.track_count = kept_count
