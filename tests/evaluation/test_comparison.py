import json

import numpy as np
import pytest

import unstill
from tests.commands import run_command
from tests.evaluation.datasets import write_clip, write_moving_block_video
from unstill.models.registry import MODELS


@pytest.fixture
def clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_clip(tmp_path / "door.mp4", [(1, 20)], seconds=3)


def test_unlabelled_video_gives_each_models_mask_in_its_own_tile(clip):
    outcome = run_command("evaluate", clip, "--model", "plate", "--model", "plate:min_area=900", "--format", "json")
    rows = json.loads(outcome.out)["models"]
    assert (outcome.status, [row["foreground_percent"] > 3 for row in rows]) == (0, [True, False])
    frames = list(unstill.Video("door-models.mp4"))
    red, _, blue = np.moveaxis(frames[20].rgb.astype(int), 2, 0)
    is_yellow = (red - blue > 130).reshape(2, 160, 2, 320)
    assert len(frames) == 30
    assert (is_yellow.mean(axis=(1, 3)) > 0.05).tolist() == [[True, True], [False, False]]


@pytest.mark.slow
def test_all_stands_for_every_model(tmp_path):
    write_moving_block_video(tmp_path)
    assert [scores.model for scores in unstill.evaluate(tmp_path, "all").models] == list(MODELS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "has no labels to score"),
        (["--model", "all", "-o", "page.html"], "has no labels to score"),
        (["--labels", ".", "-o", "masks.mp4"], "takes no labels"),
        (["--model", "plate", "-o", "door.mp4", "--overwrite"], "would replace the input"),
    ],
)
def test_usage_errors_name_the_cause(clip, arguments, message):
    outcome = run_command("evaluate", clip, *arguments)
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err
