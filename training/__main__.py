"""Train the network of `fusion` on generated scenes. README.md describes the method."""

import argparse
import os
import threading
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from training.assets import download_assets
from training.trainer import Trainer
from training.unet import UNet
from training.workers import SampleExchange, start_workers
from unstill.kernels.threads import count_available_cores
from unstill.models.fusion import network

_BATCH_SIZES = {
    "cpu": {(96, 128): 7, (144, 192): 3, (224, 320): 1},
    "cuda": {(128, 160): 24, (192, 256): 12, (320, 448): 4},
}
_WARM_UP_STEPS, _DECAY_FRACTION = 50, 0.7
_MIN_BUFFERED_BATCHES = 25
_REPORT_SECONDS = 20


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m training", description=__doc__)
    core_count = count_available_cores()
    worker_count = max(core_count - 1 if torch.cuda.is_available() else core_count // 2, 1)
    add = parser.add_argument
    add("--minutes", type=float, default=63, help="length of the learning-rate schedule, over all runs")
    add("--initial-weights", type=Path, help="a weights file to fine-tune; by default the weights start at random")
    add("--learning-rate", type=float, default=0.002, help="the peak rate; use 0.008 with random weights")
    add("--time-limit", type=float, default=float("inf"), help="stop this run after so many seconds")
    add("--checkpoint", type=Path, default=Path("build/training/checkpoint.pt"), help="resumed from, if it exists")
    add("--assets", type=Path, default=Path("build/training/assets"), help="downloaded, unless it exists")
    add("--output", type=Path, default=Path(network.__file__).with_name("weights.npz"), help="the weights file")
    add("--workers", type=int, default=worker_count, help="processes that generate samples")
    add("--seed", type=int, default=0)
    return parser.parse_args()


def load_samples(
    exchange: SampleExchange, trainer: Trainer, counts: dict[str, np.ndarray], stop: threading.Event
) -> None:
    """Copy samples into the replay buffers, and add up each theme's error counts, until `stop` is set."""
    with torch.cuda.stream(torch.cuda.Stream() if trainer.device.type == "cuda" else None):
        while not stop.is_set():
            for message, sample in exchange.receive_samples(timeout=0.5):
                trainer.buffers[message.shape].add_sample(sample)
                true_positives, *errors = message.counts
                if total := 2 * true_positives + sum(errors):
                    counts[message.theme] += 2 * true_positives / total, 1
                if stop.is_set():
                    return


def save_checkpoint(trainer: Trainer, seconds: float, arguments: argparse.Namespace) -> None:
    state = {"network": trainer.network.state_dict(), "average": trainer.average.state_dict(), "seconds": seconds}
    arguments.checkpoint.parent.mkdir(parents=True, exist_ok=True)
    torch.save(state, temporary_path := arguments.checkpoint.with_suffix(".tmp"))
    temporary_path.replace(arguments.checkpoint)
    np.savez_compressed(arguments.output, **network.quantize_network(trainer.average.export_arrays()))


def export_weights(unet: UNet) -> network.Weights:
    return network.pack_weights(network.quantize_network(unet.export_arrays()))


def main() -> None:
    arguments = parse_arguments()
    deadline, total_seconds = time.monotonic() + arguments.time_limit, 60 * arguments.minutes
    download_assets(arguments.assets)
    torch.manual_seed(arguments.seed)
    torch.set_flush_denormal(True)
    unet, checkpoint, seconds = UNet(), None, 0.0
    if arguments.checkpoint.exists():
        checkpoint = torch.load(arguments.checkpoint, "cpu")
        unet.load_state_dict(checkpoint["network"])
        seconds = checkpoint["seconds"]
    elif arguments.initial_weights:
        unet.import_weights(np.load(arguments.initial_weights))
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.set_num_threads(max(count_available_cores() - arguments.workers, 1))
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the workers
    exchange = SampleExchange(export_weights(unet), _BATCH_SIZES[device.type], arguments.workers)
    seeds = np.random.SeedSequence([arguments.seed, int(seconds)]).spawn(arguments.workers)
    workers = start_workers(exchange, arguments.assets, seeds)
    trainer = Trainer(unet, _BATCH_SIZES[device.type], device)
    if checkpoint:
        trainer.average.load_state_dict(checkpoint["average"])
    counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    stop = threading.Event()
    loader = threading.Thread(target=load_samples, args=(exchange, trainer, counts, stop), daemon=True)
    loader.start()
    step, steps_per_export, next_report = 0, 50 if trainer.device.type == "cuda" else 1, seconds
    while seconds < total_seconds and (start := time.monotonic()) < deadline:
        if not all(worker.is_alive() for worker in workers):
            save_checkpoint(trainer, seconds, arguments)
            raise SystemExit("A worker failed. Run the command again to resume from the checkpoint.")
        if any(buffer.added_count < _MIN_BUFFERED_BATCHES * buffer.batch_size for buffer in trainer.buffers.values()):
            time.sleep(0.2)
            continue
        step += steps_per_export
        schedule = min(step / _WARM_UP_STEPS, 1) * min((1 - seconds / total_seconds) / _DECAY_FRACTION, 1)
        arrays = unet.export_arrays()
        trainer.run_steps(steps_per_export, arguments.learning_rate * schedule)
        exchange.publish_weights(network.pack_weights(network.quantize_network(arrays)))  # while the GPU works
        loss = trainer.mean_loss.item()
        seconds += time.monotonic() - start
        if seconds >= next_report:
            next_report += _REPORT_SECONDS
            sample_count = sum(buffer.added_count for buffer in trainer.buffers.values())
            scores = " ".join(f"{theme} {total / count:.2f}" for theme, (total, count) in sorted(counts.copy().items()))
            print(f"{seconds:.0f} s, step {step}, {sample_count} samples, loss {loss:.4f}; F: {scores}", flush=True)
            counts.clear()
            save_checkpoint(trainer, seconds, arguments)
    stop.set()
    loader.join()
    save_checkpoint(trainer, seconds, arguments)


if __name__ == "__main__":
    main()
