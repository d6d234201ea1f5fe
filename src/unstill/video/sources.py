"""Resolves the name of an input to a file, a list of images, a URL or a pipe."""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from unstill.core.atomic_files import PathLike, is_url_as_path
from unstill.core.errors import InputError, UsageError
from unstill.core.output_guard import register_inputs
from unstill.core.redaction import redact_url

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm", ".pnm"})

_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class Source:
    kind: Literal["file", "images", "url", "pipe"]
    name: str
    """For messages: it has no credentials."""
    files: tuple[Path, ...] = ()
    url: str = ""

    @property
    def is_live(self) -> bool:
        """Whether it may be impossible to read twice."""
        return self.kind in ("url", "pipe")


def is_url(source: PathLike) -> bool:
    return isinstance(source, str) and _URL.match(source) is not None


def get_natural_sort_key(path: PathLike) -> tuple[list[str | int], str]:
    """Sorts 2.png before 10.png, whatever the letter case."""
    name = os.fspath(path)
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(re.split(r"([0-9]+)", name))], name


def expand_glob(pattern: str) -> list[Path]:
    """Return the matching paths in natural order. ``**`` is recursive."""
    return sorted(map(Path, glob.glob(pattern, recursive=True)), key=get_natural_sort_key)  # noqa: PTH207 (may be absolute)


def is_image_file(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def resolve_source(source: PathLike) -> Source:
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"A video is given by a path, a glob, a URL or '-', not by {type(source).__name__}.")
    name = redact_url(source)
    if name == "-":
        if os.isatty(0):
            raise UsageError("'-' reads a video that is piped in, but standard input is a terminal.")
        register_inputs(0)
        return Source("pipe", "standard input", url="pipe:0")
    if is_url(source):
        if str(source).lower().startswith("file:"):
            register_inputs(str(source)[len("file:") :])
        return Source("url", name, url=str(source))
    try:
        resolved = _resolve_path(Path(source), name)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None
    register_inputs(*resolved.files)
    return resolved


def _resolve_path(path: Path, name: str) -> Source:
    if not name:
        raise UsageError("The name of the video is empty.")
    if path.is_file():
        if path.stat().st_size == 0:
            raise InputError(f"{name} is empty.")
        return Source("images" if is_image_file(path) else "file", name, (path,))
    if path.is_dir():
        paths = sorted(path.iterdir(), key=get_natural_sort_key)
    elif path.exists():
        return Source("pipe", name, (path,))
    elif is_url_as_path(path):
        raise InputError(f"{name} is not a file. A URL needs two slashes after its scheme, and must be a string.")
    elif name.isdecimal() and len(name) == 1:
        raise InputError(f"{name} does not exist. A webcam cannot be opened by number: give a URL, or pipe it to '-'.")
    elif not any(character in name for character in "*?["):
        raise InputError(f"{name} does not exist.")
    elif not (paths := expand_glob(name)):
        raise InputError(f"No file matches {name}.")
    elif len(paths) == 1:
        return _resolve_path(paths[0], str(paths[0]))
    # A FIFO would block. A broken symlink is included, so that it is reported as a missing frame.
    if images := tuple(path for path in paths if is_image_file(path) and (path.is_file() or not path.exists())):
        return Source("images", name, images)
    raise InputError(f"{name} holds no images. Give one video file, or a directory or glob of images.")
