"""The tables that let delivery continue after a restart."""

import json
import threading
from collections.abc import Iterable

import msgspec

from unstill.service.database import Database
from unstill.service.records import Notification


class Outbox:
    """Rows of sinks that are no longer configured are deleted on opening."""

    def __init__(self, database: Database, sink_keys: Iterable[str]) -> None:
        self._database, self._id_lock = database, threading.Lock()
        with database.begin_read() as connection:
            self._last_id: int = connection.execute("SELECT ifnull(max(id), 0) FROM outbox").fetchone()[0]
        keys = json.dumps(list(sink_keys))
        for table in "outbox", "announcements":
            self._submit(f"DELETE FROM {table} WHERE sink NOT IN (SELECT value FROM json_each(?))", keys)

    def allocate_row_id(self) -> int:
        with self._id_lock:
            self._last_id += 1
            return self._last_id

    def list_notifications(self, sink_key: str) -> list[tuple[int, Notification]]:
        with self._database.begin_read() as connection:
            rows = connection.execute("SELECT id, notification FROM outbox WHERE sink = ? ORDER BY id", [sink_key])
            return [(row_id, msgspec.json.decode(text, type=Notification)) for row_id, text in rows]

    def insert_notification(self, row_id: int, sink_key: str, notification: Notification) -> None:
        with self._database.begin_write() as connection:
            text = msgspec.json.encode(notification).decode()
            connection.execute("INSERT INTO outbox VALUES (?, ?, ?)", [row_id, sink_key, text])

    def delete_notification(self, row_id: int) -> None:
        self._submit("DELETE FROM outbox WHERE id = ?", row_id)

    def list_announced_subjects(self, sink_key: str) -> set[str]:
        with self._database.begin_read() as connection:
            return {
                row[0] for row in connection.execute("SELECT subject FROM announcements WHERE sink = ?", [sink_key])
            }

    def set_announcements(self, subject: str, sink_keys: Iterable[str]) -> None:
        with self._database.begin_write() as connection:
            connection.execute("DELETE FROM announcements WHERE subject = ?", [subject])
            connection.executemany("INSERT INTO announcements VALUES (?, ?)", [(subject, key) for key in sink_keys])

    def _submit(self, query: str, *parameters: object) -> None:
        def execute_query() -> None:
            with self._database.begin_write() as connection:
                connection.execute(query, parameters)

        self._database.submit_write(execute_query)
