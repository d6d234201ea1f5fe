import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

import unstill
from tests.commands import run_command
from tests.encoding import corrupt_bytes, encode_video, generate_indexed_frames, list_packet_ranges
from tests.synthetic_frames import compute_iou, generate_moving_block_clip
from unstill.pipeline.seeding import sample_frames

FRAMES, TRUTH = generate_moving_block_clip(40)
posix_only = pytest.mark.skipif(os.name == "nt", reason="It needs signals and resource limits.")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return encode_video(tmp_path_factory.mktemp("segment") / "walker.mp4", FRAMES)


def read_images(directory):
    return np.stack([Image.open(path) for path in sorted(directory.glob("*.png"))])


def test_masks_equal_those_of_the_model(clip, tmp_path):
    progress_calls = []
    result = unstill.segment(clip, tmp_path / "out", model="mog2", progress=lambda *pair: progress_calls.append(pair))
    model = unstill.create("mog2")
    assert np.array_equal(read_images(tmp_path / "out"), [model.apply(frame) for frame in unstill.Video(clip)])
    assert (result.frames, result.status, progress_calls[-1]) == (40, "ok", pytest.approx((1.56, 1.6)))


def test_the_default_model_finds_the_walker(clip, tmp_path):
    assert run_command("segment", clip, "-o", tmp_path / "masks.mkv") == (
        0,
        "",
        f"Wrote 40 frames to {tmp_path / 'masks.mkv'}.\n",
    )
    masks = np.stack([frame.rgb[..., 0] for frame in unstill.Video(tmp_path / "masks.mkv")])
    assert compute_iou(masks[25:] == 255, TRUTH[25:]) > 0.5


def test_a_saved_model_resumes_where_it_stopped(clip, tmp_path):
    whole, first, second, saved = (tmp_path / name for name in ("whole", "first", "second", "m.npz"))
    run_command("segment", clip, "-o", whole, "--model", "mog2")
    run_command("segment", clip, "-o", first, "--model", "mog2", "--end", "1s", "--save-model", saved)
    assert run_command("segment", clip, "-o", second, "--start", "1s", "--load-model", saved, "-q") == (0, "", "")
    assert np.array_equal(np.concatenate([read_images(first), read_images(second)]), read_images(whole))
    assert min(second.iterdir()).name == "bin000026.png"
    assert run_command("segment", clip, "-o", second, "--load-model", saved, "--model", "mog2:history=9").status == 2


@pytest.mark.parametrize("model", ["mog2:rate=0.005", "mog2:rate=0.005,channels=bgr"])
def test_each_view_renders_its_content(clip, tmp_path, model):
    views = {}
    for view in ("mask", "overlay", "foreground", "background"):
        unstill.segment(clip, tmp_path / view, view=view, model=model)
        views[view] = read_images(tmp_path / view)[-1].astype(int)
    frame, is_foreground, is_background = list(unstill.Video(clip))[-1].rgb, views["mask"] == 255, views["mask"] == 0
    assert is_foreground.any()
    assert np.array_equal(views["foreground"], frame * is_foreground[..., None])
    assert np.array_equal(views["overlay"][is_background], frame[is_background])
    assert (views["overlay"][is_foreground][:, 0] > views["overlay"][is_foreground][:, 1] + 50).all()
    assert np.abs(views["background"] - FRAMES[0]).mean() < 5


def test_a_damaged_file_is_segmented_and_reported(tmp_path):
    path = encode_video(tmp_path / "v.mp4", generate_indexed_frames(60), g=20)
    corrupt_bytes(path, list_packet_ranges(path)[25][0], 200)
    outcome = run_command("segment", path, "-o", tmp_path / "out", "--model", "mog2", "--format", "json", "-q")
    assert (outcome.status, json.loads(outcome.out)["status"]) == (1, "damaged")
    assert "Damaged data" in outcome.err
    assert (tmp_path / "out" / "bin000060.png").exists()


def test_a_start_past_the_end_is_an_error(clip, tmp_path):
    outcome = run_command("segment", clip, "-o", tmp_path / "out", "--start", "9", "--save-model", tmp_path / "m.npz")
    assert (outcome.status, list(tmp_path.iterdir())) == (1, [])
    assert "from 9 s on" in outcome.err


@pytest.mark.parametrize(("keyframe_interval", "last"), [(25, 27), (1000, 11)])
def test_samples_are_spread_over_the_first_seconds(tmp_path, keyframe_interval, last):
    video = unstill.Video(
        encode_video(tmp_path / "v.mp4", generate_indexed_frames(900, 32, 32), g=keyframe_interval, sc_threshold=0)
    )
    times = [frame.time for frame in sample_frames(video)]
    assert (times[0], len(times)) == (0, pytest.approx(15, abs=1))
    assert last <= times[-1] < 30
    assert video.frames_read == 0


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("name", ["out", "out.mp4", "out.mkv"])
def test_a_full_disk_leaves_nothing(clip, tmp_path, name):
    script = """
import resource, sys, unstill, unstill.cli
unstill.create("mog2").apply_batch(list(unstill.Video(sys.argv[2])))
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
sys.exit(unstill.cli.main())
"""
    arguments = ["segment", clip, "-o", tmp_path / name, "--model", "mog2", "--view", "overlay"]
    process = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert (process.returncode, process.stderr.count("\n"), list(tmp_path.iterdir())) == (1, 1, [])
    assert "Cannot write" in process.stderr


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("name", ["out", "out.mkv"])
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_signal_during_bounded_input_leaves_no_output(tmp_path, name, signal_name):
    stream, directory = (
        encode_video(tmp_path / "v.mkv", generate_indexed_frames(600), g=10).read_bytes(),
        tmp_path / "results",
    )
    command = [sys.executable, "-m", "unstill", "segment", "-", "-o", directory / name, "--model", "mog2"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(stream[: len(stream) * 3 // 4])
        process.stdin.flush()
        while process.poll() is None and not any(path.is_file() for path in directory.rglob("*")):
            time.sleep(0.05)
        time.sleep(0.5)
        process.send_signal(getattr(signal, signal_name))
        status, message = process.wait(20), process.stderr.read()
    assert not (directory / name).exists()
    if signal_name != "SIGKILL":
        assert (status, message, list(directory.iterdir())) == (130, b"Error: Interrupted.\n", [])


def test_a_saved_model_does_not_replace_the_plate(clip, tmp_path):
    Image.fromarray(FRAMES[0]).save(plate := tmp_path / "plate.png")
    outcome = run_command(
        "segment", clip, "-o", tmp_path / "masks", "--model", f"plate:plate={plate}", "--save-model", plate
    )
    assert outcome.status == 2
    assert np.array_equal(Image.open(plate), FRAMES[0])


def test_seeding_uses_the_value_range(tmp_path):
    depths = np.random.default_rng(0).normal(8000, 3, (15, 48, 80)).astype(np.uint16)
    depths[:6, 10:30, 20:40] += 100
    for index, depth in enumerate(depths):
        Image.fromarray(depth).save(tmp_path / f"{index}.png")
    unstill.segment(tmp_path, tmp_path / "masks", model="plate:value_range=7850:8150")
    is_foreground = read_images(tmp_path / "masks")[:, 10:30, 20:40] == 255
    assert is_foreground[:6].mean() > 0.95
    assert is_foreground[6:].mean() < 0.05


def test_an_end_does_not_change_the_masks_before_it(clip, tmp_path):
    for name, end in {"short": 0.6, "whole": None}.items():
        unstill.segment(clip, tmp_path / name, end=end, view="background")
    short = sorted((tmp_path / "short").iterdir())
    assert len(short) > 5
    assert all(path.read_bytes() == (tmp_path / "whole" / path.name).read_bytes() for path in short)


@pytest.mark.parametrize("job", ["segment", "track", "key", "scan"])
def test_a_url_as_output_is_rejected_without_its_password(clip, job):
    with pytest.raises(unstill.UsageError, match=r"^An output must be a file or directory on disk, not a URL.$"):
        getattr(unstill, job)(clip, "rtsp://me:hunter2@camera/out.mov")
