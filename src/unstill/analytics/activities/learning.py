"""Classes and anomaly scores, learned from observations."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from unstill.analytics.activities.codebook import compute_histograms, compute_unusualness, quantise_features
from unstill.analytics.activities.observations import Observations
from unstill.analytics.activities.tree import MIN_CLASS_SIZE, Tree, cluster_tracks

MIN_TRACK_COUNT = 2 * MIN_CLASS_SIZE
ACTIVITY_ROW = np.dtype(
    [
        ("id", np.int64),
        ("class", np.int64),
        ("unusualness", float),
        ("unusual", bool),
        ("start", float),
        ("duration", float),
    ]
)

# Two classes are distinct if they differ by this fraction of the scene or silhouette, or this ratio of speed or size.
_POSITION_SCALE, _SPEED_RATIO, _SIZE_RATIO, _SILHOUETTE_SCALE = 0.15, 2.0, 1.6, 0.08
_SHAPE_FEATURES = 3


class ActivityClass(NamedTuple):
    """A class of movement: its `share` of all tracks, and its medians in seconds and source pixels."""

    number: int
    tracks: int
    share: float
    duration: float
    speed: float
    size: float
    path: np.ndarray
    """The points (P, 2) of its most typical track."""
    typical_id: int


@dataclass(frozen=True, eq=False)
class Activities:
    """The result of `unstill.activities`.

    Attributes
    ----------
    rows : structured array
        A row a track, in order of id: ``id``, ``class``, ``unusualness`` (0 for the median track), ``unusual``,
        ``start`` and ``duration``. ``pandas.DataFrame`` takes it as it is.
    classes : list of ActivityClass
        The largest first.
    tree : int or pair of trees
        How the classes divide, as nested pairs of their numbers.
    paths : (tracks, P, 2) array
        Points along each row's track.
    """

    rows: np.ndarray
    classes: list[ActivityClass]
    tree: Tree
    paths: np.ndarray

    def __repr__(self) -> str:
        return f"<Activities: {len(self.rows)} tracks in {len(self.classes)} classes, {len(self.unusual)} unusual>"

    def to_records(self, rows: np.ndarray | None = None) -> list[dict[str, Any]]:
        """Convert `rows`, by default all, to dictionaries."""
        selected = (self.rows if rows is None else rows).copy()
        for name in ("unusualness", "start", "duration"):
            selected[name] = selected[name].round(3)
        return [dict(zip(ACTIVITY_ROW.names or (), values, strict=True)) for values in selected.tolist()]

    @property
    def ranking(self) -> np.ndarray:
        """Indices into `rows`, the most unusual first."""
        return np.argsort(-self.rows["unusualness"], kind="stable")

    @property
    def unusual(self) -> np.ndarray:
        """The rows of the unusual tracks, the most unusual first."""
        return self.rows[self.ranking[: np.count_nonzero(self.rows["unusual"])]]


def learn_activities(observations: Observations, silhouettes: np.ndarray | None = None) -> Activities:
    """Cluster and score at least `MIN_TRACK_COUNT` tracks. `silhouettes` is (N, samples, pixels), from 0 to 1."""
    rng = np.random.default_rng(0)
    features, speeds, sizes = (
        observations.compute_features(),
        observations.speeds,
        np.maximum(np.median(observations.sizes, axis=1), 1),
    )
    extent = np.ptp(np.quantile(observations.paths.reshape(-1, 2), (0.02, 0.98), axis=0), axis=0).max()
    profile = [
        observations.paths.reshape(len(sizes), -1) / max(_POSITION_SCALE * extent, np.median(sizes)),
        np.log(speeds + 0.1 * np.mean(speeds) + 1e-6)[:, None] / math.log(_SPEED_RATIO),
        np.log(sizes)[:, None] / math.log(_SIZE_RATIO),
    ]
    if silhouettes is not None:
        shapes = _project_silhouettes(silhouettes) / math.sqrt(_SILHOUETTE_SCALE)
        features = np.concatenate([features, shapes], axis=2, dtype=np.float32)
        profile.append(np.median(shapes, axis=1))
    profiles = np.concatenate(profile, axis=1, dtype=np.float32)
    codes, residuals = quantise_features(features, rng)
    rows = np.zeros(len(codes), ACTIVITY_ROW)
    rows["id"], rows["start"], rows["duration"] = observations.ids, observations.starts, observations.durations
    rows["unusualness"] = scores = compute_unusualness(codes, residuals)
    rows["unusual"] = scores > np.clip(6 * np.median(abs(scores)), 2, 3.5)
    inliers, outliers = np.flatnonzero(~rows["unusual"]), np.flatnonzero(rows["unusual"])
    rows["class"][inliers], tree = cluster_tracks(compute_histograms(codes)[inliers], profiles[inliers], rng)
    # An outlier's prototypes are uninformative, so it is assigned to the class with the nearest profile.
    medians = np.array([np.median(profiles[rows["class"] == n], axis=0) for n in range(1, rows["class"].max() + 1)])
    rows["class"][outliers] = 1 + np.argmin(
        [abs(profiles[outliers] - median).sum(axis=1) for median in medians], axis=0
    )
    classes = []
    for number, median in enumerate(medians, 1):
        members = np.flatnonzero(rows["class"] == number)
        # In a small class the track nearest the median can be an anomaly, so it must also score at most 0, if any does.
        candidates = members[scores[members] <= max(scores[members].min(), 0)]
        typical = candidates[np.square(profiles[candidates] - median).sum(axis=1).argmin()]
        duration, speed, size = (
            float(np.median(values[members])) for values in (observations.durations, speeds, sizes)
        )
        share = len(members) / len(rows)
        classes.append(
            ActivityClass(
                number,
                len(members),
                share,
                duration,
                speed,
                size,
                observations.paths[typical],
                int(observations.ids[typical]),
            )
        )
    return Activities(rows, classes, tree, observations.paths)


def _project_silhouettes(silhouettes: np.ndarray) -> np.ndarray:
    """Project on the principal components, scaled so that a squared distance is a fraction of the pixels."""
    flat = silhouettes.reshape(-1, silhouettes.shape[2])
    _, directions = np.linalg.eigh(np.cov(flat[:: len(flat) // 20_000 + 1].T))
    components = directions[:, -_SHAPE_FEATURES:].astype(np.float32) / math.sqrt(flat.shape[1])
    return np.stack([track @ components for track in silhouettes])
