"""An input frame: an array or a decoder's planes, with the matrix that converts it to full-range BT.601 YUV."""

import functools
from typing import NamedTuple

import numpy as np

from unstill.kernels.arrays import WIDTH, as_read_only
from unstill.kernels.threads import parallel_for
from unstill.models.fusion.layout import WorkingSize
from unstill.models.state import FrameBatch
from unstill.video.frame import BT601
lazy from unstill.models.fusion.downsample_kernel import downsample_pixels, downsample_planes
lazy from unstill.models.fusion.upsample_kernel import upsample_rows

_PIXELS_PER_TASK = 300_000


def _create_yuv_matrix(red: float, blue: float) -> np.ndarray:
    luma = np.array([red, 1 - red - blue, blue])
    return np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])


YUV_TO_RGB = np.linalg.inv(_create_yuv_matrix(*BT601)).astype(np.float32)


@functools.cache
def _get_array_matrix(channels: str) -> np.ndarray:
    matrix = _create_yuv_matrix(*BT601)[:, :: -1 if channels == "bgr" else 1]
    return as_read_only(np.c_[matrix, np.zeros(3)].astype(np.float32))


@functools.cache
def _get_planes_matrix(weights: tuple[float, float], full_range: bool) -> np.ndarray:
    scale = [1, 1, 1] if full_range else [255 / 219, 255 / 224, 255 / 224]
    matrix = _create_yuv_matrix(*BT601) @ np.linalg.inv(_create_yuv_matrix(*weights)) * scale
    return as_read_only(np.c_[matrix, -matrix @ [0 if full_range else 16, 128, 128]].astype(np.float32))


class InputFrame(NamedTuple):
    data: np.ndarray | tuple[np.ndarray, ...]
    """One frame as (1, H, W[, 3]), or the planes Y, U and V."""
    matrix: np.ndarray

    @classmethod
    def from_batch(cls, batch: FrameBatch, index: int, channels: str) -> InputFrame:
        if yuv := batch.planes:
            padded = len({plane.flags.c_contiguous for plane in yuv[:3]}) > 1  # a kernel's tuple holds one type
            planes = tuple(map(as_read_only, yuv[:3])) if padded else yuv[:3]
            return cls(planes, _get_planes_matrix(yuv.matrix, yuv.full_range))
        return cls(batch.frames[index : index + 1], _get_array_matrix(channels))

    def downsample_into(self, image: np.ndarray, factor: int) -> None:
        _, height, width = image.shape
        downsample = downsample_planes if isinstance(self.data, tuple) else downsample_pixels

        def downsample_rows(start: int, stop: int) -> None:
            lines = np.zeros((3, 1, width * factor + 2 * WIDTH), np.float32)
            downsample(self.data, self.matrix, factor, image, lines, start, stop)

        parallel_for(downsample_rows, total=height, grain=_PIXELS_PER_TASK // (width * factor**2))

    def upsample_mask(
        self, probability: np.ndarray, luma: np.ndarray, size: WorkingSize, soft_mask: np.ndarray
    ) -> np.ndarray:
        """Return the mask at the frame's size. `soft_mask` receives the probabilities, from 0 to 255."""
        if isinstance(self.data, tuple):
            scale, _, _, offset = self.matrix[0].tolist()
            offset += 128 * float(self.matrix[0, 1:3].sum())  # luma alone guides, as if the frame had no colour
            frame, guide = self.data[0][None], (self.data[0].strides[0], (scale, 0.0, 0.0, offset))
        else:
            frame, guide = self.data, (soft_mask.shape[1], tuple(self.matrix[0].tolist()))
        mask = np.zeros(soft_mask.shape, np.uint8)
        soft_mask.fill(0)
        if probability.any():
            grain = 50_000 // size.width
            parallel_for(
                upsample_rows,
                probability,
                luma,
                frame,
                guide,
                size.factor,
                (soft_mask, mask),
                total=size.height,
                grain=grain,
            )
        return mask
