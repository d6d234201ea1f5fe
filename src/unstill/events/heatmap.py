"""A coarse grid of the seconds of motion at each image position."""

from collections.abc import Iterable

import numpy as np

from unstill.events.timeline import MotionSegment, SegmentKind

_CELL_COUNT = 96  # along the longer side


def create_heatmap(width: int, height: int) -> np.ndarray:
    scale = _CELL_COUNT / max(width, height)
    return np.zeros((max(round(scale * height), 1), max(round(scale * width), 1)))


def accumulate_heatmap(heatmap: np.ndarray, segments: Iterable[MotionSegment], width: int, height: int) -> None:
    scale_y, scale_x = heatmap.shape[0] / height, heatmap.shape[1] / width
    for segment in segments:
        if segment.kind == SegmentKind.RESTING:
            continue
        seconds_per_observation = (segment.end - segment.start) / len(segment.trajectory)
        for _, x, y, box_width, box_height, _ in segment.trajectory.tolist():
            rows = slice(max(int(y * scale_y), 0), int((y + box_height - 1) * scale_y) + 1)
            columns = slice(max(int(x * scale_x), 0), int((x + box_width - 1) * scale_x) + 1)
            heatmap[rows, columns] += seconds_per_observation
