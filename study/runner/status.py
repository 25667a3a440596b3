"""How far a study has come. It reads the store and imports nothing heavy, so it answers at once."""

from collections import Counter
from dataclasses import dataclass

from study.analysis.caveats import marks
from study.errors import StudyError
from study.plan.plan import Plan
from study.search.journal import Journal
from study.store.output import Output, StudyFolder
from study.store.watcher import Watcher

_STATUSES = ("finished", "running", "interrupted", "failed", "pending")
_MOST_FITS = 20


@dataclass(frozen=True)
class FitStatus:
    name: str
    status: str
    done: float
    error: str | None


@dataclass(frozen=True)
class StudyStatus:
    """`trials` has a count for each status, `done` the share of the work, and `fits` those begun but not finished.

    `searched` counts the ended trials of a search that is under way. The rest then describes the plan before it.
    `cpus` and `gpus` are those that the latest run could use.
    """

    study: str
    state: str
    caveats: str
    trials: dict[str, int]
    done: float
    fits: list[FitStatus]
    searched: int | None
    cpus: int | None
    gpus: int | None

    def lines(self) -> list[str]:
        others = "".join(f", {count:,} {name}" for name, count in self.trials.items() if count and name != "finished")
        lines = [
            f"{self.study}: {self.state}" + (f" ({self.caveats})" if self.caveats else ""),
            f"{self.trials['finished']:,} of {sum(self.trials.values()):,} trials finished{others}; "
            f"{self.done:.0%} of the work",
            *(f"  {fit.status:11} {fit.name}: {fit.error or f'{fit.done:.0%}'}" for fit in self.fits[:_MOST_FITS]),
        ]
        if self.searched is not None:
            lines[1:] = [f"Searching: {self.searched:,} trials have ended. The best are confirmed afterwards."]
        elif len(self.fits) > _MOST_FITS:
            lines.append(f"  and {len(self.fits) - _MOST_FITS:,} more")
        if self.state == "incomplete":
            lines.append("No run is going on. The command that started the study does the rest.")
        return lines


def folders_of(output: Output, study: str | None) -> list[StudyFolder]:
    """That study's, or else every study's."""
    if not (names := output.studies()):
        raise StudyError(f"No study has run in {output.location}; give the --out of the run.")
    return [output.existing(name) for name in ([study] if study else names)]


def status_of(folder: StudyFolder) -> StudyStatus:
    plan = Plan.load(folder)
    is_running = folder.is_running()
    watcher = Watcher(folder.output.store, plan.fits)
    watcher.poll()
    fits = {}
    for key, state in watcher.states.items():
        status = "interrupted" if state.status == "running" and not is_running else state.status
        done = 1.0 if status == "finished" else state.progress.done
        fits[key] = FitStatus(plan.fits[key].name, status, done, state.progress.error)
    counts = Counter(fits[trial.fit].status for trial in plan.trials)
    is_complete = counts["finished"] == len(plan.trials) and not folder.is_searching
    is_complete = is_complete and not plan.missing_evaluations(folder.output.store)
    work = sum(fit.work for fit in plan.fits.values())
    return StudyStatus(
        study=plan.name,
        state="running" if is_running else "complete" if is_complete else "incomplete",
        caveats=marks(plan, plan.cells.values()),
        trials={status: counts[status] for status in _STATUSES},
        done=sum(plan.fits[key].work * fit.done for key, fit in fits.items()) / (work or 1),
        fits=[fit for fit in fits.values() if fit.status not in ("finished", "pending")],
        searched=sum(a.status != "running" for a in Journal.load(folder).attempts) if folder.is_searching else None,
        cpus=folder.hardware().get("cpus"),
        gpus=folder.hardware().get("gpus"),
    )
