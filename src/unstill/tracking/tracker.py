"""The online multi-object tracker."""

import math

import numpy as np
from numpy.typing import ArrayLike

from unstill.core.errors import UsageError
from unstill.tracking.blobs import Blobs, find_blobs
from unstill.tracking.dtypes import APPEARANCE_SIZE, BLOB, CONTEXT, OCCLUDED, ONLINE_TRACK_ROW, PAIR, TRACK
from unstill.tracking.tracks import Tracks
from unstill.video.frame import Frame
lazy from unstill.tracking.matching_kernel import MAX_PAIRS_PER_TRACK, find_pairs, run_auction, unpack_blobs
lazy from unstill.tracking.occlusion_kernel import assign_remaining_blobs
lazy from unstill.tracking.tracker_kernel import MAX_HYPOTHESES_PER_BLOB, update_tracks

DEFAULT_LOST_TRACK_TIMEOUT = 1.5
_NO_TRACKS = Tracks(np.zeros(0, ONLINE_TRACK_ROW))
_NO_APPEARANCES = np.zeros((1, APPEARANCE_SIZE), np.float32)


class Tracker:
    """Tracks the objects in any model's masks, frame by frame.

    A track is confirmed when three consecutive blobs fit a constant velocity. It keeps its ID while the object is
    merged with others, fragmented, stationary or briefly occluded. No object class is assumed. Memory is constant.

    Parameters
    ----------
    min_area : float, optional
        Ignore blobs of fewer source pixels. By default 150 in 1080p, in proportion to the frame's side.
    patience : float
        Timeout in seconds after which an occluded track is deleted.
    size : (width, height), optional
        Of the source, when masks are smaller and no frame is given.
    fps : float
        Frame rate, for masks without a timestamp.

    Attributes
    ----------
    alive : Tracks
        Every active track after the last update, including occluded ones; a track absent here has ended. Its rows also
        have ``first_time``, ``last_time`` (of the last observation), ``hits``, ``displacement`` (the maximum distance
        from its start) and ``blob`` (an index into the frame's blobs, or -1).
    earlier : Tracks
        The first two observations of each track that the last update confirmed.

    Examples
    --------
    >>> tracker = Tracker()
    >>> for left in range(0, 20, 4):
    ...     mask = np.zeros((48, 64), np.uint8)
    ...     mask[10:30, left : left + 10] = 255
    ...     tracks = tracker.update(mask)
    >>> tracks.ids.tolist(), tracks.xywh.tolist()
    ([1], [[16.0, 10.0, 10.0, 20.0]])
    """

    def __init__(
        self,
        *,
        min_area: float | None = None,
        patience: float = DEFAULT_LOST_TRACK_TIMEOUT,
        size: tuple[int, int] | None = None,
        fps: float = 25.0,
    ) -> None:
        for name, value in {"min_area": min_area or 0, "patience": patience, "fps": fps}.items():
            if not isinstance(value, int | float | np.number) or not 0 <= value < math.inf:
                raise UsageError(f"{name} must be a number of at least 0, not {value!r}.")
        if fps == 0:
            raise UsageError("fps must be above 0.")
        self.min_area, self.patience, self.size, self.fps = min_area, patience, size, fps
        self.reset()

    def reset(self) -> None:
        """Delete all tracks, and restart the frame and ID counters."""
        self._contexts, self._tracks, self._pairs = np.zeros(1, CONTEXT), np.zeros(0, TRACK), np.zeros(0, PAIR)
        self._track_count, self._frame_index = 0, -1
        self._time: float | None = None
        self.blob_records = np.zeros(0, BLOB)
        self.alive = self.earlier = _NO_TRACKS

    def update(self, mask: ArrayLike, frame: ArrayLike | Frame | None = None, *, time: float | None = None) -> Tracks:
        """Process the next mask, and return the tracks that are not occluded.

        Parameters
        ----------
        mask : (H, W) array of uint8 or bool
            Every value but 0 and 127 is foreground. It may be smaller than the frame.
        frame : array or Frame, optional
            The image, from which the appearance of each object is computed.
        time : float, optional
            In seconds. By default a `Video` frame's own time, or else one step of `fps` after the last.
        """
        blobs = self.blobs_of(mask, frame)
        if isinstance(frame, Frame):
            return self.follow(blobs, time=frame.time if time is None else time, index=frame.index)
        return self.follow(blobs, time=time)

    def blobs_of(self, mask: ArrayLike, frame: ArrayLike | Frame | None = None) -> Blobs:
        """The first step of `update`: find the blobs of at least `min_area` pixels."""
        return find_blobs(mask, min_area=self.min_area, size=self.size, frame=frame)

    def follow(self, blobs: Blobs, *, time: float | None = None, index: int | None = None) -> Tracks:
        """The second step of `update`: update the tracks. The frame `index` defaults to the previous one plus 1."""
        if time is None:
            time = 0.0 if self._time is None else self._time + 1 / self.fps
        elif not (isinstance(time, int | float | np.number) and math.isfinite(time)):
            raise UsageError(f"time must be a finite number of seconds, not {time!r}.")
        interval = 1 / self.fps if self._time is None else time - self._time
        if not 0 <= interval <= max(2 * self.patience, 2.5):  # a timestamp discontinuity ends all tracks
            self._track_count, interval = 0, 1 / self.fps
        self._time, self._frame_index = time, self._frame_index + 1 if index is None else index
        if not (self._track_count or len(blobs)):
            self.alive = self.earlier = _NO_TRACKS
            return _NO_TRACKS
        self._run_kernels(blobs, time, interval)
        return Tracks(self.alive.rows.compress(self.alive.rows["state"] != OCCLUDED))

    def _run_kernels(self, blobs: Blobs, time: float, interval: float) -> None:
        track_count, contexts = self._track_count, self._contexts
        if len(self._tracks) < (capacity := track_count * (1 + MAX_HYPOTHESES_PER_BLOB) + len(blobs)):
            self._tracks = np.concatenate([self._tracks[:track_count], np.zeros(2 * capacity - track_count, TRACK)])
            self._pairs = np.zeros(2 * capacity * MAX_PAIRS_PER_TRACK, PAIR)
        appearances = _NO_APPEARANCES if blobs.appearances is None else blobs.appearances
        context = contexts[0]
        context["width"], context["height"], context["mask_scale"], context["lost_track_timeout"] = (
            *blobs.size,
            blobs.mask_scale,
            self.patience,
        )
        context["frame"], context["time"], context["interval"] = self._frame_index, time, interval
        context["track_count"], context["has_appearances"] = track_count, blobs.appearances is not None
        blob_records = np.empty(len(blobs), BLOB)
        rows = np.zeros(3 * track_count + 1, ONLINE_TRACK_ROW)
        tracks = self._tracks[:track_count]
        unpack_blobs(blobs.boxes, blobs.areas, blob_records)
        find_pairs(contexts, tracks, blob_records, appearances, self._pairs)
        run_auction(tracks, blob_records, self._pairs, True)
        assign_remaining_blobs(contexts, tracks, blob_records)
        run_auction(tracks, blob_records, self._pairs, False)
        update_tracks(contexts, self._tracks, blob_records, appearances, self._pairs, rows)
        self.blob_records = blob_records
        self._track_count, row_count, initial_count = (
            int(context[name]) for name in ("track_count", "row_count", "initial_row_count")
        )
        self.alive, self.earlier = Tracks(rows[:row_count]), Tracks(rows[len(rows) - initial_count :])
