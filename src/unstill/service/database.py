"""Connections to the SQLite file: one serialised writer, and a short-lived connection for each reader."""

import math
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib import resources
from pathlib import Path

from unstill.core.errors import InputError, OutputError
from unstill.core.redaction import get_logger

DATABASE_NAME = "events.sqlite3"
SCHEMA_VERSION = 1

_APPLICATION_ID = 0x554E5354  # "UNST"
_MAX_IDLE_WAL_BYTES = 8 << 20
_BUSY_TIMEOUT = 0.5
_MAX_DEFERRED_WRITES = 20_000

_logger = get_logger(__name__)


class Database:
    def __init__(self, directory: Path) -> None:
        self.path = directory / DATABASE_NAME
        self.last_run_time = max(
            (path.stat().st_mtime for path in directory.glob(f"{DATABASE_NAME}*")), default=math.inf
        )
        """The Unix time of the last write before this run."""
        self.write_lock = threading.RLock()
        self.write_error: str | None = None
        """Why writes are being deferred, if they are."""
        self._deferred_writes: deque[Callable[[], object]] = deque(maxlen=_MAX_DEFERRED_WRITES)
        self._is_closed = False
        try:
            self._writer = self._connect()
        except sqlite3.Error as error:
            raise OutputError(f"Cannot open the event store {self.path}: {error}.") from None
        try:
            self._prepare_schema()
        except (sqlite3.Error, InputError) as error:
            self._writer.close()
            raise InputError(f"Cannot open the event store {self.path}: {error}.") from None

    def close(self) -> None:
        with self.write_lock:
            self.flush_writes()
            self._is_closed = True
            self._writer.close()

    def submit_write(self, operation: Callable[[], object]) -> None:
        """Run `operation` in a transaction. If the disk is full or failing, keep it for `flush_writes`."""
        with self.write_lock:
            self._deferred_writes.append(operation)
            self.flush_writes()

    def flush_writes(self) -> None:
        """Run the deferred writes in order, up to the first that fails."""
        with self.write_lock:
            while self._deferred_writes and not self._is_closed:
                operation = self._deferred_writes.popleft()
                try:
                    with self.begin_write():
                        operation()
                except sqlite3.DatabaseError as error:
                    if not self.write_error:
                        _logger.error("Cannot write to %s: %s. Records are kept in memory.", self.path, error)
                    self.write_error = str(error)
                    self._deferred_writes.appendleft(operation)
                    return
            self.write_error = None

    @contextmanager
    def begin_write(self) -> Iterator[sqlite3.Connection]:
        """Yield the connection inside a transaction. A nested call joins the outer transaction."""
        with self.write_lock:
            if self._writer.in_transaction:
                yield self._writer
                return
            self._writer.execute("BEGIN IMMEDIATE")
            with self._writer:
                yield self._writer

    @contextmanager
    def begin_read(self) -> Iterator[sqlite3.Connection]:
        """Yield a consistent view. No reader outlives its query, so none prevents WAL checkpoints."""
        with closing(self._connect()) as connection:
            connection.execute("BEGIN")
            yield connection

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=_BUSY_TIMEOUT, isolation_level=None, check_same_thread=False)
        connection.row_factory = sqlite3.Row
        return connection

    def _prepare_schema(self) -> None:
        execute = self._writer.execute
        is_empty = not execute("SELECT 1 FROM sqlite_schema").fetchone()
        if not is_empty and execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise InputError("another program wrote it")
        if (version := execute("PRAGMA user_version").fetchone()[0]) > SCHEMA_VERSION:
            raise InputError(f"its schema version is {version}, and this release of unstill reads {SCHEMA_VERSION}")
        # synchronous=FULL keeps announced events through a power cut as well as through a crash.
        self._writer.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
            f"PRAGMA journal_size_limit = {_MAX_IDLE_WAL_BYTES};"
        )
        if is_empty:
            schema = resources.read_text("unstill.service", "schema.sql")
            self._writer.executescript(
                f"BEGIN; {schema} PRAGMA application_id = {_APPLICATION_ID};"
                f"PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;"
            )
