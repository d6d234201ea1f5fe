"""The analysis task: find the motion segments in one chunk of one file."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator

import msgspec
import numpy as np

from unstill.classification.records import LabelledObject
from unstill.events.heatmap import accumulate_heatmap, create_heatmap
from unstill.events.segment_detector import SegmentDetector
from unstill.events.timeline import MotionSegment, clip_segments
from unstill.events.track_ids import TrackIdMapper
from unstill.jobs.scan.config import ScanConfig
from unstill.jobs.scan.plan import Chunk, VideoInfo
from unstill.jobs.scan.shared_background import SceneSampler
from unstill.models.base import Model
from unstill.models.frame_dispatch import reads_only_yuv_planes
from unstill.pipeline.frame_loop import FrameLoop
from unstill.pipeline.seeding import seed_from_video
from unstill.report.scan_images import render_scene
from unstill.video.frame import Frame, PlanarFrame
from unstill.video.reader import Video

OVERLAP_SECONDS = 2.0
"""A chunk also reports this much before its start, where the previous one may have ended before confirming motion."""

_WARM_UP_SECONDS = 6.0
_MAX_BUFFERED_SECONDS, _MAX_BUFFERED_PIXELS = 30.0, 105e6


class ChunkResult(msgspec.Struct, forbid_unknown_fields=True):
    """Times are those of the chunk's file. Unknown fields are an error, so a renamed one cannot load as empty."""

    segments: list[MotionSegment] = []
    objects: list[LabelledObject] = []
    frame_count: int = 0
    analysed_frame_count: int = 0
    analysed_size: tuple[int, int] | None = None
    read_until: float = 0.0
    gaps: list[tuple[float, float]] = []
    problems: list[str] = []
    heatmap: np.ndarray | None = None
    scene_jpeg: bytes | None = None
    scene_summary: np.ndarray | None = None


def scan_chunk(chunk: Chunk, config: ScanConfig, on_frame: Callable[[float], None] | None = None) -> ChunkResult:
    """Analyse `chunk`. `on_frame` receives the time of each frame."""
    return _ChunkScanner(chunk, config, on_frame).run()


def map_objects(objects: list[LabelledObject], id_map: dict[int, int], offset: float = 0.0) -> list[LabelledObject]:
    """Return the `objects` whose tracks are in `id_map`, renumbered, and with `offset` added to their times."""
    return [
        msgspec.structs.replace(labelled, track_id=id_map[labelled.track_id], time=labelled.time + offset)
        for labelled in objects
        if labelled.track_id in id_map
    ]


class _ChunkScanner:
    def __init__(self, chunk: Chunk, config: ScanConfig, on_frame: Callable[[float], None] | None) -> None:
        self._chunk, self._config, self._on_frame = chunk, config, on_frame
        self._result, self._track_ids = ChunkResult(), TrackIdMapper()
        self._sampler = SceneSampler(chunk.start, chunk.duration)
        self._last_frame: Frame | None = None

    def run(self) -> ChunkResult:
        chunk, config, result = self._chunk, self._config, self._result
        with _open_video(chunk.info, config, chunk.start, chunk.end) as video:
            self._scan_video(video)
        result.segments = clip_segments(result.segments, chunk.start - OVERLAP_SECONDS)
        self._add_images(float(video.pixel_aspect))
        return result

    def _scan_video(self, video: Video) -> None:
        chunk, config, result = self._chunk, self._config, self._result
        detector = SegmentDetector(config.create_model(*chunk.info.size), config.settings, *chunk.info.size)
        segments, buffered_frames = [], None
        if chunk.predecessor:
            segments = _warm_up_detector(detector, chunk, chunk.predecessor, config)
        else:
            buffered_frames = _seed_model(detector.model, video, config)
        warm_up_frame_count = detector.analysed_frames
        with FrameLoop(video, frames=buffered_frames) as loop:
            for frame in loop:
                segments += detector.update(frame, frame.time)
                self._last_frame = frame
                if chunk.is_whole_file:
                    self._sampler.add_frame(frame)
                if self._on_frame:
                    self._on_frame(frame.time)
        result.segments = self._track_ids.renumber_segments(segments + detector.finish())
        if detector.labeller:
            result.objects = map_objects(detector.labeller.get_objects(), self._track_ids.id_map)
        result.analysed_frame_count = detector.analysed_frames - warm_up_frame_count
        result.analysed_size = detector.analysed_size
        result.frame_count, result.read_until = video.frames_read, video.read_until
        result.gaps, result.problems = video.gaps, video.problems

    def _add_images(self, pixel_aspect: float) -> None:
        chunk, result = self._chunk, self._result
        if self._last_frame and chunk.is_whole_file:
            result.scene_summary = self._sampler.create_summary(self._last_frame)
        if self._config.output:
            result.heatmap = create_heatmap(*chunk.info.size)
            accumulate_heatmap(result.heatmap, clip_segments(result.segments, chunk.start), *chunk.info.size)
            if self._last_frame and chunk.predecessor != chunk.info:
                result.scene_jpeg = render_scene(self._last_frame.rgb, pixel_aspect)


def _open_video(info: VideoInfo, config: ScanConfig, start: float, end: float) -> Video:
    return Video(
        info.source,
        start=start,
        end=end if end < math.inf else None,
        fps=config.fps,
        max_rate=config.settings.rate,
        fast_decode=config.allows_fast_decode,
        hwaccel=config.hwaccel,
    )


def _seed_model(model: Model, video: Video, config: ScanConfig) -> Iterator[Frame] | None:
    """Seed `model` with the estimated background. A short clip is decoded only once, and its frames are returned."""
    duration = min(video.end or math.inf, video.duration or math.inf) - video.start
    max_frame_count = _MAX_BUFFERED_PIXELS / video.width / video.height
    if duration > _MAX_BUFFERED_SECONDS or duration * min(video.fps, config.settings.rate) > max_frame_count:
        seed_from_video(model, video)
        return None
    frames = iter(video)
    if reads_only_yuv_planes(model):  # The decoder's own frame may be several times as large.
        frames = (PlanarFrame(frame.index, frame.time, frame.yuv) for frame in frames)
    buffer = deque(itertools.islice(frames, int(max_frame_count)))  # The declared duration may be wrong.
    seed_from_video(model, list(buffer))
    return itertools.chain((buffer.popleft() for _ in range(len(buffer))), frames)


def _warm_up_detector(
    detector: SegmentDetector, chunk: Chunk, predecessor: VideoInfo, config: ScanConfig
) -> list[MotionSegment]:
    """Run `detector` on the seconds before `chunk`, which may be the last of another file."""
    end = chunk.start if predecessor == chunk.info else predecessor.duration
    segments = []
    with _open_video(predecessor, config, max(end - _WARM_UP_SECONDS, 0.0), end) as video, FrameLoop(video) as loop:
        for frame in loop:
            segments += detector.update(frame, frame.time - end + chunk.start)
    return segments
