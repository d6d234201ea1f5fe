"""A scene, whose frames and exact labels are a function of the frame index alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from unstill.synthetic.actors.compositor import Compositor, Drawable, ShadowModel
from unstill.synthetic.backgrounds.background import Background
from unstill.synthetic.drawing import effects_kernel
from unstill.synthetic.drawing.canvas import create_canvas
from unstill.synthetic.effects.camera import Camera
from unstill.synthetic.effects.sensor import Codec, Sensor


class Effect(Protocol):
    """Modifies a canvas without changing its labels."""

    def __call__(self, canvas: np.ndarray, time: int) -> None: ...


@dataclass(frozen=True)
class RenderedFrame:
    """One frame: `picture` is uint8 RGB, and `truth` is 0 for static, 50 for shadow and 255 for an actor."""

    picture: np.ndarray
    truth: np.ndarray
    _labels: np.ndarray

    @property
    def ids(self) -> np.ndarray:
        """The ID of the actor visible at each pixel, from 1; 0 where there is none."""
        return np.maximum(self._labels[: self.truth.shape[0], : self.truth.shape[1]], 0)


@dataclass
class Scene:
    """Frames 0 to `frames` - 1 of a background, actors and effects. Times and speeds are counted in frames.

    Each frame is drawn in the order of these fields.

    Parameters
    ----------
    background_effects : sequence of effects
        Drawn before the actors: wind, water, fountains.
    shadow_model : Sun
        How actors cast shadows and reflections.
    foreground_effects : sequence of effects
        Drawn over the actors: cloud shadows, lamps, rain.
    camera : Camera, optional
        Shake, pans and zooms. The background must then be larger than the frame.
    screen_effects : sequence of effects
        Drawn where the camera's motion does not reach, such as a clock.
    """

    width: int
    height: int
    frames: int
    background: Background
    background_effects: list[Effect] = field(default_factory=list)
    shadow_model: ShadowModel = field(default_factory=ShadowModel)
    actors: Sequence[Drawable] = ()
    foreground_effects: list[Effect] = field(default_factory=list)
    camera: Camera | None = None
    sensor: Sensor | None = None
    screen_effects: list[Effect] = field(default_factory=list)
    codec: Codec | None = None

    def __post_init__(self) -> None:
        self._keyframes: dict[bool, tuple[int, np.ndarray]] = {}

    def __len__(self) -> int:
        return self.frames

    def __iter__(self) -> Iterator[RenderedFrame]:
        return map(self.render, range(self.frames))

    def render(self, time: int, *, empty: bool = False) -> RenderedFrame:
        """One frame; if `empty`, the same instant with the same noise, but without actors and their shadows."""
        if not 0 <= time < self.frames:
            raise IndexError(f"The scene has frames 0 to {self.frames - 1}, not {time}.")
        canvas, labels = self._render_uncompressed(time, empty)
        if self.codec:
            key = self.codec.get_keyframe_index(time)
            self.codec.compress_frame(canvas, None if key == time else self._get_keyframe(key, empty, self.codec))
        image, truth = np.empty((self.height, self.width, 3), np.uint8), np.empty((self.height, self.width), np.uint8)
        effects_kernel.export_canvas(canvas, labels, image, truth)
        return RenderedFrame(image, truth, labels)

    def bake_actors(self, actors: Sequence[Drawable], time: int) -> None:
        """Draw `actors`, as posed at `time`, into the background, so that they are not labelled as foreground."""
        packed = self.background.packed
        canvas = create_canvas(*packed.shape)
        effects_kernel.unpack_canvas(packed, canvas)
        self._draw_actors(actors, time, canvas, np.zeros_like(packed))
        effects_kernel.pack_canvas(canvas, packed)

    def _draw_actors(self, actors: Sequence[Drawable], time: int, canvas: np.ndarray, labels: np.ndarray) -> None:
        if present := [(actor_id, actor) for actor_id, actor in enumerate(actors, 1) if time in actor.times]:
            Compositor(canvas, labels, self.background.depth_rows, self.shadow_model).draw_actors(present, time)

    def _get_keyframe(self, time: int, empty: bool, codec: Codec) -> np.ndarray:
        cached = self._keyframes.get(empty)
        if cached is None or cached[0] != time:
            cached = time, self._render_uncompressed(time, empty)[0]
            codec.compress_frame(cached[1], None)
            self._keyframes[empty] = cached
        return cached[1]

    def _render_uncompressed(self, time: int, empty: bool) -> tuple[np.ndarray, np.ndarray]:
        packed = self.background.get_packed_image(time)
        canvas, labels = create_canvas(*packed.shape), np.zeros(packed.shape, np.int32)
        effects_kernel.unpack_canvas(packed, canvas)
        for effect in self.background_effects:
            effect(canvas, time)
        self._draw_actors(() if empty else self.actors, time, canvas, labels)
        for effect in self.foreground_effects:
            effect(canvas, time)
        if self.camera:
            canvas, labels = self.camera.render_view(canvas, labels, time)
        if self.sensor:
            self.sensor(canvas, time)
        for effect in self.screen_effects:
            effect(canvas, time)
        return canvas, labels
