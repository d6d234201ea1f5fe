"""One uninterrupted period of a live input, and the clips of its events."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from unstill.events.detector import MotionDetector, MotionUpdate
from unstill.events.records import Event
from unstill.events.timeline import MotionSegment
from unstill.jobs.scan.chunk import map_objects
from unstill.jobs.scan.config import ScanConfig
from unstill.video.clips import Clip, write_clip
from unstill.video.frame import Frame
from unstill.video.live import LiveVideo
from unstill.video.packet_buffer import PacketRange


class StreamEvent(NamedTuple):
    """An event that has ended. `create_clip` writes its buffered packets, and is None if none are buffered."""

    event: Event
    segments: list[MotionSegment]
    frame_size: tuple[int, int]
    create_clip: Callable[[Path], Clip] | None


class StreamSession:
    """Has its own model, so a camera that returns with another view raises no event.

    `offset` is added to the times of `video`, and `track_id_offset` to the track IDs.
    """

    def __init__(
        self,
        video: LiveVideo,
        config: ScanConfig,
        offset: float,
        track_id_offset: int,
        on_event: Callable[[StreamEvent], None],
    ) -> None:
        self._buffer, self._output, self._on_event = video.packet_buffer, config.output, on_event
        self._offset, self._track_id_offset = offset, track_id_offset
        self._size = video.width, video.height
        self._before, self._after = (config.output.before, config.output.after) if config.output else (0.0, 0.0)
        # The worker applies `classes`, so that it can report the events that they remove.
        self.detector = MotionDetector(config.create_model(*self._size), replace(config.settings, classes=()))
        self._awaiting_padding: deque[StreamEvent] = deque()

    def add_frame(self, frame: Frame) -> None:
        time = frame.time + self._offset
        self._queue_events(self.detector.update(frame, time))
        while self._awaiting_padding and self._awaiting_padding[0].event.end + self._after < time:
            self._emit_event()
        earliest_time = min(
            [self.detector.earliest_pending_time, *(item.event.start for item in self._awaiting_padding)]
        )
        self._buffer.keep_from = earliest_time - self._before - self._offset

    def finish(self) -> None:
        self._queue_events(self.detector.finish())
        while self._awaiting_padding:
            self._emit_event()

    def _queue_events(self, update: MotionUpdate) -> None:
        for event, group in zip(update.ended, update.ended_groups, strict=True):
            id_map = {track_id: track_id + self._track_id_offset for track_id in event.track_ids}
            objects = map_objects(event.objects, id_map | {0: 0})
            event = msgspec.structs.replace(event, track_ids=list(id_map.values()), objects=objects)
            self._awaiting_padding.append(StreamEvent(event, group.segments, self._size, None))

    def _emit_event(self) -> None:
        item = self._awaiting_padding.popleft()
        if self._output:
            start, end = item.event.start - self._before, item.event.end + self._after
            packets = self._buffer.get_range(start - self._offset, end - self._offset)
            item = item._replace(create_clip=partial(self._write_clip, packets))
        self._on_event(item)

    def _write_clip(self, packets: PacketRange, stem: Path) -> Clip:
        clip = write_clip([packets], stem)
        return clip._replace(start=clip.start + self._offset)
