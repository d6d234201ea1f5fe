import datetime as dt
import json
import stat
from types import SimpleNamespace
from urllib.parse import urlsplit

import av
import pytest

import unstill
from tests.scan.scenes import write_crossing_video
from tests.scan.servers import wait_until
from tests.service.cameras import PASSWORD, TOKEN, ApiClient, run_http_camera, run_service
from tests.service.storage import DAY, add_event, open_storage

NOON = dt.datetime.combine(dt.date.today() - dt.timedelta(days=2), dt.time(12))
CAMERA_NAME = 'Door "A"'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A service with five stored events and one camera, which is offline."""
    directory = tmp_path_factory.mktemp("api")
    mpeg4_clip = write_crossing_video(directory / "mpeg4.mp4", 1, codec="mpeg4").read_bytes()
    with open_storage(directory / "recordings") as storage:
        events = [
            add_event(storage, NOON.timestamp() - DAY, "yard", labels=("animal",), clip=mpeg4_clip),
            add_event(storage, NOON.timestamp(), "door", zones=("step",), clip=b"0123456789", snapshot=b"jpeg"),
            add_event(storage, NOON.timestamp(), "door", zones=("step", "road"), labels=("person",)),
            add_event(storage, NOON.timestamp() + 3600, "yard", labels=("person", "animal"), starred=True),
            add_event(storage, NOON.timestamp() + DAY, "door", clip=b"to be replaced by a link"),
        ]
    with run_http_camera() as camera:
        camera.is_available = False
        with run_service(directory / "recordings", {CAMERA_NAME: camera}) as client:
            yield SimpleNamespace(client=client, events=events, directory=directory / "recordings", camera=camera)


def list_event_ids(client, query):
    return [event["id"] for event in client.get_json(f"api/events?{query}")["events"]]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("camera=&zone=", [5, 4, 3, 2, 1]),
        ("camera=door", [5, 3, 2]),
        ("zone=step&label=person", [3]),
        ("label=animal&starred=true", [4]),
        ("camera=%27+OR+1%3D1+--", []),
        (f"date={NOON.date()}", [4, 3, 2]),
        (f"since={NOON.astimezone().isoformat()}&until={NOON.date()}T13:00", [3, 2]),
    ],
)
def test_events_are_filtered(site, query, expected):
    assert list_event_ids(site.client, query) == expected


def test_cursor_pages_through_events_with_equal_times(site):
    pages, cursor = [], ""
    while cursor is not None:
        page = site.client.get_json(f"api/events?limit=3&cursor={cursor}")
        pages, cursor = [*pages, [event["id"] for event in page["events"]]], page["next_cursor"]
    assert pages == [[5, 4, 3], [2, 1]]


@pytest.mark.parametrize("query", ["limit=0", "limit=many", "date=31/01/2027", "since=soon", "cursor=x", "camra=a"])
def test_invalid_query_is_refused_by_name(site, query):
    status, _, body = site.client.send_request(f"api/events?{query}")
    assert status == 400
    assert query.partition("=")[0] in json.loads(body)["error"]


def test_timeline_counts_events_and_refuses_an_unbounded_range(site):
    counts = site.client.get_json(f"api/timeline?date={NOON.date()}")["counts"]
    assert [(dt.datetime.fromisoformat(start).timestamp() - NOON.timestamp(), n) for start, n in counts] == [
        (0, 2),
        (3600, 1),
    ]
    assert site.client.send_request("api/timeline").status == 400


def test_event_is_starred_and_unstarred(site):
    for starred, expected in [(True, [4, 2]), (False, [4])]:
        assert (
            json.loads(site.client.send_request("api/events/2", "PATCH", {"starred": starred}).body)["starred"]
            is starred
        )
        assert list_event_ids(site.client, "starred=true") == expected
    assert site.client.send_request("api/events/2", "PATCH", {"clip": "../token"}).status == 400
    assert site.client.send_request(f"api/events/{10**30}", "PATCH", {"starred": True}).status == 404
    assert site.client.send_request("api/events/2", "PATCH", bytes(300_000)).status == 413


@pytest.mark.parametrize("token", [None, "wrong", TOKEN[:-1], "é"])
def test_every_route_answers_401_without_the_token(site, token):
    paths = ["", "metrics", "missing", site.events[1].clip, site.events[1].snapshot, f"api/events?token={TOKEN}"]
    paths += [f"api/{name}" for name in ("health", "events/2", "session", "cameras/door_a_/snapshot")]
    responses = [site.client.send_request(path, method, token=token) for path in paths for method in ("GET", "POST")]
    assert {response.status for response in responses} == {401}


def test_cookie_replaces_the_token_but_not_for_another_site(site):
    set_cookie = site.client.send_request("api/session", "POST").headers["Set-Cookie"]
    assert "HttpOnly" in set_cookie
    assert TOKEN not in set_cookie

    def get_status(method, path="api/events/1", **headers):
        headers["Cookie"] = set_cookie.partition(";")[0]
        return site.client.send_request(path, method, {"starred": False}, token=None, headers=headers).status

    assert get_status("GET") == get_status("PATCH", Origin=site.client.url.rstrip("/")) == 200
    assert get_status("PATCH", Origin="https://example.org") == get_status("PATCH", Origin="null") == 403
    assert get_status("GET", site.events[1].snapshot, **{"Sec-Fetch-Site": "same-site"}) == 403
    assert get_status("GET", "", **{"Sec-Fetch-Site": "cross-site"}) == 200


def test_clip_is_served_with_ranges_and_nothing_else_is(site):
    clip = site.events[1].clip
    assert site.client.send_request(clip, headers={"Range": "bytes=2-4"})[::2] == (206, b"234")
    (site.directory.parent / "outside-2.mp4").write_text("secret")
    (site.directory / "media" / "unlisted-2.mp4").write_text("secret")
    (link := site.directory / site.events[4].clip).unlink()
    link.symlink_to(site.directory.parent / "outside-2.mp4")
    paths = [
        "media/../../outside-2.mp4",
        "media/%2e%2e/%2e%2e/outside-2.mp4",
        "media/unlisted-2.mp4",
        "media/%00-2.mp4",
    ]
    paths += ["media/../events.sqlite3", "events.sqlite3", site.events[4].clip, "api/events/5/preview"]
    assert {site.client.send_request(path).status for path in paths} == {404}


def test_preview_is_h264(site, tmp_path):
    (tmp_path / "preview.mp4").write_bytes(site.client.send_request("api/events/1/preview").body)
    with av.open(tmp_path / "preview.mp4") as container:
        assert (container.streams.video[0].codec_context.name, len(list(container.decode()))) == ("h264", 10)


def test_health_and_metrics_report_an_offline_camera_without_its_password(site):
    wait_until(
        lambda: site.client.get_json("api/offline")["offline_periods"][0]["cause"].startswith("Cannot read"), 180
    )
    health, metrics = site.client.get_json("api/health"), site.client.send_request("metrics").body.decode()
    assert (health["status"], health["cameras"][0]["state"]) == ("degraded", "offline")
    assert 'unstill_camera_online{camera="Door \\"A\\""} 0\n' in metrics
    assert f"unstill_media_bytes {sum(event.size for event in site.events)}\n" in metrics
    assert PASSWORD not in json.dumps([health, site.client.get_json("api/offline")])


def test_port_or_directory_in_use_is_refused(site, tmp_path):
    with pytest.raises(unstill.UsageError, match=r"server\.port"):
        unstill.watch(site.camera.url, directory=tmp_path, port=urlsplit(site.client.url).port)
    with pytest.raises(unstill.UsageError, match="Another unstill watch"):
        unstill.watch(site.camera.url, directory=site.directory, port=0)


def test_generated_token_is_private_and_reused_and_a_stop_token_stops_the_service(site, tmp_path):
    tokens = []
    for _ in range(2):
        service = unstill.watch(site.camera.url, directory=tmp_path, port=0, stop=(stop := unstill.StopToken()))
        tokens.append((tmp_path / "token").read_text().strip())
        assert ApiClient(service.url).send_request("api/events", token=tokens[-1]).status == 200
        stop.stop()
        assert service.wait(60)
    assert tokens[0] == tokens[1]
    assert stat.S_IMODE((tmp_path / "token").stat().st_mode) == 0o600
