import json

import numpy as np
import pytest

from tests.commands import run_command
from unstill.synthetic.demo_scene import FPS, create_demo_scene


def find_traffic_periods():
    """The start and end of each period of traffic, to a fifth of a second."""
    scene = create_demo_scene()
    busy = [scene.render(time).ids.any() for time in range(0, scene.frames, FPS // 5)]
    return (np.flatnonzero(np.diff(busy)) + 0.5).reshape(-1, 2) / 5


def test_the_street_has_three_periods_of_traffic_with_quiet_between():
    edges = find_traffic_periods().ravel()
    assert len(edges) == 6
    assert np.diff([0, *edges])[::2].min() > 3


@pytest.mark.slow
def test_the_demo_finds_the_traffic_and_says_what_to_open(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, err = run_command("demo", "--format", "json")
    events = json.loads(out)["files"][0]["events"]
    assert status == 0
    assert np.array([(event["start"], event["end"]) for event in events]) == pytest.approx(
        find_traffic_periods(), abs=0.6
    )
    assert all((tmp_path / "unstill-demo" / name).is_file() for name in ["index.html", events[0]["clip"]])
    assert "index.html" in err


def test_an_unknown_model_is_refused_before_any_drawing(tmp_path):
    assert run_command("demo", "-o", tmp_path / "out", "--model", "nonsense").status == 2
    assert not (tmp_path / "out").exists()
