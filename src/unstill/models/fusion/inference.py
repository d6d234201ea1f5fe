"""Foreground probabilities for an aligned image. The network runs only in cells that changed or were foreground."""

import numpy as np

from unstill.kernels.threads import parallel_for
from unstill.models.fusion import network
from unstill.models.fusion.layout import CELL, FEATURE_COUNT, Illumination
from unstill.models.state import Arrays, Layout
lazy from unstill.models.fusion.features_kernel import count_changes, write_features
lazy from unstill.models.fusion.network_kernel import convolve_rows, dilate_cells, write_probabilities

Images = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The current image, the expected background and the previous image, in the background's coordinates."""

PIXELS_PER_TASK = 25_000
"""The fewest working pixels that are worth a thread."""

_PRODUCTS_PER_TASK = 4_000_000
_MIN_CHANGED_PIXELS = 2  # of a cell
_MIN_ANY_LOGIT, _MIN_ALL_LOGIT = -2.5, 4.0
_LOGITS_PER_SENSITIVITY = 8
_TYPICAL_CONTRAST, _MIN_CONTRAST, _MAX_CONTRAST = 45.0, 0.3, 1.2  # a standard deviation of luma, and ratios to it


def get_scratch_layout(height: int, width: int) -> Layout:
    cell_grid = (height // CELL, width // CELL), np.uint8
    return {
        "_network": ((network.plan_buffer(height, width).size,), np.uint8),
        "_positions": ((height * width // 4, 2), np.int32),
        **dict.fromkeys(["_change_counts", "_active_cells", "_near_partial_cells"], cell_grid),
    }


def get_features(arrays: Arrays) -> np.ndarray:
    """Return `features[row, word, column]`, four to a word, with padding columns. They are valid in active cells."""
    height, width = arrays["_probability"].shape
    features = arrays["_network"][: network.plan_buffer(height, width).features_size]
    return features.view(np.int32).reshape(height, FEATURE_COUNT // 4, -1)


def _count_changed_pixels(
    arrays: Arrays, image: np.ndarray, reference: np.ndarray, scale: float, cell_row: int | None = None
) -> np.ndarray:
    """Return how many pixels of each cell differ from `reference` by more than `scale` times their threshold."""
    counts = arrays["_change_counts"]
    arguments = image, reference, arrays["change_thresholds"], scale, counts
    if cell_row is not None:
        count_changes(*arguments, cell_row, cell_row + 1)
        return counts[cell_row]
    parallel_for(count_changes, *arguments, total=len(counts), grain=8 * PIXELS_PER_TASK // (CELL * image.shape[2]))
    return counts


def has_image_changed(arrays: Arrays, threshold_scale: float) -> bool:
    """Whether any cell of `_image` differs from `previous_image`."""
    likeliest_row = int(arrays["foreground_cells"].sum(axis=1).argmax())
    images = arrays["_image"], arrays["previous_image"]
    return any(
        _count_changed_pixels(arrays, *images, threshold_scale, cell_row).max() > _MIN_CHANGED_PIXELS
        for cell_row in (likeliest_row, None)
    )


def select_active_cells(arrays: Arrays, image: np.ndarray, expected: np.ndarray, sensitivity: float) -> float:
    """Fill `_active_cells`. Return the fraction of `image` that differs from `expected`."""
    counts = _count_changed_pixels(arrays, image, expected, 2.0 ** (1 - 2 * sensitivity))
    changed_fraction = int(counts.sum()) / image[0].size
    dilate_cells(
        counts | arrays["foreground_cells"] * _MIN_CHANGED_PIXELS, _MIN_CHANGED_PIXELS, arrays["_active_cells"]
    )
    return changed_fraction


def predict_foreground(
    arrays: Arrays,
    images: Images,
    illumination: Illumination,
    sensitivity: float,
    weights: network.Weights,
) -> np.ndarray:
    """Fill `_probability`, and return which cells are likely to hold foreground. Call `select_active_cells` first."""
    buffer, probability, active = arrays["_network"], arrays["_probability"], arrays["_active_cells"]
    active_count = int(np.count_nonzero(active))
    if not active_count:
        probability.fill(0)
        return active
    plan, bias = network.plan_buffer(*probability.shape), (sensitivity - 0.5) * _LOGITS_PER_SENSITIVITY
    contrast = min(max(_MIN_CONTRAST, float(images[1][0, ::CELL, ::CELL].std()) / _TYPICAL_CONTRAST), _MAX_CONTRAST)
    parallel_for(
        write_features,
        *(*images, arrays["previous_probability"], arrays["statistics"]),
        *(illumination, contrast, active, get_features(arrays)),
        total=len(probability),
        grain=PIXELS_PER_TASK * len(probability) // (active_count * CELL**2),
    )
    # Inactive cells count as zero. The last two layers are read only where they were just written.
    buffer[plan.features_size : plan.maps["up2"].origin] = network.ACTIVATION_ZERO
    _run_layers(arrays, network.COARSE_LAYERS, weights, plan, active)
    logits = _read_cell_logits(buffer, plan.maps["cells"]) + bias
    full = active & (logits[0] > _MIN_ALL_LOGIT)
    partial = active & (logits[0] <= _MIN_ALL_LOGIT) & (logits[1] > _MIN_ANY_LOGIT)
    if dilate_cells(partial, 1, near_partial := arrays["_near_partial_cells"]):
        _run_layers(arrays, network.FINE_LAYERS[:1], weights, plan, near_partial & active)
        _run_layers(arrays, network.FINE_LAYERS[1:], weights, plan, partial)
    write_probabilities(buffer, plan.geometries["pixels"][1], bias, partial, full, probability)
    return active & (logits[1] > 0)


def _read_cell_logits(buffer: np.ndarray, cells: network.FeatureMap) -> np.ndarray:
    """Return the logits (2, rows, columns) of all, and of any, of each cell being foreground."""
    strides = 1, cells.row_stride, cells.column_stride
    stored = np.ndarray((2, cells.height, cells.width), np.uint8, buffer, cells.origin, strides)
    return (stored.astype(np.float32, order="C") - network.LOGIT_ZERO) / network.LOGIT_SCALE


def _run_layers(
    arrays: Arrays,
    layers: tuple[network.Layer, ...],
    weights: network.Weights,
    plan: network.BufferPlan,
    cells: np.ndarray,
) -> None:
    density = int(np.count_nonzero(cells)) / cells.size
    for name, *_ in layers:
        table, output = weights[name], plan.maps[name]
        parallel_for(
            convolve_rows,
            *(arrays["_network"], table, plan.taps[name], plan.geometries[name], cells, arrays["_positions"]),
            total=output.height,
            grain=int(_PRODUCTS_PER_TASK / (table.size * output.width * density + 1)),
        )
