import numpy as np
import pytest

import unstill
from tests.models.mixture_references import REFERENCES, create_multimodal_clip
from tests.synthetic_frames import (
    add_noise,
    draw_block,
    generate_moving_block_clip,
    generate_texture,
    get_data_directory,
)
from unstill.models.registry import create_from_spec

# Odd rates and shares keep sums of weights off the thresholds, where float32 and float64 would diverge.
VARIANTS = [
    ("mog2", 3),
    ("mog2:history=30,pruning=0.3,modes=3,shadow_test=kaewtrakulpong", 3),
    ("mog2:rate=0.07,modes=1,shadows=false", 1),
    ("stauffer-grimson:rate=0.031,shadows=true", 3),
    ("stauffer-grimson:rate=0.031,decision=weight,mode_rate=weighted,modes=3,min_deviation=2,shadows=true", 3),
    ("stauffer-grimson:rate=0.053,covariance=full,min_deviation=3", 3),
    ("stauffer-grimson:rate=0.31,covariance=full,mode_rate=density,min_deviation=1,initial_deviation=4", 3),
    ("stauffer-grimson:rate=0.11,mode_rate=density,covariance=full,modes=2", 1),
    ("kaewtrakulpong:history=41,background_share=0.613,modes=12,min_deviation=2", 3),
    ("kaewtrakulpong:history=9,background_share=0.613,min_deviation=2", 1),
    ("lee:rate=0.031,shadows=true", 3),
    ("lee:rate=0.031,partition=winner,modes=3,min_deviation=2", 3),
    ("lee:rate=0.023,warm_start=true,modes=9,min_deviation=3", 1),
]
NAMES = list(REFERENCES)


def sort_modes(weights, means, variances):
    """A pixel's modes in an order that does not depend on ranking."""
    rows = np.column_stack([means, variances, weights])
    return rows[np.lexsort(rows.round(1).T[::-1])]


@pytest.mark.parametrize(("spec", "channels"), VARIANTS)
def test_masks_and_modes_equal_the_plain_reference(spec, channels):
    model, frames = create_from_spec(spec), create_multimodal_clip(90, 2, 9, channels)
    masks, modes, agreement_count = model.apply_batch(frames), model.components(), 0
    for pixel in np.ndindex(masks.shape[1:]):
        reference = REFERENCES[model.name](**model.parameters)
        labels = [reference.apply(np.atleast_1d(frame[pixel]).astype(float)) for frame in frames]
        expected = sort_modes(*zip(*((mode.weight, mode.mean, mode.variance) for mode in reference.live), strict=True))
        live = modes.variances[pixel] > 0
        actual = sort_modes(*(field[pixel][live] for field in modes))
        tolerance = 0 if model.name == "mog2" else 1e-3
        is_equal = actual.shape == expected.shape and np.allclose(actual, expected, tolerance, tolerance / 1000)
        is_equal &= model.name != "lee" or abs(model.probability()[pixel] - reference.probability) < 1e-3
        agreement_count += is_equal and labels == masks[:, *pixel].tolist()
    # The other references are in float64, so a tie may go the other way and change that pixel from then on.
    assert agreement_count >= masks[0].size - (model.name != "mog2")
    assert {0, 255} <= set(np.unique(masks))


@pytest.mark.parametrize("name", NAMES)
def test_weights_sum_to_one_and_variances_stay_in_bounds(name):
    model = unstill.create(name)
    model.apply_batch(create_multimodal_clip(600, 20, 60))
    weights, _, variances = model.components()
    assert np.allclose(weights.sum(axis=2), 1, atol=0.03 if name == "mog2" else 1e-4)  # MOG2 prunes after normalising
    low, high = (4, 75) if name == "mog2" else (64, 255**2)
    assert low <= variances[weights > 0].min() <= variances.max() <= high


@pytest.mark.parametrize("name", ["stauffer-grimson", "kaewtrakulpong"])
def test_modes_stay_ranked_by_weight_over_deviation(name):
    model = unstill.create(name, min_deviation=1)
    for frame in create_multimodal_clip(200, 4, 40):
        model.apply(frame)
        weights, _, variances = model.components()
        assert (np.diff(weights / np.sqrt(np.maximum(variances, 1)), axis=2) < 1e-6).all()


def test_stopped_object_joins_the_background_when_the_paper_says():
    frames = np.full((200, 1, 1, 3), 200, np.uint8)
    frames[:100] = 60
    assert np.count_nonzero(unstill.StaufferGrimson().apply_batch(frames)) == np.ceil(np.log(0.7) / np.log(0.995))


def test_running_averages_clear_a_ghost_in_a_few_frames():
    frames = np.full((300, 1, 1, 3), 200, np.uint8)
    frames[0] = 60
    assert np.count_nonzero(unstill.KaewTraKulPong().apply_batch(frames)) < 4
    assert np.count_nonzero(unstill.StaufferGrimson(rate=1 / 500, background_share=0.6).apply_batch(frames)) > 250


@pytest.mark.parametrize("name", NAMES)
def test_shadow_is_distinguished_from_an_object(name):
    scene, random = generate_texture(16, 32) + 60, np.random.default_rng(0)
    model = unstill.create(name, shadows=True)
    model.apply_batch([add_noise(scene, random) for _ in range(300)])
    image, on_object = draw_block(scene, 16, 0, 16, 16, (220, 30, 30))
    image[~on_object] *= 0.72
    mask = model.apply(add_noise(image, random, noise=0))
    assert (mask[on_object] == 255).all()
    assert np.mean(mask[~on_object] == 127) > 0.9


def test_full_covariance_sees_a_colour_change_under_flickering_light():
    random = np.random.default_rng(0)
    frames = (120 + random.normal(0, 18, (1500, 1, 16, 1)) + random.normal(0, 1, (1500, 1, 16, 3))).astype(np.uint8)
    frames[-1] = 140, 120, 100
    options = {"min_deviation": 2, "initial_deviation": 25}
    assert not unstill.StaufferGrimson(**options).apply_batch(frames)[-1].any()
    assert unstill.StaufferGrimson(covariance="full", **options).apply_batch(frames)[-1].all()


@pytest.mark.parametrize("name", NAMES)
def test_long_black_input_keeps_state_finite_and_restores_subnormals(name):
    frames = np.zeros((20_000, 1, 16, 3), np.uint8)
    frames[:50], frames[50:60], frames[-1] = 200, 1, 100
    model = unstill.create(name, **{"history": 50} if name in ("mog2", "kaewtrakulpong") else {"rate": 0.02})
    masks = model.apply_batch(frames)
    assert not masks[-2].any()
    assert masks[-1].all()
    assert all(np.isfinite(field).all() for field in model.components())
    assert np.float32(1e-38) * np.float32(0.01) > 0


def test_lee_fits_its_sigmoid_to_labels():
    frames, truths = generate_moving_block_clip(150, step=1, enters=40)
    untuned = unstill.Lee(slope=0, offset=-5)
    fitted = untuned.fit(frames, [None] * 10 + list(truths[10:]))
    errors = [np.mean((model.apply_batch(frames) == 255) != truths) for model in (untuned, fitted)]
    assert fitted.slope > 0
    assert errors[1] < errors[0] / 5


@pytest.mark.parametrize(
    ("truths", "message"),
    [([None], "one truth for each"), ([None, np.zeros((2, 2))], r"\(2, 2\)"), ([None, np.zeros((4, 5))], "both")],
)
def test_lee_refuses_labels_it_cannot_fit(truths, message):
    with pytest.raises(unstill.UsageError, match=message):
        unstill.Lee().fit(np.zeros((2, 4, 5, 3), np.uint8), truths)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES[:3])
def test_defaults_score_well_on_highway(name):
    result = unstill.evaluate(get_data_directory() / "labelled" / "baseline" / "highway", [name])
    assert result.models[0].overall.f >= 0.75
