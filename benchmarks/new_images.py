"""CPU time and memory to decode a dataset, to load it again, and to load it with 1% more images.

    python benchmarks/new_images.py [--images 14000] [--side 256] [--size 224]

Each load runs in a process of its own, and its CPU time includes its workers'. The search for copies is left out.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from study.data.readers.image_list import ImageList, Row
from study.data.survey import survey_images
from study.store.cache import Cache
from trainables.view import View


def write_images(root: Path, numbers: range, side: int) -> None:
    for number in numbers:
        coarse = np.random.default_rng(number).integers(30, 226, (20, 20), dtype=np.uint8)
        image = Image.fromarray(coarse).resize((side, side), Image.Resampling.BILINEAR)
        image.save(root / f"{number}.png", compress_level=1)


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def measure(root: Path, size: int) -> tuple[float, float]:
    listed = ImageList("files", root, [Row(path.name, "") for path in sorted(root.iterdir())])
    began = cpu_seconds()
    survey_images(listed, [View(image_size=size)], Cache(root.with_name("cache")))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return cpu_seconds() - began, peak


def report(step: str, root: Path, size: int) -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        seconds, peak = process.submit(measure, root, size).result()
    disk = sum(path.stat().st_size for path in root.with_name("cache").rglob("*")) / 2**20
    print(f"| {step} | {seconds:.2f} s | {peak:.0f} MB | {disk:,.0f} MB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=14_000)
    parser.add_argument("--side", type=int, default=256, help="of the PNG files")
    parser.add_argument("--size", type=int, default=224, help="of the stored images")
    options = parser.parse_args()
    print("| Load | CPU time | Main process's memory | Cache on disk |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "data")
        root.mkdir()
        write_images(root, range(options.images), options.side)
        report("First", root, options.size)
        report("Unchanged", root, options.size)
        write_images(root, range(options.images, options.images * 101 // 100), options.side)
        report("1% more images", root, options.size)


if __name__ == "__main__":
    main()
