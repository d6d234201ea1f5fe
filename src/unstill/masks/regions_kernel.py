"""Kernels that cut a mask into runs, join the runs that touch, and measure or paint the result."""

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.bits import count_trailing_zeros
from unstill.kernels.jit import inline_kernel, kernel
from unstill.masks.values import BACKGROUND, SHADOW

WORD = 64
_ROW, _START, _STOP, _REGION = range(4)


@inline_kernel
def load_foreground_bits(mask: np.ndarray, pixel: int, count: int) -> int:
    """Load the next 64 pixels, or `count` if that is fewer, as bits: the first pixel is the lowest."""
    word = 0
    if pixel + WORD <= mask.size:
        for offset in range(0, WORD, WIDTH):
            values = lanes.load_ints(mask, pixel + offset)
            word |= lanes.to_bitmask((values != BACKGROUND) & (values != SHADOW)) << offset
        return word if count >= WORD else word & ~(-1 << count)
    for offset in range(min(count, WORD)):
        value = mask.flat[pixel + offset]
        word |= int(value != BACKGROUND and value != SHADOW) << offset
    return word


@kernel
def find_runs(mask: np.ndarray, is_background: bool, runs: np.ndarray) -> int:
    """Write as many runs as `runs` can hold, and return the total number."""
    height, width = mask.shape
    edge_count = 0
    for row in range(height):
        for column in range(0, width + 1, WORD):  # the bit after the row's last is clear, and ends any open run
            remaining = width - column
            word = load_foreground_bits(mask, row * width + column, remaining)
            if is_background:
                word ^= -1 if remaining >= WORD else ~(-1 << remaining)
            changes = word ^ (word << 1 | edge_count & 1)
            while changes:
                if edge_count >> 1 < len(runs):
                    runs[edge_count >> 1, _ROW] = row
                    runs[edge_count >> 1, _START + (edge_count & 1)] = column + count_trailing_zeros(changes)
                edge_count += 1
                changes = np.int64(np.uint64(changes) & (np.uint64(changes) - np.uint64(1)))
    return edge_count >> 1


@inline_kernel
def _find_root(runs: np.ndarray, run: int) -> int:
    while runs[run, _REGION] != run:
        runs[run, _REGION] = runs[runs[run, _REGION], _REGION]
        run = runs[run, _REGION]
    return run


@inline_kernel
def _join_touching(runs: np.ndarray, diagonal_margin: int) -> None:
    """Union-find: point each run at an earlier run of its region, or at itself if it is the first."""
    above = 0
    for run in range(len(runs)):
        row, start, stop = runs[run, _ROW], runs[run, _START], runs[run, _STOP]
        while runs[above, _ROW] < row - 1 or (
            runs[above, _ROW] < row and runs[above, _STOP] + diagonal_margin <= start
        ):
            above += 1
        runs[run, _REGION] = first = run
        other = above
        while runs[other, _ROW] < row and runs[other, _START] < stop + diagonal_margin:
            root = _find_root(runs, other)
            runs[max(root, first), _REGION] = min(root, first)
            first = min(root, first)
            other += 1


@inline_kernel
def _copy_run(runs: np.ndarray, run: int, region: int, out: np.ndarray, index: int) -> None:
    for field in range(_REGION):
        out[index, field] = runs[run, field]
    out[index, _REGION] = region


@kernel
def label_runs(runs: np.ndarray, is_8_connected: bool, min_area: float, scratch: np.ndarray) -> tuple[int, int]:
    """Label the regions, and move the runs of those of `min_area` or more to the front. Return both counts."""
    _join_touching(runs, np.int64(is_8_connected))
    for run in range(len(runs)):
        runs[run, _REGION] = first = runs[runs[run, _REGION], _REGION]
        scratch[run] = 0
        scratch[first] += runs[run, _STOP] - runs[run, _START]
    run_count = region_count = 0
    for run in range(len(runs)):
        first = runs[run, _REGION]
        if first == run:  # replace the region's area with its label
            scratch[run] = region_count if scratch[run] >= min_area else -1
            region_count += scratch[run] >= 0
        _copy_run(runs, run, scratch[first], runs, run_count)
        run_count += scratch[first] >= 0
    return run_count, region_count


@kernel
def measure_runs(runs: np.ndarray, areas: np.ndarray, boxes: np.ndarray, centroids: np.ndarray) -> None:
    """Compute each region's area, box and centroid. `areas` and `centroids` must start as zeros."""
    for run in range(len(runs)):
        row, start, stop, region = runs[run, _ROW], runs[run, _START], runs[run, _STOP], runs[run, _REGION]
        if areas[region] == 0:
            boxes[region, 0], boxes[region, 1], boxes[region, 2] = start, row, stop
        boxes[region, 0] = min(boxes[region, 0], start)
        boxes[region, 2] = max(boxes[region, 2], stop)
        boxes[region, 3] = row + 1
        areas[region] += stop - start
        centroids[region, 0] += (stop - start) * (start + stop - 1) / 2
        centroids[region, 1] += (stop - start) * row
    for region in range(len(areas)):
        for axis in range(2):
            boxes[region, 2 + axis] -= boxes[region, axis]
            centroids[region, axis] /= areas[region]


@kernel
def select_runs(runs: np.ndarray, new_labels: np.ndarray, out: np.ndarray) -> int:
    """Copy the runs whose region has a new label of 0 or more, and count them."""
    run_count = 0
    for run in range(len(runs)):
        region = new_labels[runs[run, _REGION]]
        _copy_run(runs, run, region, out, run_count)
        run_count += region >= 0
    return run_count


@kernel
def paint_runs(runs: np.ndarray, values: np.ndarray, canvas: np.ndarray) -> None:
    for run in range(len(runs)):
        pixels, value = canvas[runs[run, _ROW], runs[run, _START] : runs[run, _STOP]], values[runs[run, _REGION]]
        for offset in range(len(pixels)):
            pixels[offset] = value


@kernel
def sum_runs(runs: np.ndarray, plane: np.ndarray, totals: np.ndarray) -> None:
    for run in range(len(runs)):
        pixels, total = plane[runs[run, _ROW], runs[run, _START] : runs[run, _STOP]], 0
        for offset in range(len(pixels)):
            total += pixels[offset]
        totals[runs[run, _REGION]] += total
