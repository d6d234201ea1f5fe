import json
import sys
import tomllib

import numpy as np
import pytest

import unstill
from tests.commands import run_command
from tests.evaluation.datasets import write_cdnet_video, write_clip, write_moving_block_video
from tests.synthetic_frames import add_noise, draw_block, generate_texture
from unstill.evaluation.masks import frame_loader
from unstill.evaluation.tuning import frame_cache
from unstill.evaluation.tuning.objectives import select_holdout
from unstill.evaluation.tuning.search import SearchSpace
from unstill.models.registry import MODELS

pytest.importorskip("optuna")


def write_speckled_video(directory, seed=0, specks_are_real=False):
    """Write a block that moves among isolated bright pixels, which mask clean-up removes."""
    scene, rng, frames, truths = generate_texture(32, 64, seed), np.random.default_rng(seed), [], []
    for index in range(36):
        image, truth = draw_block(scene, 3 * index - 48, 8, 12, 16, colour=(240, 220, 60))
        specks = (rng.random(truth.shape) < 0.03) & (index > 12)
        image[specks] = rng.integers(200, 256, (specks.sum(), 3))
        frames.append(add_noise(image, rng))
        truths.append((truth | (specks & specks_are_real)) & (index > 12))
    return write_cdnet_video(directory, np.stack(frames), np.stack(truths))


def evaluate_f(*arguments):
    return json.loads(run_command("evaluate", *arguments, "--format", "json").out)["models"][0]["overall"]["f"]


def test_settings_file_improves_an_independent_video(tmp_path):
    training, validation, settings = (
        write_speckled_video(tmp_path / "seen"),
        write_speckled_video(tmp_path / "unseen", 1),
        tmp_path / "best.toml",
    )

    status, out, _ = run_command("tune", training, "--model", "mog2:history=300", "-o", settings, "--trials", 12)

    assert status == 0
    assert "holdout set: " in out
    assert tomllib.loads(settings.read_text())["model"]["history"] == 300
    assert evaluate_f(validation, "--config", settings) > evaluate_f(validation, "--model", "mog2:history=300") + 0.1


def test_holdout_scores_match_evaluate(tmp_path):
    for seed, name in enumerate("abc"):
        write_speckled_video(tmp_path / "all" / name, seed)

    result = unstill.tune(tmp_path, model="mog2", trials=8)

    before, after = unstill.evaluate(tmp_path, ["mog2", result.model]).models
    assert result.left_out_labels == "all/b"
    assert result.left_out == (before.videos["all/b"].f, after.videos["all/b"].f)
    assert result.searched.after == pytest.approx((after.videos["all/a"].f + after.videos["all/c"].f) / 2)
    assert result.left_out.gain > 0.1


def test_defaults_are_kept_without_holdout_gain(tmp_path):
    for seed, name in enumerate("abc"):
        write_speckled_video(tmp_path / "all" / name, seed, specks_are_real=name == "b")

    result = unstill.tune(tmp_path / "all", tmp_path / "best.toml", model="mog2", trials=8)

    assert result.searched.gain > 0.1 > 0 > result.left_out.gain
    assert (result.improved, result.model) == (False, "mog2")
    assert tomllib.loads((tmp_path / "best.toml").read_text()) == {"model": {"name": "mog2"}}


def test_result_is_independent_of_thread_count_and_decodes_once(tmp_path, monkeypatch):
    write_speckled_video(tmp_path)
    decoded_paths, original, results = [], frame_loader.read_image, []
    monkeypatch.setattr(frame_loader, "read_image", lambda path: decoded_paths.append(path) or original(path))
    for threads in (1, 3):
        unstill.set_threads(threads)
        results.append(unstill.tune(tmp_path, model="mog2", trials=16, seed=5))
    unstill.set_threads(None)

    assert results[0].improved
    assert (results[0].model, results[0].left_out) == (results[1].model, results[1].left_out)
    assert len(decoded_paths) == 2 * 36


def test_timeout_keeps_defaults_and_reports_the_cause(tmp_path):
    result = unstill.tune(write_speckled_video(tmp_path), model="mog2", time_limit=1e-6)
    assert (result.trials, result.improved) == (0, False)
    assert "no trial finished in time" in result.summary


def test_event_tuning_removes_a_false_alarm_from_scan(tmp_path):
    clips, settings = tmp_path / "clips", tmp_path / "best.toml"
    clips.mkdir()
    for seed in range(2):
        write_clip(clips / f"walker{seed}.mp4", [(2, 24)], seed=seed)
        write_clip(clips / f"cat{seed}.mp4", [(2, 8)], seed=seed)
    (clips / "events.csv").write_text("file,start,end\nwalker0.mp4,2,4\nwalker1.mp4,2,4\n")

    arguments = "--model", "mog2", "--zone", "yard=0,0 96,44", "--trials", 12, "--format", "json"
    report = json.loads(run_command("tune", clips, "-o", settings, *arguments).out)

    assert report["left_out_labels"] == "cat1.mp4, walker1.mp4"
    assert report["left_out"]["before"] < 0.7 < 0.9 < report["left_out"]["after"]
    files = json.loads(run_command("scan", clips, "--config", settings, "--format", "json").out)["files"]
    assert [[event["zones"] for event in file["events"]] for file in files] == [[], [], [["yard"]], [["yard"]]]
    assert evaluate_f(clips, "--config", settings) == 1


def test_one_long_clip_is_split_between_its_events(tmp_path):
    clip = write_clip(tmp_path / "yard.mp4", [(1, 24), (6, 8), (11, 24), (16, 8)], seconds=19)
    (tmp_path / "events.csv").write_text("start,end\n1,3\n11,13\n")

    result = unstill.tune(clip, labels=tmp_path / "events.csv", model="mog2", trials=12)

    assert result.left_out_labels == "parts of yard.mp4"
    assert result.left_out.gain > 0.2


@pytest.mark.parametrize("count", range(2, 30))
def test_holdout_is_nonempty_and_at_most_half(count):
    assert 1 <= sum(select_holdout(count)) <= count / 2


@pytest.mark.parametrize("name", MODELS)
def test_every_model_has_a_search_space_that_it_accepts(name):
    space = SearchSpace(name, {})
    for key, parameter in space.parameters.items():
        assert all(parameter.check(value) == value for value in parameter.search), key
    assert {"model.min_area", "scan.min_area"} < space.parameters.keys()


def test_too_few_labels_are_refused(tmp_path):
    write_moving_block_video(tmp_path, count=3)
    with pytest.raises(unstill.InputError, match="at least two masks"):
        unstill.tune(tmp_path, model="mog2")


def test_full_disk_raises_output_error(tmp_path, monkeypatch):
    monkeypatch.setattr(frame_cache, "_RESERVED_DISK_BYTES", 1 << 62)
    with pytest.raises(unstill.OutputError, match="TMPDIR"):
        unstill.tune(write_speckled_video(tmp_path), model="mog2")


def test_missing_optuna_error_has_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    status, _, err = run_command("tune", tmp_path, "-o", tmp_path / "best.toml")
    assert status == 2
    assert "pip install optuna" in err
