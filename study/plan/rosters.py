"""Which picture and patient each row of stored pixels is, as hashes. It tells later studies what a fit has seen.

A roster is kept among the store's splits, under the key of its pixels, so `study clean` keeps it as long as them.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from study.data.dataset import Dataset
from study.store.entries import Store

_UNKNOWN = 0


@dataclass(frozen=True)
class Roster:
    """A hash of each case's pixels before any preprocessing, and one of its patient's id."""

    content: np.ndarray
    patient: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset) -> "Roster":
        assert dataset.survey, "the dataset must come from load_dataset"
        patients = dataset.stated_ids["patient"].fillna(dataset.stated_ids["header"])  # Never an inferred id.
        hashes = pd.util.hash_array(patients.to_numpy(object))
        return cls(dataset.survey.content, np.where(patients.isna(), _UNKNOWN, hashes))

    @classmethod
    def load(cls, store: Store, pixels: str) -> "Roster | None":
        entry = store.read("splits", pixels)
        return cls(**entry.arrays) if entry else None

    def save(self, store: Store, pixels: str) -> None:
        stored = Roster.load(store, pixels)
        if stored is None or not all(map(np.array_equal, vars(stored).values(), vars(self).values())):
            store.write("splits", pixels, {}, vars(self))

    def among(self, other: "Roster", rows: np.ndarray) -> np.ndarray:
        """A mask of the cases whose picture or patient is in those `rows` of `other`."""
        same_patient = np.isin(self.patient, other.patient[rows]) & (self.patient != _UNKNOWN)
        return same_patient | np.isin(self.content, other.content[rows])
