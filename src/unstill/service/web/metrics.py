"""The health of the service in the Prometheus text format."""

from collections.abc import Iterable, Iterator
from typing import Any

import psutil

from unstill.service.health import ServiceHealth

_CAMERA_METRICS = [
    ("camera_online", "Whether frames are arriving.", lambda camera: camera.state == "online"),
    ("camera_motion", "Whether an event is open.", lambda camera: camera.is_moving),
    ("camera_overloaded", "Whether frames were dropped recently.", lambda camera: camera.is_overloaded),
    ("camera_lag_seconds", "Time from the arrival of the last frame to its analysis.", lambda camera: camera.lag),
    ("frames_total", "Frames given to the detector.", lambda camera: camera.frame_count),
    ("dropped_frames_total", "Frames dropped under overload.", lambda camera: camera.dropped_frame_count),
    ("events_total", "Events started.", lambda camera: camera.event_count),
    ("disconnects_total", "Times that the stream was lost.", lambda camera: camera.disconnect_count),
]
_SINK_METRICS = [
    ("notifications_pending", "Notifications in the outbox.", lambda sink: sink.pending_count),
    ("notifications_delivered_total", "Notifications accepted.", lambda sink: sink.delivered_count),
    ("notifications_discarded_total", "Notifications given up.", lambda sink: sink.discarded_count),
]


def format_metrics(health: ServiceHealth) -> str:
    process = psutil.Process()
    lines: list[str] = []
    groups: list[tuple[str, list[Any], list[Any]]] = [
        ("camera", health.cameras, _CAMERA_METRICS),
        ("sink", health.sinks, _SINK_METRICS),
    ]
    for label, members, metrics in groups:
        for name, description, get_value in metrics:
            samples = [(f'{{{label}="{_escape_label(member.name)}"}}', get_value(member)) for member in members]
            lines += _format_metric(f"unstill_{name}", description, samples)
    for name, description, value in [
        ("unstill_healthy", "Whether there is no current problem.", health.status == "ok"),
        ("unstill_media_bytes", "Size of the clips and snapshots.", health.media_size),
        ("unstill_disk_free_bytes", "Free space in the directory.", health.free_space),
        ("process_resident_memory_bytes", "Resident memory.", process.memory_info().rss),
        ("process_cpu_seconds_total", "User and system CPU time.", sum(process.cpu_times()[:2])),
    ]:
        lines += _format_metric(name, description, [("", value)])
    return "\n".join([*lines, ""])


def _format_metric(name: str, description: str, samples: Iterable[tuple[str, float]]) -> Iterator[str]:
    yield f"# HELP {name} {description}"
    yield f"# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}"
    for labels, value in samples:
        yield f"{name}{labels} {value:.15g}"


def _escape_label(value: str) -> str:
    return value.replace("\\", "\\\\").replace('"', '\\"')
