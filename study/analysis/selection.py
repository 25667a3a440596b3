"""Chooses among cells, on validation alone."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from study.analysis.matching import Counterparts, protocol_of
from study.analysis.outcomes import Outcomes
from study.analysis.trials import TrialResult
from study.plan.plan import Cell


@dataclass(frozen=True)
class Choice:
    """`cell` leads on validation. `trials` has, by repeat, those whose test score is reported for that choice.

    Unless the test set is fixed, each trial is that of the cell that led in that repeat. A choice on the mean would
    have seen every repeat's test images, as other repeats' validation images.
    """

    cell: Cell
    trials: dict[int, TrialResult]
    within_repeats: bool


def best_cell(results: Outcomes, protocol: str | None = None) -> Cell | None:
    """The leader on validation; None if no trial has a score there.

    By default the choice is among the grouped cells, and among leaky ones only if the study has no others.
    """
    protocol = protocol or results.protocols[0]
    cells = results.ranked(cell for cell in results.plan.cells.values() if protocol_of(cell) == protocol)
    return cells[0] if cells and not np.isnan(list(results.validation(cells[0]).values())).all() else None


def leaders(results: Outcomes) -> list[Cell]:
    """Each protocol's best cell, followed by its baseline if that has results."""
    counterparts = Counterparts(results.grid_cells)
    found = []
    for protocol in results.protocols:
        if best := best_cell(results, protocol):
            found += [best, *counterparts.of(best, results.plan.spec.baseline)]
    return [cell for cell in found if results.finished[cell.id]]


def leading_cells(results: Outcomes, most: int) -> list[Cell]:
    """The leaders and their baselines, and then the next on validation. They come in the grid's order."""
    finished = [cell for cell in results.grid_cells if results.finished[cell.id]]
    kept = list(dict.fromkeys(cell.id for cell in (*leaders(results), *results.ranked(finished))))[:most]
    return [cell for cell in finished if cell.id in kept]


def one_per_fit(results: Outcomes, cells: Iterable[Cell]) -> list[Cell]:
    """Of the finished cells that share a fit, the first."""
    found: dict[str, Cell] = {}
    for cell in cells:
        if trials := results.finished[cell.id]:
            found.setdefault(trials[min(trials)].trial.fit, cell)
    return list(found.values())


def choose(results: Outcomes, protocol: str) -> Choice | None:
    if (best := best_cell(results, protocol)) is None:
        return None
    cells = [cell for cell in results.plan.cells.values() if protocol_of(cell) == protocol]
    if len(cells) == 1 or results.has_one_test_set:
        return Choice(best, results.finished[best.id], within_repeats=False)
    led: dict[int, tuple[float, Cell]] = {}
    for cell in cells:
        for repeat, score in results.validation(cell).items():
            if score > led.get(repeat, (-np.inf,))[0]:
                led[repeat] = score, cell
    trials = {repeat: results.finished[cell.id][repeat] for repeat, (_, cell) in sorted(led.items())}
    return Choice(best, trials, within_repeats=True)
