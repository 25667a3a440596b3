"""Which trials go into a model. The test set has no say."""

from study.analysis.results import Results
from study.analysis.selection import best_cell
from study.analysis.trials import TrialResult
from study.errors import StudyError, require_known, suggestion
from study.plan import Cell, Plan


def choose_cell(results: Results, wanted: str | None) -> Cell:
    if wanted is not None:
        return _named_cell(results.plan, wanted)
    if (cell := best_cell(results)) is None:
        select, name = results.plan.spec.select, results.plan.name
        raise StudyError(f"No finished trial of {name} has a validation {select}; run the study, or name a cell.")
    return cell


def choose_trials(results: Results, cell: Cell, repeat: int | None, ensemble: bool) -> list[TrialResult]:
    """By default the first repeat: repeats differ in their split, so the best of them is just the luckiest."""
    if ensemble and repeat is not None:
        raise StudyError("An ensemble takes every repeat, so --ensemble cannot go with --repeat.")
    trials = {result.trial.repeat: result for result in results.by_trial.values() if result.trial.cell == cell.id}
    if repeat is not None:
        require_known(repeat, trials, f"--repeat must be from {min(trials)} to {max(trials)}")
        trials = {repeat: trials[repeat]}
    finished = [trials[number] for number in sorted(trials) if trials[number].status == "finished"]
    if not finished or (ensemble and len(finished) < len(trials)):
        lacking = next(result for result in trials.values() if result.status != "finished")
        name = results.plan.trial_name(lacking.trial)
        raise StudyError(f"Only finished trials can be exported, and {name} is {lacking.status}; run the study again.")
    return finished if ensemble else finished[:1]


def _named_cell(plan: Plan, wanted: str) -> Cell:
    """By its id, by its name in the tables, or by `axis=value` pairs with commas between them."""
    cells = list(plan.cells.values())
    matches = [cell for cell in cells if wanted in (cell.id, cell.name)]
    if not matches:
        terms = {term.strip().replace(" =", "=").replace("= ", "=") for term in wanted.split(",")}
        matches = [cell for cell in cells if all(_has(cell, term) for term in terms)]
    if not matches:
        raise StudyError(
            f"--cell must match a cell of {plan.name}, not {wanted!r}{suggestion(wanted, map(_selector, cells))}"
        )
    if len(matches) > 1:
        raise StudyError(
            f"--cell must match one cell, and {wanted!r} matches {len(matches)}, such as {_selector(matches[0])!r}."
        )
    return matches[0]


def _has(cell: Cell, term: str) -> bool:
    name, _, text = term.rpartition("=")
    settings = cell.params | cell.axes
    values = cell.axes.values() if not name else [settings[name]] if name in settings else []
    return any(_reads_as(text, value) for value in values)


def _reads_as(text: str, value: object) -> bool:
    try:
        return float(text) == value
    except ValueError:
        return text.lower() == ("null" if value is None else str(value).lower())


def _selector(cell: Cell) -> str:
    return ",".join(f"{axis}={value}" for axis, value in cell.axes.items()) or cell.name
