"""Discovery of labelled videos on disk, and pairing of their frames and masks by number."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from unstill.core.errors import InputError, UsageError
from unstill.evaluation.masks.mask_images import check_size, read_mask_image
from unstill.evaluation.track_labels import read_sequence_fps
from unstill.pipeline.time_range import FULL_RANGE, TimeRange
from unstill.video.demuxer import DEFAULT_FPS
from unstill.video.sources import IMAGE_SUFFIXES

_MAX_DEPTH = 3  # dataset/CATEGORY/VIDEO
_LAST_NUMBER = re.compile(r"(\d{1,18})\D*$")


@dataclass(kw_only=True)
class LabelledVideo:
    """One video and its masks.

    Attributes
    ----------
    name : str
        ``CATEGORY/VIDEO``.
    frames : dict or Path
        The image of each frame by number, or a video file.
    first_number : int
        The number of the first frame.
    masks : dict
        The ground-truth mask of each scored frame, by number and in order.
    expected_numbers : range
        The numbers that should have a mask.
    fps : float or None
        The frame rate of input without timestamps, if known.
    time_range : TimeRange
        The part that is read, which begins after `skipped_count` frames.
    roi_path : Path or None
        An image that is black where nothing is scored.
    has_temporal_roi : bool
        Whether temporalROI.txt gives the frames to score. If not, every frame should have a mask.
    notes : list of str
        Warnings about unscored frames, added while a video file is read.
    """

    name: str
    frames: dict[int, Path] | Path
    first_number: int
    masks: dict[int, Path]
    expected_numbers: range
    fps: float | None = None
    time_range: TimeRange = FULL_RANGE
    skipped_count: int = 0
    roi_path: Path | None = None
    has_temporal_roi: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def first_read_number(self) -> int:
        """The number of the first frame that models see."""
        return self.first_number + self.skipped_count

    @property
    def last_scored_number(self) -> int:
        """The number of the last scored frame. Later ones need not be read."""
        return next(reversed(self.masks))

    @property
    def frame_count(self) -> int:
        """The number of frames that must be read."""
        if isinstance(self.frames, Path):
            return self.last_scored_number - self.first_read_number + 1
        return sum(self.first_read_number <= number <= self.last_scored_number for number in self.frames)

    @property
    def gap_notes(self) -> list[str]:
        start, end = self.expected_numbers[0], self.expected_numbers[-1]
        gaps = _format_ranges((before + 1, after - 1) for before, after in pairwise([start - 1, *self.masks, end + 1]))
        count = len(self.expected_numbers) - len(self.masks)
        return [f"{self.name}: frames {start}-{end} include {count} without a mask, not scored: {gaps}."] * bool(gaps)

    def clip_to_range(self, time_range: TimeRange) -> LabelledVideo:
        """Return a copy with only the masks in `time_range`, which may be none."""
        if isinstance(self.frames, Path):
            indices = time_range.read_frame_indices(self.frames, self.fps)
        else:
            indices = time_range.get_frame_indices(self.fps or DEFAULT_FPS)
        start, stop = self.first_number + indices.start, self.first_number + indices.stop
        expected_numbers = range(max(self.expected_numbers.start, start), min(self.expected_numbers.stop, stop))
        masks = {number: mask for number, mask in self.masks.items() if number in expected_numbers}
        return replace(
            self, masks=masks, expected_numbers=expected_numbers, time_range=time_range, skipped_count=indices.start
        )

    def read_roi(self, shape: tuple[int, ...]) -> np.ndarray | None:
        """Return the boolean mask of the scored pixels, or None if all are scored."""
        if self.roi_path is None or (roi := read_mask_image(self.roi_path) > 0).all():
            return None  # skips the size check: CDnet's all-white ROI for "traffic" has the wrong size
        if not roi.any():
            raise InputError(f"{self.roi_path} is all black, which leaves nothing to score.")
        check_size(roi.shape, shape, str(self.roi_path))
        return roi


class MaskLabels:
    def __init__(self, videos: list[LabelledVideo]) -> None:
        self.videos = videos
        self.general_notes: list[str] = []

    @property
    def notes(self) -> list[str]:
        return self.general_notes + [note for video in self.videos for note in video.gap_notes + video.notes]

    def clip_to_range(self, time_range: TimeRange) -> None:
        clipped = [video.clip_to_range(time_range) for video in self.videos]
        self.videos = [video for video in clipped if video.masks]
        if not self.videos:
            raise UsageError(f"No frame {time_range} has a mask.")
        self.general_notes += [
            f"{video.name} has no mask {time_range}, so is skipped." for video in clipped if not video.masks
        ]

    def list_files(self) -> Iterator[Path]:
        for video in self.videos:
            yield from [video.frames] if isinstance(video.frames, Path) else video.frames.values()
            yield from video.masks.values()


def find_videos(path: Path, labels: Path | None = None) -> list[LabelledVideo]:
    """Find the videos in a CDnet tree or in one video's directory, or pair `path` with the masks in `labels`."""
    path = Path(os.path.abspath(path))  # noqa: PTH100  (resolve() would rename videos that are links)
    if labels is not None:
        entries = _list_entries(path) if path.is_dir() else {}
        siblings = (
            entries
            if "input" in entries
            else _list_entries(labels.absolute().parent)
            if _is_ground_truth_directory(labels)
            else {}
        )
        name_path = path.parent if path.name.lower() == "input" else path.with_suffix("") if path.is_file() else path
        return [_pair_frames_and_masks(name_path, entries.get("input", path), labels, siblings)]
    if path.is_file() or path.name.lower() == "input":
        siblings = _list_entries(path.parent)
        if "groundtruth" not in siblings:
            raise UsageError(
                f"There is no groundtruth directory beside {path}. Say where its labels are with --labels."
            )
        return [_pair_frames_and_masks(path.parent, path, siblings["groundtruth"], siblings)]

    videos: dict[str, LabelledVideo] = {}
    for video in _walk_videos(path, _MAX_DEPTH):
        if videos.setdefault(video.name, video) is not video:
            raise InputError(f"Two videos under {path} are named {video.name}. Evaluate one dataset at a time.")
    if not videos:
        raise InputError(
            f"There is no labelled video in {path}. Each needs an input and a groundtruth directory; "
            "or give a directory of masks or a CSV file of event times with --labels."
        )
    return list(videos.values())


def find_results(directory: Path, video: LabelledVideo, is_only_video: bool) -> dict[int, Path]:
    """Find saved masks in DIRECTORY/CATEGORY/VIDEO or DIRECTORY/VIDEO; with `is_only_video`, also in DIRECTORY."""
    candidates = [
        directory / video.name,
        directory / video.name.partition("/")[2],
        *([directory] if is_only_video else []),
    ]
    result_directory = next((result_directory for result_directory in candidates if result_directory.is_dir()), None)
    if result_directory is None:
        raise InputError(
            f"There are no results for {video.name}: {candidates[-1 if is_only_video else 0]} is not a directory."
        )
    results = _list_numbered_images(result_directory)
    if 0 in results and video.first_number != 0:
        raise InputError(
            f"The results in {result_directory} are numbered from 0, "
            f"but {video.name} starts at frame {video.first_number}."
        )
    if isinstance(video.frames, dict) and list(results) == [number + 1 for number in video.frames]:
        raise InputError(f"The results in {result_directory} are numbered one ahead of the frames of {video.name}.")
    if missing := video.masks.keys() - results.keys():
        raise InputError(f"{result_directory} has no result for frame {format_frame_numbers(missing)} of {video.name}.")
    return results


def format_frame_numbers(numbers: Iterable[int]) -> str:
    """Format numbers as a short list of ranges.

    >>> format_frame_numbers([1, 2, 3, 7])
    '1-3, 7'
    """
    present = set(numbers)
    starts = sorted(number for number in present if number - 1 not in present)
    ends = sorted(number for number in present if number + 1 not in present)
    return _format_ranges(zip(starts, ends, strict=True))


def _format_ranges(ranges: Iterable[tuple[int, int]], max_count: int = 4) -> str:
    parts = [f"{start}-{end}" if start < end else f"{start}" for start, end in ranges if start <= end]
    return ", ".join(parts[:max_count]) + " and more" * (len(parts) > max_count)


def _walk_videos(directory: Path, depth: int) -> Iterator[LabelledVideo]:
    entries = _list_entries(directory)
    frames = entries.get("input") or next((path for path in entries.values() if path.stem.lower() == "input"), None)
    if "groundtruth" in entries:
        if frames is None:
            raise InputError(f"{directory} has masks, but no input directory or video named input.")
        yield _pair_frames_and_masks(directory, frames, entries["groundtruth"], entries)
    elif "input" in entries:
        raise InputError(f"{directory} has an input directory, but no groundtruth directory of masks.")
    elif depth:
        for child in filter(Path.is_dir, entries.values()):
            yield from _walk_videos(child, depth - 1)


def _pair_frames_and_masks(
    name_path: Path, source: Path, mask_directory: Path, siblings: dict[str, Path]
) -> LabelledVideo:
    name, masks = f"{name_path.parent.name}/{name_path.name}", _list_numbered_images(mask_directory)
    frames = _list_numbered_images(source) if source.is_dir() else source
    first_number = min(frames) if isinstance(frames, dict) else min(1, *masks)
    start, end = first_number, max(frames if isinstance(frames, dict) else masks)
    if temporal_roi := siblings.get("temporalroi.txt"):
        start, end = _read_temporal_roi(temporal_roi)
        masks = {number: mask for number, mask in masks.items() if start <= number <= end}
        if not masks:
            raise InputError(
                f"{mask_directory} has no mask in frames {start}-{end}, which {temporal_roi.name} says to score."
            )

    if isinstance(frames, dict) and (unpaired := masks.keys() - frames.keys()):
        raise InputError(
            f"{mask_directory} has masks numbered {format_frame_numbers(unpaired)}, "
            f"but {source} has frames {format_frame_numbers(frames)}."
        )
    info = siblings.get("seqinfo.ini")
    return LabelledVideo(
        name=name,
        frames=frames,
        first_number=first_number,
        masks=masks,
        expected_numbers=range(start, end + 1),
        roi_path=siblings.get("roi.bmp"),
        has_temporal_roi=bool(temporal_roi),
        fps=read_sequence_fps(info.parent) if info else None,
    )


def _read_temporal_roi(path: Path) -> tuple[int, int]:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    match = re.fullmatch(r"\s*(\d{1,18})[\s,;-]+(\d{1,18})\s*", text)
    if not match or int(match[1]) > int(match[2]):
        raise InputError(f"{path} must hold the first and the last scored frame, as in '470 1700', not {text[:40]!r}.")
    return int(match[1]), int(match[2])


def _list_numbered_images(directory: Path) -> dict[int, Path]:
    """Return the images in `directory`, keyed and sorted by the last number in their names."""
    images: dict[int, Path] = {}
    for name in _list_names(directory):
        stem, _, suffix = name.rpartition(".")
        if f".{suffix.lower()}" not in IMAGE_SUFFIXES or stem.lower() == "roi":
            continue
        match = _LAST_NUMBER.search(stem)
        if match is None:
            raise InputError(f"{directory / name} has no frame number in its name, so it cannot be paired.")
        if (number := int(match[1])) in images:
            raise InputError(f"{images[number]} and {name} both have the frame number {number}.")
        images[number] = directory / name
    if not images:
        raise InputError(f"There are no images in {directory}.")
    return dict(sorted(images.items()))


def _is_ground_truth_directory(directory: Path) -> bool:
    return directory.name.lower() == "groundtruth"


def _list_entries(directory: Path) -> dict[str, Path]:
    return {name.lower(): directory / name for name in _list_names(directory)}


def _list_names(directory: Path) -> list[str]:
    try:
        names = os.listdir(directory)  # noqa: PTH208  (a Path for each of a dataset's files costs more than listing them)
    except OSError as error:
        raise InputError(f"Cannot list {directory}: {error.strerror}.") from error
    return sorted(name for name in names if not name.startswith(".") and name != "__MACOSX")
