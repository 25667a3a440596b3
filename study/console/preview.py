"""What `--dry-run` prints."""

from collections import Counter

from rich import box
from rich.table import Table

from study.console.display import describe, new_console
from study.progress import Watcher
from study.runner import Prepared


def show_preview(prepared: Prepared, watcher: Watcher) -> None:
    plan, console = prepared.plan, new_console()
    console.print("\n".join(describe(plan, prepared.counts(watcher))), soft_wrap=True)
    trials = Counter(trial.cell for trial in plan.trials)
    cached = Counter(trial.cell for trial in plan.trials if watcher.states[trial.fit].status == "finished")
    table = Table("cell", "trials", "cached", box=box.SIMPLE_HEAD)
    for cell in plan.cells.values():
        table.add_row(cell.name, str(trials[cell.id]), str(cached[cell.id]))
    console.print(table)
