"""The online tracker's output for a whole recording, kept for offline refinement."""

import numpy as np

from unstill.tracking.blobs import Blobs
from unstill.tracking.dtypes import BLOB, ONLINE_TRACK_ROW
from unstill.tracking.refinement.arrays import concatenate_records
from unstill.tracking.refinement.dtypes import REGION, Recording
from unstill.tracking.tracker import Tracker

_FRAMES_PER_CHUNK = 256


class TrackHistory:
    """Runs a tracker over a recording's blobs, and stores the regions of its confirmed tracks."""

    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self.indices: list[int] = []
        self.times: list[float] = []
        self._size, self._mask_scale, self._region_count = (0, 0), 1.0, 0
        self._region_chunks: list[np.ndarray] = []
        self._match_chunks: list[np.ndarray] = [np.zeros((0, 2), np.int32)]
        self._pending: list[tuple[np.ndarray, np.ndarray, np.ndarray, Blobs]] = []

    def add(self, blobs: Blobs, index: int, time: float) -> None:
        """Track the blobs of the frame with this `index` and `time`."""
        tracks = self.tracker.follow(blobs, time=time, index=len(self.times))
        self.indices.append(index)
        self.times.append(time)
        self._size, self._mask_scale = blobs.size, blobs.mask_scale
        if len(tracks):
            self._pending.append((tracks.rows, self.tracker.earlier.rows, self.tracker.blob_records, blobs))
        if len(self._pending) == _FRAMES_PER_CHUNK:
            self._flush_pending()

    def take_recording(self) -> tuple[Recording, np.ndarray]:
        """Remove and return the recording, and the (online track ID, region index) pairs sorted by ID and step."""
        self._flush_pending()
        regions, matches = concatenate_records(self._region_chunks, REGION), np.concatenate(self._match_chunks)
        if not len(regions):
            regions = np.zeros(1, REGION)  # with no area, so that the region index -1 is always valid
        self._region_chunks, self._match_chunks, self._region_count = [], self._match_chunks[:1], 0
        order = np.argsort(regions["step"], kind="stable")
        regions, matches[:, 1] = regions.take(order), np.argsort(order)[matches[:, 1]]
        offsets = regions["step"].searchsorted(np.arange(len(self.times) + 1))
        width, height = map(float, self._size)
        recording = Recording(regions, offsets, np.array(self.times, float), width, height, float(self._mask_scale))
        return recording, matches[np.lexsort(matches.T[::-1])]

    def _flush_pending(self) -> None:
        if not self._pending:
            return
        frame_rows, initial_rows, blob_records, frame_blobs = zip(*self._pending, strict=True)
        self._pending.clear()
        rows = concatenate_records(frame_rows, ONLINE_TRACK_ROW)
        blob_offsets = np.cumsum([0, *map(len, frame_blobs)])[:-1]
        blob_indices = np.repeat(blob_offsets, list(map(len, frame_rows))) + rows["blob"]
        blob_indices, first_rows, region_indices = np.unique(blob_indices, return_index=True, return_inverse=True)
        regions = _create_blob_regions(frame_blobs, concatenate_records(blob_records, BLOB), blob_indices)
        regions["step"] = rows["frame"][first_rows]
        self._append_regions(regions, rows["id"], region_indices)
        rows = concatenate_records(initial_rows, ONLINE_TRACK_ROW)
        self._append_regions(_create_row_regions(rows), rows["id"], np.arange(len(rows)))

    def _append_regions(self, regions: np.ndarray, track_ids: np.ndarray, region_indices: np.ndarray) -> None:
        self._region_chunks.append(regions)
        self._match_chunks.append(np.stack([track_ids, self._region_count + region_indices], axis=1).astype(np.int32))
        self._region_count += len(regions)


def _create_blob_regions(frame_blobs: tuple[Blobs, ...], blob_records: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Create a region for each of `indices` into all frames' blobs. `blob_records` include attached fragments."""
    regions, records = np.zeros(len(indices), REGION), blob_records.take(indices)
    regions["box"] = np.stack([records[axis][edge] for edge in ("low", "high") for axis in "xy"], axis=1)
    regions["area"] = records["area"]
    boxes = np.concatenate([blobs.boxes for blobs in frame_blobs])[indices]
    regions["silhouette_box"] = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    appearances = [blobs.appearances for blobs in frame_blobs if blobs.appearances is not None]
    silhouettes = [blobs.silhouettes for blobs in frame_blobs if blobs.silhouettes is not None]
    if len(appearances) == len(frame_blobs):
        regions["appearance"] = np.concatenate(appearances)[indices] * 255 + 0.5
        regions["silhouette"] = np.concatenate(silhouettes)[indices]
    else:
        regions["silhouette"] = np.iinfo(np.uint32).max
    return regions


def _create_row_regions(rows: np.ndarray) -> np.ndarray:
    """Create regions for the rows that precede a track's confirmation, of which only the boxes are known."""
    regions = np.zeros(len(rows), REGION)
    regions["step"], regions["area"], regions["silhouette"] = rows["frame"], rows["area"], np.iinfo(np.uint32).max
    edges = rows["x"], rows["y"], rows["x"] + rows["width"], rows["y"] + rows["height"]
    regions["box"] = regions["silhouette_box"] = np.stack(edges, axis=1)
    return regions
