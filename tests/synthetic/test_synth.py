import json

import numpy as np
import pytest
from PIL import Image

import unstill
from tests.commands import run_command
from tests.encoding import encode_video
from tests.synthetic_frames import compute_iou, generate_moving_block_clip, generate_texture
from unstill.synthetic.user_media import key_green_screen

SMALL = {"actor": "walking", "size": (64, 48), "duration": 2}


def read_image(path):
    return np.asarray(Image.open(path))


def read_directory(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def green_screen(tmp_path):
    frames, truths = generate_moving_block_clip(20, enters=2, step=3)
    encode_video(tmp_path / "me.mp4", np.where(truths[..., None], frames, np.uint8([30, 190, 50])), fps=10)
    return tmp_path / "me.mp4", truths


@pytest.mark.parametrize(("video", "size"), [(False, "96x72"), (True, "192x144")])  # a codec blurs a tiny figure
def test_evaluate_reads_what_synth_writes(tmp_path, video, size):
    unstill.synth(tmp_path, actor="walking", size=size, duration=4, sway=0, shadows=0, video=video)
    scores = unstill.evaluate(tmp_path, "mog2:rate=0.001").models[0].videos["park/walking"]
    assert scores.frames == 100
    assert scores.recall > 0.9
    assert scores.f > 0.7


def test_by_default_there_is_traffic_in_four_places_and_seven_motions(tmp_path):
    status, out, _ = run_command("synth", "-o", tmp_path, "--duration", "0.08", "--size", "32x24", "--format", "json")
    assert status == 0
    assert len(json.loads(out)) == len(list(tmp_path.glob("*/*/groundtruth/gt000002.png"))) == 11


def test_the_seed_decides_the_scene(tmp_path):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        unstill.synth(tmp_path / name, seed=seed, shake=1, rain=1, light=1, **SMALL)
    assert read_directory(tmp_path / "a") == read_directory(tmp_path / "b")
    assert not np.array_equal(*(read_image(tmp_path / name / "park/walking/plate.png") for name in "ac"))


def test_track_labels_are_the_boxes_of_the_masks(tmp_path):
    (scene,) = unstill.synth(tmp_path, **SMALL)
    rows = np.loadtxt(scene.path / "gt/gt.txt", int, delimiter=",")
    assert len(rows) > 40
    for frame, actor_id, x, y, width, height, *_ in rows:
        ys, xs = np.nonzero(read_image(scene.path / f"groundtruth/gt{frame:06}.png") == 255)
        assert (actor_id, x - 1, y - 1, width, height) == (1, xs.min(), ys.min(), np.ptp(xs) + 1, np.ptp(ys) + 1)


def test_the_key_ramps_with_greenness_and_removes_spill():
    colours, opacity = key_green_screen(np.uint8([[[100, 120, 90], [100, 140, 90], [20, 200, 30], [200, 50, 50]]]))
    assert opacity.tolist() == [[1, 0.5, 0, 1]]
    assert colours[0, :, 1].tolist() == [100, 100, 30, 50]


def test_a_green_screen_clip_is_keyed_over_a_picture(tmp_path, green_screen):
    clip, truths = green_screen
    image = generate_texture(48, 80, seed=5).astype(np.uint8)
    Image.fromarray(image).save(tmp_path / "yard.png")
    (scene,) = unstill.synth(tmp_path / "out", background=tmp_path / "yard.png", actor=clip, sway=0, noise=0)
    assert (scene.path, scene.frames, scene.width, scene.fps) == (tmp_path / "out/yard/me", 20, 80, 10)
    assert compute_iou(read_image(scene.path / "groundtruth/gt000012.png") == 255, truths[11]) > 0.9
    assert (read_image(scene.path / "groundtruth/gt000012.png") == 50).any()
    assert np.abs(read_image(scene.path / "plate.png").astype(int) - image).mean() < 3


def test_a_background_video_plays_behind_the_actor(tmp_path):
    encode_video(tmp_path / "dawn.mp4", [np.full((48, 64, 3), 40 + 10 * n, np.uint8) for n in range(12)])
    (scene,) = unstill.synth(tmp_path / "out", background=tmp_path / "dawn.mp4", actor="standing-up", shake=1)
    levels = [np.median(read_image(path)) for path in sorted(scene.path.glob("input/*"))]
    assert levels == pytest.approx(40 + 10 * np.arange(12), abs=4)
    with pytest.raises(unstill.UsageError, match="has 12 frames, but that duration needs 50"):
        unstill.synth(tmp_path / "out", background=tmp_path / "dawn.mp4", **SMALL)


def test_a_clip_without_a_green_screen_is_refused(tmp_path):
    encode_video(tmp_path / "plain.mp4", np.full((3, 48, 64, 3), 90, np.uint8))
    with pytest.raises(unstill.InputError, match=r"plain\.mp4 shows no green screen"):
        unstill.synth(tmp_path / "out", actor=tmp_path / "plain.mp4")
    assert not (tmp_path / "out").exists()


def test_a_second_run_replaces_the_scene_and_keeps_other_files(tmp_path):
    (scene,) = unstill.synth(tmp_path, **SMALL)
    (scene.path / "notes.txt").write_text("mine")
    unstill.synth(tmp_path, **SMALL | {"duration": 1}, video=True)
    assert len(list(scene.path.glob("groundtruth/*"))) == 25
    assert not (scene.path / "input").exists()
    assert (scene.path / "notes.txt").read_text() == "mine"


def test_frames_that_synth_did_not_make_are_never_replaced(tmp_path):
    (tmp_path / "park/walking/input").mkdir(parents=True)
    with pytest.raises(unstill.UsageError, match="was not made by synth"):
        unstill.synth(tmp_path, **SMALL)


def test_an_interrupted_run_leaves_the_earlier_scene(tmp_path):
    def interrupt(done, _total):
        if done == 5:
            raise KeyboardInterrupt

    unstill.synth(tmp_path, **SMALL)
    before = read_directory(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        unstill.synth(tmp_path, seed=1, progress=interrupt, **SMALL)
    assert read_directory(tmp_path) == before


@pytest.mark.parametrize(
    ("option", "value", "status"),
    [
        ("size", "640", 2), ("size", "99999x10", 2), ("sway", "-1", 2), ("noise", "nan", 2), ("seed", "-3", 2),
        ("fps", "0", 2), ("duration", "99999", 2), ("actor", "dancing", 2), ("background", "missing.png", 1),
    ],
)  # fmt: skip
def test_a_bad_option_is_named_and_nothing_is_written(tmp_path, option, value, status):
    outcome = run_command("synth", "-o", tmp_path / "out", f"--{option}={value}")
    assert outcome.status == status
    assert value in outcome.err
    assert not (tmp_path / "out").exists()
