"""Explicit SIMD vectors, the compiler, its disk cache and the thread pool: the only code that imports Numba."""
