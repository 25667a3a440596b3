"""Which picture and patient each row of stored pixels is. It tells later studies what a fit has seen.

A roster is kept among the store's splits, under the key of its pixels, so `study clean` keeps it as long as them.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from study.data.dataset import Dataset
from study.data.patients.overlap import same_patients
from study.store.entries import Store


@dataclass(frozen=True)
class Roster:
    """A row per case: `content`, the hash of its pixels before any preprocessing, and the dataset's `stated_ids`."""

    table: pd.DataFrame

    @classmethod
    def of(cls, dataset: Dataset) -> "Roster":
        assert dataset.survey, "the dataset must come from load_dataset"
        return cls(dataset.stated_ids.assign(content=dataset.survey.content.astype(str)).astype("str"))

    @classmethod
    def load(cls, store: Store, pixels: str) -> "Roster | None":
        entry = store.read("splits", pixels)
        return cls(pd.DataFrame(entry.metadata["columns"], dtype="str")) if entry else None

    def save(self, store: Store, pixels: str) -> None:
        stored = Roster.load(store, pixels)
        if stored is None or not stored.table.equals(self.table):
            columns = {name: column.to_numpy(object, na_value=None).tolist() for name, column in self.table.items()}
            store.write("splits", pixels, {"columns": columns}, {})

    def among(self, other: "Roster", rows: np.ndarray) -> np.ndarray:
        """A mask of the cases whose picture or patient is in those `rows` of `other`."""
        seen = other.table.iloc[rows]
        # Only the whole of both datasets shows whether their ids are equal by chance.
        is_known = same_patients(self.table, other.table)[0]
        is_seen = np.logical_or(*same_patients(self.table, seen))
        return (is_known & is_seen) | self.table["content"].isin(seen["content"]).to_numpy()
