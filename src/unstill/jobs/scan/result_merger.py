"""Assembly of chunk results, in order, into files and into events that may cross from one file to the next."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from unstill.classification.records import LabelledObject
from unstill.core.timecode import format_time
from unstill.events.records import Event, FileResult
from unstill.events.timeline import SegmentGroup, Timeline, merge_intervals
from unstill.events.track_ids import TrackIdMapper
from unstill.jobs.scan.chunk import OVERLAP_SECONDS, ChunkResult, map_objects
from unstill.jobs.scan.config import ScanConfig
from unstill.jobs.scan.event_clips import ClipPart, MediaRequest
from unstill.jobs.scan.plan import Chunk, InputPlan


@dataclass(eq=False)
class ScannedFile:
    """One input's result, and the data from which its outputs are written.

    `offset` is the file's start time in its recording. `requests` has one entry for each event of `result`.
    """

    plan: InputPlan
    result: FileResult
    offset: float = 0.0
    requests: list[MediaRequest] = field(default_factory=list)
    heatmap: np.ndarray | None = None
    scene_jpeg: bytes | None = None
    scene_summary: np.ndarray | None = None

    @property
    def end(self) -> float:
        return self.offset + self.result.duration

    def add_event(self, event: Event, config: ScanConfig) -> MediaRequest | None:
        """Add `event` to the result and return its request, or record it as filtered out and return None."""
        result = self.result
        result.occupancy = "occupied"
        if not config.selects_event(event := event.attach_to_file(result)):
            result.filtered.append((event.start, event.end))
            return None
        result.events.append(event)
        # Filtered events are counted, so that a clip's name does not depend on the filter.
        request = MediaRequest(event, len(result.events) + len(result.filtered), self.plan.info.size)
        if config.output:
            start, end = max(event.start - config.output.before, 0.0), event.end + config.output.after
            request.parts = [ClipPart(self.plan.info, start, end, 0.0)]
        self.requests.append(request)
        return request


class RecordingMerger:
    """Merges one file, or several joined ones. It yields each event when it ends, and each file after its events."""

    def __init__(self, config: ScanConfig) -> None:
        self._config, self._timeline = config, Timeline(config.settings)
        self._track_ids = TrackIdMapper()
        self._files: list[ScannedFile] = []
        self._emitted_count = 0
        self._objects: dict[tuple[int, float], LabelledObject] = {}

    def add_chunk(self, plan: InputPlan, chunk: Chunk, result: ChunkResult) -> Iterator[Event | ScannedFile]:
        if chunk is plan.chunks[0]:
            info = chunk.info
            file_result = FileResult(path=plan.input.path, duration=info.duration, clock=plan.clock, fps=info.fps)
            file_result.width, file_result.height = info.size
            self._files.append(ScannedFile(plan, file_result, self._files[-1].end if self._files else 0.0))
        file = self._files[-1]
        _merge_chunk_result(file, result)
        if chunk is plan.chunks[-1]:
            _finalize_file_result(file.result, self._config)
        segments = [segment.shift_time(file.offset) for segment in result.segments]
        self._timeline.add(self._track_ids.renumber_segments(segments))
        self._add_objects(map_objects(result.objects, self._track_ids.id_map, file.offset))
        yield from self._emit_until(file.offset + min(chunk.end, file.result.duration) - OVERLAP_SECONDS)

    def finish(self) -> Iterator[Event | ScannedFile]:
        yield from self._emit_until(math.inf)

    def _add_objects(self, objects: list[LabelledObject]) -> None:
        """A track that spans chunks has a label from each, of which the most confident is kept."""
        for labelled in objects:
            key = labelled.track_id, 0.0 if labelled.track_id else labelled.time
            if key not in self._objects or labelled.confidence > self._objects[key].confidence:
                self._objects[key] = labelled

    def _emit_until(self, watermark: float) -> Iterator[Event | ScannedFile]:
        for group in self._timeline.pop_finished(watermark):
            if request := self._add_event(group):
                yield request.event
        complete_count = len(self._files) - (watermark < math.inf)
        for file in self._files[self._emitted_count : complete_count]:
            if file.end > min(watermark, self._timeline.earliest_time):
                break
            if self._config.output and len(self._files) > 1:
                for request in file.requests:
                    start = request.event.start - self._config.output.before
                    request.parts = self._split_across_files(file, start, request.parts[0].end)
            self._emitted_count += 1
            yield file

    def _add_event(self, group: SegmentGroup) -> MediaRequest | None:
        """Add the event to the file in which it starts."""
        pending_files = self._files[self._emitted_count :]
        file = next((file for file in reversed(pending_files) if file.offset <= group.start), pending_files[0])
        for later_file in pending_files:
            if file.offset < later_file.offset < group.end:
                later_file.result.occupancy = "occupied"
        event = group.to_event(math.prod(file.plan.info.size), file.offset, self._objects.values())
        request = file.add_event(event, self._config)
        if request and self._config.output and self._config.output.boxes:
            request.segments = [segment.shift_time(-file.offset) for segment in group.segments]
        return request

    def _split_across_files(self, event_file: ScannedFile, start: float, end: float) -> list[ClipPart]:
        """Return the part of each file that lies between `start` and `end`, which are times in `event_file`."""
        return [
            ClipPart(file.plan.info, max(start - offset, 0.0), end - offset, offset)
            for file in self._files
            for offset in [file.offset - event_file.offset]
            if file is event_file or (file.result.frames and offset < end and start < offset + file.result.duration)
        ]


def _merge_chunk_result(file: ScannedFile, chunk_result: ChunkResult) -> None:
    result = file.result
    if chunk_result.frame_count or not result.problems:  # Every chunk past the end of a truncated file has a problem.
        result.problems = list(dict.fromkeys(result.problems + chunk_result.problems))
    result.frames += chunk_result.frame_count
    result.analysed_frames += chunk_result.analysed_frame_count
    result.analysed_size = chunk_result.analysed_size or result.analysed_size
    result.gaps = merge_intervals(result.gaps + chunk_result.gaps)
    if chunk_result.frame_count:
        result.scanned = result.scanned[0], round(chunk_result.read_until, 3)
    file.scene_jpeg, file.scene_summary = file.scene_jpeg or chunk_result.scene_jpeg, chunk_result.scene_summary
    if chunk_result.heatmap is not None:
        file.heatmap = chunk_result.heatmap if file.heatmap is None else file.heatmap + chunk_result.heatmap


def _finalize_file_result(result: FileResult, config: ScanConfig) -> None:
    """Set the scanned range, the duration and the status."""
    read_until = max([result.scanned[1], *(end for _, end in result.gaps)])
    result.scanned = config.start, max(read_until, config.start)
    if result.frames and read_until < config.end - 1 and not result.problems:
        result.duration = read_until  # The measured duration is more reliable than the declared one.
    result.duration = round(max(result.duration, read_until), 3)
    if not (result.frames or result.problems):
        result.problems = [
            f"It has no frames from {format_time(config.start)} on; it lasts {format_time(result.duration)}."
        ]
    if result.problems:
        result.status = "damaged" if result.frames else "failed"
