"""A disk cache of compiled kernels that cannot go stale.

Numba's own cache watches only the kernel's file, fails on a read-only install, and keeps an index that two processes
can corrupt. Here each compiled signature is one file, written atomically. It starts with a digest of its contents and
of all the source that the kernel imports, so an outdated or damaged file is a cache miss.
"""

import functools
import gc
import hashlib
import os
import pickle
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize, sigutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
lazy from filelock import FileLock

from unstill.core.atomic_files import write_file_atomically
from unstill.core.errors import OutputError
from unstill.kernels.cache_directory import get_cache_directory
from unstill.kernels.compile_status import report_compilation

_ENTRY_FORMAT = 2
# Lazy imports are omitted: Numba cannot compile a reference to one.
_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)
_ENTRY_NAME = re.compile(r"unstill\.[\w.]+-[0-9a-f]{20}")
_DIGEST_SIZE = hashlib.sha256().digest_size
_LOCK_TIMEOUT_SECONDS = 60
_DAY_SECONDS = 86400
_MAX_UNUSED_SECONDS = 30 * _DAY_SECONDS


@functools.cache
def _read_source(module: str) -> str:
    return Path(sys.modules[module].__file__ or "").read_text("utf-8")


@functools.cache
def compute_source_digest(module: str) -> bytes:
    """Hash a module and the modules of ours that it imports, transitively. This module generates no code."""
    prefixes = ("unstill.", module.partition(".")[0] + ".")
    visited, pending = set(), [module]
    while pending:
        visited.add(name := pending.pop())
        for parent, names in _IMPORT.findall(_read_source(name)):
            imported = [parent, *(f"{parent}.{child}".lstrip(".") for child in re.findall(r"[\w.]+", names))]
            pending += {other for other in imported if other.startswith(prefixes) and other in sys.modules} - visited
        pending = [other for other in pending if other != __name__]
    return hashlib.sha256("".join(map(_read_source, sorted(visited))).encode()).digest()


@functools.cache
def prune_cache(directory: Path) -> None:
    """Delete entries unused for 30 days, once per process. Newer ones may belong to another installed version."""
    with suppress(OSError):
        for path in directory.iterdir():
            with suppress(OSError):
                if _ENTRY_NAME.fullmatch(path.name) and time.time() - path.stat().st_mtime > _MAX_UNUSED_SECONDS:
                    path.unlink()


class CacheEntry:
    """One file of the cache. If `module`'s source is unreadable or the directory is read-only, it is never found."""

    def __init__(self, name: str, key: tuple[Any, ...], module: str) -> None:
        self._source_digest = b""
        with suppress(OSError, AttributeError, KeyError):
            self._source_digest = compute_source_digest(module)
        versions = _ENTRY_FORMAT, sys.version, numba.__version__, llvmlite.__version__, np.__version__
        key_digest = hashlib.sha256(repr((*key, versions, self._source_digest)).encode()).hexdigest()
        self.path = get_cache_directory() / f"{name}-{key_digest[:20]}"

    def read(self) -> bytes | None:
        """Return the payload, or None if the file is missing or damaged."""
        try:
            stored = self.path.read_bytes()
        except OSError:
            return None
        digest, payload = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
        if not self._source_digest or digest != hashlib.sha256(self._source_digest + payload).digest():
            return None
        with suppress(OSError):
            if time.time() - self.path.stat().st_mtime > _DAY_SECONDS:
                os.utime(self.path)  # `prune_cache` reads the modification time as the time of last use
        return payload

    def write(self, payload: bytes) -> None:
        if self._source_digest:
            with suppress(OutputError), write_file_atomically(self.path) as temporary_path:
                temporary_path.write_bytes(hashlib.sha256(self._source_digest + payload).digest() + payload)
            prune_cache(self.path.parent)


class KernelCache(caching.NullCache):
    """Numba's cache interface for one kernel, with a `CacheEntry` for each signature."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._module, self._name = function.__module__, f"{function.__module__}.{function.__name__}"
        with suppress(OSError, AttributeError, KeyError):
            compute_source_digest(self._module)  # at import, in case the files change while the process runs

    def get_entry(self, signature: Any, codegen: Any) -> CacheEntry:
        arguments = tuple(sigutils.normalize_signature(signature)[0])
        return CacheEntry(self._name, (arguments, codegen.magic_tuple()), self._module)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        if (payload := self.get_entry(signature, target_context.codegen()).read()) is None:
            return None
        rtsys.initialize(target_context)  # all that running needs; a full refresh costs 0.2 s more
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:
            self.get_entry(signature, result.codegen).write(serialize.dumps(result._reduce()))


@contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """Compilation allocates millions of objects, and collection would take a tenth of its time."""
    with global_compiler_lock:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_enabled:
                gc.enable()


def enable_caching(dispatcher: Any) -> Any:
    """Attach a `KernelCache` to a Numba dispatcher, and return the dispatcher."""
    dispatcher._cache = cache = KernelCache(dispatcher.py_func)
    load_or_compile, name = dispatcher.compile, dispatcher.py_func.__name__

    def compile_signature(signature: Any) -> Any:
        with _disable_garbage_collection(), ExitStack() as stack:
            path = cache.get_entry(signature, dispatcher.targetctx.codegen()).path
            if not os.access(path, os.R_OK):
                stack.enter_context(report_compilation(name))
                with suppress(OSError):  # wait for another process that is compiling this kernel, and load its result
                    lock_path = path.parent / "locks" / path.name.rpartition("-")[0]
                    stack.enter_context(FileLock(lock_path, timeout=_LOCK_TIMEOUT_SECONDS))
            return load_or_compile(signature)

    dispatcher.compile = compile_signature
    return dispatcher


if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would deadlock on that thread's lock.
    os.register_at_fork(
        before=global_compiler_lock._lock.acquire,
        after_in_parent=global_compiler_lock._lock.release,
        after_in_child=global_compiler_lock._lock.release,
    )
