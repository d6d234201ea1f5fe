"""Operations on the bits of one integer, for kernels."""

from numba.cpython.unsafe.numbers import trailing_zeros as count_trailing_zeros

__all__ = ["count_trailing_zeros"]
