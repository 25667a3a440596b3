"""The time, memory and disk that a plan's missing fits will take, on this machine or on a cluster."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

from study.execution.messages import TimeFits
from study.execution.resources import choose_request, describe, this_machine
from study.plan.fit import Fit
from study.plan.planned import PlannedStudy
from study.runner.session import Session
from study.search.cell_search import cell_searches
from study.search.journal import Journal
from study.store.entries import Store
from study.worker.timing import Cost, time_fits
from trainables.engine.lanes import default_lanes

_START_SECONDS = 20  # Ray, the workers' imports and the report.
_WORKER_BYTES = 0.8e9  # A Python process with PyTorch and timm loaded.
_PLATFORM_BYTES = 1.5e9  # The command, Ray and the mirror.
_HEAP_SLACK = 1.7  # Gradients in flight, and the gaps in a heap that is never given back.


@dataclass(frozen=True)
class Estimate:
    """`memory_bytes` is the sum over all nodes."""

    hardware: str
    at_once: int
    seconds: float
    memory_bytes: float
    disk_bytes: float


@dataclass(frozen=True)
class _Timed:
    """`slots` are worker processes, on GPUs if `device` says so."""

    hardware: str
    device: str
    slots: int
    costs: list[Cost]


def estimate(planned: PlannedStudy, session: Session | None = None) -> Estimate:
    """For the session's cluster, or else this machine. A search counts as if none of its trials were stopped early."""
    fits = _with_search(planned, [planned.plan.fits[key] for key in planned.watcher().unfinished()])
    timed = _on_cluster(planned, fits, session) if session and session.address else _here(planned, fits)
    # Concurrent fits on a GPU are counted as if they ran one after another, which overestimates the time.
    workers = [0.0] * min(timed.slots, len(fits))
    for seconds in sorted((cost.seconds for cost in timed.costs), reverse=True):
        heapq.heapreplace(workers, workers[0] + seconds)
    at_once = min(len(workers) * default_lanes(timed.device), len(fits))
    largest = sum(sorted((cost.memory for cost in timed.costs), reverse=True)[:at_once])
    memory = _PLATFORM_BYTES + _WORKER_BYTES * len(workers) + _HEAP_SLACK * largest
    store = planned.folder.output.store
    disk = sum(cost.disk for cost in timed.costs) + sum(_downloads(store, fits, timed.costs))
    return Estimate(timed.hardware, at_once, _START_SECONDS + max(workers), memory, disk)


def _downloads(store: Store, fits: list[Fit], costs: list[Cost]) -> list[float]:
    """Pretrained weights that the store lacks are about as large as a fit that starts from them."""
    stored = store.keys("weights")
    sizes = {fit.start: cost.disk for fit, cost in zip(fits, costs, strict=True) if fit.start and not fit.awaits}
    return [size for key, size in sizes.items() if key not in stored]


def _with_search(planned: PlannedStudy, fits: list[Fit]) -> list[Fit]:
    """Each cell's stand-in counts for its search trials, and for the further repeats of its candidates."""
    plan, journal = planned.plan, Journal.load(planned.folder)
    searches = cell_searches(planned.planner)
    left = [search.budget - len(journal.ended(search.id, search.budget)) for search in searches]
    if not (plan.spec.search and any(left)):
        return fits
    firsts = (plan.fits[trial.fit] for trial in plan.trials if trial.repeat == 0)
    later = [plan.fits[trial.fit] for trial in plan.trials if trial.repeat]
    searched = [fit for fit, count in zip(firsts, left, strict=True) for _ in range(count)]
    return searched + [fit for fit in fits if fit.key not in plan.trials_by_fit] + later * plan.spec.search.confirm


def _here(planned: PlannedStudy, fits: Sequence[Fit]) -> _Timed:
    node = this_machine()
    request = choose_request(planned.plan.spec.resources, [node], max(len(planned.plan.fits), len(fits)))
    device = "cuda" if request.gpu else "cpu"
    costs = time_fits(planned.folder.output.store, fits, device, request.threads)
    return _Timed(describe([node]), device, request.slots(node), costs)


def _on_cluster(planned: PlannedStudy, fits: Sequence[Fit], session: Session) -> _Timed:
    planned.folder.output.store.share_pixels({fit.pixels for fit in fits})
    driver = session.start_ray()
    device, slots, costs = driver.ask(TimeFits(planned.plan, [fit.key for fit in fits]))
    return _Timed(str(driver.hardware), device, slots, costs)
