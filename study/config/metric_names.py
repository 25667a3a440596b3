"""The names of the metrics that are computed after training. `trainables.metrics` has those that can pick an epoch."""

from trainables.metrics import METRICS

THRESHOLD_METRICS = ("threshold_sensitivity", "threshold_specificity")
PATIENT_METRICS = tuple(f"patient_{name}" for name in METRICS)


def clinical_names() -> list[str]:
    """Metrics at the threshold chosen on validation, and with each patient as one case."""
    return [*THRESHOLD_METRICS, *PATIENT_METRICS]


def by_image(metric: str) -> str:
    """`auc` for `patient_auc`. A fit knows no patients, so this is what picks its epoch."""
    return metric.removeprefix("patient_")
