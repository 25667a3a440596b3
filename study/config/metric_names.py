"""The names of the metrics that are computed after training. `trainables.metrics` has those that can pick an epoch."""

import math

from trainables.metrics import METRICS

THRESHOLD_METRICS = ("threshold_sensitivity", "threshold_specificity")
PATIENT_METRICS = tuple(f"patient_{name}" for name in METRICS)
CALIBRATION_METRICS = ("brier", "calibration_slope", "calibration_intercept")
SCALED = "scaled_"
"""Before a calibration metric's name, it means after temperature scaling."""


def clinical_names() -> list[str]:
    """Metrics at the threshold chosen on validation, and with each patient as one case."""
    return [*THRESHOLD_METRICS, *PATIENT_METRICS]


def lowest(metric: str) -> float:
    """The lowest possible value. The highest is 1, unless this is infinite."""
    if metric.removeprefix(SCALED).startswith("calibration_"):
        return -math.inf
    return -1.0 if by_image(metric) == "mcc" else 0.0


def by_image(metric: str) -> str:
    """`auc` for `patient_auc`. A fit knows no patients, so this is what picks its epoch."""
    return metric.removeprefix("patient_")
