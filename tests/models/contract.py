"""What the contract tests share. They run for every model in the registry."""

import numpy as np
import pytest

import unstill
from tests.synthetic_frames import generate_moving_block_clip
from unstill.models.registry import MODELS

for_each_model = pytest.mark.parametrize("name", list(MODELS))

FRAMES, TRUTH = generate_moving_block_clip(60, enters=35, width=83, height=49)
FRAMES.flags.writeable = False
GREY = FRAMES[..., 1]


def for_each_model_except(*names):
    return pytest.mark.parametrize("name", [name for name in MODELS if name not in names])


def apply_sequentially(model, frames, **options):
    return np.stack([model.apply(frame, **options) for frame in frames])


def create_trained_model(name, count=45, **parameters):
    model = unstill.create(name, **parameters)
    model.apply_batch(FRAMES[:count])
    return model


def serialize_model(model):
    """All that `save` would write, in a form that `==` compares."""
    header, arrays = model._take_snapshot()
    return header, {key: array.tobytes() for key, array in arrays.items()}


def get_probability_or_none(model):
    try:
        return model.probability()
    except unstill.UsageError as error:
        assert "no soft mask" in str(error)
        return None
