"""Reads and writes events, line crossings, offline periods and camera state."""

import json
import math
import sqlite3
import threading
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict

from unstill.service.database import Database
from unstill.service.records import EventObject, OfflinePeriod, StoredCrossing, StoredEvent, convert_timestamp

FIRST_WATCHED_KEY = "first_watched"

_PLAIN_COLUMNS = "status", "score", "width", "height", "snapshot", "clip", "size"
_IN_LIST = "IN (SELECT value FROM json_each(?))"


class EventFilter(NamedTuple):
    """None matches everything. `since` and `until` are Unix times that bound the start; `until` is exclusive."""

    camera: str | None = None
    zone: str | None = None
    label: str | None = None
    starred: bool = False
    since: float = -math.inf
    until: float = math.inf


class EventStore:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.revision = 0
        """Increases with each change, so that the page knows when to reload."""
        with database.begin_read() as connection:
            row = connection.execute("SELECT seq FROM sqlite_sequence WHERE name = 'events'").fetchone()
        self._last_id, self._id_lock = row[0] if row else 0, threading.Lock()

    def allocate_event_id(self) -> int:
        """Return a new ID without a write, so that an event can be announced while the disk is full."""
        with self._id_lock:
            self._last_id += 1
            return self._last_id

    def save_event(self, event: StoredEvent) -> None:
        """Insert or update an event. Only `set_starred` changes `starred`."""
        with self.database.begin_write() as connection:
            category = event.camera, json.dumps(sorted(event.zones)), json.dumps(sorted(event.labels))
            connection.execute("INSERT OR IGNORE INTO categories (camera, zones, labels) VALUES (?, ?, ?)", category)
            select_category = "SELECT id FROM categories WHERE (camera, zones, labels) = (?, ?, ?)"
            values = {
                "id": event.id,
                "category_id": connection.execute(select_category, category).fetchone()[0],
                "start_time": event.start.timestamp(),
                "end_time": event.end and event.end.timestamp(),
                "box": json.dumps(event.box),
            } | {name: getattr(event, name) for name in _PLAIN_COLUMNS}
            columns, placeholders = ", ".join(values), ", ".join(f":{name}" for name in values)
            connection.execute(
                f"INSERT INTO events ({columns}) VALUES ({placeholders}) "
                f"ON CONFLICT DO UPDATE SET ({columns}) = ({placeholders})",
                values,
            )
            connection.execute("DELETE FROM objects WHERE event_id = ?", [event.id])
            connection.executemany(
                "INSERT INTO objects VALUES (:event_id, :track_id, :box, :time, :label, :detail, :confidence)",
                [
                    asdict(each) | {"event_id": event.id, "box": json.dumps(each.box), "time": each.time.timestamp()}
                    for each in event.objects
                ],
            )
        self.revision += 1

    def set_starred(self, event_id: int, starred: bool) -> None:
        self._execute_write("UPDATE events SET starred = ? WHERE id = ?", starred, event_id)

    def get_event(self, event_id: int) -> StoredEvent | None:
        return next(iter(self._select_events("SELECT id FROM events WHERE id = ?", event_id)), None)

    def list_events(
        self, event_filter: EventFilter, limit: int = 100, cursor: tuple[float, int] | None = None
    ) -> list[StoredEvent]:
        """Return matching events, newest first. `cursor` is the (start, id) of the last event of the previous page."""
        cursor_time, cursor_id = cursor or (math.inf, 0)
        until = min(event_filter.until, math.nextafter(cursor_time, math.inf))
        return self._select_events(
            f"SELECT id FROM {self._format_source(event_filter, 'events_by_category')} "
            "AND start_time >= ? AND start_time < ? AND (start_time < ? OR id < ?) "
            "ORDER BY start_time DESC, id DESC LIMIT ?",
            *(event_filter.since, until, cursor_time, cursor_id, limit),
        )

    def count_events_by_interval(self, event_filter: EventFilter, interval: int) -> list[tuple[float, int]]:
        """Return (start, count) for each non-empty interval of this many seconds between `since` and `until`."""
        interval_count = math.ceil((event_filter.until - event_filter.since) / interval)
        starts = [event_filter.since + index * interval for index in range(interval_count)]
        with self.database.begin_read() as connection:
            # One index range for each interval needs no sorting, unlike GROUP BY.
            counts = connection.execute(
                f"SELECT (SELECT count(*) FROM {self._format_source(event_filter, 'events_by_time')} "
                "AND start_time >= starts.value AND start_time < min(starts.value + ?, ?)) FROM json_each(?) AS starts",
                [interval, event_filter.until, json.dumps(starts)],
            )
            return [(start, count) for start, (count,) in zip(starts, counts, strict=True) if count]

    def list_categories(self) -> list[tuple[int, str, list[str], list[str]]]:
        """Return the (id, camera, zones, labels) of each combination that has occurred."""
        rows = self._execute_read("SELECT id, camera, zones, labels FROM categories")
        return [(row["id"], row["camera"], json.loads(row["zones"]), json.loads(row["labels"])) for row in rows]

    def list_open_events(self) -> list[StoredEvent]:
        return self._select_events("SELECT id FROM events WHERE status = 'open'")

    def list_expired_events(self, cutoff: float, limit: int) -> list[StoredEvent]:
        return self._select_events(
            "SELECT id FROM events WHERE start_time < ? AND NOT starred AND status != 'open' "
            "ORDER BY start_time LIMIT ?",
            *(cutoff, limit),
        )

    def list_deletable_media(self, limit: int) -> list[StoredEvent]:
        """Return the oldest events that have files. The order is by ID, which no change of the clock affects."""
        query = "SELECT id FROM events WHERE size > 0 AND NOT starred AND status != 'open' ORDER BY id LIMIT ?"
        return sorted(self._select_events(query, limit), key=lambda event: event.id)

    def get_media_size(self) -> int:
        return int(self._execute_read("SELECT media_size FROM totals")[0][0])

    def delete_events(self, event_ids: Iterable[int]) -> None:
        self._execute_write(f"DELETE FROM events WHERE id {_IN_LIST}", json.dumps(list(event_ids)))

    def clear_media(self, event_ids: Iterable[int]) -> None:
        query = f"UPDATE events SET snapshot = NULL, clip = NULL, size = 0 WHERE id {_IN_LIST}"
        self._execute_write(query, json.dumps(list(event_ids)))

    def delete_expired_records(self, cutoff: float, limit: int) -> None:
        """Delete up to `limit` crossings and offline periods that ended before `cutoff`."""
        for table, column in [("crossings", "time"), ("offline_periods", "end_time")]:
            query = f"DELETE FROM {table} WHERE id IN (SELECT id FROM {table} WHERE {column} < ? LIMIT ?)"
            self._execute_write(query, cutoff, limit)

    def save_crossing(self, crossing: StoredCrossing) -> None:
        self._execute_write(
            "INSERT INTO crossings (camera, line, direction, track_id, time) VALUES (?, ?, ?, ?, ?)",
            *(crossing.camera, crossing.line, crossing.direction, crossing.track_id, crossing.time.timestamp()),
        )

    def list_crossings(self, camera: str | None, since: float, until: float, limit: int) -> list[StoredCrossing]:
        rows = self._execute_read(
            "SELECT camera, line, direction, track_id, time FROM crossings "
            "WHERE camera = ifnull(?, camera) AND time >= ? AND time < ? ORDER BY time DESC LIMIT ?",
            *(camera, since, until, limit),
        )
        return [msgspec.convert(dict(row) | {"time": convert_timestamp(row["time"])}, StoredCrossing) for row in rows]

    def count_crossings(self, camera: str | None, since: float, until: float) -> list[dict[str, Any]]:
        rows = self._execute_read(
            "SELECT camera, line, direction, count(*) AS count FROM crossings "
            "WHERE camera = ifnull(?, camera) AND time >= ? AND time < ? GROUP BY camera, line, direction",
            *(camera, since, until),
        )
        return [dict(row) for row in rows]

    def save_offline_period(self, period: OfflinePeriod) -> None:
        self._execute_write(
            "INSERT OR REPLACE INTO offline_periods (camera, start_time, end_time, cause) VALUES (?, ?, ?, ?)",
            *(period.camera, period.start.timestamp(), period.end and period.end.timestamp(), period.cause),
        )

    def list_offline_periods(self, camera: str | None, since: float, until: float, limit: int) -> list[OfflinePeriod]:
        """Return the periods that overlap the range, newest first."""
        rows = self._execute_read(
            "SELECT * FROM offline_periods WHERE camera = ifnull(?, camera) AND (end_time > ? OR end_time IS NULL) "
            "AND start_time < ? ORDER BY start_time DESC LIMIT ?",
            *(camera, since, until, limit),
        )
        return [OfflinePeriod(camera=row["camera"], cause=row["cause"], **_convert_time_range(row)) for row in rows]

    def get_open_offline_period(self, camera: str) -> OfflinePeriod | None:
        return next(iter(self.list_offline_periods(camera, math.inf, math.inf, 1)), None)

    def get_first_watched_time(self, camera: str | None) -> float | None:
        """Return the Unix time at which this camera, or else any camera, was first configured."""
        query = "SELECT min(CAST(value AS REAL)) FROM camera_state WHERE camera = ifnull(?, camera) AND key = ?"
        return self._execute_read(query, camera, FIRST_WATCHED_KEY)[0][0]

    def get_camera_state[T](self, camera: str, key: str, value_type: type[T]) -> T | None:
        rows = self._execute_read("SELECT value FROM camera_state WHERE camera = ? AND key = ?", camera, key)
        return msgspec.json.decode(rows[0][0], type=value_type) if rows else None

    def set_camera_state(self, camera: str, key: str, value: object) -> None:
        with self.database.begin_write() as connection:
            row = camera, key, msgspec.json.encode(value).decode()
            connection.execute("INSERT OR REPLACE INTO camera_state VALUES (?, ?, ?)", row)

    def _format_source(self, event_filter: EventFilter, category_index: str) -> str:
        """Return ``events INDEXED BY ... WHERE ...`` for all of the filter except its time range."""
        camera, zone, label, starred, *_ = event_filter
        index, conditions = "events_by_time", ["TRUE"]
        if (camera, zone, label) != (None, None, None):
            category_ids = [
                str(category_id)
                for category_id, category_camera, zones, labels in self.list_categories()
                if camera in (None, category_camera) and zone in (None, *zones) and label in (None, *labels)
            ]
            index, conditions = category_index, [f"category_id IN ({', '.join(category_ids or ['-1'])})"]
        if starred:
            index, conditions = "starred_events", [*conditions, "starred"]
        return f"events INDEXED BY {index} WHERE {' AND '.join(conditions)}"

    def _select_events(self, id_query: str, *parameters: object) -> list[StoredEvent]:
        """Return the events whose IDs the query selects, newest first."""
        with self.database.begin_read() as connection:
            event_ids = json.dumps([event_id for (event_id,) in connection.execute(id_query, parameters)])
            objects: dict[int, list[EventObject]] = {}
            for row in connection.execute(f"SELECT * FROM objects WHERE event_id {_IN_LIST}", [event_ids]):
                objects.setdefault(row["event_id"], []).append(_convert_object_row(row))
            rows = connection.execute(
                "SELECT events.*, camera, zones, labels FROM events JOIN categories ON categories.id = category_id "
                f"WHERE events.id {_IN_LIST} ORDER BY +start_time DESC, events.id DESC",
                [event_ids],
            )
            return [_convert_event_row(row, objects.get(row["id"], ())) for row in rows]

    def _execute_read(self, query: str, *parameters: object) -> list[sqlite3.Row]:
        with self.database.begin_read() as connection:
            return connection.execute(query, parameters).fetchall()

    def _execute_write(self, query: str, *parameters: object) -> None:
        with self.database.begin_write() as connection:
            changed_row_count = connection.execute(query, parameters).rowcount
        self.revision += bool(changed_row_count)


def _convert_time_range(row: sqlite3.Row) -> dict[str, Any]:
    end_time = row["end_time"]
    return {
        "start": convert_timestamp(row["start_time"]),
        "end": None if end_time is None else convert_timestamp(end_time),
    }


def _convert_event_row(row: sqlite3.Row, objects: Sequence[EventObject]) -> StoredEvent:
    values = {name: row[name] for name in ("id", "camera", *_PLAIN_COLUMNS)}
    values |= {name: tuple(json.loads(row[name])) for name in ("box", "zones", "labels")}
    return StoredEvent(**values, **_convert_time_range(row), objects=tuple(objects), starred=bool(row["starred"]))


def _convert_object_row(row: sqlite3.Row) -> EventObject:
    values = {name: row[name] for name in ("track_id", "label", "detail", "confidence")}
    return EventObject(**values, box=tuple(json.loads(row["box"])), time=convert_timestamp(row["time"]))
