"""The network in PyTorch, built from the table of layers that the model runs, and its loss."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from unstill.models.fusion.layout import CELL, MAX_ACTIVATION
from unstill.models.fusion.network import (
    ACTIVATION_RANGE,
    ACTIVATION_ZERO,
    LAYERS,
    LAYERS_BY_NAME,
    LEAKY_SLOPE,
    LOGIT_SCALE,
    Layer,
)

_CELL_LEVEL = 3
_LIMITS = tuple((limit - ACTIVATION_ZERO) * ACTIVATION_RANGE / MAX_ACTIVATION for limit in (0, MAX_ACTIVATION))
_FEATURE_MEAN, _FEATURE_GAIN = 48, 1 / 32  # normalisation during training, which `export_arrays` folds into the stem
_F_SMOOTHING = 30  # pixels


class UNet(nn.Module):
    """Feature maps are (N, H, W, C)."""

    def __init__(self) -> None:
        super().__init__()
        self.weights, self.biases = nn.ParameterDict(), nn.ParameterDict()
        for layer in LAYERS:
            input_count, gain = layer.side**2 * layer.input_count, 0.3 if layer.is_output else 1.2
            self.weights[layer.name] = nn.Parameter(torch.randn(layer.channels, input_count) * gain / input_count**0.5)
            self.biases[layer.name] = nn.Parameter(torch.full([layer.channels], -1.0 if layer.is_output else 0.1))

    def forward(self, features: torch.Tensor, active_cells: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the cell logits (N, 2, H/8, W/8) and the pixel logits (N, H, W) for uint8 `features`."""
        dtype = torch.bfloat16 if features.is_cuda else torch.float32
        maps = {"features": (features.to(dtype) - _FEATURE_MEAN) * _FEATURE_GAIN}
        masks = {level: _resize_mask(active_cells.to(dtype), level) for level in {layer.level for layer in LAYERS}}
        for layer in LAYERS:
            result = self._convolve(layer, maps[layer.source][..., : layer.input_count])
            if not layer.is_output:
                result = functional.hardtanh(functional.leaky_relu(result, LEAKY_SLOPE), *_LIMITS) * masks[layer.level]
            maps[layer.name] = result
            if layer.adds_to:
                target = maps[layer.adds_to][..., : layer.channels]
                upsampled = functional.interpolate(result.permute(0, 3, 1, 2), scale_factor=2).permute(0, 2, 3, 1)
                total = target + upsampled[:, : target.shape[1], : target.shape[2]]
                maps[layer.adds_to] = functional.hardtanh(total, *_LIMITS)
        cells, pixels = (maps[name].permute(0, 3, 1, 2).float() for name in ("cells", "pixels"))
        return cells, functional.pixel_shuffle(pixels, 2)[:, 0]

    def _convolve(self, layer: Layer, source: torch.Tensor) -> torch.Tensor:
        weight, bias = self.weights[layer.name].to(source.dtype), self.biases[layer.name].to(source.dtype)
        if layer.side == 2:
            source = source.unflatten(1, (-1, 2)).unflatten(3, (-1, 2)).transpose(2, 3).flatten(3)
        if layer.side < 3:
            return functional.linear(source, weight, bias)
        weight = weight.view(layer.channels, 3, 3, -1).permute(0, 3, 1, 2)
        stride = layer.level - LAYERS_BY_NAME[layer.source].level + 1
        return functional.conv2d(source.contiguous().permute(0, 3, 1, 2), weight, bias, stride, 1).permute(0, 2, 3, 1)

    def export_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that `network.quantize_network` takes."""
        arrays = {}
        for layer in LAYERS:
            weight, bias = (part[layer.name].detach().cpu().numpy() for part in (self.weights, self.biases))
            if layer.source == "features":
                weight = weight * (_FEATURE_GAIN * MAX_ACTIVATION)
                bias = bias - weight.sum(axis=1) * (_FEATURE_MEAN / MAX_ACTIVATION)
            arrays[f"{layer.name}.weight"], arrays[f"{layer.name}.bias"] = weight, bias
        return arrays

    def import_weights(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Load the arrays of a weights file: the inverse of `export_arrays` and `network.quantize_network`."""
        step = ACTIVATION_RANGE / MAX_ACTIVATION
        for layer in LAYERS:
            output_step = 1 / LOGIT_SCALE if layer.is_output else step
            input_step, input_zero = (
                (step, ACTIVATION_ZERO) if layer.source != "features" else (_FEATURE_GAIN, _FEATURE_MEAN)
            )
            weight = arrays[f"{layer.name}.weight"] * arrays[f"{layer.name}.scale"][:, None] * output_step
            bias = arrays[f"{layer.name}.bias"] * output_step + input_zero * weight.sum(axis=1)
            self.weights[layer.name].data = torch.tensor(weight / input_step, dtype=torch.float32)
            self.biases[layer.name].data = torch.tensor(bias, dtype=torch.float32)


def _resize_mask(active_cells: torch.Tensor, level: int) -> torch.Tensor:
    """Return (N, H, W, 1): which pixels of `level` overlap one of `active_cells` (N, H/8, W/8)."""
    if level > _CELL_LEVEL:
        return functional.max_pool2d(active_cells, 2 ** (level - _CELL_LEVEL), ceil_mode=True)[..., None]
    return functional.interpolate(active_cells[:, None], scale_factor=2 ** (_CELL_LEVEL - level))[:, 0, ..., None]


def compute_loss(
    cells: torch.Tensor, pixels: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    """Return cross-entropy plus each sample's soft F-measure, with which small objects and small errors count too."""
    predicted, expected = pixels.sigmoid() * weights, labels * weights
    soft_f = (2 * (predicted * labels).sum((1, 2)) + _F_SMOOTHING) / ((predicted + expected).sum((1, 2)) + _F_SMOOTHING)
    pixel_entropy = functional.binary_cross_entropy_with_logits(pixels, labels, weights)
    pooled = functional.max_pool2d(torch.stack([1 - labels, labels, weights], 1), CELL)
    cell_labels = torch.stack([1 - pooled[:, 0], pooled[:, 1]], 1)
    cell_entropy = functional.binary_cross_entropy_with_logits(cells, cell_labels, pooled[:, 2:].expand_as(cells))
    return 4 * pixel_entropy + 1 - soft_f.mean() + cell_entropy
