import numpy as np
import pytest
from scipy import ndimage

from tests.tracking.scenes import draw_boxes
from unstill.tracking.blobs import find_blobs


def test_objects_that_barely_touch_are_split():
    mask, image = draw_boxes([(10, 10, 20, 50), (30, 30, 6, 4), (36, 10, 20, 50)])
    assert find_blobs(mask, frame=image).boxes.tolist() == [[10, 10, 20, 50], [31, 10, 25, 50]]


def test_a_cable_is_excluded_from_the_box_but_a_leg_is_not():
    mask, image = draw_boxes([(100, 100, 30, 20), (110, 0, 2, 100), (130, 110, 50, 2), (104, 120, 6, 25)])
    assert find_blobs(mask, frame=image).boxes.tolist() == [[100, 100, 30, 45]]


def test_a_thick_cable_is_excluded_because_it_is_longer_than_any_leg():
    mask, image = draw_boxes([(100, 100, 32, 16), (110, 0, 4, 100)])
    assert find_blobs(mask, frame=image).boxes.tolist() == [[100, 100, 32, 16]]


def test_blobs_stay_sorted_by_top_edge_after_trimming():
    mask, image = draw_boxes([(100, 100, 30, 20), (110, 0, 2, 100), (200, 50, 20, 20)])
    assert find_blobs(mask, frame=image).boxes[:, 1].tolist() == [50, 100]


@pytest.mark.parametrize("seed", range(10))
def test_boxes_and_silhouettes_match_a_reference(seed):
    rng = np.random.default_rng(seed)
    # A block with thin bars through it, which is always one region without a cut.
    body = (*rng.integers(100, 110, 2), *rng.integers(30, 60, 2))
    bars = [
        (rng.integers(50, 105), 115, rng.integers(60, 130), 2),
        (118, rng.integers(50, 105), 3, rng.integers(60, 130)),
    ]
    mask, image = draw_boxes([body, *bars])
    blobs, thickness = find_blobs(mask, frame=image), min(body[2:])
    opened = ndimage.binary_opening(mask, np.ones((int(0.2 * thickness) + 1,) * 2))
    original, trimmed = (
        np.array([*points.min(axis=0), *points.max(axis=0) + 1]) for points in map(np.argwhere, (mask, opened))
    )
    top, left, bottom, right = np.where(abs(original - trimmed) > thickness // 2, trimmed, original)
    assert blobs.boxes.tolist() == [[left, top, right - left, bottom - top]]
    pixels = mask[top:bottom, left:right].repeat(16, axis=0).repeat(32, axis=1)
    expected = pixels.reshape(16, bottom - top, 32, right - left).any(axis=(1, 3))
    assert np.array_equal(blobs.silhouettes[0, :, None] >> np.arange(32) & 1, expected)


def test_appearances_match_a_reference_histogram():
    rng = np.random.default_rng(0)
    image, mask = rng.integers(90, 170, (48, 64, 3), np.uint8), np.zeros((48, 64), bool)
    mask[6:21, 8:24] = True
    red, green, blue = image[6:21, 8:24].reshape(3, -1, 3).transpose(2, 0, 1).astype(float)
    values = np.stack([np.sqrt((red + 2 * green + blue) / 1020), (blue - green) / 168 + 0.5, (red - green) / 168 + 0.5])
    counts = np.maximum(1 - abs(7 * values[..., None] - np.arange(8)), 0).sum(axis=2).transpose(1, 0, 2)
    for frame in (image, image / np.float32(255)):
        appearance = find_blobs(mask, frame=frame).appearances[0]
        assert np.allclose(appearance, np.sqrt(counts / counts.sum()).ravel(), atol=1e-3)
