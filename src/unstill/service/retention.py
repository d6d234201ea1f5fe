"""Deletes old events by age, and the oldest files by size and by free space."""

import time

from unstill.core.redaction import get_logger
from unstill.service.config import RetentionConfig
from unstill.service.media import MediaDirectory
from unstill.service.store import EventStore

BATCH_SIZE = 200
"""Events per transaction. Files are deleted before their rows, so a crash leaves at most this many stale rows."""

_SECONDS_PER_DAY = 86_400
_MAX_BATCH_COUNT = 25  # per pass, so that a large deletion does not delay shutdown
_MAX_CLOCK_ADJUSTMENT = 60.0

_logger = get_logger(__name__)


class GuardedClock:
    """Unix time that accepts a forward step only after it has lasted a day, so a wrong clock deletes nothing."""

    def __init__(self, last_run_time: float) -> None:
        self._accepted_at = time.monotonic()
        self._offset = min(time.time(), last_run_time + _SECONDS_PER_DAY) - self._accepted_at

    def get_time(self) -> float:
        now = time.monotonic()
        offset = time.time() - now
        if offset <= self._offset + _MAX_CLOCK_ADJUSTMENT or now - self._accepted_at > _SECONDS_PER_DAY:
            self._offset, self._accepted_at = offset, now
        return now + self._offset


class RetentionPolicy:
    def __init__(self, config: RetentionConfig, store: EventStore, media: MediaDirectory) -> None:
        self._config, self._store, self._media = config, store, media
        self._clock = GuardedClock(store.database.last_run_time)

    def get_cutoff_time(self) -> float:
        """Return the Unix time before which records are deleted."""
        return self._clock.get_time() - self._config.max_days * _SECONDS_PER_DAY

    def apply_limits(self) -> None:
        cutoff = self.get_cutoff_time()
        # Size comes first: it needs no write before it frees space, so it also works on a full disk.
        for _ in range(_MAX_BATCH_COUNT):
            if not (self._delete_excess_media() | self._delete_expired_events(cutoff)):
                break
        self._store.delete_expired_records(cutoff, BATCH_SIZE * _MAX_BATCH_COUNT)

    def _delete_expired_events(self, cutoff: float) -> bool:
        # The lock keeps an event from being starred between its selection and its deletion.
        with self._store.database.write_lock:
            if events := self._store.list_expired_events(cutoff, BATCH_SIZE):
                for event in events:
                    self._media.delete_files(event)
                self._store.delete_events(event.id for event in events)
        return bool(events)

    def _delete_excess_media(self) -> bool:
        """Delete files but keep their events: rows take little space, and a disk that fills must not erase history."""
        excess_size = max(
            self._store.get_media_size() - self._config.max_size, self._media.min_free - self._media.get_free_space()
        )
        if excess_size <= 0:
            return False
        event_ids = []
        with self._store.database.write_lock:
            for event in self._store.list_deletable_media(BATCH_SIZE):
                self._media.delete_files(event)
                event_ids.append(event.id)
                if (excess_size := excess_size - event.size) <= 0:
                    break
            if event_ids:
                self._store.clear_media(event_ids)
                _logger.debug("Deleted the files of %d events to free space.", len(event_ids))
        return bool(event_ids)
