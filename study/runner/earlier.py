"""Keeps a study's results in earlier/<n>/ when a run with other settings or data takes their place.

Every change of plan sets the results aside first, so the folder never mixes two runs' files. If the new run turns
out to hold all that the old one did, as with more repeats, the copy is dropped at its end.
"""

import contextlib
import json
import shutil
from pathlib import Path

from study.analysis.results import Results
from study.base.atomic import draft_of, replacing
from study.base.hashing import digest
from study.config.sections import CANDIDATE
from study.plan.plan import Plan
from study.plan.planned import PlannedStudy
from study.report.write import results_lock, write_index
from study.store.output import StudyFolder
from study.store.result_files import (
    EARLIER,
    HARDWARE,
    PLAN,
    PLAN_TABLES,
    QUEUED,
    SEARCH_TABLES,
    WRITTEN,
    Written,
    earlier_runs,
    withdraw_results,
)

# Marks a copy until a run has ended and shown whether it is needed.
_PROVISIONAL = ".provisional"
_RESULT_SUFFIXES = (".parquet", ".csv", ".md", ".tex", ".html", ".json")
# These keys of a study file change no table, or only by way of the cells and their fits.
_SEEN_IN_TRIALS = {"description", "data", "repeats", "params", "grid", "search", "resources", "log_images", "demo"}


def replace_plan(planned: PlannedStudy) -> None:
    """Save the plan, after setting aside the results of any other."""
    folder = planned.folder
    with results_lock(folder):
        if is_new(planned):
            _set_aside(folder)
            for name in (PLAN, *PLAN_TABLES, *(() if planned.plan.spec.search else SEARCH_TABLES)):
                (folder.path / name).unlink(missing_ok=True)
        planned.save()
        (folder.path / QUEUED).unlink(missing_ok=True)


def is_new(planned: PlannedStudy) -> bool:
    """Whether the study's folder holds another plan."""
    path = planned.folder.path / PLAN
    return path.exists() and path.read_bytes() != planned.plan.model_dump_json().encode()


def set_aside_for_search(folder: StudyFolder) -> None:
    """A search replaces its own tables before the next plan is known."""
    with results_lock(folder):
        _set_aside(folder)
        for name in SEARCH_TABLES:
            (folder.path / name).unlink(missing_ok=True)


def settle_earlier(results: Results) -> list[Path]:
    """Drop the new copies that these results make needless, and return the others."""
    kept = []
    for run in earlier_runs(results.folder.path):
        if not (run / _PROVISIONAL).exists():
            continue
        if _is_part_of(run, results):
            delete_run(run)
        else:
            (run / _PROVISIONAL).unlink()
            kept.append(run)
    return kept


def delete_run(run: Path) -> None:
    """It is renamed first, so that no part of a run is ever left under its number."""
    with draft_of(run) as draft:
        run.rename(draft)
    with contextlib.suppress(OSError):
        run.parent.rmdir()


def _set_aside(folder: StudyFolder) -> None:
    runs = earlier_runs(folder.path)
    if _holds_work(folder) and not any(_is_copy(run, folder.path) for run in runs):
        taken = (int(path.name) for path in (folder.path / EARLIER).glob("*") if path.name.isdecimal())
        with replacing(folder.path / EARLIER / str(max(taken, default=0) + 1)) as draft:
            _copy_results(folder.path, draft)
            (draft / _PROVISIONAL).touch()
    withdraw_results(folder.path)
    write_index(folder.output)


def _holds_work(folder: StudyFolder) -> bool:
    if not (folder.path / PLAN).exists():
        return False
    plan, store = _plan_in(folder.path), folder.output.store
    if plan and plan.spec.search and not any(CANDIDATE in cell.axes for cell in plan.cells.values()):
        return False  # It stands in for a search that has not ended, whose journal keeps the fits.
    if plan is None or _finished_in(folder.path):
        return True
    return not (store.keys("records") | store.keys("checkpoints")).isdisjoint(plan.fits)


def _is_copy(run: Path, current: Path) -> bool:
    """Whether `run` has the current plan, and the same tables if there are any."""
    if (run / PLAN).read_bytes() != (current / PLAN).read_bytes():
        return False
    if not (current / "summary.parquet").exists():
        return True
    state = Written.load(current).of
    return state is not None and state == Written.load(run).of


def _copy_results(current: Path, copy: Path) -> None:
    """Going by the suffix also finds the results of a folder that has lost its list of them."""
    found = (path.name for path in current.glob("[!.]*") if path.suffix in _RESULT_SUFFIXES)
    figures = (f"figures/{path.name}" for path in current.glob("figures/[!.]*"))
    for name in {*found, *figures, *Written.load(current).files, WRITTEN} - {"mlflow.json", HARDWARE}:
        if (current / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(current / name, copy / name)


def _is_part_of(run: Path, results: Results) -> bool:
    """Whether `results` have every trial of `run`, as finished as it was there, and are analysed in the same way."""
    old, new = _plan_in(run), results.plan
    if old is None or old.spec.model_dump(exclude=_SEEN_IN_TRIALS) != new.spec.model_dump(exclude=_SEEN_IN_TRIALS):
        return False
    if old.cohorts.keys() != new.cohorts.keys() or any(old.cohorts[n].data != c.data for n, c in new.cohorts.items()):
        return False
    statuses = {
        digest(trial.fit, new.cells[trial.cell].params): results.by_trial[trial.id].status for trial in new.trials
    }
    now = [statuses.get(digest(trial.fit, old.cells[trial.cell].params)) for trial in old.trials]
    return None not in now and now.count("finished") >= _finished_in(run) and _same_cases(run, results.folder.path)


def _same_cases(first: Path, second: Path) -> bool:
    """Files and patients can be renamed without changing a fit."""
    tables = [folder / "images.parquet" for folder in (first, second)]
    return all(table.exists() for table in tables) and tables[0].read_bytes() == tables[1].read_bytes()


def _plan_in(folder: Path) -> Plan | None:
    try:
        return Plan.model_validate_json((folder / PLAN).read_bytes())
    except ValueError:
        return None


def _finished_in(folder: Path) -> int:
    """How many finished trials the folder's tables show."""
    try:
        return json.loads((folder / "overview.json").read_bytes())["finished"]
    except (FileNotFoundError, ValueError, KeyError):
        return int((folder / "summary.parquet").exists())
