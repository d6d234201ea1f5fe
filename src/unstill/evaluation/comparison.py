"""Comparing models on an unlabelled video, with their masks side by side."""

import copy
import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from unstill.core.atomic_files import PathLike
from unstill.core.errors import InputError
from unstill.evaluation.masks.providers import estimate_frames_per_second
from unstill.masks.values import FOREGROUND
from unstill.models.base import Model
from unstill.pipeline.frame_loop import FrameLoop, Progress
from unstill.pipeline.seeding import seed_from_video
from unstill.report.tables import escape_control_characters
from unstill.video.reader import Video
from unstill.video.writer import open_writer

_MAX_CANVAS_SIZE, _MIN_TILE_SIDE, _GAP = (1920, 1080), 320, 2
_FOREGROUND_COLOUR = (255, 210, 31)
_MAX_TIMED_FRAMES = 1000


class ModelStatistics(NamedTuple):
    model: str
    foreground_percent: float
    frames_per_second: float | None
    memory_bytes: int


@dataclass(frozen=True)
class Comparison:
    """Each model's mean foreground area and cost on a video without labels. `problems` lists any damage to it."""

    models: list[ModelStatistics]
    problems: list[str]
    notes: list[str]

    def to_table(self) -> tuple[list[dict[str, Any]], list[str]]:
        """Return the rows and the column names."""
        return [statistics._asdict() for statistics in self.models], list(ModelStatistics._fields)


def compare_models(
    video: Video,
    templates: Mapping[str, Model],
    output: PathLike | None,
    *,
    look_ahead: bool,
    overwrite: bool,
    progress: Progress | None,
) -> Comparison:
    """Run a copy of each model at full resolution, and write the input and their masks as one tiled video."""
    models = {name: copy.deepcopy(template) for name, template in templates.items()}
    durations: dict[str, list[float]] = {name: [] for name in models}
    foreground_counts, frame_count = dict.fromkeys(models, 0), 0
    mosaic = _Mosaic(["input", *models], video.width * float(video.pixel_aspect), video.height)
    with open_writer(output, fps=video.fps, overwrite=overwrite) if output else nullcontext() as writer:
        for model in models.values() if look_ahead else ():
            seed_from_video(model, video)
        with FrameLoop(video, progress=progress) as loop:
            for frame in loop:
                rgb, foregrounds, frame_count = frame.rgb, [], frame_count + 1  # converted first, so it is not timed
                for name, model in models.items():
                    start_time = perf_counter()
                    mask = model.apply(frame)
                    if frame_count <= _MAX_TIMED_FRAMES:
                        durations[name].append(perf_counter() - start_time)
                    foregrounds.append(mask == FOREGROUND)
                    foreground_counts[name] += int(np.count_nonzero(foregrounds[-1]))
                if writer:
                    writer.write(mosaic.render_frame(rgb, foregrounds), frame.time, frame.index)
        if not frame_count:
            raise InputError(f"There are no frames of {video.name} from {video.start:g} s on.")
    percent_per_pixel = 100 / (frame_count * video.width * video.height)
    statistics = [
        ModelStatistics(
            name,
            foreground_counts[name] * percent_per_pixel,
            estimate_frames_per_second(durations[name]),
            model.state_bytes,
        )
        for name, model in models.items()
    ]
    return Comparison(statistics, video.problems, [f"{video.name} has no labels, so the models were not scored."])


class _Mosaic:
    """A grid of titled tiles, with the number of columns that gives the largest tiles."""

    def __init__(self, titles: list[str], width: float, height: float) -> None:
        def compute_scale(columns: int) -> float:
            rows = math.ceil(len(titles) / columns)
            return min(_MAX_CANVAS_SIZE[0] / (columns * width), _MAX_CANVAS_SIZE[1] / (rows * height))

        columns = max(range(1, len(titles) + 1), key=compute_scale)
        scale = min(compute_scale(columns), max(1, _MIN_TILE_SIDE / max(width, height)))
        cell_width, cell_height = (
            max(2 * int(side * scale / 2), 2 * _GAP) for side in (width, height)
        )  # even, for 4:2:0
        self._tile_size = cell_width - _GAP, cell_height - _GAP
        self._canvas_size = cell_width * columns, cell_height * math.ceil(len(titles) / columns)
        self._origins = [(index % columns * cell_width, index // columns * cell_height) for index in range(len(titles))]
        self._titles = [self._render_title(escape_control_characters(title)) for title in titles]

    def render_frame(self, rgb: np.ndarray, foregrounds: list[np.ndarray]) -> np.ndarray:
        source = Image.fromarray(rgb).resize(self._tile_size, Image.Resampling.BOX)
        canvas, dimmed = Image.new("RGB", self._canvas_size), Image.fromarray(np.asarray(source) // 2)
        canvas.paste(source, self._origins[0])
        for origin, foreground in zip(self._origins[1:], foregrounds, strict=True):
            opacity = Image.fromarray(foreground * np.uint8(215)).resize(self._tile_size, Image.Resampling.BOX)
            canvas.paste(dimmed, origin)
            canvas.paste(_FOREGROUND_COLOUR, origin, opacity)
        for origin, title in zip(self._origins, self._titles, strict=True):
            canvas.paste(title, origin)
        return np.asarray(canvas)

    def _render_title(self, text: str) -> Image.Image:
        size = max(max(self._tile_size) // 26, 12)
        font = ImageFont.load_default(size)
        image = Image.new("RGB", (min(int(font.getlength(text)) + size, self._tile_size[0]), size * 3 // 2))
        ImageDraw.Draw(image).text((size // 2, size // 8), text, "white", font)
        return image
