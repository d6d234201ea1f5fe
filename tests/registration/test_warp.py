import numpy as np
import pytest
from scipy import ndimage

from unstill import UsageError
from unstill.registration.warp import IDENTITY, compose, compute_max_shift, invert, warp

MATRICES = [
    [[1, 0, 2.25], [0, 1, -1.375]],
    [[1.0213, 0.0307, -3.31], [-0.0293, 0.9811, 2.77]],
    [[0.8513, 0.1, 1.21], [0.1107, 1.1, -4.13]],
    [[-0.4137, 1.7013, 9.11], [1.2071, 0.3019, -2.23]],
]


def compute_source_positions(matrix, shape):
    rows, columns = np.indices(shape)
    xs, ys = np.tensordot(matrix, [columns, rows, np.ones(shape)], 1)
    return np.array([ys, xs]), (abs(xs - (shape[1] - 1) / 2) <= shape[1] / 2) & (
        abs(ys - (shape[0] - 1) / 2) <= shape[0] / 2
    )


@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("shape", [(1, 1), (5, 15), (9, 16), (7, 17), (40, 90)])
def test_warp_equals_scipy_bilinear_sampling(matrix, shape):
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    where, reached = compute_source_positions(matrix, shape)
    planes = np.moveaxis(image, 2, 0).astype(np.float32)
    expected = np.dstack([ndimage.map_coordinates(plane, where, order=1, mode="nearest") for plane in planes])
    assert abs(warp(image, matrix) - expected).max() < 0.51

    inside = np.empty(shape, bool)
    nearest = warp(image[..., 0], matrix, nearest=True, fill=7, inside=inside)
    expected = np.where(reached, ndimage.map_coordinates(planes[0], where, order=0, mode="nearest"), 7)
    assert (nearest != expected).mean() < 0.002  # float32 places round the other way at a tie
    assert (inside != reached).mean() < 0.002


def test_fill_image_is_used_outside_the_source():
    image, fill = np.full((4, 20), 9, np.uint8), np.arange(80, dtype=np.uint8).reshape(4, 20)
    assert np.array_equal(warp(image, [[1, 0, 3], [0, 1, 0]], fill=fill), np.c_[image[:, 3:], fill[:, 17:]])


@pytest.mark.parametrize("matrix", np.array(MATRICES))
def test_matrix_helpers_agree_with_the_pixels(matrix):
    assert np.allclose(compose(invert(matrix), matrix), IDENTITY)
    assert compute_max_shift(matrix, (30, 50)) == pytest.approx(
        abs(compute_source_positions(matrix, (30, 50))[0] - np.indices((30, 50))).max()
    )


@pytest.mark.parametrize("matrix", [np.eye(3), [[1, 0, np.nan], [0, 1, 0]]])
def test_a_invalid_matrix_is_rejected(matrix):
    with pytest.raises(UsageError, match="must be 2x3"):
        warp(np.zeros((4, 4), np.uint8), matrix)
