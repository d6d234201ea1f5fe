"""Resampling of tracks to a fixed number of observations of position, velocity and size."""

from dataclasses import dataclass

import numpy as np

from unstill.tracking.tracks import Tracks

SAMPLE_COUNT = 24
_PATH_POINT_COUNT = 24


@dataclass(frozen=True, eq=False)
class Observations:
    """N tracks in order of id, each sampled `SAMPLE_COUNT` times. Lengths are source pixels."""

    ids: np.ndarray
    starts: np.ndarray
    durations: np.ndarray
    positions: np.ndarray
    """(N, SAMPLE_COUNT, 2)"""
    velocities: np.ndarray
    sizes: np.ndarray
    rows: np.ndarray
    """(N, SAMPLE_COUNT): the row of the table that is nearest each sample."""
    paths: np.ndarray
    """(N, points, 2), evenly spaced by arc length."""

    @property
    def speeds(self) -> np.ndarray:
        """Each track's 70th percentile of speed, which discounts stops."""
        return np.quantile(np.linalg.norm(self.velocities, axis=2), 0.7, axis=1)

    def compute_features(self) -> np.ndarray:
        """Return standardised features (N, SAMPLE_COUNT, 5). x and y share a scale, and each scale has a minimum."""
        size = max(float(np.median(self.sizes)), 1.0)
        position = self.positions - self.positions.mean(axis=(0, 1))
        speed = np.linalg.norm(self.velocities, axis=2, keepdims=True)
        direction = self.velocities / np.sqrt(
            speed + 0.2 * np.mean(speed) + 1e-9
        )  # preserves the direction of slow objects
        log_size = np.log(np.maximum(self.sizes, 1) / size)[..., None]
        parts = (
            position / max(_compute_rms(position), size),
            direction / max(_compute_rms(direction), 1e-9),
            log_size / max(2 * _compute_rms(log_size), 0.8),
        )
        return np.concatenate(parts, axis=2, dtype=np.float32)


def _compute_rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def sample_observations(tracks: Tracks) -> Observations:
    """Sample each track of nonzero duration, uniformly in the mean of its elapsed time and its path length."""
    order = np.lexsort((tracks.rows["time"], tracks.ids))
    ids, times, centres = tracks.ids[order], tracks.rows["time"][order], tracks.centres[order]
    _, first_rows, counts = np.unique(ids, return_index=True, return_counts=True)
    last_rows = first_rows + counts - 1
    has_duration = times[last_rows] > times[first_rows]
    first_rows, last_rows = first_rows[has_duration], last_rows[has_duration]
    if not len(first_rows):
        empty = np.zeros((0, SAMPLE_COUNT, 2))
        return Observations(ids[:0], times[:0], times[:0], empty, empty, empty[..., 0], empty[..., 0], empty)
    # The tracks are concatenated on one timeline, so that one call interpolates them all.
    timeline = np.concatenate([[0], np.cumsum(np.where(np.diff(ids) == 0, np.diff(times), 1))])
    durations = times[last_rows] - times[first_rows]

    def interpolate_values(sample_times: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.interp(sample_times, timeline, values).astype(np.float32)

    def interpolate_positions(sample_times: np.ndarray) -> np.ndarray:
        return np.stack([interpolate_values(sample_times, column) for column in centres.T], axis=-1)

    fractions = np.linspace(0, 1, 2 * SAMPLE_COUNT + 1)
    uniform_times = timeline[first_rows, None] + fractions * durations[:, None]
    steps = np.linalg.norm(np.diff(interpolate_positions(uniform_times), axis=1), axis=2).astype(float) + 1e-6
    path_fractions = np.pad(steps.cumsum(axis=1) / steps.sum(axis=1, keepdims=True), ((0, 0), (1, 0)))
    bounds = _invert_progress((path_fractions + fractions) / 2, uniform_times, np.linspace(0, 1, SAMPLE_COUNT + 1))
    midpoints = (bounds[:, 1:] + bounds[:, :-1]) / 2
    velocities = np.diff(interpolate_positions(bounds), axis=1) / np.diff(bounds, axis=1)[..., None].astype(np.float32)
    nearest = order[np.rint(np.interp(midpoints, timeline, np.arange(len(timeline)))).astype(int)]
    paths = interpolate_positions(_invert_progress(path_fractions, uniform_times, np.linspace(0, 1, _PATH_POINT_COUNT)))
    sizes = interpolate_values(midpoints, tracks.sizes[order])
    return Observations(
        ids[first_rows],
        times[first_rows],
        durations,
        interpolate_positions(midpoints),
        velocities,
        sizes,
        nearest,
        paths,
    )


def _invert_progress(progress: np.ndarray, sample_times: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each row, return the times at which `progress`, normalised from 0 to 1, reaches `targets`."""
    row_offsets = 2 * np.arange(len(progress))[:, None]
    progress = progress / progress[:, -1:]
    return np.interp(targets + row_offsets, (progress + row_offsets).ravel(), sample_times.ravel())
