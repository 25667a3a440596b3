"""Picks the gallery's pictures. They are pixels and file names, so they stay in the output folder."""

import contextlib
from collections.abc import Iterator

import numpy as np

from dashboards.pages import Strip
from study.analysis.mistakes import worst_mistakes
from study.analysis.results import Results
from study.analysis.selection import leaders, one_per_fit
from study.analysis.trials import TrialResult
from study.report.overlay import overlay
from trainables.metrics import indicators

_MOST_CELLS = 12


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
    worst, _ = worst_mistakes(test.labels, test.scores, test.predicted)
    captions = [
        f"{results.cases['image'].iloc[test.cases[index]]}\n"
        f"is {_names(results, truth[index])}\ncalled {_names(results, called[index])}"
        for index in worst
    ]
    # The decoded images are a cache, which may have been cleaned away.
    with contextlib.suppress(FileNotFoundError):
        if len(worst):
            cases = test.cases[worst]
            pictures = list(plan.fits[result.trial.fit].case_pixels(results.folder.output.store).of(cases))
            yield Strip(plan.trial_name(result.trial), pictures, captions)
            if overlays := _with_saliency(results, result, cases, pictures):
                yield Strip(
                    "Where it looked (Grad-CAM): yellow counted most for the mistaken class", overlays, captions
                )


def _with_saliency(
    results: Results, result: TrialResult, cases: np.ndarray, pictures: list[np.ndarray]
) -> list[np.ndarray]:
    """Empty unless the fit's worker made a map for each of these cases."""
    entry = result.record and results.folder.output.store.read_for(result.record, "saliency", result.trial.fit)
    if not entry or not np.array_equal(entry.arrays["cases"], cases):
        return []
    return [np.asarray(overlay(*pair)).transpose(2, 0, 1) for pair in zip(pictures, entry.arrays["maps"], strict=True)]


def _names(results: Results, row: np.ndarray) -> str:
    return " + ".join(results.plan.data.classes[k] for k in np.flatnonzero(row)) or "nothing"
