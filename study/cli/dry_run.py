"""What `--dry-run` prints."""

import json
import math
from collections import Counter
from dataclasses import asdict
from datetime import timedelta

from rich import box
from rich.table import Table

from study.analysis.matching import grid_position, with_baselines
from study.analysis.power import DISAGREEMENT, TRAINING_NOISE, detectable_difference
from study.analysis.statistics import FEWEST_REPEATS, POWER
from study.execution.driver_client import find_address
from study.plan.planned import PlannedStudy
from study.runner.display import Display, new_console
from study.runner.estimate import estimate
from study.runner.session import Session


def show_dry_run(planned: PlannedStudy, address: str | None, as_json: bool) -> None:
    watcher = planned.watcher()
    planned.check(watcher.unfinished())
    if as_json:
        about = {"study": planned.plan.name, "synthetic": planned.plan.synthetic}
        power = {"detectable": None if math.isnan(found := _detectable(planned)) else found}
        print(json.dumps(about | asdict(planned.counts(watcher)) | power))
        return
    session = Session(planned.folder, Display(planned.folder, quiet=False), find_address(address))
    session.methods = planned.plan.spec.all_methods()
    try:
        _show(session.settle_precision(planned), session)
    finally:
        session.stop_ray()


def _detectable(planned: PlannedStudy) -> float:
    """Under `grouped`, unless the study has only the leaky protocol."""
    plan, planner = planned.plan, planned.planner
    protocol = max(protocol for protocol, _ in planner.splits)
    tests = [split.test for (of, _), split in planner.splits.items() if of == protocol]
    cells = list({grid_position(cell): cell for cell in plan.cells.values()}.values())
    groups = planner.datasets[None].cases["group"].to_numpy()
    return detectable_difference(
        groups, tests, plan.spec.split.folds or 1, len(with_baselines(cells, plan.spec.baseline))
    )


def _power(detectable: float) -> str:
    if math.isnan(detectable):
        return f"This design can detect no difference: a verdict takes {FEWEST_REPEATS} repeats or folds."
    if detectable >= 1:
        return "This design can detect no difference: it tests too few patients."
    return (
        f"This design can detect a difference in accuracy of about {detectable:.3f} ({POWER:.0%} power), if two cells "
        f"disagree on {DISAGREEMENT:.0%} of the patients and a seed moves a score by {TRAINING_NOISE}. "
        "Settle `repeats` and `split` before you see a result."
    )


def _show(planned: PlannedStudy, session: Session) -> None:
    plan, watcher, console = planned.plan, planned.watcher(), new_console()
    session.display.introduce(plan, planned.counts(watcher))
    trials = Counter(trial.cell for trial in plan.trials)
    cached = Counter(trial.cell for trial in plan.trials if watcher.states[trial.fit].status == "finished")
    table = Table("cell", "trials", "cached", box=box.SIMPLE_HEAD)
    for cell in plan.cells.values():
        table.add_row(cell.name, str(trials[cell.id]), str(cached[cell.id]))
    console.print(table)
    console.print(_power(_detectable(planned)))
    if plan.spec.search and not any("candidate" in cell.axes for cell in plan.cells.values()):
        search = plan.spec.search
        console.print(
            f"First each cell gets {search.trials} search trials, and its best {search.confirm} take its place."
        )
        console.print("The estimate takes each range's low end, and supposes that no trial is stopped early.")
    if watcher.unfinished():
        with console.status("Timing a few steps of each shape"):
            cost = estimate(planned, session)
        console.print(
            f"On {cost.hardware}; {cost.at_once} at once. Estimate: "
            f"{timedelta(seconds=round(cost.seconds))}, "
            f"{cost.memory_bytes / 1e9:.1f} GB of memory, {cost.disk_bytes / 1e9:.2f} GB of disk"
        )
