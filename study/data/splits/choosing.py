"""Chooses the groups of a set, so that it has its share of each class in both groups and images.

`sizes` is always (groups, classes): each group's number of images of each class. Its rows are in random order, and
are taken from the top. Classes are served rarest first, since a group may hold several.
"""

import heapq
from collections.abc import Iterator

import numpy as np

# A group is large if it has over this many times the images of its class's median group.
_LARGE = 8


def choose_share(sizes: np.ndarray, share: float, spare: int) -> np.ndarray:
    """A mask of the groups that hold `share` of each class. It leaves `spare` groups of each class to other sets."""
    chosen = np.zeros(len(sizes), bool)
    decided = np.zeros(len(sizes), bool)
    for label, holders in _classes(sizes):
        wanted: list[int] = []
        large, ordinary = _by_size(sizes[:, label], holders)
        for tier in (ordinary, large):
            weights = _weights(sizes[tier, label])
            is_free = ~decided[tier]
            lacking = share - weights[chosen[tier]].sum()
            # The last group is taken if at least half of it fits.
            middles = weights[is_free].cumsum() - weights[is_free] / 2
            wanted += tier[is_free][middles < lacking].tolist()
        if not wanted and not chosen[holders].any():
            candidates = np.concatenate([ordinary, large])
            wanted = candidates[~decided[candidates]][:1].tolist()
        room = max((~chosen[holders]).sum() - spare, 0)
        chosen[wanted[:room]] = True
        decided[holders] = True
    return chosen


def choose_count(sizes: np.ndarray, count: int, spare: int) -> np.ndarray:
    """A mask of groups with `count` images of each class, or as near as whole groups allow. `spare` is as above."""
    chosen = np.zeros(len(sizes), bool)
    lacking = np.full(sizes.shape[1], count)
    for label, holders in _classes(sizes):
        # Where a few groups hold most of the images, the count must not use up all the small ones.
        most = len(holders) * max(0.5, 2 * count / sizes[:, label].sum())
        room = min(most, len(holders) - spare) - chosen[holders].sum()
        for group in holders[~chosen[holders]]:
            if room <= 0 or lacking[label] == 0:
                break
            if (sizes[group] <= lacking).all():
                chosen[group] = True
                lacking -= sizes[group]
                room -= 1
        if not chosen[holders].any():
            smallest = holders[sizes[holders].sum(1).argmin()]
            chosen[smallest] = True
            lacking = (lacking - sizes[smallest]).clip(0)
    return chosen


def assign_folds(sizes: np.ndarray, folds: int) -> np.ndarray:
    """Each group's fold. Larger groups go first, each to the fold that has the least of its class."""
    fold_of = np.full(len(sizes), -1)
    images = sizes.sum(1)
    for label, holders in _classes(sizes):
        for tier in _by_size(sizes[:, label], holders):
            weights = _weights(sizes[tier, label])
            loads = _by_fold(fold_of[tier], weights, folds)
            # Ties go to the fold with the fewest images of the class, and then of all classes.
            ties = (_by_fold(fold_of, counts, folds) for counts in (sizes[:, label], images))
            lightest = sorted(zip(loads, *ties, range(folds), strict=True))
            # Sizes within a factor of two keep their random order, so that each repeat has other folds.
            order = np.argsort(-np.log2(sizes[tier, label]).astype(int), kind="stable")
            order = order[fold_of[tier[order]] < 0]
            for group, weight in zip(tier[order].tolist(), weights[order].tolist(), strict=True):
                load, of_class, of_all, fold = lightest[0]
                fold_of[group] = fold
                heapq.heapreplace(lightest, (load + weight, of_class, of_all, fold))
    return fold_of


def _classes(sizes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each class that occurs, rarest first, with the groups that hold it."""
    spread = (sizes > 0).sum(0)
    for label in np.argsort(spread, kind="stable"):
        if spread[label]:
            yield label, np.flatnonzero(sizes[:, label])


def _by_size(images: np.ndarray, holders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A class's large groups, and its others. Each kind is shared out by itself, or one group could fill a set."""
    is_large = images[holders] > _LARGE * np.median(images[holders])
    return holders[is_large], holders[~is_large]


def _weights(images: np.ndarray) -> np.ndarray:
    """Each group's mean of its share of the images and its share of the groups. They add up to 1."""
    return (images / images.sum() + 1 / len(images)) / 2 if len(images) else np.zeros(0)


def _by_fold(fold_of: np.ndarray, values: np.ndarray, folds: int) -> list[float]:
    """The sum of `values` in each fold, over the groups that have one."""
    is_placed = fold_of >= 0
    return np.bincount(fold_of[is_placed], values[is_placed], folds).tolist()
