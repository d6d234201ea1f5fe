"""Markdown tables for the benchmarks page."""

import platform
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from unstill.kernels.threads import count_available_cores

_PACKAGES = "unstill", "numpy", "numba", "av", "opencv-python-headless"


def describe_machine() -> str:
    """The processor and the versions, in one line."""
    processor, versions = platform.processor() or platform.machine(), []
    with suppress(OSError, IndexError):
        text = Path("/proc/cpuinfo").read_text()
        vectors = next((name for flag, name in [("avx512f", " (AVX-512)"), ("avx2", " (AVX2)")] if flag in text), "")
        processor = re.findall(r"model name\s*: (.*)", text)[0] + vectors
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    system = f"{platform.system()}, Python {platform.python_version()}"
    return f"{processor}, {count_available_cores()} cores; {system}; {', '.join(versions)}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Floats are shown to three figures."""
    lines = [list(header), *([_format_cell(value) for value in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths, strict=False)), "|", flush=True)


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 999.5 else f"{value:,.0f}"
    return str(value)
