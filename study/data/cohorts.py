"""An external cohort: other data with the study's classes, and with none of its images or patients."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from study.config.sections import CohortSpec
from study.data.dataset import Dataset, find_overlap, load_dataset, select_cases
from study.data.summary import DataSummary, Finding
from study.errors import StudyError

_MOST_NAMED = 20


def load_cohort(spec: CohortSpec, root: Path, study: Dataset, pretrainings: Sequence[Dataset], cache: Path) -> Dataset:
    """It has the study's order of classes, and pixels for each of the study's views, with as many channels."""
    views = {view: replace(view, color="grey" if own.channels == 1 else "rgb") for view, own in study.pixels.items()}
    cohort = load_dataset(spec, root, set(views.values()), cache)
    cohort = replace(cohort, pixels={view: cohort.pixels[fixed] for view, fixed in views.items()})
    cohort = _with_classes_of(study.summary, cohort)

    found = [
        find_overlap(_without_table_ids(cohort), _without_table_ids(seen), cache) for seen in (study, *pretrainings)
    ]
    is_shared, by_chance = np.any(found, axis=0)
    if spec.shared_ids:
        is_shared |= _of_same_ids(cohort, study)
    if is_shared.all():
        raise StudyError("all its images are copies of the study's, or are of its patients, so it is not external.")
    ids = "Patient ids were compared." if spec.shared_ids else "A table's ids are compared only with shared_ids: true."
    message = f"Images that copy one of the study's or are of its patients, left out: {is_shared.sum():,}. {ids}"
    findings = [Finding("cohort_overlap", "note", message, int(is_shared.sum()))]
    if coinciding := int((by_chance & ~is_shared).sum()):
        message = (
            f"{coinciding:,} images have a plain DICOM patient id that the study has too. They are kept, since both "
            "datasets seem to number their own patients; if these are the same people, give shared_ids: true."
        )
        findings.append(Finding("cohort_ids_coincide", "note", message, coinciding))
    cohort = select_cases(cohort, ~is_shared, cache)
    return replace(cohort, summary=replace(cohort.summary, findings=(*findings, *cohort.summary.findings)))


def _without_table_ids(dataset: Dataset) -> Dataset:
    return replace(dataset, stated_ids=dataset.stated_ids.assign(patient=None).astype({"patient": "str"}))


def _with_classes_of(study: DataSummary, cohort: Dataset) -> Dataset:
    own = cohort.summary
    if own.multilabel != study.multilabel:
        kinds = {True: "several labels per image", False: "one label per image"}
        raise StudyError(f"it has {kinds[own.multilabel]}, and the study's data has {kinds[study.multilabel]}.")
    ours, theirs = ([name.casefold() for name in data.classes] for data in (own, study))
    if sorted(ours) != sorted(theirs):
        found, wanted = (", ".join(data.classes[:_MOST_NAMED]) for data in (own, study))
        raise StudyError(
            f"its classes must be the study's ({wanted}), not {found}; match them with `rename` and `ignore`, "
            "there or under data."
        )
    order = np.array([ours.index(name) for name in theirs])
    labels = cohort.labels[:, order] if study.multilabel else np.argsort(order)[cohort.labels]
    counts = {name: own.counts[own.classes[index]] for name, index in zip(study.classes, order, strict=True)}
    summary = replace(own, classes=study.classes, positive=study.positive, counts=counts)
    spelled = dict(zip(theirs, study.classes, strict=True))
    names = cohort.cases["label"].map(lambda text: "|".join(spelled.get(n.casefold(), n) for n in text.split("|")))
    cases = cohort.cases.assign(label=names)
    return replace(cohort, summary=summary, cases=cases, labels=labels.astype(cohort.labels.dtype))


def _of_same_ids(cohort: Dataset, study: Dataset) -> np.ndarray:
    """A mask of the cohort's groups that have a patient id of the study's."""
    ours, theirs = (data.stated_ids[["patient", "header"]] for data in (cohort, study))
    if ours.isna().all(axis=None) or theirs.isna().all(axis=None):
        raise StudyError("shared_ids needs ids in both datasets, from a table, data.patient_pattern or DICOM.")
    groups = cohort.cases["group"].to_numpy()
    return np.isin(groups, groups[ours.isin(set(theirs.stack().dropna())).any(axis=1)])
