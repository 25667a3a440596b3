"""Refuses data or a split on which the study's metric cannot be computed."""

import math

from study.config.metric_names import PATIENT_METRICS, by_image
from study.config.sections import StudySpec
from study.data.dataset import Dataset
from study.data.splits import Split
from study.errors import StudyError
from trainables.metrics import compute_metrics, indicators


def require_patients(spec: StudySpec, dataset: Dataset) -> None:
    if spec.select in PATIENT_METRICS and dataset.cases["patient"].isna().all():
        raise StudyError(
            f"select is {spec.select}, which needs patient ids, and the data has none; set data.columns.patient or "
            f"data.patient_pattern, or select {by_image(spec.select)}."
        )
    if spec.analysis.patient_pooling == "max" and dataset.summary.positive is None and not dataset.summary.multilabel:
        raise StudyError("analysis.patient_pooling is max, which needs a class to look for; set data.positive.")
    if spec.analysis.sensitivity and dataset.summary.positive is None:
        raise StudyError("analysis.sensitivity needs a class to look for; set data.positive.")


def require_metric(dataset: Dataset, split: Split, select: str, is_tested: bool) -> None:
    """A metric that is undefined even for perfect predictions would be so in every trial."""
    data = dataset.summary
    sets = {"validation": split.val, "test": split.test} if is_tested else {"validation": split.val}
    for name, rows in sets.items():
        labels = dataset.labels[rows]
        truth = indicators(labels, len(data.classes))
        if math.isnan(compute_metrics(labels, truth.astype(float), labels, data.classes, data.positive)[select]):
            counts = ", ".join(f"{label} {count:,}" for label, count in zip(data.classes, truth.sum(0), strict=True))
            raise StudyError(
                f"select is {select}, which is undefined on the {name} set of {len(rows):,} images ({counts}); "
                "select another metric, or change `split` so that this set has images with and without the class."
            )
