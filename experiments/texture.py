"""The texture model: which of its three features finds an object on flat and textured ground, and ignores a shadow."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import gaussian_filter

from experiments.page import create_plots, write_table
from experiments.scenes import SEEDS
from unstill.models.registry import create_from_spec

SIDE, LEARNED, GROUND = 96, 100, np.array([150.0, 130, 100])
PATCH = np.s_[24:72, 24:72]
MODELS = {
    "Texture alone": "texture:colour_threshold=2,intensity_threshold=1",
    "Colour alone": "texture:texture_threshold=1,intensity_threshold=1",
    "Intensity alone": "texture:texture_threshold=1,colour_threshold=2",
    "All three": "texture",
    "All three, stricter texture": "texture:texture_threshold=0.3",
    "Stauffer-Grimson": "stauffer-grimson",
}

Surface = Callable[[np.random.Generator], np.ndarray]


def _create_flat_surface(colour: np.ndarray) -> Surface:
    return lambda _: np.full((SIDE, SIDE, 3), colour)


def _create_textured_surface(rng: np.random.Generator) -> np.ndarray:
    grain = gaussian_filter(rng.standard_normal((SIDE, SIDE)), 0.8)
    return GROUND * (1 + 0.12 * grain / grain.std())[..., None]


# The ground, and what covers a patch of it: another surface, or a shadow that leaves this fraction of the light.
CASES: dict[str, tuple[Surface, Surface | float]] = {
    "Flat, brighter object": (_create_flat_surface(GROUND), _create_flat_surface(1.5 * GROUND)),
    "Flat, other hue": (_create_flat_surface(GROUND), _create_flat_surface(np.array([110.0, 138, 160]))),
    "Textured, same colour": (_create_textured_surface, _create_textured_surface),
    "Weak shadow, flat": (_create_flat_surface(GROUND), 0.8),
    "Weak shadow, textured": (_create_textured_surface, 0.8),
    "Strong shadow, textured": (_create_textured_surface, 0.5),
}


def _segment_patch(model: str, ground: Surface, cover: Surface | float, seed: int) -> np.ndarray:
    """The mask of the covered ground, by a model that has learned the bare ground."""
    rng = np.random.default_rng(seed)
    frames = np.repeat([ground(rng)], LEARNED + 1, axis=0)
    frames[-1][PATCH] = (cover(rng) if callable(cover) else cover * frames[0])[PATCH]
    noisy_frames = np.rint(frames + rng.normal(0, 2, frames.shape)).clip(0, 255).astype(np.uint8)
    return create_from_spec(model).apply_batch(noisy_frames)[-1] == 255


def main() -> None:
    shares = {
        name: [np.mean([_segment_patch(model, *case, seed)[PATCH] for seed in SEEDS]) for case in CASES.values()]
        for name, model in MODELS.items()
    }
    with create_plots("texture", 1, 1, height=3.2) as (axes,):
        for index, (name, row) in enumerate(shares.items()):
            axes.bar(np.arange(len(CASES)) + 0.14 * (index - 2.5), 100 * np.array(row), 0.13, label=name)
        axes.set_xticks(range(len(CASES)), [name.replace(", ", ",\n") for name in CASES])
        axes.set(title="Objects should reach 100, and shadows stay at 0", ylabel="Patch called foreground, %")
        axes.figure.legend(loc="outside lower center", ncols=3)
    write_table("texture", ["Model", *CASES], [[name, *(f"{x:.0%}" for x in row)] for name, row in shares.items()])
