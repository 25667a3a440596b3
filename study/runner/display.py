"""A run on the console: the plan, a live display of the progress, and the results."""

import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from study.analysis.results import Results
from study.plan.plan import Plan
from study.plan.planned import Counts
from study.report.console import show_results
from study.store.output import StudyFolder
from study.store.watcher import FitState, Watcher

_PLAIN_SECONDS = 30
_ROWS = 12


def new_console(quiet: bool = False) -> Console:
    console = Console(markup=False, emoji=False, highlight=False, quiet=quiet)
    if not console.is_terminal and not console.is_jupyter:
        console.width = 200  # Tables are not wrapped in a log file.
    return console


def describe(plan: Plan, counts: Counts) -> list[str]:
    data = plan.data
    lines = [f"{plan.name}: {plan.spec.description}" if plan.spec.description else plan.name]
    if plan.synthetic:
        lines.append("SYNTHETIC DEMO: generated phantoms and a small budget. For real images give --data PATH.")
    classes = ", ".join(f"{name} {count:,}" for name, count in data.counts.items())
    lines.append(f"Data: {data.images:,} images in {data.groups:,} groups ({classes})")
    lines += [f"  {finding.severity.capitalize()}: {finding.message}" for finding in data.findings]
    to_train = counts.fits - counts.cached
    lines.append(
        f"{counts.cells} cells, {counts.trials} trials, {counts.fits} fits: {counts.cached} cached, {to_train} to train"
    )
    if counts.stale:
        lines.append(f"The training code has changed, which made {counts.stale} stored fits stale.")
    return lines


class Display:
    def __init__(self, folder: StudyFolder, quiet: bool) -> None:
        self._folder = folder
        self._console = new_console(quiet)

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def introduce(self, plan: Plan, counts: Counts) -> None:
        self.say("\n".join(describe(plan, counts)))

    @contextmanager
    def following(self, plan: Plan, watcher: Watcher) -> Iterator[Callable[[list[str], str | None], None]]:
        """Gives the function to call with the keys that changed and a description of the hardware."""
        pace = _Pace(plan, watcher)
        is_live = self._console.is_terminal or self._console.is_jupyter
        last_line = time.monotonic()
        told = None
        live = Live(console=self._console, auto_refresh=False, transient=True)

        def refresh(changed: list[str], hardware: str | None) -> None:
            nonlocal last_line, told
            if hardware != told:
                told = hardware
                self.say(f"Training on {hardware}")
            pace.line()  # Notes the first sign of training.
            ended = [key for key in changed if watcher.states[key].ended]
            for key in ended:
                if watcher.states[key].status == "failed" or not is_live:
                    self.say(f"[{pace.line()}] {_fit_line(plan, key, watcher.states[key])}")
                    last_line = time.monotonic()
            if is_live:
                live.update(_panel(plan, watcher, pace), refresh=True)
            elif time.monotonic() - last_line > _PLAIN_SECONDS:
                self.say(f"[{pace.line()}] {len(watcher.with_status('running'))} running")
                last_line = time.monotonic()

        try:
            if is_live:
                live.start()
            yield refresh
        except KeyboardInterrupt:
            self.say("Interrupted. The same command goes on from the last checkpoints.")
            raise
        finally:
            live.stop()

    def conclude(self, results: Results) -> None:
        show_results(self._console, results)
        self.say(f"Results: {self._folder.location}")
        self.say(f"Browse:  python -m study ui --out {shlex.quote(self._folder.output.location)}")


def _fit_line(plan: Plan, key: str, state: FitState) -> str:
    fit = plan.fits[key]
    if state.status == "failed":
        return f"FAILED {fit.name}: {state.progress.error}"
    return f"{fit.name}: {_score(state, fit.select)} in {state.progress.seconds:.0f} s"


def _panel(plan: Plan, watcher: Watcher, pace: "_Pace") -> Group:
    rows = Table.grid(padding=(0, 2))
    rows.add_row(Text(pace.line(), "bold"), ProgressBar(1, pace.share(), width=24), "")
    for key in watcher.with_status("running")[:_ROWS]:
        fit, state = plan.fits[key], watcher.states[key]
        rows.add_row(Text(fit.name), ProgressBar(1, state.progress.done, width=24), Text(_score(state, fit.select)))
    return Group(rows)


def _score(state: FitState, select: str) -> str:
    history = state.progress.history
    scores = [row[f"val_{select}"] for row in history if f"val_{select}" in row]
    epoch = f"epoch {history[-1]['epoch']}" if history else ""
    return f"{epoch}, best val {select} {max(scores):.3f}" if scores else epoch or state.status


class _Pace:
    """The ETA weighs each fit by its work, and counts from the first sign of training."""

    def __init__(self, plan: Plan, watcher: Watcher) -> None:
        self._watcher = watcher
        self._work = {key: plan.fits[key].work for key, state in watcher.states.items() if not state.ended}
        self._first: tuple[float, float] | None = None

    def share(self) -> float:
        states = self._watcher.states
        done = (work * (1 if states[key].ended else states[key].progress.done) for key, work in self._work.items())
        return sum(done) / sum(self._work.values())

    def line(self) -> str:
        share = self.share()
        now = time.monotonic()
        eta = "--:--"
        if share and self._first is None:
            self._first = now, share
        if self._first and share > self._first[1]:
            eta = str(timedelta(seconds=round((now - self._first[0]) * (1 - share) / (share - self._first[1]))))
        ended = sum(self._watcher.states[key].ended for key in self._work)
        return f"{ended}/{len(self._work)} fits, {share:.0%}, ETA {eta}"
