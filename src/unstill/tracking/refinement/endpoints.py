"""The starts and ends of tracks, with their extrapolated paths."""

from typing import NamedTuple

import numpy as np

from unstill.tracking.refinement.arrays import get_track_offsets
from unstill.tracking.refinement.dtypes import ENDPOINT, OBSERVATION, Recording
lazy from unstill.tracking.refinement.endpoint_kernel import measure_endpoints, trace_paths

BACKWARD, FORWARD = -1, 1


class Endpoints(NamedTuple):
    """One `ENDPOINT` record for each track, and the `OBSERVATION` records of their paths, each from its endpoint on."""

    records: np.ndarray
    paths: np.ndarray


def compute_endpoints(observations: np.ndarray, recording: Recording, direction: int) -> Endpoints:
    """Compute each track's start for `BACKWARD`, or its end for `FORWARD`."""
    offsets = get_track_offsets(observations)
    records, state = np.zeros(len(offsets) - 1, ENDPOINT), np.zeros(6, np.float32)
    measure_endpoints(recording, observations, offsets, direction, records)
    paths = np.zeros(trace_paths(recording, records, direction, state, np.zeros(0, OBSERVATION)), OBSERVATION)
    trace_paths(recording, records, direction, state, paths)
    paths["track"] = np.repeat(np.arange(len(records)), records["path_length"])
    return Endpoints(records, paths)
