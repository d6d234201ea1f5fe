"""The scan command beside DVR-Scan: speed on 1080p footage, peak memory, and the events in difficult scenes."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import unstill
from benchmarks.common.processes import measure_command
from benchmarks.common.scan_footage import get_busy_video, get_quiet_video
from benchmarks.common.table import print_table
from benchmarks.common.timing import run_unstill, time_interleaved
from tests.events.cases import CASES
from tests.scan.scenes import get_time_ranges, ranges_match
from unstill.core.timecode import parse_time
from unstill.events.timeline import merge_intervals

type TimeRanges = list[tuple[float, float]]


def main(table: Literal["speed", "memory", "cases"] = "speed", *, dvr_scan: str = "dvr-scan", minutes: int = 5) -> None:
    """
    Parameters
    ----------
    dvr_scan
        The program. It pins an older OpenCV, so install `dvr-scan-headless` in a separate environment.
    minutes
        The duration of the long file in the memory table.
    """
    if table == "memory":
        return _measure_memory(minutes)
    if (peer := shutil.which(dvr_scan)) is None:
        print(f"{dvr_scan} was not found, so its columns are empty. Give it with --dvr-scan.")
    return _measure_speed(peer) if table == "speed" else _compare_cases(peer)


def _measure_speed(peer: str | None) -> None:
    videos = {
        "Busy: Venice-2, 3 Mbit/s": get_busy_video(),
        "Quiet, with sensor noise, 8 Mbit/s": get_quiet_video(has_noise=True),
        "Quiet, without noise, 1.5 Mbit/s": get_quiet_video(has_noise=False),
    }
    run_unstill("scan", get_busy_video(), "--end", 2)  # compiles the kernels
    header = "Footage", "unstill", "dvr-scan -so", "Speed-up", "Events, s"
    rows = [[name, *_time_commands(path, peer)] for name, path in videos.items()]
    print_table("scan at its defaults: 60 s of 1080p H.264, start-up included", header, rows)


def _time_commands(path: Path, peer: str | None) -> list[str]:
    outputs = []
    timing = time_interleaved(
        {"": lambda: outputs.append(run_unstill("scan", path, "--format", "json"))}, rounds=3, warm_up=0
    )[""]
    peer_cells = ["", ""]
    if peer:
        peer_seconds = time_interleaved({"": lambda: _run_peer(peer, path)}, rounds=1, warm_up=0)[""].median
        peer_cells = [f"{peer_seconds:.1f} s", f"{peer_seconds / timing.median:.1f}x"]
    events = get_time_ranges(json.loads(outputs[-1])["files"][0]["events"])
    return [timing.format(), *peer_cells, _format_ranges(events)]


def _measure_memory(minutes: int) -> None:
    rows, long_video = [], get_quiet_video(has_noise=False, minutes=minutes)
    for name, path, hours in (
        ("Busy, 1 min", get_busy_video(), 1 / 60),
        (f"Quiet, {minutes} min", long_video, minutes / 60),
    ):
        with TemporaryDirectory() as output_directory:
            megabytes, seconds, core_seconds = measure_command("scan", path, "-o", output_directory)
            byte_count = sum(file.stat().st_size for file in Path(output_directory).rglob("*"))
        rows.append([name, megabytes, seconds, core_seconds / hours, byte_count / 1e6])
    header = "Footage", "Largest process, MB", "Time, s", "Core-seconds a camera-hour", "Written, MB"
    print_table("Peak resident memory of scan -o at 1080p", header, rows)


def _compare_cases(peer: str | None) -> None:
    rows = []
    with TemporaryDirectory() as directory:
        for name, case in CASES.items():
            path = case.encode(Path(directory, "case.mp4"))
            cell = _format_outcome(get_time_ranges(unstill.scan(path, **case.settings).events), case.expected)
            peer_cell = _format_outcome(_find_peer_events(peer, path, *case.dvr_scan), case.expected) if peer else ""
            rows.append([name, _format_ranges(case.expected), cell, peer_cell])
    print_table("Events in each case, in seconds", ["Case", "Expected", "unstill", "DVR-Scan"], rows)


def _format_outcome(actual: TimeRanges, expected: TimeRanges) -> str:
    """The tolerance is one second for both, because DVR-Scan's padding cannot be removed exactly."""
    return "correct" if ranges_match(actual, expected, 1.0) else f"**{_format_ranges(actual)}**"


def _format_ranges(ranges: TimeRanges) -> str:
    return ", ".join(f"{start:.1f}-{end:.1f}" for start, end in ranges) or "none"


def _run_peer(peer: str, path: Path, *flags: object) -> str:
    command = [peer, "-i", str(path), "-so", "-q", *map(str, flags)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def _find_peer_events(peer: str, path: Path, *flags: object) -> TimeRanges:
    """DVR-Scan's padding also merges events, so it runs with little padding, and pauses of 2 s are merged here."""
    output = _run_peer(peer, path, "-tb", "0s", "-tp", "0.5s", *flags)
    times = [parse_time(text) for text in re.findall(r"\d+:\d\d:\d\d\.\d+", output)]
    padded = merge_intervals((start, end + 1.5) for start, end in zip(times[::2], times[1::2], strict=True))
    return [(start, max(end - 2, start)) for start, end in padded]
