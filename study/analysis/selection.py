"""Chooses among cells, on validation alone."""

from typing import TYPE_CHECKING

import numpy as np

from study.analysis.selectors import protocol_of
from study.plan import Cell

if TYPE_CHECKING:
    from study.analysis.results import Results


def best_cell(results: "Results", protocol: str | None = None) -> Cell | None:
    """The highest mean validation score, among the cells with the most repeats; None if no trial has one.

    By default the choice is among the grouped cells, and among leaky ones only if the study has no others.
    """
    protocols = {protocol_of(cell) for cell in results.plan.cells.values()}
    protocol = protocol or ("grouped" if "grouped" in protocols else "by_image")
    scores: dict[str, list[float]] = {}
    for result in results.by_trial.values():
        score = result.metrics.get(f"val_{results.plan.spec.select}", np.nan)
        if not np.isnan(score) and protocol_of(results.plan.cells[result.trial.cell]) == protocol:
            scores.setdefault(result.trial.cell, []).append(score)
    best = max(scores, key=lambda cell: (len(scores[cell]), np.mean(scores[cell])), default=None)
    return None if best is None else results.plan.cells[best]
