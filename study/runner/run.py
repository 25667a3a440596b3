"""One run of a study, from its plan to its tables.

Ray Tune trains and MLflow mirrors, each in a process of its own, while this process watches the store.
"""

from collections.abc import Callable
from pathlib import Path

from study.analysis.results import Results, collect_results
from study.plan.planned import PlannedStudy
from study.plan.planner import Planner
from study.report.write import write_results, write_trials
from study.runner.earlier import is_new, replace_plan, set_aside_for_search, settle_earlier
from study.runner.search_phase import run_search_phase
from study.runner.session import Session, open_session, publishing_search
from study.search.cell_search import plan_study
from study.store.output import Output
from study.store.result_files import SEARCH_PLAN
from study.store.sources import record_source
from study.store.watcher import Watcher
from study.tracking.mirror_client import mirroring


def run_study(
    make_planner: Callable[[], Planner], output: Output, name: str, file: Path, quiet: bool, address: str | None
) -> Results:
    """`name` is the one that the study in `file` asks for."""
    while True:
        folder = output.folder_for(name, file)
        with open_session(folder, make_planner, quiet, address) as (session, planned):
            if not output.folder_for(name, file) == planned.folder == folder:
                continue  # Another study of this name began at the same moment, and has taken the folder.
            record_source(folder.output.files, folder.name, name, file)
            if folder.name != name:
                session.display.say(f"Another file has run here as {name}, so this study is called {folder.name}.")
            planned = session.settle_precision(planned)
            if planned.plan.spec.search:
                planned = _search(planned, session)
            return _train_and_report(planned, session)


def _search(planned: PlannedStudy, session: Session) -> PlannedStudy:
    """The plan that confirms the search's best proposals."""
    planned = plan_study(planned.planner)  # The search may have gone on while this run waited for it.
    if is_new(planned):
        set_aside_for_search(planned.folder)
    with publishing_search(planned.folder):
        run_search_phase(planned, session)
    return plan_study(planned.planner)


def _train_and_report(planned: PlannedStudy, session: Session) -> Results:
    folder, display = planned.folder, session.display
    watcher = _check_starting_weights(planned)
    missing = watcher.unfinished()
    session.start_training(planned, missing)
    display.introduce(planned.plan, planned.counts(watcher))
    replace_plan(planned)
    (folder.path / SEARCH_PLAN).unlink(missing_ok=True)
    with mirroring(folder, display.say, live=bool(missing)):
        try:
            if missing:
                folder.publish()
                session.wait_for(planned, missing)
            session.score_cohorts(planned)
        finally:
            session.stop_ray()  # Training must end before the mirror says that it has.
        _drop_leftovers(planned)
        results = collect_results(folder, planned.plan)
        write_results(folder, results)
    write_trials(folder, results)  # Now with MLflow's run ids.
    kept = settle_earlier(results)
    folder.publish()
    display.conclude(results)
    for run in kept:
        display.say(f"The results from before are kept in {run}")
    return results


def _check_starting_weights(planned: PlannedStudy) -> Watcher:
    """The weights that missing fits start from are read, which deletes them if they are damaged."""
    store = planned.folder.output.store
    watcher = planned.watcher()
    starts = {planned.plan.fits[key].start for key in watcher.unfinished()}
    lost = [key for key in watcher.with_status("finished") if key in starts and store.read("weights", key) is None]
    for key in lost:
        store.delete("records", key)
    return _check_starting_weights(planned) if lost else watcher


def _drop_leftovers(planned: PlannedStudy) -> None:
    """A finished fit keeps no checkpoint, even if its worker was killed before deleting it."""
    store = planned.folder.output.store
    store.sweep()
    for key in (store.keys("checkpoints") | store.keys("progress")) & planned.plan.fits.keys():
        if store.record(key):
            store.drop_unfinished(key)
