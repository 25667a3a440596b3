"""Tells the user which nodes a cluster has, and why none can train. It ends a run that would wait for ever."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from study.errors import StudyError
from study.execution import nodes
from study.execution.messages import Hardware, Notice, Refusal, Waiting
from study.execution.ray_private import Launches, autoscaler_launches
from study.execution.resources import Node, Request, describe
from study.store.locks import repeating

PATIENCE_MINUTES = 30
_STRAGGLER_SECONDS = 180
_POLL_SECONDS = 5


class Growing(Protocol):
    """A cluster. `nodes` are those that it has at its largest."""

    nodes: list[Node]
    request: Request

    def use_late_nodes(self) -> None: ...


def await_workers(tell: Callable[[Notice], None]) -> None:
    """Wait until it is known what hardware will train. A lab's workers join after `ray up` has returned."""
    began = time.monotonic()
    while not any(node.cpus for node in nodes.possible_nodes()):
        if isinstance(notice := _no_worker(began), Refusal):
            raise StudyError(notice.reason)
        tell(notice)
        time.sleep(1)
    deadline = began + 60 * PATIENCE_MINUTES
    while (missing := nodes.missing_lab_machines()) and time.monotonic() < deadline:
        if len(nodes.live_nodes()) > 1:
            deadline = min(deadline, time.monotonic() + _STRAGGLER_SECONDS)
        tell(Waiting(f"Waiting for the lab's machines: {missing} more to join. `ray monitor` shows their set-up."))
        time.sleep(1)
    if missing:
        tell(Waiting(f"Going on without {missing} of the lab's machines, which will be used if they join."))


@contextmanager
def watching_nodes(cluster: Growing, tell: Callable[[Notice], None]) -> Iterator[None]:
    last_had_worker = time.monotonic()

    def look() -> None:
        nonlocal last_had_worker
        cluster.use_late_nodes()
        live = nodes.live_nodes()
        if any(map(cluster.request.slots, live)):
            last_had_worker = time.monotonic()
            growth = f", growing to {describe(cluster.nodes)}" if len(cluster.nodes) > len(live) else ""
            cpus, gpus = sum(node.cpus for node in live), sum(node.gpus for node in live)
            tell(Hardware(describe(live) + growth, cpus, gpus))
        else:
            tell(_no_worker(last_had_worker))

    look()
    with repeating(look, _POLL_SECONDS):
        yield


def _no_worker(since: float) -> Waiting | Refusal:
    reason = _why_no_worker(autoscaler_launches())
    if time.monotonic() - since < 60 * PATIENCE_MINUTES:
        return Waiting(f"Waiting up to {PATIENCE_MINUTES} minutes for a worker. {reason}")
    return Refusal(f"No worker came in {PATIENCE_MINUTES} minutes. {reason} The same command goes on from here.")


def _why_no_worker(launches: Launches) -> str:
    reasons = [f"The cloud refused {name} ({reason.rstrip('.')})." for name, reason in sorted(launches.refused.items())]
    if launches.failed:
        reasons.append("A node's set-up has failed; `ray monitor` with the cluster's file shows its output.")
    if launches.starting:
        reasons.append(f"Nodes that are starting: {launches.starting}.")
    return " ".join(reasons) or "`ray status` shows whether one is starting."
