"""What a camera and a recorder do after the sensor: scaling, filtering, interlacing, repeated frames and a codec."""

from collections.abc import Iterator
from fractions import Fraction

import av
import cv2
import numpy as np
from numpy.random import Generator

from unstill.synthetic.random_utils import choose_item, sample_log_uniform
from unstill.synthetic.scene import Scene


class VideoCodec:
    """Encodes and decodes each frame without delay, at a random quality."""

    def __init__(self, rng: Generator, width: int, height: int) -> None:
        name = choose_item(rng, ("libx264", "mpeg4"))
        self._encoder = encoder = av.CodecContext.create(name, "w")
        self._decoder = av.CodecContext.create("h264" if name == "libx264" else name, "r")
        encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = width, height, "yuv420p", Fraction(1, 25)
        encoder.thread_count = self._decoder.thread_count = 1
        encoder.gop_size, encoder.max_b_frames = int(sample_log_uniform(rng, 10, 120)), 0
        if name == "libx264":
            encoder.options = {"preset": "superfast", "tune": "zerolatency", "qp": str(rng.integers(20, 39))}
        else:
            encoder.qmin = encoder.qmax = int(sample_log_uniform(rng, 2, 13))

    def compress_frame(self, image: np.ndarray) -> np.ndarray:
        (packet,) = self._encoder.encode(
            av.VideoFrame.from_ndarray(image, "rgb24").reformat(format="yuv420p", threads=1)
        )
        (frame,) = self._decoder.decode(packet)
        return frame.reformat(format="rgb24", threads=1).to_ndarray()


class Recorder:
    """Records every `stride`-th frame of `scene` at `width` by `height`."""

    def __init__(self, rng: Generator, scene: Scene, width: int, height: int, stride: int, is_thermal: bool) -> None:
        self._rng, self._scene, self._size, self._stride = rng, scene, (width, height), stride
        self.scene_length = len(scene)
        self._blur = sample_log_uniform(rng, 0.5, 1.4) * (rng.random() < 0.1)
        self._sharpening = rng.uniform(0.3, 1.2) * (rng.random() < (0.6 if is_thermal else 0.2))
        self._sharpening_side = choose_item(rng, (3, 5, 25), (1, 1, 4) if is_thermal else (5, 3, 1))
        self._is_interlaced = rng.random() < 0.06 and stride == 1
        self._denoising = rng.uniform(6, 25) * (rng.random() < 0.12)
        self._repeat_probability = rng.uniform(0.1, 0.7) * (rng.random() < 0.08)
        self._codec = VideoCodec(rng, width, height) if scene.codec is None and rng.random() < 0.55 else None
        self._jpeg_quality = int(rng.integers(35, 96)) * (rng.random() < 0.35)

    def render_image(self, time: int, *, empty: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return a frame before the temporal filters and compression, and each pixel's actor ID."""
        frame = self._scene.render(time, empty=empty)
        image, ids = frame.picture, frame.ids.astype(np.uint16)
        if image.shape[1::-1] != self._size:
            image = cv2.resize(image, self._size, interpolation=cv2.INTER_CUBIC)
            is_actor = cv2.resize((ids > 0).astype(np.float32), self._size) > 0.45
            ids = cv2.resize(cv2.dilate(ids, np.ones((3, 3))), self._size, interpolation=cv2.INTER_NEAREST) * is_actor
        if self._blur:
            image = cv2.GaussianBlur(image, (0, 0), self._blur)
        if self._sharpening:
            blurred = cv2.blur(image, (self._sharpening_side,) * 2)
            image = cv2.addWeighted(image, 1 + self._sharpening, blurred, -self._sharpening, 0)
        return image, ids

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        previous = None
        for time in range(0, len(self._scene), self._stride):
            image, ids = self.render_image(time)
            if previous is not None and self._denoising:
                change = image - previous.astype(np.float32)
                image = (previous + change * np.clip(abs(change) / self._denoising, 0.35, 1) + 0.5).astype(np.uint8)
            recorded = image
            if previous is not None and self._is_interlaced:
                recorded = image.copy()
                recorded[::2] = image[::2] // 2 + previous[::2] // 2
            previous = image
            for _ in range(min(self._rng.geometric(1 - self._repeat_probability), 4)):
                yield self._compress_frame(recorded), ids

    def _compress_frame(self, image: np.ndarray) -> np.ndarray:
        if self._codec:
            image = self._codec.compress_frame(image)
        if self._jpeg_quality:
            _, data = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, self._jpeg_quality))
            image = np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))
        return image
