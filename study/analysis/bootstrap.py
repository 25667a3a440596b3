"""From some trials' predictions to each metric's value and interval. Every interval in medsweep starts here.

The patient bootstrap is computed in closed form, as the infinitesimal jackknife: a resample moves a score by the sum of
the drawn patients' influences, so the variance over all resamples is the sum of their squares.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from study.analysis.clinical import patient_codes
from study.analysis.measurer import Measurer
from study.analysis.scored import Scored
from study.analysis.statistics import Estimate
from study.config.metric_names import by_image, lowest
from study.data.summary import DataSummary
from trainables.metrics import CLASS_METRICS, averaged_classes, indicators, metric_names


@dataclass(frozen=True)
class Scores:
    """Metrics of one cell on one set of cases. Each array has a row per metric.

    Attributes:
        value: The mean over repeats. A repeat's folds are pooled, and scored as one set.
        by_trial: Each trial's own value.
        influence: Each group's influence on `value`.
        support: The number of groups that the metric rests on, such as those of its class for a sensitivity.
        is_random: Whether another seed would give other predictions.
        test_share: The share of the cases that a trial predicts, or 0 if all trials predict the same ones.
    """

    names: list[str]
    value: np.ndarray
    by_trial: np.ndarray
    influence: np.ndarray
    support: np.ndarray
    folds: int
    is_random: bool
    test_share: float

    def estimate(self) -> Estimate:
        """Of every metric at once: `mean` and both ends of `interval` are arrays in the order of `names`."""
        least = np.array(list(map(lowest, self.names)))
        variance = np.where(np.isnan(self.value), np.nan, np.square(self.influence).sum(1))
        design = self.folds > 1, self.is_random, least, self.test_share
        return Estimate.of(self.value, self.by_trial, variance, self.support, *design)

    def only(self, metric: str) -> "Scores":
        row = [self.names.index(metric)]
        arrays = {name: array[row] for name, array in vars(self).items() if isinstance(array, np.ndarray)}
        return replace(self, names=[metric], **arrays)  # type: ignore[arg-type]


def weighted_sum(parts: Sequence[Scores], weights: Sequence[float]) -> Scores:
    """A difference or an average of cells. They must have the same metrics, and trials of the same repeats."""

    def summed(name: str) -> np.ndarray:
        return np.sum([weight * getattr(part, name) for part, weight in zip(parts, weights, strict=True)], axis=0)

    return replace(
        parts[0],
        value=summed("value"),
        by_trial=summed("by_trial"),
        influence=summed("influence"),
        support=np.min([part.support for part in parts], axis=0),
        is_random=any(part.is_random for part in parts),
    )


class PatientBootstrap:
    """Resamples the groups of one dataset. `cases` is its table of cases, with the columns `patient` and `group`.

    Example:
        >>> scores = PatientBootstrap(data, cases, "mean").scores({0: first, 1: second, 2: third})
        >>> low, high = scores.estimate().interval
    """

    def __init__(self, data: DataSummary, cases: pd.DataFrame, pooling: str) -> None:
        self._data = data
        self._group_of, groups = pd.factorize(cases["group"])
        self._groups = len(groups)
        codes = patient_codes(cases["patient"])
        self._measurer = Measurer(data, codes, pooling)
        # Where an image has no patient id, its group stands in for the patient.
        self._patient_of = self._group_of
        if codes is not None:
            self._patient_of = np.where(cases["patient"].isna(), self._group_of, self._groups + codes)

    def scores(
        self,
        trials: Mapping[int, Scored],
        folds: int = 1,
        is_deterministic: bool = False,
        measurer: Measurer | None = None,
    ) -> Scores:
        """Every metric that the predictions allow.

        Args:
            trials: Each trial's predictions by its `repeat`. There must be one or more, and none may be empty.
            folds: This many consecutive trials predict different cases, and are pooled. It is 1 for cases that every
                trial predicts, as in another cohort.
            is_deterministic: Whether the method declares that a seed has no effect.
            measurer: Gives other metrics than the usual ones.
        """
        measurer = measurer or self._measurer
        passes = defaultdict(list)
        for repeat, scored in trials.items():
            passes[repeat // folds].append(scored)
        values: list[dict[str, float]] = []
        influence: dict[tuple[str, ...], np.ndarray] = {}
        for parts in passes.values():
            values.append({})
            for family in measurer.families(Scored.joined(parts)):
                values[-1] |= family.values()
                with np.errstate(invalid="ignore", divide="ignore"):
                    by_case = family.measures.influences()[: len(family.names)] * (len(parts) / len(trials))
                    if (key := tuple(family.names)) in influence:
                        influence[key] += self._by_group(by_case, family.cases)
                    else:
                        influence[key] = self._by_group(by_case, family.cases)
        names = [name for family in influence for name in family]
        by_trial = values if folds == 1 else list(map(measurer.by_name, trials.values()))
        return Scores(
            names,
            value=np.average(_table(names, values), axis=1, weights=list(map(len, passes.values()))),
            by_trial=_table(names, by_trial),
            influence=np.concatenate(list(influence.values())),
            support=self._support(names, Scored.joined(list(trials.values()))),
            folds=folds,
            is_random=_is_random(list(trials.values()), is_deterministic),
            test_share=1 / folds if folds > 1 else share_tested([x.cases for x in trials.values()], self._group_of),
        )

    def sizes(self, trials: Mapping[int, Scored]) -> tuple[int, int]:
        """The number of cases that any of the trials predicts, and of their patients."""
        cases = np.unique(np.concatenate([scored.cases for scored in trials.values()]))
        return len(cases), len(np.unique(self._patient_of[cases]))

    def _by_group(self, values: np.ndarray, cases: np.ndarray) -> np.ndarray:
        """(rows, groups): the sums of each row of `values` over each group's cases."""
        places = np.arange(len(values))[:, None] * self._groups + self._group_of[cases]
        return np.bincount(places.ravel(), values.ravel(), len(values) * self._groups).reshape(len(values), -1)

    def _support(self, names: list[str], scored: Scored) -> np.ndarray:
        data = self._data
        truth, called = (indicators(given, len(data.classes)).T for given in (scored.labels, scored.predicted))
        of_class, others, predicted = (
            np.count_nonzero(self._by_group(mask, scored.cases), axis=1) for mask in (truth, ~truth, called)
        )
        everyone = np.count_nonzero(np.bincount(self._group_of[scored.cases]))
        by_class = dict.fromkeys(CLASS_METRICS, of_class)
        by_class |= {"precision": predicted, "specificity": others, "auc": np.minimum(of_class, others)}

        def of_average(counts: np.ndarray) -> float:
            """The size of one sample whose mean is as precise as the mean of several samples' means."""
            return min(len(counts) ** 2 / float((1 / counts.clip(1)).sum()), int(everyone)) if len(counts) else 0

        averaged = averaged_classes(of_class > 0, data.positive, data.multilabel)
        found = {name: of_average(counts[averaged]) for name, counts in by_class.items()}
        found |= dict.fromkeys(("balanced_accuracy", "mcc"), of_average(of_class[of_class > 0]))
        own = np.column_stack(list(by_class.values())).ravel()
        found |= zip(metric_names(data.classes)[-len(own) :], own.tolist(), strict=True)
        if data.positive is not None:
            found |= {"threshold_sensitivity": of_class[data.positive], "threshold_specificity": others[data.positive]}
        return np.array([found.get(by_image(name), everyone) for name in names], float)


def share_tested(tests: Sequence[np.ndarray], cases: Sized) -> float:
    """The share of the cases in each of these test sets, or 0 if they are all the same."""
    is_fixed = all(np.array_equal(tests[0], other) for other in tests[1:])
    return 0.0 if is_fixed else sum(map(len, tests)) / len(tests) / len(cases)


def _table(names: list[str], columns: list[dict[str, float]]) -> np.ndarray:
    return np.array([[column.get(name, np.nan) for column in columns] for name in names])


def _is_random(trials: list[Scored], is_deterministic: bool) -> bool:
    """Several trials show it by their scores. Of a single one, only its method can tell."""
    first, *others = trials
    return not all(np.array_equal(first.scores, other.scores) for other in others) if others else not is_deterministic
