"""Records the periods in which a camera was not watched, including those in which the service was not running."""

import math
import time
from functools import partial

from msgspec.structs import replace

from unstill.service.config import CameraOptions
from unstill.service.notifications.dispatcher import Dispatcher
from unstill.service.records import OfflinePeriod, convert_timestamp
from unstill.service.store import FIRST_WATCHED_KEY, EventStore

_NOT_RUNNING = "The service was not running."
_LAST_WATCHED_KEY = "last_watched"
_HEARTBEAT_INTERVAL = 60.0


class AvailabilityLog:
    """One thread at a time may call its methods."""

    def __init__(self, options: CameraOptions, store: EventStore, dispatcher: Dispatcher) -> None:
        self._camera, self._offline_delay = options.name, options.offline_delay
        self._store, self._dispatcher = store, dispatcher
        self._announcement_time = self._heartbeat_time = math.inf
        if not store.get_camera_state(self._camera, FIRST_WATCHED_KEY, float):
            self._save_current_time(FIRST_WATCHED_KEY)
        self._period = store.get_open_offline_period(self._camera)
        if self._period is None:  # the first start, or the first after a crash
            self._open_period(
                store.get_camera_state(self._camera, _LAST_WATCHED_KEY, float) or time.time(), _NOT_RUNNING
            )

    def mark_online(self, timestamp: float) -> None:
        if period := self._period:
            self._period, self._announcement_time, self._heartbeat_time = None, math.inf, -math.inf
            self._dispatcher.publish_offline_period(_close_period(period, timestamp))
            self.update_timers()

    def mark_offline(self, timestamp: float, cause: str) -> None:
        """`timestamp` is the Unix time of the last frame, or of the failure if no frame has arrived."""
        if self._period and self._period.cause == _NOT_RUNNING:
            self._save_period(_close_period(self._period, timestamp))
            self._period = None
        if self._period is None:
            self._open_period(timestamp, cause)
        self._announcement_time = min(self._announcement_time, time.monotonic() + self._offline_delay)
        self.update_timers()

    def add_gap(self, start_time: float, end_time: float) -> None:
        """Store, without announcing it, a period in which the connection stayed open but no frame was analysed."""
        period = OfflinePeriod(
            camera=self._camera, start=convert_timestamp(start_time), cause="No frames were analysed."
        )
        self._save_period(_close_period(period, end_time))

    def mark_stopped(self) -> None:
        if self._period is None:
            self._open_period(time.time(), _NOT_RUNNING)

    def update_timers(self) -> None:
        """Announce an outage that has lasted `offline_delay`, and store a heartbeat, which dates a crash."""
        now = time.monotonic()
        if self._period and now >= self._announcement_time:
            self._announcement_time = math.inf
            self._dispatcher.publish_offline_period(self._period)
        if self._period is None and now >= self._heartbeat_time:
            self._heartbeat_time = now + _HEARTBEAT_INTERVAL
            self._save_current_time(_LAST_WATCHED_KEY)

    def _open_period(self, start_time: float, cause: str) -> None:
        self._period = OfflinePeriod(camera=self._camera, start=convert_timestamp(start_time), cause=cause)
        self._save_period(self._period)

    def _save_period(self, period: OfflinePeriod) -> None:
        self._store.database.submit_write(partial(self._store.save_offline_period, period))

    def _save_current_time(self, key: str) -> None:
        self._store.database.submit_write(partial(self._store.set_camera_state, self._camera, key, time.time()))


def _close_period(period: OfflinePeriod, timestamp: float) -> OfflinePeriod:
    return replace(period, end=max(convert_timestamp(timestamp), period.start))  # the clock may have been set back
