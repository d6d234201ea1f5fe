"""Data association: candidate pairs of tracks and blobs, and their assignment."""

import math
from typing import Any

import numpy as np

from unstill.kernels.jit import inline_kernel, kernel
from unstill.tracking.dtypes import APPEARANCE_SIZE, OCCLUDED
from unstill.tracking.kalman_kernel import (
    compute_box_area,
    compute_measurement_variance,
    compute_nearest_centre,
    compute_outside_fraction,
    compute_overlap,
    compute_ratio,
    compute_size,
    predict_track,
)

MAX_PAIRS_PER_TRACK = 6
_GATE = 13.8  # chi squared, 2 degrees, 99.9%
_CLUTTER_ODDS = 2 * math.pi * 10  # a match must be ten times as likely as a false blob
_MIN_REIDENTIFICATION_SIMILARITY = 0.88
_MIN_BID_INCREMENT = 1e-3


@kernel
def unpack_blobs(boxes: np.ndarray, areas: np.ndarray, blobs: np.ndarray) -> None:
    for index, blob in enumerate(blobs):
        blob.x.low, blob.x.high = boxes[index, 0], boxes[index, 0] + boxes[index, 2]
        blob.y.low, blob.y.high = boxes[index, 1], boxes[index, 1] + boxes[index, 3]
        blob.area, blob.owner, blob.member_count, blob.price = areas[index], -1, 0, 0.0
        blob.parent = index


@inline_kernel
def _compute_similarity(first: np.ndarray, second: np.ndarray) -> float:
    """The dot product of two appearance descriptors, from 0 to 1."""
    total = 0.0
    for index in range(APPEARANCE_SIZE):
        total += first[index] * second[index]
    return total


@inline_kernel
def _compute_position_score(context: Any, track: Any, blob: Any, x_variance: float, y_variance: float) -> float:
    """Score the distance from the prediction: 1 at no distance, and 0 where clutter is more probable."""
    distance = (compute_nearest_centre(track.x, blob.x.low, blob.x.high) - track.x.centre) ** 2 / x_variance
    distance += (compute_nearest_centre(track.y, blob.y.low, blob.y.high) - track.y.centre) ** 2 / y_variance
    clutter_likelihood = (
        _CLUTTER_ODDS
        * context.unmatched_blob_count
        * math.sqrt(x_variance * y_variance)
        / (context.width * context.height)
    )
    if distance > _GATE or (track.hits > 1 and math.exp(-distance / 2) < clutter_likelihood):
        return 0.0
    return math.exp(-distance / 6)


@inline_kernel
def _compute_size_score(axis: Any, span: Any) -> float:
    blob_size = span.high - span.low
    return max(compute_ratio(axis.high - axis.low, blob_size), compute_ratio(axis.size, blob_size))


@inline_kernel
def _is_entering_object(axis: Any, span: Any, mask_scale: float) -> bool:
    """Whether `span` is too long for an object that has nearly left the frame, and so is another one entering."""
    return (
        compute_outside_fraction(axis) > 0.6
        and span.high - span.low > axis.high - axis.low + 0.2 * axis.size + 2 * mask_scale
    )


@inline_kernel
def _compute_match_score(context: Any, track: Any, blob: Any, x_variance: float, y_variance: float) -> float:
    """Score a blob against a track. 0 excludes the pair."""
    intersection = compute_overlap(track, blob)
    if _is_entering_object(track.x, blob.x, context.mask_scale) or _is_entering_object(
        track.y, blob.y, context.mask_scale
    ):
        return 0.0
    size_score = _compute_size_score(track.x, blob.x) * _compute_size_score(track.y, blob.y)
    position_score = _compute_position_score(context, track, blob, x_variance, y_variance)
    if track.id and track.state != OCCLUDED and compute_overlap(track.search_area, blob) > 0.6 * compute_box_area(blob):
        position_score = max(position_score, 0.25)
    if intersection < 0.2 * min(compute_box_area(track), compute_box_area(blob)) and (
        position_score == 0 or size_score < 0.35
    ):
        return 0.0
    if track.state == OCCLUDED and compute_box_area(blob) > 3 * track.x.size * track.y.size:
        return 0.0
    return (
        intersection / (compute_box_area(track) + compute_box_area(blob) - intersection)
        + size_score * position_score
        + 0.01
    )


@inline_kernel
def _compute_search_radius(axis: Any, span: Any, variance: float) -> float:
    return max(math.sqrt(_GATE * variance), axis.low - span.low, span.high - axis.high)


@kernel
def find_pairs(
    contexts: np.ndarray, tracks: np.ndarray, blobs: np.ndarray, appearances: np.ndarray, pairs: np.ndarray
) -> None:
    """Predict each track, and list its candidate blobs in `pairs`. `blobs` must be sorted by top edge."""
    context, pair_count, max_height = contexts[0], 0, 0.0
    for blob in blobs:
        max_height = max(max_height, blob.y.high - blob.y.low)
    for index in range(context.track_count):
        track = tracks[index]
        predict_track(track, context.interval)
        measurement_variance = compute_measurement_variance(track, context) + (0.1 * compute_size(track)) ** 2
        x_variance = track.x.centre_variance + measurement_variance
        y_variance = track.y.centre_variance + measurement_variance
        if track.id:  # bound the gate during occlusion; offline linking handles larger distances
            max_variance = (
                0.4 * compute_size(track)
                + 0.3 * math.hypot(track.x.mean_velocity, track.y.mean_velocity) * context.interval
            ) ** 2 + measurement_variance
            x_variance, y_variance = min(x_variance, max_variance), min(y_variance, max_variance)
        radius_x = _compute_search_radius(track.x, track.search_area.x, x_variance)
        radius_y = _compute_search_radius(track.y, track.search_area.y, y_variance)
        first, stop = 0, len(blobs)
        while first < stop:
            middle = (first + stop) // 2
            if blobs[middle].y.low < track.y.low - radius_y - max_height:
                first = middle + 1
            else:
                stop = middle
        track.pair_start, track.blob, track.covering_blob = pair_count, -1, -1
        max_overlap = 0.4 * compute_box_area(track)
        for blob_index in range(first, len(blobs)):
            blob = blobs[blob_index]
            if blob.y.low > track.y.high + radius_y:
                break
            if blob.x.low > track.x.high + radius_x or blob.x.high < track.x.low - radius_x:
                continue
            if compute_overlap(track, blob) > max_overlap:
                track.covering_blob, max_overlap = blob_index, compute_overlap(track, blob)
            score = _compute_match_score(context, track, blob, x_variance, y_variance)
            if score > 0 and context.has_appearances:
                similarity = _compute_similarity(track.appearance, appearances[blob_index])
                score *= (
                    0.0
                    if track.state == OCCLUDED and similarity < _MIN_REIDENTIFICATION_SIMILARITY
                    else similarity**4 + 0.01
                )
            if score > 0:
                pair_count = _insert_pair(pairs, track.pair_start, pair_count, blob_index, score * _get_priority(track))
        track.pair_stop = pair_count
        for pair in pairs[track.pair_start : pair_count]:
            # A track inside a large blob must not switch to a small fragment nearby.
            if (
                track.covering_blob >= 0
                and pair.blob != track.covering_blob
                and blobs[pair.blob].area < 0.35 * track.area
            ):
                pair.score = 0.0


@inline_kernel
def _insert_pair(pairs: np.ndarray, first: int, pair_count: int, blob: int, score: float) -> int:
    """Append a pair, or replace the track's lowest-scoring one. Return the new pair count."""
    slot = pair_count
    if pair_count - first == MAX_PAIRS_PER_TRACK:
        slot = first
        for index in range(first, pair_count):
            if pairs[index].score < pairs[slot].score:
                slot = index
        if pairs[slot].score >= score:
            return pair_count
    pairs[slot].blob, pairs[slot].score = blob, score
    return max(pair_count, slot + 1)


@inline_kernel
def _get_priority(track: Any) -> float:
    return 0.7 if track.id and track.state == OCCLUDED else 1.0


@kernel
def run_auction(tracks: np.ndarray, blobs: np.ndarray, pairs: np.ndarray, is_confirmed: bool) -> None:
    """Assign the unmatched blobs to confirmed tracks, or to tentative ones, maximising the total score.

    Bertsekas's auction algorithm reads only the listed pairs; a dense solver would need the whole cost matrix.
    """
    for index in range(len(tracks)):
        bidder = index if (tracks[index].id > 0) == is_confirmed and tracks[index].hits > 1 else -1
        while bidder >= 0:
            track, best_blob, best_gain, second_gain = tracks[bidder], -1, 0.0, 0.0
            for pair in pairs[track.pair_start : track.pair_stop]:
                gain = pair.score - blobs[pair.blob].price if blobs[pair.blob].member_count == 0 else 0.0
                if gain > best_gain:
                    best_blob, best_gain, second_gain = pair.blob, gain, best_gain
                elif gain > second_gain:
                    second_gain = gain
            track.blob = best_blob
            if best_blob < 0:
                break
            blobs[best_blob].price += best_gain - second_gain + _MIN_BID_INCREMENT
            bidder, blobs[best_blob].owner = blobs[best_blob].owner, bidder
    for blob in blobs:
        if blob.owner >= 0 and blob.member_count == 0:
            blob.member_count = 1
