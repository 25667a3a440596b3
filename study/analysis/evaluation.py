"""evaluation.parquet: every absolute score, in one tidy table."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pandas as pd

from study.analysis.calibration import Calibration
from study.analysis.caveats import marks
from study.analysis.cohorts import CohortEvidence
from study.analysis.evidence import Evidence, Score
from study.analysis.majority import MAJORITY
from study.analysis.matching import protocol_of
from study.analysis.outcomes import Outcomes
from study.analysis.scored_sets import ScoredSet
from study.analysis.selection import best_cell
from study.analysis.subgroup_scores import TOO_SMALL, Subgroup

_COLUMNS = {
    **dict.fromkeys(("cell", "cell_name", "cohort", "subgroup", "metric"), "str"),
    **dict.fromkeys(Score._fields, "float64"),
    **{"cases": "int64", "patients": "int64", "caveats": "str"},
}


class Evaluated(NamedTuple):
    """One cell's scores on one set of cases. `sizes` counts those cases and their patients."""

    cell: str
    cell_name: str
    cohort: str
    subgroup: str
    scores: dict[str, Score]
    sizes: tuple[int, int]
    caveats: str


def evaluation_frame(
    results: Outcomes,
    evidence: Evidence,
    cohorts: Iterable[CohortEvidence],
    calibrations: Iterable[Calibration],
    subgroups: Iterable[Subgroup],
) -> pd.DataFrame:
    sets = [_on_test_set(results, evidence), *(_on_cohort(results, cohort) for cohort in cohorts)]
    sets += _of_calibration(results, calibrations), _of_subgroups(results, evidence, subgroups)
    rows = [
        (found.cell, found.cell_name, found.cohort, found.subgroup, metric, *score, *found.sizes, found.caveats)
        for found in itertools.chain(*sets)
        for metric, score in found.scores.items()
    ]
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)


def _on_test_set(results: Outcomes, evidence: Evidence) -> Iterator[Evaluated]:
    plan, sizes = results.plan, evidence.bootstrap.sizes
    for cell in plan.cells.values():
        if trials := {repeat: trial.scored["test"] for repeat, trial in results.finished[cell.id].items()}:
            yield Evaluated(cell.id, cell.name, "test", "", evidence.scores(cell), sizes(trials), marks(plan, [cell]))
    # Each protocol has test sets of its own.
    for protocol in results.protocols:
        if trials := evidence.majority_trials(protocol):
            caveats = marks(plan, (cell for cell in plan.cells.values() if protocol_of(cell) == protocol))
            scores = evidence.majority_scores(protocol)
            yield Evaluated(f"majority-{protocol}", MAJORITY, "test", "", scores, sizes(trials), caveats)


def _on_cohort(results: Outcomes, cohort: CohortEvidence) -> Iterator[Evaluated]:
    if not cohort.majority_trials:
        return
    plan, sizes = results.plan, cohort.bootstrap.sizes(cohort.majority_trials)
    for cell in plan.cells.values():
        if scores := cohort.scores(cell):
            yield Evaluated(cell.id, cell.name, cohort.name, "", scores, sizes, marks(plan, [cell], [cohort.name]))
    scores, caveats = cohort.majority_scores(), marks(plan, [], [cohort.name])
    yield Evaluated(f"majority-{results.protocols[0]}", MAJORITY, cohort.name, "", scores, sizes, caveats)


def _of_calibration(results: Outcomes, calibrations: Iterable[Calibration]) -> Iterator[Evaluated]:
    for own in calibrations:
        scored, cell = own.scored, own.scored.cell
        sizes = scored.bootstrap.sizes(scored.trials)
        yield Evaluated(cell.id, cell.name, scored.cohort, "", own.scores, sizes, _marks(results, scored))


def _of_subgroups(results: Outcomes, evidence: Evidence, subgroups: Iterable[Subgroup]) -> Iterator[Evaluated]:
    """The majority class is scored on the leader's subgroups."""
    leader = best_cell(results)
    for own in subgroups:
        cell, caveats = own.scored.cell, _marks(results, own.scored)
        if own.is_too_small:
            caveats = "; ".join(filter(None, [TOO_SMALL, caveats]))
        found = Evaluated(cell.id, cell.name, own.scored.cohort, own.name, own.scores(), own.sizes, caveats)
        yield found
        if cell is leader:
            protocol = protocol_of(cell)
            scores = own.scores(evidence.majority(protocol))
            yield found._replace(cell=f"majority-{protocol}", cell_name=MAJORITY, scores=scores)


def _marks(results: Outcomes, scored: ScoredSet) -> str:
    return marks(results.plan, [scored.cell], {scored.cohort} & results.plan.cohorts.keys())
