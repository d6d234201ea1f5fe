"""Tracks with known trajectories."""

import numpy as np

from unstill.tracking.track_io import create_tracks
from unstill.tracking.tracks import Tracks


def make_track(x, y, *, id=1, start=0.0, size=20):
    """Return a square box whose centre takes these positions at 10 frames a second."""
    x, y = np.broadcast_arrays(np.array(x, float), y)
    frames, ones = round(10 * start) + np.arange(len(x)), np.ones(len(x))
    boxes = {"x": x - size / 2, "y": y - size / 2, "width": size * ones, "height": size * ones}
    return create_tracks({"frame": frames, "time": frames / 10, "id": id * ones, **boxes})


def concatenate_tracks(*tracks):
    return Tracks(np.concatenate([track.rows for track in tracks]))
