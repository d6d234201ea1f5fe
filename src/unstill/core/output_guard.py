"""The rule for what an output may replace: an empty file or an earlier output of unstill, and never an input.

A job is decorated with `protect_inputs` and calls `check_output` before it starts work. Each reader calls
`register_inputs`, so a conflict is found however the input was passed in, and whichever of the two comes first.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from unstill.core.atomic_files import PathLike, is_stdout, validate_output_directory, validate_output_path
from unstill.core.errors import OutputError, UsageError
from unstill.core.output_signatures import is_unstill_output

type _FileId = tuple[int, int]
type _Input = PathLike | int


@dataclass
class _FileRegistry:
    """The files of one call. Inputs are identified lazily: most calls have no existing output to compare with."""

    unidentified_inputs: set[_Input] = field(default_factory=set)
    inputs: dict[_FileId, _Input] = field(default_factory=dict)
    outputs: dict[_FileId, Path] = field(default_factory=dict)

    def add_inputs(self, sources: Iterable[_Input]) -> None:
        self.unidentified_inputs.update(sources)
        if self.outputs:
            self._identify_inputs()

    def add_output(self, path: Path) -> None:
        if file_id := _get_file_id(path):
            self._identify_inputs()
            self.outputs[file_id] = path
            self._check_conflict(file_id)

    def _identify_inputs(self) -> None:
        while self.unidentified_inputs:
            if file_id := _get_file_id(source := self.unidentified_inputs.pop()):
                self.inputs[file_id] = source
                self._check_conflict(file_id)

    def _check_conflict(self, file_id: _FileId) -> None:
        source, output = self.inputs.get(file_id), self.outputs.get(file_id)
        # The inode of a file that has been replaced since its registration may have been reused.
        if source is not None and output is not None and _get_file_id(source) == _get_file_id(output):
            name = "on standard input" if source == 0 else source
            raise UsageError(f"The output {output} would replace the input {name}. Choose another name.")


_registry: ContextVar[_FileRegistry | None] = ContextVar("file_registry", default=None)


@contextmanager
def protect_inputs() -> Iterator[None]:
    """Compare all inputs and outputs that are registered in this block or decorated call.

    A nested scope inherits the inputs but not the outputs, so it may read what its caller has written.
    """
    parent = _registry.get() or _FileRegistry()
    token = _registry.set(_FileRegistry(set(parent.unidentified_inputs), dict(parent.inputs)))
    try:
        yield
    finally:
        _registry.reset(token)


def register_inputs(*sources: PathLike | int) -> None:
    """Declare paths, or the file descriptor 0, as read by the current call."""
    if registry := _registry.get():
        registry.add_inputs(sources)


def check_output(path: PathLike, *, overwrite: bool, inputs: Iterable[PathLike] = ()) -> Path:
    """Return `path` as a Path, or raise if the file may not or cannot be written.

    `overwrite` permits replacing a file that unstill did not write. It never permits replacing one of `inputs`, a
    registered input, a read-only file or a block device.
    """
    [path] = check_outputs([path], overwrite=overwrite, inputs=inputs)
    return path


def check_outputs(paths: Iterable[PathLike], *, overwrite: bool, inputs: Iterable[PathLike] = ()) -> list[Path]:
    """Apply `check_output` to each of `paths`."""
    outputs = list(map(validate_output_path, paths))
    files = [path for path in outputs if not is_stdout(path)]
    explicit_registry = _FileRegistry(set(inputs))
    for path in files:
        explicit_registry.add_output(path)
        if registry := _registry.get():
            registry.add_output(path)
    for path in files:
        try:
            _check_replaceable(path, overwrite)
        except OSError as error:
            raise OutputError(f"Cannot write {path}: {error.strerror}.") from None
    return outputs


def check_output_directory(path: PathLike) -> Path:
    """Return `path` as a Path, or raise if files cannot be created in it."""
    directory = validate_output_directory(path)
    try:
        _check_writable_directory(directory)
    except OSError as error:
        raise OutputError(f"Cannot write to {directory}: {error.strerror}.") from None
    return directory


def _check_replaceable(path: Path, overwrite: bool) -> None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return _check_writable_directory(path.resolve().parent)
    if stat.S_ISDIR(status.st_mode):
        raise UsageError(f"{path} is a directory. Give the name of a file to write.")
    if stat.S_ISBLK(status.st_mode) or stat.S_ISSOCK(status.st_mode):
        raise UsageError(f"{path} is a block device or a socket. Give the name of a file to write.")
    if not (status.st_mode & 0o222 and os.access(path, os.W_OK)):
        raise OutputError(f"Cannot write {path}: it is read-only.")
    if stat.S_ISREG(status.st_mode):
        if status.st_size and not overwrite and not is_unstill_output(path):
            raise UsageError(
                f"{path} exists, and is not recognisably an output of unstill. "
                "Choose another name, or replace it with --overwrite (overwrite=True)."
            )
        _check_writable_directory(path.resolve().parent)


def _check_writable_directory(directory: Path) -> None:
    """Raise OSError unless the nearest existing ancestor of `directory` is a writable directory."""
    ancestor = next((path for path in (directory, *directory.parents) if path.exists()), directory)
    if not ancestor.is_dir():
        raise NotADirectoryError(errno.ENOTDIR, f"{ancestor} is not a directory")
    if not os.access(ancestor, os.W_OK | os.X_OK):
        raise PermissionError(errno.EACCES, f"the directory {ancestor} is not writable")


def _get_file_id(file: _Input) -> _FileId | None:
    """Return the device and inode, which are equal for all names and links of a file. Character devices have none."""
    with suppress(OSError, ValueError):
        if not stat.S_ISCHR((status := os.stat(file)).st_mode):  # noqa: PTH116 (may be a file descriptor)
            return status.st_dev, status.st_ino
    return None
