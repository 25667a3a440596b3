"""Time and peak memory of the data pipeline at two scales, and of decoding 1024-px PNG files.

    python -m benchmarks.data_scale [--images 14000 140000] [--copy-every 100] [--large 1000] [--inputs FOLDER]

Each load runs in a process of its own; memory is sampled, and includes its workers. Every hundredth image is a
copy of the one before, of each kind of `benchmarks.copies` in turn. Writing the files is not timed. `--inputs` keeps
them for the next run, and `--write-only` stops once they are there.
"""

import argparse
import contextlib
import io
import itertools
import multiprocessing
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, wait
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from benchmarks.copies import KINDS
from study.config.sections import DataSpec, SplitSpec
from study.data.dataset import load_dataset
from study.data.phantoms.anatomy import radiograph
from study.data.splits import make_split
from trainables.view import View


def write_small(root: Path, count: int, copy_every: int) -> None:
    """64-px PNG files in three class folders: a chest phantom under a texture of each file's own."""
    for label in "abc":
        (root / label).mkdir(parents=True)
    parts = (range(start, min(start + 1000, count)) for start in range(0, count, 1000))
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(write_some, root, copy_every), parts))


def write_some(root: Path, copy_every: int, numbers: range) -> None:
    rng, kinds = np.random.default_rng(numbers.start), itertools.cycle(KINDS.values())
    chests = [Image.fromarray(radiograph("normal", rng, rng).astype(np.float32)).resize((64, 64)) for _ in range(10)]
    grounds = [200 * np.asarray(chest) + 20 for chest in chests]
    for number in numbers:
        if number % copy_every != 1:
            texture = Image.fromarray(rng.standard_normal((32, 32), np.float32)).resize((64, 64))
            image = Image.fromarray((grounds[number % 10] + 18 * np.asarray(texture)).clip(0, 255).astype(np.uint8))
        else:
            image = next(kinds)(image, rng)
        image.save(root / "abc"[number // 2 % 3] / f"{number}.png", compress_level=1)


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


def written(root: Path, write: Callable[[Path], None]) -> Path:
    """An interrupted run leaves only a draft."""
    if not root.exists():
        shutil.rmtree(draft := root.with_suffix(".draft"), ignore_errors=True)
        write(draft)
        draft.rename(root)
    return root


def measure(root: Path, cache: Path, sizes: list[int], copy_every: int) -> dict[str, float]:
    """The first load decodes only, and so the second is the audit of images that are decoded already."""
    views, began = [View(image_size=size) for size in sizes], time.perf_counter()
    load_dataset(DataSpec(name="-", near_copies=False), root, views, cache)
    decoded, cpu = time.perf_counter(), cpu_seconds()
    dataset = load_dataset(DataSpec(name="-"), root, views, cache)
    loaded, cpu = time.perf_counter(), cpu_seconds() - cpu
    make_split(dataset, SplitSpec(), "grouped", 0, 0)
    figures = {"decode": decoded - began, "audit": loaded - decoded, "cpu": cpu, "split": time.perf_counter() - loaded}
    group = dict(zip((int(Path(i).stem) for i in dataset.cases["image"]), dataset.cases["group"], strict=True))
    found = sum(group[number] == group[number - 1] for number in range(1, len(group), copy_every))
    return figures | {"found": found, "merged": len(group) - dataset.summary.groups}


def cpu_seconds() -> float:
    """Of this process, and of its workers that have ended."""
    return sum(os.times()[:4])


def apart(root: Path, sizes: list[int], copy_every: int, loads: int) -> list[dict[str, float]]:
    """The figures of several loads that share a new cache."""
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(1, context, max_tasks_per_child=1) as process:
        return [watched(process.submit(measure, root, Path(cache), sizes, copy_every)) for _ in range(loads)]


def watched(load: Future) -> dict[str, float]:
    """The load's figures, and the most megabytes that its processes held together."""
    peak = 0
    while not wait([load], timeout=0.25).done:
        with contextlib.suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(child.memory_info().rss for child in psutil.Process().children(recursive=True)))
    return load.result() | {"peak": peak / 2**20}


def report(small: dict[int, Path], copy_every: int) -> None:
    print(f"{os.cpu_count()} cores; 64-px files, stored at 32 and 64 px\n")
    print("| Images | Decoding | Finding copies | In CPU time | Warm load | Split | Memory | Copies found | False |")
    print("|---|---|---|---|---|---|---|---|---|")
    for count, root in small.items():
        cold, warm = apart(root, [32, 64], copy_every, loads=2)
        print(
            f"| {count:,} | {cold['decode']:.1f} s | {cold['audit']:.1f} s | {cold['cpu']:.1f} s "
            f"| {warm['audit']:.2f} s | {warm['split']:.2f} s | {cold['peak']:.0f} MB "
            f"| {cold['found']} of {len(range(1, count, copy_every))} | {cold['merged'] - cold['found']} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="*", default=[14_000, 140_000])
    parser.add_argument("--copy-every", type=int, choices=[2, 10, 100], default=100)
    parser.add_argument("--large", type=int, default=1000, help="0 leaves them out")
    parser.add_argument("--inputs", type=Path)
    parser.add_argument("--write-only", action="store_true")
    options = parser.parse_args()
    every = options.copy_every
    with tempfile.TemporaryDirectory() as scratch:
        inputs = options.inputs or Path(scratch)
        small = {
            count: written(inputs / f"small-{count}-{every}", partial(write_small, count=count, copy_every=every))
            for count in options.images
        }
        if options.large:
            large = written(inputs / f"large-{options.large}", partial(write_large, count=options.large))
        if options.write_only:
            return
        report(small, every)
        if options.large:
            [cold] = apart(large, [112, 224], every, loads=1)
            rate = f"{options.large / cold['decode']:.0f} a second, {cold['peak']:.0f} MB"
            print(f"\n{options.large:,} PNG files of 1024 px, to 112 and 224 px: {rate}")


if __name__ == "__main__":
    main()
