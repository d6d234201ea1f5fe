import base64
import json
import sqlite3
import sys
import threading
import time
from contextlib import closing

import pytest
from msgspec.structs import replace

from tests.scan.servers import find_free_port, wait_until
from tests.service.receivers import run_mosquitto, run_webhook_receiver, subscribe_to_all_topics
from tests.service.storage import add_event, create_event, open_storage
from unstill.service.availability import AvailabilityLog
from unstill.service.notifications import delivery
from unstill.service.recovery import recover_store
from unstill.service.store import EventFilter


@pytest.fixture(autouse=True)
def shorten_retry_delays(monkeypatch):
    monkeypatch.setattr(delivery, "_MIN_RETRY_DELAY", 0.005)
    monkeypatch.setattr(delivery, "_MAX_RETRY_DELAY", 0.02)


def publish_start_and_end(storage, event):
    storage.dispatcher.publish_event(replace(event, status="open", end=None))
    storage.dispatcher.publish_event(event)
    return event.id


def list_deliveries(receiver):
    return [(body["type"], body["event"]["id"]) for body in receiver.bodies]


def count_rows(storage, table):
    with storage.store.database.begin_read() as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def create_availability_log(storage):
    return AvailabilityLog(storage.config.cameras[0].options, storage.store, storage.dispatcher)


def test_webhook_gets_the_event_the_snapshot_and_its_credentials(tmp_path, receiver):
    webhook = {"url": receiver.url.replace("//", "//me:p%40ss@"), "headers": {"X-Key": "k"}}
    with open_storage(tmp_path, webhooks=[webhook], server={"public_url": "https://example.org/"}) as storage:
        publish_start_and_end(storage, add_event(storage, 1_800_000_000, snapshot=b"jpeg"))
        receiver.wait_for_type("event_end")
        wait_until(lambda: count_rows(storage, "outbox") == count_rows(storage, "announcements") == 0)
    start, end = receiver.bodies
    assert (start["type"], start["camera"], start["time"]) == ("event_start", "door", "2027-01-15T08:00:00Z")
    assert (start["event"]["end"], end["event"]["end"]) == (None, "2027-01-15T08:00:05Z")
    assert (base64.b64decode(start["snapshot_base64"]), start["url"]) == (b"jpeg", "https://example.org/#event=1")
    assert receiver.headers[0]["X-Key"] == "k"
    assert receiver.headers[0]["Authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()


def test_filters_announce_an_event_when_it_first_matches(tmp_path, receiver):
    webhook = {"url": receiver.url, "cameras": ["door"], "zones": ["step"], "labels": ["person"]}
    with open_storage(tmp_path, webhooks=[webhook], detect=True) as storage:
        for camera, zone, label in [("yard", "step", "person"), ("door", "road", "person"), ("door", "step", "animal")]:
            publish_start_and_end(storage, create_event(storage, camera=camera, zones=(zone,), labels=(label,)))
        event = create_event(storage, zones=("road",), status="open", end=None)
        storage.dispatcher.publish_event(event)
        storage.dispatcher.publish_event(event := replace(event, zones=("road", "step"), labels=("person",)))
        receiver.wait_for_type("event_start")
        storage.dispatcher.publish_event(event)
        storage.dispatcher.publish_event(replace(event, status="complete", end=event.start))
    assert list_deliveries(receiver) == [("event_start", 4), ("event_end", 4)]


def test_cooldown_is_per_camera_and_expires(tmp_path, receiver, monkeypatch):
    webhook, get_monotonic_time = {"url": receiver.url, "cooldown": "1h", "types": ["event_end"]}, time.monotonic
    with open_storage(tmp_path, webhooks=[webhook]) as storage:
        for camera in "door", "door", "yard":
            publish_start_and_end(storage, create_event(storage, camera=camera))
        monkeypatch.setattr(time, "monotonic", lambda: get_monotonic_time() + 3601)
        publish_start_and_end(storage, create_event(storage))
    assert list_deliveries(receiver) == [("event_end", 1), ("event_end", 3), ("event_end", 4)]


@pytest.mark.parametrize("status", [503, 302])
def test_delivery_resumes_in_order_after_a_restart_and_ends_the_interrupted_event(tmp_path, receiver, status):
    receiver.get_status = lambda _body: status
    with open_storage(tmp_path, webhooks=[{"url": receiver.url}]) as storage:
        publish_start_and_end(storage, create_event(storage))
        storage.dispatcher.publish_event(create_event(storage, status="open", end=None))
        wait_until(lambda: storage.dispatcher.get_health()[0].error == f"HTTP status {status}")
    receiver.get_status = lambda _body: 200
    with open_storage(tmp_path, webhooks=[{"url": receiver.url, "cooldown": 5}]) as storage:
        recover_store(storage.store, storage.media, storage.dispatcher)
    assert list_deliveries(receiver) == [("event_start", 1), ("event_end", 1), ("event_start", 2), ("event_end", 2)]


def test_receiver_that_hangs_delays_no_other(tmp_path, receiver):
    is_released = threading.Event()
    with run_webhook_receiver() as hanging:
        hanging.get_status = lambda _body: is_released.wait(60) and 200
        with open_storage(tmp_path, webhooks=[{"url": hanging.url}, {"url": receiver.url}]) as storage:
            publish_start_and_end(storage, create_event(storage))
            receiver.wait_for_type("event_end")
            assert hanging.bodies == []
            is_released.set()
            hanging.wait_for_type("event_end")


def test_notification_that_is_always_rejected_does_not_block_later_ones(tmp_path, receiver):
    receiver.get_status = lambda body: 400 if body["event"]["id"] == 1 else 200
    with open_storage(tmp_path, webhooks=[{"url": receiver.url, "types": "event_end"}]) as storage:
        for _ in range(2):
            publish_start_and_end(storage, create_event(storage))
        assert receiver.wait_for_type("event_end")["event"]["id"] == 2
        receiver.get_status = lambda _body: 200
        assert receiver.wait_for_type("event_end", 2)["event"]["id"] == 1


def test_outbox_is_bounded_and_rows_of_a_removed_sink_are_deleted(tmp_path, receiver, monkeypatch):
    monkeypatch.setattr(delivery, "MAX_PENDING_COUNT", 4)
    receiver.get_status = lambda _body: 503
    with open_storage(tmp_path, webhooks=[{"url": receiver.url}]) as storage:
        for _ in range(5):
            publish_start_and_end(storage, create_event(storage))
        assert (count_rows(storage, "outbox"), storage.dispatcher.get_health()[0].discarded_count) == (4, 6)
    with open_storage(tmp_path) as storage:
        assert count_rows(storage, "outbox") == 0


def test_event_is_announced_while_the_store_cannot_be_written_and_stored_afterwards(tmp_path, receiver):
    with open_storage(tmp_path, webhooks=[{"url": receiver.url}]) as storage:
        database = storage.store.database
        with database.begin_write() as connection:
            connection.execute("PRAGMA busy_timeout = 0")
        with closing(sqlite3.connect(database.path)) as other_writer:
            other_writer.execute("BEGIN IMMEDIATE")
            publish_start_and_end(storage, event := create_event(storage))
            receiver.wait_for_type("event_end")
            assert (database.write_error, count_rows(storage, "events")) == ("database is locked", 0)
        database.flush_writes()
        assert (database.write_error, storage.store.list_events(EventFilter())) == (None, [event])
        wait_until(lambda: count_rows(storage, "outbox") == 0)


def test_outage_is_announced_once_across_restarts_and_downtime_is_only_stored(tmp_path, receiver):
    now = time.time()
    for actions in [("mark_online", "mark_stopped"), ("mark_offline", "mark_stopped"), ("mark_offline", "mark_online")]:
        with open_storage(tmp_path, webhooks=[{"url": receiver.url}]) as storage:
            log = create_availability_log(storage)
            for action in actions:
                arguments = {"mark_online": [time.time()], "mark_offline": [time.time(), "Timeout."]}
                time.sleep(0.002)
                getattr(log, action)(*arguments.get(action, []))
            periods = storage.store.list_offline_periods("door", now - 1, now + 600, 9)
    assert receiver.get_types() == ["camera_offline", "camera_online"]
    assert [period.cause for period in periods] == ["Timeout.", *2 * ["The service was not running."]]
    assert all(period.end for period in periods)


def test_outage_shorter_than_offline_delay_is_stored_but_not_announced(tmp_path, receiver):
    with open_storage(tmp_path, webhooks=[{"url": receiver.url}], offline_delay="1h") as storage:
        log = create_availability_log(storage)
        log.mark_online(now := time.time())
        log.mark_offline(now + 1, "Timeout.")
        log.mark_online(now + 2)
        assert storage.store.list_offline_periods("door", now + 1, now + 2, 9)[0].cause == "Timeout."
    assert receiver.bodies == []


def test_command_gets_values_as_arguments_environment_and_input_without_a_shell(tmp_path):
    zone, output = f"$(touch {tmp_path}/expanded); {{type}}", tmp_path / "output.json"
    script = (
        "import json, os, sys\n"
        "json.dump([sys.argv[2:], dict(os.environ), json.load(sys.stdin)], open(sys.argv[1], 'w'))"
    )
    command = [sys.executable, "-I", "-c", script, str(output), "{zones}", "at {camera}", "{other}", "{snapshot}"]
    with open_storage(tmp_path, commands=[{"command": command, "types": ["event_start"]}]) as storage:
        publish_start_and_end(storage, event := add_event(storage, zones=(zone,), snapshot=b"jpeg"))
        wait_until(lambda: storage.dispatcher.get_health()[0].delivered_count)
    arguments, environment, notification = json.loads(output.read_text())
    assert arguments == [zone, "at door", "{other}", str(tmp_path / event.snapshot)]
    assert (environment["UNSTILL_TYPE"], notification["event"]["id"]) == ("event_start", event.id)
    assert not (tmp_path / "expanded").exists()


def test_apprise_gets_a_summary_and_the_snapshot(tmp_path, receiver):
    with open_storage(tmp_path, apprise=[{"url": receiver.url.replace("http", "json")}]) as storage:
        publish_start_and_end(storage, add_event(storage, zones=("step",), labels=("person",), snapshot=b"jpeg"))
        wait_until(lambda: len(receiver.bodies) == 2)
    titles = [body["title"] for body in receiver.bodies]
    assert titles == ["Person at door (step)", "Person at door (step) ended after 5 s"]
    assert base64.b64decode(receiver.bodies[0]["attachments"][0]["base64"]) == b"jpeg"


@pytest.mark.slow
def test_mqtt_publishes_discovery_and_state_and_delivers_after_a_broker_outage(tmp_path):
    port = find_free_port()

    def list_notifications(messages):
        notifications = [json.loads(payload) for topic, payload in messages if topic == "unstill/door/event"]
        return [(each["type"], each["event"]["id"]) for each in notifications]

    with open_storage(tmp_path / "recordings", mqtt={"host": "127.0.0.1", "port": port}) as storage:
        create_availability_log(storage).mark_online(time.time())
        with run_mosquitto(tmp_path, port), subscribe_to_all_topics(port) as messages:
            storage.dispatcher.publish_event(event := add_event(storage, snapshot=b"jpeg", status="open"))
            wait_until(lambda: list_notifications(messages) == [("event_start", 1)])
            wait_until(lambda: not storage.dispatcher.get_health()[0].pending_count)
        topics = dict(messages)
        sensor = json.loads(topics["homeassistant/binary_sensor/unstill_door/motion/config"])
        assert (sensor["device_class"], topics[sensor["state_topic"]]) == ("motion", b"ON")
        assert [topics[each["topic"]] for each in sensor["availability"]] == [b"online", b"online"]
        assert topics[json.loads(topics["homeassistant/image/unstill_door/snapshot/config"])["image_topic"]] == b"jpeg"
        assert topics["unstill/yard/availability"] == b"offline"

        storage.dispatcher.publish_event(replace(event, status="complete"))
        publish_start_and_end(storage, create_event(storage))
        wait_until(lambda: storage.dispatcher.get_health()[0].error)
        with run_mosquitto(tmp_path, port), subscribe_to_all_topics(port) as messages:
            expected = [("event_end", 1), ("event_start", 2), ("event_end", 2)]
            wait_until(lambda: list(dict.fromkeys(list_notifications(messages))) == expected)
            wait_until(lambda: dict(messages)["unstill/door/motion"] == b"OFF")
            storage.dispatcher.stop()
            wait_until(lambda: dict(messages)["unstill/status"] == b"offline")
