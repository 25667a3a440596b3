"""Images a second of an exported ResNet-18, on small and on large files: python benchmarks/predict.py

"predict" is `Model.predict` on a folder, from listing it to the table; the median of three passes, with the files in
the page cache. "one by one" is the usual loop over the same files and network: decode an image, score it, repeat.
"command" is the whole of `study predict`, with Python's start and its imports.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import yaml
from PIL import Image
from safetensors.numpy import load_file

from study import Model, Study, export_model
from study.config.params import find_method
from study.data.images.preprocess import view_image
from trainables.engine.trained import TrainedNetwork

# The side of a file, the side that the model sees, and the number of files.
CASES = [(28, 28, 4000), (256, 224, 300), (1024, 224, 200)]


def write_images(folder: Path, side: int, count: int) -> None:
    """Smooth shapes under fine noise, which compress about as badly as radiographs do."""
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True)
    for number in range(count):
        shapes = Image.fromarray(rng.integers(30, 220, (8, 8), np.uint8)).resize((side, side))
        pixels = np.asarray(shapes) + rng.integers(0, 12, (side, side), np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.png", compress_level=1)


def export_models(home: Path) -> None:
    """One step of training, since speed does not depend on what a network has learnt."""
    write_images(home / "all", 32, 40)
    for number, path in enumerate(sorted((home / "all").iterdir())):
        (home / "data" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        path.rename(home / "data" / "ab"[number % 2] / path.name)
    sizes = sorted({size for _, size, _ in CASES})
    params = {"method": "classifier", "backbone": "resnet18", "weights": "none", "steps": 1}
    study = {"data": str(home / "data"), "repeats": 1, "params": params, "grid": {"image_size": sizes}}
    (home / "speed.yaml").write_text(yaml.safe_dump(study))
    results = Study.load(home / "speed.yaml", out=home / "runs").run(quiet=True)
    for size in sizes:
        export_model(results, home / f"model-{size}", cell=f"image_size={size}")


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def measure(folder: Path, files: Path, count: int) -> str:
    model = Model.load(folder)
    manifest, view = model.manifest, model.config.view()
    weights = load_file(folder / manifest.members[0].weights_file)
    network = TrainedNetwork(find_method(manifest.method), model.config, manifest.task, weights)
    network.move(model.device)
    some = sorted(files.iterdir())[: max(count // 4, 1)]

    def one_by_one() -> None:
        for path in some:
            network.outputs(view_image(path, view, manifest.channels)[None])

    batched = statistics.median(seconds(lambda: model.predict(files)) for _ in range(3))
    plain = statistics.median(seconds(one_by_one) for _ in range(3))
    command = [sys.executable, "-m", "study", "predict", folder, files]
    whole = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
    return f"{count / batched:,.0f} | {len(some) / plain:,.0f} | {whole:.1f} | {model.device}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of files")
    scale = parser.parse_args().scale
    print(f"{os.cpu_count()} CPUs\n")
    print("| PNG side | model side | files | predict, images/s | one by one, images/s | command, s | device |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        export_models(home)
        for side, size, full in CASES:
            count, files = max(round(full * scale), 1), home / f"files-{side}"
            write_images(files, side, count)
            print(f"| {side} | {size} | {count:,} | {measure(home / f'model-{size}', files, count)} |", flush=True)


if __name__ == "__main__":
    main()
