"""Decides in which zones an object counts as motion."""

import numpy as np

from unstill.masks.values import FOREGROUND
from unstill.tracking.zones import ZoneMap, compute_coverage


class ZoneFilter:
    """Applies the minimum area of each zone, or `default_min_area` if there are no zones."""

    def __init__(self, zone_map: ZoneMap, default_min_area: float, frame_size: tuple[int, int]) -> None:
        self._zone_map, self._frame_size = zone_map, frame_size
        self._min_areas = zone_map.get_min_areas(default_min_area)
        self.smallest_area = min(self._min_areas, default=default_min_area)
        self._zone_areas = [np.count_nonzero(pixels) for pixels in zone_map.masks]
        self._coverage_maps: dict[tuple[int, ...], list[np.ndarray]] = {}

    def find_zones(self, mask: np.ndarray, box: list[float], area: float) -> tuple[str, ...] | None:
        """Return the zones in which the object counts; () if it counts and there are no zones; otherwise None."""
        if not self._zone_map.names:
            return () if area >= self.smallest_area else None
        zones = zip(
            self._zone_map.names, self._measure_overlaps(mask, box), self._min_areas, self._zone_areas, strict=True
        )
        names = tuple(
            name
            for name, overlap, min_area, zone_area in zones
            if area >= min_area and overlap >= min(min_area, area / 2, zone_area / 2)
        )
        return names or None

    def _measure_overlaps(self, mask: np.ndarray, box: list[float]) -> list[float]:
        """Return, for each zone, the foreground area inside `box` and the zone, in source pixels."""
        if mask.shape not in self._coverage_maps:
            self._coverage_maps[mask.shape] = [compute_coverage(pixels, *mask.shape) for pixels in self._zone_map.masks]
        x, y, width, height = box
        scale_x, scale_y = mask.shape[1] / self._frame_size[0], mask.shape[0] / self._frame_size[1]
        rows = slice(max(round(y * scale_y), 0), max(round((y + height) * scale_y), 0))
        columns = slice(max(round(x * scale_x), 0), max(round((x + width) * scale_x), 0))
        is_foreground = mask[rows, columns] == FOREGROUND
        return [
            int(coverage_map[rows, columns].sum(where=is_foreground)) / 255 / scale_x / scale_y
            for coverage_map in self._coverage_maps[mask.shape]
        ]
