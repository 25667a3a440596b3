"""A dataset that is ready to split and train on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from study.base.hashing import digest
from study.config.sections import DataSpec
from study.data.audit.duplicates import first_of, merge
from study.data.audit.findings import audit, describe
from study.data.audit.groups import find_copies_of, find_groups
from study.data.audit.shortcuts import find_shortcuts
from study.data.faults import Fault, FaultyData, tally
from study.data.images.pixels import Pixels, select_pixels
from study.data.readers.image_list import ImageList
from study.data.readers.labels import encode
from study.data.readers.layouts import list_images
from study.data.summary import DataSummary, Finding
from study.data.survey import Survey, survey_images
from study.errors import StudyError, require_known
from study.store.cache import Cache
from trainables.engine.cases import one_image_each
from trainables.view import View


@dataclass(frozen=True)
class Dataset:
    """A dataset's cases. A case is what has a label and gets a prediction; each is one image.

    Attributes:
        summary: Counts and findings. Unlike the rest, it is safe to share.
        cases: A row per case: `image` (its name), `label`, `patient`, `official` (its published set), `source` and
            `group`.
        labels: A class index per case or, for multi-label data, (cases, classes) of 0 and 1.
        pixels: The stored images for each view. `offsets` tells which belong to each case.
        survey: The properties of each image file.
        flagged: For each kind of finding, the cases that it concerns.
        faults: The files and rows that were left out.
    """

    summary: DataSummary
    cases: pd.DataFrame
    labels: np.ndarray
    pixels: dict[View, Pixels]
    survey: Survey | None = None
    layout: str = ""
    flagged: dict[str, np.ndarray] = field(default_factory=dict)
    faults: Sequence[Fault] = ()

    @property
    def offsets(self) -> np.ndarray:
        """See `trainables.engine.cases.CasePixels`."""
        return one_image_each(len(self.cases))


def load_dataset(spec: DataSpec, root: Path, views: Iterable[View], cache: Path) -> Dataset:
    """Raises `FaultyData` with every fault at once, unless the spec skips them."""
    cached = Cache(cache)
    listed = list_images(spec, root, cached)
    doomed = listed.faults and not spec.skip_faults  # The files are still read, to complete the report.
    survey, unreadable, pixels = survey_images(listed, () if doomed else views, cached)
    faults = listed.faults + [Fault("unreadable file", listed.entries[r].image, c) for r, c in unreadable.items()]
    name = root.resolve().name if root.is_dir() else root.stem
    images = listed.rows.drop(index=list(unreadable)).reset_index(drop=True)
    if faults and (images.empty or not spec.skip_faults):
        raise FaultyData(name, faults)
    labels, classes = encode(images["label"], listed.multilabel)
    if len(classes) < 2:
        found = f"only {classes[0]!r}" if classes else "none"
        raise StudyError(f"The data must have at least two classes, and {root} has {found}.")
    positive = _positive(listed, spec, classes)

    in_headers = _dicom_patients(survey)
    has_gaps = images["patient"].isna().any()
    images["patient"] = images["patient"].fillna(in_headers)
    if listed.patients_from_folders or has_gaps:
        images["patient"] = _joined(images["patient"], in_headers)
    sets = find_groups(images, survey, cached, spec.near_copies)
    images["group"] = pd.factorize(sets["group"])[0]
    flagged = list(audit(images, survey, sets))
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
        *listed.findings,
        *describe(images, summary, survey),
    ]
    summary = replace(summary, findings=tuple(sorted(findings, key=lambda finding: finding.severity != "warning")))
    rows = {finding.kind: rows for finding, rows in flagged}
    return Dataset(summary, images, labels, pixels, survey, listed.layout, rows, sorted(faults))


def without_duplicates(pretraining: Dataset, study: Dataset, cache: Path) -> tuple[Dataset, Finding]:
    """`pretraining` less each image that duplicates one of `study`'s, so that no backbone has seen a test image."""
    ours, theirs = pretraining.survey, study.survey
    cached = Cache(cache)
    assert ours and theirs, "both datasets must come from load_dataset"
    kept = ~find_copies_of(theirs, among=ours, cache=cached)
    summary = pretraining.summary
    removed = int((~kept).sum())
    if removed == len(kept):
        raise StudyError(f"Pretraining needs images of its own, and all of {summary.name}'s duplicate the study's.")
    message = f"Pretraining images in {summary.name} that duplicate one of the study's, left out: {removed:,}."
    finding = Finding("pretraining_duplicates", "note", message, removed)
    if not removed:
        return pretraining, finding
    images = pretraining.cases[kept].reset_index(drop=True)
    labels = pretraining.labels[kept]
    survey = ours.select(kept)
    summary = replace(summary, **_measures(images, labels, summary.classes, survey))
    pixels = {view: select_pixels(cached, stored, kept) for view, stored in pretraining.pixels.items()}
    return Dataset(summary, images, labels, pixels, survey, pretraining.layout, faults=pretraining.faults), finding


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


def _dicom_patients(survey: Survey) -> pd.Series:
    """An id that every file has is an anonymiser's placeholder."""
    patients = pd.Series(survey.patient, dtype="str")
    patients = patients.mask(patients.str.fullmatch(r"|anon|anonymous|anonymi[sz]ed|unknown|none", case=False))
    return patients.where(np.full(len(patients), patients.nunique() > 1))


def _joined(patients: pd.Series, in_headers: pd.Series) -> pd.Series:
    """Joins patients that share a DICOM id. Each folder may hold just one scan, and a table may lack a row."""
    named = np.flatnonzero(in_headers.notna())
    same_id = named[first_of(pd.factorize(in_headers)[0][named])]
    return patients.iloc[merge(first_of(pd.factorize(patients)[0]), named, same_id)].reset_index(drop=True)
