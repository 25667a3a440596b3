"""A metric on resamples of the test patients, from the stored predictions."""

import itertools
from typing import Literal

import numpy as np

from study.analysis.metrics import indicators, metric_classes
from study.analysis.trials import Scored
from study.data.summary import DataSummary

RESAMPLES = 1000


class PatientBootstrap:
    """One set of resamples for all cells and repeats: a patient who is drawn twice counts twice wherever tested.

    `groups` has each image's group, and `tested` the images that are in any test set.
    """

    def __init__(self, data: DataSummary, groups: np.ndarray, tested: np.ndarray, seed: int) -> None:
        members = np.unique(groups[tested])
        self.patients = len(members)
        self._data, self._member = data, np.searchsorted(members, groups)
        rng = np.random.default_rng(seed)
        self._weights = np.empty((self.patients, RESAMPLES), np.float32)
        for column in self._weights.T:
            column[:] = np.bincount(rng.integers(self.patients, size=self.patients), minlength=self.patients)

    def resample(self, scored: Scored, metric: str) -> np.ndarray:
        """A value a resample; NaN where the metric is undefined on it."""
        members, classes = self._member[scored.rows], len(self._data.classes)
        truth, called = indicators(scored.labels, classes), indicators(scored.predicted, classes)
        kind, averaged = metric_classes(metric, truth, self._data.classes, self._data.positive, self._data.multilabel)
        with np.errstate(invalid="ignore", divide="ignore"):
            if kind == "accuracy":
                return self._count(members[(truth == called).all(1)]) / self._count(members)
            if kind in ("auc", "average_precision"):
                return np.mean([self._ranked(kind, members, truth[:, k], scored.scores[:, k]) for k in averaged], 0)
            return np.mean([self._counted(kind, members, truth[:, k], called[:, k]) for k in averaged], 0)

    def _count(self, members: np.ndarray) -> np.ndarray:
        images = np.bincount(members, minlength=self.patients).astype(np.float32)
        return np.einsum("p,pr->r", images, self._weights).astype(float)  # `@` would wake BLAS's threads for this.

    def _counted(self, kind: str, members: np.ndarray, truth: np.ndarray, called: np.ndarray) -> np.ndarray:
        if kind == "specificity":
            return self._count(members[~truth & ~called]) / self._count(members[~truth])
        totals = {"precision": [called], "sensitivity": [truth], "f1": [called, truth]}[kind]
        return self._count(members[truth & called]) / np.mean([self._count(members[mask]) for mask in totals], 0)

    def _ranked(self, kind: str, members: np.ndarray, truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Both areas need only the weight that lies above each distinct score of a positive."""
        from scipy.sparse import csr_array

        levels = np.unique(-scores[truth])

        def tally(mask: np.ndarray, *sides: Literal["left", "right"]) -> np.ndarray:
            """The weight of the `mask` images at each level, or just above it; the last row has what is below all.

            A tie goes to its own level from the left, and to the next from the right.
            """
            bins = np.concatenate([np.searchsorted(levels, -scores[mask], side) for side in sides])
            order, starts = np.argsort(bins), np.append(0, np.bincount(bins, minlength=len(levels) + 1).cumsum())
            shares, columns = np.full(len(bins), 1 / len(sides), np.float32), np.tile(members[mask], len(sides))[order]
            return csr_array((shares, columns, starts), (len(levels) + 1, self.patients)) @ self._weights

        gained = tally(truth, "left")[:-1]
        if kind == "average_precision":
            hits, false = _accumulate(gained.copy()), _accumulate(tally(~truth, "left")[:-1])
            return (gained * hits / np.maximum(hits + false, 1)).sum(0, dtype=float) / gained.sum(0)
        beaten_by = _accumulate(tally(~truth, "left", "right"))
        return 1 - np.einsum("lr,lr->r", gained, beaten_by[:-1]).astype(float) / gained.sum(0) / beaten_by[-1]


def _accumulate(rows: np.ndarray) -> np.ndarray:
    """`cumsum(0)` in place. NumPy's own walks down each column, which is several times slower."""
    for earlier, row in itertools.pairwise(rows):
        row += earlier
    return rows
