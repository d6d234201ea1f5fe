"""A zlib encoder for images that consist of long runs, such as masks."""

from typing import Any

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH, as_read_only
from unstill.kernels.bits import count_trailing_zeros
from unstill.kernels.jit import kernel

_MIN_RUN, _MAX_RUN = 3, 258
_RUN_BASE = 256  # Literal bytes have the codes below it, and a run of n repeats has the code _RUN_BASE + n.
_ADLER_MODULUS = 65521


def _create_fixed_codes() -> np.ndarray:
    """Return rows of (bits, bit count) for the fixed Huffman code of RFC 1951, sections 3.2.5 and 3.2.6."""

    def get_code(symbol: int) -> tuple[int, int]:
        ranges = [(280, 0xC0, 8), (256, 0, 7), (144, 0x190, 9), (0, 0x30, 8)]
        first_symbol, base, length = next(code_range for code_range in ranges if symbol >= code_range[0])
        return int(f"{base + symbol - first_symbol:0{length}b}"[::-1], 2), length

    codes = [get_code(byte) for byte in range(256)] + [(0, 0)] * _MIN_RUN
    for symbol in range(257, 285):
        (bits, length), extra_bit_count = get_code(symbol), max((symbol - 261) // 4, 0)
        codes += [
            (bits | extra_value << length, length + extra_bit_count + 5) for extra_value in range(1 << extra_bit_count)
        ]  # distance 1: five zeros
    codes[_RUN_BASE + _MAX_RUN] = get_code(285)[0], get_code(285)[1] + 5
    return np.array(codes, np.int64)


_CODES = _create_fixed_codes()


def compress_runs(image: np.ndarray, max_size: int) -> bytes | None:
    """Compress the rows, each after PNG's filter byte 0. Return None if that exceeds about `max_size` bytes."""
    output = np.empty(max_size + 2 * image.shape[1] + 32, np.uint8)
    size = _deflate_rows(as_read_only(image), _CODES, output, max_size)
    return output[:size].tobytes() if size else None


@kernel
def _deflate_rows(image: Any, codes: Any, output: Any, max_size: int) -> int:
    height, width = image.shape
    size, bit_buffer, bit_count = (
        0,
        0b011_00000001_01111000,
        19,
    )  # zlib header, final block, fixed code
    adler_low, adler_high = 1, 0
    for row in range(height):
        column = -1
        while column < width:
            value: Any = np.int64(image[row, column]) if column >= 0 else 0
            end = column + 1
            while end < width:
                mismatches = lanes.to_bitmask(lanes.load_ints(image, row * width + end, width - end) != value)
                end += count_trailing_zeros(mismatches | 1 << WIDTH)
                if mismatches:
                    break
            run_length = min(end, width) - column
            column += run_length
            adler_high += run_length * adler_low + value * (run_length * (run_length + 1) >> 1)
            adler_low += run_length * value
            symbol = value
            while run_length:
                bit_buffer |= codes[symbol, 0] << bit_count
                bit_count += codes[symbol, 1]
                while bit_count >= 8:
                    output[size] = bit_buffer
                    size, bit_buffer, bit_count = size + 1, bit_buffer >> 8, bit_count - 8
                run_length -= symbol - _RUN_BASE if symbol >= _RUN_BASE else 1
                symbol = _RUN_BASE + min(run_length, _MAX_RUN) if run_length >= _MIN_RUN else value
        adler_low, adler_high = adler_low % _ADLER_MODULUS, adler_high % _ADLER_MODULUS
        if size > max_size:
            return 0
    for shift in range(0, bit_count + 7, 8):  # the code that ends the block is seven zeros
        output[size] = bit_buffer >> shift
        size += 1
    for index in range(4):
        output[size + index] = (adler_high << 16 | adler_low) >> 24 - 8 * index
    return size + 4
