"""The user's own images and videos, as backgrounds and as actors."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from PIL import Image, ImageOps

from unstill.core.atomic_files import PathLike
from unstill.core.errors import InputError, UsageError
from unstill.synthetic.actors.compositor import OPAQUE, ShadowModel
from unstill.synthetic.backgrounds.background import Background, Route
from unstill.synthetic.drawing.canvas import blur_plane, compute_canvas_shape
from unstill.synthetic.drawing.paint_kernel import Box
from unstill.synthetic.drawing.projection import PinholeCamera
from unstill.video.frame import Frame
from unstill.video.reader import Video
from unstill.video.sources import resolve_source

_MIN_GREEN_FRACTION = 0.1
"""The fraction of some frame that must be green screen."""


class FrameSequence:
    """Random access to the frames of an image or video. Only one is cached, so a lower index reopens the source."""

    def __init__(self, source: PathLike) -> None:
        if (resolved := resolve_source(source)).is_live:
            raise UsageError(f"{resolved.name} can be read only once. Save it as a file first.")
        self.video, self._index = Video(resolved), -1
        self._frames: Iterator[Frame] = iter(self.video)
        self.is_still = self.count_frames(2) == 1

    def count_frames(self, limit: int) -> int:
        """Return the frame count, at most `limit`. Raise `InputError` if any of those frames is damaged."""
        for frame in itertools.islice(self._frames, max(limit - 1 - self._index, 0)):
            self._frame, self._index = frame, self._index + 1
        if self.video.problems or self._index < 0:
            raise InputError(f"{self.video.name} is damaged. {' '.join(self.video.problems)}".strip())
        return min(self._index + 1, limit)

    def __getitem__(self, index: int) -> Image.Image:
        if index < self._index:
            self.video.close()
            self._frames, self._index = iter(self.video), -1
        if self.count_frames(index + 1) <= index:
            raise InputError(f"{self.video.name} ends before frame {index + 1}.")
        return Image.fromarray(self._frame.rgb)


def _pad_to_canvas(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    rows, columns = compute_canvas_shape(width, height)
    return np.pad(image, ((0, rows - height), (0, columns - width), (0, 0)), mode="edge")


def _fit_and_pack(image: Image.Image, view: PinholeCamera) -> np.ndarray:
    fitted = ImageOps.fit(image, (view.columns, view.rows)).convert("RGBX")
    return _pad_to_canvas(np.asarray(fitted)).view("<i4")[..., 0] & 0xFFFFFF


@dataclass
class _VideoBackground(Background):
    sequence: FrameSequence = field(kw_only=True)
    is_still = False

    def get_packed_image(self, time: int) -> np.ndarray:
        return _fit_and_pack(self.sequence[time], self.view)


def create_user_background(sequence: FrameSequence, width: int, height: int) -> Background:
    """Crop an image or video to fill (`width`, `height`). Its lower half is treated as ground.

    In a still picture, green pixels are treated as foliage.
    """
    view = PinholeCamera(width, height, centre=width / 2, horizon=0.2 * height, focal=1.5 * width, height=4)
    packed = _fit_and_pack(sequence[0], view)
    zeros = np.zeros(packed.shape, np.float32)
    near, far = (view.unproject_pixel(width / 2, fraction * height) for fraction in (0.92, 0.75))
    routes = [Route("foot", *near, 0), Route("foot", *far, np.pi)]
    if not sequence.is_still:
        return _VideoBackground(view, packed, zeros, zeros, zeros, routes, sequence=sequence)
    green = (packed >> 8 & 255) > np.maximum(packed & 255, packed >> 16) + 4
    return Background(view, packed, blur_plane(green, width / 100), zeros, zeros, routes)


def key_green_screen(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the despilled colours of a green-screen image, and its opacity from 0 to 1."""
    colours = image.astype(np.float32)
    limit = np.maximum(colours[..., 0], colours[..., 2])
    opacity = 1 - np.clip((colours[..., 1] - limit - 20) / 40, 0, 1)
    colours[..., 1] = np.minimum(colours[..., 1], limit)
    return colours, opacity


def check_green_screen(sequence: FrameSequence, frames: int) -> None:
    if sequence.is_still:
        raise InputError(f"{sequence.video.name} is one image. An actor must be a clip.")
    if all(
        (key_green_screen(np.asarray(sequence[n]))[1] < 0.5).mean() < _MIN_GREEN_FRACTION
        for n in (0, frames // 2, frames - 1)
    ):
        raise InputError(f"{sequence.video.name} shows no green screen, so its actor cannot be cut out.")


class KeyedClip:
    """An actor filmed on a green screen. The clip is fitted into the view, and stands on its lower edge."""

    blend = OPAQUE

    def __init__(self, sequence: FrameSequence, view: PinholeCamera, frames: int) -> None:
        self._sequence, self._camera, self.times = sequence, view, range(frames)
        self._time = -1

    def _get_keyed_frame(self, time: int) -> tuple[np.ndarray, np.ndarray]:
        if time != self._time:
            size = self._camera.columns, self._camera.rows
            fitted = ImageOps.pad(self._sequence[time], size, color=(0, 255, 0), centering=(0.5, 1))
            self._time, self._keyed_frame = time, key_green_screen(_pad_to_canvas(np.asarray(fitted)))
        return self._keyed_frame

    def get_base_row(self, time: int) -> float:
        return np.inf

    def draw(self, layer: np.ndarray, time: int) -> Box:
        colours, layer[3] = self._get_keyed_frame(time)
        layer[:3] = colours.transpose(2, 0, 1)
        return 0, 0, layer.shape[2], layer.shape[1]

    def _draw_flattened(self, layer: np.ndarray, time: int, shear: float, squash: float, planes: slice) -> Box:
        """Draw the clip flattened about its lowest opaque row."""
        box = self.draw(layer, time)
        base_row = int(np.flatnonzero((layer[3] > 0.5).any(axis=1)).max(initial=0))
        inverse = 1, shear / squash, -shear * base_row / squash, 0, 1 / squash, base_row - base_row / squash
        for plane in layer[planes]:
            image = Image.fromarray(plane)
            plane[:] = image.transform(image.size, Image.Transform.AFFINE, inverse, Image.Resampling.BILINEAR)
        return box

    def draw_shadow(self, layer: np.ndarray, time: int, shadow_model: ShadowModel) -> Box:
        existing_shadows = layer[3].copy()
        box = self._draw_flattened(layer, time, shadow_model.lateral_m, 0.35, slice(3, 4))
        layer[3] = np.maximum(
            existing_shadows, blur_plane(layer[3], 0.5 + 0.1 * shadow_model.softness * self._camera.rows)
        )
        return box

    def draw_reflection(self, layer: np.ndarray, time: int) -> Box:
        return self._draw_flattened(layer, time, 0, -1, slice(4))

    def draw_lights(self, canvas: np.ndarray, time: int) -> None:
        """A keyed clip emits no light."""
