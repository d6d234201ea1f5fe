"""`--start` and `--end`, with each kind of label."""

import json

import numpy as np
import pytest

import unstill
from tests.commands import run_command
from tests.encoding import encode_video
from tests.evaluation.datasets import (
    FirstFrameModel,
    count_confusion,
    get_confusion_counts,
    write_clip,
    write_images,
    write_moving_block_video,
)
from tests.synthetic_frames import generate_moving_block_clip


@pytest.mark.parametrize(("fps", "selected"), [(None, slice(5, 10)), (10, slice(2, 4))])
def test_models_start_at_the_range_and_only_it_is_scored(tmp_path, fps, selected):
    frames, truths = write_moving_block_video(tmp_path)
    result = unstill.evaluate(tmp_path, FirstFrameModel, start=0.2, end="0.4s", fps=fps)
    assert get_confusion_counts(result.models[0].overall) == count_confusion(
        list(map(FirstFrameModel().apply, frames[selected])), truths[selected]
    )
    assert result.notes == []


def test_frame_rate_comes_from_seqinfo(tmp_path):
    write_moving_block_video(tmp_path)
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=5\n")
    assert [
        unstill.evaluate(tmp_path, FirstFrameModel, end=1, fps=fps).models[0].overall.frames for fps in (None, 8)
    ] == [
        5,
        8,
    ]
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=0\n")
    with pytest.raises(unstill.InputError, match="frameRate must be"):
        unstill.evaluate(tmp_path, FirstFrameModel)


@pytest.mark.parametrize("model", ["mog2", "plate"])
@pytest.mark.parametrize("name", ["input", "input.mp4"])
def test_scores_match_segment_on_the_same_range(tmp_path, name, model):
    frames, truths = generate_moving_block_clip(30, enters=2)
    source = write_images(tmp_path / name, "in", frames) if name == "input" else encode_video(tmp_path / name, frames)
    write_images(tmp_path / "groundtruth", "gt", truths * np.uint8(255))
    time_range = {"start": 0.3, "end": 0.9}
    unstill.segment(source, tmp_path / "masks", model=model, **time_range)
    result = unstill.evaluate(source, model, results=tmp_path / "masks", **time_range)
    direct, saved = (item.overall for item in result.models)
    assert (get_confusion_counts(direct), direct.frames, result.notes) == (get_confusion_counts(saved), 15, [])


def test_video_without_masks_in_range_is_skipped_with_a_warning(tmp_path):
    write_moving_block_video(tmp_path / "all" / "long"), write_moving_block_video(tmp_path / "all" / "short", count=4)
    result = unstill.evaluate(tmp_path, "mog2", start=0.2)
    assert list(result.models[0].videos) == ["all/long"]
    assert result.notes == ["all/short has no mask from 00:00:00.200 on, so is skipped."]
    assert run_command("evaluate", tmp_path, "--start", "1:00") == (
        2,
        "",
        "Error: No frame from 00:01:00.000 on has a mask.\n",
    )


@pytest.fixture
def clips(tmp_path):
    write_clip(tmp_path / "long.mp4", [(1, 20), (6, 20), (11, 20)], seconds=15)
    write_clip(tmp_path / "short.mp4", [], seconds=2)
    (tmp_path / "events.csv").write_text("file,start,end\nlong,1,3\nlong,6,8\nlong,11,13\nlong,14.5,15\nshort,,\n")
    return tmp_path


def test_events_outside_the_range_are_ignored(clips):
    status, out, _ = run_command("evaluate", clips, "--model", "mog2", "--start", 4, "--end", 12, "--format", "json")
    overall = json.loads(out)["models"][0]["overall"]
    assert (status, overall["hits"], overall["misses"], overall["false_alarms"]) == (0, 2, 0, 0)
    assert (overall["seconds"], overall["labelled_seconds"]) == (8, 3)
    assert run_command("evaluate", clips, "--model", "mog2", "--start", 60).status == 2


def test_tuning_uses_only_the_range(clips, tmp_path_factory):
    pytest.importorskip("optuna")
    write_moving_block_video(masks := tmp_path_factory.mktemp("masks"))
    assert unstill.tune(masks, model="mog2", trials=1, start=0.2).left_out_labels.endswith("of the 7 labelled frames")
    tuned = unstill.tune(clips, model="mog2", trials=1, start=4, end=14)
    assert min(tuned.searched.before, tuned.left_out.before) > 0.9
    with pytest.raises(unstill.InputError, match=r"two labelled events from 00:00:00\.000 to 00:00:05"):
        unstill.tune(clips, model="mog2", end=5)


def test_track_scoring_applies_range_and_settings(tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", [(1, 20), (5, 20)], seconds=8)
    boxes = (f"{10 * start + n + 1},{start},{4 * n + 1},13,20,20\n" for start in (1, 5) for n in range(20))
    (labels := tmp_path / "gt.txt").write_text("".join(boxes))
    (scores,) = unstill.evaluate(clip, "plate", labels=labels, start=4).scores.values()
    assert (scores.true_tracks, scores.tracks, scores.mota > 0.8) == (1, 1, True)
    strict = unstill.evaluate(clip, "plate", labels=labels, end=4, min_area=2000, merge=3)
    assert (strict.scores["plate"].missed_boxes, strict.scores["plate"].tracks) == (20, 0)
    assert strict.notes == ["Not used, since tracks are scored and not events: merge."]
