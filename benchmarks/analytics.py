"""`measure` and `activities`: their accuracy on generated scenes, and their time on large track files."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import unstill
from benchmarks.common.table import print_table
from benchmarks.common.timing import run_unstill, time_interleaved
from tests.analytics.crossroads import ANOMALIES, compute_purity, generate_crossroads
from tests.analytics.road import Road, compute_speed_errors, generate_vehicles
from unstill.tracking.track_io import write_csv


def main(*, track_counts: tuple[int, ...] = (1000, 100_000)) -> None:
    with tempfile.TemporaryDirectory() as directory:
        print_speed_accuracy(Path(directory))
        print_activity_accuracy()
        print_timings(Path(directory), track_counts)


def print_speed_accuracy(directory: Path) -> None:
    rows = []
    for seed, road in enumerate([Road(), Road(6, 12, 25), Road(14, 32, -15)], 1):
        vehicles = generate_vehicles(8, seed)
        result = unstill.track(road.write_video(directory / "road.mp4", vehicles), **road.get_options())
        errors = 100 * abs(compute_speed_errors(result.crossings, vehicles))
        rows.append([*map(float, road), len(vehicles), float(errors.mean()), float(errors.max())])
    header = "Camera height (m)", "Pitch (°)", "Yaw (°)", "Vehicles", "Mean error (%)", "Maximum error (%)"
    print_table("Speed at a line, on a generated road at 30 to 120 km/h", header, rows)


def print_activity_accuracy() -> None:
    purities, ranks = [], []
    for seed in range(2000, 2040):
        tracks, routes = generate_crossroads(200, list(ANOMALIES)[3 * (seed % 2) :][:3], seed)
        result = unstill.activities(tracks)
        purities.append(compute_purity(result.rows["class"], routes))
        ranks.append(1 + np.flatnonzero(routes[result.ranking] < 0).max())
    title = "Activities in 40 generated crossroads, each with 200 tracks of which 3 are anomalous"
    print_table(title, ("Lowest class purity", "Worst rank of an anomaly"), [(min(purities), max(ranks))])


def print_timings(directory: Path, track_counts: tuple[int, ...]) -> None:
    """Time each command from CSV to page, beside NumPy parsing the same file."""
    path, page, video, rows = directory / "tracks.csv", directory / "page.html", directory / "scene.mp4", []
    geometry = "--line", "a=200,0 200,480", "--zone", "b=circle 320,240 80", "--calibration", "0,0 640,0 = 64 m"
    for count in track_counts:
        write_csv(tracks := generate_crossroads(count)[0], path)
        with unstill.open_writer(video, fps=10) as writer:
            for index, time in enumerate(np.linspace(0, tracks.rows["time"].max(), 20)):
                writer.write(np.zeros((480, 640, 3), np.uint8), time, index)
        commands = {
            "parse": partial(np.loadtxt, path, delimiter=",", skiprows=1),
            "measure": partial(run_unstill, "measure", path, "--video", video, "--report", page, *geometry),
            "activities": partial(run_unstill, "activities", path, "-o", page),
        }
        timings = time_interleaved(commands, rounds=1, warm_up=int(count == track_counts[0]))
        rows.append([f"{count:,}", f"{len(tracks):,}", *(timing.median for timing in timings.values())])
    print_table("From CSV to page", ("Tracks", "Rows", "numpy.loadtxt (s)", "measure (s)", "activities (s)"), rows)
