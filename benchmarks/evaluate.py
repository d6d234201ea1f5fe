"""`evaluate` beside its lower bound: decoding the dataset's images on all cores."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

import unstill
from benchmarks.common.footage import DATA
from benchmarks.common.table import print_table
from benchmarks.common.timing import run_unstill, time_interleaved


def decode_image(path: Path, mode: str) -> None:
    with Image.open(path) as image:
        np.asarray(image if image.mode == mode else image.convert(mode))


def decode_dataset(dataset: Path) -> None:
    """Decode every frame to RGB and every mask to grey, with Pillow."""
    images = [(path, "RGB") for path in dataset.glob("*/*/input/*")]
    images += [(path, "L") for path in dataset.glob("*/*/groundtruth/*")]
    cores = unstill.get_threads()
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(lambda core: [decode_image(*image) for image in images[core::cores]], range(cores)))


def main(*, dataset: Path = DATA / "labelled", model: tuple[str, ...] = ("mog2",), rounds: int = 2) -> None:
    calls = {"decoding": lambda: decode_dataset(dataset)}
    for name in model:
        calls[f"{name}, library"] = lambda name=name: unstill.evaluate(dataset, name)
        calls[f"{name}, command"] = lambda name=name: run_unstill("evaluate", dataset, "--model", name)
    timings = time_interleaved(calls, rounds)
    decoding = timings.pop("decoding")
    rows = [[name, timing.format(), (timing / decoding).format("x")] for name, timing in timings.items()]
    print_table(f"Evaluating; decoding alone takes {decoding.format()}", ["model", "time", "of decoding"], rows)
