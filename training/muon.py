"""The Muon optimiser (Jordan and others, 2024), batched over layers and without host synchronisation."""

from collections.abc import Iterable

import torch

_MOMENTUM, _WEIGHT_DECAY = 0.95, 0.02
_QUINTIC_COEFFICIENTS = 3.4445, -4.775, 2.0315


def _orthogonalize(matrices: torch.Tensor) -> torch.Tensor:
    """Return the batch of wide `matrices` with their nonzero singular values brought near 1."""
    linear, cubic, quintic = _QUINTIC_COEFFICIENTS
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = linear * matrices + (cubic * gram + quintic * gram @ gram) @ matrices
    return matrices


class Muon:
    """`learning_rate` is a tensor, so that it can change between replays of a CUDA graph."""

    def __init__(self, matrices: Iterable[torch.Tensor], learning_rate: torch.Tensor) -> None:
        self._matrices, self._learning_rate = list(matrices), learning_rate
        sides = (max(sizes) for sizes in zip(*(matrix.shape for matrix in self._matrices), strict=True))
        self._momentum = self._matrices[0].new_zeros((len(self._matrices), *sides))

    @torch.no_grad()
    def step(self) -> None:
        gradients = torch.zeros_like(self._momentum)
        for padded, matrix in zip(gradients, self._matrices, strict=True):
            assert matrix.grad is not None
            padded[: matrix.shape[0], : matrix.shape[1]] = matrix.grad
        self._momentum.lerp_(gradients, 1 - _MOMENTUM)
        steps = _orthogonalize(gradients.lerp(self._momentum, _MOMENTUM)) * self._learning_rate
        decay = 1 - self._learning_rate * _WEIGHT_DECAY
        for step, matrix in zip(steps, self._matrices, strict=True):
            matrix.mul_(decay).sub_(step[: matrix.shape[0], : matrix.shape[1]])
