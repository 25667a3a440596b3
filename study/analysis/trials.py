"""One trial's predictions and metrics, from its fit's record."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from study.analysis.clinical import Patients, choose_threshold, threshold_metrics
from study.analysis.metrics import compute_metrics, indicators
from study.plan import Plan, Trial
from study.sources import import_from
from study.store import Store

PARTS = ("val", "test")


@dataclass(frozen=True)
class Scored:
    """A part of the split. `rows` are positions in the study's table of images."""

    rows: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    predicted: np.ndarray


@dataclass(frozen=True)
class TrialResult:
    """`scored` has `val` and `test`, and `metrics` has `val_…` and `test_…`, once the trial is finished.

    `threshold` was chosen on validation: a score of the positive class above it is a positive call.
    `curves` has the epochs, and the losses and the `select` metric at each.
    """

    trial: Trial
    status: str
    facts: dict[str, Any]
    scored: dict[str, Scored] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    threshold: float | None = None
    curves: dict[str, np.ndarray] = field(default_factory=dict)


class TrialReader:
    """`patients` has a number for each image's patient. Without it there are no metrics by patient."""

    def __init__(self, store: Store, plan: Plan, patients: np.ndarray | None = None) -> None:
        self._store, self._plan, self._codes = store, plan, patients
        self._patients: Patients | None = None
        self._split = functools.cache(lambda key: store.read("splits", key))
        import_from(plan.imports)

    def read(self, trial: Trial) -> TrialResult:
        fit, data = self._plan.fits[trial.fit], self._plan.data
        record, split = self._store.read("records", fit.key), self._split(fit.split)
        if record is None or split is None:
            progress = self._store.read("progress", fit.key)
            facts = progress.facts if progress else {}
            return TrialResult(trial, "failed" if "error" in facts else "pending", facts)

        # Late, so that a process with no finished trial to read is spared PyTorch.
        from study.params import find_method
        from trainables import Task

        method, params = find_method(fit.method), self._plan.cells[trial.cell].params
        config = method.Config(**{k: v for k, v in params.items() if k in method.Config.__dataclass_fields__})
        notes = {k.removeprefix("notes/"): v for k, v in record.arrays.items() if k.startswith("notes/")}
        labels = split.arrays["labels"]
        if self._patients is None and self._codes is not None:
            self._patients = Patients(self._codes, labels, data)
        scored = {}
        for part in PARTS:
            rows = split.arrays[part]
            scored[part] = Scored(
                rows, labels[rows], *method.decide(config, Task(**fit.task), record.arrays[part], notes)
            )
        threshold = None
        if data.positive is not None:
            threshold = choose_threshold(*self._of_positive(scored["val"]), self._plan.spec.analysis.specificity)
        metrics = {f"{part}_{k}": v for part in PARTS for k, v in self._measure(scored[part], threshold).items()}
        # As rows, the histories of thousands of trials would take gigabytes.
        curves = _curves(record.facts.pop("history"), f"val_{fit.select}")
        return TrialResult(trial, "finished", record.facts, scored, metrics, threshold, curves)

    def _of_positive(self, scored: Scored) -> tuple[np.ndarray, np.ndarray]:
        data = self._plan.data
        return indicators(scored.labels, len(data.classes))[:, data.positive], scored.scores[:, data.positive]

    def _measure(self, scored: Scored, threshold: float | None) -> dict[str, float]:
        data = self._plan.data
        values = compute_metrics(scored.labels, scored.scores, scored.predicted, data.classes, data.positive)
        if threshold is not None:
            values |= threshold_metrics(*self._of_positive(scored), threshold)
        if self._patients:
            values |= self._patients.metrics(scored.rows, scored.labels, scored.scores, scored.predicted)
        return values


def _curves(history: list[dict[str, float]], selected: str) -> dict[str, np.ndarray]:
    names = dict.fromkeys(name for row in history[:1] + history[-1:] for name in row)
    wanted = (name for name in names if name in ("epoch", selected) or name.startswith("loss_"))
    return {name: np.array([row.get(name, np.nan) for row in history], np.float32) for name in wanted}
