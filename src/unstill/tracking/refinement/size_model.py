"""The expected size of one object at each image position, learned from the recording's own tracks."""

import numpy as np

from unstill.tracking.refinement.arrays import compute_sizes, find_border_edges, get_track_offsets
from unstill.tracking.refinement.dtypes import Recording, SizeModel

_MAX_SAMPLE_COUNT = 5000
_MAX_TRACK_DURATION = 5.0  # seconds of each track that count, so that no single track dominates
_HEIGHT_TOLERANCE = 0.15  # scale of the Cauchy loss on relative residuals
_MAX_SLOPE = 1.2  # a slope of 1 is a camera at the height of the objects
_SHAPE_QUANTILE = 0.4  # below the median, because groups make boxes wider
_FRAGMENT_RATIO = 0.55


def fit_size_model(observations: np.ndarray, travels: np.ndarray, recording: Recording) -> SizeModel:
    """Fit the model robustly. Each track is weighted by its entry of `travels`, so stationary noise has no effect."""
    boxes, tracks = observations["box"], observations["track"]
    offsets = get_track_offsets(observations)
    durations = np.diff(recording.times[observations["step"][[offsets[:-1], offsets[1:] - 1]]], axis=0)[0]
    track_weights = (travels.clip(0, 1) ** 2 + 1e-6) / np.maximum(durations / _MAX_TRACK_DURATION, 1)
    weights = track_weights[tracks] * np.sqrt(observations["area"])  # small regions are more often noise
    weights *= np.where(find_border_edges(boxes, recording).any(axis=1), 1e-3, 1)
    sample_count = min(len(weights), _MAX_SAMPLE_COUNT)
    cumulative_weights = np.cumsum(weights)
    indices = cumulative_weights.searchsorted((np.arange(sample_count) + 0.5) / sample_count * cumulative_weights[-1])
    boxes, areas = boxes[indices].astype(float), observations["area"][indices]
    widths, heights = compute_sizes(boxes).T
    intercept, slope = _fit_heights(boxes[:, 3], heights)
    aspect_ratio, density = np.quantile([widths / heights, areas / heights**2], _SHAPE_QUANTILE, axis=1)
    model = SizeModel(intercept, slope, float(np.quantile(heights, 0.1)) / 2, float(aspect_ratio), float(density), 0.0)
    smallest_ratio = float(np.quantile(model.compute_area_ratios(observations.take(indices)), 0.1))
    return model._replace(fragment_ratio=min(_FRAGMENT_RATIO, 0.8 * smallest_ratio))


def _fit_heights(bottoms: np.ndarray, heights: np.ndarray) -> tuple[float, float]:
    """Return the intercept and slope by iteratively reweighted least squares. The slope is 0 without evidence."""
    weights, intercept, slope = np.ones(len(heights)), 0.0, 0.0
    for tolerance in np.geomspace(1, _HEIGHT_TOLERANCE, 10):
        mean_bottom, mean_height = np.average([bottoms, heights], axis=1, weights=weights)
        variance = np.average((bottoms - mean_bottom) ** 2, weights=weights) + (0.05 * mean_height) ** 2
        covariance = np.average((bottoms - mean_bottom) * (heights - mean_height), weights=weights)
        slope = float(np.clip(covariance / variance, 0, _MAX_SLOPE))
        intercept = float(mean_height - slope * mean_bottom)
        expected = np.maximum(intercept + slope * bottoms, heights.min())
        weights = 1 / (expected**2 + ((heights - expected) / tolerance) ** 2)
    return intercept, slope
