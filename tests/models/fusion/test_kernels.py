"""Each kernel of `fusion` against a NumPy reference. Tolerances allow for float32 and for the order of sums."""

from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import unstill
from tests.synthetic_frames import add_noise, generate_moving_block_clip, generate_texture
from unstill.models.fusion import inference, layout, network
from unstill.models.fusion.illumination_kernel import fit_illumination
from unstill.models.fusion.network_kernel import convolve_rows
from unstill.video.frame import PlanarFrame, Yuv

RGB_TO_YUV = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
HEIGHT, WIDTH = 56, 112


def copy_arrays(model):
    return {name: array.copy() for name, array in model._state.arrays.items()}


def get_field(arrays, offset, count=1):
    """Return `count` fields of the statistics as planes."""
    planes = arrays["statistics"][:, :, offset // 16 : offset // 16 + count].transpose(2, 0, 1, 3)
    planes = planes.reshape(count, *arrays["_probability"].shape).astype(float)
    return planes[0] if count == 1 else planes


def get_modes(arrays):
    return np.stack([get_field(arrays, layout.FIRST_MODE + index * layout.MODE_SIZE, 5) for index in range(3)])


def get_feature_bytes(arrays):
    """Return the features as (H, W, feature)."""
    return inference.get_features(arrays)[..., :WIDTH].transpose(0, 2, 1).copy().view(np.uint8)


def expand_cells(cells):
    return cells.repeat(8, 0).repeat(8, 1) > 0


@pytest.fixture(scope="module")
def states():
    """The state before and after one frame with a moving block."""
    frames, _ = generate_moving_block_clip(30, height=HEIGHT, width=WIDTH)
    model = unstill.create("fusion")
    model.apply_batch(frames[:-1])
    before = copy_arrays(model)
    assert model.apply(frames[-1]).any()
    return before, copy_arrays(model)


def compute_box_means(image, factor, shape):
    padding = [(0, side * factor - size) for side, size in zip(shape, image.shape, strict=False)]
    padded = np.pad(image, [*padding, (0, 0)], "edge")
    return padded.reshape(shape[0], factor, shape[1], factor, 3).mean(axis=(1, 3)).transpose(2, 0, 1)


@pytest.mark.parametrize(("height", "width"), [(1, 1), (9, 17), (40, 63), (50, 95), (77, 128), (31, 190), (20, 700)])
def test_downsampling_computes_box_means(height, width):
    rng, factor = np.random.default_rng(width), -(-max(height, width) // 32)
    rgb, model = rng.integers(0, 256, (height, width, 3), np.uint8), unstill.create("fusion", size=32)
    model.apply(rgb, learn=False)
    image = model._state.arrays["_image"]
    np.testing.assert_allclose(image, compute_box_means(rgb @ RGB_TO_YUV.T, factor, image.shape[1:]), atol=0.01)

    u, v = rng.integers(90, 160, (2, (height + 1) // 2, (width + 1) // 2), np.uint8)
    luma = rgb[..., 0].clip(16, 235)
    model.apply(PlanarFrame(0, 0, Yuv(luma, u, v, full_range=False, matrix=(0.299, 0.114))), learn=False)
    chroma = [(plane.repeat(2, 0).repeat(2, 1)[:height, :width] - 128.0) * 255 / 224 for plane in (u, v)]
    full_size = np.dstack([(luma - 16.0) * 255 / 219, *chroma])
    np.testing.assert_allclose(image, compute_box_means(full_size, factor, image.shape[1:]), atol=0.01)


def test_illumination_fit_finds_the_change_despite_an_object():
    background = np.moveaxis(generate_texture() @ RGB_TO_YUV.T, 2, 0).astype(np.float32).copy()
    luma = 0.6 * background[0] + 10
    image = np.float32([luma, 0.5 * background[1] + 0.04 * luma, 0.5 * background[2]])
    image[0, :, :100] = 220
    scratch = np.zeros(layout.ILLUMINATION_SCRATCH_SHAPE, np.float32)
    arguments = background, np.ones(luma.shape, np.float32), np.ones(luma.shape, bool), scratch
    gain, offset, *chroma = fit_illumination(image, *arguments)
    assert abs(gain * background[0] + offset - luma).max() < 1.5  # the prior biases the fit towards a pure gain
    assert chroma == pytest.approx((0.5, 0.04, 0), abs=0.03)
    assert fit_illumination(background + 0.3, *arguments) == layout.SAME_ILLUMINATION


def compute_chroma_residual(pixel, background):
    ratio = (pixel[0] + 8) / (background[0] + 8)
    return ratio, pixel[1:] - np.minimum(ratio, 3) * background[1:]


def test_change_counts_match_numpy(states):
    before, after = states
    difference, thresholds = after["previous_image"] - before["background_image"], before["change_thresholds"]
    is_changed = (abs(difference[0]) > thresholds[0]) | (abs(difference[1:]).sum(0) > thresholds[1])
    counts, sums, limits = (
        plane.reshape(7, 8, 14, 8).sum((1, 3)) for plane in (is_changed, difference[0], thresholds[0])
    )
    counts = np.maximum(counts, 4 * (abs(sums) > 0.4 * limits))
    np.testing.assert_array_equal(after["_change_counts"], counts)
    expected = ndimage.maximum_filter((counts >= 2) | before["foreground_cells"], 3)
    np.testing.assert_array_equal(after["_active_cells"], expected)


def test_features_match_numpy(states):
    before, after = states
    pixel, background = after["previous_image"].astype(float), before["background_image"].astype(float)
    noise, chroma_noise, observed, _, age, mean_motion, peak_motion, recent = get_field(before, 0, 8)
    contrast = np.clip(background[0, ::8, ::8].std() / 45, 0.3, 1.2)

    def stack_neighbours(planes):
        padded = np.pad(planes, ((0, 0), (1, 1), (1, 1)), "edge")
        return np.stack([padded[:, 1:-1, 2:], padded[:, 2:, 1:-1], padded[:, 1:-1, :-2], padded[:, :-2, 1:-1], planes])

    def compress(value, midpoint):
        return value / (abs(value) + midpoint)

    def compress_signed(value, midpoint):
        return (1 + compress(value, midpoint)) / 2

    (dy, du, dv), (ratio, residual) = pixel - background, compute_chroma_residual(pixel, background)
    neighbours = stack_neighbours(background)
    gradients, background_gradients = (stack[:2] - stack[2:4] for stack in (stack_neighbours(pixel), neighbours))
    scaled = np.minimum(ratio, 4) * background_gradients
    background_edges, new_edges = abs(background_gradients).sum((0, 1)), abs(gradients - scaled).sum((0, 1))
    frame_difference = pixel - before["previous_image"]
    motion = np.linalg.norm(frame_difference, axis=0)
    means, variances, weights = get_modes(before)[:, :3], get_modes(before)[:, 3], get_modes(before)[:, 4]
    expected = [
        compress_signed(dy, 16),
        compress(abs(dy) + abs(du) + abs(dv), 8),
        compress(abs(dy), 3 * noise + 4),
        0.5 + 0.6 * dy / (pixel[0] + background[0] + 16),
        compress(abs(residual).sum(0), 3 * chroma_noise + 3),
        compress(abs(du) + abs(dv), 14),
        compress_signed(residual[0] - residual[1], 8),
        compress(motion, 12),
        compress(np.maximum(motion, peak_motion), 4 * mean_motion + 6),
        compress((((pixel - means) ** 2).sum(1) / variances + 0.15 / (weights + 1e-5)).min(0), 12),
        compress(noise, 8),
        compress(mean_motion, 6),
        compress(abs(gradients).sum((0, 1)), 30),
        compress(background_edges, 30),
        compress(new_edges, 24),
        compress(abs(pixel - pixel.clip(neighbours.min(0), neighbours.max(0))).sum(0), 2 * noise + 10),
        pixel[0] / 255,
        compress(observed, 1),
        compress(age, 1.5),
        (weights * (((background - means) ** 2).sum(1) < 6 * variances)).sum(0),
        compress_signed(dy, 3 * noise + 1.5),
        compress_signed(recent, 2 * noise + 4),
        0.5 + (gradients * scaled).sum((0, 1)) / ((gradients**2 + scaled**2).sum((0, 1)) + 4 * noise**2 + 4),
        compress(new_edges, 0.3 * background_edges + 5 * noise + 2),
        background[0] / 255,
        compress(abs(dy), 16 * contrast),
        compress(abs(gradients).sum((0, 1)), 16 * contrast),
        before["previous_probability"],
    ]
    is_active = expand_cells(after["_active_cells"])
    expected = 127 * np.dstack(expected).clip(0, 1)
    np.testing.assert_allclose(get_feature_bytes(after)[is_active], expected[is_active], atol=0.51)


def convolve_densely(source, layer, weights, stride):
    padded = np.pad(source[..., : layer.input_count], [(layer.side // 3,) * 2] * 2 + [(0, 0)], constant_values=16)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (layer.side,) * 2, (0, 1))[::stride, ::stride]
    kernel = weights[f"{layer.name}.weight"].reshape(layer.channels, layer.side, layer.side, -1).astype(float)
    sums = np.einsum("hwcyx,oyxc->hwo", windows, kernel, optimize=True).astype(np.float32)
    output = sums * weights[f"{layer.name}.scale"] + weights[f"{layer.name}.bias"]
    stored = (output + 128).clip(0, 255) if layer.is_output else (np.maximum(output, 0.1 * output) + 16).clip(0, 127)
    return np.floor(stored + 0.5)


def test_network_matches_dense_convolutions(states):
    _, after = states
    weights = np.load(Path(network.__file__).with_name("weights.npz"))
    is_active, maps = expand_cells(after["_active_cells"]), {"features": get_feature_bytes(after)}
    for layer in network.LAYERS:
        scale, source = 2**layer.level, maps[layer.source]
        result = convolve_densely(source, layer, weights, layer.level - network.LAYERS_BY_NAME[layer.source].level + 1)
        coverage = np.pad(is_active, ((0, -HEIGHT % scale), (0, -WIDTH % scale)))
        maps[layer.name] = result = np.where(
            coverage.reshape(len(result), scale, -1, scale).any((1, 3))[..., None], result, 16
        )
        if layer.adds_to:
            target = maps[layer.adds_to][..., : layer.channels]
            upsampled = result.repeat(2, 0).repeat(2, 1)[: len(target), : target.shape[1]]
            maps[layer.adds_to] = (target + upsampled - 16).clip(0, 127)
    cells, pixels = ((maps[name] - 128) / 8 for name in ("cells", "pixels"))
    probability = 1 / (1 + np.exp(-pixels.reshape(28, 56, 2, 2).transpose(0, 2, 1, 3).reshape(HEIGHT, WIDTH)))
    expected = np.where(expand_cells(cells[..., 0] > 4), 1, probability * expand_cells(cells[..., 1] > -2.5))
    np.testing.assert_allclose(after["_probability"], expected * is_active, atol=1e-4)


@pytest.mark.parametrize("sign", [1, -1])
def test_quantized_weights_cannot_overflow_on_maximal_inputs(sign):
    rng, plan = np.random.default_rng(0), network.plan_buffer(8, 16)
    weights, steps = network.quantize_weights(sign * rng.uniform(0.5, 1, (16, 4 * layout.FEATURE_COUNT)))
    sums = 127 * weights.sum(axis=1, dtype=int)
    arrays = dict(np.load(Path(network.__file__).with_name("weights.npz")))
    arrays |= {
        "stem.weight": weights,
        "stem.scale": np.float32(100 / sums),
        "stem.bias": np.zeros_like(steps, np.float32),
    }
    buffer, cells, positions = np.full(plan.size, 127, np.uint8), np.ones((1, 2), np.uint8), np.zeros((32, 2), np.int32)
    table = network.pack_weights(arrays)["stem"]
    convolve_rows(buffer, table, plan.taps["stem"], plan.geometries["stem"], cells, positions, 0, 4)
    assert (buffer[plan.maps["stem"].origin :][:16] == 116).all()


def test_update_matches_numpy(states):
    before, after = states
    pixel, background, step = after["previous_image"].astype(float), before["background_image"].astype(float), 1 / 25
    noise, chroma_noise, observed, duration, age, mean_motion, peak_motion, recent = get_field(before, 0, 8)
    foreground = ndimage.maximum_filter(
        after["_probability"], footprint=np.outer(*[[1, 0, 1, 0, 1]] * 2), mode="nearest"
    )
    foreground *= expand_cells(after["_active_cells"].reshape(7, 7, 2).any(2).repeat(2, 1))
    seconds = step * (1.5 - 2.5 * foreground).clip(0, 1)
    observed, age, change, limit = observed + seconds, age + step, abs(pixel - background)[0], 3 * noise + 3
    chroma = np.minimum(abs(compute_chroma_residual(pixel, background)[1]).sum(0), 3 * chroma_noise + 2)
    background += (pixel - background) * seconds / np.minimum(observed, 2 + 4 * (change / limit - 1).clip(0, 1))
    np.testing.assert_allclose(after["background_image"], background, atol=1e-3)

    motion, rate = np.linalg.norm(pixel - before["previous_image"], axis=0), step / np.minimum(age, 12)
    expected = [
        noise + (np.minimum(change, limit) - noise) * seconds / np.minimum(observed, 4),
        chroma_noise + (chroma - chroma_noise) * seconds / np.minimum(observed, 4),
        observed,
        np.where(foreground > 0.4, duration + step, duration * (1 - 5 * step)),
        age,
        mean_motion + rate * (np.minimum(motion, 30) - mean_motion),
        np.maximum(peak_motion * (1 - 2 * step), motion),
        recent + (pixel[0] - background[0] - recent) * step / (step + 0.2),
    ]
    np.testing.assert_allclose(get_field(after, 0, 8), expected, atol=1e-3)
    thresholds = np.minimum(4 * expected[0] + 4, 28), np.minimum(3.5 * expected[1] + 5, 24)
    np.testing.assert_allclose(after["change_thresholds"], thresholds, atol=0.51)

    means, variances, weights = get_modes(before)[:, :3], get_modes(before)[:, 3], get_modes(before)[:, 4]
    distances = ((pixel - means) ** 2).sum(1)
    matches = (weights > 0) & (distances < 9 * variances)
    best = np.where(matches.any(0), np.where(matches, distances, np.inf).argmin(0), weights.argmin(0))
    is_selected = np.arange(3)[:, None, None] == best
    weights = np.where(is_selected & ~matches, 0, weights * (1 - rate)) + is_selected * rate
    gain = is_selected * rate / np.maximum(weights, 1e-9)
    variances = (variances + gain * (np.where(matches, distances, 60) - variances)).clip(6, 200)
    modes = np.concatenate([means + gain[:, None] * (pixel - means), variances[:, None], weights[:, None]], axis=1)
    np.testing.assert_allclose(get_modes(after), modes, atol=1e-2)


def test_deferred_updates_lose_no_time():
    model, rng, scene = unstill.create("fusion"), np.random.default_rng(0), generate_texture(32, 48)
    ages = []
    for _ in range(100):
        model.apply(add_noise(scene, rng))
        arrays = copy_arrays(model)
        ages.append(get_field(arrays, layout.AGE).mean())
    assert 9 <= np.count_nonzero(np.diff(ages[49:])) <= 11
    assert ages[-1] + arrays["pending_update_seconds"] + arrays["skipped_seconds"] == pytest.approx(4, abs=1e-3)


@pytest.mark.parametrize("factor", [2, 3])
def test_upsampling_is_a_guided_filter(factor):
    frames, truth = generate_moving_block_clip(32, height=48 * factor, width=96 * factor - 1, step=2 * factor + 1)
    model = unstill.create("fusion", size=96)
    mask = model.apply_batch(frames)[-1]
    arrays = copy_arrays(model)
    probability, luma = arrays["_probability"].astype(float), arrays["previous_image"][0].astype(float)

    def blur(plane):
        return ndimage.uniform_filter(plane, 3, mode="nearest")

    def interpolate(plane):
        return ndimage.zoom(plane, factor, order=1, mode="nearest", grid_mode=True)[:, :-1]

    slope = (blur(probability * luma) - blur(probability) * blur(luma)) / (blur(luma**2) - blur(luma) ** 2 + 20)
    detail = frames[-1] @ RGB_TO_YUV[0] - interpolate(luma)
    expected = (interpolate(probability) + slope.repeat(factor, 0).repeat(factor, 1)[:, :-1] * detail).clip(0, 1)
    # The model skips the filter where the probability is within 0.02 of 0 or 1.
    np.testing.assert_allclose(model.probability(), expected, atol=0.06)
    assert np.array_equal(mask == 255, model.probability() > 0.5)
    assert ((mask == 255) != truth[-1]).sum() < 0.05 * truth[-1].sum()
