"""OpenCV's MOG2, the peer of every model, and runners that set their own thread count."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

import unstill

Runner = Callable[[np.ndarray], object]


def create_frame_runner(model: Any, threads: int) -> Runner:
    def run(frames: np.ndarray) -> None:
        unstill.set_threads(threads)
        for frame in frames:
            model.apply(frame)

    return run


def create_batch_runner(model: unstill.Model, threads: int) -> Runner:
    def run(frames: np.ndarray) -> None:
        unstill.set_threads(threads)
        model.apply_batch(frames)

    return run


def create_opencv_runner(threads: int) -> Runner:
    model = cv2.createBackgroundSubtractorMOG2()

    def run(frames: np.ndarray) -> None:
        if cv2.getNumThreads() != threads:
            cv2.setNumThreads(threads)
        for frame in frames:
            model.apply(frame)

    return run
