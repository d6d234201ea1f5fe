"""Parallel decoding of a labelled video into batches of frames with their ground truth."""

from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from unstill.core.errors import InputError
from unstill.evaluation.masks.datasets import LabelledVideo, format_frame_numbers
from unstill.evaluation.masks.mask_images import check_size, read_truth_mask
from unstill.evaluation.masks.metrics import TruthMask
from unstill.kernels.threads import get_threads
from unstill.models.base import Model
from unstill.video.demuxer import DEFAULT_FPS
from unstill.video.frame import Frame, PlanarFrame
from unstill.video.images import read_image
from unstill.video.reader import Video
from unstill.video.sources import Source

_MAX_BATCH_PIXELS, _MAX_BATCH_FRAMES = 16_000_000, 32
_TIMED_BATCH_INTERVAL = 12

FrameData = np.ndarray | Frame
_PendingFrame = tuple[int, float, Path | FrameData]


@dataclass(frozen=True, slots=True)
class LabelledFrame:
    """A frame, as an RGB array or a `Frame`, and its ground truth if it is scored."""

    number: int
    time: float
    image: FrameData
    truth: TruthMask | None

    @property
    def shape(self) -> tuple[int, ...]:
        return _get_shape(self.image)

    @property
    def rgb(self) -> np.ndarray:
        """As uint8 (H, W, 3)."""
        if isinstance(self.image, Frame):
            return self.image.rgb
        return self.image if self.image.dtype == np.uint8 else (self.image >> 8).astype(np.uint8)

    def convert_for_model(self, model: Model) -> FrameData:
        """Convert the image to the model's input format, so that the conversion is not timed."""
        image = self.image
        if isinstance(image, Frame):
            if model.reads_planes and model.value_range is None:
                return PlanarFrame(image.index, image.time, image.yuv)
            image = image.rgb if image.full_depth is None else image.full_depth
        return image[..., ::-1].copy() if model.channels == "bgr" else image


def read_batches(video: LabelledVideo) -> Generator[tuple[list[LabelledFrame], bool]]:
    """Yield (frames, is_timed) up to the last scored frame.

    The next batch is decoded concurrently, except when `is_timed` is true: then no decoding competes with the caller.
    """
    with closing(_list_pending_frames(video)) as source, ThreadPoolExecutor(get_threads(), "unstill-reader") as pool:
        number, time, first_source = next(source)
        image = _load_image(first_source)
        shape = _get_shape(image)
        roi = video.read_roi(shape)
        batch_size = max(2, min(_MAX_BATCH_FRAMES, _MAX_BATCH_PIXELS // (shape[0] * shape[1])))
        pending = chain([(number, time, image)], source)

        def load_chunk(chunk: list[_PendingFrame]) -> list[LabelledFrame]:
            return [_load_frame(*frame, video.masks.get(frame[0]), shape, roi) for frame in chunk]

        def submit_batch() -> list[Future[list[LabelledFrame]]]:
            batch = list(islice(pending, batch_size))
            chunk_size = max(1, batch_size // (2 * get_threads()))
            return [
                pool.submit(load_chunk, batch[start : start + chunk_size]) for start in range(0, len(batch), chunk_size)
            ]

        next_futures, batch_index = submit_batch(), 0
        while next_futures:
            futures, next_futures = next_futures, submit_batch()
            if is_timed := batch_index % _TIMED_BATCH_INTERVAL == 0:
                wait(next_futures)
            yield [frame for chunk in futures for frame in chunk.result()], is_timed
            batch_index += 1


def open_video(video: LabelledVideo) -> Video:
    """Open the frames in the video's time range as `segment` would, for background estimation."""
    if isinstance(video.frames, Path):
        return Video(video.frames, start=video.time_range.start, end=video.time_range.end, fps=video.fps)
    indices = video.time_range.get_frame_indices(video.fps or DEFAULT_FPS)
    paths = tuple(path for number, path in video.frames.items() if number - video.first_number in indices)
    return Video(Source("images", video.name, paths), fps=video.fps)


def _list_pending_frames(video: LabelledVideo) -> Generator[_PendingFrame]:
    if isinstance(video.frames, Path):
        yield from _read_video_frames(video, video.frames)
        return
    for number, path in video.frames.items():
        if video.first_read_number <= number <= video.last_scored_number:
            yield number, (number - video.first_number) / (video.fps or DEFAULT_FPS), path


def _read_video_frames(video: LabelledVideo, path: Path) -> Iterator[_PendingFrame]:
    number = video.first_number - 1
    with Video(path, fps=video.fps) as reader:
        frames = iter(reader)
        for number, frame in zip(range(video.first_number, video.last_scored_number + 1), frames, strict=False):
            if (
                number >= video.first_read_number
            ):  # counted from the first, since after a seek the count may be an estimate
                yield number, frame.time, frame
        if (
            not video.has_temporal_roi
            and (next_frame := next(frames, None))
            and next_frame.time < video.time_range.stop
        ):
            video.notes.append(
                f"{video.name}: the frames after {video.last_scored_number} have no mask, and are not scored."
            )
    if reader.status != "ok":
        problems = " ".join(reader.problems)
        raise InputError(f"{path} is damaged, so its frames cannot be paired with masks by number. {problems}")
    if number < video.last_scored_number:
        unpaired = format_frame_numbers(mask_number for mask_number in video.masks if mask_number > number)
        raise InputError(f"There are masks numbered {unpaired}, but {path} has frames {video.first_number}-{number}.")


def _load_frame(
    number: int,
    time: float,
    source: Path | FrameData,
    mask: Path | None,
    shape: tuple[int, ...],
    roi: np.ndarray | None,
) -> LabelledFrame:
    image = _load_image(source)
    if isinstance(source, Path):
        check_size(_get_shape(image), shape, f"The frame {source}")
    if mask is None:
        return LabelledFrame(number, time, image, None)
    truth = read_truth_mask(mask, roi)
    check_size(truth.shape, shape, f"The mask {mask}")
    return LabelledFrame(number, time, image, truth)


def _load_image(source: Path | FrameData) -> FrameData:
    return read_image(source) if isinstance(source, Path) else source


def _get_shape(image: FrameData) -> tuple[int, ...]:
    return (image.height, image.width) if isinstance(image, Frame) else image.shape[:2]
