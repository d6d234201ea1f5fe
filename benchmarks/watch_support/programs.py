"""Runs `unstill watch` or Motion on a list of cameras, and collects when their events start and end."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL
from typing import NamedTuple

import psutil

from benchmarks.watch_support.streams import FPS, HEIGHT, WIDTH
from tests.scan.servers import run_process, wait_until
from tests.service.cameras import TOKEN, ApiClient
from tests.service.receivers import run_webhook_receiver

_STARTUP_TIMEOUT = 300
_MOTION_STARTUP_EVENT_SECONDS = 15


class Alert(NamedTuple):
    time: float
    camera_index: int
    is_start: bool


class RunningProgram(NamedTuple):
    process: psutil.Process
    list_alerts: Callable[[], list[Alert]]
    client: ApiClient | None = None


@contextmanager
def run_unstill_watch(directory: Path, urls: list[str], settings: str = "") -> Iterator[RunningProgram]:
    """Yield once every camera is online."""
    alerts = []

    def record_alert(body: dict) -> int:
        if body["event"]:
            alerts.append(Alert(time.time(), int(body["camera"]), body["type"] == "event_start"))
        return 200

    with run_webhook_receiver() as receiver, (log_path := directory / "unstill.log").open("w") as log:
        receiver.get_status = record_alert
        cameras = "".join(f'[[cameras]]\nname = "{index}"\nurl = "{url}"\n' for index, url in enumerate(urls))
        (directory / "cameras.toml").write_text(
            f'{settings}\n[server]\nport = 0\ntoken = "{TOKEN}"\n[[webhooks]]\nurl = "{receiver.url}"\n{cameras}'
        )
        with run_process(sys.executable, "-m", "unstill", "watch", directory / "cameras.toml", stderr=log) as process:
            client = ApiClient(wait_until(lambda: re.search(r"The page is at (\S+)", log_path.read_text()))[1])
            wait_until(
                lambda: all(each["frame_count"] for each in client.get_json("api/health")["cameras"]), _STARTUP_TIMEOUT
            )
            yield RunningProgram(psutil.Process(process.pid), alerts.copy, client)


@contextmanager
def run_motion(directory: Path, urls: list[str]) -> Iterator[RunningProgram]:
    """Debian's detection settings. Like ours, its clips are copied packets and a pause of 2 s ends an event."""
    alerts_path, log_path = directory / "motion-alerts", directory / "motion.log"
    alerts_path.touch()
    log_path.touch()
    settings = {
        "log_file": log_path, "target_dir": directory / "motion", "width": WIDTH, "height": HEIGHT, "framerate": FPS,
        "threshold": 1500, "despeckle_filter": "EedDl", "minimum_motion_frames": 1, "pre_capture": 3, "event_gap": 2,
        "picture_output": "off", "movie_output": "on", "movie_passthrough": "on", "movie_codec": "mp4",
        "movie_filename": "%t-%v", "webcontrol_port": 0, "stream_port": 0,
    }  # fmt: skip
    lines = [f"{name} {value}" for name, value in settings.items()]
    for index, url in enumerate(urls):
        # Motion expands % in a command, so the shell prints that character from its octal code.
        command = f"""echo $(date "$(printf '+\\045s.\\045N')") {index} {{}} >> {alerts_path}"""
        (camera_path := directory / f"camera{index}.conf").write_text(
            f"netcam_url {url}\non_event_start {command.format(1)}\non_event_end {command.format(0)}\n"
        )
        lines.append(f"camera {camera_path}")
    (directory / "motion.conf").write_text("\n".join(lines) + "\n")

    def list_alerts() -> list[Alert]:
        rows = map(str.split, alerts_path.read_text().splitlines())
        return [Alert(float(timestamp), int(index), flag == "1") for timestamp, index, flag in rows]

    with run_process("motion", "-n", "-c", directory / "motion.conf", stdout=DEVNULL, stderr=DEVNULL) as process:
        wait_until(lambda: log_path.read_text().count("motion detection Enabled") >= len(urls), _STARTUP_TIMEOUT)
        wait_until(lambda: log_path.read_text().count("Camera handler thread") >= len(urls), _STARTUP_TIMEOUT)
        time.sleep(_MOTION_STARTUP_EVENT_SECONDS)  # Motion reports its first frames as an event, which is not scored
        yield RunningProgram(psutil.Process(process.pid), list_alerts)
