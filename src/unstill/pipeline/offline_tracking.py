"""Tracking a whole video: the online tracker on each frame, then offline refinement."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unstill.classification.labels import is_label_selected, parse_labels
from unstill.classification.object_detector import load_detector, resolve_detector_name
from unstill.classification.records import LabelledObject
from unstill.core.errors import InputError, UsageError
from unstill.models.base import Model
from unstill.models.registry import create_from_spec
from unstill.pipeline.detection import DetectionStage
from unstill.pipeline.frame_loop import FrameLoop, Progress, ReadSummary
from unstill.pipeline.seeding import seed_from_video
from unstill.pipeline.stop_token import StopToken
from unstill.pipeline.track_labels import SparseDetector, label_tracks
from unstill.pipeline.working_resolution import copy_for_min_area
from unstill.tracking.refinement.history import TrackHistory
from unstill.tracking.refinement.refine import DEFAULT_MIN_LENGTH, refine_tracks
from unstill.tracking.tracker import DEFAULT_LOST_TRACK_TIMEOUT, Tracker
from unstill.tracking.tracks import Tracks
from unstill.tracking.zones import ZoneMap
from unstill.video.reader import Video

_MAX_OBJECT_COUNT = 200


@dataclass(frozen=True, kw_only=True)
class TrackingOptions:
    """The parameters of `unstill.track` that decide which tracks are found. Durations are in seconds."""

    model: str | Model | None = None
    min_area: float | None = None
    min_length: float = DEFAULT_MIN_LENGTH
    lost_track_timeout: float = DEFAULT_LOST_TRACK_TIMEOUT
    object_count: int | None = None
    detect: bool = False
    detector: str | Path | None = None
    classes: str | Sequence[str] = ()
    keep_unknown: bool = True

    def __post_init__(self) -> None:
        count = self.object_count
        if count is not None and (
            type(count) is bool or not isinstance(count, Integral) or not 0 < count <= _MAX_OBJECT_COUNT
        ):
            raise UsageError(f"object_count must be a whole number from 1 to {_MAX_OBJECT_COUNT}, not {count!r}.")


class TrackedVideo(NamedTuple):
    summary: ReadSummary
    tracks: Tracks
    model: Model
    """In its state after the last frame."""
    frame_times: Sequence[float]
    objects: dict[int, LabelledObject] | None = None
    """The label of each track, by ID. None without object detection."""


def create_detection_stage(video: Video, options: TrackingOptions, zone_map: ZoneMap | None = None) -> DetectionStage:
    """Return the detection stage for `video`, with its model sized for the smallest object and seeded."""
    zone_map = zone_map or ZoneMap((), (), width=video.width, height=video.height)
    tracker = Tracker(min_area=options.min_area, patience=options.lost_track_timeout)
    model = create_from_spec(options.model)
    if not isinstance(options.model, Model):
        areas = [math.inf if options.min_area is None else options.min_area, *zone_map.get_min_areas(math.inf)]
        model = copy_for_min_area(model, min(areas), video.width, video.height)
    seed_from_video(model, video, past_end=True)
    return DetectionStage(model, tracker, zone_map, (video.width, video.height), hold_stopped_objects=True)


def track_video(
    video: Video,
    options: TrackingOptions,
    zone_map: ZoneMap,
    *,
    progress: Progress | None = None,
    stop: StopToken | None = None,
) -> TrackedVideo:
    """Return the refined tracks of all objects in `video`."""
    classes, sparse = parse_labels(options.classes), None
    if options.detect or options.detector or classes:
        sparse = SparseDetector(load_detector(resolve_detector_name(options.detector)), zone_map)
    stage = create_detection_stage(video, options, zone_map)
    history = TrackHistory(stage.tracker)
    with FrameLoop(video, progress=progress, stop=stop) as loop:
        for frame in loop:
            blobs = stage.detect(frame).blobs
            history.add(blobs, frame.index, frame.time)
            if sparse:
                sparse.add_frame(frame, has_foreground=len(blobs) > 0)
    if not history.times:
        raise InputError(
            f"There are no frames of {video.name}" + f" from {video.start:g} s on" * bool(video.start) + "."
        )
    summary, objects = loop.get_summary(), None
    tracks = refine_tracks(history, options.min_length, options.object_count, sparse.to_arrays() if sparse else None)
    if sparse:
        objects = {
            track_id: labelled
            for track_id, labelled in label_tracks(tracks, sparse, video, stop).items()
            if is_label_selected(labelled.label, classes, options.keep_unknown)
        }
        tracks = Tracks(tracks.rows[np.isin(tracks.ids, list(objects))])
    return TrackedVideo(summary, tracks, stage.model, history.times, objects)
