"""Makes MLflow show what the store holds of a study, nested study → cell → trial."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from study.analysis.clinical import patient_codes
from study.analysis.trials import TrialReader
from study.base.hashing import file_digest
from study.plan.plan import Plan, Trial
from study.store.output import StudyFolder
from study.store.records import Record
from study.store.watcher import Watcher
from study.tracking.runs import PARENT_TAG, PICTURES_TAG, KnownRun, Runs
from study.tracking.search_mirror import SearchMirror
from study.tracking.shared_files import mirrored_state, shared_files

_SCORING_TAG = "analysis.specificity"
_NOTE_TAG = "mlflow.note.content"
_DESCRIPTION_TAG = "medsweep.description"


class Mirror:
    def __init__(self, folder: StudyFolder, runs: Runs) -> None:
        self._folder = folder
        self._plan = Plan.load(folder)
        self._store = folder.output.store
        self._runs = runs
        self._watcher = Watcher(self._store, self._plan.fits)
        patients = pq.read_table(folder.path / "images.parquet", columns=["patient"])["patient"].to_pandas()
        self._reader = TrialReader(self._store, self._plan, patient_codes(patients))
        self._trials_of_cell: dict[str, list[Trial]] = {cell: [] for cell in self._plan.cells}
        for trial in self._plan.trials:
            self._trials_of_cell[trial.cell].append(trial)
        self._about = {
            "data.name": self._plan.data.name,
            "data.fingerprint": self._plan.data.fingerprint,
            "data.synthetic": self._plan.synthetic,
        }
        self._study = self._runs.open("study", self._plan.name, None)
        self._runs.tag(self._study, {**self._about, "medsweep.level": "study"})
        self._describe()
        self._set_aside_earlier_runs()
        self._save_ids()  # So that `study ui` can link to the runs while they train.

    def sync(self) -> None:
        trials = [trial for key in self._watcher.poll() for trial in self._plan.trials_by_fit.get(key, [])]
        if self._watcher.with_status("running"):
            self._runs.set_status(self._study, "RUNNING")
        for trial in trials:
            self._sync_trial(trial)
        for cell in {trial.cell for trial in trials}:
            self._runs.set_status(self._cell_run(cell), self._status(self._trials_of_cell[cell]) or "RUNNING")

    def conclude(self, write_back: Callable[[], None]) -> None:
        """Attach the tables, and leave no run RUNNING. `write_back` makes that last."""
        runs = self._runs
        if runs.client.get_experiment(runs.experiment).lifecycle_stage != "active":
            raise LookupError("the experiment has been deleted")
        if self._plan.spec.search:
            SearchMirror(self._folder, runs).sync()
        self._log_summary()
        self._log_files()
        runs.set_status(self._study, self._status(self._plan.trials) or "KILLED")
        for run in runs.known.values():
            if run.status == "RUNNING":
                runs.set_status(run, "KILLED")
        write_back()
        is_complete = self._study.status == "FINISHED"
        self._save_ids(**({"state": state} if is_complete and (state := mirrored_state(self._folder)) else {}))

    def _save_ids(self, **more: str) -> None:
        self._runs.save_ids((trial.id for trial in self._plan.trials), **more)

    def _describe(self) -> None:
        """The study's description is its run's note, until the user writes another."""
        text = ("SYNTHETIC DEMO. " if self._plan.synthetic else "") + self._plan.spec.description
        tags = self._study.tags
        if tags.get(_NOTE_TAG, text) in (text, tags.get(_DESCRIPTION_TAG)):
            self._runs.tag(self._study, {_NOTE_TAG: text, _DESCRIPTION_TAG: text})

    def _log_files(self) -> None:
        """Those that are new, changed or lost. Those that the study no longer has are deleted."""
        artifacts = self._runs.artifacts(self._study)
        there = {file.path for file in artifacts.list_artifacts("")}
        wanted = {name: file_digest(self._folder.path / name) for name in shared_files(self._folder)}
        for name in there | wanted.keys():
            tag, content = f"medsweep.file.{name}", wanted.get(name, "")
            if name in there and self._study.tags.get(tag, "") == content:
                continue
            if content:
                artifacts.log_artifact(str(self._folder.path / name))
            elif self._study.folder:  # MLflow would miss a path with a % in it.
                (self._study.folder / name).unlink()
            else:
                artifacts.delete_artifacts(name)
            self._runs.tag(self._study, {tag: content})

    def _cell_run(self, cell_id: str) -> KnownRun:
        cell = self._plan.cells[cell_id]
        run = self._runs.open(cell.id, cell.name, self._study)
        self._runs.write(run, tags={**self._about, "medsweep.level": "cell"}, params=cell.axes | cell.params)
        return run

    def _sync_trial(self, trial: Trial) -> None:
        plan, runs = self._plan, self._runs
        cell, fit = plan.cells[trial.cell], plan.fits[trial.fit]
        state = self._watcher.states[trial.fit]
        progress = state.progress
        history = progress.history
        is_finished = state.status == "finished"
        old = runs.known.get(trial.id)
        metric, value = plan.spec.analysis.target
        target = str(value) if metric == "specificity" else f"at a {metric} of {value}"
        if (pooling := plan.spec.analysis.patient_pooling) != "mean":
            target += f", with patients pooled by {pooling}"
        if old and (old.contradicts(history, is_finished) or old.tags.get(_SCORING_TAG, target) != target):
            runs.clear_metrics(trial.id)
        run = runs.open(trial.id, plan.trial_name(trial), self._cell_run(cell.id), progress.began)
        if is_finished and plan.spec.log_images and not self._has_pictures(run):
            self._log_pictures(run, trial)
        if is_finished and run.status == "FINISHED" and "seconds" in run.metrics:
            return
        tags = self._about | progress.provenance | progress.runtime
        tags |= {"medsweep.level": "trial", "fit": fit.key, "version.code": fit.code, _SCORING_TAG: target}
        if progress.error is not None or "error" in run.tags:
            tags["error"] = progress.error or ""
        rows = run.new_curves(history)
        if isinstance(progress, Record) and "seconds" not in run.metrics:
            final = {"seconds": progress.seconds, "best_epoch": progress.epoch}
            rows += run.new_finals(self._reader.read(trial).metrics | final)
        runs.write(run, rows, tags, cell.axes | cell.params | {"repeat": trial.repeat, "seed": fit.seed})
        ended = progress.began + progress.seconds if is_finished and progress.began else None
        runs.set_status(run, state.status.upper(), ended)

    def _has_pictures(self, run: KnownRun) -> bool:
        """A server is not asked, since it loses none."""
        return PICTURES_TAG in run.tags and (run.folder is None or (run.folder / "pictures").exists())

    def _log_pictures(self, run: KnownRun, trial: Trial) -> None:
        """Each batch of pictures as one strip."""
        if pictures := self._store.read("pictures", trial.fit):
            with tempfile.TemporaryDirectory() as folder:
                for name, batch in pictures.arrays.items():
                    strip = np.concatenate(batch, axis=2).transpose(1, 2, 0)
                    image = Image.fromarray(strip[..., 0] if strip.shape[2] == 1 else strip)
                    image.save(Path(folder, f"{name.replace('/', '-')}.png"))
                self._runs.client.log_artifacts(run.id, folder, "pictures")
            self._runs.tag(run, {PICTURES_TAG: "logged"})

    def _log_summary(self) -> None:
        """A cell's row of the summary. Whenever that changes, as with more repeats, it is logged at a new step."""
        path = self._folder.path / "summary.parquet"
        for row in pq.read_table(path).to_pylist() if path.exists() else []:
            if row["cell"] in self._plan.cells and (run := self._runs.known.get(row["cell"])):
                wanted = (name for name in row if _is_figure(name))
                revision = int(run.metrics.get("revision", -1)) + 1
                figures = {name: row[name] for name in wanted if row[name] is not None}
                if any(map(_is_figure, run.beyond(figures))):
                    run = self._runs.clear_metrics(row["cell"])
                [(_, new)] = run.new_finals(figures)
                if new:
                    self._runs.write(run, [(revision, new | {"revision": revision})])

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
            if id not in current and not id.startswith("search") and run.tags.get(PARENT_TAG) in parents:
                earlier = self._runs.open("earlier", "earlier settings", None)
                self._runs.tag(run, {PARENT_TAG: earlier.id})
                self._runs.set_status(earlier, "FINISHED")


def _is_figure(name: str) -> bool:
    return name == "n" or name.endswith(("_mean", "_sd", "_low", "_high"))
