"""Turns a study's `split` into rows of its dataset."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from study.config.sections import SplitSpec
from study.data.dataset import Dataset
from study.data.splits.choosing import assign_folds, choose_count, choose_share
from study.data.splits.groups import Groups, class_members
from study.data.splits.published import (
    DRAW_INSTEAD,
    apart_from_test,
    has_rule,
    official_sets,
    published_test,
    rows_in,
    usable_val,
)
from study.errors import StudyError, require_known

_TEST_SHARE = 0.2


@dataclass(frozen=True)
class Split:
    """Ascending rows of the dataset. A row that is in none of the three is left out."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray

    def with_train_fraction(self, fraction: float, dataset: Dataset, seed: int) -> "Split":
        """That share of each class's training images. A smaller share is part of a larger one."""
        if fraction == 1:
            return self
        order = np.random.default_rng(seed).permutation(self.train)
        members = class_members(dataset)
        rarest = np.where(members[order], members.sum(0), np.inf).argmin(1)
        classes = (order[rarest == label] for label in np.unique(rarest))
        kept = [rows[: max(round(fraction * len(rows)), 1)] for rows in classes]
        return replace(self, train=np.sort(np.concatenate(kept)))


def make_split(
    dataset: Dataset, spec: SplitSpec, protocol: str, seed: int, repeat: int, fixed_test: bool = False
) -> Split:
    """With folds, `repeat` counts them too. With `fixed_test`, every repeat has repeat 0's test set."""
    groups = Groups(dataset, protocol)
    val = following = None
    if spec.official:
        rest, val, test = _official(dataset, groups)
    elif spec.hold_out:
        rest, test = _held_out(dataset, groups, spec.hold_out)
    elif spec.leave_one_site_out:
        rest, test = _site_out(dataset, groups, repeat)
    elif side := default_test(dataset, spec):
        test = rows_in(dataset, side)
        _require_two_classes(dataset, groups, test, "test", DRAW_INSTEAD)
        rest = apart_from_test(dataset, groups, test)
        _require_every_class(groups, rest)
        val = usable_val(dataset, spec, groups, rest)
    elif spec.folds:
        rest, test, following = _fold(dataset, groups, spec.folds, seed, repeat)
    else:
        rest, test = _drawn(dataset, groups, spec, seed, 0 if fixed_test else repeat)
    if val is not None:
        return Split(np.setdiff1d(rest, val), val, test)
    choose = partial(choose_share, share=spec.val, spare=1)
    goal = "a training and a validation set beside the test set"
    # The following fold is spared from validation, so that every group is trained on in some fold.
    train, val = groups.divide(rest, choose, [1, 1], [seed, repeat, 1], goal, last=following)
    return Split(train, val, test)


def default_test(dataset: Dataset, spec: SplitSpec) -> str | None:
    """The published set that is the test set because the user has written no rule, if there is one."""
    return None if has_rule(spec) else published_test(dataset.cases["official"].unique())


def _fold(dataset: Dataset, groups: Groups, folds: int, seed: int, repeat: int) -> tuple[np.ndarray, ...]:
    """The rows to train and validate on, the test rows, and those of the following fold."""
    rows = np.arange(len(dataset.labels))
    draw, fold = divmod(repeat, folds)
    parts = groups.divide(rows, partial(assign_folds, folds=folds), [1] * folds, [seed, draw, 0], f"{folds} folds")
    return np.delete(rows, parts[fold]), parts[fold], parts[(fold + 1) % folds]


def _drawn(dataset: Dataset, groups: Groups, spec: SplitSpec, seed: int, repeat: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train and validate on, and the test rows."""
    rows = np.arange(len(dataset.labels))
    if spec.test_per_class:
        _check_count(dataset, spec.test_per_class)
        choose = partial(choose_count, count=spec.test_per_class, spare=2)
    else:
        choose = partial(choose_share, share=spec.test or _TEST_SHARE, spare=2)
    rest, test = groups.divide(rows, choose, [2, 1], [seed, repeat, 0], "a training, a validation and a test set")
    return rest, test


def _check_count(dataset: Dataset, count: int) -> None:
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


def _official(dataset: Dataset, groups: Groups) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """The training, validation and test rows. The second is None if no validation set was published."""
    train, val, test = official_sets(dataset)
    _require_every_class(groups, train)
    _require_two_classes(dataset, groups, test, "test", DRAW_INSTEAD)
    if not len(val):
        return train, None, test
    remedy = "without `split: official`, the test set stays and a validation set is drawn"
    _require_two_classes(dataset, groups, val, "validation", remedy)
    return train, val, test


def _held_out(dataset: Dataset, groups: Groups, sources: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The rows that share no group with the sources, and the sources' own."""
    known = dataset.cases["source"].dropna().unique()
    if not len(known):
        raise StudyError("split.hold_out needs a source or site for the images, and the data names none.")
    for source in sources:
        require_known(source, known, "split.hold_out must name one of the data's sources")
    test = np.flatnonzero(dataset.cases["source"].isin(sources))
    rest = np.flatnonzero(~groups.shared(np.arange(len(dataset.labels)), test))
    if not len(rest):
        raise StudyError(f"Holding out {', '.join(sources)} leaves no images to train on; hold out fewer sources.")
    return rest, test


def sites(dataset: Dataset) -> list[str]:
    """The folds of `leave_one_site_out`, in order."""
    found = sorted(dataset.cases["source"].dropna().unique())
    if len(found) < 2:
        raise StudyError(
            f"split: leave_one_site_out needs two sources or sites or more, and the data names {len(found)}; "
            "data.columns.source names their column."
        )
    return found


def _site_out(dataset: Dataset, groups: Groups, repeat: int) -> tuple[np.ndarray, np.ndarray]:
    names = sites(dataset)
    site = names[repeat % len(names)]
    rest, test = _held_out(dataset, groups, [site])
    if missing := groups.missing_classes(rest):
        raise StudyError(
            f"split: leave_one_site_out must leave every class to train on, and without the site {site!r} there is no "
            f"image of {missing[0]!r}; leave that class out with data.ignore, or use split.folds."
        )
    return rest, test


def _require_every_class(groups: Groups, train: np.ndarray) -> None:
    if missing := groups.missing_classes(train):
        raise StudyError(
            f"Training needs every class, and the published training set has no image of {missing[0]!r}; "
            f"{DRAW_INSTEAD}."
        )


def _require_two_classes(dataset: Dataset, groups: Groups, rows: np.ndarray, name: str, remedy: str) -> None:
    """On one class, a model that always names that class would score best."""
    missing = groups.missing_classes(rows)
    present = [label for label in dataset.summary.classes if label not in missing]
    if len(present) < 2:
        raise StudyError(f"A {name} set needs two classes, and the published one has only {present[0]!r}; {remedy}.")
