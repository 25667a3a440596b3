"""Stratified splits that keep each group on one side."""

from dataclasses import dataclass, replace

import numpy as np

from study.data.dataset import Dataset
from study.data.spec import SplitSpec
from study.errors import StudyError


@dataclass(frozen=True)
class Split:
    """Ascending rows of the dataset."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray

    def with_train_fraction(self, fraction: float, dataset: Dataset, seed: int) -> "Split":
        """That share of each class's training images. A smaller share is part of a larger one."""
        order = np.random.default_rng(seed).permutation(self.train)
        classes = (order[dataset.labels[order] == label] for label in np.unique(dataset.labels))
        kept = [rows[: max(round(fraction * len(rows)), 1)] for rows in classes]
        return replace(self, train=np.sort(np.concatenate(kept)))


def make_split(dataset: Dataset, spec: SplitSpec, protocol: str, seed: int, repeat: int) -> Split:
    """With folds, `repeat` counts them too."""
    labels, rows = dataset.labels, np.arange(len(dataset.labels))
    groups = dataset.images["group"].to_numpy() if protocol == "grouped" else rows
    draw, fold = divmod(repeat, spec.folds or 1)
    rng, counts = np.random.default_rng([seed, draw]), np.bincount(labels)
    if spec.folds:
        left = rows
        for _ in range(fold + 1):
            test = _take(left, labels, groups, counts / spec.folds, rng) if _ < spec.folds - 1 else left
            left = np.setdiff1d(left, test)
    else:
        wanted = np.full_like(counts, spec.test_per_class) if spec.test_per_class else counts * (spec.test or 0.2)
        test = _take(rows, labels, groups, wanted, rng)
    rest = np.setdiff1d(rows, test)
    val = _take(rest, labels, groups, np.bincount(labels[rest], minlength=len(counts)) * spec.val, rng)
    split = Split(np.setdiff1d(rest, val), val, test)
    for part, members in vars(split).items():
        for absent in np.setdiff1d(labels, labels[members]):
            name = dataset.summary.classes[absent]
            raise StudyError(f"The split leaves no {name} image for {part}: the class has only {counts[absent]}.")
    return split


def _take(
    rows: np.ndarray, labels: np.ndarray, groups: np.ndarray, wanted: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Whole groups in random order, each if it brings the class counts nearer to `wanted`."""
    names, member_of = np.unique(groups[rows], return_inverse=True)
    sizes = np.zeros((len(names), len(wanted)))
    np.add.at(sizes, (member_of, labels[rows]), 1)
    taken, lacking = np.zeros(len(names), bool), wanted.astype(float)
    for group in rng.permutation(len(names)):
        if np.abs(lacking - sizes[group]).sum() < np.abs(lacking).sum():
            taken[group], lacking = True, lacking - sizes[group]
    return rows[taken[member_of]]
