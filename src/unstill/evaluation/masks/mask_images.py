"""Reading mask images of any common pixel format as CDnet label values."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from unstill.core.errors import InputError
from unstill.evaluation.masks.metrics import TruthMask

_TRUTH_LABELS = {0: "background", 255: "foreground", 170: "unknown", 50: "shadow", 85: "outside the region"}
_RESULT_LABELS = {0: "background", 255: "foreground", 127: "shadow"}
_GREY_RAMP = [level for level in range(256) for _ in "RGB"]


def read_truth_mask(path: Path, roi: np.ndarray | None = None) -> TruthMask:
    """Read a ground-truth mask. Only the pixels in the boolean `roi` are scored."""
    masks = _split_by_label(read_mask_image(path), _TRUTH_LABELS, f"The mask {path}")
    positive, negative = masks[255], masks[0] | masks[50] if 50 in masks else masks[0]
    if roi is None:
        return TruthMask(positive, negative)
    check_size(positive.shape, roi.shape, f"The mask {path}")
    return TruthMask(positive & roi, negative & roi)


def extract_foreground(values: np.ndarray, subject: str) -> np.ndarray:
    """Return a result's boolean foreground. Other CDnet labels count as background, so ground truth is valid input."""
    return _split_by_label(values, _RESULT_LABELS | _TRUTH_LABELS, subject)[255]


def check_size(shape: tuple[int, ...], frame_shape: tuple[int, ...], subject: str) -> None:
    if shape != frame_shape[:2]:
        size = "x".join(map(str, shape[::-1] if len(shape) == 2 else shape))
        raise InputError(f"{subject} is {size}, but the frames are {frame_shape[1]}x{frame_shape[0]}.")


def read_mask_image(path: Path) -> np.ndarray:
    """Return the grey values (H, W) of a 1-bit, grey, 16-bit, palette, RGB or RGBA image."""
    try:
        with Image.open(path) as image:
            return _convert_to_grey(image, path)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the mask {path}: {error}.") from error


def _convert_to_grey(image: Image.Image, path: Path) -> np.ndarray:
    if image.mode == "P":
        if (entries := image.getpalette()) == _GREY_RAMP:
            return np.asarray(image)
        palette = np.array(entries, np.uint8).reshape(-1, 3)
        if (palette == palette[:, :1]).all():
            image.info.pop("transparency", None)
            return np.asarray(image.convert("L"))
        indices = np.asarray(image)
        if indices.max() <= 1 and not palette[0].any() and palette[1].min() < palette[1].max():
            return indices  # labelling tools show label 1 in a colour
    elif image.mode.startswith(("I", "F")):
        samples = np.asarray(image)
        return samples // 257 if samples.max() > 255 and not (samples % 257).any() else samples
    elif image.mode in ("1", "L"):
        return np.asarray(image if image.mode == "L" else image.convert("L"))

    colours = np.asarray(image.convert("RGBA"))
    values, alpha = colours[..., 0], colours[..., 3]
    coloured = (values != colours[..., 1]) | (values != colours[..., 2])
    if coloured.any():
        colour = tuple(colours[coloured][0, :3].tolist())
        raise InputError(f"The mask {path} holds the colour {colour}. Labels are grey: white foreground on black.")
    if alpha.min() < alpha.max() and (values[alpha == 0].any() or not values.any()):
        raise InputError(f"The mask {path} is drawn in its transparency. Save it as white foreground on black.")
    return values


def _split_by_label(values: np.ndarray, labels: Mapping[int, str], subject: str) -> dict[int, np.ndarray]:
    """Return a boolean mask for 0, 255 and each later label, stopping once every pixel is accounted for."""
    masks, pixel_count = {}, 0
    for label in labels:
        masks[label] = values == label
        pixel_count += int(np.count_nonzero(masks[label]))
        if pixel_count == values.size and 255 in masks:
            return masks
    if np.array_equal(ones := values == 1, ~masks[0]):
        return {0: masks[0], 255: ones}
    unknown = np.setdiff1d(values, list(labels))
    summary = ", ".join(f"{value:g}" for value in unknown[:6]) + (", ..." if len(unknown) > 6 else "")
    meanings = ", ".join(f"{label} {labels[label]}" for label in sorted(labels))
    raise InputError(f"{subject} holds the unknown label {summary}. The labels are {meanings}; or 0 and 1 alone.")
