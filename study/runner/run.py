"""One run of a study, from its plan to its tables.

Ray Tune trains and MLflow mirrors, each in a process of its own, while this process watches the store.
"""

from study.analysis.results import Results, collect_results
from study.plan.planned import PlannedStudy
from study.plan.planner import Planner
from study.report.write import write_results, write_trials
from study.runner.search_phase import run_search_phase
from study.runner.session import Session, open_session
from study.search.cell_search import plan_study
from study.store.output import SEARCH_PLAN
from study.store.records import Record
from study.store.watcher import Watcher
from study.tracking.mirror_client import mirroring


def run_study(planner: Planner, quiet: bool, address: str | None) -> Results:
    planned = plan_study(planner)  # A mistake in the study is reported before anything is locked or started.
    with open_session(planned, quiet, address) as session:
        planned = session.settle_precision(planned)
        if planned.plan.spec.search:
            run_search_phase(planned, session)
            planned = plan_study(planned.planner)
        return _train_and_report(planned, session)


def _train_and_report(planned: PlannedStudy, session: Session) -> Results:
    folder, display = planned.folder, session.display
    watcher = _forget_fits_without_weights(planned)
    missing = watcher.unfinished()
    session.start_training(planned, missing)
    display.introduce(planned.plan, planned.counts(watcher))
    planned.save()
    (folder.path / SEARCH_PLAN).unlink(missing_ok=True)
    with mirroring(folder, display.say, live=bool(missing)):
        try:
            if missing:
                folder.publish()
                session.wait_for(planned, missing)
        finally:
            session.stop_ray()  # Training must end before the mirror says that it has.
        _drop_leftovers(planned)
        results = collect_results(folder, planned.plan)
        write_results(folder, results)
    write_trials(folder, results)  # Now with MLflow's run ids.
    folder.publish()
    display.conclude(results)
    return results


def _forget_fits_without_weights(planned: PlannedStudy) -> Watcher:
    """A fit whose weights are lost is trained again. Sizes are compared, and weights about to be used are read."""
    store = planned.folder.output.store
    watcher = planned.watcher()
    records = {key: state.progress for key, state in watcher.states.items() if isinstance(state.progress, Record)}
    for key in {planned.plan.fits[key].start for key in watcher.unfinished()} & records.keys():
        store.read("weights", str(key))  # This deletes them if they are damaged.
    sizes = store.sizes("weights")
    lost = [key for key, record in records.items() if record.weights_bytes != sizes.get(key)]
    for key in lost:
        store.delete("records", key)
    return _forget_fits_without_weights(planned) if lost else watcher


def _drop_leftovers(planned: PlannedStudy) -> None:
    """A finished fit keeps no checkpoint, even if its worker was killed before deleting it."""
    store = planned.folder.output.store
    store.sweep()
    for key in (store.keys("checkpoints") | store.keys("progress")) & planned.plan.fits.keys():
        if store.record(key):
            store.drop_unfinished(key)
