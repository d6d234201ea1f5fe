"""What this process is compiling, for progress displays. This module does not load Numba."""

from collections.abc import Iterator
from contextlib import contextmanager

_active_kernels: list[str] = []


@contextmanager
def report_compilation(kernel_name: str) -> Iterator[None]:
    _active_kernels.append(kernel_name)
    try:
        yield
    finally:
        _active_kernels.pop()


def format_status() -> str:
    """Return a note on the compilation in progress, or an empty string. Any thread may call this."""
    return "".join(f"compiling {name} (first run only)" for name in _active_kernels[:1])
