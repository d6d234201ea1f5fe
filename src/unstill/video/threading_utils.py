"""Producer and consumer threads that overlap reading and writing with the caller's work."""

import ctypes
import os
import queue
import threading
import weakref
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any

from unstill.core.errors import UsageError

_MAX_QUEUED_PIXELS = 16_000_000

_codec_owners: weakref.WeakSet[Any] = weakref.WeakSet()


def leak_after_fork[T](codec_owner: T) -> T:
    """Never free `codec_owner` in a forked child: freeing a codec joins its threads, which the child does not have."""
    _codec_owners.add(codec_owner)
    return codec_owner


def _leak_codec_owners() -> None:
    for codec_owner in _codec_owners:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(codec_owner))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leak_codec_owners)


def check_not_forked(process_id: int) -> None:
    if os.getpid() != process_id:
        raise UsageError("This loop over a video began before the process forked. Begin a new one in the child.")


def compute_queue_size(pixel_count: int) -> int:
    """Return the capacity of a queue of frames with `pixel_count` pixels each. It covers one batch of a model."""
    return min(max(_MAX_QUEUED_PIXELS // pixel_count, 2), 32)


def prefetch_items[T](items: Generator[T], item_queue: queue.Queue[T], join_timeout: float = 1.0) -> Generator[T]:
    """Yield `items`, which a thread produces into `item_queue` and closes at the end.

    Any thread can end the iteration with ``item_queue.shutdown(immediate=True)``. The producer may be blocked on a
    network read, so it is joined for at most `join_timeout` seconds.
    """
    errors: list[BaseException] = []

    def produce_items() -> None:
        try:
            with suppress(queue.ShutDown), closing(items):
                for item in items:
                    item_queue.put(item)
        except BaseException as error:
            errors.append(error)
        item_queue.shutdown()

    thread, process_id = threading.Thread(target=produce_items, name="unstill-reader", daemon=True), os.getpid()
    thread.start()
    try:
        with suppress(queue.ShutDown):
            while True:
                yield item_queue.get()
                check_not_forked(process_id)
        if errors:
            raise errors.pop()
    finally:
        if os.getpid() == process_id:
            item_queue.shutdown(immediate=True)
            if thread is not threading.current_thread():
                thread.join(join_timeout)


class BackgroundWorker:
    """A thread pool with at most `depth` pending calls of `function`. A later `put` or `finish` raises their errors."""

    def __init__(self, function: Callable[..., None], threads: int, depth: int) -> None:
        self._function, self._max_pending = function, threads + depth
        self._executor = ThreadPoolExecutor(threads, thread_name_prefix="unstill-writer")
        self._pending: deque[Future[None]] = deque()

    def put(self, *arguments: Any) -> None:
        while self._pending and (self._pending[0].done() or len(self._pending) >= self._max_pending):
            self._pending.popleft().result()
        self._pending.append(self._executor.submit(self._function, *arguments))

    def finish(self) -> None:
        self._executor.shutdown()
        while self._pending:
            self._pending.popleft().result()

    def close(self) -> None:
        """Cancel the calls that have not started."""
        self._executor.shutdown(cancel_futures=True)
