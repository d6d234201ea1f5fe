import numpy as np
import pytest
from scipy import ndimage

from unstill import UsageError, clean_mask


def create_blob_mask(shape, seed=0):
    random = np.random.default_rng(seed)
    smooth = ndimage.gaussian_filter(random.normal(size=shape), 4) > 0
    return smooth ^ (random.random(shape) < 0.04)


def clean_with_scipy(mask, median_radius=0, open_radius=0, close_radius=0, fill_holes=False, min_area=0):
    square = np.ones((2 * median_radius + 1,) * 2, int)
    counts, sizes = (ndimage.correlate(each.astype(int), square, mode="constant") for each in (mask, mask | True))
    mask = 2 * counts > sizes
    mask = ndimage.maximum_filter(ndimage.minimum_filter(mask, 2 * open_radius + 1), 2 * open_radius + 1)
    mask = ndimage.minimum_filter(ndimage.maximum_filter(mask, 2 * close_radius + 1), 2 * close_radius + 1)
    mask = ndimage.binary_fill_holes(mask) if fill_holes else mask
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    return mask & (np.bincount(labels.ravel())[labels] >= min_area)


@pytest.mark.parametrize("shape", [(1, 1), (3, 15), (2, 64), (70, 65), (40, 191)])
@pytest.mark.parametrize(
    "steps",
    [
        {},
        {"median_radius": 1},
        {"median_radius": 8},
        {"open_radius": 1},
        {"close_radius": 2},
        {"fill_holes": True},
        {"min_area": 6},
        {"median_radius": 2, "open_radius": 3, "close_radius": 4, "fill_holes": True, "min_area": 90},
    ],
)
def test_clean_mask_equals_scipy(shape, steps):
    mask = create_blob_mask(shape)
    assert np.array_equal(clean_mask(mask, **steps), clean_with_scipy(mask, **steps))


def test_maximum_radius_crosses_word_boundaries():
    mask = np.zeros((1, 400), bool)
    mask[0, [70, 197, 325]] = True
    assert np.flatnonzero(clean_mask(mask, close_radius=63)).tolist() == [*range(70, 198), 325]


def test_shadows_stay_and_the_input_is_untouched():
    mask = np.array([[255, 127, 255, 127, 127, 127, 0, 0, 0]], np.uint8)
    assert clean_mask(mask, close_radius=1).tolist() == [[255, 255, 255, 127, 127, 127, 0, 0, 0]]
    assert mask[0, 1] == 127


@pytest.mark.parametrize("radius", [-1, 9, 1.5])
def test_a_invalid_radius_is_named(radius):
    with pytest.raises(UsageError, match=f"median_radius .* not {radius}"):
        clean_mask(np.zeros((4, 4), bool), median_radius=radius)
