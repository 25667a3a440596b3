"""All the metrics of a set of predictions: by image, at the clinical threshold, and by patient."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from study.analysis.clinical import AtThreshold, Patients
from study.analysis.scored import Scored
from study.config.metric_names import PATIENT_METRICS, THRESHOLD_METRICS
from study.data.summary import DataSummary
from trainables.metrics import Measurement, indicators, metric_names


class Measures(Protocol):
    def values(self) -> np.ndarray: ...

    def influences(self) -> np.ndarray:
        """(metrics, cases): the derivative of each value by each case's weight."""


class Family(NamedTuple):
    """Metrics computed together. `names` belong to the first rows of `measures`, and `cases` to its columns."""

    names: list[str]
    measures: Measures
    cases: np.ndarray

    def values(self) -> dict[str, float]:
        return dict(zip(self.names, self.measures.values().tolist(), strict=False))


class Measurer:
    """`patients` has a number for each case's patient. Without it there are no metrics by patient."""

    def __init__(self, data: DataSummary, patients: np.ndarray | None, pooling: str) -> None:
        self._data = data
        self._patients = None if patients is None else Patients(patients, data, pooling)

    def by_name(self, scored: Scored) -> dict[str, float]:
        return {name: value for family in self.families(scored) for name, value in family.values().items()}

    def families(self, scored: Scored) -> Iterator[Family]:
        """A family that is added here reaches every table, with its intervals."""
        data = self._data
        yield Family(metric_names(data.classes), self._measurement(scored), scored.cases)
        if scored.above is not None:
            truth = indicators(scored.labels, len(data.classes))[:, data.positive]
            yield Family(list(THRESHOLD_METRICS), AtThreshold(truth, scored.above), scored.cases)
        if self._patients:
            pooled = self._patients.pool(scored)
            yield Family(list(PATIENT_METRICS), self._measurement(pooled), pooled.cases)

    def _measurement(self, scored: Scored) -> Measurement:
        return Measurement(scored.labels, scored.scores, scored.predicted, self._data.positive)
