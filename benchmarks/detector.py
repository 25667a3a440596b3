"""The one-class detector against scikit-learn's exact KDE: python benchmarks/detector.py

One image at a time on one core, from its features to all four distances; the encoder is not timed. The features are
an untrained encoder's, at the paper's size. Ours is the median of `--repeats`; scikit-learn runs once. The errors are
the largest over the 512 points of the density, and over the four distances.
"""

import argparse
import statistics
import time

import numpy as np
import torch
from sklearn.neighbors import KernelDensity

from trainables import Task
from trainables.parts import densities
from trainables.untrained_encoder import UntrainedEncoder, UntrainedEncoderConfig


def measure(architecture: str, repeats: int) -> str:
    config = UntrainedEncoderConfig(architecture=architecture)
    detector = UntrainedEncoder(config, Task(("other", "target"), channels=1, positive=1)).eval()
    images = torch.rand(9, 1, config.image_size, config.image_size) * 2 - 1
    detector.finish(lambda: iter([(images[1:], torch.ones(8))]))
    features, grid, target = detector.features(images[:1]), detector.reference.grid, detector.notes()["density"]

    def distances(density: torch.Tensor) -> np.ndarray:
        return np.array([densities.distance(name, target, density.numpy()) for name in densities.DISTANCES])

    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        ours = distances(detector.density(features))
        times.append(time.perf_counter() - began)

    began = time.perf_counter()
    kde = KernelDensity(bandwidth=config.bandwidth).fit(features.T.double())
    exact = torch.from_numpy(kde.score_samples(grid[:, None])).exp()[None]
    theirs = distances(densities.as_probabilities(exact))
    exact_time = time.perf_counter() - began

    error = (densities.kde(features, grid, config.bandwidth) - exact).abs().max()
    timings = f"{statistics.median(times) * 1e3:.2f} | {exact_time * 1e3:,.0f}"
    return f"| {architecture} | {features.numel():,} | {timings} | {error:.0e} | {np.abs(ours - theirs).max():.0e} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    repeats = parser.parse_args().repeats
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print("| Encoder | Features | Ours, ms | scikit-learn, ms | Density error | Distance error |\n" + "|---" * 6 + "|")
    with torch.no_grad():
        for architecture in ("bigan", "cyclegan"):
            print(measure(architecture, repeats), flush=True)


if __name__ == "__main__":
    main()
