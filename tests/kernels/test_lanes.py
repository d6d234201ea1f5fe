import numpy as np
import pytest

from unstill.kernels import lanes
from unstill.kernels.jit import kernel
from unstill.kernels.lanes import int16

rng = np.random.default_rng(0)


@kernel
def run_float_operations(a, b, out):
    x, y = lanes.load(a, 0), lanes.load(b, 0)
    lanes.store(out, 0, 2 * x + y / 3 - 0.5)
    lanes.store(out, 16, lanes.where((x < y) & ~(x == 0), -x, abs(y)))
    lanes.store(out, 32, lanes.clamp(x, -1, 2) + lanes.sqrt(abs(y)))
    lanes.store(out, 48, lanes.floor(x) + 100 * lanes.rint(y))
    lanes.store(out, 64, lanes.exp(x))
    lanes.store(out, 80, lanes.fma(x, y, 1))
    return lanes.reduce_sum(x), lanes.any_of(x > y), lanes.all_of(x > y), lanes.to_bitmask(x > y)


def test_float_operations_agree_with_numpy():
    for _ in range(20):
        x, y = rng.normal(0, 10, (2, 16)).astype(np.float32)
        out = np.zeros((6, 16), np.float32)
        total, has_any, has_all, bits = run_float_operations(x, y, out)
        exact = [2 * x + y / 3 - 0.5, np.where(x < y, -x, abs(y)), x.clip(-1, 2) + np.sqrt(abs(y))]
        assert np.array_equal(out[:4], [*exact, np.floor(x) + 100 * np.rint(y)])
        np.testing.assert_allclose(out[4], np.exp(x), rtol=1e-5)
        np.testing.assert_allclose(out[5], x * y + 1, atol=1e-5, rtol=1e-6)
        assert total == pytest.approx(x.sum(), abs=1e-4)
        assert (has_any, has_all, bits) == ((x > y).any(), (x > y).all(), (x > y) @ (1 << np.arange(16)))


@kernel
def run_int_operations(values, table, out):
    n = lanes.load_ints(values, 0)
    lanes.store(out, 0, lanes.bit_count((n << 3) ^ n) + (n >> 2) * lanes.iota())
    lanes.store(out, 16, lanes.gather(table, n & 31))
    even, odd = lanes.load_pairs(table, 0)
    first, second = lanes.interleave(odd, even)
    lanes.store(out, 32, first)
    lanes.store(out, 48, second)


def test_int_operations_and_shuffles_agree_with_numpy():
    n, table = rng.integers(0, 3000, 16, np.int16), rng.integers(0, 256, 32, np.uint8)
    out, wide = np.zeros(64, np.int32), n.astype(np.int32)
    run_int_operations(n, table, out)
    assert np.array_equal(out[:16], np.bitwise_count((wide << 3) ^ wide) + (wide >> 2) * np.arange(16))
    assert np.array_equal(out[16:32], table[n & 31])
    assert np.array_equal(out[32:], table.reshape(16, 2)[:, ::-1].ravel())


@kernel
def halve_pixels(frames, out, sums, scratch, count):
    pixel = lanes.load_pixels(frames, 0, count)
    lanes.store(scratch, 0, pixel * lanes.splat(0.5))
    lanes.store_pixels(out, 0, lanes.load_like(scratch, 0, pixel), count)
    lanes.store(sums, 0, lanes.channel_sum(pixel) + lanes.channel_max(pixel) * lanes.channel_count(pixel), count)


@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize("count", [-3, 0, 1, 15, 16, 40])
def test_partial_load_and_store_touch_only_count_pixels(channels, count):
    frames = rng.integers(0, 256, (1, 1, 20, *channels), np.uint8)
    out, sums, used = np.full_like(frames, 7), np.full(20, -1, np.float32), np.clip(count, 0, 16)
    halve_pixels(frames, out, sums, np.zeros(48, np.float32), count)
    pixels = frames.reshape(20, -1).astype(int)[:used]
    assert np.array_equal(out[0, 0, :used], frames[0, 0, :used] // 2)
    assert np.array_equal(sums[:used], pixels.sum(1) + pixels.max(1, initial=0) * pixels.shape[1])
    assert (out[0, 0, used:] == 7).all() and (sums[used:] == -1).all()


@kernel
def run_int16_operations(a, b, out):
    x, y = int16.load(a, 0), int16.load(b, 0)
    int16.store(out, 0, int16.absolute_difference(x, y))
    int16.store(out, 16, int16.multiply_high(x, y))
    int16.store(out, 32, int16.subtract(int16.unsigned_maximum(x, y), int16.unsigned_minimum(x, y)))
    int16.store(out, 48, int16.add(int16.compare_greater(x, y), int16.from_ints(lanes.iota())))


def test_int16_operations_agree_with_numpy():
    for _ in range(20):
        a, b = rng.integers(-(2**15), 2**15, (2, 16))
        run_int16_operations(a.astype(np.int16), b.astype(np.int16), out := np.zeros((4, 16), np.uint16))
        x, y = a % 2**16, b % 2**16
        assert np.array_equal(out, [abs(a - b), x * y >> 16, abs(x - y), 32767 * (a > b) + np.arange(16)])
