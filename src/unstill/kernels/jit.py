"""The decorators that compile our code, and their compile options."""

from collections.abc import Callable
from typing import Any

from numba import njit

from unstill.kernels.cache import enable_caching
from unstill.kernels.compiler import InlineCompiler, KernelCompiler

# Without reference counting (`_nrt`), passing an array costs nothing, and a kernel cannot allocate or return one.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls. It releases the GIL, checks no bounds, and is cached on disk."""
    return enable_caching(njit(pipeline_class=KernelCompiler, **_OPTIONS)(function))


def inline_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper that only kernels call. It is inlined into them."""
    return njit(forceinline=True, no_cpython_wrapper=True, pipeline_class=InlineCompiler, **_OPTIONS)(function)


def subroutine_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a large helper that a kernel calls from several places. LLVM decides whether to inline it."""
    return njit(no_cpython_wrapper=True, pipeline_class=InlineCompiler, **_OPTIONS)(function)
