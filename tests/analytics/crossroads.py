"""Generated tracks at a 640x480 crossroads: four routes that share their arms, and three anomalous tracks."""

import numpy as np

from unstill.tracking.dtypes import TRACK_ROW
from unstill.tracking.tracks import Tracks

ROUTES = [
    [(0, 260), (640, 260)],
    [(640, 220), (0, 220)],
    [(300, 0), (300, 480)],
    [(0, 260), (300, 260), (340, 220), (340, 0)],
]
ANOMALIES = {
    "wrong way": ([(640, 260), (0, 260)], 1),
    "u-turn": ([(640, 220), (330, 220), (310, 240), (330, 260), (640, 260)], 1),
    "speeding": (ROUTES[2], 4),
    "new turn": ([(300, 0), (300, 200), (280, 220), (0, 220)], 1),
    "across the grass": ([(0, 450), (250, 300), (300, 480)], 1),
    "crawling": (ROUTES[1], 0.15),
}


def generate_crossroads(count=200, anomalies=("wrong way", "u-turn", "speeding"), seed=0, fps=10):
    """Return the tracks, with ids from 1 and the anomalies last, and each one's route (-1 for an anomaly)."""
    rng = np.random.default_rng(seed)
    routes = np.append(rng.choice(4, count - len(anomalies), p=(0.35, 0.3, 0.2, 0.15)), [-1] * len(anomalies)).astype(
        int
    )
    plans = [(ROUTES[route], 1) for route in routes if route >= 0] + [ANOMALIES[name] for name in anomalies]
    parts = []
    for id, (waypoints, speed_factor) in enumerate(plans, 1):
        waypoints = np.array(waypoints) + rng.normal(0, 5, 2)
        distances = np.append(0, np.linalg.norm(np.diff(waypoints, axis=0), axis=1).cumsum())
        positions = np.arange(0, distances[-1], 120 * speed_factor * rng.lognormal(0, 0.15) / fps)
        part = np.empty((6, len(positions)), np.float32)
        part[0], part[1], part[4:] = 2 * fps * id + np.arange(len(positions)), id, 26 * rng.lognormal(0, 0.12)
        part[2:4] = [np.interp(positions, distances, column) for column in waypoints.T] - part[4:] / 2
        part[2:] += rng.normal(0, 0.8, (4, len(positions)))
        parts.append(part)
    rows = np.zeros(sum(part.shape[1] for part in parts), TRACK_ROW)
    for name, column in zip(("frame", "id", "x", "y", "width", "height"), np.hstack(parts), strict=True):
        rows[name] = column
    rows["time"] = rows["frame"] / fps
    return Tracks(rows.take(np.argsort(rows["frame"], kind="stable"))), routes


def compute_purity(classes, routes):
    """Return the fraction of normal tracks whose route is the most common one in their class."""
    classes, routes = classes[routes >= 0], routes[routes >= 0]
    return sum(np.bincount(routes[classes == class_number]).max() for class_number in set(classes.tolist())) / len(
        routes
    )
