"""Arrays beside a page that cannot be accessed, so that an overrun crashes the process."""

import ctypes
import math
import mmap
import os
import sys

import numpy as np

_LIBC, _NO_ACCESS = ctypes.CDLL(None), 0
guard_is_after = True


def allocate_guarded(shape, dtype=float):
    shape = tuple(np.atleast_1d(shape).astype(int))
    size = math.prod(shape) * np.dtype(dtype).itemsize
    inside = size + -size % mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, inside + 2 * mmap.PAGESIZE), np.uint8)
    for guard in memory, memory[-mmap.PAGESIZE :]:
        assert _LIBC.mprotect(ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(mmap.PAGESIZE), _NO_ACCESS) == 0
    return np.ndarray(shape, dtype, memory, mmap.PAGESIZE + (inside - size if guard_is_after else 0))


def copy_to_guarded(array):
    copy = allocate_guarded(array.shape, array.dtype)
    copy[...] = array
    return copy


def install_guarded_allocators():
    def wrap_allocator(allocate):
        def allocate_guarded_copy(*arguments, **options):
            array = allocate(*arguments, **options)
            caller = sys._getframe(1).f_globals["__name__"]
            return copy_to_guarded(array) if caller.startswith("unstill.") and array.flags.c_contiguous else array

        return allocate_guarded_copy

    for allocator_name in (
        "empty",
        "zeros",
        "ones",
        "full",
        "empty_like",
        "zeros_like",
        "full_like",
        "stack",
        "concatenate",
    ):
        setattr(np, allocator_name, wrap_allocator(getattr(np, allocator_name)))
    modules = [module for name, module in sys.modules.items() if name.startswith("unstill.")]
    importers = [module for module in modules if "allocate_aligned_zeros" in vars(module)]
    assert importers
    for module in importers:
        module.allocate_aligned_zeros = lambda shape, dtype=np.float32: allocate_guarded(shape, dtype)


def set_guard_side(after):
    """Select the guarded side, and verify that the system can read an array's edge, but not the byte beyond."""
    global guard_is_after
    guard_is_after = after
    array, (_, pipe) = allocate_guarded(5, np.uint8), os.pipe()
    edge, beyond = (4, 5) if guard_is_after else (0, -1)
    read = [
        _LIBC.write(pipe, ctypes.c_void_p(array.ctypes.data + offset), ctypes.c_size_t(1)) for offset in (edge, beyond)
    ]
    assert read == [1, -1]
