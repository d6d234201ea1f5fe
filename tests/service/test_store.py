import itertools
import math
import random
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from tests.scan.scenes import write_crossing_video
from tests.service.storage import DAY, add_event, create_event, list_media_files, open_storage
from unstill import InputError
from unstill.service import retention
from unstill.service.database import DATABASE_NAME, Database
from unstill.service.records import EventObject, OfflinePeriod, StoredCrossing, convert_timestamp
from unstill.service.recovery import recover_store
from unstill.service.store import EventFilter


def list_event_ids(storage):
    return [event.id for event in storage.store.list_events(EventFilter(), 1000)]


def test_event_is_read_back_whole_after_reopening_and_ids_are_not_reused(tmp_path):
    with open_storage(tmp_path) as storage:
        seen = EventObject(track_id=3, box=(1, 2, 3, 4), time=convert_timestamp(5), label="person", confidence=0.5)
        event = create_event(storage, zones=("step",), labels=("person",), objects=(seen,), box=(4, 3, 2, 1))
        storage.store.save_event(event)
        storage.store.delete_events([add_event(storage).id])
    with open_storage(tmp_path) as storage:
        assert storage.store.list_events(EventFilter()) == [event]
        assert storage.store.allocate_event_id() == 3


def test_filters_paging_and_counts_match_a_linear_search(tmp_path):
    rng = random.Random(0)
    with open_storage(tmp_path) as storage:
        with storage.store.database.begin_write():
            for _ in range(120):
                zones, labels = rng.sample("ab", rng.randrange(3)), rng.sample("xy", rng.randrange(3))
                event = create_event(storage, rng.randrange(40), rng.choice("cd"), zones=zones, labels=labels)
                storage.store.save_event(event)
                storage.store.set_starred(event.id, rng.random() < 0.3)
        events = sorted(map(storage.store.get_event, range(1, 121)), key=lambda event: (event.start, event.id))[::-1]
        for camera, zone, label, starred in itertools.product([None, "c"], [None, "a", "z"], [None, "x"], [0, 1]):
            event_filter = EventFilter(camera, zone, label, starred, since=5, until=35)
            expected = [
                event
                for event in events
                if camera in (None, event.camera) and zone in (None, *event.zones) and label in (None, *event.labels)
                if event.starred >= starred and 5 <= event.start.timestamp() < 35
            ]
            found, cursor = [], None
            while page := storage.store.list_events(event_filter, 17, cursor):
                found, cursor = found + page, (page[-1].start.timestamp(), page[-1].id)
            assert found == expected
            interval_starts = [5 + (event.start.timestamp() - 5) // 7 * 7 for event in expected]
            expected_counts = [(start, interval_starts.count(start)) for start in sorted(set(interval_starts))]
            assert storage.store.count_events_by_interval(event_filter, 7) == expected_counts


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("CREATE TABLE mine (value)", "another program"),
        (f"CREATE TABLE later (value); PRAGMA application_id = {0x554E5354}; PRAGMA user_version = 99", "is 99"),
    ],
)
def test_foreign_or_newer_database_is_refused_and_unchanged(tmp_path, script, expected):
    with closing(sqlite3.connect(tmp_path / DATABASE_NAME)) as connection:
        connection.executescript(script)
    content = (tmp_path / DATABASE_NAME).read_bytes()
    with pytest.raises(InputError, match=expected):
        Database(tmp_path)
    assert (tmp_path / DATABASE_NAME).read_bytes() == content


def test_age_limit_deletes_old_records_but_no_starred_event_and_no_foreign_file(tmp_path):
    old_time = time.time() - 3 * DAY
    with open_storage(tmp_path, retention={"max_days": 2}) as storage:
        store, old_start = storage.store, convert_timestamp(old_time)
        old = add_event(storage, old_time, clip=b"old", snapshot=b"old")
        starred, recent = add_event(storage, old_time, clip=b"a", starred=True), add_event(storage, clip=b"b")
        (tmp_path / old.clip).with_name("mine.mp4").write_text("mine")
        store.save_crossing(StoredCrossing(camera="door", line="a", direction="up", track_id=1, time=old_start))
        store.save_offline_period(OfflinePeriod(camera="door", start=old_start, end=old_start, cause="ended"))
        store.save_offline_period(OfflinePeriod(camera="yard", start=old_start, cause="continues"))
        storage.retention.apply_limits()
        assert list_event_ids(storage) == [recent.id, starred.id]
        assert list_media_files(tmp_path) == {starred.clip, recent.clip, f"{old.clip.rpartition('/')[0]}/mine.mp4"}
        assert store.list_crossings(None, 0, math.inf, 9) == []
        assert [period.cause for period in store.list_offline_periods(None, 0, math.inf, 9)] == ["continues"]


def test_size_limit_deletes_files_in_recording_order_even_if_the_clock_was_set_back(tmp_path):
    with open_storage(tmp_path, retention={"max_size": "3.5 kB"}) as storage:
        events = [add_event(storage, time.time() - 60 * n, clip=bytes(1000), starred=n == 0) for n in range(6)]
        storage.retention.apply_limits()
        expected = {events[n].clip for n in (0, 4, 5)}
        assert list_media_files(tmp_path) == expected
        assert {event.clip for event in storage.store.list_events(EventFilter())} == expected | {None}
        assert (len(list_event_ids(storage)), storage.store.get_media_size()) == (6, 3000)


def test_free_space_limit_deletes_only_as_much_as_it_needs(tmp_path):
    with open_storage(tmp_path, retention={"min_free": "2.5 kB"}) as storage:
        events = [add_event(storage, clip=bytes(1000)) for _ in range(5)]
        storage.media.get_free_space = lambda: 6000 - 1000 * len(list_media_files(tmp_path))
        assert not storage.media.has_free_space()
        storage.retention.apply_limits()
        assert list_media_files(tmp_path) == {event.clip for event in events[2:]}
        assert storage.media.has_free_space()


def test_retention_does_not_follow_a_link_out_of_the_directory(tmp_path):
    with open_storage(tmp_path / "recordings", retention={"max_size": 0}) as storage:
        clip = tmp_path / "recordings" / add_event(storage, clip=b"clip").clip
        clip.parent.rename(tmp_path / "elsewhere")
        clip.parent.symlink_to(tmp_path / "elsewhere")
        storage.retention.apply_limits()
    assert (tmp_path / "elsewhere" / clip.name).read_bytes() == b"clip"


def test_forward_clock_step_deletes_nothing_until_it_has_lasted_a_day(tmp_path, monkeypatch):
    class Clock:
        step = elapsed = 0
        time = classmethod(lambda cls: time.time() + cls.step + cls.elapsed)
        monotonic = classmethod(lambda cls: time.monotonic() + cls.elapsed)

    monkeypatch.setattr(retention, "time", Clock)
    with open_storage(tmp_path, retention={"max_days": 30}) as storage:
        event = add_event(storage, clip=b"clip")
        for Clock.step, Clock.elapsed, expected in [
            (99 * DAY, 0, [event.id]),
            (0, 9, [event.id]),
            (99 * DAY, 2 * DAY, []),
        ]:
            storage.retention.apply_limits()
            assert list_event_ids(storage) == expected


def test_a_clock_far_ahead_at_start_up_deletes_nothing(tmp_path, monkeypatch):
    with open_storage(tmp_path) as storage:
        event = add_event(storage, clip=b"clip")
    wrong_clock = SimpleNamespace(time=lambda: time.time() + 9999 * DAY, monotonic=time.monotonic)
    monkeypatch.setattr(retention, "time", wrong_clock)
    with open_storage(tmp_path) as storage:
        storage.retention.apply_limits()
        assert list_event_ids(storage) == [event.id]


def test_retention_works_in_a_linked_media_directory(tmp_path):
    for name in "recordings", "disk":
        (tmp_path / name).mkdir()
    (tmp_path / "recordings" / "media").symlink_to(tmp_path / "disk")
    with open_storage(tmp_path / "recordings", retention={"max_size": 0}) as storage:
        assert add_event(storage, clip=b"clip").size == 4
        storage.retention.apply_limits()
        assert not list((tmp_path / "disk").rglob("*.mp4"))


def test_recovery_reconciles_every_state_that_a_crash_can_leave(tmp_path):
    directory, clip_content = tmp_path / "recordings", write_crossing_video(tmp_path / "clip.mp4", 1).read_bytes()
    with open_storage(directory) as storage:
        half_deleted = add_event(storage, clip=b"clip", snapshot=b"jpeg")
        (directory / half_deleted.clip).unlink()
        no_files = add_event(storage, status="open", end=None)
        unlisted_files = add_event(storage, time.time() - 20, status="open", end=None, clip=clip_content, snapshot=b"a")
        storage.store.save_event(replace(unlisted_files, clip=None, snapshot=None, size=0))
        truncated = add_event(storage, status="open", end=None, clip=clip_content[:20])
        (directory / truncated.clip).with_suffix(".partial").write_bytes(b"jp")
        recover_store(storage.store, storage.media, storage.dispatcher)
        events = [storage.store.get_event(each.id) for each in (half_deleted, no_files, unlisted_files, truncated)]
        assert storage.store.get_media_size() == 4 + len(clip_content) + 1
    assert [event.status for event in events] == ["complete", "interrupted", "interrupted", "interrupted"]
    listed_files = {path for event in events for path in (event.clip, event.snapshot) if path}
    assert listed_files == list_media_files(directory)
    assert listed_files == {half_deleted.snapshot, unlisted_files.clip, unlisted_files.snapshot}
    assert (events[2].end - events[2].start).total_seconds() >= 19
