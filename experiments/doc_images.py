"""The images of the README and of docs/synth.md."""

from pathlib import Path

import numpy as np
from PIL import Image

import unstill
from experiments.scenes import FPS, create_scene
from unstill.synthetic.actor_factory import create_traffic
from unstill.synthetic.demo_scene import create_demo_scene

DOCS = Path(__file__).parents[1] / "docs"
SHOWN, WIDTH, GAP = range(16 * FPS, 23 * FPS, 2), 432, 6


def _write_street_animation() -> None:
    """A moving picture: the demo's street beside what the default model finds in it."""
    # Steady light keeps the file small, and free of blocks that lag behind the rest.
    scene, model, images = create_demo_scene(light=0, fps=FPS), unstill.create(fps=FPS), []
    height = WIDTH * scene.height // scene.width
    for time in range(SHOWN.stop):
        frame = scene.render(time).picture
        mask = model.apply(frame)
        if time in SHOWN:
            images.append(pair := Image.new("RGB", (2 * WIDTH + GAP, height), "white"))
            for left, half in (0, frame), (WIDTH + GAP, np.uint8(255 * (mask == 255))):
                pair.paste(Image.fromarray(half).resize((WIDTH, height), Image.Resampling.LANCZOS), (left, 0))
    path = DOCS / "images" / "street.webp"
    images[0].save(path, save_all=True, append_images=images[1:], duration=1000 * SHOWN.step // FPS, quality=48, kmax=0)
    print(f"{path.name}: {model!r}, {path.stat().st_size / 1e6:.2f} MB")


def _write_environment_grid() -> None:
    columns = []
    for environment, seed in ("street", 14), ("park", 0), ("lakeside", 0), ("room", 0):
        scene = create_scene(environment, seed, 200, (240, 180), shadows=0.35, sway=1)
        scene.actors = create_traffic(np.random.default_rng(0), scene, FPS)
        rendered = max(scene, key=lambda rendered: np.count_nonzero(rendered.truth[:, 50:-50]))
        columns.append(np.vstack([rendered.picture, np.dstack([rendered.truth] * 3)]))
    Image.fromarray(np.hstack(columns)).save(DOCS / "images" / "synth.jpg", quality=88)


def main() -> None:
    _write_street_animation()
    _write_environment_grid()
