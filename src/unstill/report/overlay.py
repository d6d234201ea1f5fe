"""Boxes, trajectories, zones and running counts, drawn on a video's frames."""

import bisect
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from unstill.analytics.lines import Crossing, Line
from unstill.report.charts import get_series_colour
from unstill.tracking.dtypes import VISIBLE
from unstill.tracking.tracks import Tracks
from unstill.tracking.zones import ZoneMap
from unstill.video.frame import Frame

_TRAJECTORY_SECONDS = 3.0
_LINE_COLOUR = "#ffd21f"


class Overlay:
    """Draws on frames in any order. A box is thin while its object is occluded or merged with others."""

    def __init__(
        self, tracks: Tracks, zones: ZoneMap, lines: list[Line], crossings: list[Crossing], labels: Mapping[int, str]
    ) -> None:
        self._rows, self._frames = tracks.rows, tracks.rows["frame"].copy()
        self._trajectories = {
            int(track.ids[0]): (track.rows["time"].copy(), track.centres) for track in tracks.by_track()
        }
        size, self._track_labels = (zones.width, zones.height), labels
        self._size, self._line_width = size, max(round(max(size) / 500), 2)
        self._font = ImageFont.load_default(6 * self._line_width)
        self._lines = lines
        self._labels: dict[tuple[str, str], Image.Image] = {}
        self._crossing_times: dict[tuple[str, str], list[float]] = {
            (line.name, direction): [] for line in lines for direction in line.directions
        }
        for crossing in crossings:
            self._crossing_times[crossing.line, crossing.direction].append(crossing.time)
        self._outlines = [find_outline(mask, self._line_width) for mask in zones.masks]
        self._zone_names = zones.names

    def draw_frame(self, frame: Frame) -> np.ndarray:
        pixels = frame.rgb.copy() if self._outlines else frame.rgb
        for outline in self._outlines:
            pixels[outline] = 255
        image = Image.fromarray(pixels)
        draw = ImageDraw.Draw(image)
        for name, (rows, columns) in zip(self._zone_names, self._outlines, strict=True):
            self._draw_label(image, name, "#ffffff", columns[0], rows[0])
        for line in self._lines:
            draw.line((line.start, line.end), _LINE_COLOUR, self._line_width)
            counts = (
                f"{bisect.bisect(self._crossing_times[line.name, direction], frame.time)} {direction}"
                for direction in line.directions
            )
            self._draw_label(image, f"{line.name}: {', '.join(counts)}", _LINE_COLOUR, *line.start)
        for row in self._rows[slice(*self._frames.searchsorted((frame.index, frame.index + 1)))].view(np.recarray):
            colour, (times, centres) = get_series_colour(row.id - 1), self._trajectories[row.id]
            trajectory = centres[slice(*times.searchsorted((row.time - _TRAJECTORY_SECONDS, row.time), "right"))]
            draw.line(trajectory.ravel().tolist(), colour, self._line_width)
            line_width = self._line_width if row.state == VISIBLE else self._line_width // 2
            draw.rectangle(
                (
                    row.x - line_width,
                    row.y - line_width,
                    row.x + row.width + line_width,
                    row.y + row.height + line_width,
                ),
                None,
                colour,
                line_width,
            )
            self._draw_label(
                image,
                f"{row.id} {self._track_labels.get(row.id, '')}".strip(),
                colour,
                row.x - line_width,
                row.y - line_width,
            )
        return np.asarray(image)

    def _draw_label(self, image: Image.Image, text: str, colour: str, left: float, bottom: float) -> None:
        """Paste a label. Text rendering is slow, so rendered labels are cached."""
        if (label := self._labels.get((text, colour))) is None:
            if len(self._labels) > 4000:
                self._labels.clear()
            width = int(self._font.getlength(text.replace("\n", " "))) + 2 * self._line_width
            label = self._labels[text, colour] = Image.new("RGB", (width, 8 * self._line_width), colour)
            text_colour = "black" if colour.startswith("#ff") else "white"
            ImageDraw.Draw(label).text((self._line_width, 0), text.replace("\n", " "), text_colour, self._font)
        position = min(left, self._size[0] - label.width), bottom - label.height
        image.paste(label, (max(round(position[0]), 0), max(round(position[1]), 0)))


def find_outline(mask: np.ndarray, line_width: int) -> tuple[np.ndarray, ...]:
    """Return the rows and the columns of the pixels on the boundary of `mask`."""
    radius = max(line_width // 2, 1)
    padded, near, far = np.pad(mask, radius), slice(None, -2 * radius), slice(2 * radius, None)
    return np.nonzero(mask & ~(padded[near, near] & padded[near, far] & padded[far, near] & padded[far, far]))
