"""An external cohort in a plan, and the jobs that score it."""

from dataclasses import dataclass

from study.base.hashing import digest
from study.data.summary import DataSummary
from study.plan.fit import Fit


@dataclass(frozen=True)
class Cohort:
    """`labels` is a key among the store's splits. `pixels` has the key of the cohort's pixels for each fit's key."""

    data: DataSummary
    labels: str
    pixels: dict[str, str]


@dataclass(frozen=True)
class Evaluation:
    """A job that scores further images with a finished fit. Labels are no part of it."""

    fit: Fit
    pixels: str

    @property
    def key(self) -> str:
        return digest(self.fit.key, self.pixels)
