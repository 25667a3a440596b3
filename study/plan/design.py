"""The split and the repeats of a study that names neither."""

from study.config.sections import StudySpec
from study.data.dataset import Dataset
from study.data.splits.groups import class_members
from study.data.splits.published import has_rule
from study.data.splits.rules import default_test, sites
from study.errors import StudyError

FOLDS = 5
FEW_GROUPS = 1000


def with_default_design(spec: StudySpec, dataset: Dataset) -> StudySpec:
    """Small data is cross-validated, since a fifth of it would be too small a test set."""
    if spec.split.leave_one_site_out:
        return _by_site(spec, len(sites(dataset)))
    is_given = has_rule(spec.split) or "repeats" in spec.model_fields_set or spec.search is not None
    if is_given or dataset.summary.groups >= FEW_GROUPS or default_test(dataset, spec.split):
        return spec
    if not _has_enough_for_folds(dataset):
        return spec
    return spec.model_copy(update={"split": spec.split.model_copy(update={"folds": FOLDS}), "repeats": 1})


def _by_site(spec: StudySpec, sites: int) -> StudySpec:
    if spec.split.folds not in (None, sites):
        raise StudyError(f"leave_one_site_out has a fold for each of the {sites} sites, so remove split.folds.")
    repeats = spec.repeats if "repeats" in spec.model_fields_set else 1
    return spec.model_copy(update={"split": spec.split.model_copy(update={"folds": sites}), "repeats": repeats})


def _has_enough_for_folds(dataset: Dataset) -> bool:
    if dataset.summary.multilabel:
        return dataset.summary.groups >= FOLDS
    return all(dataset.cases["group"][held].nunique() >= FOLDS for held in class_members(dataset).T)
