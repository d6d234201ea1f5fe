"""Compiles a command's later stages in subprocesses on its first run, while the command compiles its earlier ones.

A subprocess runs a stage on a few generated frames, which fills the kernel cache. If it fails or compiles other
signatures than the command needs, the command compiles them itself.
"""

import hashlib
import importlib.util
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from unstill import __version__
from unstill.kernels.cache_directory import get_cache_directory
from unstill.kernels.threads import get_threads
from unstill.models.registry import DEFAULT, create
from unstill.video.frame import BT601, PlanarFrame, Yuv
lazy from unstill.tracking.tracker import Tracker

_TRACKER_STAGE = "tracker"
_HEIGHT, _WIDTH = 360, 640


@contextmanager
def precompile_stages(model: str | None, *, tracking: bool) -> Iterator[None]:
    """Compile the kernels of the model spec `model`, and the tracker's if `tracking`, during the `with` block."""
    stages = [_TRACKER_STAGE] * tracking + [(model or DEFAULT).partition(":")[0]]
    marker_path = _get_marker_path(stages)
    with ExitStack() as stack:
        with suppress(OSError):
            if not marker_path.exists():
                process_count = min(get_threads() - 1, len(stages))
                for index in range(process_count):
                    process = stack.enter_context(_start_process(stages[index::process_count]))
                    stack.callback(process.kill)
        yield
    with suppress(OSError):
        marker_path.touch()


def _get_marker_path(stages: list[str]) -> Path:
    """Return the path of an empty file that records that `stages` have run with this installation."""
    numba_spec = importlib.util.find_spec("numba")
    install_time = Path(numba_spec.origin).stat().st_mtime if numba_spec and numba_spec.origin else None
    key = repr((stages, sys.version, __version__, install_time))
    return get_cache_directory() / f"unstill.precompiled-{hashlib.sha256(key.encode()).hexdigest()[:20]}"


def _start_process(stages: list[str]) -> subprocess.Popen[bytes]:
    null = subprocess.DEVNULL
    return subprocess.Popen([sys.executable, "-P", "-m", __name__, *stages], stdin=null, stdout=null, stderr=null)


def _generate_frames() -> Iterator[tuple[PlanarFrame, np.ndarray]]:
    """Yield frames of a bright block that crosses a random texture, each with its mask."""
    background = (
        np.random.default_rng(0).integers(40, 160, (_HEIGHT // 4, _WIDTH // 4), np.uint8).repeat(4, 0).repeat(4, 1)
    )
    chroma = np.full((_HEIGHT // 2, _WIDTH // 2), 128, np.uint8)
    for index in range(12):
        mask = np.zeros_like(background)
        mask[100:200, 10 * index : 10 * index + 60] = 255
        yield PlanarFrame(index, index / 10, Yuv(background | mask, chroma, chroma, False, BT601)), mask


def run_stage(stage: str) -> None:
    """Run the tracker, or the model named `stage`, on generated frames."""
    frames = list(_generate_frames())
    if stage == _TRACKER_STAGE:
        tracker = Tracker()
        for frame, mask in frames:
            tracker.follow(tracker.blobs_of(mask), time=frame.time)
        return
    model = create(stage)
    for frame, _ in frames:
        model.apply_reduced(frame)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        run_stage(name)
