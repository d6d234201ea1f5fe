"""Each kernel against a plain reference."""

import numpy as np
import pytest
from scipy import fft, ndimage

from unstill.synthetic.drawing import effects_kernel, paint_kernel
from unstill.synthetic.drawing.canvas import create_canvas
from unstill.synthetic.drawing.geometry import Material, ShapeList, create_identity_transform
from unstill.synthetic.drawing.textures import get_default_textures
from unstill.synthetic.effects.sensor import Codec

ROWS, COLUMNS = 40, 48
Y, X = np.mgrid[:ROWS, :COLUMNS]
WINDOWS = 3.0, 250.0, 0.8, 700.0, 17.0, -0.5


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def canvas(rng):
    canvas = create_canvas(ROWS, COLUMNS)
    canvas[:3], canvas[3] = rng.integers(256, size=(3, ROWS, COLUMNS)), 1
    return canvas


@pytest.fixture
def tile(rng):
    square = rng.standard_normal((64, 64), np.float32)
    return np.hstack([square, square[:, :16]])


def sample_noise(tile, dy=0, dx=0):
    return sum(w * tile[(Y + int(y) + dy) % 64, (X + int(x) + dx) % 64] for y, x, w in (WINDOWS[:3], WINDOWS[3:]))


def sample_bilinear(planes, x, y):
    return np.array([ndimage.map_coordinates(plane, [y, x], order=1, mode="nearest") for plane in planes])


def pack_canvas_copy(canvas):
    packed = np.empty(canvas.shape[1:], np.int32)
    effects_kernel.pack_canvas(canvas, packed)
    return packed


def paint_layer(shapes):
    layer = create_canvas(ROWS, COLUMNS)
    box = paint_kernel.paint_shapes(
        layer, shapes.points, shapes.parts, create_identity_transform(), get_default_textures().tiles
    )
    return layer, box


def compute_exact_coverage(is_inside):
    y, x = (np.mgrid[: 8 * ROWS, : 8 * COLUMNS] + 0.5) / 8
    return is_inside(x + 1j * y).reshape(ROWS, 8, COLUMNS, 8).mean(axis=(1, 3))


@pytest.mark.parametrize("seed", range(8))
def test_a_capsule_covers_the_points_near_its_axis(seed):
    rng, shapes = np.random.default_rng(seed), ShapeList()
    (start, end), radius = rng.uniform(-10, 55, (2, 2)) @ (1, 1j), rng.uniform(1, 9)
    shapes.add_capsule((start.real, start.imag, 0), (end.real, end.imag, 0), radius, Material((10, 120, 240)))
    layer, (left, top, right, bottom) = paint_layer(shapes)

    exact = compute_exact_coverage(
        lambda z: abs(z - start - ((z - start) / (end - start)).real.clip(0, 1) * (end - start)) < radius
    )
    assert np.abs(layer[3] - exact).max() < 0.12  # edges are a linear ramp, not the area of a square pixel
    assert layer[3, top:bottom, left:right].sum() == pytest.approx(layer[3].sum())
    assert np.allclose(layer[:3, layer[3] > 0.01].T, (10, 120, 240), atol=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_a_quad_covers_its_inside_in_either_winding(seed):
    rng, shapes = np.random.default_rng(seed), ShapeList()
    turn, halves = np.exp(1j * rng.uniform(0, 7)), rng.uniform(2, 30, 2)
    corners = (24 + 20j + turn * (np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * halves @ (1, 1j)))[:: (-1) ** seed]
    shapes.add_quad([(z.real, z.imag, 0) for z in corners], Material((1, 2, 3)))

    def is_inside(z):
        local = (z - 24 - 20j) / turn
        return (abs(local.real) < halves[0]) & (abs(local.imag) < halves[1])

    assert np.abs(paint_layer(shapes)[0][3] - compute_exact_coverage(is_inside)).max() < 0.12


def test_faces_that_share_an_edge_leave_no_seam():
    shapes = ShapeList()
    shapes.add_rectangle(-5, 20.4, -5, 50, Material((100, 100, 100)))
    shapes.add_rectangle(20.4, 60, -5, 50, Material((100, 100, 100)))
    assert paint_layer(shapes)[0][3].min() == pytest.approx(1, abs=1e-4)


def test_a_one_sided_face_shows_from_one_side():
    corners, areas = [(5, 30, 0), (25, 30, 0), (25, 10, 0), (5, 10, 0)], []
    for order in corners, corners[::-1]:
        shapes = ShapeList()
        shapes.add_quad(order, Material((1, 1, 1)), one_sided=True)
        areas.append(paint_layer(shapes)[0][3].sum())
    assert areas == pytest.approx([400, 0], abs=0.01)


def test_merging_blends_labels_and_respects_occlusion(canvas, rng):
    layer, labels = create_canvas(ROWS, COLUMNS), np.zeros((ROWS, COLUMNS), np.int32)
    layer[:] = rng.random(layer.shape) * np.array([255, 255, 255, 1])[:, None, None]
    depth_rows, blend = np.float32(X), np.float32([1, 0.5, 0.2, 0.7])
    coverage = layer[3] * (depth_rows <= 30)
    expected = canvas[:3] + (0.7 * layer[:3] - canvas[:3]) * coverage * blend[:3, None, None]

    paint_kernel.merge_layer(layer, (0, 0, COLUMNS, ROWS), canvas, blend, labels, 7, depth_rows, 30.0)
    assert np.allclose(canvas[:3], expected, atol=1e-3)
    assert np.array_equal(labels, 7 * (coverage > 0.5))
    assert not layer[3].any()


def test_unpacking_undoes_packing(canvas):
    restored = create_canvas(ROWS, COLUMNS)
    effects_kernel.unpack_canvas(pack_canvas_copy(canvas), restored)
    assert np.array_equal(restored, canvas)


def test_warp_is_bilinear_for_colours_and_nearest_for_labels(canvas, rng):
    labels, matrix = rng.integers(-1, 9, (ROWS, COLUMNS), np.int32), np.float32([0.9, 0.113, -2.31, -0.107, 1.1, 3.21])
    view, warped_labels = create_canvas(ROWS, COLUMNS), np.empty_like(labels)
    effects_kernel.warp_canvas(pack_canvas_copy(canvas), labels, matrix, view, warped_labels)
    x, y = matrix[0] * X + matrix[1] * Y + matrix[2], matrix[3] * X + matrix[4] * Y + matrix[5]
    assert (
        np.abs(view[:3] - sample_bilinear(canvas[:3], x, y)).max() < 5
    )  # it stops 0.01 short of the last row and column
    assert np.median(np.abs(view[:3] - sample_bilinear(canvas[:3], x, y))) < 0.01
    assert np.mean(warped_labels == ndimage.map_coordinates(labels, [y, x], order=0, mode="nearest")) > 0.995  # ties


def test_displacement_applies_only_inside_its_mask(canvas, tile):
    amount = np.float32((X > 20) & (X < 38) & (Y > 8) & (Y < 30)) / 2
    moved = sample_bilinear(
        canvas[:3], X + 2 * sample_noise(tile) * amount, Y + 2 * sample_noise(tile, 97, 59) * amount * 0.6
    )
    sparkle = sample_noise(tile, 41, 131) * amount
    expected = moved * (1 + 0.1 * sparkle) + np.maximum(300 * sparkle - 200, 0)
    effects_kernel.displace_pixels(
        pack_canvas_copy(canvas), canvas, amount, tile, WINDOWS, tile, WINDOWS, 0.6, 0.1, 300.0
    )
    assert np.allclose(canvas[:3], expected, atol=0.02)


def test_gain_scales_each_channel(canvas, tile, rng):
    amount, change = rng.random((ROWS, COLUMNS), np.float32), np.float32([-0.5, -0.4, 0.3])
    level = np.clip(sample_noise(tile) + 0.4, 0, 1)
    expected = canvas[:3] * (1 + change[:, None, None] * amount * (3 * level**2 - 2 * level**3))
    effects_kernel.apply_gain(canvas, amount, tile, WINDOWS, 0.4, change)
    assert np.allclose(canvas[:3], expected, atol=1e-3)


@pytest.mark.parametrize(("dx", "dy"), [(1, 0), (0, 1), (-3, 2), (16, -50)])
def test_axis_blur_mixes_in_two_neighbours(canvas, dx, dy):
    result, planes = create_canvas(ROWS, COLUMNS), canvas[:3]
    effects_kernel.blur_along_axis(canvas, result, dx, dy, 0.25)
    expected = planes / 2 + (sample_bilinear(planes, X + dx, Y + dy) + sample_bilinear(planes, X - dx, Y - dy)) / 4
    assert np.allclose(result[:3], np.where((abs(dx) <= X) & (COLUMNS - abs(dx) > X), expected, planes))


def test_sensor_response_applies_matrix_tone_curve_and_noise(canvas, tile, rng):
    response = rng.uniform(0, 0.33, (3, 4)).astype(np.float32)
    mixed, red, blue = np.tensordot(response, canvas, 1), sample_noise(tile), sample_noise(tile, 97, 59)
    expected = mixed + 0.4 * mixed * (1 - mixed / 255) + sample_noise(tile) + [red, -0.5 * red - 0.2 * blue, blue]
    effects_kernel.apply_sensor_response(canvas, response, 0.4, tile, WINDOWS, tile, WINDOWS)
    assert np.allclose(canvas[:3], expected, atol=1e-3)


def test_compression_quantises_the_cosine_transform_of_each_block(canvas, rng):
    canvas[:3] = rng.uniform(0, 255, (ROWS, COLUMNS))
    steps = 9 * (1 + 0.45 * np.add.outer(range(8), range(8)))[:, None]
    spectrum = fft.dctn(canvas[0].reshape(-1, 8, COLUMNS // 8, 8), axes=(1, 3), norm="ortho")
    expected = fft.idctn(np.rint(spectrum / steps) * steps, axes=(1, 3), norm="ortho").reshape(ROWS, COLUMNS)
    Codec(rng, 9).compress_frame(canvas, None)
    assert np.allclose(canvas[:3], expected, atol=0.01)


@pytest.mark.parametrize("width", [1, 15, 16, 17])
def test_export_rounds_crops_and_names_the_labels(canvas, rng, width):
    canvas[:3] = canvas[:3] * 1.3 - 30.25
    labels = rng.integers(-1, 3, (ROWS, COLUMNS), np.int32)
    image, truth = np.empty((7, width, 3), np.uint8), np.empty((7, width), np.uint8)
    effects_kernel.export_canvas(canvas, labels, image, truth)
    assert np.array_equal(image, np.rint(canvas[:3, :7, :width].clip(0, 255)).transpose(1, 2, 0))
    assert np.array_equal(truth, np.array([50, 0, 255, 255])[labels[:7, :width] + 1])
