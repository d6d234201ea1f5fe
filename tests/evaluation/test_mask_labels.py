import shutil

import numpy as np
import pytest
from PIL import Image

import unstill
from tests.commands import run_command
from tests.encoding import encode_video
from tests.evaluation.datasets import FirstFrameModel, get_confusion_counts, write_images, write_moving_block_video


@pytest.fixture
def video(tmp_path):
    write_moving_block_video(tmp_path / "video", count=6)
    return tmp_path / "video"


def evaluate_counts(*arguments, **options):
    return get_confusion_counts(unstill.evaluate(*arguments, FirstFrameModel(60), **options).models[0].overall)


def create_palette_image(indices, palette):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(palette)
    return image


MASK_FORMATS = {
    "0 and 1": lambda mask: Image.fromarray(mask.astype(np.uint8)),
    "1 bit": Image.fromarray,
    "16 bits": lambda mask: Image.fromarray(mask * np.uint16(65535)),
    "16 bits of 0 and 1": lambda mask: Image.fromarray(mask.astype(np.uint16)),
    "grey palette": lambda mask: Image.fromarray(mask).convert("L").convert("P"),
    "white first in the palette": lambda mask: create_palette_image(~mask, [255, 255, 255, 0, 0, 0]),
    "unused colours in the palette": lambda mask: create_palette_image(~mask, [255, 255, 255, 0, 0, 0, 9, 99, 0]),
    "label 1 shown in red": lambda mask: create_palette_image(mask, [0, 0, 0, 128, 0, 0]),
    "RGB": lambda mask: Image.fromarray(mask).convert("RGB"),
    "RGB of 0 and 1": lambda mask: Image.fromarray(mask.astype(np.uint8)).convert("RGB"),
    "RGBA": lambda mask: Image.fromarray(mask).convert("RGBA"),
    "white on nothing": lambda mask: Image.fromarray(np.dstack([mask * np.uint8(255)] * 4)),
}


@pytest.mark.parametrize("form", MASK_FORMATS)
def test_mask_pixel_formats_give_equal_scores(video, form):
    expected, truth = evaluate_counts(video), video / "groundtruth"
    grey = shutil.copytree(truth, video.parent / "grey")
    for path in truth.iterdir():
        MASK_FORMATS[form](np.asarray(Image.open(path)) > 0).save(path)

    assert evaluate_counts(video) == expected
    assert unstill.evaluate(video, labels=grey, results=truth).models[0].overall.f == 1


def test_file_naming_and_hidden_files_do_not_affect_scores(video):
    expected = evaluate_counts(video)
    for path in list((video / "groundtruth").iterdir()):
        path.rename(path.with_name(f"cam2 mask {int(path.stem[2:])} final.PNG"))
    for name in ("Thumbs.db", ".DS_Store", "._mask 1.PNG"):
        (video / "groundtruth" / name).write_text("litter")
    (video / "groundtruth").rename(video / "GroundTruth")
    (video / "TemporalROI.txt").write_text("\ufeff1,\t6\r\n\r\n", encoding="utf-8")
    Image.new("1", (50, 24), 1).save(video / "roi.bmp")  # of the wrong size, but it leaves nothing out

    assert evaluate_counts(video) == evaluate_counts(video / "input") == expected


def test_missing_masks_warn_even_with_quiet(video):
    for number in (1, 3, 4):
        (video / f"groundtruth/gt{number:06}.png").unlink()

    status, _, err = run_command("evaluate", video, "--model", "mog2", "--quiet")

    assert status == 0
    assert "3 without a mask, not scored: 1, 3-4" in err


def create_image_writer(name, array):
    return lambda video: Image.fromarray(np.asarray(array, np.uint8)).save(video / name)


MASK = "groundtruth/gt000003.png"
CORRUPTIONS = {
    "gt000003.png is 20x12, but the frames are 41x24": create_image_writer(MASK, np.zeros((12, 20))),
    "gt000003.png holds the unknown label 128": create_image_writer(MASK, np.full((24, 41), 128)),
    "gt000003.png holds the unknown label 1\\.": create_image_writer(MASK, np.resize([0, 1, 255], (24, 41))),
    r"gt000003.png holds the colour \(255, 0, 0\)": create_image_writer(MASK, np.full((24, 41, 3), (255, 0, 0))),
    "gt000003.png is drawn in its transparency": create_image_writer(
        MASK, np.resize([0, 0, 0, 255, 0, 0, 0, 0], (24, 41, 4))
    ),
    "Cannot read the mask .*gt000003.png": lambda video: (video / MASK).write_bytes((video / MASK).read_bytes()[:45]),
    "masks numbered 9, but .* has frames 1-6": create_image_writer("groundtruth/gt000009.png", np.zeros((24, 41))),
    "masks numbered 3, but .* has frames 1-2, 4-6": lambda video: (video / "input/in000003.png").unlink(),
    "both have the frame number 3": create_image_writer("groundtruth/copy3.png", np.zeros((24, 41))),
    "mask.png has no frame number": create_image_writer("groundtruth/mask.png", np.zeros((24, 41))),
    "in000002.png is 8x8, but the frames are 41x24": create_image_writer("input/in000002.png", np.zeros((8, 8, 3))),
    "in000002.png cannot be read": lambda video: (video / "input/in000002.png").write_text("text"),
    "no groundtruth directory": lambda video: shutil.rmtree(video / "groundtruth"),
    "no images in .*groundtruth": lambda video: [path.unlink() for path in (video / "groundtruth").iterdir()],
    "ROI.bmp is 10x10": create_image_writer("ROI.bmp", 255 * np.eye(10)),
    "ROI.bmp is all black": create_image_writer("ROI.bmp", np.zeros((24, 41))),
    "temporalROI.txt must hold .* not '5'": lambda video: (video / "temporalROI.txt").write_text("5"),
    "no mask in frames 50-60": lambda video: (video / "temporalROI.txt").write_text("50 60"),
}


@pytest.mark.parametrize("message", CORRUPTIONS)
def test_invalid_labels_raise_input_error(video, message):
    CORRUPTIONS[message](video)
    with pytest.raises(unstill.InputError, match=message):
        evaluate_counts(video.parent)


def test_missing_or_misnumbered_results_raise(video, tmp_path):
    masks = np.zeros((6, 24, 41), np.uint8)
    with pytest.raises(unstill.InputError, match="no result for frame 5-6 of"):
        unstill.evaluate(video, results=write_images(tmp_path / "short", "bin", masks[:4]))
    with pytest.raises(unstill.InputError, match=r"numbered from 0, but .* starts at frame 1"):
        unstill.evaluate(video, results=write_images(tmp_path / "early", "bin", masks, first=0))


def test_more_frames_than_masks_warns(video, tmp_path):
    clip = encode_video(tmp_path / "clip.mkv", np.zeros((9, 24, 41, 3), np.uint8), codec="ffv1", layout="bgr0")
    (video / "groundtruth/gt000001.png").unlink()
    early, late = unstill.evaluate(clip, FirstFrameModel, labels=video / "groundtruth").notes
    assert early.endswith("not scored: 1.")
    assert "after 6 have no mask" in late


def test_fewer_frames_than_masks_raises(video, tmp_path):
    clip = encode_video(tmp_path / "clip.mkv", np.zeros((4, 24, 41, 3), np.uint8), codec="ffv1", layout="bgr0")
    with pytest.raises(unstill.InputError, match=r"masks numbered 5-6, but .* has frames 1-4"):
        evaluate_counts(clip, labels=video / "groundtruth")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["nowhere"], 1, "nowhere does not exist"),
        (["video/groundtruth"], 1, "no labelled video"),
        (["video", "--model", "mog"], 2, "Did you mean mog2"),
        (["video", "-o", "video/input/in000001.png"], 2, "NAME.html"),
        (["video", "--labels", "video/input/in000001.png"], 2, "is neither"),
        (["video", "--fps", "0"], 2, "fps must be"),
        (["video", "--results", "nowhere"], 1, "no results for"),
    ],
)
def test_command_errors_name_the_cause(video, monkeypatch, arguments, status, message):
    monkeypatch.chdir(video.parent)
    outcome = run_command("evaluate", *arguments)
    assert (outcome.status, outcome.out) == (status, "")
    assert message in outcome.err


def test_one_based_results_are_rejected_for_zero_based_frames(tmp_path):
    blanks = np.zeros((6, 8, 8), np.uint8)
    write_images(tmp_path / "video/input", "in", blanks, first=0)
    write_images(tmp_path / "video/groundtruth", "gt", blanks[2:], first=2)
    with pytest.raises(unstill.InputError, match="one ahead"):
        unstill.evaluate(tmp_path / "video", results=write_images(tmp_path / "results", "bin", blanks))
