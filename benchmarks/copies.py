"""How many altered copies of real images are joined with their originals, and how many different images are joined.

    python -m benchmarks.copies FOLDER [FOLDER ...] [--part tuning]

Each dataset is halved by a hash of its patients, or else of its file names. The search was tuned on one half, and is
measured on the other. Every image gets one copy, saved as JPEG, of each kind in turn. The search sees no names and no
order.
"""

import argparse
import io
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from study.config.sections import DataSpec
from study.data.audit.near_copies import join_copies
from study.data.images.decode import decode
from study.data.images.preprocess import grey
from study.data.images.signatures import signature
from study.data.readers.layouts import list_images
from study.store.cache import Cache

Rng = np.random.Generator


def turned(image: Image.Image, rng: Rng) -> Image.Image:
    return image.rotate(rng.choice([-1, 1]) * rng.uniform(2, 15), Image.Resampling.BILINEAR)


def shifted(image: Image.Image, rng: Rng) -> Image.Image:
    return image.rotate(0, translate=tuple((rng.uniform(-0.12, 0.12, 2) * image.size).round()))


def cropped(image: Image.Image, rng: Rng) -> Image.Image:
    return ImageOps.crop(image, tuple(int(n) for n in rng.uniform(0.02, 0.15, 4) * (image.size * 2)))


def padded(image: Image.Image, rng: Rng) -> Image.Image:
    margins = tuple(int(n) for n in rng.uniform(0, 0.25, 4) * (image.size * 2))
    return ImageOps.expand(image, margins, int(rng.choice([0, 128, 255])))


def noisy(image: Image.Image, rng: Rng) -> Image.Image:
    return Image.fromarray((np.asarray(image) + rng.normal(0, 25, image.size[::-1])).clip(0, 255).astype(np.uint8))


KINDS: dict[str, Callable[[Image.Image, Rng], Image.Image]] = {
    "Mirrored": lambda image, rng: ImageOps.mirror(image) if rng.random() < 0.5 else ImageOps.flip(image),
    "Quarter turns": lambda image, rng: image.rotate(90 * rng.integers(1, 4), expand=True),
    "Turned 2–15°": turned,
    "Shifted up to 12%": shifted,
    "Cropped 2–15% a side": cropped,
    "Cropped, then stretched square": lambda image, rng: cropped(image, rng).resize((min(image.size),) * 2),
    "Padded up to 25% a side": padded,
    "Inverted": lambda image, rng: ImageOps.invert(image),
    "Noise, σ 25": noisy,
    "Mirrored, turned, shifted and cropped": lambda image, rng: cropped(
        shifted(turned(ImageOps.mirror(image), rng), rng), rng
    ),
}


def as_jpeg(image: Image.Image) -> np.ndarray:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=75)
    return np.asarray(Image.open(file))


def read_part(root: Path, part: str) -> tuple[list[Image.Image], np.ndarray, np.ndarray]:
    """The images of one half, and numbers for their labels and patients. An image with no patient has its own."""
    listed = list_images(DataSpec(name="-"), root)
    owners = listed.rows["patient"].fillna(listed.rows["image"])
    chosen = np.array([zlib.crc32(owner.encode()) % 2 == (part == "held-out") for owner in owners])
    images = [grey(decode(source).show()) for source, wanted in zip(listed.sources(), chosen, strict=True) if wanted]
    levels = [image if image.dtype == np.uint8 else (image * 255).astype(np.uint8) for image in images]
    labels = pd.factorize(listed.rows["label"][chosen])[0]
    return [Image.fromarray(image) for image in levels], labels, pd.factorize(owners[chosen])[0]


def search(signatures: np.ndarray, labels: np.ndarray, rng: Rng) -> np.ndarray:
    order = rng.permutation(len(signatures))
    with tempfile.TemporaryDirectory() as scratch:
        return join_copies(signatures[order], labels[order], Cache(Path(scratch)))[np.argsort(order)]


def measure(root: Path, part: str) -> dict[str, str]:
    images, labels, patients = read_part(root, part)
    rng, count = np.random.default_rng(0), len(images)
    originals = np.array([signature(np.asarray(image)) for image in images])
    alone = search(originals, labels, rng)
    figures = {"Images": f"{count:,}"}
    for kind, alter in KINDS.items():
        copies = np.array([signature(as_jpeg(alter(image, rng))) for image in images])
        sets = search(np.concatenate([originals, copies]), np.tile(labels, 2), rng)
        figures[kind] = f"{np.mean(sets[:count] == sets[count:]):.1%}"
    mixed = pd.Series(patients).groupby(alone).nunique()
    return figures | {"Joins of different patients": f"{(mixed - 1).sum()}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--part", choices=["tuning", "held-out"], default="held-out")
    options = parser.parse_args()
    table = pd.DataFrame({root.stem: measure(root, options.part) for root in options.folders})
    print("| | " + " | ".join(table.columns) + " |\n" + "|---" * (1 + len(table.columns)) + "|")
    for name, row in table.iterrows():
        print(f"| {name} | " + " | ".join(row) + " |")


if __name__ == "__main__":
    main()
