"""One pool of threads that runs kernels over parts of a frame. This module does not load Numba."""

import functools
import itertools
import operator
import os
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any

from unstill.core.errors import UsageError

MAX_THREADS = 1024

_thread_count: int | None = None


def count_available_cores() -> int:
    """Return the number of CPUs that this process may use."""
    return os.process_cpu_count() or 1


def set_threads(count: int | None = None) -> None:
    """Set how many threads a model may use. It never changes a result.

    Parameters
    ----------
    count : int, optional
        By default, the number of cores that this process may use.
    """
    global _thread_count
    if count is not None and not (hasattr(count, "__index__") and 1 <= count <= MAX_THREADS):
        raise UsageError(f"The number of threads must be an integer from 1 to {MAX_THREADS}, not {count!r}.")
    _thread_count = None if count is None else operator.index(count)


def get_threads() -> int:
    """Return the number of threads that a model may use."""
    return _thread_count or count_available_cores()


@functools.lru_cache(maxsize=256)
def _split_range(total: int, threads: int, grain: int) -> tuple[tuple[int, int], ...]:
    """Split `range(total)` into parts of decreasing size, so that threads with uneven load finish together."""
    min_size, edges = max(grain // 3, total // (8 * threads), 1), [0]
    while (remaining := total - edges[-1]) >= 2 * min_size:
        edges.append(edges[-1] + max(2 * remaining // (2 * threads + 1), min_size))
    return tuple(itertools.pairwise([*edges, total]))


class _Job:
    """The parts of one `parallel_for` call. Each participating thread takes the next part until none is left."""

    def __init__(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], parts: Sequence[tuple[int, int]]
    ) -> None:
        self.function, self.arguments = function, arguments
        self.parts = list(reversed(parts))
        self.results: SimpleQueue[BaseException | None] = SimpleQueue()

    def run_parts(self) -> None:
        while True:
            try:
                start, stop = self.parts.pop()
            except IndexError:
                return
            try:
                self.function(*self.arguments, start, stop)
            except BaseException as error:
                self.results.put(error)
            else:
                self.results.put(None)


class _Pool:
    def __init__(self) -> None:
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        self._size = 0
        self._resize_lock = threading.Lock()

    def _run_worker(self) -> None:
        while True:
            self._jobs.get().run_parts()

    def submit(self, job: _Job, worker_count: int) -> None:
        with self._resize_lock:
            while self._size < worker_count:
                threading.Thread(target=self._run_worker, name="unstill-kernels", daemon=True).start()
                self._size += 1
        for _ in range(worker_count):
            self._jobs.put(job)


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Pool.__init__(_pool))  # the child has none of the threads


def parallel_for(function: Callable[..., Any], *arguments: Any, total: int, grain: int = 1) -> None:
    """Call `function(*arguments, start, stop)` on parts that together cover `range(total)`, in parallel.

    `grain` is the minimum number of items for a thread: about 50 microseconds of work. The calling thread also runs
    parts, so a call never waits for a pool that is busy with other models.
    """
    max_threads = total // max(grain, 1)
    threads = min(get_threads(), max_threads) if max_threads > 1 else 1
    if threads == 1:
        function(*arguments, 0, total)
        return
    parts = _split_range(total, threads, grain)
    job = _Job(function, arguments, parts)
    _pool.submit(job, threads - 1)
    job.run_parts()
    for error in [job.results.get() for _ in parts]:
        if error:
            raise error
