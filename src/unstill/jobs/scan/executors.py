"""Where tasks run: in this process, in local worker processes, or on a Dask cluster. Each is an `Executor`."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import Context
from typing import Any, NamedTuple

lazy import psutil
lazy from loky import BrokenProcessPool, ProcessPoolExecutor

from unstill.core.errors import InputError, UsageError
from unstill.core.optional_imports import import_extra
from unstill.core.redaction import redact_url
from unstill.kernels.threads import set_threads


class Workers(NamedTuple):
    """`size` is the number of tasks that run at once, or 0 if each runs in the caller when it is submitted."""

    executor: Executor
    size: int


class InlineExecutor(Executor):
    """Runs each task at once. As in a worker, the task does not see the caller's context variables."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(Context().run(function, *args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class IsolatedProcessPool(ThreadPoolExecutor):
    """Each thread drives its own process, so a file that crashes a decoder fails one task and not the whole pool."""

    def __init__(self, process_count: int, threads_per_process: int) -> None:
        super().__init__(process_count, "unstill-scan")
        self._threads_per_process = threads_per_process
        self._processes: dict[int, Any] = {}

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._run_task, function, args, kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait=False, cancel_futures=True)
        for process in list(self._processes.values()):
            process.shutdown(kill_workers=True)
        super().shutdown(wait)

    def _run_task(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        thread_id = threading.get_ident()
        if thread_id not in self._processes:
            self._processes[thread_id] = ProcessPoolExecutor(
                1,
                initializer=_initialize_worker,
                initargs=(os.getpid(), self._threads_per_process),
                env={"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": str(self._threads_per_process)},
            )
        try:
            return self._processes[thread_id].submit(function, *args, **kwargs).result()
        except BrokenProcessPool:
            del self._processes[thread_id]
            raise InputError("The worker that was reading it crashed, or ran out of memory.") from None


def _initialize_worker(parent_id: int, thread_count: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    set_threads(thread_count)
    threading.Thread(target=_exit_with_parent, args=[parent_id], daemon=True).start()


def _exit_with_parent(parent_id: int) -> None:
    with suppress(psutil.Error):
        parent = psutil.Process(parent_id)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    os._exit(1)


@contextmanager
def start_local_workers(core_count: int, task_count: int, bytes_per_worker: float) -> Iterator[Workers]:
    """Yield one process for each core, limited by the tasks and the memory. Spare cores become threads."""
    count = max(min(core_count, task_count, int(psutil.virtual_memory().available / bytes_per_worker)), 1)
    with IsolatedProcessPool(count, core_count // count) as pool:
        yield Workers(pool, count)


@contextmanager
def connect_cluster(address: str) -> Iterator[Workers]:
    """Yield the workers of a Dask scheduler. They must see the inputs and the output at the same absolute paths."""
    distributed = import_extra("distributed", "--cluster")
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except OSError, ValueError:
        raise UsageError(f"No Dask scheduler answers at {redact_url(address)}.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError:
            raise UsageError(f"The Dask scheduler at {redact_url(address)} has no workers.") from None
        yield Workers(_SingleThreadedExecutor(client.get_executor(pure=False)), sum(client.nthreads().values()))


class _SingleThreadedExecutor(Executor):
    """Limits each task to one thread, since Dask already runs a task on each core."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._executor.submit(_run_single_threaded, function, args, kwargs)


def _run_single_threaded(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    set_threads(1)
    return function(*args, **kwargs)
