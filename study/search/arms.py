"""The arms of a search, and the cells that they end in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from study.digest import digest
from study.grid import Point
from study.planner import Planner
from study.search.journal import Journal
from study.search.space import probes


@dataclass(frozen=True)
class Arm:
    """`id` changes with anything that would make earlier attempts incomparable, but not with the budget."""

    id: str
    point: Point
    budget: int


def find_arms(points: list[Point], planner: Planner) -> list[Arm]:
    """An arm whose method has none of the searched parameters has nothing to try."""
    spec, scratch = planner.spec, planner.fresh()
    assert spec.search
    rules = spec.search.model_dump(include={"space", "stop_early"})
    arms = []
    for point in points:
        tried = [(scratch.fit(p.resolved, 0, p.name).key, p.resolved.params) for p in probes(point, spec)]
        applies = any(name in params for _, params in tried for name in spec.search.space)
        arms.append(Arm(digest(point.axes, tried, rules, spec.select)[:10], point, spec.search.trials * applies))
    return arms


def is_complete(arms: Sequence[Arm], journal: Journal) -> bool:
    return all(len(journal.ended(arm.id, arm.budget)) == arm.budget for arm in arms)


def candidates(arms: Sequence[Arm], journal: Journal, planner: Planner) -> list[Point]:
    """Each arm's best distinct proposals that trained to the end, best first, on a new axis `candidate`.

    If none did, the first stands in: its trials show the cause, or succeed once the cause has gone.
    """
    spec, points = planner.spec, []
    assert spec.search
    for arm in arms:
        ended = journal.ended(arm.id, arm.budget)
        finished = sorted((a for a in ended if a.status == "finished"), key=lambda a: (-(a.value or 0), a.number))
        distinct = list({digest(attempt.params): attempt.params for attempt in finished or ended[:1]}.values()) or [{}]
        for rank, params in enumerate(distinct[: spec.search.confirm], 1):
            points.append(replace(arm.point.having(params, spec), axes=arm.point.axes | {"candidate": rank}))
    return points
