"""Positions, path lengths, speeds and immobility of all tracks at once."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from unstill.analytics.calibration import Calibration
from unstill.tracking.tracks import Tracks
lazy from unstill.analytics.trajectory_kernel import fit_speeds, sum_path_lengths

_MIN_STEP = 0.1  # in object sizes: smaller displacements are jitter, and add no distance
_SPEED_RADIUS = 0.5  # seconds on each side of a row
_CLIPPED_WEIGHT = 1e-6  # a box that is clipped by the frame does not move at its object's speed
_IMMOBILITY_WINDOW = 0.5  # seconds
_IMMOBILITY_SPEED = 0.25  # in object sizes a second


class Bout(NamedTuple):
    """Track `id` was immobile from `start` to `end`, in seconds."""

    id: int
    start: float
    end: float
    duration: float


class Trajectories:
    """Tracks sorted by id and then time. Track n is rows ``bounds[n]:bounds[n + 1]``.

    `positions` are in the calibration's unit, or in pixels without one. They are NaN where the point of contact with
    the ground is outside the frame or above the horizon.
    """

    def __init__(self, tracks: Tracks, width: int, height: int, calibration: Calibration | None = None) -> None:
        self.order = np.lexsort((tracks.rows["time"], tracks.ids))
        self.tracks = Tracks(tracks.rows.take(self.order))
        self.times, self.sizes = self.tracks.rows["time"].copy(), self.tracks.sizes
        self.centres = self.tracks.centres.astype(np.float64)
        self.is_first = np.diff(self.tracks.ids, prepend=self.tracks.ids[:1] - 1) != 0
        self.bounds = np.append(np.flatnonzero(self.is_first), len(tracks))
        self.ids, self.track_indices = self.tracks.ids[self.is_first], np.cumsum(self.is_first) - 1
        self.starts, self.ends = self.times[self.bounds[:-1]], self.times[self.bounds[1:] - 1]
        self._frame_size, self._calibration = (width, height), calibration
        self._anchors = self.positions = self.centres
        if calibration:
            if calibration.uses_bottom_anchor:
                bottoms = self.tracks.rows["y"] + self.tracks.rows["height"]
                self._anchors = np.column_stack([self.centres[:, 0], np.where(bottoms > height - 1, np.nan, bottoms)])
            self.positions = calibration.map_to_ground(self._anchors)

    @cached_property
    def row_durations(self) -> np.ndarray:
        """The seconds that each row stands for: half the time to each of its neighbours in the track."""
        half_steps = np.where(self.is_first, 0, np.diff(self.times, prepend=self.times[:1])) / 2
        return half_steps + np.roll(half_steps, -1)

    @cached_property
    def speeds(self) -> np.ndarray:
        """Each row's speed in position units a second, fitted over `_SPEED_RADIUS` on each side."""
        boxes = self.tracks.xyxy
        is_clipped = (boxes[:, :2] < 1).any(axis=1) | (boxes[:, 2:] > np.subtract(self._frame_size, 1)).any(axis=1)
        weights = np.where(is_clipped, _CLIPPED_WEIGHT, 1.0)
        if self._calibration:  # weight by inverse variance: a pixel covers more ground further from the camera
            weights /= np.square(self._compute_pixel_lengths(self._calibration, (0, 1)))
        speeds = np.empty(len(self.times))
        fit_speeds(self.times, self.positions, weights, self.bounds, _SPEED_RADIUS, speeds)
        return speeds

    def interpolate_speeds(self, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return the speed at each of `times`, which lies between the row in `rows` and the next."""
        if not len(rows):
            return np.zeros(0)
        fractions = (times - self.times[rows]) / np.maximum(self.times[rows + 1] - self.times[rows], 1e-9)
        return self.speeds[rows] + fractions * (self.speeds[rows + 1] - self.speeds[rows])

    def compute_distances(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each track's path length, and the seconds between its first and last known positions."""
        lengths = np.zeros(len(self.ids))
        if not len(lengths):
            return lengths, lengths
        sum_path_lengths(self._anchors, self.positions, self.bounds, _MIN_STEP * self._median_sizes, lengths)
        times = np.where(np.isnan(self.positions[:, 0]), np.nan, self.times)
        return lengths, np.fmax.reduceat(times, self.bounds[:-1]) - np.fmin.reduceat(times, self.bounds[:-1])

    def find_bouts(self, max_speed: float | None, min_duration: float) -> list[Bout]:
        """Find the runs of windows whose displacement implies less than `max_speed`, in position units a second.

        Without `max_speed`, the limit is `_IMMOBILITY_SPEED` in object sizes.
        """
        row_count = len(self.times)
        # Tracks are concatenated on one timeline, so that one search finds the end of every window.
        timeline = np.cumsum(np.where(self.is_first, 1.0, np.diff(self.times, prepend=self.times[:1])))
        stops = timeline.searchsorted(timeline + _IMMOBILITY_WINDOW - 1e-6)
        starts = np.flatnonzero(stops < self.bounds[1:][self.track_indices])
        stops = stops[starts]
        limits = max_speed or _IMMOBILITY_SPEED * self._compute_real_sizes()[starts]
        displacements = np.hypot(*(self.positions[stops] - self.positions[starts]).T)
        is_slow = displacements < limits * (self.times[stops] - self.times[starts])
        changes = np.bincount(starts[is_slow], minlength=row_count) - np.bincount(stops[is_slow], minlength=row_count)
        first, last = np.flatnonzero(np.diff(changes.cumsum() > 0, prepend=False)).reshape(-1, 2).T
        durations = self.times[last] - self.times[first]
        columns = self.tracks.ids[first], self.times[first], self.times[last], durations
        return list(map(Bout, *(column[durations >= min_duration - 1e-6].tolist() for column in columns), strict=True))

    def _compute_real_sizes(self) -> np.ndarray:
        """Return the object's size at each row, in position units."""
        if self._calibration is None or self._calibration.ground is None:
            return self._median_sizes[self.track_indices] * (
                self._calibration.homography[0, 0] if self._calibration else 1
            )
        return self.sizes * self._compute_pixel_lengths(self._calibration, (1, 0))

    def _compute_pixel_lengths(self, calibration: Calibration, step: tuple[int, int]) -> np.ndarray:
        """Return the distance on the ground that `step` pixels cover at each row."""
        return np.hypot(*(calibration.map_to_ground(self._anchors + np.array(step)) - self.positions).T)

    @cached_property
    def _median_sizes(self) -> np.ndarray:
        offset = 2.0 ** np.ceil(np.log2(float(self.sizes.max(initial=0)) + 1))
        sizes = np.sort(self.track_indices * offset + self.sizes) % offset  # sorted within each track
        doubled_middles = self.bounds[:-1] + self.bounds[1:]
        return (sizes[(doubled_middles - 1) // 2] + sizes[doubled_middles // 2]) / 2
