"""A dataset that is ready to split and train on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from study.data.audit import audit, describe
from study.data.cache import Cache
from study.data.duplicates import first_of, has_copy, merge
from study.data.faults import Fault, FaultyData, tally
from study.data.groups import find_groups
from study.data.labels import encode
from study.data.manifest import Manifest
from study.data.pixels import Pixels, select_pixels
from study.data.readers import read_manifest
from study.data.shortcuts import find_shortcuts
from study.data.spec import DataSpec
from study.data.summary import DataSummary, Finding
from study.data.survey import Survey, survey_images
from study.digest import digest
from study.errors import StudyError, require_known
from study.sources import code_digest
from trainables.view import View


@dataclass(frozen=True)
class Dataset:
    """`images` has a row an image: `image`, `label`, `patient`, `official` (the publisher's side), `source`, `group`.

    `labels` has a class index a row or, for multi-label data, (images, classes) of 0 and 1. `flagged` holds the rows
    that each kind of finding concerns, and `faults` what was left out; like `images`, they stay on this machine.
    """

    summary: DataSummary
    images: pd.DataFrame
    labels: np.ndarray
    pixels: dict[View, Pixels]
    survey: Survey | None = None
    layout: str = ""
    flagged: dict[str, np.ndarray] = field(default_factory=dict)
    faults: Sequence[Fault] = ()


def load_dataset(spec: DataSpec, root: Path, views: Iterable[View], cache: Path) -> Dataset:
    """Raises `FaultyData` with every fault at once, unless the spec skips them."""
    notes = Cache(cache)
    manifest = read_manifest(spec, root, notes)
    doomed = manifest.faults and not spec.skip_faults  # The files are still read, to complete the report.
    survey, unreadable, pixels = survey_images(manifest, () if doomed else views, notes)
    faults = manifest.faults + [Fault("unreadable file", manifest.entries[r].image, c) for r, c in unreadable.items()]
    name = root.resolve().name if root.is_dir() else root.stem
    images = manifest.rows.drop(index=list(unreadable)).reset_index(drop=True)
    if faults and (images.empty or not spec.skip_faults):
        raise FaultyData(name, faults)
    labels, classes = encode(images["label"], manifest.multilabel)
    if len(classes) < 2:
        found = f"only {classes[0]!r}" if classes else "none"
        raise StudyError(f"The data must have at least two classes, and {root} has {found}.")
    positive = _positive(manifest, spec, classes)

    in_headers = _dicom_patients(survey)
    has_gaps = images["patient"].isna().any()
    images["patient"] = images["patient"].fillna(in_headers)
    if manifest.patients_from_folders or has_gaps:
        images["patient"] = _joined(images["patient"], in_headers)
    sets = find_groups(images, survey, notes)
    images["group"] = pd.factorize(sets["group"])[0]
    flagged = list(audit(images, survey, sets))
    summary = DataSummary(
        name=name,
        classes=classes,
        positive=positive,
        multilabel=manifest.multilabel,
        **_measures(images, labels, classes, survey),
    )
    message = f"Faulty files and rows, left out by data.skip_faults ({tally(faults)})."
    findings = [
        *([Finding("skipped", "warning", message, len(faults))] if faults else []),
        *(finding for finding, _ in flagged),
        *find_shortcuts(images, labels, survey),
        *manifest.findings,
        *describe(images, summary, survey),
    ]
    summary = replace(summary, findings=tuple(sorted(findings, key=lambda finding: finding.severity != "warning")))
    rows = {finding.kind: rows for finding, rows in flagged}
    return Dataset(summary, images, labels, pixels, survey, manifest.layout, rows, sorted(faults))


def without_duplicates(pretraining: Dataset, study: Dataset, cache: Path) -> tuple[Dataset, Finding]:
    """`pretraining` less each image that duplicates one of `study`'s, which a backbone would else have seen."""
    ours, theirs, notes = pretraining.survey, study.survey, Cache(cache)
    assert ours and theirs, "both datasets must come from load_dataset"
    kept = notes.remember(
        digest(ours.content, theirs.content, code_digest(has_copy.__module__, Survey.__module__)),
        lambda: {"kept": ~(np.isin(ours.content, theirs.content) | has_copy(ours.signature, theirs.signature))},
    )["kept"]
    summary, removed = pretraining.summary, int((~kept).sum())
    if removed == len(kept):
        raise StudyError(f"Pretraining needs images of its own, and all of {summary.name}'s duplicate the study's.")
    message = f"Pretraining images in {summary.name} that duplicate one of the study's, left out: {removed:,}."
    finding = Finding("pretraining_duplicates", "note", message, removed)
    if not removed:
        return pretraining, finding
    images, labels, survey = (
        pretraining.images[kept].reset_index(drop=True),
        pretraining.labels[kept],
        ours.select(kept),
    )
    summary = replace(summary, **_measures(images, labels, summary.classes, survey))
    pixels = {view: select_pixels(notes, stored, kept) for view, stored in pretraining.pixels.items()}
    return Dataset(summary, images, labels, pixels, survey, pretraining.layout, faults=pretraining.faults), finding


def _measures(images: pd.DataFrame, labels: np.ndarray, classes: tuple[str, ...], survey: Survey) -> dict:
    counts = labels.sum(0) if labels.ndim == 2 else np.bincount(labels, minlength=len(classes))
    return {
        "fingerprint": digest(survey.content.view(np.uint8), labels, classes),
        "images": len(images),
        "groups": images["group"].nunique(),
        "counts": dict(zip(classes, counts.tolist(), strict=True)),
    }


def _positive(manifest: Manifest, spec: DataSpec, classes: tuple[str, ...]) -> int | None:
    if spec.positive is not None:
        rule = f"data.positive must be one of the classes {', '.join(classes[:20])} (data.rename states aliases)"
        require_known(manifest.positive, classes, rule)
    return classes.index(manifest.positive) if manifest.positive in classes else None


def _dicom_patients(survey: Survey) -> pd.Series:
    """An id that every file has is an anonymiser's placeholder."""
    patients = pd.Series(survey.patient, dtype="str")
    patients = patients.mask(patients.str.fullmatch(r"|anon|anonymous|anonymi[sz]ed|unknown|none", case=False))
    return patients.where(np.full(len(patients), patients.nunique() > 1))


def _joined(patients: pd.Series, in_headers: pd.Series) -> pd.Series:
    """Names with one id in their headers are one patient: a folder may hold one scan, and a table skip a row."""
    named = np.flatnonzero(in_headers.notna())
    same_id = named[first_of(pd.factorize(in_headers)[0][named])]
    return patients.iloc[merge(first_of(pd.factorize(patients)[0]), named, same_id)].reset_index(drop=True)
