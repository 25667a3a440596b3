"""A search's trials in MLflow, nested study → cell → trial. They have validation scores only."""

from collections.abc import Callable

from study.plan.plan import Plan
from study.search.journal import Journal
from study.store.output import PLAN, SEARCH_PLAN, StudyFolder
from study.tracking.runs import Runs

_STATUS = {"running": "RUNNING", "finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}


class SearchMirror:
    def __init__(self, folder: StudyFolder, runs: Runs) -> None:
        self._folder = folder
        self._runs = runs
        self._plan = Plan.load(folder, SEARCH_PLAN if folder.is_searching else PLAN)
        self._study = self._runs.open("study", self._plan.name, None)
        runs.save_ids(folder.mlflow_runs())  # So that `study ui` can link to the runs while they train.

    def sync(self) -> None:
        runs, metric = self._runs, f"val_{self._plan.spec.select}"
        for attempt in Journal.load(self._folder).attempts:
            arm = runs.open(f"search-{attempt.search}", f"search · {attempt.arm}", self._study)
            run = runs.open(attempt.id, f"{attempt.arm} · search {attempt.number}", arm)
            rows = run.new_curves(attempt.history)
            if attempt.value is not None:
                rows += run.new_finals({metric: attempt.value, "steps_trained": attempt.steps})
            tags = {"medsweep.level": "search", "status": attempt.status, "data.synthetic": self._plan.synthetic}
            runs.write(run, rows, tags | ({"error": attempt.error} if attempt.error else {}), attempt.params)
            runs.set_status(run, _STATUS[attempt.status])
            runs.set_status(arm, "FINISHED")

    def conclude(self, write_back: Callable[[], None]) -> None:
        for run in self._runs.known.values():
            if run.status == "RUNNING":
                self._runs.set_status(run, "KILLED")
        write_back()
