"""One trial's predictions and metrics, from its fit's record."""

import functools
import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from study.analysis.clinical import choose_threshold
from study.analysis.metrics import compute_metrics, indicators
from study.plan import Plan, Trial
from study.store import Store


@dataclass(frozen=True)
class Scored:
    """A part of the split. `rows` are positions in the study's table of images."""

    rows: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    predicted: np.ndarray


@dataclass(frozen=True)
class TrialResult:
    """`scored` has `val` and `test`, and `metrics` has `val_…` and `test_…`, once the trial is finished."""

    trial: Trial
    status: str
    facts: dict[str, Any]
    scored: dict[str, Scored] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    notes: dict[str, np.ndarray] = field(default_factory=dict)
    threshold: float | None = None


class TrialReader:
    def __init__(self, store: Store, plan: Plan) -> None:
        self._store, self._plan = store, plan
        self._split = functools.cache(lambda key: store.read("splits", key))
        if plan.imports not in sys.path:
            sys.path.append(plan.imports)

    def read(self, trial: Trial) -> TrialResult:
        fit, data = self._plan.fits[trial.fit], self._plan.data
        record, split = self._store.read("records", fit.key), self._split(fit.split)
        if record is None or split is None:
            progress = self._store.read("progress", fit.key)
            facts = progress.facts if progress else {}
            return TrialResult(trial, "failed" if "error" in facts else "pending", facts)

        # Late, so that a process with no finished trial to read is spared PyTorch.
        from trainables import Task
        from trainables.registry import load_method

        method, params = load_method(fit.method), self._plan.cells[trial.cell].params
        config = method.Config(**{k: v for k, v in params.items() if k in method.Config.__dataclass_fields__})
        notes = {k.removeprefix("notes/"): v for k, v in record.arrays.items() if k.startswith("notes/")}
        scored: dict[str, Scored] = {}
        metrics: dict[str, float] = {}
        for part in ("val", "test"):
            rows = split.arrays[part]
            labels = split.arrays["labels"][rows]
            scores, predicted = method.decide(config, Task(**fit.task), record.arrays[part], notes)
            scored[part] = Scored(rows, labels, scores, predicted)
            values = compute_metrics(labels, scores, predicted, data.classes, data.positive)
            metrics |= {f"{part}_{name}": value for name, value in values.items()}
        threshold = None
        if (k := data.positive) is not None:
            val = scored["val"]
            truth = indicators(val.labels, len(data.classes))[:, k]
            threshold = choose_threshold(truth, val.scores[:, k], self._plan.spec.analysis.specificity)
        return TrialResult(trial, "finished", record.facts, scored, metrics, notes, threshold)
