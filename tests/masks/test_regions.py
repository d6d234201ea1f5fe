import numpy as np
import pytest
from scipy import ndimage

from unstill import UsageError
from unstill.masks.regions import find_holes, find_regions

SHAPES = [(1, 1), (1, 70), (70, 1), (9, 15), (9, 63), (9, 64), (9, 65), (40, 128), (50, 201)]


def create_random_mask(shape, density, seed=0):
    return np.random.default_rng(seed).random(shape) < density


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("density", [0, 0.05, 0.4, 0.6, 0.95, 1])
def test_regions_and_holes_equal_scipy(shape, density):
    mask = create_random_mask(shape, density)
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    numbers, weights = np.arange(1, count + 1), np.random.default_rng(1).random(shape, np.float32)
    found = find_regions(mask)
    assert np.array_equal(found.labels(), labels)
    assert found.areas.tolist() == np.bincount(labels.ravel())[1:].tolist()
    boxes = [[x.start, y.start, x.stop - x.start, y.stop - y.start] for y, x in ndimage.find_objects(labels)]
    assert found.boxes.tolist() == boxes
    assert np.allclose(found.centroids[:, ::-1], np.reshape(ndimage.center_of_mass(mask, labels, numbers), (-1, 2)))
    assert np.allclose(found.sums(weights), ndimage.sum_labels(weights, labels, numbers))
    assert np.array_equal(find_holes(mask).paint() > 0, ndimage.binary_fill_holes(mask) & ~mask)


def test_min_area_equals_selection_by_area():
    mask = create_random_mask((50, 90), 0.3)
    everything = find_regions(mask)
    large = find_regions(mask, min_area=5)
    assert 0 < len(large) == (everything.areas >= 5).sum() < len(everything)
    for name, value in vars(everything.select(everything.areas >= 5)).items():
        assert np.array_equal(value, getattr(large, name))


def test_shadow_is_not_foreground_whatever_the_strides():
    mask = np.random.default_rng(0).choice(np.array([0, 127, 255], np.uint8), (70, 90))[::-1, ::2].T
    assert np.array_equal(find_regions(mask).paint(), np.where(mask == 255, 255, 0))


def test_invalid_arrays_are_rejected():
    found = find_regions(np.ones((4, 4), bool))
    with pytest.raises(UsageError, match="float64"):
        find_regions(np.zeros((4, 4)))
    with pytest.raises(UsageError, match=r"\(3, 4\)"):
        found.paint(onto=np.zeros((3, 4), np.uint8))
    with pytest.raises(UsageError, match=r"\(3, 4\)"):
        found.sums(np.zeros((3, 4)))
    with pytest.raises(UsageError, match="1 regions"):
        found.select([True, False])
