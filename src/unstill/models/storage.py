"""Models as plain data: a JSON header and arrays, in an ``.npz`` file. Loading runs no code from the file.

Pickles refer to `restore`, `Header` and `Learned` by their import paths, which must not change.
"""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from tokenize import TokenError
from typing import Annotated, Any, Protocol

import msgspec
import numpy as np

from unstill.core.atomic_files import PathLike, write_file_atomically
from unstill.core.errors import InputError, UsageError
from unstill.models.state import Arrays, check_memory

FORMAT_VERSION = 2
_MAX_HEADER_BYTES = 2**20
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, RuntimeError, MemoryError, OverflowError,
    SyntaxError, TokenError, msgspec.DecodeError,
)  # fmt: skip


class Learned(msgspec.Struct):
    """The scalar fields of a `State`."""

    shape: tuple[int, ...]
    dtype: str
    frame_count: Annotated[int, msgspec.Meta(ge=1, le=2**53)] = msgspec.field(name="seen")
    time: float | None


class Header(msgspec.Struct):
    format_version: int
    model: str
    parameters: dict[str, Any]
    learned: Learned | None


class _Version(msgspec.Struct):
    format_version: int


class _Restorable[T](Protocol):
    def _from_snapshot(self, header: Header, arrays: Mapping[str, np.ndarray]) -> T: ...


def restore[T](model_class: _Restorable[T], header: Header, arrays: Mapping[str, np.ndarray]) -> T:
    """Unpickle a model."""
    return model_class._from_snapshot(header, arrays)


def select_arrays(arrays: Mapping[str, np.ndarray], prefix: str) -> Arrays:
    """Return the arrays whose names start with `prefix`, without the prefix."""
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def copy_saved_arrays(saved: Arrays, destination: Arrays) -> None:
    """Fill each non-scratch array of `destination` from `saved`, which must match in shape and dtype."""
    for name, array in destination.items():
        if not name.startswith("_"):
            stored = saved[name]
            if (stored.shape, stored.dtype.name) != (array.shape, array.dtype.name):
                raise ValueError(f"{name} is {stored.dtype} {stored.shape}, not {array.dtype} {array.shape}")
            array[...] = stored


def write_snapshot(path: PathLike, header: Header, arrays: Arrays) -> None:
    with write_file_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, allow_pickle=False, header=np.frombuffer(msgspec.json.encode(header), np.uint8), **arrays)


@contextmanager
def open_snapshot(path: PathLike) -> Iterator[tuple[Header, Mapping[str, np.ndarray]]]:
    """Yield the header and arrays of a model file. An error in the `with` block is reported as a damaged file."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:  # noqa: PTH123
            assert arrays.zip
            check_memory(sum(member.file_size for member in arrays.zip.infolist()), "Unpacking it")
            if arrays.zip.getinfo("header.npy").file_size > _MAX_HEADER_BYTES:
                raise ValueError("its header is too long")
            text = arrays["header"].tobytes()
            version = msgspec.json.decode(text, type=_Version).format_version
            if not 1 <= version <= FORMAT_VERSION:
                raise InputError(f"{path} has format {version}; supported are 1 to {FORMAT_VERSION}. Upgrade unstill.")
            yield msgspec.json.decode(text, type=Header), arrays
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror or error}.") from None
    except UsageError as error:
        raise InputError(f"Cannot load the model {path}. {error}") from None
    except _CORRUPTION_ERRORS as error:
        raise InputError(f"{path} is damaged, or is not a saved model: {error}.") from None
