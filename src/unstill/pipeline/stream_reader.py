"""Connections to a live source, reopened with exponential backoff after each failure."""

import time
from collections.abc import Callable, Iterator

from unstill.core.errors import InputError
from unstill.core.redaction import get_logger
from unstill.pipeline.stop_token import StopToken

_FIRST_RETRY_INTERVAL = 1.0

_logger = get_logger(__name__)


class StreamReader[Connection]:
    """Iterate to get one connection after another. The caller reads and closes each, and calls `mark_frame`.

    Asking for the next connection means that the previous one was lost. Iteration ends when `stop` is set or
    `should_retry` returns False. The start and the end of each outage are logged once.

    Parameters
    ----------
    name : str
        The source's name in log messages.
    connect : callable
        Returns an open connection, or raises InputError.
    max_retry_interval : float
        The upper bound, in seconds, of the wait between attempts.
    should_retry : callable, optional
        Called after each failure.
    on_outage : callable, optional
        Called with the cause when an outage starts, which includes a failure of the first attempt.

    Attributes
    ----------
    is_connected : bool
        Whether the current connection has delivered a frame.
    failure : str or None
        The cause of the latest failure, until the next frame. The caller may set it when it loses a connection.
    """

    def __init__(
        self,
        name: str,
        connect: Callable[[], Connection],
        stop: StopToken,
        *,
        max_retry_interval: float = 10.0,
        should_retry: Callable[[], bool] = lambda: True,
        on_outage: Callable[[str], object] | None = None,
    ) -> None:
        self._name, self._connect, self._stop = name, connect, stop
        self._max_retry_interval, self._should_retry, self._on_outage = max_retry_interval, should_retry, on_outage
        self._retry_interval = _FIRST_RETRY_INTERVAL
        self._last_frame_time = time.monotonic()
        self._is_in_outage = False
        self.is_connected = False
        self.failure: str | None = None

    @property
    def outage_seconds(self) -> float:
        """The wall-clock seconds since the last frame, or since construction if there has been none."""
        return time.monotonic() - self._last_frame_time

    def mark_frame(self) -> None:
        """Record that a frame has arrived. This ends any outage, and resets the backoff."""
        if self._is_in_outage:
            _logger.info("%s is delivering frames after %.0f s without any.", self._name, self.outage_seconds)
        self._last_frame_time, self._retry_interval = time.monotonic(), _FIRST_RETRY_INTERVAL
        self._is_in_outage, self.is_connected, self.failure = False, True, None

    def __iter__(self) -> Iterator[Connection]:
        while not self._stop.is_stopped:
            try:
                connection = self._connect()
            except InputError as error:
                self.failure = str(error)
            else:
                yield connection
            was_connected, self.is_connected = self.is_connected, False
            if self._stop.is_stopped:
                return
            self.failure = self.failure or ("The connection ended." if was_connected else "It delivered no frames.")
            if not self._should_retry():
                return
            if not self._is_in_outage:
                self._report_outage(self.failure)
            self._stop.wait(retry_interval := min(self._retry_interval, self._max_retry_interval))
            self._retry_interval = 2 * retry_interval

    def _report_outage(self, cause: str) -> None:
        self._is_in_outage = True
        _logger.warning("%s Retrying.", cause if self._name in cause else f"{self._name} is unavailable. {cause}")
        if self._on_outage:
            self._on_outage(cause)
