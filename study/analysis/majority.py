"""The trivial reference: always predict what most training images are."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from study.analysis.outcomes import Outcomes
from study.analysis.scored import Scored
from study.data.readers.image_list import label_of

MAJORITY = "majority class"


@dataclass(frozen=True)
class Majority:
    """`called` is a mask of the predicted classes, and `label` names them."""

    label: str
    called: np.ndarray

    @classmethod
    def of(cls, results: Outcomes, protocol: str) -> "Majority":
        """On multi-label data it predicts each finding that over half of the training images have."""
        data, splits = results.plan.data, results.splits
        counts = splits["label"][(splits["split"] == "train") & (splits["protocol"] == protocol)].value_counts()
        if data.multilabel:
            having = counts @ pd.Series(counts.index, counts.index).str.get_dummies("|")
            called = 2 * having.reindex(data.classes, fill_value=0).to_numpy() > counts.sum()
        else:
            called = np.arange(len(data.classes)) == counts.reindex(data.classes, fill_value=0).argmax()
        return cls(label_of(np.compress(called, data.classes).tolist()), called)

    def predict(self, scored: Scored) -> Scored:
        """Its own predictions for the same cases."""
        called = np.tile(self.called, (len(scored.cases), 1))
        predicted = called if scored.labels.ndim == 2 else called.argmax(1)
        return Scored(scored.cases, scored.labels, called.astype(float), predicted)
