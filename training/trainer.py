"""Replay buffers and the optimisation step. On a GPU the whole step is one CUDA graph."""

import copy
import math
from collections.abc import Callable

import numpy as np
import torch

from training.muon import Muon
from training.rollouts import SAMPLE_WORDS, WEIGHT_SCALE
from training.unet import UNet, compute_loss
from training.workers import BatchSizes
from unstill.models.fusion.layout import CELL, FEATURE_COUNT, PREVIOUS_PROBABILITY_FEATURE
from unstill.models.fusion.network import LAYERS

_AVERAGING_RATE = 0.005
_CPU_BUFFER_BYTES, _GPU_BUFFER_FRACTION = 2**31, 0.6
# Fractions of samples whose previous probabilities are cleared, or are mixed with another sample's. Without these the
# network would rely on that input, and its errors on real footage would persist.
_RECURRENT_DROPOUT, _RECURRENT_CORRUPTION = 0.25, 0.15


class ReplayBuffer:
    """The latest samples of one frame shape, on the training device."""

    def __init__(self, shape: tuple[int, int], batch_size: int, batch_count: int, device: torch.device) -> None:
        self.batch_size, self.added_count = batch_size, 0
        self._samples = torch.zeros(
            (batch_size * batch_count, shape[0], SAMPLE_WORDS, shape[1]), dtype=torch.int32, device=device
        )
        self._length = torch.ones((), device=device)

    def add_sample(self, sample: np.ndarray) -> None:
        self._samples[self.added_count % len(self._samples)].copy_(torch.from_numpy(sample))
        self.added_count += 1

    def update_length(self) -> None:
        """Make the samples added so far available to `sample_batch`."""
        self._length.fill_(min(self.added_count, len(self._samples)))

    def sample_batch(self) -> tuple[torch.Tensor, ...]:
        """Return augmented features, active cells, labels and loss weights."""
        draws = torch.rand((2, self.batch_size), device=self._length.device)
        words = self._samples[(draws[0] * self._length).long().clamp(max=len(self._samples) - 1)].transpose(2, 3)
        half = self.batch_size // 2
        batch = torch.cat([words[:half], words[half:].flip(2)]).contiguous().view(torch.uint8)
        previous, draw = batch[..., PREVIOUS_PROBABILITY_FEATURE], draws[1, :, None, None]
        corrupted = torch.maximum(previous, previous.roll(1, 0) * (draw > 1 - _RECURRENT_CORRUPTION))
        previous.copy_(corrupted * (draw > _RECURRENT_DROPOUT))
        labels, weights, is_active = batch[..., FEATURE_COUNT : FEATURE_COUNT + 3].unbind(3)
        return batch[..., :FEATURE_COUNT], is_active[:, ::CELL, ::CELL], labels.float(), weights / WEIGHT_SCALE


class Trainer:
    """`average` is the exponential moving average of `network`, and is what gets exported."""

    def __init__(self, network: UNet, batch_sizes: BatchSizes, device: torch.device) -> None:
        self.network, self.device = network.to(device), device
        self.average = copy.deepcopy(self.network)
        self.mean_loss = torch.zeros((), device=device)
        self._learning_rate, self._adam_rate = torch.zeros((), device=device), torch.zeros((), device=device)
        hidden = [network.weights[layer.name] for layer in LAYERS if not layer.is_output]
        others = [*network.biases.values(), *(network.weights[layer.name] for layer in LAYERS if layer.is_output)]
        is_cuda = device.type == "cuda"
        adam = torch.optim.Adam(others, self._adam_rate, (0.9, 0.99), capturable=is_cuda, fused=is_cuda)
        self._optimizers = Muon(hidden, self._learning_rate), adam
        size = _GPU_BUFFER_FRACTION * torch.cuda.mem_get_info()[0] if is_cuda else _CPU_BUFFER_BYTES
        batch_count = int(
            size / sum(4 * SAMPLE_WORDS * math.prod(shape) * count for shape, count in batch_sizes.items())
        )
        self.buffers = {shape: ReplayBuffer(shape, count, batch_count, device) for shape, count in batch_sizes.items()}
        self._run_step = self._capture_step() if is_cuda else self._compute_step

    def run_steps(self, count: int, learning_rate: float) -> None:
        self._learning_rate.fill_(learning_rate)
        self._adam_rate.fill_(learning_rate / 4)
        for buffer in self.buffers.values():
            buffer.update_length()
        for _ in range(count):
            self._run_step()

    def _compute_step(self) -> None:
        self.network.zero_grad()
        loss = torch.zeros_like(self.mean_loss)
        for buffer in self.buffers.values():
            features, active_cells, labels, weights = buffer.sample_batch()
            # The square root is a compromise between equal weights for samples and for frame shapes.
            loss = loss + compute_loss(*self.network(features, active_cells), labels, weights) * buffer.batch_size**0.5
        loss = loss / sum(buffer.batch_size**0.5 for buffer in self.buffers.values())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 2.0)
        for optimizer in self._optimizers:
            optimizer.step()
        with torch.no_grad():
            self.mean_loss.lerp_(loss, 0.01)
            for average, parameter in zip(self.average.parameters(), self.network.parameters(), strict=True):
                average.lerp_(parameter, _AVERAGING_RATE)

    def _capture_step(self) -> Callable[[], None]:
        """Record the step as a CUDA graph. The warm-up steps change no weight, because the learning rate is 0."""
        torch.set_float32_matmul_precision("high")
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                self._compute_step()
        torch.cuda.synchronize()
        with torch.cuda.graph(graph, stream=stream):
            self._compute_step()
        return graph.replay
