"""Tracking: accuracy on real sequences, and the cost over decoding and segmenting."""

import tempfile
import tracemalloc
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

import unstill
from benchmarks.common.footage import DATA
from benchmarks.common.table import print_table
from benchmarks.common.timing import time_interleaved
from tests.synthetic_frames import generate_texture
from tests.tracking.sequences import SEQUENCES, count_carriageway_changes, score_pets, score_sequence
from unstill.evaluation.tracks import TrackScores
from unstill.models.registry import create_from_spec
from unstill.pipeline.offline_tracking import TrackingOptions, create_detection_stage

Part = Literal["accuracy", "identities", "speed", "scaling", "detect"]


def main(*, only: Part | None = None, model: str | None = None) -> None:
    """Print the tracking tables. `detect` runs only on request: the detector takes about ten minutes on two cores."""
    with tempfile.TemporaryDirectory() as directory:
        parts = {
            "accuracy": partial(_print_accuracy, "Masks alone"),
            "identities": _print_identities,
            "speed": partial(_print_speed, Path(directory)),
            "scaling": partial(_print_scaling, Path(directory)),
            "detect": partial(_print_accuracy, "With --detect", detect=True),
        }
        for name, print_part in parts.items():
            if name == only or (only is None and name != "detect"):
                print_part(model=model)


def _print_accuracy(title: str, **options: Any) -> None:
    scores = {name: score_sequence(DATA, name, **options) for name in SEQUENCES}
    means = np.mean([(score.mota, score.idf1, score.hota) for score in scores.values()], axis=0)
    rows = [_format_scores(name, score) for name, score in scores.items()]
    rows.append([f"Mean of {len(scores)}", *(f"{mean:.3f}" for mean in means), "", ""])
    if not options.get("detect"):
        rows.append(_format_scores("PETS 2009 S2.L1", score_pets(DATA, **options)))
    header = "Sequence", "MOTA", "IDF1", "HOTA", "ID switches", "Tracks / true"
    print_table(f"{title} (these sequences guided the defaults)", header, rows)


def _format_scores(name: str, scores: TrackScores) -> list[object]:
    values = (f"{value:.3f}" for value in (scores.mota, scores.idf1, scores.hota))
    return [name, *values, scores.switches, f"{scores.tracks} / {scores.true_tracks}"]


def _print_identities(model: str | None) -> None:
    mouse = unstill.track(DATA / "videos" / "mouse.mp4", model=model)
    traffic = unstill.track(DATA / "videos" / "traffic_camera.mp4", model=model)
    longest = max(map(len, mouse.tracks.by_track()), default=0)
    rows = [
        ("mouse.mp4", "Tracks of the one mouse", len(mouse.summaries)),
        ("mouse.mp4", "Frames in the longest track", f"{longest / mouse.frames:.1%}"),
        ("traffic_camera.mp4", "Tracks on both carriageways", count_carriageway_changes(traffic.tracks)),
    ]
    print_table("Identities", ("Video", "Measure", "Result"), rows)


def _write_disc_video(path: Path, disc_count: int, diameter: int, frame_count: int) -> Path:
    """Write a 720p video of coloured discs that reflect at the borders and pass through each other."""
    rng, background = np.random.default_rng(0), generate_texture(720, 1280).astype(np.uint8)
    limits, colours = np.array([1280, 720]) - diameter, rng.choice([15, 235], (disc_count, 3))
    starts, velocities = rng.uniform(0, limits, (disc_count, 2)), rng.normal(0, diameter / 12, (disc_count, 2))
    disc = np.hypot(*(np.mgrid[:diameter, :diameter] - (diameter - 1) / 2)) < diameter / 2
    with unstill.open_writer(path, fps=30) as writer:
        for index in range(frame_count):
            image = background.copy()
            positions = abs((starts + index * velocities + limits) % (2 * limits) - limits).astype(int)
            for (x, y), colour in zip(positions, colours, strict=True):
                image[y : y + diameter, x : x + diameter][disc] = colour
            writer.write(image)
    return path


def _segment_video(path: Path, model: str | None) -> None:
    with unstill.Video(path) as video:
        stage = create_detection_stage(video, TrackingOptions(model=model))
        for frame in video:
            stage.compute_mask(frame)


def _print_speed(directory: Path, model: str | None) -> None:
    rows, output = [], directory / "tracks.csv"
    for disc_count, diameter, frame_count in (20, 48, 400), (500, 18, 200):
        path = _write_disc_video(directory / f"discs-{disc_count}.mp4", disc_count, diameter, frame_count)
        track_video = partial(unstill.track, path, output, model=model)
        timings = time_interleaved({"segment": partial(_segment_video, path, model), "track": track_video}, rounds=3)
        frame_times = [(timing / frame_count).format("ms") for timing in timings.values()]
        box_count, ratio = len(unstill.read_tracks(output)) / frame_count, timings["track"] / timings["segment"]
        rows.append((disc_count, create_from_spec(model).name, box_count, *frame_times, ratio.format("x")))
    header = "Objects", "Model", "Boxes per frame", "Decode and segment", "Track", "Ratio"
    print_table("Time per frame, 720p H.264", header, rows)


def _print_scaling(directory: Path, model: str | None) -> None:
    rows, path = [], _write_disc_video(directory / "discs-long.mp4", 20, 48, 1200)
    unstill.track(path, model=model, end=5)  # loads the kernels
    for frame_count in 300, 1200:
        track_video = partial(unstill.track, path, model=model, end=frame_count / 30)
        timing = time_interleaved({"track": track_video}, rounds=1, warm_up=0)["track"]
        tracemalloc.start()
        box_count = len(track_video().tracks)
        rows.append((frame_count, box_count, timing.median, tracemalloc.get_traced_memory()[1] / 1e6))
        tracemalloc.stop()
    print_table("Scaling with length, 20 objects", ("Frames", "Boxes", "Time (s)", "Peak allocation (MB)"), rows)
