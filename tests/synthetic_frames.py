"""Small seeded clips that tests share: a static, textured scene and a block that moves across it."""

import os
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage


def get_data_directory():
    """Return the directory of the public videos. Fail if it is configured but missing; otherwise skip without it."""
    shared_directory = Path(__file__).parents[2] / "shared"
    directory = Path(os.environ.get("UNSTILL_DATA", shared_directory / "data"))
    if not directory.is_dir():
        if "UNSTILL_DATA" in os.environ or shared_directory.exists():
            pytest.fail(f"The data directory {directory} does not exist.")
        pytest.skip("The public videos are absent; point UNSTILL_DATA at them.")
    return directory


def generate_texture(height=240, width=320, seed=0):
    """A fixed float RGB texture between about 70 and 170, with both fine and coarse detail."""
    rng = np.random.default_rng(seed)
    layers = (ndimage.gaussian_filter(rng.normal(size=(height, width)), blur) * blur for blur in (1, 3, 9))
    tint = ndimage.gaussian_filter(rng.normal(size=(height, width, 3)), (6, 6, 0))
    return np.clip(120 + 28 * sum(layers)[..., None] + 120 * tint, 70, 170).astype(np.float32)


def add_noise(image, rng, noise=2.0):
    """Return the image with sensor noise, in 8 bits."""
    grain = rng.standard_normal(image.shape, np.float32)
    return np.clip(np.rint(image + noise * grain), 0, 255).astype(np.uint8)


def draw_block(image, x, y, width=20, height=40, colour=(190, 175, 160)):
    """Return a copy of the image with a flat block, about 60 levels from the texture, and the block's mask."""
    truth = np.zeros(image.shape[:2], bool)
    truth[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)] = True
    painted = image.copy()
    painted[truth] = colour
    return painted, truth


def generate_moving_block_clip(count, height=48, width=80, enters=10, step=2, seed=0, **block):
    """Frames (N, H, W, 3) of a block that enters from the left at frame `enters`, and its true masks."""
    scene, rng = generate_texture(height, width, seed), np.random.default_rng(seed)
    block = {"width": max(width // 8, 1), "height": max(height // 3, 1)} | block
    frames = [draw_block(scene, step * (n - enters + 1) - block["width"], height // 3, **block) for n in range(count)]
    return np.stack([add_noise(image, rng) for image, _ in frames]), np.stack([truth for _, truth in frames])


def compute_iou(mask, truth):
    return (mask & truth).sum() / max((mask | truth).sum(), 1)
