"""Record types that the tracker and its kernels share. Lengths are in source pixels and times are in seconds."""

import numpy as np

VISIBLE, MERGED, OCCLUDED = 0, 1, 2
"""Track states: the object has its own blob, shares a blob with other objects, or has no blob in this frame."""

TRACK_ROW = np.dtype(
    [
        ("frame", np.int64),
        ("time", np.float64),
        ("id", np.int64),
        *((name, np.float32) for name in ("x", "y", "width", "height", "area", "vx", "vy")),
        ("state", np.int8),
    ],
    align=True,
)
"""One object in one frame."""

ONLINE_TRACK_ROW = np.dtype(
    [
        *((name, TRACK_ROW[name]) for name in TRACK_ROW.names or ()),
        *((name, np.float64) for name in ("first_time", "last_time")),
        ("hits", np.int64),
        ("displacement", np.float32),
        ("blob", np.int32),
    ],
    align=True,
)
"""A `TRACK_ROW` with the cumulative statistics of its track."""

SPAN = np.dtype([("low", float), ("high", float)])

BLOB = np.dtype(
    [
        ("x", SPAN),
        ("y", SPAN),
        ("area", float),
        ("owner", np.int64),  # index of the track that won the auction, or -1
        ("member_count", np.int64),
        ("parent", np.int64),  # index of the blob that this fragment was attached to, or its own index
        ("price", float),
    ]
)

AXIS = np.dtype(
    [
        *((name, float) for name in ("centre", "velocity", "size")),
        *((name, float) for name in ("centre_variance", "covariance", "velocity_variance")),
        *((name, float) for name in ("low", "high")),  # the last reported edges
        ("last_visible", SPAN),
        ("undersized_displacement", float),  # displacement of the blob while it was under half of `size`
        ("origin", float),
        ("mean_velocity", float),  # low-pass filtered, which removes jitter
        ("frame_size", float),  # the frame's width or height
        ("entry_side", np.int64),  # -1 or 1 while the object has always touched the low or the high border
    ]
)
"""A constant-velocity Kalman filter along x or y. `centre` and `size` include any part outside the frame."""

BAND_COUNT, BIN_COUNT = 3, 8
APPEARANCE_SIZE = BAND_COUNT * 3 * BIN_COUNT
"""An appearance descriptor is a histogram of each colour channel in each horizontal band of a blob."""

SILHOUETTE_ROWS, SILHOUETTE_COLUMNS = 16, 32
"""A silhouette is a blob's occupancy grid within its box: one uint32 for each row, with one bit for each column."""

TRACK = np.dtype(
    [
        ("x", AXIS),
        ("y", AXIS),
        ("search_area", [("x", SPAN), ("y", SPAN)]),  # the last blob plus a margin for a change of direction
        *((name, float) for name in ("area", "visible_area", "first_time", "last_time", "displacement")),
        ("evidence_time", float),  # when it last explained foreground that no other track explained
        ("visible_duration", float),
        ("merged_duration", float),
        ("visible_distance", float),  # in object sizes
        ("fragmented_distance", float),  # in object sizes
        ("id", np.int64),  # 0 while the track is tentative
        *((name, np.int64) for name in ("hits", "has_split", "state", "blob", "covering_blob")),
        *((name, np.int64) for name in ("pair_start", "pair_stop")),
        ("first_row", ONLINE_TRACK_ROW),
        ("second_row", ONLINE_TRACK_ROW),
        ("appearance", np.float32, APPEARANCE_SIZE),
    ]
)

PAIR = np.dtype([("blob", np.int64), ("score", float)])
"""A candidate match of a track."""

CONTEXT = np.dtype(
    [
        *((name, float) for name in ("width", "height", "mask_scale", "lost_track_timeout", "time", "interval")),
        *((name, np.int64) for name in ("frame", "track_count", "row_count", "initial_row_count", "last_id")),
        *((name, np.int64) for name in ("has_appearances", "unmatched_blob_count")),
    ]
)
"""State common to all tracks. `mask_scale` is the side of a mask pixel."""
