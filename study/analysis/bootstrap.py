"""A metric on resamples of the test patients, from the stored predictions."""

import itertools

import numpy as np

from study.analysis.trials import Scored
from study.data.summary import DataSummary
from trainables.metrics import Tally, compute_metric

RESAMPLES = 1000


class PatientBootstrap:
    """One set of resamples for all cells and repeats: a patient who is drawn twice counts twice wherever tested.

    `groups` has each case's group, and `tested` the cases that are in any test set.
    """

    def __init__(self, data: DataSummary, groups: np.ndarray, tested: np.ndarray, seed: int) -> None:
        members = np.unique(groups[tested])
        self.patients = len(members)
        self._data = data
        self._patient_of = np.searchsorted(members, groups)
        rng = np.random.default_rng(seed)
        self._weights = np.empty((self.patients, RESAMPLES), np.float32)
        for column in self._weights.T:
            column[:] = np.bincount(rng.integers(self.patients, size=self.patients), minlength=self.patients)

    def resample(self, scored: Scored, metric: str) -> np.ndarray:
        """One value per resample; NaN where the metric is undefined on it."""
        tally = _WeightedTally(self._patient_of[scored.cases], self._weights)
        data = self._data
        return compute_metric(
            metric, tally, scored.labels, scored.scores, scored.predicted, data.classes, data.positive
        )


class _WeightedTally(Tally):
    """Counts a case as often as its patient was drawn. `weights` is (patients, resamples)."""

    def __init__(self, patient_of: np.ndarray, weights: np.ndarray) -> None:
        self._patient_of = patient_of
        self._weights = weights

    def count(self, mask: np.ndarray) -> np.ndarray:
        cases = np.bincount(self._patient_of[mask], minlength=len(self._weights)).astype(np.float32)
        return np.einsum("p,pr->r", cases, self._weights).astype(float)  # `@` would wake BLAS's threads for this.

    def histogram(self, cases: np.ndarray, bins: np.ndarray, size: int) -> np.ndarray:
        from scipy.sparse import csr_array

        starts = np.append(0, np.bincount(bins, minlength=size).cumsum())
        patients = self._patient_of[cases[np.argsort(bins)]]
        return csr_array((np.ones(len(bins), np.float32), patients, starts), (size, len(self._weights))) @ self._weights

    def accumulate(self, counts: np.ndarray) -> np.ndarray:
        """In place. NumPy's `cumsum` walks down each column, which is several times slower."""
        for earlier, row in itertools.pairwise(counts):
            row += earlier
        return counts
