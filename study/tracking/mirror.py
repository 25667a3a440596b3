"""Makes MLflow show what the store holds of a study, nested study → cell → trial."""

import numpy as np

from study.analysis.trials import TrialReader
from study.digest import file_digest
from study.folder import StudyFolder
from study.plan import Trial
from study.progress import Watcher
from study.tracking.runs import PARENT_TAG, KnownRun, Runs

# Only files that name no image and no patient.
_SHARED_FILES = [f"{table}.{kind}" for table in ("summary", "comparisons") for kind in ("csv", "md", "tex")] + [
    "report.html"
]


class Mirror:
    def __init__(self, folder: StudyFolder) -> None:
        self._folder, self._plan = folder, folder.load_plan()
        self._runs = Runs(folder)
        self._watcher = Watcher(folder.output.store, self._plan.fits)
        self._reader = TrialReader(folder.output.store, self._plan)
        self._trials_of_cell: dict[str, list[Trial]] = {cell: [] for cell in self._plan.cells}
        for trial in self._plan.trials:
            self._trials_of_cell[trial.cell].append(trial)
        self._about = {
            "data.name": self._plan.data.name,
            "data.fingerprint": self._plan.data.fingerprint,
            "data.synthetic": self._plan.synthetic,
        }
        self._study = self._runs.ensure("study", self._plan.name, None, {})
        note = ("SYNTHETIC DEMO. " if self._plan.synthetic else "") + self._plan.spec.description
        self._runs.tag(self._study, {**self._about, "medsweep.level": "study", "mlflow.note.content": note})
        self._set_aside_earlier_runs()

    def sync(self) -> None:
        trials = [trial for key in self._watcher.poll() for trial in self._plan.trials_by_fit.get(key, [])]
        for trial in trials:
            self._sync_trial(trial)
        for cell in {trial.cell for trial in trials}:
            self._sync_cell(cell)
        if self._watcher.with_status("running"):
            self._runs.set_status(self._study, "RUNNING")

    def conclude(self) -> None:
        """Attach the tables, and leave no run RUNNING."""
        for path in (self._folder.path / name for name in _SHARED_FILES):
            tag = f"medsweep.file.{path.name}"
            if path.exists() and self._study.tags.get(tag) != (content := file_digest(path)):
                self._runs.client.log_artifact(self._study.id, str(path))
                self._runs.tag(self._study, {tag: content})
        self._runs.set_status(self._study, self._status(self._plan.trials) or "KILLED")
        for run in self._runs.known.values():
            if run.status == "RUNNING":
                self._runs.set_status(run, "KILLED")
        known = self._runs.known
        ids = {trial.id: known[trial.id].id for trial in self._plan.trials if trial.id in known}
        self._folder.save_mlflow_ids(self._runs.experiment, ids)

    def _cell_run(self, cell_id: str) -> KnownRun:
        cell = self._plan.cells[cell_id]
        run = self._runs.ensure(cell.id, cell.name, self._study, cell.axes | cell.params)
        self._runs.tag(run, {**self._about, "medsweep.level": "cell"})
        return run

    def _sync_trial(self, trial: Trial) -> None:
        plan, runs, state = self._plan, self._runs, self._watcher.states[trial.fit]
        cell, fit, facts = plan.cells[trial.cell], plan.fits[trial.fit], state.facts
        params = cell.axes | cell.params | {"repeat": trial.repeat, "seed": fit.seed}
        run = runs.ensure(trial.id, plan.trial_name(trial), self._cell_run(cell.id), params, facts.get("began"))
        if run.status == "FINISHED":
            return
        tags = {"medsweep.level": "trial", "fit": fit.key, "version.code": fit.code, **self._about}
        tags |= facts.get("provenance", {}) | facts.get("runtime", {})
        if "error" in facts or "error" in run.tags:
            tags["error"] = facts.get("error", "")
        runs.tag(run, tags)
        runs.log_curves(run, facts.get("history", []))
        if state.status == "finished":
            final = {"seconds": facts["seconds"], "best_epoch": facts["epoch"]}
            runs.log_final(run, self._reader.read(trial).metrics | final)
            runs.set_status(run, "FINISHED", facts["began"] + facts["seconds"])
        else:
            runs.set_status(run, state.status.upper())

    def _sync_cell(self, cell_id: str) -> None:
        trials, run = self._trials_of_cell[cell_id], self._cell_run(cell_id)
        finished = [self._runs.known[t.id] for t in trials if self._watcher.states[t.fit].status == "finished"]
        if status := self._status(trials):
            summary: dict[str, float] = {"n": len(finished)}
            for name in {name for known in finished for name in known.metrics if name.startswith(("val_", "test_"))}:
                values = [known.metrics[name] for known in finished if name in known.metrics]
                summary[f"{name}_mean"] = float(np.mean(values))
                summary[f"{name}_sd"] = float(np.std(values, ddof=1)) if len(values) > 1 else np.nan
            self._runs.log_final(run, summary)
        self._runs.set_status(run, status or "RUNNING")

    def _status(self, trials: list[Trial]) -> str | None:
        """How these trials ended, or None while some have not."""
        states = [self._watcher.states[trial.fit] for trial in trials]
        if not all(state.ended for state in states):
            return None
        return "FAILED" if any(state.status == "failed" for state in states) else "FINISHED"

    def _set_aside_earlier_runs(self) -> None:
        """Runs that the plan has dropped are kept, but away from the current ones."""
        current = {*self._plan.cells, *(trial.id for trial in self._plan.trials)}
        parents = {self._study.id, *(run.id for id, run in self._runs.known.items() if id in self._plan.cells)}
        for id, run in list(self._runs.known.items()):
            if id not in current and run.tags.get(PARENT_TAG) in parents:
                earlier = self._runs.ensure("earlier", "earlier settings", None, {})
                self._runs.tag(run, {PARENT_TAG: earlier.id})
                self._runs.set_status(earlier, "FINISHED")
