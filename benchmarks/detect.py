"""Object labels on the public videos, and `scan --detect` beside the same detector at 5 frames a second."""

import itertools
import tempfile
import time
from collections import Counter

import unstill
from benchmarks.common.footage import DATA
from benchmarks.common.table import print_table
from benchmarks.common.timing import run_unstill
from unstill.classification.object_detector import load_detector
from unstill.events.detector import find_events

# Model-labelled: in each video, everything that moves is taken to have this label.
EXPECTED_LABELS = {
    "videos/traffic_camera.mp4": "vehicle",
    "videos/car-detection.mp4": "vehicle",
    "videos/mouse.mp4": "animal",
    "videos/vtest.avi": "person",
    "videos/one-by-one-person-detection.mp4": "person",
    "videos/roller-door.mp4": "person",
    "tracks/TUD-Campus/img1": "person",
    **{
        f"tracks/{name}/video.mp4": "person"
        for name in ("Venice-2", "mwt2_225", "fc_225", "ceecp2_150", "I_OC_01", "I_IL_01")
    },
}
_PEER_RATE, _PEER_SAMPLE_COUNT = 5, 10


def main(*, tables: tuple[str, ...] = ("labels", "speed")) -> None:
    if "labels" in tables:
        _print_labels()
    if "speed" in tables:
        _print_speed()


def _print_labels() -> None:
    detector, rows, total = load_detector(), [], Counter[str]()
    for name, expected in EXPECTED_LABELS.items():
        call_count = detector.call_count
        with unstill.Video(DATA / name, max_rate=10) as video:
            events = list(find_events(video, settings=unstill.ScanSettings(detect=True)))
        labels = {labelled.track_id: labelled.label for event in events for labelled in event.objects}.values()
        counts = Counter(label if label == "unknown" else "right" if label == expected else "wrong" for label in labels)
        counts.update(tracks=len(labels), calls=detector.call_count - call_count)
        total += counts
        rows.append(_format_row(name.split("/")[1], counts))
    header = ["Video", "Tracks", "Right", "Wrong", "Unknown", "Detector calls"]
    print_table("Labels of moving tracks", header, [*rows, _format_row("All", total)])


def _format_row(name: str, counts: Counter[str]) -> list[object]:
    return [name, *(counts[key] for key in ("tracks", "right", "wrong", "unknown", "calls"))]


def _print_speed() -> None:
    """The peer's time is extrapolated from a sample of its frames, since each costs the same."""
    path, detector = DATA / "videos" / "one-by-one-person-detection.mp4", load_detector()
    with unstill.Video(path, max_rate=_PEER_RATE) as video:
        images, frame_count = (
            [frame.rgb for frame in itertools.islice(video, _PEER_SAMPLE_COUNT)],
            video.duration * _PEER_RATE,
        )
    start = time.perf_counter()
    for image in images:
        detector.detect_frame(image)
    peer_seconds = (time.perf_counter() - start) / len(images) * frame_count
    unstill.scan(path, end=5)  # compiles
    with tempfile.TemporaryDirectory() as directory:
        start = time.perf_counter()
        run_unstill("scan", path, "--detect", "-o", directory)
        seconds = time.perf_counter() - start
    header = [f"Detector at {_PEER_RATE} frames a second, s", "scan --detect, start-up included, s", "Ratio"]
    print_table(path.name, header, [[peer_seconds, seconds, peer_seconds / seconds]])
