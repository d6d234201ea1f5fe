"""The whole service in this process, with simulated cameras."""

import base64
import gc
import io
import itertools
import threading
import time
from datetime import datetime

import av
import psutil
import pytest
from PIL import Image

from tests.classification.fake_detector import COLOURS
from tests.scan.servers import wait_until
from tests.service.cameras import (
    PASSWORD,
    VISIT_SECONDS,
    run_http_camera,
    run_mediamtx,
    run_rtsp_camera,
    run_service,
)
from tests.service.storage import DAY, list_media_files
from unstill.pipeline import stream_reader
from unstill.service import camera as camera_module
from unstill.service.stream_session import StreamSession


@pytest.fixture(autouse=True)
def shorten_reconnect_delay(monkeypatch):
    monkeypatch.setattr(stream_reader, "_FIRST_RETRY_INTERVAL", 0.02)


def parse_timestamp(text):
    return datetime.fromisoformat(text).timestamp()


def get_duration(event):
    return parse_timestamp(event["end"]) - parse_timestamp(event["start"])


def list_visit_times(clip):
    """Return the times of the frames in which the yellow block is visible, and the length of the clip."""
    with av.open(clip) as container:
        frames = [(frame.time, frame.to_ndarray(format="rgb24").astype(int)) for frame in container.decode(video=0)]
    return [time for time, rgb in frames if (abs(rgb - (230, 210, 60)).max(axis=2) < 40).sum() > 40], frames[-1][0]


def record_visit(client, camera, receiver, name="door", index=0):
    """Send a block across the camera's view, and return the completed event."""
    client.wait_for_frames(index=index)
    count = receiver.get_types(name).count("event_end")
    camera.add_visit()
    return receiver.wait_for_type("event_end", count + 1, name)["event"]


def test_visit_is_announced_stored_counted_and_recorded_with_pre_roll(tmp_path, receiver):
    with run_http_camera() as camera:
        table = {"url": camera.url, "zones": ["left=0,0 40,96", "right=80,0 128,96"], "lines": ["gate=64,0 64,96"]}
        with run_service(tmp_path, {"door": table}, receiver) as client:
            client.wait_for_frames(20)
            event = record_visit(client, camera, receiver)
            assert client.get_json("api/events")["events"] == [event]
            assert client.get_json("api/crossings")["counts"] == [
                {"camera": "door", "line": "gate", "direction": "right", "count": 1}
            ]
            assert Image.open(io.BytesIO(client.send_request("api/cameras/door/snapshot").body)).size == (128, 96)
    start, _ = receiver.bodies
    assert (start["type"], start["event"]["id"], start["event"]["end"]) == ("event_start", event["id"], None)
    assert Image.open(io.BytesIO(base64.b64decode(start["snapshot_base64"]))).size == (128, 96)
    assert (event["zones"], event["status"], len(event["objects"])) == (["left", "right"], "complete", 1)
    assert get_duration(event) == pytest.approx(VISIT_SECONDS, abs=0.5)
    assert list_media_files(tmp_path) == {event["clip"], event["snapshot"]}
    visit_times, clip_length = list_visit_times(tmp_path / event["clip"])
    assert len(visit_times) >= 17
    assert visit_times[0] > 2.5
    assert 1.5 < clip_length - visit_times[-1] < 3
    assert PASSWORD.encode() not in b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.slow
def test_endless_motion_is_split_and_stopping_completes_the_open_event(tmp_path, receiver):
    with run_http_camera() as camera, run_service(tmp_path, {"door": camera}, receiver, max_length=6) as client:
        client.wait_for_frames()
        camera.is_busy = True
        receiver.wait_for_type("event_start", 3)
    types = receiver.get_types()
    assert types == ["event_start", "event_end"] * (len(types) // 2)
    events = [body["event"] for body in receiver.bodies[1::2]]
    assert all(event["status"] == "complete" and get_duration(event) <= 6.01 for event in events)
    assert all(list_visit_times(tmp_path / event["clip"])[0] for event in events)


@pytest.mark.slow
def test_stall_and_failure_of_one_camera_do_not_affect_another(tmp_path, receiver, monkeypatch):
    monkeypatch.setattr(camera_module, "_STALL_TIMEOUT", 4.0)
    process_frame, should_fail = StreamSession.process_frame, threading.Event()

    def process_frame_or_fail(session, frame, arrival_time):
        if should_fail.is_set() and frame.width == 160:
            raise RuntimeError(f"A defect that quotes {yard.url}")
        process_frame(session, frame, arrival_time)

    monkeypatch.setattr(StreamSession, "process_frame", process_frame_or_fail)
    with (
        run_http_camera() as door,
        run_http_camera(size=(120, 160)) as yard,
        run_service(tmp_path, {"door": door, "yard": yard}, receiver) as client,
    ):
        client.wait_for_frames(index=1)
        yard.is_stalled = True
        record_visit(client, door, receiver)
        receiver.wait_for_type("camera_offline", camera="yard")
        yard.is_stalled = False
        receiver.wait_for_type("camera_online", camera="yard")
        should_fail.set()
        cause = receiver.wait_for_type("camera_offline", 2, "yard")["offline_period"]["cause"]
        record_visit(client, door, receiver)
        should_fail.clear()
        record_visit(client, yard, receiver, "yard", 1)
    assert "A defect" in cause
    assert PASSWORD not in cause
    assert receiver.get_types("door") == 2 * ["event_start", "event_end"]
    assert receiver.get_types("yard") == [*2 * ["camera_offline", "camera_online"], "event_start", "event_end"]


@pytest.mark.slow
def test_drawn_zones_apply_at_once_survive_a_restart_and_scale_with_the_frame(tmp_path, receiver):
    path, zones = "api/cameras/door/zones", [{"name": "drawn", "polygon": [[70, 0], [128, 96]]}]
    with run_http_camera() as camera:
        with run_service(tmp_path, {"door": camera}, receiver, zones=["file=0,0 64,96"]) as client:
            client.wait_for_frames(1)
            for zone in [{"name": "outside", "polygon": [[0, 0], [900, 900]]}, {"file": str(tmp_path / "a.png")}]:
                assert client.send_request(path, "PUT", {"zones": [zone]}).status == 400
            assert client.send_request(path, "PUT", {"zones": zones}).status == 200
            assert record_visit(client, camera, receiver)["zones"] == ["drawn"]
        camera.size = 192, 256
        with run_service(tmp_path, {"door": camera}, receiver, zones=["file=0,0 64,96"]) as client:
            event = record_visit(client, camera, receiver)
            assert (event["zones"], event["width"]) == (["drawn"], 256)
            assert event["box"][0] + event["box"][2] > 140
        with run_service(tmp_path, {"door": camera}, receiver, zones=["too large=0,0 900,900"]) as client:
            assert record_visit(client, camera, receiver)["zones"] == []
            assert "too large" in client.get_camera_health()["problems"]["zones"]


@pytest.mark.slow
def test_overload_drops_frames_reports_it_and_still_finds_the_visit(tmp_path, receiver, monkeypatch):
    process_frame = StreamSession.process_frame
    monkeypatch.setattr(StreamSession, "process_frame", lambda *values: (process_frame(*values), time.sleep(0.2)))
    with run_http_camera(speed=1) as camera, run_service(tmp_path, {"door": camera}, receiver) as client:
        client.wait_for_frames(25)
        record_visit(client, camera, receiver)
        health = client.get_camera_health()
    assert (health["is_overloaded"], list(health["problems"])) == (True, ["load"])
    assert health["dropped_frame_count"] > 0.8 * health["frame_count"]
    assert health["lag"] < 3


@pytest.mark.slow
def test_clock_changes_distort_no_event_and_delete_nothing(tmp_path, receiver, monkeypatch):
    get_true_time = time.time
    with run_http_camera() as camera, run_service(tmp_path, {"door": camera}, receiver) as client:
        for count, step in enumerate([-3600, 900 * DAY, 0], 1):
            client.wait_for_frames()
            camera.add_visit()
            receiver.wait_for_type("event_start", count)
            monkeypatch.setattr(time, "time", lambda step=step: get_true_time() + step)
            receiver.wait_for_type("event_end", count)
            time.sleep(1)
        events = sorted(client.get_json("api/events")["events"], key=lambda event: event["id"])
    assert receiver.get_types() == 3 * ["event_start", "event_end"]
    assert [get_duration(event) for event in events] == pytest.approx(3 * [VISIT_SECONDS], abs=0.5)
    offsets = [parse_timestamp(event["start"]) - get_true_time() for event in events]
    assert offsets == pytest.approx([0, -3600, 900 * DAY], abs=120)
    assert len(list_media_files(tmp_path)) == 6


@pytest.mark.slow
def test_substream_is_analysed_and_the_main_stream_is_recorded_with_sound(tmp_path, receiver):
    with (
        run_mediamtx(tmp_path) as server_url,
        run_rtsp_camera(f"{server_url}/main", size=(192, 256), has_audio=True) as main,
        run_rtsp_camera(f"{server_url}/sub") as sub,
        run_service(tmp_path, {"door": {"url": main.url, "substream": sub.url}}, receiver) as client,
    ):
        wait_until(lambda: client.get_json("api/health")["status"] == "ok", 180)
        client.wait_for_frames(40)
        main.add_visit()
        sub.add_visit()
        event = receiver.wait_for_type("event_end")["event"]
        main.is_available, sub.speed = False, 4
        wait_until(lambda: "main_stream" in client.get_camera_health()["problems"])
        fallback_event = record_visit(client, sub, receiver)
    with av.open(tmp_path / event["clip"]) as clip, av.open(tmp_path / fallback_event["clip"]) as fallback_clip:
        assert [stream.codec_context.name for stream in clip.streams] == ["h264", "pcm_mulaw"]
        assert (event["width"], clip.streams.video[0].cctx.width, fallback_clip.streams.video[0].cctx.width) == (
            128,
            256,
            128,
        )
    visit_times, _ = list_visit_times(tmp_path / event["clip"])
    assert len(visit_times) >= 17
    assert visit_times[0] > 1


@pytest.mark.slow
def test_camera_that_drops_out_100_times_leaks_nothing_and_raises_no_event(tmp_path, receiver):
    def count_resources():
        gc.collect()
        return threading.active_count(), psutil.Process().num_fds()

    with (
        run_mediamtx(tmp_path) as server_url,
        run_rtsp_camera(f"{server_url}/door", speed=20) as camera,
        run_service(tmp_path, {"door": camera}, receiver) as client,
    ):
        client.wait_for_frames()
        initial_resources, initial_count = count_resources(), receiver.get_types().count("camera_online")
        for count in range(initial_count + 1, initial_count + 101):
            camera.is_available = False
            receiver.wait_for_type("camera_offline", count)
            camera.is_available = True
            receiver.wait_for_type("camera_online", count)
        camera.speed = 5
        record_visit(client, camera, receiver)
        wait_until(
            lambda: all(now <= before + 2 for now, before in zip(count_resources(), initial_resources, strict=True)), 20
        )
        periods = client.get_json("api/offline?limit=100")["offline_periods"][::-1]
    expected = (initial_count + 100) * ["camera_offline", "camera_online"] + ["event_start", "event_end"]
    assert receiver.get_types() == expected
    assert len(periods) == 100
    assert all(parse_timestamp(a["start"]) < parse_timestamp(b["end"]) for a, b in itertools.pairwise(periods))


@pytest.mark.slow
def test_labels_reach_notifications_and_classes_filters_events(tmp_path, receiver, colour_detector, monkeypatch):
    monkeypatch.setitem(COLOURS, "person", (230, 210, 60))
    with run_http_camera(3) as door, run_http_camera(3) as yard:
        cameras = {
            "door": {"url": door.url, "classes": ["person"], "clips": False},
            "yard": {"url": yard.url, "classes": ["animal"], "keep_unknown": False},
        }
        with run_service(tmp_path, cameras, receiver) as client:
            client.wait_for_frames(index=1)
            yard.add_visit()
            event = record_visit(client, door, receiver)
            assert client.get_json("api/events?label=person")["events"] == [event]
    assert [(body["camera"], body["event"]["labels"]) for body in receiver.bodies] == 2 * [("door", ["person"])]
    assert [(each["label"], each["detail"]) for each in event["objects"]] == [("person", "person")]
    assert list_media_files(tmp_path) == {event["snapshot"]}


@pytest.mark.slow
def test_short_stall_is_stored_as_a_gap_and_a_size_change_keeps_the_connection(tmp_path, receiver):
    with run_http_camera() as camera, run_service(tmp_path, {"door": camera}, receiver) as client:
        client.wait_for_frames()
        camera.is_stalled = True
        time.sleep(4.5)
        camera.is_stalled, camera.size = False, (192, 256)
        client.wait_for_frames(60)
        event = record_visit(client, camera, receiver)
        gap = client.get_json("api/offline")["offline_periods"][0]
    assert (gap["cause"], get_duration(gap)) == ("No frames were analysed.", pytest.approx(4.5, abs=1))
    assert receiver.get_types() == ["event_start", "event_end"]
    assert len(list_visit_times(tmp_path / event["clip"])[0]) >= 17
