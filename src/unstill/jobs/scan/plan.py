"""Division of each input into chunks that can be scanned independently. It never depends on the number of workers."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np

from unstill.core.errors import InputError
from unstill.jobs.scan.config import ScanConfig
from unstill.jobs.scan.fingerprint import Fingerprint, read_fingerprint
from unstill.jobs.scan.inputs import ScanInput
from unstill.jobs.scan.start_time import PathTimeParser, parse_creation_time
from unstill.video.reader import Video
from unstill.video.sources import Source

MAX_CHUNK_SECONDS = 150.0
"""Each chunk but the first also reads the last seconds of the one before, to warm up its model."""

_MAX_CHUNK_COUNT = 2000
_MAX_UNSEEKABLE_CHUNK_COUNT = 8  # each demuxes all the packets before it
_MIN_DENSE_BYTES_PER_SECOND = 20_000
_MAX_FRAME_WEIGHT = 1.0  # seconds
_JOIN_TOLERANCE = 5.0  # seconds between the end of one file and the time in the next one's name


@dataclass(frozen=True)
class VideoInfo:
    """The properties of an input that could be opened."""

    source: Source
    fingerprint: Fingerprint
    duration: float
    fps: float
    size: tuple[int, int]
    is_seekable: bool
    creation_time: datetime | None

    @classmethod
    def from_source(cls, source: Source, fps: float | None) -> Self:
        """A file that declares no duration is demuxed to its end."""
        fingerprint = read_fingerprint(*source.files)
        with Video(source, fps=fps, threads=1) as video:
            duration = video.duration or max((packet.time for packet in video.packets()), default=0) + 1 / video.fps
            size, creation_time = (video.width, video.height), parse_creation_time(video.metadata)
            return cls(source, fingerprint, duration, video.fps, size, video.is_seekable, creation_time)

    def has_changed(self) -> bool:
        return read_fingerprint(*self.source.files) != self.fingerprint

    def was_replaced(self) -> bool:
        """Return True if the file has changed other than by growing, as one does while it is being recorded."""
        return not self.fingerprint.is_prefix_of(read_fingerprint(*self.source.files))


@dataclass(frozen=True)
class Chunk:
    """A time range of one file. The model warms up on the end of `predecessor`: this file, or the one before a join."""

    info: VideoInfo
    start: float
    end: float
    predecessor: VideoInfo | None = None

    @property
    def duration(self) -> float:
        return max(min(self.end, self.info.duration) - self.start, 0.0)

    @property
    def is_whole_file(self) -> bool:
        return self.start == 0 and self.end >= self.info.duration

    @property
    def pixel_count(self) -> float:
        return self.duration * self.info.fps * math.prod(self.info.size)


@dataclass(frozen=True)
class InputPlan:
    """The chunks of one input. There are none if it has a `problem`, or if it lies outside the wall-clock range."""

    input: ScanInput
    chunks: list[Chunk]
    clock: datetime | None = None
    problem: str = ""

    @property
    def info(self) -> VideoInfo:
        return self.chunks[0].info

    @property
    def is_continuation(self) -> bool:
        """Whether it is joined to the input before it."""
        return bool(self.chunks) and self.chunks[0].predecessor is not None


def plan_inputs(inputs: Iterable[ScanInput], config: ScanConfig, time_parser: PathTimeParser) -> Iterator[InputPlan]:
    plan: InputPlan | None = None
    for scan_input in inputs:
        try:
            plan = _plan_input(scan_input, plan if config.join else None, config, time_parser)
        except InputError as error:
            plan = InputPlan(scan_input, [], problem=str(error))
        yield plan


def _plan_input(
    scan_input: ScanInput, previous: InputPlan | None, config: ScanConfig, time_parser: PathTimeParser
) -> InputPlan:
    if scan_input.source is None:
        raise InputError(scan_input.problem)
    info = VideoInfo.from_source(scan_input.source, config.fps)
    clock = time_parser.parse_path(scan_input.absolute_path) or info.creation_time
    if not config.clock_range.overlaps_interval(clock, info.duration):
        return InputPlan(scan_input, [], clock)
    predecessor = previous.info if previous and _is_consecutive(previous, scan_input, info, time_parser) else None
    starts = [config.start, *_find_chunk_boundaries(info, config)]
    chunks = [
        Chunk(info, start, end, info if index else predecessor)
        for index, (start, end) in enumerate(zip(starts, [*starts[1:], config.end], strict=True))
    ]
    return InputPlan(scan_input, chunks, clock)


def _find_chunk_boundaries(info: VideoInfo, config: ScanConfig) -> list[float]:
    """Return whole seconds that divide the footage equally. A long gap in the timestamps counts as one second."""
    times = np.array([config.start, min(config.end, info.duration)])
    weights = times - config.start
    if weights[-1] <= MAX_CHUNK_SECONDS:
        return []
    if info.source.kind == "file" and info.fingerprint.size < _MIN_DENSE_BYTES_PER_SECOND * info.duration:
        with Video(info.source, start=times[0], end=times[1], fps=config.fps, threads=1) as video:
            times = np.unique([config.start, *(max(packet.time, config.start) for packet in video.packets())])
        weights = np.diff(times, prepend=config.start).clip(max=_MAX_FRAME_WEIGHT).cumsum()
    if (count := math.ceil(weights[-1] / MAX_CHUNK_SECONDS)) <= 1:
        return []
    # An even count keeps two cores busy to the end.
    count = min(count + count % 2, _MAX_CHUNK_COUNT if info.is_seekable else _MAX_UNSEEKABLE_CHUNK_COUNT)
    return np.unique(np.interp(np.arange(1, count) * weights[-1] / count, weights, times).round()).tolist()


def _is_consecutive(previous: InputPlan, scan_input: ScanInput, info: VideoInfo, time_parser: PathTimeParser) -> bool:
    """Files of one frame size are consecutive by the times in their names or, without those, by sharing a directory."""
    if not previous.chunks or previous.info.size != info.size:
        return False
    previous_path, path = previous.input.absolute_path, scan_input.absolute_path
    previous_start, start = time_parser.parse_path(previous_path), time_parser.parse_path(path)
    if previous_start and start:
        return abs((start - previous_start).total_seconds() - previous.info.duration) <= _JOIN_TOLERANCE
    return previous_path.parent == path.parent
