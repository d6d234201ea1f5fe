import pytest

import unstill
from unstill.pipeline import precompile


@pytest.fixture
def started_stages(monkeypatch, tmp_path):
    monkeypatch.setenv("UNSTILL_CACHE", str(tmp_path))
    start_process, calls = precompile._start_process, []
    monkeypatch.setattr(precompile, "_start_process", lambda stages: calls.append(stages) or start_process([]))
    return calls


@pytest.mark.parametrize(("threads", "expected"), [(1, []), (2, [["tracker", "lee"]]), (8, [["tracker"], ["lee"]])])
def test_only_the_first_run_starts_processes_on_the_spare_threads(threads, expected, started_stages):
    unstill.set_threads(threads)
    for _ in range(2):
        with precompile.precompile_stages("lee:rate=0.1", tracking=True):
            pass
    assert started_stages == expected


def test_failed_run_is_not_recorded_as_precompiled(started_stages):
    unstill.set_threads(2)
    for _ in range(2):
        with pytest.raises(KeyError), precompile.precompile_stages(None, tracking=False):
            raise KeyError
    assert started_stages == [["fusion"]] * 2


def test_stages_run_to_completion():
    with precompile._start_process(["tracker", "fusion"]) as process:
        assert process.wait() == 0
