"""Filters on masks of one bit per pixel. Rows are int64 words, padded by one word of zeros at each end."""

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.bits import count_trailing_zeros
from unstill.kernels.jit import inline_kernel, kernel
from unstill.kernels.lanes import Lanes
from unstill.masks.regions_kernel import WORD, load_foreground_bits
from unstill.masks.values import BACKGROUND, FOREGROUND


@kernel
def pack_bits(mask: np.ndarray, bits: np.ndarray) -> None:
    height, width = mask.shape
    for row in range(height):
        for column in range(0, width, WORD):
            bits[row, 1 + column // WORD] = load_foreground_bits(mask, row * width + column, width - column)


@kernel
def write_changes(before: np.ndarray, after: np.ndarray, mask: np.ndarray) -> None:
    """Write only the pixels whose bit changed, which preserves shadow labels."""
    for row in range(len(mask)):
        for word in range(1, before.shape[1] - 1):
            changed = np.uint64(before[row, word] ^ after[row, word])
            while changed:
                bit = np.int64(count_trailing_zeros(changed))
                mask[row, (word - 1) * WORD + bit] = FOREGROUND if after[row, word] >> bit & 1 else BACKGROUND
                changed &= changed - np.uint64(1)


@inline_kernel
def _dilate_horizontally(left: np.ndarray, words: np.ndarray, right: np.ndarray, shift: int, out: np.ndarray) -> None:
    for index in range(len(out)):
        from_left = words[index] << shift | (left[index] >> (WORD - shift)) & ~(-1 << shift)
        from_right = (words[index] >> shift) & ~(-1 << (WORD - shift)) | right[index] << (WORD - shift)
        out[index] |= from_left | from_right


@inline_kernel
def _merge_bits(words: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(out)):
        out[index] |= words[index]


@kernel
def dilate(words: np.ndarray, stride: int, radius: int, dilated_rows: np.ndarray) -> None:
    """Dilate flat `words` in place by a square. This sets bits outside the mask. `dilated_rows` starts as a copy."""
    for shift in range(1, radius + 1):
        _dilate_horizontally(words, words[1:], words[2:], shift, dilated_rows[1:-1])
    _merge_bits(dilated_rows, words)
    for shift in range(stride, min(radius * stride + 1, len(words)), stride):
        _merge_bits(dilated_rows, words[shift:])
        _merge_bits(dilated_rows[shift:], words[:-shift])


@inline_kernel
def _count_row_bits(blocks: np.ndarray, block: int, radius: int) -> Lanes:
    """Count the set bits within `radius` of each of a block's 16 bits."""
    window = np.int64(blocks[block - 1]) >> 8 | np.int64(blocks[block]) << 8 | np.int64(blocks[block + 1]) << 24
    return lanes.bit_count(lanes.as_ints(window) >> (lanes.iota() + (8 - radius)) & ~(-2 << 2 * radius))


@kernel
def filter_majority(blocks: np.ndarray, full_row: np.ndarray, radius: int, out: np.ndarray) -> None:
    """Set the bits whose square, as far as it lies in the mask, is more than half set. The arrays are uint16 views."""
    height, padding = len(blocks), WORD // WIDTH
    for block in range(padding, blocks.shape[1] - padding):
        columns, count = _count_row_bits(full_row, block, radius), lanes.as_ints(0)
        for row in range(min(radius, height)):
            count += _count_row_bits(blocks[row], block, radius)
        for row in range(height):
            if row + radius < height:
                count += _count_row_bits(blocks[row + radius], block, radius)
            rows = min(row + radius + 1, height) - max(row - radius, 0)
            out[row, block] = lanes.to_bitmask(count + count > columns * rows) & full_row[block]
            if row >= radius:
                count -= _count_row_bits(blocks[row - radius], block, radius)
