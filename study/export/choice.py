"""Chooses the trials that go into a model, without looking at the test set."""

import contextlib

from study.analysis.matching import matches
from study.analysis.results import Results
from study.analysis.selection import best_cell
from study.analysis.trials import TrialResult
from study.config.study_file import parse_yaml
from study.errors import StudyError, require_known, suggestion
from study.plan.plan import Cell, Plan


def choose_cell(results: Results, wanted: str | None) -> Cell:
    if wanted is not None:
        return _named_cell(results.plan, wanted)
    if (cell := best_cell(results)) is None:
        select, name = results.plan.spec.select, results.plan.name
        raise StudyError(f"No finished trial of {name} has a validation {select}; run the study, or name a cell.")
    return cell


def choose_trials(results: Results, cell: Cell, repeat: int | None, ensemble: bool) -> list[TrialResult]:
    """By default the first repeat; under folds, all of its folds, which together have learnt from every case.

    The best repeat would mostly be the one with the easiest split.
    """
    if ensemble and repeat is not None:
        raise StudyError("An ensemble takes every repeat, so --ensemble cannot go with --repeat.")
    trials = {result.trial.repeat: result for result in results.by_trial.values() if result.trial.cell == cell.id}
    if repeat is not None:
        require_known(repeat, trials, f"--repeat must be from {min(trials)} to {max(trials)}")
        trials = {repeat: trials[repeat]}
    elif (folds := results.plan.spec.split.folds) and not ensemble:
        trials, ensemble = {number: trials[number] for number in range(folds)}, True
    finished = [trials[number] for number in sorted(trials) if trials[number].status == "finished"]
    if not finished or (ensemble and len(finished) < len(trials)):
        lacking = next(result for result in trials.values() if result.status != "finished")
        name = results.plan.trial_name(lacking.trial)
        remedy = "run the study again" + (", or take a finished one with --repeat" if finished else "")
        raise StudyError(f"Only finished trials can be exported, and {name} is {lacking.status}; {remedy}.")
    return finished if ensemble else finished[:1]


def _named_cell(plan: Plan, wanted: str) -> Cell:
    """By its id, by its name in the tables, or by `axis=value` pairs with commas between them."""
    cells = list(plan.cells.values())
    found = [cell for cell in cells if wanted in (cell.id, cell.name)]
    if not found:
        terms = {term.strip().replace(" =", "=").replace("= ", "=") for term in wanted.split(",")}
        found = [cell for cell in cells if all(_has(cell, term) for term in terms)]
    if not found:
        raise StudyError(
            f"--cell must match a cell of {plan.name}, not {wanted!r}{suggestion(wanted, map(_selector, cells))}"
        )
    if len(found) > 1:
        raise StudyError(
            f"--cell must match one cell, and {wanted!r} matches {len(found)}, such as {_selector(found[0])!r}."
        )
    return found[0]


def _has(cell: Cell, term: str) -> bool:
    """`term` is `name=value`, or a value on any axis. The value may be meant as text, or as in a study file."""
    name, _, text = term.rpartition("=")
    values = [text]
    with contextlib.suppress(StudyError):
        values.append(parse_yaml(text, "--cell"))
    return any(matches(cell, {axis: values}) for axis in ([name] if name else cell.axes))


def _selector(cell: Cell) -> str:
    return ",".join(f"{axis}={value}" for axis, value in cell.axes.items()) or cell.name
