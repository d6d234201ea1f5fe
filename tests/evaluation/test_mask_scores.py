import json
import threading

import numpy as np
import pytest
from PIL import Image

import unstill
from tests.commands import run_command
from tests.encoding import encode_video
from tests.evaluation.datasets import (
    FirstFrameModel,
    count_confusion,
    get_confusion_counts,
    write_cdnet_video,
    write_images,
    write_moving_block_video,
)
from tests.synthetic_frames import generate_moving_block_clip, get_data_directory
from unstill.evaluation.masks import frame_loader, providers


def evaluate_overall(*arguments, **options):
    return unstill.evaluate(*arguments, **options).models[0].overall


@pytest.mark.parametrize("shape", [(1, 1), (7, 9), (8, 8), (13, 67)])
def test_counts_follow_cdnets_rules_for_every_label(tmp_path, shape):
    rng = np.random.default_rng(shape[1])
    truths = rng.choice(np.array([0, 50, 85, 170, 255], np.uint8), (9, *shape))
    masks = rng.choice(np.array([0, 127, 255], np.uint8), (9, *shape))
    region = rng.random(shape) < 0.8
    region[0, 0] = True
    video = write_cdnet_video(tmp_path / "video", np.zeros((9, *shape, 3), np.uint8), truths)
    Image.fromarray(region).save(video / "ROI.bmp")
    (video / "temporalROI.txt").write_text("3 8\r\n")

    scores = evaluate_overall(video, results=write_images(tmp_path / "results", "bin", masks))

    assert get_confusion_counts(scores) == count_confusion(masks[2:8, region], truths[2:8, region])
    assert scores.frames == 6


def test_metrics_match_known_counts(tmp_path):
    truth, mask = np.zeros((2, 1, 10, 10), np.uint8)
    truth[0, :2], mask[0, 1:4] = 255, 255  # 10 found, 20 false, 10 missed, 60 true negatives
    video = write_cdnet_video(tmp_path / "video", np.zeros((1, 10, 10, 3), np.uint8), truth)

    scores = evaluate_overall(video, results=write_images(tmp_path / "results", "bin", mask))

    expected = {"f": 0.4, "precision": 1 / 3, "recall": 0.5, "specificity": 0.75, "fpr": 0.25, "fnr": 0.5, "pwc": 30}
    expected |= {"percent_correct": 70, "empty_percent_correct": 80}
    assert {name: getattr(scores, name) for name in expected} == pytest.approx(expected)


def test_category_means_skip_undefined_scores(tmp_path):
    found_of_four = {"a/one": 4, "a/two": 1, "b/three": 0}
    for name, detected in (found_of_four | {"b/empty": 0}).items():
        truth, mask = np.zeros((2, 1, 2, 4), np.uint8)
        truth[0, 0], mask[0, 0, :detected] = 255 * (name in found_of_four), 255
        write_cdnet_video(tmp_path / "dataset" / name, np.zeros((1, 2, 4, 3), np.uint8), truth)
        write_images(tmp_path / "results" / name, "bin", mask)

    status, out, _ = run_command(
        "evaluate", tmp_path / "dataset", "--results", tmp_path / "results", "--format", "json"
    )

    (model,) = json.loads(out)["models"]
    assert status == 0
    assert {name: video["f"] for name, video in model["videos"].items()} == {
        "a/one": 1, "a/two": 0.4, "b/three": 0, "b/empty": None
    }  # fmt: skip
    assert {name: category["f"] for name, category in model["categories"].items()} == {"a": 0.7, "b": 0}
    assert model["overall"]["f"] == 0.35


def test_builtin_models_match_apply_batch_and_reset_per_video(tmp_path):
    videos = {f"all/{seed}": write_moving_block_video(tmp_path / "all" / str(seed), 45, seed) for seed in (1, 2)}
    model_instance = unstill.create("mog2", history=50, channels="bgr")

    result = unstill.evaluate(tmp_path, ["mog2:history=50", model_instance])

    assert [item.model for item in result.models] == ["mog2:history=50", "mog2:channels=bgr,history=50"]
    for name, (frames, truths) in videos.items():
        expected = count_confusion(unstill.create("mog2", history=50).apply_batch(frames), truths)
        assert [get_confusion_counts(item.videos[name]) for item in result.models] == [expected, expected]
    assert result.models[0].overall.frames_per_second > 0
    assert result.models[0].overall.memory_bytes > 24 * 41 * 50
    assert model_instance.state_bytes == 0


def test_look_ahead_seeds_the_background(tmp_path):
    write_cdnet_video(
        tmp_path, *generate_moving_block_clip(24, height=24, width=60, enters=-4)
    )  # in view from the first frame
    assert evaluate_overall(tmp_path, "plate").f > 0.95 > evaluate_overall(tmp_path, "plate", look_ahead=False).f


def test_frames_are_decoded_once_up_to_the_last_mask(tmp_path, monkeypatch):
    write_moving_block_video(tmp_path)
    (tmp_path / "temporalROI.txt").write_text("5 9")
    decoded_names, original = [], frame_loader.read_image
    monkeypatch.setattr(frame_loader, "read_image", lambda path: decoded_names.append(path.name) or original(path))

    unstill.evaluate(tmp_path, [FirstFrameModel(10), FirstFrameModel(20), FirstFrameModel(30)])

    assert sorted(decoded_names) == [f"in{number:06}.png" for number in range(1, 10)]


@pytest.mark.parametrize("first", [0, 1])
def test_a_video_file_is_paired_with_masks_numbered_from_0_or_1(tmp_path, first):
    frames, truths = generate_moving_block_clip(12, height=24, width=40, enters=2)
    clip = encode_video(tmp_path / "clip.mkv", frames, codec="ffv1", layout="bgr0")
    masks = write_images(tmp_path / "masks", "frame_", truths, first)

    result = unstill.evaluate(clip, FirstFrameModel, labels=masks)

    model = FirstFrameModel()
    assert get_confusion_counts(result.models[0].videos[f"{tmp_path.name}/clip"]) == count_confusion(
        list(map(model.apply, frames)), truths
    )


class UncopyableModel(FirstFrameModel):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


def test_external_models_reset_per_video_or_are_rejected(tmp_path):
    for seed in (1, 2):
        write_moving_block_video(tmp_path / "all" / str(seed), seed=seed)

    result = unstill.evaluate(tmp_path, [FirstFrameModel(), FirstFrameModel, lambda: UncopyableModel()])

    assert [item.model for item in result.models] == ["FirstFrameModel", "FirstFrameModel (2)", "UncopyableModel"]
    assert [item.overall.f for item in result.models] == pytest.approx([1, 1, 1], abs=0.01)
    with pytest.raises(unstill.UsageError, match="Give a function"):
        unstill.evaluate(tmp_path, UncopyableModel())


def test_opencv_model_is_reset_between_videos(tmp_path):
    cv2 = pytest.importorskip("cv2")
    videos = {f"all/{seed}": write_moving_block_video(tmp_path / "all" / str(seed), 30, seed) for seed in (1, 2)}

    (result,) = unstill.evaluate(tmp_path, cv2.createBackgroundSubtractorMOG2()).models

    for name, (frames, truths) in videos.items():
        fresh = cv2.createBackgroundSubtractorMOG2()
        assert get_confusion_counts(result.videos[name]) == count_confusion(
            [fresh.apply(frame[..., ::-1]) for frame in frames], truths
        )


@pytest.mark.parametrize(
    ("module", "channels", "first_channel"),
    [("mine", None, 200), ("mine", "bgr", 30), ("cv2.bgsegm", None, 30), ("cv2", "rgb", 200), ("cv2_notes", None, 200)],
)
def test_opencv_gets_bgr_and_others_rgb(tmp_path, module, channels, first_channel):
    write_cdnet_video(tmp_path, np.full((1, 4, 4, 3), (200, 100, 30), np.uint8), np.ones((1, 4, 4), bool))
    model = type("Spy", (), {"__module__": module, "apply": lambda _, frame: frame[..., 0] == first_channel})
    assert evaluate_overall(tmp_path, model, channels=channels).f == 1


@pytest.mark.parametrize(
    ("mask", "arguments"),
    [(np.full((24, 41), 0.75), "unknown label 0.75"), (np.zeros((12, 20), bool), "is 20x12"), (None, "is None")],
)
def test_invalid_model_output_raises(tmp_path, mask, arguments):
    write_moving_block_video(tmp_path)
    with pytest.raises(unstill.UnstillError, match=f"mask of odd for frame 1 .*{arguments}"):
        unstill.evaluate(tmp_path, {"odd": type("Odd", (), {"apply": lambda *_: mask})})


def test_the_table_and_the_csv_list_every_model_on_every_video(tmp_path):
    for name in ("a/one", "a/two", "b/three"):
        write_moving_block_video(tmp_path / name)
    arguments = "evaluate", tmp_path, "--model", "mog2", "--model", "mog2:history=9,shadows=false"

    table, csv = run_command(*arguments).out.splitlines(), run_command(*arguments, "--format", "csv").out.splitlines()

    assert [line.split()[0] for line in table[1::2]] == ["a/one", "a/two", "b/three", "a", "overall"]
    assert table[-1].split()[1] == "mog2:history=9,shadows=false"
    assert csv[0].startswith("level,video,model,f,precision,recall")
    assert len(csv) == 1 + 2 * (3 + 2 + 1)


@pytest.mark.slow
def test_opencvs_mog2_gets_its_known_scores():
    cv2 = pytest.importorskip("cv2")
    (result,) = unstill.evaluate(get_data_directory() / "labelled/baseline", cv2.createBackgroundSubtractorMOG2).models
    assert {name: round(scores.f, 3) for name, scores in result.videos.items()} == {
        "baseline/highway": 0.708,
        "baseline/office": 0.357,
    }


def test_speed_includes_periodic_work_and_excludes_compilation(tmp_path, monkeypatch):
    write_moving_block_video(tmp_path, count=22)
    costs, clock = iter([9.0, 5.0] + ([0.0001] * 9 + [0.0191]) * 2), [0.0]
    monkeypatch.setattr(providers, "perf_counter", lambda: clock[0])

    class VariableCostModel:
        def apply(self, frame):
            clock[0] += next(costs)
            return frame[..., 0] > 255

    assert evaluate_overall(tmp_path, VariableCostModel).frames_per_second == pytest.approx(500)


def test_scan_style_arguments_raise_usage_error(tmp_path):
    with pytest.raises(unstill.UsageError, match="named models"):
        unstill.evaluate(tmp_path, model="mog2")
    with pytest.raises(unstill.UsageError, match="one path, not a list"):
        unstill.evaluate([tmp_path])
