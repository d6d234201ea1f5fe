import numpy as np
import pytest

from tests.models import classic_references as references
from tests.synthetic_frames import add_noise, compute_iou, draw_block, generate_moving_block_clip, generate_texture
from unstill import Texture


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"pick": "texture"}, {"pick": "colour", "modes": 2}, {"adaptive": True, "rate": 0.05}, {"decision": "any"}],
)
def test_masks_and_weights_equal_the_reference(options, grey):
    frames, _ = generate_moving_block_clip(40, 20, 35, step=1)
    frames = frames[..., 0] if grey else frames
    model = Texture(**options)
    masks, weights = zip(*references.run_texture(frames, model), strict=True)
    actual = model.apply_batch(frames) == 255
    stored_weights = model._state.arrays["weights"].reshape(20, -1, model.modes, 16).transpose(2, 0, 1, 3)
    # Features are kept in 16 bits, so a near tie between two modes can fall the other way.
    assert actual.sum() > 30
    assert (actual != masks).sum() <= 0.03 * actual.sum()
    assert (abs(stored_weights.reshape(model.modes, 20, -1)[..., :35] - weights[-1]) > 1e-4).mean() < 0.02


@pytest.mark.parametrize("ground", [generate_texture(48, 80), np.full((48, 80, 3), (120, 130, 110), np.float32)])
def test_a_weak_shadow_is_background_and_an_object_is_not(ground):
    random, model = np.random.default_rng(0), Texture()
    model.apply_batch([add_noise(ground, random) for _ in range(30)])
    image, truth = draw_block(ground, 10, 5, 20, 30)
    image[5:40, 45:75] *= 0.8
    assert compute_iou(model.apply(add_noise(image, random)) == 255, truth) > 0.8
