"""One trial's predictions and metrics, from its fit's record."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from study.analysis.clinical import choose_threshold
from study.analysis.measurer import Measurer
from study.analysis.scored import Scored
from study.base.exits import exit_as_error
from study.base.source_code import import_from
from study.config.sections import CANDIDATE
from study.plan.plan import Plan, Trial
from study.store.entries import Store
from study.store.records import Record
from trainables.metrics import indicators

PARTS = ("val", "test")

NOT_TUNED = "not tuned"
"""On the axis `candidate`, the value of a cell whose search had no proposal that trained to the end."""


@dataclass(frozen=True)
class TrialResult:
    """A trial that is `pending`, `failed` with an `error`, or `finished`. Only a finished one has the other fields.

    Attributes:
        record: The fit's record, without its history and arrays.
        scored: The predictions for `val` and `test`.
        metrics: By names such as `val_auc` and `test_auc`.
        threshold: Chosen on validation. A score of the positive class above it counts as positive.
        curves: The epochs, and the losses and the `select` metric at each.
        is_deterministic: Whether the method says that a seed does not change its result.
        external: The predictions for each external cohort that has been scored.
        external_errors: For a cohort that could not be scored, the cause.
    """

    trial: Trial
    status: str
    error: str | None = None
    record: Record | None = None
    scored: dict[str, Scored] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    threshold: float | None = None
    curves: dict[str, np.ndarray] = field(default_factory=dict)
    is_deterministic: bool = False
    external: dict[str, Scored] = field(default_factory=dict)
    external_errors: dict[str, str] = field(default_factory=dict)


class _Undecided(Exception):
    """Stored outputs could not be turned into predictions."""


class TrialReader:
    """`patients` has a number for each case's patient. Without it there are no metrics by patient."""

    def __init__(self, store: Store, plan: Plan, patients: np.ndarray | None = None) -> None:
        self._store = store
        self._plan = plan
        self._measurer = Measurer(plan.data, patients, plan.spec.analysis.patient_pooling)
        self._split = functools.cache(lambda key: store.read("splits", key))
        import_from(plan.imports)

    def read(self, trial: Trial) -> TrialResult:
        """In a study with a search, only a cell that the search has tuned can have a result."""
        candidate = self._plan.cells[trial.cell].axes.get(CANDIDATE)
        if self._plan.spec.search is None or candidate not in (None, NOT_TUNED):
            return self.read_fit(trial)
        if candidate is None:
            return TrialResult(trial, "pending")
        cause = self.read_fit(trial).error or "run the study again to retry them"
        return TrialResult(trial, "failed", f"no proposal of its search finished; {cause}")

    def read_fit(self, trial: Trial) -> TrialResult:
        fit, data = self._plan.fits[trial.fit], self._plan.data
        record = self._store.record(fit.key)
        split = self._split(fit.split)
        if record is None or split is None:
            progress = self._store.progress(fit.key)
            error = progress.error if progress else None
            return TrialResult(trial, "pending" if error is None else "failed", error)

        # Late, so that a process with no finished trial to read is spared PyTorch.
        from study.config.params import find_method
        from trainables import Task
        from trainables.engine.checks import checked_decisions

        method = find_method(fit.method)
        config = method.Config.from_params(self._plan.cells[trial.cell].params)
        labels, task, notes = split.arrays["labels"], Task(**fit.task), record.notes

        def decide(outputs: np.ndarray, cases: np.ndarray, labels: np.ndarray) -> Scored:
            if len(outputs) != len(cases):
                raise _Undecided("its stored outputs do not have a row for each image")
            try:
                with exit_as_error():
                    return Scored(cases, labels[cases], *checked_decisions(method, config, task, outputs, notes))
            except Exception as error:  # The user's code runs here with this cell's parameters, which training lacked.
                raise _Undecided(f"{type(error).__name__}: {error}") from None

        try:
            scored = {part: decide(record.outputs[part], split.arrays[part], labels) for part in PARTS}
        except _Undecided as error:
            return TrialResult(trial, "failed", str(error))
        external, errors = self._cohorts(fit.key, record, decide)
        threshold = self._threshold(scored["val"])
        for sets in (scored, external) if threshold is not None else ():
            sets |= {name: replace(s, above=s.scores[:, data.positive] > threshold) for name, s in sets.items()}
        metrics = {f"{part}_{k}": v for part in PARTS for k, v in self._measurer.by_name(scored[part]).items()}
        curves = _curves(record.history, f"val_{fit.select}")
        # The histories and outputs of thousands of trials would take gigabytes.
        record = replace(record, history=[], outputs={}, notes={})
        return TrialResult(
            trial,
            "finished",
            None,
            record,
            scored,
            metrics,
            threshold,
            curves,
            method.is_deterministic,
            external,
            errors,
        )

    def _cohorts(
        self, fit: str, record: Record, decide: Callable[..., Scored]
    ) -> tuple[dict[str, Scored], dict[str, str]]:
        """The predictions for each cohort, and the cause for each that failed. One that waits is in neither."""
        external, errors = {}, {}
        for name, job in self._plan.evaluations(fit).items():
            entry = self._store.read_for(record, "evaluations", job.key)
            cohort = self._split(self._plan.cohorts[name].labels)
            if entry and "error" in entry.metadata:
                errors[name] = entry.metadata["error"]
            elif entry and cohort:
                labels = cohort.arrays["labels"]
                try:
                    external[name] = decide(entry.arrays["outputs"], np.arange(len(labels)), labels)
                except _Undecided as error:
                    errors[name] = str(error)
        return external, errors

    def _threshold(self, val: Scored) -> float | None:
        data = self._plan.data
        if data.positive is None:
            return None
        truth = indicators(val.labels, len(data.classes))[:, data.positive]
        return choose_threshold(truth, val.scores[:, data.positive], *self._plan.spec.analysis.target)


def _curves(history: list[dict[str, float]], selected: str) -> dict[str, np.ndarray]:
    names = dict.fromkeys(name for row in history[:1] + history[-1:] for name in row)
    wanted = (name for name in names if name in ("epoch", selected) or name.startswith("loss_"))
    return {name: np.array([row.get(name, np.nan) for row in history], np.float32) for name in wanted}
