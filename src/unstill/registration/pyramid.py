"""An image's brightness at full size, half, a quarter and so on, in one buffer that can be filled again and again."""

import functools

import numpy as np

from unstill.core.errors import UsageError
from unstill.kernels.arrays import WIDTH, allocate_aligned_zeros, as_read_only, count_blocks
lazy from unstill.registration.pyramid_kernel import fill_first_level, fill_remaining_levels

_COARSEST_PIXELS = 2000
_SHORTEST_SIDE = 12


@functools.lru_cache(maxsize=32)
def _compute_levels(height: int, width: int, finest: int) -> tuple[np.ndarray, int, int]:
    """Return each level's origin, height and width; the finest level in use; and the buffer's length."""
    sizes = [(height, width)]
    while height * width > _COARSEST_PIXELS and min(height, width) >= 2 * _SHORTEST_SIDE:
        sizes.append((height := height // 2, width := width // 2))
    finest = min(finest, len(sizes) - 1)
    levels, end = [], 0
    for level, (height, width) in enumerate(sizes):
        levels.append((end, height, width))
        if level or not finest:
            end += (count_blocks(height * width) + 2) * WIDTH  # a block may be read past the last row
    return as_read_only(np.array(levels, np.int64)), finest, end


def select_finest_level(shape: tuple[int, ...]) -> int:
    """Return the coarsest level whose alignment is still accurate enough for masks."""
    side = max(shape[:2])
    return 0 if side < 200 else max((side // 700).bit_length(), 1)


class Pyramid:
    """A reusable image pyramid for `align`.

    Parameters
    ----------
    shape : tuple
        Height and width, at full size.
    finest : int
        The level at which alignment stops. With 1 or more, nothing is kept at full size.
    buffer : float32 array, optional
        Keep the pyramid here, as when it is part of a saved state. Its length is `Pyramid.length(shape, finest)`.
    """

    def __init__(self, shape: tuple[int, ...], finest: int = 0, buffer: np.ndarray | None = None) -> None:
        self.shape = tuple(shape[:2])
        self.levels, self.finest, length = _compute_levels(*self.shape, finest)
        self.buffer = allocate_aligned_zeros(length) if buffer is None else buffer
        if self.buffer.shape != (length,) or self.buffer.dtype != np.float32:
            raise UsageError(f"The buffer must be float32 ({length},), not {self.buffer.dtype} {self.buffer.shape}.")

    @staticmethod
    def length(shape: tuple[int, ...], finest: int = 0) -> int:
        return _compute_levels(*shape[:2], finest)[2]

    def fill(self, image: np.ndarray) -> Pyramid:
        """Build the pyramid from a uint8 or float32 image, (H, W) or (H, W, 3), with levels from 0 to 255."""
        if image.shape not in (self.shape, (*self.shape, 3)):
            raise UsageError(f"This pyramid is for images of shape {self.shape}, not {image.shape}.")
        line, first = np.zeros(self.shape[1] + 4 * WIDTH, np.float32), min(self.finest, 1)
        fill_first_level(as_read_only(image)[None], self.buffer, self.levels, first, line)
        fill_remaining_levels(self.buffer, self.levels, first, line)
        return self
