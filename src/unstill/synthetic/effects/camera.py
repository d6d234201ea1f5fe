"""A camera that shakes, pans and zooms."""

import numpy as np
from numpy.random import Generator

from unstill.synthetic.drawing import effects_kernel
from unstill.synthetic.drawing.canvas import GUARD, compute_canvas_shape, create_canvas
from unstill.synthetic.random_utils import generate_smooth_noise, generate_step_signal


class Camera:
    """Where a frame of `width` by `height` lies on a larger background, at each time.

    Parameters
    ----------
    shake : float
        The deviation of the shake, in pixels. It comes with a slight rotation.
    period : float
        The correlation length of the shake, in frames.
    is_intermittent : bool
        Whether the shake comes and goes.
    pan : float
        How far the camera may turn, in pixels.
    zoom : float
        The ratio of its closest view to its widest.
    move, rest : float
        Frames that a pan or a zoom takes, and the mean interval between two.
    exposure : float
        The fraction of a frame's motion that blurs it.
    """

    def __init__(
        self,
        rng: Generator,
        width: int,
        height: int,
        frames: int,
        *,
        shake: float = 0,
        period: float = 2,
        is_intermittent: bool = False,
        pan: float = 0,
        zoom: float = 1,
        move: float = 40,
        rest: float = 80,
        exposure: float = 0.3,
    ) -> None:
        self._shape = compute_canvas_shape(width, height)
        spread = shake * (np.clip(generate_smooth_noise(rng, frames, 40) + 0.3, 0, 1.5) if is_intermittent else 1)
        slant = rng.uniform(0.15, 1.4)
        x, y = (
            generate_smooth_noise(rng, frames, period) * spread * fraction * 1.3
            for fraction in (np.cos(slant), np.sin(slant))
        )
        angle = generate_smooth_noise(rng, frames, period) * spread * rng.uniform(0, 0.4) / max(width, height)
        scale = np.ones(frames)
        if pan or zoom > 1:
            stops = rng.uniform(-0.5, 0.5, (16, 3)) * (pan, pan / 3, 0.4)
            stops[:, 2] += (np.arange(16) + rng.integers(2)) % 2 * 0.6 - 0.3
            pan_x, pan_y, zoom_exponent = generate_step_signal(rng, frames, rest, move, stops).T
            x, y, scale = x + pan_x, y + pan_y, zoom ** (zoom_exponent + 0.1)
        cos, sin = scale * np.cos(angle), scale * np.sin(angle)
        extent_x = np.max(abs(x) + (cos * width + abs(sin) * height) / 2)
        extent_y = np.max(abs(y) + (cos * height + abs(sin) * width) / 2)
        self.background_size = int(2 * extent_x) + 3, int(2 * extent_y) + 3
        """The width and height of the background that fills every frame."""
        left, top = extent_x + x - (cos * width - sin * height) / 2, extent_y + y - (sin * width + cos * height) / 2
        self.maps = np.stack([cos, -sin, left, sin, cos, top], axis=1).astype(np.float32)
        """For each time, the two rows of the affine map from the frame to the background."""
        self._blur_steps = np.diff([x, y], prepend=[x[:1], y[:1]]).T * (exposure / 3)

    def render_view(self, canvas: np.ndarray, labels: np.ndarray, time: int) -> tuple[np.ndarray, np.ndarray]:
        packed, view, warped_labels = (
            np.empty_like(labels),
            create_canvas(*self._shape),
            np.empty(self._shape, np.int32),
        )
        effects_kernel.pack_canvas(canvas, packed)
        effects_kernel.warp_canvas(packed, labels, self.maps[time], view, warped_labels)
        dx, dy = (round(step) for step in self._blur_steps[time].tolist())
        if dx or dy:
            sharp, view = view, create_canvas(*self._shape)
            effects_kernel.blur_along_axis(sharp, view, min(max(dx, -GUARD), GUARD), dy, 1 / 3)
        return view, warped_labels
