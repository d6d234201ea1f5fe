"""Images of all paths and of the occupancy heat map, drawn on the background."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from unstill.analytics.lines import Line
from unstill.analytics.measurements import Measurements
from unstill.analytics.trajectories import Trajectories
from unstill.core.output_signatures import MEDIA_SIGNATURE
from unstill.report.charts import get_series_colour
from unstill.tracking.zones import ZoneMap

_MAX_LABELLED_TRACKS, _MAX_PATHS, _MAX_POINTS = 60, 2000, 60_000
_HEATMAP_SIGMA = 1.2  # in grid cells
_LABEL_STYLE: dict[str, Any] = {"fontsize": 8, "parse_math": False, "annotation_clip": False, "in_layout": False}


class Scene(NamedTuple):
    """What is drawn under the measurements. `pixel_aspect` is the displayed width of a pixel over its height."""

    background: np.ndarray
    pixel_aspect: float
    zones: ZoneMap
    lines: list[Line]


def sample_paths(trajectories: Trajectories) -> dict[int, np.ndarray]:
    """Return box centres by track id, subsampled to at most `_MAX_PATHS` tracks and about `_MAX_POINTS` points."""
    indices = np.sort(np.random.default_rng(0).permutation(len(trajectories.ids))[:_MAX_PATHS])
    row_step = np.diff(trajectories.bounds)[indices].sum() // _MAX_POINTS + 1
    columns = trajectories.ids[indices], trajectories.bounds[indices], trajectories.bounds[indices + 1]
    return {
        int(id): trajectories.centres[np.append(np.arange(start, stop - 1, row_step), stop - 1)]
        for id, start, stop in zip(*columns, strict=True)
    }


def colourise_occupancy(occupancy: np.ndarray) -> tuple[np.ndarray, ScalarMappable]:
    """Return the smoothed grid as uint8 RGBA, and its colour scale. A square-root scale keeps brief stays visible."""
    seconds = gaussian_filter(occupancy, _HEATMAP_SIGMA)
    scale = ScalarMappable(PowerNorm(0.5, 0, float(seconds.max()) or 1), colormaps["inferno"])
    rgba = scale.to_rgba(seconds, bytes=True)
    rgba[..., 3] = np.clip(np.asarray(scale.norm(seconds)) * 2500, 0, 230)
    return rgba, scale


def plot_paths(path: Path, result: Measurements, scene: Scene) -> None:
    """Draw each path from a dot to its id. The suffix of `path` gives the format."""
    axes, paths, count = (
        _create_scene_axes(scene),
        sample_paths(result.trajectories),
        len(result.summaries),
    )
    colours, is_labelled = [get_series_colour(id - 1) for id in paths], count <= _MAX_LABELLED_TRACKS
    is_sparse = is_labelled and max(map(len, paths.values()), default=0) < 2000
    style: dict[str, Any] = {"linewidths": 1.8} if is_sparse else {"linewidths": 0.8, "alpha": 0.7}
    axes.add_collection(LineCollection(list(paths.values()), colors=colours, zorder=1, **style))
    for (id, points), colour in zip(paths.items() if is_labelled else [], colours, strict=False):
        axes.plot(*points[0], "o", color=colour, markersize=5)
        box = {"boxstyle": "round,pad=0.2", "color": colour}
        axes.annotate(str(id), points[-1], color="white", ha="center", va="center", bbox=box, **_LABEL_STYLE)
    axes.set_title(f"{count:,} track{'s' * (count != 1)}" + f", {len(paths):,} drawn" * (len(paths) < count))
    _save_figure(axes, path)


def plot_heatmap(path: Path, result: Measurements, scene: Scene) -> None:
    axes, (rgba, scale) = _create_scene_axes(scene), colourise_occupancy(result.occupancy)
    zones = scene.zones
    axes.imshow(rgba, extent=(0, zones.width, zones.height, 0), aspect=axes.get_aspect(), interpolation="bilinear")
    label = f"Seconds per cell of {zones.width / rgba.shape[1]:.3g} px"
    axes.figure.colorbar(scale, cax=axes.inset_axes((1.02, 0, 0.025, 1)), label=label)
    axes.set_title("Occupancy")
    _save_figure(axes, path)


def _create_scene_axes(scene: Scene) -> Axes:
    """Return axes in source pixels, with the dimmed background, the zones and the lines."""
    background, pixel_aspect, zones, lines = scene
    width, height = zones.width, zones.height
    inches = np.array([width * pixel_aspect, height]) * 11 / max(width * pixel_aspect, height)
    figure = Figure(figsize=(inches[0] + 0.7, inches[1] + 0.8), layout="compressed")
    axes = figure.add_subplot()
    axes.imshow(background // 2 + 20, extent=(0, width, height, 0), aspect=1 / pixel_aspect)
    style = {"textcoords": "offset points", "va": "top", **_LABEL_STYLE}
    for name, mask in zip(zones.names, zones.masks, strict=True):
        axes.contour(np.arange(-1, width + 1), np.arange(-1, height + 1), np.pad(mask, 1), [0.5], colors="white")
        top, left = divmod(int(mask.argmax()), width)
        axes.annotate(name, (left, top), (4, -4), color="white", **style)
    for line in lines:
        axes.plot(*zip(line.start, line.end, strict=True), "--", color="gold")
        axes.annotate(line.name, line.start, (4, -4), color="gold", **style)
    axes.set(xlim=(0, width), ylim=(height, 0))
    return axes


def _save_figure(axes: Axes, path: Path) -> None:
    is_jpeg = path.suffix.lower() in (".jpg", ".jpeg")
    signature: dict[str, Any] = (
        {"pil_kwargs": {"comment": MEDIA_SIGNATURE}} if is_jpeg else {"metadata": {"Creator": MEDIA_SIGNATURE}}
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        axes.figure.savefig(path, dpi=120, **signature)  # type: ignore[union-attr]
