"""The thread on which one camera does all its disk I/O, so that a slow disk does not delay analysis."""

import queue
import threading
from collections.abc import Callable
from functools import partial

from unstill.core.redaction import get_logger
from unstill.service.availability import AvailabilityLog
from unstill.service.recorder import EventRecorder

_TIMER_INTERVAL = 1.0
_MAX_PENDING_TASKS = 256

_logger = get_logger(__name__)


class CameraWriter:
    def __init__(self, name: str, recorder: EventRecorder, availability: AvailabilityLog) -> None:
        self.recorder, self.availability, self._name = recorder, availability, name
        self._tasks: queue.Queue[Callable[[], object]] = queue.Queue(_MAX_PENDING_TASKS)
        self.thread = threading.Thread(target=self._run_tasks, name=f"unstill-{name}-writer", daemon=True)

    def submit[**P](self, function: Callable[P, object], *arguments: P.args, **options: P.kwargs) -> None:
        """Call `function` after all that was submitted before it."""
        self._tasks.put(partial(function, *arguments, **options))

    def request_stop(self) -> None:
        """Make the thread end after the tasks that are pending. `submit` then raises `queue.ShutDown`."""
        self._tasks.shutdown()

    def _run_tasks(self) -> None:
        while True:
            try:
                self._run_task(self._tasks.get(timeout=_TIMER_INTERVAL))
            except queue.Empty:
                pass
            except queue.ShutDown:
                break
            self._run_task(self.availability.update_timers)
        self._run_task(self.recorder.finish_event)
        self._run_task(self.availability.mark_stopped)

    def _run_task(self, task: Callable[[], object]) -> None:
        try:
            task()
        except Exception:
            _logger.exception("%s: recording failed.", self._name)
