"""From light to stored pixels: the lens, the sensor's response and noise, and compression."""

import functools
import math

import numpy as np
from numpy.random import Generator

from unstill.synthetic.drawing import effects_kernel
from unstill.synthetic.drawing.canvas import create_canvas
from unstill.synthetic.drawing.textures import AnimatedNoise, get_noise_tile

LUMA = np.array([0.299, 0.587, 0.114])


class Sensor:
    """Blur, exposure, colour and noise. `gain`, `offset`, `saturation` and `tone_curve` may vary by frame.

    Parameters
    ----------
    blur : float
        Half the variance of the blur, in pixels. Below 0 it sharpens, as many cameras do.
    noise, colour_noise : float
        Deviations, in grey levels.
    grain : float
        The size of the noise's specks, in pixels.
    gain : float, or array (frames, 1) or (frames, 3)
        Exposure and white balance.
    saturation : float or array
        0 gives grey, mixed from the channels by `grey`.
    tone_curve : float or array
        From -1 to 1. Above 0 it lifts the middle tones.
    """

    def __init__(
        self,
        rng: Generator,
        width: int,
        frames: int,
        *,
        blur: float = 0,
        noise: float = 0,
        colour_noise: float = 0,
        grain: float = 0.25,
        gain: float | np.ndarray = 1,
        offset: float | np.ndarray = 0,
        saturation: float | np.ndarray = 1,
        grey: np.ndarray = LUMA,
        tone_curve: float | np.ndarray = 0,
    ) -> None:
        self._blur, self._noise, self._colour_noise = float(blur), noise, colour_noise
        self._grain = AnimatedNoise(rng, get_noise_tile(width, grain), 1)
        self._blotches = AnimatedNoise(rng, get_noise_tile(width, 3), 1)
        self._saturation, self._tone_curve = np.broadcast_to(saturation, frames), np.broadcast_to(tone_curve, frames)
        self._responses = np.empty((frames, 3, 4), np.float32)
        mix = grey + self._saturation[:, None, None] * (np.eye(3) - grey)
        self._responses[..., :3] = mix * np.broadcast_to(gain, (frames, 3))[:, None]
        self._responses[..., 3] = np.reshape(offset, (-1, 1))

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        passes = math.ceil(3 * abs(self._blur))  # each mixes a pixel with its two neighbours, evenly at most
        for _ in range(passes):
            scratch = create_canvas(*canvas.shape[1:])
            effects_kernel.blur_along_axis(canvas, scratch, 1, 0, self._blur / passes)
            effects_kernel.blur_along_axis(scratch, canvas, 0, 1, self._blur / passes)
        luma = self._grain.sample(time, self._noise)
        chroma = self._blotches.sample(time, self._colour_noise * float(self._saturation[time]))
        response, tone_curve = self._responses[time], float(self._tone_curve[time])
        effects_kernel.apply_sensor_response(
            canvas, response, tone_curve, self._grain.tile, luma, self._blotches.tile, chroma
        )


class Margins:
    """The dark strips that analogue video has at its left, top, right and bottom. They do not move with the camera."""

    def __init__(self, width: int, height: int, margins: list[int], level: float) -> None:
        left, top, right, bottom = margins
        self._strips = np.s_[:3, :, :left], np.s_[:3, :top], np.s_[:3, :, width - right :], np.s_[:3, height - bottom :]
        self._level = level

    def __call__(self, canvas: np.ndarray, time: int) -> None:
        for strip in self._strips:
            canvas[strip] = self._level


@functools.cache
def _get_transform_matrices() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cosine transform down a block and across two, and RGB to YCbCr; each with its inverse."""
    frequency, position = np.ogrid[:8, :8]
    cosines = np.cos((position + 0.5) * frequency * np.pi / 8) * np.where(frequency, 0.5, 0.125**0.5)
    row_transform = np.kron(np.eye(2), cosines.T)
    to_ycc = np.array([LUMA, (np.eye(3)[2] - LUMA) / 1.772, (np.eye(3)[0] - LUMA) / 1.402])
    colour_matrices = np.pad([to_ycc, np.linalg.inv(to_ycc)], ((0, 0), (0, 0), (0, 1)))
    return (
        np.array([cosines, cosines.T], np.float32),
        np.array([row_transform, row_transform.T], np.float32),
        colour_matrices.astype(np.float32),
    )


class Codec:
    """Block compression. With an `interval` of 1 it is like JPEG.

    With more it is like H.264: blocks that change little hold still, and everything jumps at each keyframe.
    `step` is the quantiser's finest step: 2 is hard to see, and 20 is poor.
    """

    def __init__(self, rng: Generator, step: float, interval: int = 1) -> None:
        self._interval, self._phase = interval, int(rng.integers(interval))
        frequency_y, frequency_x = np.ogrid[:8, :16]
        frequency_x = frequency_x % 8
        luma = step * (1 + (frequency_y + frequency_x) * (0.45 if interval == 1 else 0.1))
        # Dropping the upper half of the frequencies stands in for colour at half resolution.
        chroma = np.where(np.maximum(frequency_y, frequency_x) < 4, 1.5 * luma, 1e4)
        self._steps = np.array([luma, chroma, chroma], np.float32)

    def get_keyframe_index(self, time: int) -> int:
        """The time of the keyframe that this frame is coded against."""
        return max(time - (time + self._phase) % self._interval, 0)

    def compress_frame(self, canvas: np.ndarray, keyframe: np.ndarray | None) -> None:
        reference, dead_zone = (_get_zero_canvas(canvas.shape), 0.0) if keyframe is None else (keyframe, 0.3)
        scratch = np.empty((2, 3, 8, 16), np.float32)
        effects_kernel.compress_canvas(canvas, reference, self._steps, dead_zone, *_get_transform_matrices(), scratch)


@functools.lru_cache(maxsize=4)
def _get_zero_canvas(shape: tuple[int, int, int]) -> np.ndarray:
    return np.zeros(shape, np.float32)
