"""Chooses among cells, on validation alone."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from study.analysis.selectors import Counterparts, arm_of, protocol_of
from study.plan import Cell

if TYPE_CHECKING:
    from study.analysis.results import Results


@dataclass(frozen=True)
class Choice:
    """`cell` leads on validation. `scores` has the test score to quote for choosing, a value a repeat.

    Unless the test set is fixed, each is that of the cell that led in that repeat: a choice on the mean would
    have seen every repeat's test images, as other repeats' validation images.
    """

    cell: Cell
    scores: np.ndarray
    within_repeats: bool


def ranked(results: "Results", cells: Iterable[Cell]) -> list[Cell]:
    """Best first: by the number of repeats with a validation score, then its mean. Ties keep the grid's order."""

    def standing(cell: Cell) -> tuple[int, float]:
        scores = [score for score in _validation(results, cell).values() if not np.isnan(score)]
        return -len(scores), -sum(scores)

    return sorted(cells, key=standing)


def best_cell(results: "Results", protocol: str | None = None) -> Cell | None:
    """The leader on validation; None if no trial has a score there.

    By default the choice is among the grouped cells, and among leaky ones only if the study has no others.
    """
    protocol = protocol or results.protocols[0]
    cells = ranked(results, (cell for cell in results.plan.cells.values() if protocol_of(cell) == protocol))
    return cells[0] if cells and not np.isnan(list(_validation(results, cells[0]).values())).all() else None


def leaders(results: "Results") -> list[Cell]:
    """Each protocol's best cell, followed by its baseline if that has results."""
    counterparts, found = Counterparts(results.arms), []
    for protocol in results.protocols:
        if best := best_cell(results, protocol):
            found += [best, *counterparts.of(best, results.plan.spec.baseline)]
    return [cell for cell in found if results.finished[cell.id]]


def one_a_fit(results: "Results", cells: Iterable[Cell]) -> list[Cell]:
    """Of the finished cells that differ only in what acts after training, the first."""
    found: dict[str, Cell] = {}
    for cell in cells:
        if trials := results.finished[cell.id]:
            found.setdefault(trials[min(trials)].trial.fit, cell)
    return list(found.values())


def choose(results: "Results", protocol: str) -> Choice | None:
    if (best := best_cell(results, protocol)) is None:
        return None
    metric = f"test_{results.plan.spec.select}"
    cells = [cell for cell in results.plan.cells.values() if protocol_of(cell) == protocol]
    if len(cells) == 1 or results.evidence.designs[protocol].fixed_test:
        return Choice(best, np.array(list(results.scores(best, metric).values())), within_repeats=False)
    led: dict[int, tuple[float, Cell]] = {}
    for cell in cells:
        for repeat, score in _validation(results, cell).items():
            if score > led.get(repeat, (-np.inf,))[0]:
                led[repeat] = score, cell
    scores = [results.scores(cell, metric)[repeat] for repeat, (_, cell) in sorted(led.items())]
    return Choice(best, np.array(scores), within_repeats=True)


def representatives(results: "Results") -> list[Cell]:
    """A cell for each arm of the grid: after a search, the candidate that leads on validation."""
    arms = defaultdict(list)
    for cell in results.plan.cells.values():
        arms[arm_of(cell)].append(cell)
    return [ranked(results, cells)[0] for cells in arms.values()]


def _validation(results: "Results", cell: Cell) -> dict[int, float]:
    return results.scores(cell, f"val_{results.plan.spec.select}")
