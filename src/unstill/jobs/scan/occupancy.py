"""Classification of each file as occupied, uncertain or empty."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from unstill.classification.classifier import TrackClassifier
from unstill.classification.crops import CROP_COUNT
from unstill.classification.object_detector import load_detector
from unstill.classification.records import LabelledObject
from unstill.events.records import Event
from unstill.jobs.scan.config import ScanConfig
from unstill.jobs.scan.result_merger import ScannedFile
from unstill.jobs.scan.shared_background import StaticSubject, find_static_subject
from unstill.tracking.dtypes import TRACK_ROW
from unstill.tracking.tracks import Tracks
from unstill.tracking.zones import ZoneMap, compute_coverage
from unstill.video.reader import Video

_NEIGHBOUR_COUNT = 5  # files on each side with which a clip is compared


class OccupancyClassifier:
    """Passes on events and files in order. A clip without events is delayed until its neighbours have been scanned."""

    def __init__(self, config: ScanConfig) -> None:
        self._config = config
        self._pending: deque[Event | ScannedFile] = deque()
        self._previous_summaries: deque[np.ndarray | None] = deque(maxlen=_NEIGHBOUR_COUNT)
        self._zone_maps: dict[tuple[int, int], ZoneMap] = {}

    def add_items(
        self, items: Iterable[Event | ScannedFile], *, is_last: bool = False
    ) -> Iterator[Event | ScannedFile]:
        self._pending += items
        while self._pending:
            if isinstance(file := self._pending[0], ScannedFile) and file.result.occupancy != "occupied":
                files = (item for item in self._pending if isinstance(item, ScannedFile))
                following = [item.scene_summary for item in islice(files, 1, _NEIGHBOUR_COUNT + 1)]
                if file.scene_summary is not None and len(following) < _NEIGHBOUR_COUNT and not is_last:
                    return
                yield from self._classify_file(file, [*self._previous_summaries, *following])
            if isinstance(file, ScannedFile):
                self._previous_summaries.append(file.scene_summary)
            yield self._pending.popleft()

    def _classify_file(self, file: ScannedFile, summaries: list[np.ndarray | None]) -> Iterator[Event]:
        """Set the occupancy of a file in which nothing moved, and yield the event of any stationary subject."""
        result, config, subject = file.result, self._config, None
        if file.scene_summary is not None:
            zone_masks, watched_mask = self._get_zone_masks(file.plan.info.size, file.scene_summary.shape[1:])
            min_area = config.settings.get_min_area(result.width, result.height) / result.width / result.height
            neighbours = [summary for summary in summaries if summary is not None]
            subject = find_static_subject(file.scene_summary, neighbours, watched_mask, min_area)
        # In a joined recording an object that stops has had its event, in an earlier file.
        if subject and subject.is_certain and not config.join and result.duration >= config.settings.min_length:
            if request := file.add_event(self._create_event(file, subject, zone_masks), config):
                yield request.event
        elif not subject and result.status == "ok" and not config.start and config.end >= result.duration:
            result.occupancy = "empty"

    def _get_zone_masks(
        self, size: tuple[int, int], shape: tuple[int, ...]
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return the mask of each zone, and that of all pixels in which a subject counts, at `shape`."""
        settings = self._config.settings
        if size not in self._zone_maps:
            self._zone_maps[size] = ZoneMap(settings.zones, settings.exclude, width=size[0], height=size[1])
        zone_map = self._zone_maps[size]
        masks = {
            name: compute_coverage(mask, *shape) > 0 for name, mask in zip(zone_map.names, zone_map.masks, strict=True)
        }
        return masks, zone_map.apply_exclusions(np.any(list(masks.values()), axis=0) if masks else np.ones(shape, bool))

    def _create_event(self, file: ScannedFile, subject: StaticSubject, zone_masks: dict[str, np.ndarray]) -> Event:
        result = file.result
        x, y, width, height = np.rint(subject.box * np.tile(file.plan.info.size, 2)).astype(int).tolist()
        event = Event(
            start=0.0,
            end=result.duration,
            score=float(f"{100 * subject.area:.3g}"),
            box=(x, y, width, height),
            moment=round(result.duration / 2, 3) if result.frames > 1 else 0.0,
            extent=(x, y, width, height),
            zones=[name for name, mask in zone_masks.items() if _overlaps_box(mask, subject.box)],
        )
        if self._config.settings.detect:
            event.objects = self._label_subject(file, event)
        return event

    def _label_subject(self, file: ScannedFile, event: Event) -> list[LabelledObject]:
        classifier = TrackClassifier(load_detector(self._config.settings.detector))
        with Video(file.plan.info.source, fps=self._config.fps, max_rate=min(CROP_COUNT / event.end, 1000)) as video:
            for frame in video:
                row = frame.index, frame.time, 0, *event.box, event.box[2] * event.box[3], 0, 0, 0
                classifier.add_frame(frame, Tracks(np.array([row], TRACK_ROW)), frame.time)
        return list(filter(None, [classifier.classify_track(0)]))


def _overlaps_box(mask: np.ndarray, relative_box: np.ndarray) -> bool:
    x, y, width, height = np.rint(relative_box * np.tile(mask.shape[::-1], 2)).astype(int)
    return bool(mask[y : y + height, x : x + width].any())
