"""A dataset that is ready to split and train on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from study.base.hashing import digest
from study.config.sections import DataSpec
from study.data.audit.findings import audit, describe
from study.data.audit.groups import find_copies_of, find_groups
from study.data.audit.shortcuts import find_shortcuts
from study.data.faults import Fault, FaultyData, tally
from study.data.images.pixels import Pixels, select_pixels
from study.data.images.raster import NO_IMAGE
from study.data.patients.ids import joined
from study.data.patients.overlap import same_patients
from study.data.patients.pattern import check_pattern
from study.data.patients.resolve import find_patients
from study.data.readers.image_list import ImageList
from study.data.readers.labels import encode
from study.data.readers.layouts import list_images
from study.data.summary import DataSummary, Finding
from study.data.survey import Survey, survey_images
from study.errors import StudyError, require_known
from study.store.cache import Cache
from trainables.engine.cases import one_image_each
from trainables.view import View

COLUMN_PREFIX = "column:"
_NO_IMAGE = "DICOM objects that hold no image, such as reports and contours, left out: {:,}."


@dataclass(frozen=True)
class Dataset:
    """A dataset's cases. A case is what has a label and gets a prediction; each is one image.

    Attributes:
        summary: Counts and findings. Unlike the rest, it is safe to share.
        cases: A row per case: `image` (its name), `label`, `patient`, `official` (its published set), `source` and
            `group`. Then the label tables' own columns as text, each with `COLUMN_PREFIX` before its heading.
        labels: A class index per case or, for multi-label data, (cases, classes) of 0 and 1.
        pixels: The stored images for each view. `offsets` tells which belong to each case.
        survey: The properties of each image file.
        flagged: For each kind of finding, the cases that it concerns.
        faults: The files and rows that were left out.
        stated_ids: The ids that can be compared with another dataset's; see `Patients.stated`.
    """

    summary: DataSummary
    cases: pd.DataFrame
    labels: np.ndarray
    pixels: dict[View, Pixels]
    survey: Survey | None = None
    layout: str = ""
    flagged: dict[str, np.ndarray] = field(default_factory=dict)
    faults: Sequence[Fault] = ()
    stated_ids: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def offsets(self) -> np.ndarray:
        """See `trainables.engine.cases.CasePixels`."""
        return one_image_each(len(self.cases))


def load_dataset(spec: DataSpec, root: Path, views: Iterable[View], cache: Path) -> Dataset:
    """Raises `FaultyData` with every fault at once, unless the spec skips them."""
    cached = Cache(cache)
    listed = list_images(spec, root, cached)
    rows = listed.rows
    check_pattern(spec.patient_pattern, rows["image"])
    doomed = listed.faults and not spec.skip_faults  # The files are still read, to complete the report.
    survey, unreadable, pixels = survey_images(listed, () if doomed else views, cached)
    damaged = {row: cause for row, cause in unreadable.items() if cause != NO_IMAGE}
    faults = listed.faults + [Fault("unreadable file", listed.entries[r].image, c) for r, c in damaged.items()]
    listed.note("no_image", len(unreadable) - len(damaged), _NO_IMAGE.format(len(unreadable) - len(damaged)))
    name = root.resolve().name if root.is_dir() else root.stem
    images = rows.drop(index=list(unreadable)).reset_index(drop=True)
    if faults and (images.empty or not spec.skip_faults):
        raise FaultyData(name, faults)
    if images.empty and unreadable:
        raise StudyError(f"The data must hold images, and the DICOM files in {root} are all reports or other objects.")
    labels, classes = encode(images["label"], listed.multilabel)
    if len(classes) < 2:
        found = f"only {classes[0]!r}" if classes else "none"
        raise StudyError(f"The data must have at least two classes, and {root} has {found}.")
    positive = _positive(listed, spec, classes)

    patients = find_patients(images, survey, spec, listed, cached)
    images["patient"] = patients.ids
    sets = dict(find_groups(images, survey, cached, spec.near_copies))
    sets["near"] = joined(sets["near"], patients.copies)
    sets["group"] = joined(sets["group"], pd.Series(patients.related))
    images["group"] = pd.factorize(sets["group"])[0]
    flagged = [*audit(images, survey, sets, patients.related), *patients.flagged]
    summary = DataSummary(
        name=name,
        classes=classes,
        positive=positive,
        multilabel=listed.multilabel,
        **_measures(images, labels, classes, survey),
    )
    message = f"Faulty files and rows, left out by data.skip_faults ({tally(faults)})."
    findings = [
        *([Finding("skipped", "warning", message, len(faults))] if faults else []),
        *(finding for finding, _ in flagged),
        *find_shortcuts(images, labels, survey),
        *(finding for finding in listed.findings if finding.kind != "patient_folders"),  # `patients` has the last word.
        *describe(images, summary, survey),
    ]
    summary = replace(summary, findings=tuple(sorted(findings, key=lambda finding: finding.severity != "warning")))
    images = images.join(listed.columns.add_prefix(COLUMN_PREFIX), on="image")
    concerned = {finding.kind: rows for finding, rows in flagged}
    return Dataset(summary, images, labels, pixels, survey, listed.layout, concerned, sorted(faults), patients.stated)


def without_duplicates(pretraining: Dataset, study: Dataset, cache: Path) -> tuple[Dataset, Finding]:
    """`pretraining` less each group with one of `study`'s images or patients, so that no backbone has seen either."""
    is_shared, by_chance = find_overlap(pretraining, study, cache)
    kept = ~is_shared
    summary = pretraining.summary
    removed = int((~kept).sum())
    if removed == len(kept):
        raise StudyError(
            f"Pretraining needs patients of its own, and all of {summary.name}'s images duplicate the study's or are "
            "of its patients; pretrain on other data."
        )
    message = (
        f"Pretraining images in {summary.name} that duplicate one of the study's or are of its patients, "
        f"left out: {removed:,}."
    )
    if coinciding := int((by_chance & kept).sum()):
        message += (
            f" Kept, since both datasets seem to number their own patients: {coinciding:,} with an id that the study "
            "has too. If these are the same people, take them out of the pretraining's data."
        )
    return select_cases(pretraining, kept, cache), Finding("pretraining_duplicates", "note", message, removed)


def find_overlap(dataset: Dataset, other: Dataset, cache: Path) -> tuple[np.ndarray, np.ndarray]:
    """Masks of `dataset`: the groups with one of `other`'s images or patients, and the ids that are equal by chance."""
    ours, theirs = dataset.survey, other.survey
    assert ours and theirs, "both datasets must come from load_dataset"
    is_copy = find_copies_of(theirs, among=ours, cache=Cache(cache))
    is_patient, by_chance = same_patients(
        dataset.stated_ids.assign(content=ours.content.tolist()),
        other.stated_ids.assign(content=theirs.content.tolist()),
    )
    groups = dataset.cases["group"].to_numpy()
    return np.isin(groups, groups[is_copy | is_patient]), by_chance


def select_cases(dataset: Dataset, kept: np.ndarray, cache: Path) -> Dataset:
    """The dataset of the cases where `kept` is true."""
    if kept.all():
        return dataset
    assert dataset.survey, "the dataset must come from load_dataset"
    cases, labels = dataset.cases[kept].reset_index(drop=True), dataset.labels[kept]
    survey = dataset.survey.select(kept)
    return replace(
        dataset,
        summary=replace(dataset.summary, **_measures(cases, labels, dataset.summary.classes, survey)),
        cases=cases,
        labels=labels,
        pixels={view: select_pixels(Cache(cache), stored, kept) for view, stored in dataset.pixels.items()},
        survey=survey,
        flagged={},
        stated_ids=dataset.stated_ids[kept].reset_index(drop=True),
    )


def patient_numbers(cases: pd.DataFrame) -> np.ndarray:
    """A number for each case's patient. Where no id is known, the case's group stands in for the patient."""
    patients, names = pd.factorize(cases["patient"])
    return np.where(patients < 0, len(names) + pd.factorize(cases["group"])[0], patients)


def _measures(images: pd.DataFrame, labels: np.ndarray, classes: tuple[str, ...], survey: Survey) -> dict:
    counts = labels.sum(0) if labels.ndim == 2 else np.bincount(labels, minlength=len(classes))
    return {
        "fingerprint": digest(survey.content.view(np.uint8), labels, classes),
        "images": len(images),
        "groups": images["group"].nunique(),
        "counts": dict(zip(classes, counts.tolist(), strict=True)),
    }


def _positive(listed: ImageList, spec: DataSpec, classes: tuple[str, ...]) -> int | None:
    if spec.positive is not None:
        rule = f"data.positive must be one of the classes {', '.join(classes[:20])} (data.rename states aliases)"
        require_known(listed.positive, classes, rule)
    return classes.index(listed.positive) if listed.positive in classes else None
