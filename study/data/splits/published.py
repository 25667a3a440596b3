"""The training, validation and test sets that a dataset was published with."""

from collections.abc import Iterable

import numpy as np

from study.config.sections import SplitSpec
from study.data.dataset import Dataset
from study.data.splits.groups import Groups, class_members
from study.errors import StudyError

# A published validation set with less than this share of what the test set leaves is too small to choose on.
_LEAST_VAL = 0.05

DRAW_INSTEAD = "`split: {test: 0.2}` pools the published sets and draws a new test set"


def has_rule(spec: SplitSpec) -> bool:
    """Whether the user has said what the test set is."""
    return spec.rules > 0


def published_test(sides: Iterable[object]) -> str | None:
    """Which published set serves as the test set, given the distinct values of the column `official`.

    Where the test labels are withheld, as in CheXpert and MURA, papers report on the validation set.
    """
    sides = list(sides)
    named = [side for side in sides if isinstance(side, str)]
    return next((side for side in ("test", "val") if side in named), None) if len(sides) > 1 else None


def rows_in(dataset: Dataset, side: str) -> np.ndarray:
    return np.flatnonzero(dataset.cases["official"].isin([side]))


def official_sets(dataset: Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Training, validation and test rows, exactly as published. The second may be empty."""
    side = dataset.cases["official"]
    train, val, test = (rows_in(dataset, name) for name in ("train", "val", "test"))
    if not len(train) or not len(test):
        found = " and ".join(f"a {name} set" for name in side.dropna().unique()) or "no split"
        raise StudyError(f"split: official needs a published train and test set, and the data has {found}.")
    if unplaced := side.isna().sum():
        raise StudyError(f"split: official needs every image in train, val or test, and {unplaced} are in none.")
    return train, val, test


def apart_from_test(dataset: Dataset, groups: Groups, test: np.ndarray) -> np.ndarray:
    """The rows that share no group with the published test set. They must be two thirds of each class or more."""
    others = np.delete(np.arange(len(dataset.labels)), test)
    leaks = groups.shared(others, test)
    members = class_members(dataset)
    for label, name in enumerate(dataset.summary.classes):
        in_class = members[others, label]
        lost = others[leaks & in_class]
        if 3 * len(lost) > in_class.sum():
            cause, key = _cause(dataset, lost, test)
            raise StudyError(
                f"Over a third of {name!r} would be left out to keep the published test set apart: {len(lost):,} of "
                f"its {in_class.sum():,} other images {cause}. {DRAW_INSTEAD}, and `split: official` keeps the leak; "
                f"if the images are wrongly grouped, set {key}."
            )
    return others[~leaks]


def usable_val(dataset: Dataset, spec: SplitSpec, groups: Groups, rest: np.ndarray) -> np.ndarray | None:
    """The published validation images among `rest` that share no group with a training image.

    None if a validation set is to be drawn: the user has set `val`, or these images would not do.
    """
    is_val = np.isin(rest, rows_in(dataset, "val"))
    val = rest[is_val][~groups.shared(rest[is_val], rest[~is_val])]
    if "val" in spec.model_fields_set or len(val) < _LEAST_VAL * len(rest):
        return None
    return None if groups.missing_classes(val) or groups.missing_classes(np.setdiff1d(rest, val)) else val


def _cause(dataset: Dataset, lost: np.ndarray, test: np.ndarray) -> tuple[str, str]:
    """What ties most of the `lost` rows to the test set, and the key that overrules it."""
    patients = dataset.cases["patient"]
    if patients.iloc[lost].isin(patients.iloc[test].dropna()).mean() >= 0.5:
        return "belong to patients of the test set", "data.patient_pattern or data.columns.patient"
    return "are copies of test images, or grouped with such copies", "data.near_copies to false"
