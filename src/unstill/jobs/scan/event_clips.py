"""The media task: write the clips and thumbnails of some events."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec
import numpy as np

from unstill.core.atomic_files import TEMPORARY_PREFIX, write_file_atomically
from unstill.core.errors import InputError
from unstill.core.timecode import format_time
from unstill.events.records import Box, Event, FileResult
from unstill.events.timeline import MotionSegment
from unstill.jobs.scan.config import OutputConfig, ScanConfig
from unstill.jobs.scan.fingerprint import Fingerprint, compute_digest, read_fingerprint
from unstill.jobs.scan.plan import VideoInfo
from unstill.jobs.scan.state_file import EVENTS_DIRECTORY
from unstill.report.scan_images import draw_boxes, render_crop, render_heatmap, render_thumbnail
from unstill.video.clips import Clip, write_clip
from unstill.video.concat import concatenate_clips
from unstill.video.frame import Frame
from unstill.video.packet_buffer import FilePacketBuffer
from unstill.video.reader import Video
from unstill.video.transcode import transcode_video

SCENE_NAME, HEATMAP_NAME = "scene.jpg", "heat.png"
SOURCE_CHANGED_PROBLEM = "The file changed during the scan. Scan it again."

_PREVIEW_MAX_SIDE = 640
_MIN_SEEK_SECONDS = 3.0
_MAX_START_ERROR = 0.05  # seconds by which a view may precede the video and still use its first frame
_TIME_TOLERANCE = 0.002  # seconds; event times are rounded to milliseconds


class ClipPart(NamedTuple):
    """The time range of one file that a clip needs. `offset` is that file's start time in the event's own file."""

    info: VideoInfo
    start: float
    end: float
    offset: float


@dataclass
class MediaRequest:
    """What the files of one event are made from. `segments` are needed only to draw boxes."""

    event: Event
    number: int
    frame_size: tuple[int, int]
    parts: list[ClipPart] = field(default_factory=list)
    segments: list[MotionSegment] = field(default_factory=list)

    @property
    def source_digest(self) -> str:
        return compute_digest([part.info.fingerprint for part in self.parts])

    @property
    def time_range(self) -> tuple[float, float]:
        return self.parts[0].start + self.parts[0].offset, self.parts[-1].end + self.parts[-1].offset

    def compute_key(self) -> str:
        """Return a digest of all that the files depend on, apart from the `clips` and `boxes` options."""
        return compute_digest(self.number, self.source_digest, self.time_range, self.list_views())

    def list_views(self) -> list[tuple[float, Box]]:
        """Return the time and box of the thumbnail, followed by those of each object."""
        return [(self.event.moment, self.event.box), *((item.time, item.box) for item in self.event.objects)]


class EventMedia(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """The files of one event, relative to the output directory, and what a rerun needs to verify them."""

    clip: str | None = None
    thumbnail: str | None = None
    preview: str | None = None
    crops: list[str | None] = []
    clip_start: float | None = None
    problem: str | None = None
    key: str = ""
    boxes_key: str = ""
    source_digest: str = ""
    time_range: tuple[float, float] = (0.0, 0.0)
    fingerprints: list[Fingerprint] = []

    @property
    def paths(self) -> list[str]:
        return [path for path in (self.clip, self.thumbnail, self.preview, *self.crops) if path]

    def map_paths(self, convert: Callable[[str], str | None]) -> EventMedia:
        """Return a copy with `convert` applied to each path."""
        paths = self.clip, self.thumbnail, self.preview, *self.crops
        clip, thumbnail, preview, *crops = (path and convert(path) for path in paths)
        return msgspec.structs.replace(self, clip=clip, thumbnail=thumbnail, preview=preview, crops=crops)

    def satisfies_request(self, request: MediaRequest, output: OutputConfig) -> bool:
        """Return True if the files are undamaged and are those that `request` needs."""
        has_clip = bool(self.clip) and self.boxes_key == _compute_boxes_key(request, output)
        return (
            self.key == request.compute_key()
            and (has_clip or not output.clips)
            and self.fingerprints == [read_fingerprint(output.directory / path) for path in self.paths]
        )

    def apply_to_event(self, event: Event) -> None:
        event.clip, event.thumbnail, event.preview = self.clip, self.thumbnail, self.preview
        event.clip_start = self.clip_start if self.clip else None
        event.objects = [
            msgspec.structs.replace(labelled, crop=crop)
            for labelled, crop in zip(event.objects, chain(self.crops, repeat(None)), strict=False)
        ]


def add_problem(result: FileResult, problem: str | None) -> None:
    if problem and problem not in result.problems:
        result.status, result.problems = "damaged" if result.frames else "failed", [*result.problems, problem]


def get_media_stem(output: OutputConfig, name: str, number: int) -> Path:
    """Return the path, without a suffix, of the files of the input's `number`-th event."""
    directory = output.directory / EVENTS_DIRECTORY / name
    return directory / f"{directory.name}-{number:04}"


def write_scene_images(
    result: FileResult, scene_jpeg: bytes | None, heatmap: np.ndarray | None, name: str, output: OutputConfig
) -> None:
    """Write the images that are given, and set their paths in `result`."""
    directory = output.directory / EVENTS_DIRECTORY / name
    if scene_jpeg:
        result.picture = _write_image(scene_jpeg, directory / SCENE_NAME, output)
    if heatmap is not None and heatmap.any():
        result.heat_map = _write_image(render_heatmap(heatmap), directory / HEATMAP_NAME, output)
    elif heatmap is not None:
        (directory / HEATMAP_NAME).unlink(missing_ok=True)


def write_stored_media(requests: Sequence[MediaRequest], name: str, config: ScanConfig) -> list[EventMedia]:
    """Write the files of events from stored input. `requests` are in order of time, so each source is read once."""
    assert config.output
    with closing(_ClipExtractor(config.fps)) as extractor:
        next_parts = [*(request.parts for request in requests[1:]), []]
        return [
            _write_stored_event(request, parts, extractor, get_media_stem(config.output, name, request.number), config)
            for request, parts in zip(requests, next_parts, strict=True)
        ]


def _write_stored_event(
    request: MediaRequest, next_parts: list[ClipPart], extractor: _ClipExtractor, stem: Path, config: ScanConfig
) -> EventMedia:
    output = config.output
    assert output
    if any(part.info.was_replaced() for part in request.parts):
        return EventMedia(problem=SOURCE_CHANGED_PROBLEM)
    if output.clips:
        extract_clip = partial(extractor.extract_clip, request.parts, next_parts)
        if (media := write_event_media(request, partial(extract_clip, copy=True), stem, output)).problem:
            extractor.close()  # Some packets, such as raw pixels, are valid only in their own container.
            media = write_event_media(request, partial(extract_clip, copy=False), stem, output)
    else:
        media = EventMedia()
    if not media.problem:
        for part in reversed(request.parts):  # An object's best view may lie outside the clip.
            _write_missing_images(
                media, request, partial(Video, part.info.source, fps=config.fps), part.offset, stem, output
            )
        media.key, media.boxes_key = request.compute_key(), _compute_boxes_key(request, output)
        media.source_digest, media.time_range = request.source_digest, request.time_range
        media.fingerprints = [read_fingerprint(output.directory / path) for path in media.paths]
    return media


def write_event_media(
    request: MediaRequest, create_clip: Callable[[Path], Clip], stem: Path, output: OutputConfig
) -> EventMedia:
    """Write the clip with `create_clip`, and from it the thumbnail, the boxes and the preview."""
    media = EventMedia()
    try:
        clip = create_clip(stem)
        media.clip, media.clip_start = _get_relative_path(clip.path, output), round(clip.start, 3)
        _write_missing_images(media, request, clip.open_video, clip.start, stem, output)
        if not output.clips:  # A stream cannot be read again, so its thumbnail comes from a temporary clip.
            media.clip = None
            clip.path.unlink()
        elif output.boxes or not clip.has_presentation_times:
            media.clip = _get_relative_path(_reencode_clip(clip, request, stem), output)
        elif not clip.plays_in_browsers:
            preview_path = stem.with_name(f"{stem.name}.preview.mp4")
            transcode_video(Video(clip.path), preview_path, max_side=_PREVIEW_MAX_SIDE)
            media.preview = _get_relative_path(preview_path, output)
    except InputError as error:
        for path in media.paths:
            (output.directory / path).unlink(missing_ok=True)
        return EventMedia(problem=f"The clip at {format_time(request.event.start)} could not be made. {error}")
    return media


class _ClipExtractor:
    """Extracts clips from stored files. The last file stays open, since the next clip usually comes from it."""

    def __init__(self, fps: float | None) -> None:
        self._fps = fps
        self._buffer: FilePacketBuffer | None = None

    def close(self) -> None:
        if self._buffer:
            self._buffer.demuxer.close()
        self._buffer = None

    def extract_clip(self, parts: list[ClipPart], next_parts: list[ClipPart], stem: Path, *, copy: bool) -> Clip:
        """Copy the packets of `parts`, or re-encode them if not `copy`. `next_parts` are those of the next call."""
        if len(parts) == 1:
            return self._extract_part(parts[0], next_parts, stem, copy)
        stem.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=stem.parent) as directory:
            clips = [
                self._extract_part(part, next_parts, Path(directory, str(index)), copy)
                for index, part in enumerate(parts)
            ]
            return concatenate_clips([clip.path for clip in clips], stem)._replace(start=clips[0].start)

    def _extract_part(self, part: ClipPart, next_parts: list[ClipPart], stem: Path, copy: bool) -> Clip:
        source = part.info.source
        if source.kind == "images" or not copy:
            path = stem.with_name(f"{stem.name}.mp4")
            start = transcode_video(Video(source, start=part.start, end=part.end, fps=self._fps), path)
            return Clip(path, start + part.offset)
        if not (self._buffer and self._buffer.demuxer.source == source):
            self.close()
            with Video(source, fps=self._fps, threads=1) as video:
                self._buffer = FilePacketBuffer(video)
        next_start = min((other.start for other in next_parts if other.info.source == source), default=part.end)
        clip = write_clip([self._buffer.read_range(part.start, part.end, next_start)], stem)
        return clip._replace(start=clip.start + part.offset)


def _compute_boxes_key(request: MediaRequest, output: OutputConfig) -> str:
    return compute_digest([segment.trajectory for segment in request.segments]) if output.boxes else ""


def _write_missing_images(
    media: EventMedia,
    request: MediaRequest,
    open_video: Callable[..., Video],
    offset: float,
    stem: Path,
    output: OutputConfig,
) -> None:
    """Write the thumbnail and the crops that `media` lacks, from a video that starts at `offset`."""
    views = request.list_views()
    paths = [media.thumbnail, *(media.crops or [None] * (len(views) - 1))]
    times = {index: time - offset for index, (time, _) in enumerate(views) if not paths[index]}
    for index, frame, pixel_aspect in _read_frames_at(open_video, times):
        render = render_crop if index else render_thumbnail
        path = stem.with_name(f"{stem.name}-object{index}.jpg" if index else f"{stem.name}.jpg")
        paths[index] = _write_image(render(frame.rgb, views[index][1], request.frame_size, pixel_aspect), path, output)
    media.thumbnail, *media.crops = paths


def _read_frames_at(open_video: Callable[..., Video], times: dict[int, float]) -> Iterator[tuple[int, Frame, float]]:
    """Yield the key, frame and pixel aspect ratio for each of `times` that the video contains."""
    pending = deque(sorted((time - _TIME_TOLERANCE, key) for key, time in times.items() if time > -_MAX_START_ERROR))
    while pending:
        with open_video(start=max(pending[0][0], 0)) as video:
            for frame in video:
                while pending and pending[0][0] <= frame.time + 1e-6:
                    yield pending.popleft()[1], frame, float(video.pixel_aspect)
                if not pending or pending[0][0] > frame.time + _MIN_SEEK_SECONDS:
                    break
            else:
                return


def _reencode_clip(clip: Clip, request: MediaRequest, stem: Path) -> Path:
    """Replace `clip` with an MP4 file on which the boxes of `request.segments` are drawn."""
    pending_segments, active_segments = sorted(request.segments, key=lambda segment: -segment.start), []

    def render_frame(frame: Frame) -> np.ndarray:
        time = frame.time + clip.start
        while pending_segments and pending_segments[-1].start <= time + _TIME_TOLERANCE:
            active_segments.append(pending_segments.pop())
        active_segments[:] = [segment for segment in active_segments if time + _TIME_TOLERANCE < segment.end]
        boxes = [segment.interpolate_box(time) for segment in active_segments]
        return draw_boxes(frame.rgb, boxes, request.frame_size)

    with write_file_atomically(path := stem.with_name(f"{stem.name}.mp4")) as temporary_path:
        transcode_video(clip.open_video(), temporary_path, render=render_frame)
    if clip.path != path:
        clip.path.unlink()
    return path


def _write_image(content: bytes, path: Path, output: OutputConfig) -> str:
    if not (path.is_file() and path.read_bytes() == content):
        with write_file_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    return _get_relative_path(path, output)


def _get_relative_path(path: Path, output: OutputConfig) -> str:
    return path.relative_to(output.directory).as_posix()
