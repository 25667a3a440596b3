"""The flow of a dataset's files: those found, those left out and why, and the images and patients of each set."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from study.data.dataset import patient_numbers
from study.data.readers.image_list import NO_FINDING
from study.data.summary import DataSummary

# The kinds of finding that count what was left out, in the order in which it happens.
_REASONS = {
    "left_out": "masks, hidden files or not images",
    "second_copy": "in a second copy of a folder",
    "unlisted": "not in the label table",
    "unlabelled": "test images without a label",
    "not_ct": "not CT slices",
    "doubtful": "outlined by too few readers",
    "unsure": "a blank or uncertain finding",
    "ignored": "of an ignored class",
    "subset": "outside a random subset",
    "no_image": "DICOM objects without an image",
    "skipped": "faulty files or rows",
    "cohort_overlap": "overlapping the study's data",
}


class Count(NamedTuple):
    images: int
    patients: int


def exclusions(data: DataSummary) -> dict[str, int]:
    """The number of files that were left out, by reason."""
    counts = {finding.kind: finding.count for finding in data.findings}
    return {reason: counts[kind] for kind, reason in _REASONS.items() if counts.get(kind)}


def count_cases(data: DataSummary, cases: pd.DataFrame, rows: np.ndarray) -> dict[str | None, Count]:
    """Those `rows` of `cases` by class, and all of them under None. A patient counts in each class of their images."""
    patients = patient_numbers(cases)[rows]
    codes, labels = pd.factorize(cases["label"].iloc[rows].str.casefold())
    named = [label.split("|") if data.multilabel else [label] for label in labels]
    masks: dict[str | None, np.ndarray] = {None: np.ones(len(rows), bool)}
    for name in (*data.classes, *[NO_FINDING] * data.multilabel):
        masks[name] = np.array([name.casefold() in own for own in named], bool)[codes]
    return {name: Count(int(mask.sum()), len(np.unique(patients[mask]))) for name, mask in masks.items()}


def rows_by_set(cases: pd.DataFrame, splits: pd.DataFrame) -> Mapping[str, np.ndarray]:
    """The rows of `cases` in each set of the first repeat in `splits`, those in none, and those that any repeat tests.

    The last two are left out where they say nothing.
    """
    first = splits[splits["repeat"] == splits["repeat"].min()]

    def rows_of(images: pd.Series) -> np.ndarray:
        return np.flatnonzero(cases["image"].isin(images))

    sets = {part: rows_of(first["image"][first["split"] == part]) for part in ("train", "val", "test")}
    if len(first) < len(cases):
        sets["unused"] = np.delete(np.arange(len(cases)), rows_of(first["image"]))
    if len(sets["test"]) < len(tested := rows_of(splits["image"][splits["split"] == "test"])) < len(cases):
        sets["ever tested"] = tested
    return sets
