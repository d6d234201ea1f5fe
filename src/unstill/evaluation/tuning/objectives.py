"""Tuning objectives for mask and event labels, each split into a search set and a holdout set."""

import copy
import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Protocol

from unstill.core.errors import InputError
from unstill.evaluation.events.labels import LabelledClip
from unstill.evaluation.events.metrics import EventScores, Interval, score_events
from unstill.evaluation.masks.datasets import LabelledVideo
from unstill.evaluation.masks.frame_loader import open_video, read_batches
from unstill.evaluation.masks.metrics import Scores, TruthMask, average_by_category, average_scores, compute_scores
from unstill.evaluation.tuning.frame_cache import CachedFrame, FrameCache
from unstill.evaluation.tuning.search import Deadline
from unstill.events.detector import find_events
from unstill.events.settings import ScanSettings
from unstill.jobs.scan.config import ScanConfig
from unstill.masks.values import FOREGROUND
from unstill.models.base import Model
from unstill.pipeline.seeding import estimate_initial_background
from unstill.pipeline.time_range import TimeRange
from unstill.video.frame import Frame
from unstill.video.frame_conversion import create_frame
from unstill.video.reader import Video


class Objective(Protocol):
    """Labelled frames, decoded once. `compute_score` is thread-safe."""

    metric_name: str
    """The name of the score."""
    holdout_description: str
    """A description of the holdout set for the user."""

    def compute_score(self, model: Model, settings: dict[str, Any], holdout: bool, deadline: Deadline) -> float:
        """Return a score from 0 to 1 on the holdout set or on the search set. `model` is not modified."""


_MAX_HOLDOUT_BLOCKS = 9


def select_holdout(count: int) -> list[bool]:
    """Return whether each of `count` ordered items is held out: about a third, and at least one of two.

    Adjacent frames are correlated, so items are assigned in blocks that are spread over the whole sequence.

    Examples
    --------
    >>> "".join(".x"[is_holdout] for is_holdout in select_holdout(18))
    '..xx....xx....xx..'
    """
    block_count = min(count, _MAX_HOLDOUT_BLOCKS)
    return [index * block_count // count % 3 == 1 for index in range(count)]


def select_holdout_clips(has_motion: list[bool]) -> list[bool]:
    """Select holdout clips, stratified by whether they contain motion."""
    flags = {is_moving: iter(select_holdout(has_motion.count(is_moving))) for is_moving in (False, True)}
    return [next(flags[is_moving]) for is_moving in has_motion]


_MIN_VIDEOS_FOR_VIDEO_HOLDOUT = 3


@dataclass(frozen=True)
class _CachedVideo:
    name: str
    background: Frame | None
    batches: list[list[tuple[int, float, CachedFrame]]]
    """The number, time and cache entry of each frame."""
    truths: dict[int, TruthMask]

    @property
    def has_motion(self) -> bool:
        return any(truth.positive_count for truth in self.truths.values())


class MaskObjective:
    metric_name = "F"

    def __init__(self, videos: list[LabelledVideo], model: Model, cache: FrameCache) -> None:
        self._cache = cache
        self._videos = [self._cache_frames(video, model) for video in videos]
        has_motion = [video.has_motion for video in self._videos]
        if sum(has_motion) >= _MIN_VIDEOS_FOR_VIDEO_HOLDOUT:
            holdout_videos = [
                video
                for video, is_holdout in zip(self._videos, select_holdout_clips(has_motion), strict=True)
                if is_holdout
            ]
            self._holdout_frames = {video.name: set(video.truths) for video in holdout_videos}
            self.holdout_description = ", ".join(self._holdout_frames)
        else:
            self._holdout_frames = {video.name: _select_holdout_frames(video.truths) for video in self._videos}
            count, total = sum(map(len, self._holdout_frames.values())), sum(len(video.masks) for video in videos)
            self.holdout_description = f"{count} of the {total} labelled frames"
        if not any(
            video.truths[number].positive_count for video in self._videos for number in self._select_frames(video, True)
        ):
            raise InputError("Tuning needs foreground in at least two masks of a video, so that one can be held out.")

    def compute_score(self, model: Model, settings: dict[str, Any], holdout: bool, deadline: Deadline) -> float:
        parts = [(video, numbers) for video in self._videos if (numbers := self._select_frames(video, holdout))]
        videos = {
            video.name: self._score_video(copy.deepcopy(model), video, numbers, deadline) for video, numbers in parts
        }
        return average_scores(list(average_by_category(videos).values())).f or 0.0

    def _select_frames(self, video: _CachedVideo, holdout: bool) -> set[int]:
        numbers = self._holdout_frames.get(video.name, set())
        return numbers if holdout else video.truths.keys() - numbers

    def _score_video(self, model: Model, video: _CachedVideo, scored: set[int], deadline: Deadline) -> Scores:
        if video.background:
            model.seed(video.background)
        counts = []
        for batch in video.batches:
            deadline.raise_if_expired()
            numbers, times, cached_frames = zip(*batch, strict=True)
            masks = model.apply_batch(map(self._cache.get_frame, cached_frames), times=times)
            pairs = zip(numbers, masks, strict=True)
            counts += [
                video.truths[number].count_confusion(mask == FOREGROUND) for number, mask in pairs if number in scored
            ]
            if len(counts) == len(scored):
                break
        return compute_scores(counts)

    def _cache_frames(self, video: LabelledVideo, model: Model) -> _CachedVideo:
        with open_video(video) as source:
            background = estimate_initial_background(model, source)
        cached = _CachedVideo(video.name, None if background is None else create_frame(background), [], {})
        with closing(read_batches(video)) as batches:
            for frames, _ in batches:
                cached.batches.append(
                    [
                        (frame.number, frame.time, self._cache.add_frame(frame.convert_for_model(model)))
                        for frame in frames
                    ]
                )
                cached.truths.update((frame.number, frame.truth) for frame in frames if frame.truth)
        return cached


def _select_holdout_frames(truths: dict[int, TruthMask]) -> set[int]:
    """Split by frames with foreground. A frame without any is assigned with the preceding frame."""
    has_foreground = [truth.positive_count > 0 for truth in truths.values()]
    has_foreground = has_foreground if any(has_foreground) else [True] * len(has_foreground)
    is_holdout = select_holdout(sum(has_foreground))
    return {
        number
        for number, count in zip(truths, accumulate(map(int, has_foreground)), strict=True)
        if is_holdout[max(count - 1, 0)]
    }


@dataclass(frozen=True)
class _CachedClip:
    events: list[Interval]
    size: tuple[int, int]
    read_interval: Interval
    background: Frame | None
    frames: list[CachedFrame]


class EventObjective:
    metric_name = "event score"

    def __init__(
        self,
        clips: list[LabelledClip],
        model: Model,
        cache: FrameCache,
        time_range: TimeRange,
        fps: float | None,
        rate: float,
    ) -> None:
        if sum(len(time_range.clip_intervals(clip.events)) for clip in clips) < 2:
            suffix = f" {time_range}" if time_range else ""
            raise InputError(f"Tuning needs at least two labelled events{suffix}, so that one can be held out.")
        self._cache = cache
        self._clips = [self._cache_frames(clip, model, time_range, fps, rate) for clip in clips]
        has_motion = [bool(clip.events) for clip in self._clips]
        # A clip is one segment, unless it contains all the events.
        self._segments = [
            _split_between_events(clip) if clip.events and sum(has_motion) == 1 else {clip.read_interval: is_holdout}
            for clip, is_holdout in zip(self._clips, select_holdout_clips(has_motion), strict=True)
        ]
        self.holdout_description = ", ".join(
            clip.name if all(segments.values()) else f"parts of {clip.name}"
            for clip, segments in zip(clips, self._segments, strict=True)
            if any(segments.values())
        )

    def compute_score(self, model: Model, settings: dict[str, Any], holdout: bool, deadline: Deadline) -> float:
        config, parts = ScanConfig(model, ScanSettings.from_names(settings)), []
        for clip, segments in zip(self._clips, self._segments, strict=True):
            if selected := [segment for segment, is_holdout in segments.items() if is_holdout == holdout]:
                detected = self._detect_events(config, clip, deadline)
                parts += [
                    score_events(
                        _clip_intervals(clip.events, start, end), _clip_intervals(detected, start, end), end - start
                    )
                    for start, end in selected
                ]
        return EventScores.from_sum(parts).score

    def _detect_events(self, config: ScanConfig, clip: _CachedClip, deadline: Deadline) -> list[Interval]:
        def read_frames() -> Iterator[Frame]:
            for cached in clip.frames:
                deadline.raise_if_expired()
                yield self._cache.get_frame(cached)

        model = config.create_model(*clip.size)
        if clip.background:
            model.seed(clip.background)
        return [(event.start, event.end) for event in find_events(read_frames(), model, config.settings)]

    def _cache_frames(
        self, clip: LabelledClip, model: Model, time_range: TimeRange, fps: float | None, rate: float
    ) -> _CachedClip:
        with Video(clip.path, start=time_range.start, end=time_range.end, fps=fps, max_rate=rate) as video:
            background = estimate_initial_background(model, video)
            frames = [self._cache.add_frame(frame) for frame in video]
        clip.check_coverage((video.duration or math.inf) if time_range else video.read_until, video.problems)
        size, read_interval = (video.width, video.height), (time_range.start, video.read_until)
        return _CachedClip(
            time_range.clip_intervals(clip.events),
            size,
            read_interval,
            None if background is None else create_frame(background),
            frames,
        )


def _split_between_events(clip: _CachedClip) -> dict[Interval, bool]:
    """Return segments that contain one event each, and whether each is held out."""
    boundaries = sorted([*clip.read_interval, *((before[1] + after[0]) / 2 for before, after in pairwise(clip.events))])
    return dict(zip(pairwise(boundaries), select_holdout(len(clip.events)), strict=True))


def _clip_intervals(intervals: list[Interval], start: float, end: float) -> list[Interval]:
    return [(max(first, start), min(last, end)) for first, last in intervals if first <= end and last >= start]
