"""Tells the user which nodes a cluster has, and why none can train. It ends a run that would wait for ever."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from study.execution import nodes
from study.execution.messages import Hardware, Notice, Refusal, Waiting
from study.execution.ray_private import Launches, autoscaler_launches
from study.execution.resources import Node, Request, describe

PATIENCE_MINUTES = 30
_POLL_SECONDS = 5


@contextmanager
def watching_nodes(request: Request, possible: Sequence[Node], tell: Callable[[Notice], None]) -> Iterator[None]:
    """`possible` are the nodes of the cluster at its largest."""
    ended = threading.Event()
    last_had_worker = time.monotonic()

    def look() -> None:
        nonlocal last_had_worker
        live = nodes.live_nodes()
        if any(map(request.slots, live)):
            last_had_worker = time.monotonic()
            growth = f", growing to {describe(possible)}" if len(possible) > len(live) else ""
            tell(Hardware(describe(live) + growth))
            return
        reason = _why_no_worker(autoscaler_launches())
        if time.monotonic() - last_had_worker < 60 * PATIENCE_MINUTES:
            tell(Waiting(f"Waiting up to {PATIENCE_MINUTES} minutes for a worker. {reason}"))
        else:
            tell(Refusal(f"No worker came in {PATIENCE_MINUTES} minutes. {reason} The same command goes on from here."))

    def keep_looking() -> None:
        while not ended.wait(_POLL_SECONDS):
            look()

    look()
    thread = threading.Thread(target=keep_looking, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _why_no_worker(launches: Launches) -> str:
    reasons = [f"The cloud refused {name} ({reason.rstrip('.')})." for name, reason in sorted(launches.refused.items())]
    if launches.failed:
        reasons.append("A node's set-up has failed; `ray monitor` with the cluster's file shows its output.")
    if launches.starting:
        reasons.append(f"Nodes that are starting: {launches.starting}.")
    return " ".join(reasons) or "No node has been started yet."
