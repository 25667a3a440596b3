"""Stratified splits that keep each group together."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from study.config.sections import SplitSpec
from study.data.dataset import Dataset
from study.errors import StudyError, require_known

# How many images of each class a part should get, given how many the earlier parts leave.
_Quota = Callable[[np.ndarray], np.ndarray]

_ATTEMPTS = 20


@dataclass(frozen=True)
class Split:
    """Ascending rows of the dataset."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray

    def with_train_fraction(self, fraction: float, dataset: Dataset, seed: int) -> "Split":
        """That share of each class's training images. A smaller share is part of a larger one."""
        if fraction == 1:
            return self
        order = np.random.default_rng(seed).permutation(self.train)
        members = _members(dataset)
        rarest = np.where(members[order], members.sum(0), np.inf).argmin(1)
        classes = (order[rarest == label] for label in np.unique(rarest))
        kept = [rows[: max(round(fraction * len(rows)), 1)] for rows in classes]
        return replace(self, train=np.sort(np.concatenate(kept)))


def make_split(
    dataset: Dataset, spec: SplitSpec, protocol: str, seed: int, repeat: int, fixed_test: bool = False
) -> Split:
    """With folds, `repeat` counts them too. With `fixed_test`, every repeat has repeat 0's test set."""
    dealer = _Dealer(dataset, by_image=protocol == "by_image")
    rows, for_val = np.arange(len(dataset.labels)), [_share(spec.val)]
    draw, fold = divmod(0 if fixed_test else repeat, spec.folds or 1)
    rng = np.random.default_rng([seed, draw])
    if spec.official:
        rest, val, test = _official(dataset)
        if len(val):
            dealer.require_classes(rest, "the official training set")
            return Split(rest, val, test)
    elif spec.hold_out:
        test = _held_out(dataset, spec.hold_out)
        rest = rows[~np.isin(dealer.groups, dealer.groups[test])]
    elif spec.folds:
        quotas = [_share(1 / left) for left in range(spec.folds, 1, -1)]
        test = dealer.deal(rows, quotas, rng, f"{spec.folds} folds")[fold]
        rest = np.delete(rows, test)
    else:
        for_test = _per_class(dataset, spec.test_per_class) if spec.test_per_class else _share(spec.test or 0.2)
        test, val, train = dealer.deal(rows, [for_test, *for_val], rng, "a training, a validation and a test set")
        if not (fixed_test and repeat):
            return Split(train, val, test)
        rest = np.delete(rows, test)
    rng = np.random.default_rng([seed, repeat, 1])
    val, train = dealer.deal(rest, for_val, rng, "a training and a validation set beside the test set")
    return Split(train, val, test)


def _share(share: float) -> _Quota:
    return lambda left: left * share


def _per_class(dataset: Dataset, count: int) -> _Quota:
    if dataset.summary.multilabel:
        raise StudyError(
            "split.test_per_class needs one label per image; give multi-label data a share, as split.test."
        )
    for name, images in dataset.summary.counts.items():
        if images < count + 2:
            raise StudyError(
                f"split.test_per_class must leave images to train and validate on, "
                f"but it is {count} and class {name!r} has only {images} images."
            )
    return lambda left: np.full(len(left), count)


def _official(dataset: Dataset) -> list[np.ndarray]:
    side = dataset.cases["official"]
    parts = [np.flatnonzero(side == part) for part in ("train", "val", "test")]
    if not len(parts[0]) or not len(parts[2]):
        found = " and ".join(f"a {part} set" for part in side.dropna().unique()) or "no split"
        raise StudyError(f"split: official needs a published train and test set, and the data has {found}.")
    if unplaced := side.isna().sum():
        raise StudyError(f"split: official needs every image in train, val or test, and {unplaced} are in none.")
    return parts


def _held_out(dataset: Dataset, sources: list[str]) -> np.ndarray:
    known = dataset.cases["source"].dropna().unique()
    if not len(known):
        raise StudyError("split.hold_out needs a source or site for the images, and the data names none.")
    for source in sources:
        require_known(source, known, "split.hold_out must name one of the data's sources")
    return np.flatnonzero(dataset.cases["source"].isin(sources))


def _members(dataset: Dataset) -> np.ndarray:
    """(images, strata) of bool: the classes and, for multi-label data, a last one for images with no label."""
    labels = dataset.labels
    if labels.ndim == 1:
        return labels[:, None] == np.arange(len(dataset.summary.classes))
    return np.column_stack([labels > 0, ~labels.any(1)])


class _Dealer:
    """Divides whole groups among parts. Each part gets every class, but for rare findings of multi-label data."""

    def __init__(self, dataset: Dataset, by_image: bool) -> None:
        self.members = _members(dataset)
        self.groups = np.arange(len(self.members)) if by_image else dataset.cases["group"].to_numpy()
        self.required = () if dataset.summary.multilabel else dataset.summary.classes
        self.unit = "images" if by_image else "groups (a patient's images, or near-identical ones, are one group)"

    def require_classes(self, rows: np.ndarray, where: str) -> None:
        for name, present in zip(self.required, self.members[rows].any(0), strict=False):
            if not present:
                raise StudyError(f"Training needs every class, and {where} has no image of {name!r}.")

    def deal(self, rows: np.ndarray, quotas: list[_Quota], rng: np.random.Generator, goal: str) -> list[np.ndarray]:
        """The rows of a part for each quota, and then the rest."""
        names, group_of = np.unique(self.groups[rows], return_inverse=True)
        sizes = np.column_stack([np.bincount(group_of, column, len(names)) for column in self.members[rows].T])
        parts, spread = len(quotas) + 1, (sizes > 0).sum(0)
        for name, count in zip(self.required, spread, strict=False):
            if count < parts:
                raise StudyError(
                    f"Too few patients or images to make {goal}: "
                    f"each class needs at least {parts} {self.unit}, and {name!r} has {count}."
                )
        for _ in range(_ATTEMPTS):
            order = rng.permutation(len(names))
            part_of = np.empty(len(names), int)
            part_of[order] = _assign(sizes[order], quotas)
            dealt = [rows[part_of[group_of] == part] for part in range(parts)]
            if all(len(part) and self.members[part, : len(self.required)].any(0).all() for part in dealt):
                return dealt
        raise StudyError(f"Too few patients or images to make {goal} with every class: {len(names)} {self.unit}.")


def _assign(sizes: np.ndarray, quotas: list[_Quota]) -> np.ndarray:
    """A part for each row of `sizes`, which is (groups, classes) in random order."""
    last, left = len(quotas), sizes.sum(0)
    part_of = np.full(len(sizes), -1)
    _seed(sizes, part_of, [*(quota(left) for quota in quotas), left])
    for part, quota in enumerate(quotas):
        lacking = quota(left) - sizes[part_of == part].sum(0)
        part_of[_fill(sizes, np.flatnonzero(part_of < 0), lacking)] = part
        left = left - sizes[part_of == part].sum(0)
    return np.where(part_of < 0, last, part_of)


def _seed(sizes: np.ndarray, part_of: np.ndarray, wanted: list[np.ndarray]) -> None:
    """Gives each part one group of each class, rarest first: the first that fits, else the nearest to fitting."""
    spread = (sizes > 0).sum(0)
    for label in np.argsort(spread, kind="stable"):
        holders = np.flatnonzero(sizes[:, label])
        parts = range(len(wanted))
        # A finding that is too rare for every part is needed most in training, which is the last part.
        for part in parts if spread[label] >= len(parts) else reversed(parts):
            free = holders[part_of[holders] < 0]
            if len(free) and part not in part_of[holders]:
                room = wanted[part] - sizes[part_of == part].sum(0)
                part_of[free[(sizes[free] - room.clip(0)).clip(0).sum(1).argmin()]] = part


def _fill(sizes: np.ndarray, free: np.ndarray, lacking: np.ndarray) -> list[int]:
    """Goes through the groups in order, and takes each that brings the class counts nearer to the quota.

    One that overshoots is taken only when no other is left, so that small groups can make a count exact.
    """
    taken: list[int] = []
    while len(free := free[np.abs(lacking - sizes[free]).sum(1) < np.abs(lacking).sum() - 1e-9]):
        overshoots = (sizes[free] > lacking.clip(0)).any(1)
        free = np.concatenate([free[~overshoots], free[overshoots]])
        # The run that overshoots no class is taken at once, so that few rounds are needed.
        fits = (sizes[free].cumsum(0) <= lacking.clip(0)).all(1)
        run, free = np.split(free, [max(fits.sum(), 1)])
        taken += run.tolist()
        lacking = lacking - sizes[run].sum(0)
    return taken
