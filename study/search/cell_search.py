"""The search for each cell of the grid, and the candidate cells that it ends in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from study.analysis.trials import NOT_TUNED
from study.base.hashing import digest
from study.config.grid import GridPoint
from study.config.sections import CANDIDATE
from study.plan.planned import PlannedStudy
from study.plan.planner import Planner
from study.search.journal import Journal
from study.search.space import probes


@dataclass(frozen=True)
class CellSearch:
    """`budget` is its number of trials. `id` changes with anything that makes earlier trials incomparable."""

    id: str
    point: GridPoint
    budget: int


def cell_searches(planner: Planner) -> list[CellSearch]:
    """Empty if the study has no search. A cell whose method has none of the searched parameters gets no trials."""
    spec = planner.spec
    if spec.search is None:
        return []
    rules = spec.search.model_dump(include={"space", "stop_early"})
    searches = []
    for point in planner.points:
        plan = planner.plan(probes(point, spec), repeats=1)
        tried = [(trial.fit, plan.cells[trial.cell].params) for trial in plan.trials]
        applies = any(name in params for _, params in tried for name in spec.search.space)
        budget = spec.search.trials if applies else 0
        searches.append(CellSearch(digest(point.axes, tried, rules, spec.select)[:10], point, budget))
    return searches


def plan_study(planner: Planner) -> PlannedStudy:
    """The plan as far as it is known. Until a search has ended, each cell stands in for its candidates."""
    points = planner.points
    if searches := cell_searches(planner):
        journal = Journal.load(planner.folder)
        if is_complete(searches, journal):
            points = candidates(searches, journal, planner)
    return PlannedStudy(planner.plan(points), planner)


def is_complete(searches: Sequence[CellSearch], journal: Journal) -> bool:
    return all(len(journal.ended(search.id, search.budget)) == search.budget for search in searches)


def candidates(searches: Sequence[CellSearch], journal: Journal, planner: Planner) -> list[GridPoint]:
    """Each cell's best distinct proposals that trained to the end, best first, on the new axis `candidate`.

    If none did, the cell is `NOT_TUNED`, and its trials count as failed. They try its first proposal, for the cause.
    """
    spec = planner.spec
    assert spec.search
    points = []
    for search in searches:
        ended = journal.ended(search.id, search.budget)
        finished = sorted((a for a in ended if a.status == "finished"), key=lambda a: (-(a.value or 0), a.number))
        distinct = list({digest(attempt.params): attempt.params for attempt in finished}.values())
        ranked: dict[int | str, dict] = dict(enumerate(distinct[: spec.search.confirm], 1))
        if not ranked:
            ranked = {NOT_TUNED: ended[0].params} if ended else {1: {}}
        for rank, params in ranked.items():
            points.append(replace(search.point.having(params, spec), axes=search.point.axes | {CANDIDATE: rank}))
    return points
