"""Searches among the regions of one frame."""

from typing import Any

import numpy as np

from unstill.kernels.jit import inline_kernel, kernel

_MAX_FRAGMENT_GAP = 0.5  # relative to the expected object size
_MAX_UNION_RATIO = 1.3  # of the joined fragments to the expected object, on each axis


@inline_kernel
def predict_height(model: Any, bottom: float) -> float:
    return max(model.intercept + model.slope * bottom, model.min_height)


@inline_kernel
def compute_box_area(box: np.ndarray) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


@inline_kernel
def _compute_extent(first: np.ndarray, second: np.ndarray, axis: int) -> float:
    """The length common to two boxes along `axis`, which is negative for a gap."""
    return min(first[2 + axis], second[2 + axis]) - max(first[axis], second[axis])


@inline_kernel
def find_covering_region(
    recording: Any, step: int, box: np.ndarray, min_coverage: float, preferred_segment: int
) -> int:
    """Return the region at `step` that covers the largest fraction of `box`, if above `min_coverage`, or else -1."""
    best_index, best_score = -1, 0.0
    for index in range(recording.region_offsets[step], recording.region_offsets[step + 1]):
        region = recording.regions[index]
        width = _compute_extent(box, region.box, 0)
        if width > 0 and region.area > 0:
            intersection = width * _compute_extent(box, region.box, 1)
            score = intersection / compute_box_area(box)
            if score > min_coverage:
                score += 0.3 * (region.segment == preferred_segment) + 0.2 * intersection / compute_box_area(region.box)
                if score > best_score:
                    best_index, best_score = index, score
    return best_index


@kernel
def find_covering_regions(
    recording: Any, steps: np.ndarray, boxes: np.ndarray, min_coverage: float, out: np.ndarray
) -> None:
    for index in range(len(steps)):
        out[index] = find_covering_region(recording, steps[index], boxes[index], min_coverage, -1)


@kernel
def attach_fragments(recording: Any, fragments: np.ndarray, parents: np.ndarray) -> None:
    """Attach each of `fragments`, smallest first, to the nearest larger region within reach, and set its parent.

    The parent's box grows only if the union fits one object, so a tail or a reflection does not move it.
    """
    regions, model = recording.regions, recording.size_model
    for index in fragments:
        fragment, best_gap = regions[index], _MAX_FRAGMENT_GAP
        for other_index in range(recording.region_offsets[fragment.step], recording.region_offsets[fragment.step + 1]):
            other = regions[other_index]
            if other.area > fragment.area:
                height = predict_height(model, max(fragment.box[3], other.box[3]))
                gap = -min(_compute_extent(fragment.box, other.box, 0), _compute_extent(fragment.box, other.box, 1))
                gap /= height * model.aspect_ratio**0.5
                if gap < best_gap:
                    parents[index], best_gap = other_index, gap
        if parents[index] == index:
            continue
        parent = regions[parents[index]]
        left, top = min(parent.box[0], fragment.box[0]), min(parent.box[1], fragment.box[1])
        right, bottom = max(parent.box[2], fragment.box[2]), max(parent.box[3], fragment.box[3])
        max_height = _MAX_UNION_RATIO * predict_height(model, bottom)
        max_width = max(max_height * model.aspect_ratio, 1.1 * (parent.box[2] - parent.box[0]))
        if right - left <= max_width and bottom - top <= max_height:
            parent.box[0], parent.box[1], parent.box[2], parent.box[3] = left, top, right, bottom
            parent.area += fragment.area
        fragment.area = 0
