"""The images of a scan: scenes, thumbnails, heat maps, and boxes drawn on frames."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

type Boxes = Sequence[Sequence[float]]

_SCENE_MAX_SIDE, _THUMBNAIL_MAX_SIDE, _CROP_SIDE = 1280, 480, 256
_CROP_CONTEXT, _MIN_CROP_SOURCE_SIDE = 1.3, 48
_BOX_COLOUR = 255, 196, 0
_HEATMAP_COLOURS = np.array(
    [(40, 80, 255, 0), (90, 60, 240, 130), (240, 50, 110, 180), (255, 150, 20, 205), (255, 245, 120, 225)]
)


def render_scene(rgb: np.ndarray, pixel_aspect: float = 1.0) -> bytes:
    """Return a JPEG of the frame, with square pixels."""
    return _encode_image(_resize_for_display(rgb, rgb.shape[1::-1], pixel_aspect, _SCENE_MAX_SIDE), "jpeg")


def render_thumbnail(
    rgb: np.ndarray,
    box: Sequence[float],
    frame_size: Sequence[int] | None = None,
    pixel_aspect: float = 1.0,
    max_side: int = _THUMBNAIL_MAX_SIDE,
) -> bytes:
    """Return a small JPEG with square pixels. `box` refers to a frame of `frame_size`, by default that of `rgb`."""
    frame_size = frame_size or rgb.shape[1::-1]
    image = _resize_for_display(rgb, frame_size, pixel_aspect, max_side)
    _draw_outlines(image, [box], frame_size)
    return _encode_image(image, "jpeg")


def render_crop(rgb: np.ndarray, box: Sequence[float], frame_size: Sequence[int], pixel_aspect: float = 1.0) -> bytes:
    """Return a JPEG of the square around `box`, which refers to a frame of `frame_size`."""
    display_scale = np.array([pixel_aspect, 1.0])
    origin, size = np.reshape(box, (2, 2)) * display_scale
    display_size = frame_size * display_scale
    crop_size = np.minimum(max(_CROP_CONTEXT * size.max(), _MIN_CROP_SOURCE_SIDE), display_size)
    start = np.clip(origin + (size - crop_size) / 2, 0, display_size - crop_size)
    corners = np.clip([start, start + crop_size] / display_size, 0, 1) * rgb.shape[1::-1]
    width, height = np.ceil(crop_size * _CROP_SIDE / crop_size.max()).astype(int).tolist()
    return _encode_image(Image.fromarray(rgb).resize((width, height), box=tuple(corners.ravel())), "jpeg")


def render_heatmap(heatmap: np.ndarray) -> bytes:
    """Return a small PNG to stretch over the scene. The square root keeps rare paths visible beside a busy one."""
    values, stops = np.sqrt(heatmap / heatmap.max()), np.linspace(0, 1, len(_HEATMAP_COLOURS))
    channels = [np.interp(values, stops, channel) for channel in _HEATMAP_COLOURS.T]
    return _encode_image(Image.fromarray(np.stack(channels, axis=-1).astype(np.uint8)), "png")


def draw_boxes(rgb: np.ndarray, boxes: Boxes, frame_size: Sequence[int] | None = None) -> np.ndarray:
    """Return `rgb` with the outlines of `boxes`, which refer to a frame of `frame_size`."""
    if not boxes:
        return rgb
    _draw_outlines(image := Image.fromarray(rgb), boxes, frame_size or rgb.shape[1::-1])
    return np.asarray(image)


def _draw_outlines(image: Image.Image, boxes: Boxes, frame_size: Sequence[int]) -> None:
    """The outline lies outside each box, so that it hides nothing of a small object."""
    line_width, scale = max(round(max(image.size) / 480), 2), np.tile(np.divide(image.size, frame_size), 2)
    for x, y, width, height in np.multiply(boxes, scale).tolist():
        margin = 2 * line_width
        corners = x - margin, y - margin, x + width + margin, y + height + margin
        ImageDraw.Draw(image).rectangle(corners, outline=_BOX_COLOUR, width=line_width)


def _resize_for_display(rgb: np.ndarray, frame_size: Sequence[int], pixel_aspect: float, max_side: int) -> Image.Image:
    width, height = frame_size[0] * pixel_aspect, frame_size[1]
    scale = min(max_side / max(width, height), 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    return Image.fromarray(rgb).resize(size, Image.Resampling.BILINEAR, reducing_gap=1.0)


def _encode_image(image: Image.Image, image_format: str) -> bytes:
    image.save(buffer := io.BytesIO(), image_format, quality=82)
    return buffer.getvalue()
