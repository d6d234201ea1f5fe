"""Run one model with each of its arrays beside a guard page, so that an overrun crashes the process.

`python -m tests.stress.guarded_model NAME`. It runs once with the page after each array, and once with it before.
"""

import itertools
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

import unstill
from tests.stress.guards import copy_to_guarded, install_guarded_allocators, set_guard_side
from unstill.video.frame import PlanarFrame, Yuv

SIZES = (1, 1), (1, 15), (1, 16), (17, 1), (2, 33), (9, 17), (31, 33), (67, 49), (3, 701), (1031, 2), (141, 533)


def run_model(model, shape, dtype, rng):
    frames = (rng.random((5, *shape)) ** 3 * (255 if dtype == np.uint8 else 1)).astype(dtype)
    frames[1], frames[2] = frames[0], np.roll(frames[0], 1, axis=1)
    model.apply_batch(copy_to_guarded(frames.reshape(*frames.shape[:3], -1)))  # narrow grey needs a channel axis
    for n, learn in enumerate([True, False, copy_to_guarded(rng.random(shape[:2]) < 0.5)]):
        model.apply(copy_to_guarded(frames[n]), learn=learn, time=n * 3.0)
    if shape[2:]:
        half = -(-shape[0] // 2), -(-shape[1] // 2)
        planes = [copy_to_guarded(rng.integers(0, 256, size, np.uint8)) for size in (shape[:2], half, half)]
        for plane in planes:
            plane.flags.writeable = False
        for apply in model.apply, model.apply_reduced:
            apply(PlanarFrame(0, 9.0, Yuv(*planes, False, (0.299, 0.114))))
    model.background()
    with suppress(unstill.UsageError):
        model.probability()


def load_corrupted_models(model, rng):
    """The model, loaded from files whose state is random bytes, or extreme values of its type."""
    with tempfile.TemporaryDirectory() as directory:
        model.save(path := Path(directory, "model.npz"))
        with np.load(path) as file:
            stored = dict(file)
        for fill in None, 0, 1, 2, 3:
            for key, array in stored.items():
                if key.startswith("state."):
                    limits = np.iinfo(array.dtype) if array.dtype.kind in "iu" else None
                    extremes = [limits.max, limits.min, limits.max // 2, 7] if limits else [np.nan, np.inf, -3e4, 3e4]
                    noise = np.frombuffer(rng.bytes(array.nbytes), array.dtype).reshape(array.shape)
                    stored[key] = noise if fill is None else np.full(array.shape, extremes[fill], array.dtype)
            np.savez(path, **stored)
            with suppress(unstill.InputError):
                yield unstill.load(path)


def main(name):
    rng, extras = np.random.default_rng(0), {"stabilize": True, "median_radius": 2, "fill_holes": True}
    run_model(unstill.create(name, **extras), (40, 40, 3), np.uint8, rng)  # so that all its modules are loaded
    install_guarded_allocators()
    configurations = [((3,), np.uint8, {}), ((), np.uint8, {}), ((3,), np.float32, {}), ((3,), np.uint8, extras)]
    for after, size, (channels, dtype, parameters) in itertools.product((True, False), SIZES, configurations):
        set_guard_side(after)
        print(name, "after" if after else "before", size, channels, dtype, parameters, flush=True)
        run_model(model := unstill.create(name, **parameters), size + channels, dtype, rng)
        with np.errstate(all="ignore"):
            for corrupted_model in load_corrupted_models(model, rng) if size in ((1, 15), (67, 49)) else ():
                with suppress(unstill.UnstillError):
                    run_model(corrupted_model, size + channels, dtype, rng)


if __name__ == "__main__":
    main(sys.argv[1])
