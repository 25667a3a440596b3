"""Picks the gallery's pictures. They are pixels and file names, so they stay in the output folder."""

import contextlib
from collections.abc import Iterator

import numpy as np

from dashboards.pages import Strip
from study.analysis.results import Results
from study.analysis.selection import leaders, one_per_fit
from study.analysis.trials import TrialResult
from trainables.metrics import indicators

_MOST_CELLS, _MOST_ERRORS = 12, 16


def gallery_sections(results: Results) -> dict[str, list[Strip]]:
    """Of each cell's first finished repeat: the leaders' worst errors, then what methods drew."""
    store = results.folder.output.store
    sections = {}
    first = {cell: next(iter(trials.values())) for cell, trials in results.finished.items() if trials}
    errors = [strip for cell in leaders(results) for strip in _worst_errors(results, first[cell.id])]
    if errors:
        sections["The most confident errors on the test set"] = errors
    drew = store.keys("pictures")
    trials = [first[cell.id].trial for cell in one_per_fit(results, results.ranked(results.grid_cells))]
    for trial in [trial for trial in trials if trial.fit in drew][:_MOST_CELLS]:
        if entry := store.read("pictures", trial.fit):
            sections[results.plan.trial_name(trial)] = [Strip(name, list(x)) for name, x in entry.arrays.items()]
    return sections


def _worst_errors(results: Results, result: TrialResult) -> Iterator[Strip]:
    plan, test = results.plan, result.scored["test"]
    truth, called = (indicators(values, len(plan.data.classes)) for values in (test.labels, test.predicted))
    miss = np.where(truth != called, np.abs(truth - test.scores), -1).max(1)
    worst = [index for index in np.argsort(-miss, kind="stable")[:_MOST_ERRORS] if miss[index] >= 0]
    captions = [
        f"{results.cases['image'].iloc[test.cases[index]]}\n"
        f"is {_names(results, truth[index])}\ncalled {_names(results, called[index])}"
        for index in worst
    ]
    # The decoded images are a cache, which may have been cleaned away.
    with contextlib.suppress(FileNotFoundError):
        if worst:
            pixels = plan.fits[result.trial.fit].case_pixels(results.folder.output.store)
            yield Strip(plan.trial_name(result.trial), list(pixels.of(test.cases[worst])), captions)


def _names(results: Results, row: np.ndarray) -> str:
    return " + ".join(results.plan.data.classes[k] for k in np.flatnonzero(row)) or "nothing"
