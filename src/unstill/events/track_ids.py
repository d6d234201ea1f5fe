"""Track IDs that are unique across the independently scanned chunks of a recording."""

import itertools

from unstill.events.timeline import MotionSegment, compute_overlap

_MIN_OVERLAP = 0.5  # intersection over the smaller box


class TrackIdMapper:
    """Renumbers the tracks of consecutive chunks from 1.

    Chunks overlap in time. A track continues one of the preceding chunk if their boxes overlap at the same time.
    """

    def __init__(self) -> None:
        self._new_ids = itertools.count(1)
        self._previous_segments: list[MotionSegment] = []
        self.id_map: dict[int, int] = {}
        """From the IDs of the last chunk to those of the recording."""

    def renumber_segments(self, segments: list[MotionSegment]) -> list[MotionSegment]:
        """Return the next chunk's `segments` with the recording's IDs. Times must be those of the recording."""
        self.id_map = {0: 0} | self._match_tracks(segments)
        for track_id in sorted({segment.track_id for segment in segments} - self.id_map.keys()):
            self.id_map[track_id] = next(self._new_ids)
        self._previous_segments = [segment._replace(track_id=self.id_map[segment.track_id]) for segment in segments]
        return self._previous_segments

    def _match_tracks(self, segments: list[MotionSegment]) -> dict[int, int]:
        if not (segments and self._previous_segments):
            return {}
        start = min(segment.start for segment in segments)
        end = max(segment.end for segment in self._previous_segments)
        pairs = itertools.product(
            (segment for segment in self._previous_segments if segment.track_id and segment.end > start),
            (segment for segment in segments if segment.track_id and segment.start < end),
        )
        scores = [
            (compute_overlap(old.interpolate_box(time), new.interpolate_box(time)), new.track_id, old.track_id)
            for old, new in pairs
            if (time := max(old.start, new.start)) <= min(old.end, new.end)
        ]
        matches: dict[int, int] = {}
        for overlap, new_id, old_id in sorted(scores, reverse=True):
            if overlap >= _MIN_OVERLAP and new_id not in matches and old_id not in matches.values():
                matches[new_id] = old_id
        return matches
