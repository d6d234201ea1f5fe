"""Small labelled videos on disk, and a minimal model to score on them."""

import numpy as np
from PIL import Image

from tests.encoding import encode_video
from tests.synthetic_frames import add_noise, draw_block, generate_moving_block_clip, generate_texture


def write_images(directory, prefix, images, first=1):
    directory.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images, first):
        Image.fromarray(image).save(directory / f"{prefix}{number:06}.png", compress_level=1)
    return directory


def write_cdnet_video(directory, frames, truths):
    """Write CDnet's directory layout. Boolean truths become 0 and 255."""
    write_images(directory / "input", "in", frames)
    write_images(directory / "groundtruth", "gt", truths * np.uint8(255) if truths.dtype == bool else truths)
    return directory


def write_moving_block_video(directory, count=12, seed=0):
    frames, truths = generate_moving_block_clip(count, height=24, width=41, enters=2, seed=seed)
    write_cdnet_video(directory, frames, truths)
    return frames, truths


class FirstFrameModel:
    """Foreground is whatever differs from the first frame."""

    def __init__(self, threshold=25):
        self.threshold, self.first = threshold, None

    def apply(self, frame):
        if self.first is None:
            self.first = frame.astype(int)
        return (np.abs(frame - self.first).max(axis=2) > self.threshold) * np.uint8(255)


def count_confusion(masks, truths):
    """Reference implementation of tp, fp, fn and tn by CDnet's rules."""
    truths = truths * np.uint8(255) if truths.dtype == bool else truths
    detected, positive, negative = np.asarray(masks) == 255, truths == 255, np.isin(truths, (0, 50))
    return tuple(
        int((a & b).sum())
        for a, b in [(detected, positive), (detected, negative), (~detected, positive), (~detected, negative)]
    )


def get_confusion_counts(scores):
    return scores.tp, scores.fp, scores.fn, scores.tn


def write_clip(path, crossings, seconds=6, seed=0):
    """A clip at 10 frames a second. Each crossing is (start, side) of a square that takes 2 s to cross."""
    scene, rng, frames = generate_texture(48, 96, seed), np.random.default_rng(seed), []
    for index in range(10 * seconds):
        image = scene
        for start, side in crossings:
            if 0 <= (step := index - 10 * start) < 20:
                image, _ = draw_block(image, 4 * step, 12, side, side, colour=(240, 220, 60))
        frames.append(add_noise(image, rng))
    return encode_video(path, frames, fps=10)
