"""The names of the metrics that are computed after training. `trainables.metrics` has those that can pick an epoch."""

from trainables.metrics import METRICS

THRESHOLD_METRICS = ("threshold_sensitivity", "threshold_specificity")


def clinical_names() -> list[str]:
    """Metrics at the threshold chosen on validation, and with each patient as one case."""
    return [*THRESHOLD_METRICS, *(f"patient_{name}" for name in METRICS)]
