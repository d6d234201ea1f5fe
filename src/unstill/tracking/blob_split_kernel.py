"""Splitting of objects that barely touch, at deep minima of a blob's column and row projections."""

import numpy as np

from unstill.kernels.jit import inline_kernel, kernel

_MAX_THICKNESS_RATIO = 0.3  # of the minimum to the lower of the adjacent maxima
_MIN_AREA_RATIO = 0.25  # of the smaller part to the larger part


@inline_kernel
def _mark_profile_minima(profile: np.ndarray, peaks: np.ndarray, area: int, min_area: float) -> bool:
    """Overwrite a projection with 1 at each cut and 0 elsewhere. Return whether it has a cut."""
    peak = 0
    for index in range(len(profile) - 1, -1, -1):
        peaks[index] = peak = max(peak, profile[index])
    peak = preceding_area = area_before_cut = 0
    cut_index, min_thickness, has_cut = -1, 0, False
    for index in range(len(profile)):
        thickness, profile[index] = profile[index], 0
        peak = max(peak, thickness)
        is_narrow = thickness <= _MAX_THICKNESS_RATIO * min(peak, peaks[index])
        smaller, larger = min(preceding_area, area - preceding_area), max(preceding_area, area - preceding_area)
        if (
            is_narrow
            and smaller >= max(_MIN_AREA_RATIO * larger, min_area)
            and (cut_index < 0 or thickness < min_thickness)
        ):
            cut_index, min_thickness, area_before_cut = index, thickness, preceding_area
        elif cut_index >= 0 and not is_narrow:
            profile[cut_index], cut_index, peak, has_cut = 1, -1, thickness, True
            area, preceding_area = area - area_before_cut, preceding_area - area_before_cut
        preceding_area += thickness
    return has_cut


@kernel
def find_cuts(
    runs: np.ndarray, boxes: np.ndarray, areas: np.ndarray, min_area: float, offsets: np.ndarray, profiles: np.ndarray
) -> bool:
    """Mark each region's cut columns, then its cut rows, from its offset in row 0 of the zeroed `profiles`."""
    is_cut, offset = profiles[0], 0
    for region in range(len(areas)):
        offsets[region] = offset
        offset += boxes[region, 2] + 1 + boxes[region, 3]
    for run in range(len(runs)):
        region = runs[run, 3]
        origin = offsets[region] - boxes[region, 0]
        is_cut[origin + runs[run, 1]] += 1
        is_cut[origin + runs[run, 2]] -= 1
        is_cut[offsets[region] + boxes[region, 2] + 1 + runs[run, 0] - boxes[region, 1]] += runs[run, 2] - runs[run, 1]
    has_cut = False
    for region in range(len(areas)):
        start, length = offsets[region], boxes[region, 2] + 1
        for index in range(start + 1, start + length):
            is_cut[index] += is_cut[index - 1]
        for _ in range(2):
            has_cut |= _mark_profile_minima(is_cut[start : start + length], profiles[1], areas[region], min_area)
            start, length = start + length, boxes[region, 3]
    return has_cut


@kernel
def paint_split_regions(
    runs: np.ndarray, boxes: np.ndarray, offsets: np.ndarray, is_cut: np.ndarray, mask: np.ndarray
) -> None:
    """Paint the regions into `mask`, omitting the cut rows and columns."""
    for run in range(len(runs)):
        row, region = runs[run, 0], runs[run, 3]
        if not is_cut[offsets[region] + boxes[region, 2] + 1 + row - boxes[region, 1]]:
            pixels = mask[row, runs[run, 1] : runs[run, 2]]
            cuts = is_cut[offsets[region] + runs[run, 1] - boxes[region, 0] :]
            for index in range(len(pixels)):
                pixels[index] = 1 - cuts[index]
