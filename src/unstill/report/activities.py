"""The activities page: each class's paths on the background image, and the unusual tracks."""

import numpy as np

from unstill.analytics.activities.learning import Activities
from unstill.core.atomic_files import PathLike
from unstill.core.timecode import format_time
from unstill.report.charts import format_svg_path, get_series_colour
from unstill.report.page import encode_image_uri, write_page

_PATHS_PER_CLASS, _MIN_LISTED_TRACKS, _MAX_LISTED_TRACKS = 60, 6, 48


def write_activities_page(
    path: PathLike,
    result: Activities,
    background: np.ndarray | None,
    pixel_aspect: float,
    name: str,
    warnings: list[str],
) -> None:
    """Draw a sample of each class, so that the page size does not grow with the track count."""
    display_scale = np.array([pixel_aspect, 1])
    if background is None:
        low, high = result.paths.min(axis=(0, 1)), result.paths.max(axis=(0, 1))
        size = np.maximum(high - low, max(0.4 * (high - low).max(), 1)) * 1.1
        corner = (low + high - size) / 2
    else:
        corner, size = np.zeros(2), background.shape[1::-1] * display_scale
    classes = []
    for activity in result.classes:
        members = np.flatnonzero((result.rows["class"] == activity.number) & ~result.rows["unusual"])
        sample = members[:: len(members) // _PATHS_PER_CLASS + 1]
        drawing = {
            "typical": format_svg_path(activity.path * display_scale),
            "paths": [format_svg_path(points * display_scale) for points in result.paths[sample]],
        }
        classes.append(activity._asdict() | drawing | {"colour": get_series_colour(activity.number - 1)})
    ranking = result.ranking
    ranking = ranking[~np.isin(result.rows["id"][ranking], [activity.typical_id for activity in result.classes])]
    top = ranking[: min(max(len(result.unusual), _MIN_LISTED_TRACKS), _MAX_LISTED_TRACKS)]
    listed = [
        row | {"path": format_svg_path(points * display_scale), "start": format_time(max(row["start"], 0))}
        for row, points in zip(result.to_records(result.rows[top]), result.paths[top], strict=True)
    ]
    write_page(
        path,
        "activities.html",
        name=name,
        warnings=warnings,
        scene=None if background is None else encode_image_uri(background, max_side=1280),
        view=[round(float(value), 1) for value in (*corner, *size)],
        count=len(result.rows),
        unusual_count=len(result.unusual),
        classes=classes,
        tree=result.tree,
        listed=listed,
    )
