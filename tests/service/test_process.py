"""The command as a process of its own: signals and a full disk."""

import errno
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import av
import pytest

from tests.scan.servers import run_process, wait_until
from tests.service.cameras import PASSWORD, TOKEN, ApiClient, run_http_camera, run_mediamtx, run_rtsp_camera
from tests.service.storage import list_media_files

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="These tests send signals.")]


@contextmanager
def run_command(directory, camera, receiver, prefix=()):
    """Yield the process and an API client. Its standard error goes to `directory / "log"`."""
    (directory / "cameras.toml").write_text(
        f'directory = "recordings"\n[server]\nport = 0\ntoken = "{TOKEN}"\n'
        f'[[cameras]]\nname = "door"\nurl = "{camera.url}"\n[[webhooks]]\nurl = "{receiver.url}"\n'
    )
    command = *prefix, sys.executable, "-m", "unstill", "watch", directory / "cameras.toml"
    with (directory / "log").open("w") as log, run_process(*command, stderr=log) as process:
        url = wait_until(lambda: re.search(r"The page is at (\S+)", (directory / "log").read_text()))[1]
        yield process, ApiClient(url)
    assert not re.search(f"{PASSWORD}|{TOKEN}|Traceback", (directory / "log").read_text())


def count_frames(clip):
    with av.open(clip) as container:
        return sum(1 for _ in container.decode(video=0))


def test_sigterm_completes_the_open_clip_and_sigkill_loses_no_announced_event(tmp_path, receiver):
    directory = tmp_path / "recordings"
    with run_mediamtx(tmp_path) as server_url, run_rtsp_camera(f"{server_url}/door", 3, has_audio=True) as camera:
        for count, (signal_number, exit_status) in enumerate([(signal.SIGTERM, 0), (signal.SIGKILL, -9)], 1):
            camera.is_busy = False
            with run_command(tmp_path, camera, receiver) as (process, client):
                client.wait_for_frames(40)
                camera.is_busy = True
                receiver.wait_for_type("event_start", count)
                client.wait_for_frames(30)
                process.send_signal(signal_number)
                assert process.wait(60) == exit_status
            assert receiver.get_types().count("event_end") == 1
        camera.is_available = False
        with run_command(tmp_path, camera, receiver) as (_, client):
            receiver.wait_for_type("event_end", 2)
            events = client.get_json("api/events")["events"]
    assert [(event["id"], event["status"]) for event in events] == [(2, "interrupted"), (1, "complete")]
    assert list_media_files(directory) == {event[name] for event in events for name in ("clip", "snapshot")}
    for event in events:
        assert count_frames(directory / event["clip"]) >= 40
        assert event["size"] == sum((directory / event[name]).stat().st_size for name in ("clip", "snapshot"))


def test_full_disk_stops_no_notification_and_recording_resumes(tmp_path, receiver):
    (mount_point := tmp_path / "recordings").mkdir()
    script = 'mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, mount_point]
    if sys.platform != "linux" or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("A private tmpfs cannot be mounted here.")

    def record_visit(count):
        client.wait_for_frames()
        camera.add_visit()
        return receiver.wait_for_type("event_end", count)["event"]

    with run_http_camera() as camera, run_command(tmp_path, camera, receiver, prefix) as (process, client):
        directory = Path(f"/proc/{process.pid}/root{mount_point}")
        starred, unstarred = record_visit(1), record_visit(2)
        client.send_request(f"api/events/{starred['id']}", "PATCH", {"starred": True})

        def fill_disk():
            with pytest.raises(OSError) as raised, (directory / "filler").open("ab") as filler:
                filler.write(bytes(9 << 20))
            assert raised.value.errno == errno.ENOSPC

        fill_disk()
        wait_until(lambda: not (directory / unstarred["clip"]).exists())
        fill_disk()
        assert record_visit(3)["clip"] is None
        assert "Cannot write to the event store" in " ".join(client.get_json("api/health")["problems"])
        (directory / "filler").unlink()
        latest = record_visit(4)
        wait_until(lambda: client.get_json("api/health")["status"] == "ok")
        events = client.get_json("api/events")["events"]
        assert [event["clip"] for event in events] == [latest["clip"], None, None, starred["clip"]]
        assert list_media_files(directory) == {
            each[name] for each in (starred, latest) for name in ("clip", "snapshot")
        }
