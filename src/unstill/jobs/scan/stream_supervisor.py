"""Several live inputs at once, each on its own thread. Their messages are delivered on the caller's thread."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from urllib.parse import urlsplit

from unstill.core.errors import OutputError
from unstill.events.records import Event, FileResult, Gap
from unstill.jobs.scan.config import ScanConfig
from unstill.jobs.scan.inputs import ScanInput, sanitize_filename
from unstill.jobs.scan.scan_directory import ScanDirectory
from unstill.jobs.scan.stream_worker import StreamMessage, StreamWorker
from unstill.pipeline.stop_token import StopToken

RECONNECT_TIMEOUT = 300.0
STARTUP_TIMEOUT = 5.0
_POLL_INTERVAL = 0.5  # On Windows, a wait without a timeout cannot be interrupted by Ctrl-C.


def get_stream_name(scan_input: ScanInput) -> str:
    """Return the host or file name and the current time, so that each run has its own output directory."""
    name = "stdin" if scan_input.path == "-" else scan_input.absolute_path.stem
    if scan_input.source and scan_input.source.kind == "url":
        name = "stream"
        with suppress(ValueError):
            name = urlsplit(scan_input.path).hostname or name
    return f"{sanitize_filename(name)}-{datetime.now():%Y%m%d-%H%M%S}"


class StreamSupervisor:
    """Runs a `StreamWorker` for each input. The failure of one input does not affect the others.

    A lost input is retried for `reconnect_timeout` seconds. If that is None, it is retried while any other input
    delivers frames, and otherwise for `RECONNECT_TIMEOUT`, or for `STARTUP_TIMEOUT` if no running input ever has.

    Attributes
    ----------
    results : list of FileResult
        One for each input. They are modified only on the caller's thread.
    was_interrupted : bool
        Whether Ctrl-C stopped an input that has an end, before that end.
    """

    def __init__(
        self,
        inputs: list[ScanInput],
        config: ScanConfig,
        directory: ScanDirectory | None,
        reconnect_timeout: float | None,
    ) -> None:
        self._directory, self._reconnect_timeout, self._stop = directory, reconnect_timeout, StopToken()
        self._messages: queue.SimpleQueue[tuple[StreamWorker, StreamMessage | OutputError | None]] = queue.SimpleQueue()
        self._workers = [
            StreamWorker(
                scan_input, config, self._stop, lambda *message: self._messages.put(message), self._should_retry
            )
            for scan_input in inputs
        ]
        self._running_workers = set(self._workers)
        self.results = [FileResult(path=scan_input.path) for scan_input in inputs]
        self.was_interrupted = False

    def run(self, stop: StopToken, on_message: Callable[[Event | Gap], None], on_idle: Callable[[], None]) -> None:
        """Return when all inputs have ended, or after `stop` or Ctrl-C. `on_idle` is called between messages."""
        stop.add_callback(self._stop.stop)
        for worker in self._workers:
            threading.Thread(target=self._run_worker, args=[worker], name="unstill-stream", daemon=True).start()
        try:
            self._deliver_messages(on_message, on_idle)
        except KeyboardInterrupt:
            self._stop.stop()
            self._deliver_messages(on_message, on_idle)
            self.was_interrupted = any(worker.is_incomplete for worker in self._workers)
        except BaseException:
            self._stop.stop()
            with suppress(OutputError):  # The open events are still recorded.
                self._deliver_messages(lambda _message: None, lambda: None)
            raise
        finally:
            stop.remove_callback(self._stop.stop)

    def _run_worker(self, worker: StreamWorker) -> None:
        try:
            worker.run()
        except OutputError as error:
            self._messages.put((worker, error))
        finally:
            self._messages.put((worker, None))

    def _should_retry(self, worker: StreamWorker) -> bool:
        if self._reconnect_timeout is not None:
            return worker.reader.outage_seconds < self._reconnect_timeout
        started_workers = [other for other in self._running_workers.copy() if other.has_frames]
        if not started_workers:
            return worker.reader.outage_seconds < STARTUP_TIMEOUT or any(
                other is not worker and other.reader.failure is None for other in self._running_workers.copy()
            )
        return any(other.reader.outage_seconds < RECONNECT_TIMEOUT for other in started_workers)

    def _deliver_messages(self, on_message: Callable[[Event | Gap], None], on_idle: Callable[[], None]) -> None:
        while self._running_workers:
            with suppress(queue.Empty):
                worker, message = self._messages.get(timeout=_POLL_INTERVAL)
                if message is None:
                    self._running_workers.remove(worker)
                elif isinstance(message, OutputError):
                    raise message
                else:
                    self._record_message(worker, message)
                    if not isinstance(message, FileResult):
                        on_message(message)
            if self._messages.empty():
                on_idle()

    def _record_message(self, worker: StreamWorker, message: StreamMessage) -> None:
        index, name = self._workers.index(worker), worker.input.name
        if isinstance(message, FileResult):
            message.events, self.results[index] = self.results[index].events, message
            if self._directory and message.frames:
                self._directory.save_stream_status(name, message)
        elif isinstance(message, Event):
            self.results[index].events.append(message)
            if self._directory:
                self._directory.append_stream_event(name, message)
