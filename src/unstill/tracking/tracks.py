"""Tracked objects as plain rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Tracks:
    """Objects in one frame or in many: a row for each object in each frame.

    `rows` is a structured array, which ``pandas.DataFrame`` takes as it is. Its fields are ``frame``, ``time``,
    ``id``; the box ``x``, ``y``, ``width``, ``height`` and the ``area``, in source pixels; the velocity ``vx``, ``vy``
    in pixels per second; and ``state``: 0 visible, 1 merged with other objects in one blob, 2 occluded.
    """

    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[np.record]:
        return iter(self.rows.view(np.recarray))

    def __repr__(self) -> str:
        return f"<Tracks: {len(self)} boxes of {len(np.unique(self.ids))} objects>"

    @property
    def ids(self) -> np.ndarray:
        return self.rows["id"]

    @property
    def xywh(self) -> np.ndarray:
        """Boxes (N, 4) as left, top, width, height."""
        return np.stack([self.rows[name] for name in ("x", "y", "width", "height")], axis=1)

    @property
    def xyxy(self) -> np.ndarray:
        """Boxes (N, 4) as left, top, right, bottom, as supervision takes them."""
        boxes = self.xywh
        boxes[:, 2:] += boxes[:, :2]
        return boxes

    @property
    def corners(self) -> np.ndarray:
        """Boxes (N, 2, 2) as two points each, as Norfair takes them."""
        return self.xyxy.reshape(-1, 2, 2)

    @property
    def centres(self) -> np.ndarray:
        """The centre (N, 2) of each box."""
        boxes = self.xywh
        return boxes[:, :2] + boxes[:, 2:] / 2

    @property
    def sizes(self) -> np.ndarray:
        """The square root of the area of each box."""
        return np.sqrt(self.rows["width"] * self.rows["height"])

    def by_track(self) -> list[Tracks]:
        """Each object's rows, in order of id and then of time."""
        rows = self.rows.take(np.lexsort((self.rows["time"], self.ids)))
        return [Tracks(track_rows) for track_rows in split_by_field(rows, "id")]


def split_by_field(rows: np.ndarray, field: str) -> list[np.ndarray]:
    """Return a view of each run of consecutive rows with equal values of `field`."""
    return np.split(rows, np.flatnonzero(np.diff(rows[field])) + 1) if len(rows) else []
