"""Atomic writes of files and directories. Symlinks, permissions, FIFOs and devices at the destination are preserved."""

import errno
import hashlib
import io
import os
import re
import secrets
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

lazy from filelock import FileLock

from unstill.core.errors import OutputError, UsageError

PathLike = str | os.PathLike[str]

TEMPORARY_PREFIX = ".unstill-"
_FIFO_READER_TIMEOUT = 10.0
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]+:/", re.IGNORECASE)


def is_url_as_path(path: Path) -> bool:
    """Return True if `path` is a URL whose ``://`` pathlib has reduced to ``:/``."""
    return bool(_SCHEME.match(path.as_posix())) and not path.exists()


def is_stdout(path: PathLike | None) -> bool:
    """Return True for ``-``, and for paths such as ``/dev/stdout`` that refer to file descriptor 1."""
    return path is not None and os.fspath(path) in ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")


def validate_output_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fspath(path):
        raise UsageError(f"An output must be a non-empty path without NUL characters, not {path!r:.60}.")
    if is_url_as_path(Path(path)):
        raise UsageError("An output must be a file or directory on disk, not a URL.")
    return Path(path)


def validate_output_directory(path: PathLike) -> Path:
    directory = validate_output_path(path)
    if is_stdout(directory):
        raise UsageError(f"This output is a directory, so it cannot be {directory} (standard output).")
    if directory.exists() and not directory.is_dir():
        raise UsageError(f"The output {directory} is a file. Give a directory.")
    return directory


@contextmanager
def write_file_atomically(path: PathLike, *, suffix: str | None = None) -> Iterator[Path]:
    """Yield the path of an empty temporary file, whose content goes to `path` only if the block succeeds.

    A regular file is replaced by a rename. Standard output (``-``), a FIFO or a device receives a copy. The temporary
    file ends in `suffix`, by default that of `path`. Whether `path` may be replaced is for `check_output` to decide.
    """
    path = validate_output_path(path)
    if not is_stdout(path) and path.is_dir():
        raise UsageError(f"{path} is a directory. Give the name of a file to write.")
    name = _generate_temporary_name() + (path.suffix if suffix is None else suffix)
    is_stream = is_stdout(path) or (path.exists() and not path.is_file())
    try:
        with _spool_to_stream(path, name) if is_stream else _replace_file(path, name) as temporary_path:
            yield temporary_path
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error
    except OutputError as error:
        if name not in str(error):
            raise
        raise OutputError(str(error).replace(str(temporary_path), str(path))) from error


@contextmanager
def open_text_output(path: PathLike) -> Iterator[TextIO]:
    """Yield a UTF-8 text file without newline translation, written as by `write_file_atomically`."""
    with (
        write_file_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        yield file


@contextmanager
def write_directory_atomically(directory: Path, list_members: Callable[[Path], Sequence[Path]]) -> Iterator[Path]:
    """Yield a temporary directory. If the block succeeds, its members replace all members of `directory`.

    `list_members` returns the entries of a directory that belong to the output; other entries are left in place. The
    first member is removed first and installed last, so a killed process leaves nothing that looks complete.
    """
    target = validate_output_directory(directory).resolve()
    temporary_directory = (target if target.exists() else target.parent) / _generate_temporary_name()
    try:
        temporary_directory.mkdir(parents=True)
        yield temporary_directory
        if not _rename_if_absent(temporary_directory, target):
            _replace_members(temporary_directory, target, list_members)
    except OSError as error:
        raise OutputError(f"Cannot write to {directory}: {error.strerror or error}.") from error
    except OutputError as error:
        raise OutputError(str(error).replace(str(temporary_directory), str(directory))) from error
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def _generate_temporary_name() -> str:
    return TEMPORARY_PREFIX + secrets.token_hex(6)


@contextmanager
def _replace_file(path: Path, temporary_name: str) -> Iterator[Path]:
    target = path.resolve()
    temporary_path = target.with_name(temporary_name)
    try:
        with suppress(FileExistsError):  # The parent is a file: touch() then reports "Not a directory".
            target.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.touch()
        _copy_permissions(target, temporary_path)  # Before any content is written, so private data stays private.
        yield temporary_path
        temporary_path.replace(target)
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the mode and, as far as this user may, the group and the owner. Do nothing if `source` is absent."""
    with suppress(OSError):
        status = source.stat()
        destination.chmod(stat.S_IMODE(status.st_mode) | stat.S_IWUSR)
        if sys.platform != "win32":
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)


@contextmanager
def _spool_to_stream(path: Path, temporary_name: str) -> Iterator[Path]:
    """Muxers and archives seek while they write, so a stream receives the finished file."""
    with _open_stream(path) as stream, tempfile.TemporaryDirectory(prefix="unstill-") as directory:
        (temporary_path := Path(directory, temporary_name)).touch()
        yield temporary_path
        with temporary_path.open("rb") as file:
            shutil.copyfileobj(file, stream)
        stream.flush()


@contextmanager
def _open_stream(path: Path) -> Iterator[BinaryIO]:
    if is_stdout(path) and hasattr(sys.stdout, "buffer"):
        sys.stdout.flush()
        yield sys.stdout.buffer
    elif is_stdout(path):  # A notebook, or contextlib.redirect_stdout.
        yield (buffer := io.BytesIO())
        sys.stdout.write(buffer.getvalue().decode(errors="replace"))
    else:
        with os.fdopen(_open_fifo(path) if path.is_fifo() else os.open(path, os.O_WRONLY), "wb") as stream:
            yield stream


def _open_fifo(path: Path) -> int:
    """Return a blocking descriptor. A blocking open would wait for ever if no process reads the FIFO."""
    deadline = time.monotonic() + _FIFO_READER_TIMEOUT
    while True:
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            if time.monotonic() > deadline:
                raise OSError(f"no process opened the FIFO for reading in {_FIFO_READER_TIMEOUT:g} s") from None
            time.sleep(0.05)
        else:
            os.set_blocking(descriptor, True)
            return descriptor


def _rename_if_absent(source: Path, target: Path) -> bool:
    if target.exists():
        return False
    try:
        source.rename(target)
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):  # Another process has just created it.
            raise
        return False
    return True


def _replace_members(source: Path, target: Path, list_members: Callable[[Path], Sequence[Path]]) -> None:
    """Move the old members out and the new ones in, under a lock. Any exception rolls the moves back."""
    lock_id = hashlib.sha256(os.fsencode(target) + os.fsencode(Path("~").expanduser())).hexdigest()[:16]
    with FileLock(Path(tempfile.gettempdir(), f"unstill-{lock_id}.lock")):
        moves = [(path, source / f"old-{path.name}") for path in list_members(target)]
        for path in reversed(list_members(source)):
            _copy_permissions(target / path.name, path)
            moves.append((path, target / path.name))
        started_count = 0
        try:
            for old_path, new_path in moves:
                started_count += 1
                old_path.rename(new_path)
        except BaseException:
            for old_path, new_path in reversed(moves[:started_count]):
                if not old_path.exists():
                    new_path.rename(old_path)
            raise
