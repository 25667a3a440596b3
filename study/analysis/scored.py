"""One trial's predictions for a set of cases."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scored:
    """Each array has a row per case.

    Attributes:
        cases: Positions in a table of cases.
        above: Whether the positive class's score is above the trial's threshold. None if it has no threshold.
    """

    cases: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    predicted: np.ndarray
    above: np.ndarray | None = None

    @classmethod
    def joined(cls, parts: Sequence["Scored"]) -> "Scored":
        if len(parts) == 1:
            return parts[0]
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.concatenate(arrays) for arrays in columns if all(array is not None for array in arrays)))
