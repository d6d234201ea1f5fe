import numpy as np
import pytest
from PIL import Image

import unstill
from tests.models import classic_references as references
from tests.synthetic_frames import add_noise, compute_iou, draw_block, generate_moving_block_clip, generate_texture
from unstill import Hybrid, InputError, Plate, UsageError

SCENE = generate_texture(48, 80)
EMPTY = SCENE.round().astype(np.uint8)


def render_frames(images):
    random = np.random.default_rng(0)
    return np.array([add_noise(image, random) for image in images])


@pytest.mark.parametrize("shape", [(3, 1), (2, 15, 3), (1, 16), (9, 17, 3)])
@pytest.mark.parametrize("parameters", [{}, {"distance": "grey", "threshold": 10}])
@pytest.mark.parametrize(
    ("name", "model_parameters"), [("plate", {}), ("difference", {}), ("median", {}), ("median", {"step": 2.5})]
)
def test_masks_equal_the_reference(name, model_parameters, parameters, shape):
    frames = np.random.default_rng(0).integers(100, 150, (30, *shape), np.uint8)
    options = parameters | model_parameters | ({"plate": frames[7]} if name == "plate" else {})
    expected = np.array(list(getattr(references, f"run_{name}")(frames, **options)))
    assert 0 < expected.mean() < 1
    assert np.array_equal(unstill.create(name, **options).apply_batch(frames), expected * 255)


@pytest.mark.parametrize("grey", [False, True])
def test_hybrid_masks_equal_the_reference(grey):
    random = np.random.default_rng(1)
    places = np.cumsum(random.integers(-3, 4, (60, 3, 2)) * (np.arange(60) % 20 < 6)[:, None, None], axis=0)
    images = []
    for blocks in places + np.array([(10, 10), (35, 25), (60, 15)]):
        images.append(SCENE + 70 * (random.random((48, 80, 1)) < 0.03))
        for size, (x, y) in zip((4, 9, 14), blocks, strict=True):
            images[-1] = draw_block(images[-1], x, y, size, size, 240)[0]
    frames, empty = (render_frames(images)[..., 0], EMPTY[..., 0]) if grey else (render_frames(images), EMPTY)
    model = Hybrid(plate=empty, thinnest=3 / 48, smallest=0.006, active_share=0.15, active_for=0.2, hold=0.2)
    expected = np.array(list(references.run_hybrid(frames, empty, 1, 0.006, 0.15, 5, 5)))
    assert 0.3 < expected.any(axis=(1, 2)).mean() < 0.9
    assert np.array_equal(model.apply_batch(frames), expected * 255)


def test_hybrid_keeps_a_whole_subject_through_a_pause_and_drops_what_stays_still():
    stained = draw_block(SCENE, 60, 5, 12, 12)[0]
    shots = [draw_block(stained, 2 * min(max(n - 24, 0), 16), 10, 16, 30) for n in range(80)]
    masks = Hybrid(plate=EMPTY, hold=1).apply_batch(render_frames(image for image, _ in shots)) == 255
    assert compute_iou(masks[38], shots[38][1]) > 0.9
    assert compute_iou(masks[64], shots[64][1]) > 0.9
    assert not masks[75:].any()


def test_an_estimated_plate_loses_the_ghost_of_the_first_frame_within_three_seconds():
    masks = Plate().apply_batch(render_frames(draw_block(SCENE, 10 + 2 * n, 10, 10, 20)[0] for n in range(75)))
    assert masks[10, 12:28, 12:18].all()
    assert not masks[-1].any()


def test_an_estimated_plate_keeps_a_parked_object_out_for_about_its_memory():
    parked, truth = draw_block(SCENE, 30, 10, 16, 24)
    model = Plate(memory=24, fps=1)
    masks = model.apply_batch(render_frames([SCENE] * 30 + [parked] * 30)) == 255
    assert compute_iou(masks[47], truth) > 0.95
    assert not masks[-1].any()


def test_a_given_plate_never_changes_and_is_saved_with_the_model(tmp_path):
    Image.fromarray(EMPTY).save(tmp_path / "empty.png")
    parked, truth = draw_block(SCENE, 30, 10, 16, 24, (250, 120, 20))
    unstill.create("plate", plate=str(tmp_path / "empty.png"), channels="bgr", fps=0.1).save(tmp_path / "model.npz")
    (tmp_path / "empty.png").unlink()
    model = unstill.load(tmp_path / "model.npz")
    masks = model.apply_batch(render_frames([parked] * 20)[..., ::-1]) == 255
    assert np.array_equal(masks, [truth] * 20)
    assert np.array_equal(model.background(), EMPTY[..., ::-1])


def test_colour_plate_is_converted_for_grey_frames_of_another_depth():
    frames, truths = generate_moving_block_clip(30)
    greys = (references.to_grey(frames[-1].astype(float)) / 255).astype(np.float32)
    assert compute_iou(Plate(plate=EMPTY).apply(greys) == 255, truths[-1]) > 0.9


def test_invalid_plate_error_names_the_cause(tmp_path):
    with pytest.raises(UsageError, match="frame is 80x40 colour, but the plate is 80x48"):
        Plate(plate=EMPTY).apply(EMPTY[:40])
    with pytest.raises(InputError, match=r"gone\.png does not exist"):
        Plate(plate=tmp_path / "gone.png")
