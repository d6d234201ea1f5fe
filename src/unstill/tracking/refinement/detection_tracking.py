"""Tracklets from an object detector's boxes on sparse frames. Mask tracks calibrate its scores and predict motion."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from unstill.tracking.refinement.arrays import compute_areas, compute_centres, compute_ious, concatenate_records
from unstill.tracking.refinement.completion import assign_regions
from unstill.tracking.refinement.dtypes import DETECTED, ISOLATED, MIN_MEMBER_AREA, OBSERVATION, Recording

_MIN_RECALL = 0.72  # on isolated mask objects, below which the detector does not suit the scene
_START_MARGIN = 2.0  # log-odds below the typical score of a true object, for a detection to start a tracklet
_CONTINUE_MARGIN = 4.0  # the same, to continue one
_STATIONARY_MARGIN = 1.3  # the same, for the median of a tracklet without foreground
_MIN_MATCH_IOU = 0.3
_DUPLICATE_IOU = 0.7
_MAX_MISS_COUNT = 2  # consecutive detector frames; longer gaps are left to track linking
_MIN_HIT_COUNT = 2
_MIN_STATIONARY_HIT_COUNT = 4


@dataclass
class _Tracklet:
    steps: list[int] = field(default_factory=list)
    detections: list[np.ndarray] = field(default_factory=list)
    """Rows of left, top, right, bottom, log-odds relative to the typical score, and whether it is a person."""


def track_detections(
    detections: Mapping[int, np.ndarray], mask_observations: np.ndarray, recording: Recording
) -> np.ndarray:
    """Return gapless observations of the detected objects, or none if the detector misses those that the masks show.

    `detections` maps each step at which the detector ran to rows of x, y, width, height, score and whether the class is
    person. `mask_observations` are the tracks from masks alone.
    """
    by_step = mask_observations.take(np.argsort(mask_observations["step"], kind="stable"))
    offsets = by_step["step"].searchsorted(np.arange(len(recording.times) + 1))
    mask_frames = {step: by_step[offsets[step] : offsets[step + 1]] for step in detections}
    frames = {step: _convert_detections(detections[step]) for step in sorted(detections)}
    if (typical_log_odds := _calibrate_scores(frames, mask_frames, recording)) is None:
        return np.zeros(0, OBSERVATION)
    tracklets: list[_Tracklet] = []
    active: list[_Tracklet] = []
    steps = list(frames)
    for frame_index, (step, rows) in enumerate(frames.items()):
        rows[:, 4] -= typical_log_odds
        rows = rows[rows[:, 4] > -_CONTINUE_MARGIN]
        oldest_step = steps[max(frame_index - _MAX_MISS_COUNT - 1, 0)]
        active = [tracklet for tracklet in active if tracklet.steps[-1] >= oldest_step]
        predictions = np.reshape([_predict_box(tracklet, step, mask_frames) for tracklet in active], (-1, 4))
        matches = _match_boxes(rows[:, :4], predictions, 1 + 0.05 * rows[:, 4:5].clip(None, 0))
        for index, row in enumerate(rows):
            if index in matches:
                tracklet = active[matches[index]]
            elif row[4] > -_START_MARGIN:
                tracklets.append(tracklet := _Tracklet())
                active.append(tracklet)
            else:
                continue
            tracklet.steps.append(step)
            tracklet.detections.append(row)
    parts = [_create_observations(tracklet, track, recording) for track, tracklet in enumerate(tracklets)]
    return concatenate_records(
        part for part, tracklet in zip(parts, tracklets, strict=True) if _is_confirmed(tracklet, part, recording)
    )


def _convert_detections(detections: np.ndarray) -> np.ndarray:
    """Return rows with corner coordinates and log-odds, best first, after non-maximum suppression."""
    rows = np.array(detections, float).reshape(-1, 6)
    rows = rows[(rows[:, 2] >= 1) & (rows[:, 3] >= 1)]
    rows = rows[np.argsort(-rows[:, 4], kind="stable")]
    scores = rows[:, 4].clip(1e-3, 0.999)
    rows[:, 2:4], rows[:, 4] = rows[:, :2] + rows[:, 2:4], np.log(scores / (1 - scores))
    return rows[~np.tril(compute_ious(rows[:, None, :4], rows[None, :, :4]) > _DUPLICATE_IOU, -1).any(axis=1)]


def _calibrate_scores(
    frames: dict[int, np.ndarray], mask_frames: dict[int, np.ndarray], recording: Recording
) -> float | None:
    """Return the typical log-odds of a true object, or None if the detector is unreliable in this scene.

    Detectors differ widely in the scale of their scores, so no fixed threshold suits them all.
    """
    samples, weights = [], []
    for step, rows in frames.items():
        observations = mask_frames[step]
        observations = observations[observations["origin"] == ISOLATED]
        is_match = compute_ious(observations["box"][:, None], rows[None, :, :4]) > 0.5
        samples += np.where(is_match, rows[:, 4], -np.inf).max(axis=1, initial=-np.inf).tolist()
        weights += np.sqrt(observations["area"]).tolist()
    if not samples:
        best_scores = [rows[0, 4] for rows in frames.values() if len(rows)]
        return max(float(np.median(best_scores)), _START_MARGIN) if best_scores else None
    log_odds, is_found = np.array(samples), np.isfinite(samples)
    if np.average(is_found, weights=weights) < _MIN_RECALL:
        return None
    return float(np.quantile(log_odds[is_found], 0.5, weights=np.array(weights)[is_found], method="inverted_cdf"))


def _predict_box(tracklet: _Tracklet, step: int, mask_frames: dict[int, np.ndarray]) -> np.ndarray:
    """Follow the isolated mask track at the last detection if there is one, and otherwise extrapolate."""
    box, before, after = tracklet.detections[-1][:4], mask_frames[tracklet.steps[-1]], mask_frames[step]
    first = max(len(tracklet.steps) - 4, 0)
    if len(before):
        ious = compute_ious(before["box"], box)
        carrier = before[ious.argmax()]
        successors = after["box"][(after["track"] == carrier["track"]) & (after["origin"] == ISOLATED)]
        is_reliable = carrier["origin"] == ISOLATED and ious.max() > _DUPLICATE_IOU
        if len(successors) and (is_reliable or (len(tracklet.steps) == 1 and ious.max() > _MIN_MATCH_IOU)):
            return box + np.tile(compute_centres(successors[0]) - compute_centres(carrier["box"]), 2)
    shift = compute_centres(box) - compute_centres(tracklet.detections[first][:4])
    return box + np.tile(shift, 2) * (step - tracklet.steps[-1]) / max(tracklet.steps[-1] - tracklet.steps[first], 1)


def _match_boxes(boxes: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> dict[int, int]:
    """Map box indices to prediction indices, maximising the total weighted IoU."""
    ious = compute_ious(boxes[:, None], predictions[None])
    scores = np.where(ious > _MIN_MATCH_IOU, ious * weights, 0)
    rows, columns = linear_sum_assignment(scores, maximize=True)
    return {row: column for row, column in zip(rows.tolist(), columns.tolist(), strict=True) if scores[row, column]}


def _create_observations(tracklet: _Tracklet, track: int, recording: Recording) -> np.ndarray:
    steps, rows, model = np.array(tracklet.steps), np.array(tracklet.detections), recording.size_model
    observations = np.zeros(steps[-1] - steps[0] + 1, OBSERVATION)
    observations["track"], observations["origin"] = track, DETECTED
    observations["step"] = np.arange(steps[0], steps[-1] + 1)
    for edge in range(4):
        observations["box"][:, edge] = np.interp(observations["step"], steps, rows[:, edge])
    observations["detection_weight"][steps - steps[0]] = np.exp(rows[:, 4].clip(None, 0) / _CONTINUE_MARGIN)
    observations["area"] = compute_areas(observations["box"]) * min(model.density / model.aspect_ratio, 1)
    assign_regions(observations, recording)
    return observations


def _is_confirmed(tracklet: _Tracklet, observations: np.ndarray, recording: Recording) -> bool:
    """Without foreground, only a person counts: parked vehicles are not tracked."""
    rows = np.array(tracklet.detections)
    if len(rows) < _MIN_HIT_COUNT:
        return False
    region_areas = np.append(recording.regions["area"], 0)[observations["region"]]
    if np.mean((region_areas > 0) & (observations["area"] > MIN_MEMBER_AREA * region_areas)) > 0.5:
        return bool(np.median(rows[:, 4]) > -(_START_MARGIN + _CONTINUE_MARGIN) / 2)
    is_confident = len(rows) >= _MIN_STATIONARY_HIT_COUNT and np.median(rows[:, 4]) > -_STATIONARY_MARGIN
    return bool(is_confident and rows[:, 5].mean() > 0.5)
