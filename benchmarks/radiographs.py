"""Class folders of synthetic PNG files that cost about as much to decode as radiographs do."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image


def write_radiographs(root, classes, per_class, size):
    """Smooth shading under grain, with a patch that is brighter in each next class. Returns the labels."""

    def write(index):
        label, rng = index // per_class, np.random.default_rng(index)
        shading = rng.uniform(40, 160, (12, 12)).astype(np.float32)
        shading[4:8, 4:8] += 35 * label
        smooth = np.asarray(Image.fromarray(shading).resize((size, size), Image.Resampling.BICUBIC))
        image = smooth + 1.5 * rng.standard_normal((size, size), np.float32)
        Image.fromarray(image.clip(0, 255).astype(np.uint8)).save(
            root / classes[label] / f"{index:06}.png", compress_level=3
        )
        return label

    assert list(classes) == sorted(classes), "ImageFolder numbers classes in sorted order"
    for name in classes:
        (root / name).mkdir(parents=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(write, range(len(classes) * per_class)))
