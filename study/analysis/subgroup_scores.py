"""Every metric within each subgroup, such as the women of the test set."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from study.analysis.evidence import Score
from study.analysis.majority import Majority
from study.analysis.scored import Scored
from study.analysis.scored_sets import ScoredSet
from study.data.subgroups import FEWEST_PATIENTS, subgroups
from trainables.metrics import indicators, metric_names

TOO_SMALL = "too few patients to score"


@dataclass(frozen=True)
class Subgroup:
    """`scored` has the predictions for this subgroup alone. `sizes` counts its cases and their patients."""

    name: str
    scored: ScoredSet
    sizes: tuple[int, int]

    @property
    def is_too_small(self) -> bool:
        return self.sizes[1] < FEWEST_PATIENTS

    def images_of(self, label: int) -> int:
        """The number of its cases that are of this class."""
        every = Scored.joined(list(self.scored.trials.values()))
        return len(np.unique(every.cases[indicators(every.labels, len(self.scored.data.classes))[:, label]]))

    def scores(self, majority: Majority | None = None) -> dict[str, Score]:
        """The cell's, or those of the `majority` class. All are undefined if the subgroup is too small."""
        if self.is_too_small:
            return dict.fromkeys(metric_names(self.scored.data.classes), Score())
        trials = self.scored.trials
        if majority:
            trials = {repeat: majority.predict(scored) for repeat, scored in trials.items()}
        return self.scored.scores(trials, is_constant=majority is not None)


def divided(sets: Iterable[ScoredSet]) -> Iterator[Subgroup]:
    """Each of `sets`, in its subgroups."""
    known: dict[tuple[str, bytes], list[tuple[str, np.ndarray]]] = {}
    for whole in sets:
        rows = np.unique(np.concatenate([scored.cases for scored in whole.trials.values()]))
        if (key := (whole.cohort, rows.tobytes())) not in known:  # Most cells have the same cases.
            known[key] = list(subgroups(whole.cases, rows))
        for name, members in known[key]:
            parts = {repeat: _among(scored, members) for repeat, scored in whole.trials.items()}
            trials = {repeat: part for repeat, part in parts.items() if len(part.cases)}
            yield Subgroup(name, replace(whole, trials=trials), whole.bootstrap.sizes(trials))


def _among(scored: Scored, members: np.ndarray) -> Scored:
    kept = np.isin(scored.cases, members)
    return Scored(*(array[kept] for array in vars(scored).values() if array is not None))
