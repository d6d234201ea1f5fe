"""The watch service: 16 cameras beside Motion, memory over accelerated footage, and a million stored events."""

import itertools
import math
import shutil
import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from datetime import date, timedelta
from functools import partial
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, Literal

import av

from benchmarks.common.footage import DATA
from benchmarks.common.table import print_table
from benchmarks.watch_support import streams
from benchmarks.watch_support.programs import Alert, RunningProgram, run_motion, run_unstill_watch
from tests.scan.scenes import write_crossing_video
from tests.service.cameras import run_http_camera, run_mediamtx, run_service
from tests.service.pages import open_logged_in_page
from tests.service.receivers import serve_http
from tests.service.storage import DAY, open_storage

_SETTLING_SECONDS = 6
_MAX_ALERT_DELAY = 1.0  # after the end of a visit
_DAY_FPS = 2


def main(
    table: Literal["cameras", "day", "store", "all"] = "all", *, loops: int = 1, low_cpu: bool = False, hours: int = 3
) -> None:
    """
    Parameters
    ----------
    loops
        How many 30 s loops of the 16 streams each program is measured on.
    low_cpu
        Add a column for the settings that docs/watch.md gives for a slow processor.
    hours
        Of footage in the day table. Give 24 for a whole day, which takes about 8 minutes.
    """
    tables = {
        "cameras": lambda directory: _measure_cameras(directory, loops, low_cpu),
        "day": lambda directory: _measure_day(directory, hours),
        "store": _measure_store,
    }
    for name in tables if table == "all" else [table]:
        with TemporaryDirectory() as directory:
            tables[name](Path(directory))


def _measure_cameras(directory: Path, loops: int, low_cpu: bool) -> None:
    if not (DATA.is_dir() and shutil.which("mediamtx")):
        return print("The table of 16 cameras needs the public videos and MediaMTX.")
    programs = {"unstill": run_unstill_watch} | ({"Motion": run_motion} if shutil.which("motion") else {})
    if low_cpu:
        programs["unstill, low CPU"] = partial(run_unstill_watch, settings='rate = 5\nmodel = "fusion:size=160"')
    with run_mediamtx(directory) as server_url, streams.publish_scenes(server_url) as loop_start:
        urls = [f"{server_url}/{index}" for index in range(len(streams.SCENES))]
        columns = [_measure_program(run(directory, urls), loop_start, loops) for run in programs.values()]
    print_table(
        f"16 RTSP cameras at 640x360 and 10 frames a second, for {loops * streams.LOOP_SECONDS} s. Four are busy "
        "(people, traffic, fountains, water), and twelve show a room or a car park. A large and a small drawn object "
        "cross six of them in each loop, and the light changes in two",
        ["", *programs],
        [[name, *(column.get(name, "") for column in columns)] for name in columns[0]],
    )


def _measure_program(context: AbstractContextManager[RunningProgram], loop_start: float, loops: int) -> dict[str, Any]:
    def read_counters() -> tuple[float, float, list[dict]]:
        cameras = program.client.get_json("api/health")["cameras"] if program.client else []
        return time.time(), sum(program.process.cpu_times()[:2]), cameras

    with context as program:
        time.sleep(_SETTLING_SECONDS)
        (start, start_cpu, start_cameras), peak_memory, lags = read_counters(), 0, []
        while (remaining := start + loops * streams.LOOP_SECONDS - time.time()) > 0:
            time.sleep(min(remaining, 2))
            peak_memory = max(peak_memory, program.process.memory_info().rss)
            lags += [camera["lag"] for camera in read_counters()[2]]
        end, end_cpu, end_cameras = read_counters()
        time.sleep(streams.VISIT_SECONDS + _MAX_ALERT_DELAY)
        alerts = program.list_alerts()
    results: dict[str, Any] = {
        "CPU a camera, % of one core": 100 * (end_cpu - start_cpu) / (end - start) / len(streams.SCENES),
        "Peak resident memory, MB": peak_memory / 1e6,
    } | _score_alerts(alerts, loop_start, start, end)
    if lags:
        frame_count = sum(b["frame_count"] - a["frame_count"] for a, b in zip(start_cameras, end_cameras, strict=True))
        results["Frames processed a second by each camera"] = frame_count / (end - start) / len(streams.SCENES)
        results["Longest lag from arrival to analysis, s"] = max(lags)
    return results


def _score_alerts(alerts: list[Alert], loop_start: float, start: float, end: float) -> dict[str, Any]:
    """A visit is found if an event is open during it. An event is false if it starts at any other time."""
    visit_count, missed_count, false_count, false_seconds, delays = 0, 0, 0, 0.0, []
    for index, scene in enumerate(streams.SCENES):
        if not scene.is_scored:
            continue
        starts, ends = ([a.time for a in alerts if (a.camera_index, a.is_start) == (index, flag)] for flag in (1, 0))
        events = list(itertools.zip_longest(starts, ends, fillvalue=math.inf))
        offset = loop_start - streams.get_loop_offset(index)
        loop_starts = range(0, math.ceil(end - offset), streams.LOOP_SECONDS)
        entry_times = [offset + loop + visit_time for loop in loop_starts for visit_time in scene.visit_times]
        visits = [(entry_time, entry_time + streams.VISIT_SECONDS + _MAX_ALERT_DELAY) for entry_time in entry_times]
        for visit_start, visit_end in (visit for visit in visits if start <= visit[0] < end):
            visit_count += 1
            missed_count += not any(first < visit_end and last > visit_start for first, last in events)
            delays += [first - visit_start for first in starts if visit_start <= first < visit_end][:1]
        for first, last in events:
            if not any(visit_start <= first < visit_end for visit_start, visit_end in visits):
                false_count += first < end and last > start
                false_seconds += max(min(last, end) - max(first, start), 0)
    return {
        "Missed visits": f"{missed_count} of {visit_count}",
        "False events": false_count,
        "Length of the false events, s": round(false_seconds),
        "Median time from entering the frame to the alert, s": statistics.median(delays) if delays else "",
    }


def _measure_day(directory: Path, hours: int) -> None:
    minute_path = write_crossing_video(directory / "minute.ts", 60, (20, 30), fps=_DAY_FPS, bf=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            # Input of a declared length is read at the speed of the analysis, and no frame is dropped as late.
            self.send_header("Content-Length", str(10**12))
            self.end_headers()
            with suppress(OSError, av.FFmpegError):
                _repeat_video(minute_path, SimpleNamespace(write=self.wfile.write))

    settings, samples = 'lines = ["gate=64,0 64,96"]\n[retention]\nmax_size = "2 MB"', []
    with (
        serve_http(Handler) as server,
        run_unstill_watch(directory, [f"http://127.0.0.1:{server.server_port}/"], settings) as program,
    ):
        for elapsed_hours in (hours * step / 6 for step in range(1, 7)):
            while program.client.get_camera_health()["frame_count"] < 3600 * elapsed_hours * _DAY_FPS:
                time.sleep(0.25)
            samples.append([elapsed_hours, *_sample_resources(program, directory)])
    print_table(
        f"Accelerated footage: one 128x96 camera at {_DAY_FPS} frames a second, with a visit each minute, a webhook, "
        "and a limit of 2 MB of files",
        ["Hours", "Events", "Resident memory, MB", "Threads", "Open files", "Files, MB", "Write-ahead log, MB"],
        samples,
    )


def _repeat_video(path: Path, destination: Any) -> None:
    with av.open(path) as source, av.open(destination, "w", "mpegts") as output:
        stream = output.add_stream_from_template(source.streams[0])
        packets = [(bytes(packet), packet.is_keyframe) for packet in source.demux() if packet.size]
        for index, (data, is_keyframe) in enumerate(itertools.cycle(packets)):
            output.mux_one(streams.create_packet(stream, data, is_keyframe, index, _DAY_FPS))


def _sample_resources(program: RunningProgram, directory: Path) -> list[float]:
    health, process = program.client.get_json("api/health"), program.process
    return [
        health["cameras"][0]["event_count"],
        process.memory_info().rss / 1e6,
        process.num_threads(),
        process.num_fds(),
        health["media_size"] / 1e6,
        (directory / "recordings" / "events.sqlite3-wal").stat().st_size / 1e6,
    ]


def _measure_store(directory: Path, event_count: int = 1_000_000) -> None:
    _fill_store(directory, event_count)
    filters = [
        ("camera", "camera 3"),
        ("label", "animal"),
        ("zone", "step"),
        ("date", f"{date.today() - timedelta(days=200)}"),
    ]
    with run_http_camera(speed=1) as camera, run_service(directory, {"camera 0": camera}) as client:
        client.wait_for_frames(1)
        with open_logged_in_page(client) as page:
            page.unroute_all()  # Playwright's interception would delay each request

            def reload_page() -> float:
                page.reload()
                return page.evaluate("() => window.renderTime")

            # Both lists are in the DOM when their first rows are.
            page.add_init_script(
                """window.renderTime = new Promise((resolve) => new MutationObserver(() => {
                    const hasRows = ["#events .event", "#days .row"].every((name) => document.querySelector(name));
                    if (hasRows) resolve(performance.now());
                }).observe(document, { childList: true, subtree: true }));"""
            )
            rows = [["Open the page", _compute_median(reload_page)]]
            page.wait_for_selector("[name=zone] option[value=step]", state="attached")
            for name, value in filters:
                script = """async ([name, value]) => {
                    const start = performance.now();
                    filters[name].value = value;
                    await applyFilters(filters[name]);
                    return performance.now() - start;
                }"""
                rows.append([f"Add a filter by {name}", _compute_median(lambda: page.evaluate(script, [name, value]))])  # noqa: B023
        for query in "label=person", "zone=road&label=animal", "starred=true&zone=step":
            rows.append([f"GET /api/events?{query}", _compute_median(lambda: _time_request(client, query))])  # noqa: B023
    title = f"{event_count:,} stored events of 16 cameras over 360 days, in Chromium. No event matches the second query"
    print_table(title, ["Action", "Median of 5, ms"], rows)


def _fill_store(directory: Path, event_count: int) -> None:
    zones_and_labels = [
        ("[]", "[]"),
        ('["road"]', '["vehicle"]'),
        ('["step"]', '["animal"]'),
        ('["road", "step"]', '["person"]'),
    ]
    categories = [(f"camera {index}", *values) for index in range(16) for values in zones_and_labels]
    with open_storage(directory) as storage, storage.store.database.begin_write() as connection:
        connection.executemany("INSERT INTO categories (camera, zones, labels) VALUES (?, ?, ?)", categories)
        connection.execute(
            """WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :count)
            INSERT INTO events (category_id, start_time, end_time, status, score, box, width, height, size, starred)
            SELECT 1 + n * 37 % 64, :first + n * :step, :first + n * :step + 8, 'complete', 1, '[1, 2, 3, 4]', 640, 360,
                0, n % 1001 = 0 FROM numbers""",
            {"count": event_count, "first": round(time.time()) - 360 * DAY, "step": 360 * DAY / event_count},
        )
        connection.execute(
            "INSERT INTO objects (event_id, track_id, box, time) SELECT id, 1, box, start_time FROM events"
        )


def _time_request(client: Any, query: str) -> float:
    start = time.perf_counter()
    client.get_json(f"api/events?{query}")
    return 1000 * (time.perf_counter() - start)


def _compute_median(measure: Callable[[], float]) -> float:
    return statistics.median(measure() for _ in range(5))
