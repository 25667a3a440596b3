"""Time and peak memory of the data pipeline at two scales, and of decoding 1024-px PNG files.

    python benchmarks/data_scale.py [--images 14000 140000] [--large 1000]

Each load runs in a process of its own; peak memory adds its peak to those of its workers.
One image in a hundred has a noisy copy, and the table says how many of those
the duplicate search grouped. The files are freshly written, so they are read from the page cache.
"""

import argparse
import io
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from study.config.sections import DataSpec, SplitSpec
from study.data.audit import groups
from study.data.dataset import load_dataset
from study.data.phantoms.anatomy import radiograph
from study.data.splits import make_split
from trainables.view import View


def write_small(root: Path, count: int) -> None:
    """64-px PNG files in three class folders: a chest phantom under a texture of each file's own."""
    for label in "abc":
        (root / label).mkdir(parents=True)
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(write_some, root), (range(n, min(n + 1000, count)) for n in range(0, count, 1000))))


def write_some(root: Path, numbers: range) -> None:
    rng = np.random.default_rng(numbers.start)
    chests = [Image.fromarray(radiograph("normal", rng, rng).astype(np.float32)).resize((64, 64)) for _ in range(10)]
    grounds = [200 * np.asarray(chest) + 20 for chest in chests]
    for number in numbers:
        if number % 100 != 1:
            texture = Image.fromarray(rng.standard_normal((32, 32), np.float32)).resize((64, 64))
            image = grounds[number % 10] + 18 * np.asarray(texture)
        else:
            image = image + rng.normal(0, 3, image.shape)
        file = root / "abc"[number // 2 % 3] / f"{number}.png"
        Image.fromarray(image.clip(0, 255).astype(np.uint8)).save(file, compress_level=1)


def write_large(root: Path, count: int) -> None:
    """Twenty 1024-px PNG files with film grain, each written many times."""
    rng = np.random.default_rng(0)
    for first in range(20):
        chest = Image.fromarray(radiograph("normal", rng, rng).astype(np.float32)).resize((1024, 1024))
        grainy, content = 255 * np.asarray(chest) + rng.normal(0, 1.5, (1024, 1024)), io.BytesIO()
        Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(content, "PNG")
        (folder := root / "ab"[first % 2]).mkdir(parents=True, exist_ok=True)
        for number in range(first, count, 20):
            (folder / f"{number}.png").write_bytes(content.getvalue())


def measure(root: Path, sizes: list[int]) -> dict[str, float]:
    figures, search = {"search": 0.0}, groups.near_duplicates

    def timed_search(*arguments):
        began, found = time.perf_counter(), search(*arguments)
        figures["search"] = time.perf_counter() - began
        return found

    groups.near_duplicates = timed_search
    began = time.perf_counter()
    dataset = load_dataset(DataSpec(name="-"), root, [View(image_size=s) for s in sizes], root.with_suffix(".cache"))
    loaded = time.perf_counter()
    make_split(dataset, SplitSpec(), "grouped", 0, 0)
    figures |= {"load": loaded - began, "split": time.perf_counter() - loaded}
    group = dict(zip((int(Path(i).stem) for i in dataset.cases["image"]), dataset.cases["group"], strict=True))
    found = sum(group[number] == group[number - 1] for number in range(1, len(group), 100))
    own, worker = (resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    peak = (own + os.cpu_count() * worker) / (2**20 if sys.platform == "darwin" else 2**10)
    return figures | {"found": found, "merged": len(group) - dataset.summary.groups, "peak": peak}


def apart(root: Path, sizes: list[int]) -> dict[str, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, root, sizes).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[14_000, 140_000])
    parser.add_argument("--large", type=int, default=1000)
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores; 64-px files, stored at 32 and 64 px\n")
    print("| Images | Cold load | Of which duplicate search | Warm load | Split | Peak memory | Copies found | False |")
    print("|---|---|---|---|---|---|---|---|")
    for count in options.images:
        with tempfile.TemporaryDirectory() as scratch:
            write_small(root := Path(scratch, "data"), count)
            cold, warm = apart(root, [32, 64]), apart(root, [32, 64])
        print(
            f"| {count:,} | {cold['load']:.1f} s | {cold['search']:.1f} s | {warm['load']:.2f} s "
            f"| {warm['split']:.2f} s | {cold['peak']:.0f} MB | {cold['found']} of {len(range(1, count, 100))} "
            f"| {cold['merged'] - cold['found']} |",
            flush=True,
        )
    with tempfile.TemporaryDirectory() as scratch:
        write_large(root := Path(scratch, "data"), options.large)
        cold = apart(root, [112, 224])
    rate = options.large / cold["load"]
    print(f"\n{options.large:,} PNG files of 1024 px, to 112 and 224 px: {rate:.0f} a second, {cold['peak']:.0f} MB")


if __name__ == "__main__":
    main()
