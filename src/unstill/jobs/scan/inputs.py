"""Expansion of paths, directories, globs and URLs into inputs, and the names of their output directories."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from unstill.core.atomic_files import PathLike
from unstill.core.errors import InputError, UsageError
from unstill.core.redaction import redact_url
from unstill.jobs.scan.state_file import EVENTS_DIRECTORY, STATE_DIRECTORY
from unstill.video.sources import Source, expand_glob, get_natural_sort_key, is_image_file, is_url, resolve_source

_SUFFIXES = (
    ".264 .265 .3g2 .3gp .asf .avi .dav .dv .f4v .flv .h264 .h265 .hevc .ivf .m2t .m2ts .m2v .m4v .mjpeg .mjpg .mkv "
    ".mod .mov .mp4 .mpeg .mpg .mts .mxf .nut .ogv .ps .qt .tod .ts .vob .webm .wmv .y4m"
)
VIDEO_SUFFIXES = frozenset(_SUFFIXES.split())
_MAX_COMPONENT_BYTES = 150  # leaves capacity for a number and a suffix
_MAX_NAME_DEPTH = 12


@dataclass
class ScanInput:
    """One input of a scan.

    Attributes
    ----------
    path : str
        As it was typed, with any password redacted.
    source : Source or None
        None if it cannot be read. `problem` then gives the cause.
    name : str
        The relative path of its output directory.
    """

    path: str
    source: Source | None
    problem: str = ""
    name: str = ""

    @property
    def absolute_path(self) -> Path:
        return Path(os.path.abspath(self.path))  # noqa: PTH100 (symlinks are not resolved: names mirror them)


@dataclass
class Inputs:
    """The stored and live inputs in the order given, and the paths of the files that are not videos."""

    stored: list[ScanInput] = field(default_factory=list)
    live: list[ScanInput] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    _excluded_directories: Collection[Path] = ()
    _real_paths: set[str] = field(default_factory=set)

    @classmethod
    def find(cls, arguments: Iterable[PathLike], excluded_directories: Collection[Path] = ()) -> Self:
        """Search directories recursively. A file that is named explicitly is an input whatever its suffix."""
        inputs = cls(_excluded_directories={directory.resolve() for directory in excluded_directories})
        for argument in arguments:
            if not isinstance(argument, str | os.PathLike):
                raise UsageError(f"An input is a path, a glob, a URL or '-', not {type(argument).__name__}.")
            inputs._add_argument(os.fspath(argument))
        if not (inputs.stored or inputs.live):
            raise UsageError("Give at least one video, directory, glob or URL to scan.")
        return inputs

    def _add_argument(self, argument: str) -> None:
        if "\0" in argument:
            raise UsageError(f"The input {argument!r:.60} contains a NUL character.")
        if argument == "-" or is_url(argument):
            return self._add_input(argument)
        if Path(argument).is_dir():
            matches = [Path(argument)]
        elif os.path.lexists(argument) or not (matches := expand_glob(argument)):
            return self._add_input(argument)
        files = [file for path in matches for file in (self._walk_directory(path) if path.is_dir() else [path])]
        videos = set(filter(_is_video_file, files))
        if not videos and any(
            is_image_file(file) and (file in matches or file.parent == Path(argument)) for file in files[:1000]
        ):
            return self._add_input(argument)
        if not videos:
            self.stored.append(ScanInput(argument, None, f"{argument} holds no videos."))
        for file in files:
            if file in videos:
                self._add_input(str(file))
            else:
                self.skipped.append(str(file))

    def _add_input(self, path: str) -> None:
        real_path = path if is_url(path) else os.path.realpath(path)
        if real_path in self._real_paths:
            return
        self._real_paths.add(real_path)
        try:
            source = resolve_source(path)
        except InputError as error:
            self.stored.append(ScanInput(redact_url(path), None, str(error)))
        else:
            # A worker may have another working directory.
            source = replace(source, files=tuple(file.absolute() for file in source.files))
            (self.live if source.is_live else self.stored).append(ScanInput(redact_url(path), source))

    def _walk_directory(self, root: Path) -> Iterator[Path]:
        """Yield files depth-first in natural order. Hidden directories and the clips of scans are omitted."""
        stack, visited = [root], set(self._excluded_directories)
        while stack:
            if not (path := stack.pop()).is_dir():
                yield path
            elif (real_path := path.resolve()) not in visited or path is root:
                visited.add(real_path)
                try:
                    entries = sorted(path.iterdir(), key=get_natural_sort_key, reverse=True)
                except OSError as error:
                    self.stored.append(ScanInput(str(path), None, f"Cannot read {path}: {error.strerror}."))
                else:
                    stack += [entry for entry in entries if not _is_omitted_directory(entry)]


def _is_omitted_directory(path: Path) -> bool:
    is_scan_output = path.name == EVENTS_DIRECTORY and path.with_name(STATE_DIRECTORY).is_dir()
    return (path.name.startswith(".") or is_scan_output) and path.is_dir()


def _is_video_file(path: Path) -> bool:
    """A FIFO or device is not one, since opening it may block. A broken symlink is, so that it is reported."""
    has_video_name = path.suffix.lower() in VIDEO_SUFFIXES and not path.name.startswith(".")
    return has_video_name and (path.is_file() or not path.exists())


def get_relative_paths(inputs: list[ScanInput]) -> list[Path]:
    """Return each input's path relative to the deepest directory that contains them all."""
    paths = [scan_input.absolute_path for scan_input in inputs]
    try:
        common_depth = len(Path(os.path.commonpath([path.parent for path in paths])).parts)
    except ValueError:  # no inputs, or several drives
        common_depth = 0
    return [
        Path(*map(sanitize_filename, path.parent.parts[common_depth:][-_MAX_NAME_DEPTH:]), path.name) for path in paths
    ]


def assign_names(
    inputs: list[ScanInput], preferred_names: Iterable[str], is_name_taken: Callable[[str, ScanInput], bool]
) -> None:
    """Set each input's `name`. A name that is taken, or that differs from another only in case, gets a number."""
    assigned_names: set[str] = set()
    for scan_input, preferred_name in zip(inputs, preferred_names, strict=True):
        name, number = preferred_name, 1
        while name.casefold() in assigned_names or is_name_taken(name, scan_input):
            name = f"{preferred_name}~{(number := number + 1)}"
        scan_input.name = name
        assigned_names.add(name.casefold())


def sanitize_filename(name: str) -> str:
    """Replace the characters that Windows forbids, and undecodable bytes, and limit the length."""
    text = re.sub('[<>:"/\\\\|?*\x00-\x1f\ud800-\udfff]', "_", name)
    return text.encode()[:_MAX_COMPONENT_BYTES].decode(errors="ignore").strip(" .") or "_"
