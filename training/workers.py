"""Processes that generate samples, and the shared memory through which they exchange samples and weights."""

import logging
import math
import multiprocessing
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from queue import Empty
from typing import Any, NamedTuple

import cv2
import numpy as np

import unstill
from training.assets import load_assets
from training.rollouts import SAMPLE_WORDS, generate_samples
from training.scenes import THEMES, create_recorder
from unstill.models.fusion import network
from unstill.synthetic.random_utils import choose_item

BatchSizes = dict[tuple[int, int], int]
"""For each frame shape, the number of samples in one step."""

_SLOTS_PER_WORKER, _MAX_CONSECUTIVE_FAILURES = 8, 5
_CONTEXT = multiprocessing.get_context("spawn")


class SampleMessage(NamedTuple):
    slot: int
    shape: tuple[int, int]
    theme: str
    counts: tuple[int, int, int]
    """The true positives, false positives and misses of the model that produced the sample."""


class SampleExchange:
    """The state that the trainer shares with its workers."""

    def __init__(self, weights: network.Weights, batch_sizes: BatchSizes, worker_count: int) -> None:
        self.batch_sizes = batch_sizes
        slot_size = SAMPLE_WORDS * max(map(math.prod, batch_sizes))
        self._slots = [_CONTEXT.RawArray("i", slot_size) for _ in range(_SLOTS_PER_WORKER * worker_count)]
        self._tables = {name: (_CONTEXT.RawArray("i", table.size), table.shape) for name, table in weights.items()}
        self.free_slots: Any = _CONTEXT.SimpleQueue()
        self.messages: Any = _CONTEXT.Queue()
        for slot in range(len(self._slots)):
            self.free_slots.put(slot)
        self.publish_weights(weights)

    def get_weights(self) -> network.Weights:
        return {name: np.frombuffer(data, np.int32).reshape(shape) for name, (data, shape) in self._tables.items()}

    def publish_weights(self, weights: network.Weights) -> None:
        """Overwrite the weights without a lock: a frame that reads two successive versions is harmless."""
        for name, table in self.get_weights().items():
            table[...] = weights[name]

    def get_slot(self, slot: int, shape: tuple[int, int]) -> np.ndarray:
        return np.ndarray((shape[0], SAMPLE_WORDS, shape[1]), np.int32, self._slots[slot])

    def receive_samples(self, timeout: float) -> Iterator[tuple[SampleMessage, np.ndarray]]:
        """Yield samples until none arrives for `timeout` seconds. Each is valid until the next is requested."""
        while True:
            try:
                message = self.messages.get(timeout=timeout)
            except Empty:
                return
            yield message, self.get_slot(message.slot, message.shape)
            self.free_slots.put(message.slot)


def start_workers(exchange: SampleExchange, assets_directory: Path, seeds: list[np.random.SeedSequence]) -> list[Any]:
    """Start one daemon process for each seed."""
    workers = [
        _CONTEXT.Process(target=_run_worker, args=(exchange, assets_directory, seed), daemon=True) for seed in seeds
    ]
    for worker in workers:
        worker.start()
    return workers


def _exit_with_parent() -> None:
    """End this process when the trainer ends, even if the trainer was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)


def _run_worker(exchange: SampleExchange, assets_directory: Path, seed: np.random.SeedSequence) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    unstill.set_threads(1)
    cv2.setNumThreads(1)
    rng, assets, weights = np.random.default_rng(seed), load_assets(assets_directory), exchange.get_weights()
    failure_count = 0
    while True:
        shape = choose_item(rng, [*exchange.batch_sizes], [*exchange.batch_sizes.values()])
        theme = choose_item(rng, [*THEMES], [*THEMES.values()])
        try:
            recorder = create_recorder(rng, assets, shape[1], shape[0], theme)
            for sample, counts in generate_samples(rng, recorder, weights):
                slot = exchange.free_slots.get()
                exchange.get_slot(slot, shape)[...] = sample
                exchange.messages.put(SampleMessage(slot, shape, theme, tuple(counts.tolist())))
        except Exception:  # One degenerate random scene must not end a long run.
            if (failure_count := failure_count + 1) > _MAX_CONSECUTIVE_FAILURES:
                raise
            logging.getLogger(__name__).exception("Skipped a %s scene of shape %s.", theme, shape)
        else:
            failure_count = 0
