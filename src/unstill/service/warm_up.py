"""Compiles or loads the kernels before a camera connects, so that its first event is not delayed."""

import functools
import threading

import numpy as np

from unstill.events.detector import MotionDetector
from unstill.video.frame import BT601, PlanarFrame, Yuv

_WIDTH, _HEIGHT, _FRAME_COUNT = 640, 360, 16

_lock = threading.Lock()


def warm_up_kernels(model: str | None) -> None:
    with _lock:
        _detect_moving_block(model)


@functools.cache
def _detect_moving_block(model: str | None) -> None:
    detector = MotionDetector(model)
    chroma = np.full((_HEIGHT // 2, _WIDTH // 2), 128, np.uint8)
    tiles = np.random.default_rng(0).integers(40, 140, (_HEIGHT // 12, _WIDTH // 12 + 4), np.uint8)
    background = tiles.repeat(12, axis=0).repeat(12, axis=1)
    for index in range(_FRAME_COUNT):
        shift = 6 * max(index - _FRAME_COUNT + 5, 0)  # camera motion has kernels of its own
        luma = background[:, shift : shift + _WIDTH].copy()
        if index > 2:
            luma[100:180, 20 * index : 20 * index + 40] = 220
        detector.update(PlanarFrame(index, index / 10, Yuv(luma, chroma, chroma, False, BT601)))
    detector.finish()
