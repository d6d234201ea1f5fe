"""Cooperative cancellation of frame loops."""

import threading
from collections.abc import Callable


class StopToken:
    """A thread-safe request to stop. Pass it to a job as ``stop=``, and call `stop` from any thread.

    Examples
    --------
    >>> token = StopToken()
    >>> token.stop()
    >>> token.is_stopped
    True
    """

    def __init__(self) -> None:
        self._event = threading.Event()
        self._lock = threading.RLock()
        self._callbacks: list[Callable[[], None]] = []

    @property
    def is_stopped(self) -> bool:
        return self._event.is_set()

    def stop(self) -> None:
        """Set the token, and call each registered callback once."""
        with self._lock:
            self._event.set()
            callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            callback()

    def wait(self, timeout: float | None = None) -> bool:
        """Block until `stop` is called or `timeout` seconds have passed, and return `is_stopped`."""
        return self._event.wait(timeout)

    def add_callback(self, callback: Callable[[], None]) -> None:
        """Call `callback` on the thread that calls `stop`, or immediately if the token is already set."""
        with self._lock:
            if not self.is_stopped:
                self._callbacks.append(callback)
                return
        callback()

    def remove_callback(self, callback: Callable[[], None]) -> None:
        """Unregister `callback` if it is registered."""
        with self._lock:
            if callback in self._callbacks:
                self._callbacks.remove(callback)
