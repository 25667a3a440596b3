"""What a reader of the results should know about the data."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd

from study.data.summary import DataSummary, Finding, Flagged
from study.data.survey import Survey
from study.store.cache import Arrays

_IMBALANCE = 10


def audit(images: pd.DataFrame, survey: Survey, sets: Arrays, related: np.ndarray) -> Iterator[Flagged]:
    """Each finding, with the rows that it concerns. Rows of one set of copies are next to each other.

    `related` has the sets of images that are one patient's, as far as that is known.
    """
    exact, near = sets["exact"], sets["near"]
    side, source = images["official"], images["source"]
    checks: list[tuple[str, Literal["note", "warning"], np.ndarray, str]] = [
        ("blank", "warning", survey.blank, "Blank images: {}."),
        (
            "exact_duplicates",
            "warning",
            np.bincount(exact)[exact] > 1,
            "Images with an exact duplicate: {}. Grouped splits keep each with its copies.",
        ),
        (
            "near_duplicates",
            "warning",
            _varies(near, exact),
            "Images with a near duplicate: {}. Grouped splits keep each with its copies.",
        ),
        ("conflicting_duplicates", "warning", _varies(near, images["label"]), "Duplicates whose labels differ: {}."),
        (
            "split_overlap_patients",
            "warning",
            _varies(related, side) & (images["patient"].notna().to_numpy() | _varies(related, near)),
            "Images whose patient is in several sets of the official split: {}. `split: official` keeps this leak.",
        ),
        (
            "split_overlap_duplicates",
            "warning",
            _varies(near, side),
            "Images with a duplicate in another set of the official split: {}. `split: official` keeps this leak.",
        ),
        (
            "source_overlap",
            "note",
            _varies(sets["group"], source),
            "Images whose patient or duplicate is in several sources: {}. None trains while its group is held out.",
        ),
    ]
    for kind, severity, flagged, message in checks:
        if len(rows := np.flatnonzero(flagged)):
            finding = Finding(kind, severity, message.format(f"{len(rows):,}"), len(rows))
            yield finding, rows[np.argsort(near[rows], kind="stable")]


def describe(images: pd.DataFrame, summary: DataSummary, survey: Survey) -> Iterator[Finding]:
    counts = summary.counts
    if len(counts) == 2 and summary.positive is None and not summary.multilabel:
        message = "Metrics are averaged over both classes. For one's sensitivity and specificity, set data.positive."
        yield Finding("no_positive", "note", message, 2)
    patients, unnamed = images["patient"].nunique(), int(images["patient"].isna().sum())
    if patients:
        yield Finding("patients", "note", f"Patients: {patients:,}.", patients)
    if unnamed:
        message = (
            f"Images with no patient id: {unnamed:,}. One patient may be in both the training and the test set. "
            "If the ids are known, give data.columns.patient or data.patient_pattern."
        )
        yield Finding("no_patient", "warning" if patients else "note", message, unnamed)
    if 0 < (unplaced := int(images["official"].isna().sum())) < len(images):
        message = f"Images that the official split puts in none of train, val and test: {unplaced:,}."
        yield Finding("no_side", "warning", message, unplaced)
    if max(counts.values()) >= _IMBALANCE * (least := min(counts.values())):
        message = f"The largest class has {max(counts.values()) / least:.0f} times the images of the smallest."
        yield Finding("imbalance", "note", message, least)
    if 0 < (colour := int(survey.colour.sum())) < len(images):
        message = f"Colour images among grey ones: {colour:,}. All get three channels, unless color is grey."
        yield Finding("colour", "note", message, colour)


def _varies(sets: np.ndarray, values: pd.Series | np.ndarray) -> np.ndarray:
    """Whether each row's set holds more than one value, missing ones aside."""
    return pd.Series(values).groupby(sets).transform("nunique").to_numpy() > 1
