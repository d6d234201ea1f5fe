"""Training samples from the real model running on generated scenes, so that the network learns from its own errors."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator

from training.recorder import Recorder
from unstill.kernels.arrays import WIDTH
from unstill.models.fusion import inference, layout, network
from unstill.models.fusion.alignment import CameraAlignment
from unstill.models.fusion.model import Fusion
from unstill.models.state import Arrays
from unstill.registration.warp import warp
from unstill.synthetic.random_utils import sample_log_uniform

SAMPLE_WORDS = layout.FEATURE_COUNT // 4 + 1
"""A sample is int32 (H, SAMPLE_WORDS, W): the features, then a word of label, weight and activity bytes."""

WEIGHT_SCALE = 60
"""The stored value of a loss weight of 1."""

_MIN_VISIBLE_FRACTION = 0.02  # of an object's pixels
_SMALL_AREA = 80  # pixels; each pixel of a smaller object has a higher weight


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TrainingModel(Fusion):
    """The model with the weights under training. If `ids` holds a frame's actor IDs, it appends a sample for it."""

    weights: network.Weights = field(default_factory=dict)
    ids: list[np.ndarray] = field(default_factory=list)
    samples: list[np.ndarray] = field(default_factory=list)

    def _get_weights(self) -> network.Weights:
        return self.weights

    def _predict_foreground(
        self, arrays: Arrays, images: inference.Images, illumination: layout.Illumination, alignment: CameraAlignment
    ) -> np.ndarray:
        cells = super()._predict_foreground(arrays, images, illumination, alignment)
        if self.ids and arrays["_active_cells"].any():
            ids = self.ids[0] if alignment.is_identity else warp(self.ids[0], alignment.matrix, nearest=True)
            self.samples.append(_create_sample(arrays, images[0] - images[1], ids))
        return cells

    def advance_age(self, factor: float) -> None:
        """Multiply the observation times by `factor`, to imitate a long run at no cost in frames."""
        assert self._state
        for offset in layout.AGE, layout.BACKGROUND_SECONDS:
            self._state.arrays["statistics"][:, :, offset // WIDTH] *= factor


def generate_samples(
    rng: Generator, recorder: Recorder, weights: network.Weights
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Run a model on `recorder`. Yield samples, each with the model's true positives, false positives and misses."""
    interval = 1 / 25 if rng.random() < 0.55 else 1 / sample_log_uniform(rng, 3, 50)
    # A random sensitivity produces the false positives and misses from which the network must learn to recover.
    model = TrainingModel(weights=weights, hold=600, sensitivity=float(np.clip(rng.normal(0.5, 0.1), 0.1, 0.9)))
    if rng.random() < 0.25:
        model.seed(_sample_seed_image(rng, recorder))
    warm_up_count = int(rng.integers(12, 35)) * (rng.random() < 0.5)
    time, next_index = 0.0, rng.integers(4) + warm_up_count // 2
    for index, (image, ids) in enumerate(recorder):
        time += max(interval, 0.2) if index < warm_up_count else interval
        if index and index == warm_up_count:
            model.advance_age(sample_log_uniform(rng, 1, 8))
        model.ids[:] = [ids] * int(index >= next_index)
        mask = model.apply(image, time=time) > 0
        if model.samples:
            next_index, truth = index + rng.integers(2, 4 + min(index // 12, 4)), ids > 0
            yield (
                model.samples.pop(),
                np.array([np.count_nonzero(m) for m in (mask & truth, mask > truth, truth > mask)]),
            )


def _sample_seed_image(rng: Generator, recorder: Recorder) -> np.ndarray:
    """Return the empty scene, or a temporal median that may still contain objects."""
    if rng.random() < 0.5:
        return recorder.render_image(0, empty=True)[0]
    images = [recorder.render_image(int(time))[0] for time in rng.integers(recorder.scene_length, size=3)]
    return np.maximum(np.minimum(*images[:2]), np.minimum(np.maximum(*images[:2]), images[2]))


def _create_sample(arrays: Arrays, residual: np.ndarray, ids: np.ndarray) -> np.ndarray:
    is_object = ids > 0
    is_active = arrays["_active_cells"].repeat(layout.CELL, 0).repeat(layout.CELL, 1)
    weights = (is_active & arrays["_valid_mask"]).astype(np.float32)
    if is_object.any():
        # Annotators draw blurred outlines generously.
        weights[cv2.dilate(is_object.view(np.uint8), np.ones((3, 3))) > is_object] *= 0.8
        is_different = cv2.blur(abs(residual).sum(axis=0), (3, 3)) > arrays["change_thresholds"][0]
        areas = np.maximum(np.bincount(ids[is_object]), 1)
        fractions = np.bincount(ids[is_object & is_different], minlength=len(areas)) / areas
        object_weights = np.clip(np.sqrt(_SMALL_AREA / areas), 1, 2)
        weights[is_object] *= object_weights[ids[is_object]]
        # Rewarding the invisible parts of a mostly invisible object would teach the network to guess.
        is_hidden = is_object & ~is_different
        hidden_weights = np.where(fractions < _MIN_VISIBLE_FRACTION, 0.5, np.interp(fractions, (0.2, 0.6), (0, 0.7)))
        weights[is_hidden] *= hidden_weights[ids[is_hidden]]
        # An object that is identical to the background image is undetectable. Labelling it as foreground would teach
        # the network to keep its previous output without evidence.
        is_undetectable = is_object & (fractions < _MIN_VISIBLE_FRACTION)[ids]
        is_object &= ~is_undetectable
    labels = is_object | (weights * WEIGHT_SCALE).astype(np.int32) << 8 | is_active.astype(np.int32) << 16
    return np.concatenate([inference.get_features(arrays)[..., : ids.shape[1]], labels[:, None]], axis=1)
