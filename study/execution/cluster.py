"""The driver's connection to Ray, and the one place that runs Tune."""

import contextlib
import json
import socket
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import TrialScheduler
from ray.tune.search import Searcher

from study.errors import StudyError
from study.execution import nodes
from study.execution.messages import Notice, Refusal
from study.execution.node_watch import await_workers
from study.execution.packing import Pack
from study.execution.private_cluster import start_private_ray
from study.execution.ray_private import HEAD_RESOURCE
from study.execution.resources import KEPT_HEAP, Node, Request, choose_request
from study.execution.trainable import train_pack
from study.execution.trial_config import TrialConfig
from study.plan.plan import Plan
from study.store.entries import Store

# Without a limit, Tune would let only one trial wait for a node.
_MOST_OPEN_TRIALS = 10_000


@dataclass
class Cluster:
    """`nodes` are all that it can grow to. `tell` sends a message to the command's process."""

    store: Store
    nodes: list[Node]
    scratch: Path
    tell: Callable[[Notice], None]
    plan: Plan = field(init=False)
    request: Request = field(init=False)

    @classmethod
    def connect(
        cls, store: Store, scratch: Path, address: str, here: Node, tell: Callable[[Notice], None]
    ) -> "Cluster":
        """Join the cluster at `address`, or without one start a private Ray on the node `here`."""
        if not address:
            start_private_ray(scratch, here)
            return cls(store, nodes.live_nodes(), scratch, tell)
        host, _, port = address.rpartition(":")
        try:
            if address != "auto":  # Ray would retry a dead address for minutes.
                socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
            ray.init(address=address, runtime_env={"working_dir": str(scratch / "code"), "env_vars": KEPT_HEAP})
        except Exception as error:
            raise StudyError(f"No Ray cluster could be joined at {address!r}: {str(error).rstrip('.')}.") from error
        await_workers(tell)
        return cls(store, nodes.possible_nodes(), scratch, tell)

    def use_plan(self, plan: Plan) -> None:
        """Choose the resources of a worker, or refuse a plan that this cluster could never train."""
        self.plan = plan
        self.request = self._request_on(self.nodes)
        for fit in plan.fits.values():
            if fit.workers > self.slots:
                raise StudyError(f"{fit.name} asks for {fit.workers} workers; the cluster can hold {self.slots}.")
        nodes.check_shared(self.store, next(iter(plan.fits.values())).split)

    def use_late_nodes(self) -> None:
        """The cluster's first GPU changes what new trials ask for. A node that leaves still counts: it may return."""
        possible = nodes.possible_nodes()
        if not self.request.gpu:
            with contextlib.suppress(StudyError):  # The new node is too small for the study's `resources`.
                if (request := self._request_on(possible)).gpu:
                    self.nodes, self.request = possible, request
        if sum(map(self.request.slots, possible)) > self.slots:
            self.nodes = possible

    def _request_on(self, among: list[Node]) -> Request:
        processes = sum(fit.workers for fit in self.plan.fits.values())
        return choose_request(self.plan.spec.resources, among, max(processes, 1))

    @property
    def slots(self) -> int:
        """How many worker processes can run at once."""
        return sum(self.request.slots(node) for node in self.nodes)

    @property
    def open_trials(self) -> int:
        """Twice as many trials as can run are kept open, for the reuse of workers and for the autoscaler."""
        return 2 * self.slots

    def config_for(self, pack: Pack, reports_rounds: bool) -> TrialConfig:
        request = self.request
        return TrialConfig(
            store=self.store.location,
            fits=json.dumps([asdict(fit) for fit in pack.fits]),
            threads=request.threads,
            cpus=min(request.threads * pack.terms.cpu_factor, max(node.cpus for node in self.nodes)),
            gpu=request.gpu,
            lanes=pack.terms.lanes or request.lanes,
            by_memory=request.lanes is None,
            workers=pack.fits[0].workers,
            scratch=str(self.scratch),
            reports_rounds=reports_rounds,
        )

    def tune(
        self, searcher: Searcher, scheduler: TrialScheduler | None = None, trainable: Callable | None = None
    ) -> None:
        """Run trials until `searcher` is finished. It decides how many are open at once."""
        tune.Tuner(
            tune.with_resources(trainable or train_pack, _resources),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=scheduler,
                num_samples=-1,
                max_concurrent_trials=_MOST_OPEN_TRIALS,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=str(self.scratch / "tune"), verbose=0, callbacks=[_Refusals(self.tell)]
            ),
        ).fit()


def _resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    """A data-parallel trial only waits for its workers. It takes no core from them, and sits on the head, which is
    never a spot instance.
    """
    own = {"CPU": config["cpus"], "GPU": int(config["gpu"])}
    return tune.PlacementGroupFactory([own if config["workers"] == 1 else {HEAD_RESOURCE: 0.001}])


class _Refusals(tune.Callback):
    """A worker that finds the whole run impossible, as on a full disk, ends it."""

    def __init__(self, tell: Callable[[Refusal], None]) -> None:
        self._tell = tell

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        if "refusal" in trial.last_result:
            self._tell(Refusal(trial.last_result["refusal"]))
