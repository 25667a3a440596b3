"""What `--dry-run` prints."""

from collections import Counter
from datetime import timedelta

from rich import box
from rich.table import Table

from study.console.display import describe, new_console
from study.estimate import estimate
from study.execution.launch import find_address
from study.progress import Watcher
from study.runner import Prepared


def show_preview(prepared: Prepared, watcher: Watcher, address: str | None) -> None:
    plan, console = prepared.plan, new_console()
    console.print("\n".join(describe(plan, prepared.counts(watcher))), soft_wrap=True)
    trials = Counter(trial.cell for trial in plan.trials)
    cached = Counter(trial.cell for trial in plan.trials if watcher.states[trial.fit].status == "finished")
    table = Table("cell", "trials", "cached", box=box.SIMPLE_HEAD)
    for cell in plan.cells.values():
        table.add_row(cell.name, str(trials[cell.id]), str(cached[cell.id]))
    console.print(table)
    if plan.spec.search and not any("candidate" in cell.axes for cell in plan.cells.values()):
        search = plan.spec.search
        console.print(
            f"First each cell gets {search.trials} search trials, and its best {search.confirm} take its place."
        )
        console.print("The estimate takes each range's low end, and supposes that no trial is stopped early.")
    if missing := [plan.fits[key] for key, state in watcher.states.items() if state.status != "finished"]:
        with console.status("Timing a few steps of each shape"):
            cost = estimate(prepared, missing, find_address(address))
        console.print(
            f"On {cost.hardware}; {cost.at_once} at once. Estimate: "
            f"{timedelta(seconds=round(cost.seconds))}, "
            f"{cost.memory_bytes / 1e9:.1f} GB of memory, {cost.disk_bytes / 1e9:.2f} GB of disk"
        )
