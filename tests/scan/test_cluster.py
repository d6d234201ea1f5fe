import shutil
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

import unstill
from tests.scan.scenes import write_crossing_video
from tests.scan.servers import find_free_port, run_process

pytestmark = pytest.mark.slow

DASK = sys.executable, "-m", "dask"
SILENT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def test_cluster_gives_the_local_results_though_a_worker_is_killed(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.chdir(tmp_path)
    sources = [
        write_crossing_video(tmp_path / f"{n}.mp4", 20, (1 + n, 3 + n), (14, 17), size=(240, 320)) for n in range(3)
    ]
    (tmp_path / "in").mkdir()
    for n in range(12):
        shutil.copy(sources[n % 3], tmp_path / "in" / f"{n}.mp4")
    local, port = unstill.scan("in", "local"), find_free_port()
    address, loopback = (
        f"tcp://127.0.0.1:{port}",
        ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
    )
    with ExitStack() as stack:
        stack.enter_context(run_process(*DASK, "scheduler", "--port", port, *loopback, **SILENT))
        worker = *DASK, "worker", address, "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path, *loopback
        workers = [stack.enter_context(run_process(*worker, cwd=tmp_path / "in", **SILENT)) for _ in range(2)]
        client = stack.enter_context(distributed.Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        task_counts = []

        def kill_one_worker(_done, _total):
            if not task_counts:
                task_counts.extend(map(len, client.processing().values()))
                psutil.Process(workers[0].pid).kill()

        remote = unstill.scan("in", "remote", cluster=address, progress=kill_one_worker)
    assert len(task_counts) == 2
    assert min(task_counts) > 0
    assert remote == local
    assert len(remote.events) == 24
    assert all(
        (tmp_path / "remote" / e.clip).read_bytes() == (tmp_path / "local" / e.clip).read_bytes() for e in local.events
    )
