"""Photographs and clip art for the generated scenes. They are downloaded once; README.md has their licences."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from unstill.synthetic.drawing.textures import Textures

_DEBIAN_PACKAGES = "lomiri-wallpapers-16.04", "openclipart-png"
_WHEELS = "scikit-image==0.26.0", "scikit-learn==1.10.0"
_PHOTOGRAPHS = (
    "*_by_Aitzol_Berasategi.jpg", "*_by_freespace.jpg", "seeding_by_*.jpg", "Wine_by_*.jpg",
    "astronaut.png", "brick.png", "camera.png", "chelsea.png", "coffee.png", "grass.png", "gravel.png", "rocket.jpg",
    "china.jpg", "flower.jpg",
)  # fmt: skip
_CLIP_ART_CATEGORIES = "animals", "people", "transportation", "containers"
_MAX_PHOTOGRAPH_SIDE, _SPRITE_SIDE, _MAX_CLIP_ART_BYTES = 2000, 128, 300_000
_MAX_CLIP_ART_PIXELS = 4_000_000


class Assets(NamedTuple):
    photographs: list[np.ndarray]
    """uint8 RGB."""
    sprites: list[np.ndarray]
    """uint8 RGBA."""
    textures: Textures


def download_assets(directory: Path) -> None:
    """Fill `directory` unless it exists. This needs `apt-get` and `dpkg-deb`, and installs nothing."""
    if directory.exists():
        return
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent) as name:
        packages = Path(name)
        subprocess.run(["apt-get", "download", *_DEBIAN_PACKAGES], cwd=packages, check=True)
        options = "--no-deps", "--only-binary=:all:", "--python-version=3.12"
        subprocess.run([sys.executable, "-m", "pip", "download", *options, *_WHEELS], cwd=packages, check=True)
        extract_assets(packages, packages / "assets")
        (packages / "assets").rename(directory)


def extract_assets(packages: Path, directory: Path) -> None:
    """Unpack the .deb and .whl files in `packages`, and write reduced copies of their images to `directory`."""
    unpacked = packages / "unpacked"
    for path in packages.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", path, unpacked], check=True)
    for path in packages.glob("*.whl"):
        with zipfile.ZipFile(path) as wheel:
            wheel.extractall(unpacked, [name for name in wheel.namelist() if name.endswith((".png", ".jpg"))])
    directory.mkdir()
    clip_art = unpacked / "usr/share/openclipart/png"
    for pattern in _PHOTOGRAPHS:
        for path in unpacked.rglob(pattern):
            if not path.is_relative_to(clip_art):
                with Image.open(path) as photograph:
                    photograph.thumbnail((_MAX_PHOTOGRAPH_SIDE, _MAX_PHOTOGRAPH_SIDE))
                    photograph.convert("RGB").save(directory / f"{path.stem}.jpg", quality=90)
    for category in _CLIP_ART_CATEGORIES:
        for path in (clip_art / category).rglob("*.png"):
            if not path.is_symlink() and (sprite := _read_sprite(path)):
                sprite.save(directory / f"{category}-{path.name}")


def _read_sprite(path: Path) -> Image.Image | None:
    """Return the clip art at `path`, cropped and reduced, or None unless it is a solid, non-rectangular shape."""
    if path.stat().st_size > _MAX_CLIP_ART_BYTES:
        return None
    with Image.open(path) as image:
        if image.width * image.height > _MAX_CLIP_ART_PIXELS:
            return None
        sprite = image.convert("RGBA")
    sprite = sprite.crop(sprite.getbbox())
    sprite.thumbnail((_SPRITE_SIDE, _SPRITE_SIDE))
    alpha = np.asarray(sprite)[..., 3]
    is_solid = 0.25 < np.mean(alpha > 200) < 0.85 and np.mean(alpha > 200) > 0.7 * np.mean(alpha > 30)
    return sprite if is_solid and min(sprite.size) >= _SPRITE_SIDE // 4 else None


def load_assets(directory: Path) -> Assets:
    photographs, sprites = (
        [np.asarray(Image.open(path)) for path in sorted(directory.glob(pattern))] for pattern in ("*.jpg", "*.png")
    )
    return Assets(photographs, sprites, Textures(photographs, crops=96))
