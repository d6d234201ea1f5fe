"""A canvas is float32 (4, rows, columns): red, green, blue on a scale of 255, and coverage."""

import numpy as np
from PIL import Image, ImageFilter

from unstill.kernels.arrays import WIDTH

GUARD = WIDTH
"""Kernels may read this many elements before and after a canvas."""


def compute_canvas_shape(width: int, height: int) -> tuple[int, int]:
    """The rows and columns of the smallest canvas that holds a picture: whole vectors, and whole codec blocks."""
    return -(-height // 8) * 8, -(-width // WIDTH) * WIDTH


def create_canvas(rows: int, columns: int) -> np.ndarray:
    return np.zeros(4 * rows * columns + 2 * GUARD, np.float32)[GUARD:-GUARD].reshape(4, rows, columns)


def blur_plane(plane: np.ndarray, radius: float) -> np.ndarray:
    """A plane of values from 0 to 1, smoothed."""
    image = Image.fromarray((plane * 255).astype(np.uint8)).filter(ImageFilter.BoxBlur(radius))
    return np.asarray(image, np.float32) / np.float32(255)
