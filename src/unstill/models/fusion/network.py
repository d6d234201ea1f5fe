"""The network's architecture, its 8-bit weights and its buffer layout. Training reads the same table of layers."""

import functools
from collections.abc import Mapping
from importlib import resources
from typing import NamedTuple

import numpy as np

from unstill.kernels.arrays import WIDTH, allocate_aligned_zeros, as_read_only, count_blocks
from unstill.models.fusion.layout import FEATURE_COUNT, MAX_ACTIVATION, MAX_STEPS_PER_SUM

ACTIVATION_RANGE = 6.0
"""The real value of `MAX_ACTIVATION` steps."""
ACTIVATION_ZERO, LEAKY_SLOPE = 16, 0.1
"""The stored value of 0, and the slope of the activation function below 0."""

_WORD = 4  # bytes


class Layer(NamedTuple):
    """A convolution. Its stride is 2 if its source is one level finer."""

    name: str
    source: str
    level: int
    """How many times the image's sides are halved."""
    input_count: int
    """How many channels of the source it reads, from the first."""
    channels: int
    side: int = 3
    adds_to: str | None = None
    """The layer one level finer to whose first channels the upsampled result is added."""
    is_output: bool = False


COARSE_LAYERS = (
    Layer("stem", "features", 1, FEATURE_COUNT, 16, side=2),
    Layer("down2", "stem", 2, 16, 32),
    Layer("down3", "down2", 3, 32, 48),
    Layer("mix3", "down3", 3, 48, 48),
    Layer("down4", "mix3", 4, 48, 64),
    Layer("mix4", "down4", 4, 64, 64),
    Layer("down5", "mix4", 5, 64, 64),
    Layer("mix5", "down5", 5, 64, 64, adds_to="mix4"),
    Layer("up4", "mix4", 4, 64, 48, adds_to="mix3"),
    Layer("up3", "mix3", 3, 48, 32, adds_to="down2"),
    Layer("cells", "up3", 3, 32, 2, side=1, is_output=True),
)
"""A U-Net's encoder and half of its decoder. It outputs logits of all, and of any, of a cell being foreground."""

FINE_LAYERS = (
    Layer("up2", "down2", 2, 32, 16, adds_to="stem"),
    Layer("up1", "stem", 1, 16, 16),
    Layer("pixels", "up1", 1, 16, 4, side=1, is_output=True),
)
"""The rest of the decoder, for cells that are partly foreground. It outputs the logits of 2x2 pixels."""

LAYERS = COARSE_LAYERS + FINE_LAYERS
LAYERS_BY_NAME = {layer.name: layer for layer in (Layer("features", "", 0, 0, FEATURE_COUNT), *LAYERS)}

LOGIT_SCALE, LOGIT_ZERO = 8, 128
"""An output layer stores `LOGIT_ZERO + LOGIT_SCALE * logit` in a byte."""

Weights = dict[str, np.ndarray]
"""For each layer, int32 `[output group, row, lane]`: the bits of the float32 scale and bias, then 4 weights a word."""


class FeatureMap(NamedTuple):
    """Where a layer's pixels are in the buffer, in bytes: `origin + row * row_stride + column * column_stride`."""

    origin: int
    row_stride: int
    column_stride: int
    height: int
    width: int


class BufferPlan(NamedTuple):
    maps: dict[str, FeatureMap]
    geometries: dict[str, np.ndarray]
    """For each layer, the `geometry` argument of `convolve_rows`."""
    taps: dict[str, np.ndarray]
    """For each layer, the offset of each word that it reads from the start of an output pixel's window."""
    features_size: int
    size: int


@functools.lru_cache(maxsize=16)
def plan_buffer(height: int, width: int) -> BufferPlan:
    """Lay out the buffer: `features[row, word, column, byte]`, then each layer with a border of zeros."""
    line = (width + WIDTH) * _WORD  # a stride of a power of two would cause cache conflicts
    maps = {"features": FeatureMap(0, FEATURE_COUNT // _WORD * line, _WORD, height, width)}
    end = features_size = height * maps["features"].row_stride
    geometries, taps = {}, {}
    for layer in LAYERS:
        rows, columns = -(-height >> layer.level), -(-width >> layer.level)
        column_stride = count_blocks(layer.channels) * WIDTH
        row_stride = (columns + 2) * column_stride
        maps[layer.name] = FeatureMap(end + row_stride + column_stride, row_stride, column_stride, rows, columns)
        end += (rows + 2) * row_stride
        source, source_layer = maps[layer.source], LAYERS_BY_NAME[layer.source]
        y, x, word = np.indices((layer.side, layer.side, layer.input_count // _WORD)).reshape(3, -1)
        offsets = y * source.row_stride + x * source.column_stride + word * (_WORD if source_layer.level else line)
        taps[layer.name] = as_read_only(offsets.astype(np.int32))
        stride = layer.level - source_layer.level + 1
        corner = source.origin - (layer.side == 3) * (source.row_stride + source.column_stride)
        windows = corner, stride * source.row_stride, stride * source.column_stride
        options = layer.level, 255 if layer.is_output else MAX_ACTIVATION
        skip = maps[layer.adds_to] if layer.adds_to else FeatureMap(0, 0, 0, 0, 0)
        geometries[layer.name] = as_read_only(np.array([(*windows, *options), maps[layer.name], skip], np.int64))
    return BufferPlan(maps, geometries, taps, features_size, end)


def quantize_weights(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Round `weights[output, input]` to int8, with the finest step for each output at which no 16-bit sum overflows."""
    padded = np.pad(weights, ((0, 0), (0, -weights.shape[1] % (MAX_STEPS_PER_SUM * _WORD))))
    sums = padded.reshape(len(weights), -1, MAX_STEPS_PER_SUM, 2, 2)
    max_sum = np.maximum(sums.clip(0).sum((2, 4)), (-sums).clip(0).sum((2, 4))).max((1, 2))
    limit = np.iinfo(np.int16).max // MAX_ACTIVATION - MAX_STEPS_PER_SUM  # rounding adds up to 0.5 a weight
    steps = np.maximum(np.maximum(max_sum / limit, abs(weights).max(1) / 127), 1e-12)
    return np.rint(weights / steps[:, None]).astype(np.int8), steps


def quantize_network(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Convert real `NAME.weight[output, input]` and `NAME.bias` to the arrays of a weights file.

    There, a layer's output is `NAME.scale * (NAME.weight @ stored inputs) + NAME.bias`, after which
    the activation function is applied and the zero point is added.
    """
    quantized = {}
    for layer in LAYERS:
        weights, steps = quantize_weights(arrays[f"{layer.name}.weight"])
        input_step = (1 if layer.source == "features" else ACTIVATION_RANGE) / MAX_ACTIVATION
        gain = LOGIT_SCALE if layer.is_output else MAX_ACTIVATION / ACTIVATION_RANGE
        zero = -ACTIVATION_ZERO * (layer.source != "features") * weights.sum(axis=1) * steps * input_step * gain
        quantized[f"{layer.name}.weight"] = weights
        quantized[f"{layer.name}.scale"] = (steps * input_step * gain).astype(np.float32)
        quantized[f"{layer.name}.bias"] = (arrays[f"{layer.name}.bias"] * gain + zero).astype(np.float32)
    return quantized


def pack_weights(arrays: Mapping[str, np.ndarray]) -> Weights:
    """Arrange the arrays of a weights file for `convolve_rows`."""
    packed = {}
    for layer in LAYERS:
        columns = [np.ascontiguousarray(arrays[f"{layer.name}.{part}"]) for part in ("scale", "bias", "weight")]
        table = np.column_stack([column.view(np.int32) for column in columns])
        table = np.pad(table, ((0, -layer.channels % WIDTH), (0, 0)))
        packed[layer.name] = allocate_aligned_zeros((len(table) // WIDTH, table.shape[1], WIDTH), np.int32)
        packed[layer.name][...] = table.reshape(-1, WIDTH, table.shape[1]).transpose(0, 2, 1)
    return packed


@functools.cache
def load_weights() -> Weights:
    with resources.files(__package__).joinpath("weights.npz").open("rb") as file, np.load(file) as arrays:
        return pack_weights(arrays)
