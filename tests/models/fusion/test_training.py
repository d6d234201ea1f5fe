"""The training code against the model that it trains. It needs PyTorch."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from unstill.models.fusion import layout, network
from unstill.synthetic.drawing.textures import Textures

pytestmark = pytest.mark.slow
WEIGHTS_PATH = Path(network.__file__).with_name("weights.npz")


@pytest.fixture(scope="module")
def unet():
    pytest.importorskip("torch")
    from training.unet import UNet

    unet = UNet()
    unet.import_weights(np.load(WEIGHTS_PATH))
    return unet


@pytest.fixture(scope="module")
def assets():
    from training.assets import Assets

    rng = np.random.default_rng(0)
    photographs = [rng.integers(0, 256, (40, 60, 3), np.uint8).repeat(8, 0).repeat(8, 1)]
    return Assets(photographs, [rng.integers(100, 256, (32, 48, 4), np.uint8)], Textures(photographs, 2, 2))


def test_weights_survive_import_and_export(unet):
    exported, shipped = network.quantize_network(unet.export_arrays()), np.load(WEIGHTS_PATH)
    for layer in network.LAYERS:
        actual, expected = (
            arrays[f"{layer.name}.weight"] * arrays[f"{layer.name}.scale"][:, None] for arrays in (exported, shipped)
        )
        assert abs(actual - expected).max() <= exported[f"{layer.name}.scale"].max()


def test_float_network_reproduces_the_models_counts_on_samples_of_every_theme(unet, assets):
    import torch

    from training.rollouts import generate_samples
    from training.scenes import THEMES, create_recorder

    torch.set_num_threads(1)
    rng, model_total, float_total = np.random.default_rng(0), 0, 0
    for theme in THEMES:
        recorder = create_recorder(rng, assets, 128, 96, theme)
        for sample, counts in itertools.islice(generate_samples(rng, recorder, network.load_weights()), 8):
            batch = torch.from_numpy(sample.transpose(0, 2, 1).copy().view(np.uint8))[None]
            labels, _, is_active = batch[..., layout.FEATURE_COUNT :].unbind(3)[:3]
            with torch.no_grad():
                _, logits = unet(batch[..., : layout.FEATURE_COUNT], is_active[:, :: layout.CELL, :: layout.CELL])
            model_total += counts[0]
            float_total += int(((logits > 0) * labels * is_active).sum())
    assert model_total > 3000
    assert float_total == pytest.approx(model_total, rel=0.1)
