"""Write a scene in CDnet's layout, with MOTChallenge track labels."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from unstill.core.atomic_files import write_directory_atomically
from unstill.core.errors import UsageError
from unstill.core.output_guard import check_output_directory
from unstill.core.output_signatures import is_unstill_output
from unstill.masks.regions import find_regions
from unstill.synthetic.scene import RenderedFrame, Scene
from unstill.video.png import encode_png, format_frame_name
from unstill.video.writer import open_writer

_METADATA_FILE, _VERSION = "scene.json", 1
_SCENE_FILES = "groundtruth", "input", "input.mp4", "plate.png", "temporalROI.txt", "gt", "seqinfo.ini", _METADATA_FILE
_FRAME_FILE = re.compile(r"gt\d+\.png|in\d+\.jpg|gt\.txt|\.DS_Store")
_JPEG_QUALITY = 95


def check_scene_directory(directory: Path, overwrite: bool) -> None:
    """Raise if writing a scene to `directory` would replace files that are not part of an earlier scene."""
    members = _list_members(check_output_directory(directory))
    if is_unstill_output(directory / _METADATA_FILE):  # Its subdirectories are replaced with all that they hold.
        media = [path for path in members if path.suffix in (".mp4", ".png") and not is_unstill_output(path)]
        members = media + [
            path for member in members for path in member.glob("*") if not _FRAME_FILE.fullmatch(path.name)
        ]
    if members and not overwrite:
        raise UsageError(
            f"{members[0]} was not made by synth, and would be replaced. Choose another directory, or use --overwrite."
        )


def write_scene(
    scene: Scene, directory: Path, fps: float, *, video: bool, metadata: dict[str, Any], on_frame: Callable[[], None]
) -> None:
    """Write every frame with its labels, calling `on_frame` after each. Other files in the directory stay."""
    with write_directory_atomically(directory, _list_members) as temporary_path:
        (temporary_path / "groundtruth").mkdir()
        (temporary_path / "gt").mkdir()
        (temporary_path / "plate.png").write_bytes(encode_png(scene.render(0, empty=True).picture))
        with (
            _open_frame_writer(temporary_path, fps, video) as write,
            (temporary_path / "gt" / "gt.txt").open("w", encoding="ascii") as tracks,
        ):
            for index, rendered in enumerate(scene):
                write(rendered.picture, index)
                (temporary_path / "groundtruth" / format_frame_name("gt", index)).write_bytes(
                    encode_png(rendered.truth)
                )
                for actor_id, (x, y, width, height) in compute_actor_boxes(rendered).items():
                    tracks.write(f"{index + 1},{actor_id},{x + 1},{y + 1},{width},{height},1,1,1\n")
                on_frame()
        details = {"name": directory.name, "imDir": "input", "frameRate": f"{fps:g}", "seqLength": scene.frames}
        details |= {"imWidth": scene.width, "imHeight": scene.height, "imExt": ".jpg"}
        texts = {
            "seqinfo.ini": "\n".join(["[Sequence]", *(f"{key}={value}" for key, value in details.items())]),
            "temporalROI.txt": f"1 {scene.frames}",
            _METADATA_FILE: json.dumps({"version": _VERSION, **metadata}, indent=2),
        }
        for name, text in texts.items():
            (temporary_path / name).write_text(text + "\n", encoding="utf-8")


def compute_actor_boxes(rendered: RenderedFrame) -> dict[int, list[int]]:
    """Return the x, y, width and height of each actor's visible pixels, by actor ID."""
    ids, boxes = rendered.ids, {}
    for actor_id in np.unique(ids[rendered.truth == 255]).tolist():
        pieces = find_regions(ids == actor_id).boxes
        low, high = pieces[:, :2].min(axis=0), (pieces[:, :2] + pieces[:, 2:]).max(axis=0)
        boxes[actor_id] = [*low.tolist(), *(high - low).tolist()]
    return boxes


@contextmanager
def _open_frame_writer(directory: Path, fps: float, video: bool) -> Iterator[Callable[[np.ndarray, int], None]]:
    if video:
        with open_writer(directory / "input.mp4", fps=fps) as writer:
            yield lambda image, _: writer.write(image)
    else:
        (directory / "input").mkdir()
        yield lambda image, index: Image.fromarray(image).save(
            directory / "input" / f"in{index + 1:06}.jpg", quality=_JPEG_QUALITY
        )


def _list_members(directory: Path) -> list[Path]:
    """List the masks first: they are removed first and installed last, so a mixture of two scenes is never scored."""
    return [directory / name for name in _SCENE_FILES if (directory / name).exists()]
