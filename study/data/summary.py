"""What is safe to share about a dataset: counts, and never a file's name or a patient's id."""

from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: Literal["note", "warning"]
    message: str
    count: int


# A finding with the rows that it concerns. The rows are for the audit alone.
Flagged = tuple[Finding, np.ndarray]


@dataclass(frozen=True)
class DataSummary:
    """`positive` indexes `classes`. `fingerprint` changes with any pixel or label, and not with the views."""

    name: str
    fingerprint: str
    classes: tuple[str, ...]
    positive: int | None
    multilabel: bool
    images: int
    groups: int
    counts: dict[str, int]
    findings: tuple[Finding, ...] = ()
