"""Shape measurements of regions: the box without thin protrusions, and the silhouette."""

import numpy as np

from unstill.kernels.jit import inline_kernel, kernel
from unstill.tracking.dtypes import SILHOUETTE_COLUMNS, SILHOUETTE_ROWS

_MIN_BODY_THICKNESS = 0.2  # relative to the region's maximum thickness
_MAX_CABLE_THICKNESS, _MIN_CABLE_LENGTH = 0.3, 2.5  # Likewise. A part that is longer than any leg may be thicker.


@inline_kernel
def _trim_span(thicknesses: np.ndarray, min_thickness: int, tolerance: int) -> tuple[int, int]:
    """Return the start and stop of the opening along one axis. An end within `tolerance` of the original is kept."""
    start, stop = 0, len(thicknesses)
    while thicknesses[start] < min_thickness:
        start += 1
    while thicknesses[stop - 1] < min_thickness:
        stop -= 1
    start -= min_thickness - 1
    return start * (start > tolerance), stop if len(thicknesses) - stop > tolerance else len(thicknesses)


@kernel
def trim_boxes(
    runs: np.ndarray, boxes: np.ndarray, offsets: np.ndarray, profiles: np.ndarray, lines: np.ndarray, out: np.ndarray
) -> None:
    """Write the box of each region's morphological opening to `out`, which removes cables and tails.

    The thickness at a pixel is the side of the largest foreground square whose bottom right corner it is. The zeroed
    `profiles` receive its maximum in each column and row. The zeroed `lines` (2, mask width + 1) hold, for each column,
    the last thickness and the row after the one in which it was computed.
    """
    offset = 0
    for region in range(len(boxes)):
        offsets[region] = offset
        offset += boxes[region, 2] + boxes[region, 3]
    for run in range(len(runs)):
        row, start, stop, region = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
        origin, thickness, diagonal, row_max = offsets[region] - boxes[region, 0], 0, 0, 0
        for column in range(start, stop):
            above = lines[0, column] if lines[1, column] == row else 0
            thickness = min(thickness, above, diagonal) + 1
            lines[0, column], lines[1, column], diagonal = thickness, row + 1, above
            profiles[origin + column] = max(profiles[origin + column], thickness)
            row_max = max(row_max, thickness)
        index = offsets[region] + boxes[region, 2] + row - boxes[region, 1]
        profiles[index] = max(profiles[index], row_max)
    for region in range(len(boxes)):
        offset, max_thickness = offsets[region], 0
        for index in range(offset, offset + boxes[region, 2]):
            max_thickness = max(max_thickness, profiles[index])
        min_thickness = int(_MIN_BODY_THICKNESS * max_thickness) + 1
        cable_threshold = int(_MAX_CABLE_THICKNESS * max_thickness) + 1
        for axis in range(2):
            first, length = offset + axis * boxes[region, 2], boxes[region, 2 + axis]
            start, stop = _trim_span(profiles[first : first + length], cable_threshold, 0)
            body_start, body_stop = _trim_span(profiles[first : first + length], min_thickness, 0)
            if max(start - body_start, body_stop - stop) > _MIN_CABLE_LENGTH * max_thickness:
                min_thickness = cable_threshold
        for axis in range(2):
            length = boxes[region, 2 + axis]
            start, stop = _trim_span(profiles[offset : offset + length], min_thickness, max_thickness // 2)
            out[region, axis], out[region, 2 + axis] = boxes[region, axis] + start, stop - start
            offset += length


@kernel
def compute_silhouettes(runs: np.ndarray, boxes: np.ndarray, silhouettes: np.ndarray) -> None:
    """Set the bit of each cell of the zeroed `silhouettes` that contains foreground within the region's box."""
    for run in range(len(runs)):
        region = runs[run, 3]
        width, height, row = boxes[region, 2], boxes[region, 3], runs[run, 0] - boxes[region, 1]
        start, stop = max(runs[run, 1] - boxes[region, 0], 0), min(runs[run, 2] - boxes[region, 0], width)
        if start < stop and 0 <= row < height:
            bits = (1 << -(-stop * SILHOUETTE_COLUMNS // width)) - (1 << start * SILHOUETTE_COLUMNS // width)
            for cell_row in range(row * SILHOUETTE_ROWS // height, -(-(row + 1) * SILHOUETTE_ROWS // height)):
                silhouettes[region, cell_row] |= bits
