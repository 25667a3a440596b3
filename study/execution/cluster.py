"""The driver's connection to Ray, and the one way that it runs Tune."""

import json
import socket
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import ray
from ray import tune
from ray._private.node import Node as RayNode
from ray.tune.schedulers import TrialScheduler
from ray.tune.search import Searcher

from study.errors import StudyError
from study.execution import nodes
from study.execution.resources import KEPT_HEAP, Node, Request, choose_request, describe
from study.execution.trainable import train_fits
from study.fit import Fit
from study.plan import Plan
from study.store import Store

# Ray's own resource of the head, which is never a spot instance.
_ON_HEAD = {"node:__internal_head__": 0.001}


def start_private_ray(scratch: Path) -> list[Node]:
    """Ray has no setting for what is left out here, and each part costs seconds of processor time."""
    with (
        mock.patch.object(RayNode, "start_api_server"),  # It probes cloud addresses, even with the dashboard off.
        mock.patch.object(RayNode, "start_monitor"),  # The autoscaler.
        mock.patch("ray._private.utils.get_dashboard_dependency_error", ImportError),  # The agent's plug-ins.
    ):
        ray.init(address="local", include_dashboard=False, _temp_dir=str(scratch / "ray"))
    return nodes.live_nodes()


def join_cluster(address: str, code: Path, say: Callable[[str], None]) -> list[Node]:
    """Its workers run the files in `code`."""
    host, _, port = address.rpartition(":")
    try:
        if address != "auto":
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()  # Ray would retry for minutes.
        ray.init(address=address, runtime_env={"working_dir": str(code), "env_vars": KEPT_HEAP})
    except Exception as error:
        raise StudyError(f"No Ray cluster could be joined at {address!r}: {str(error).rstrip('.')}.") from error
    nodes.await_lab_machines(say)
    return nodes.possible_nodes()


@dataclass
class Cluster:
    """`nodes` are all that it can grow to. `tell` passes a message to the command's process."""

    store: Store
    nodes: list[Node]
    scratch: Path
    tell: Callable[..., None]
    plan: Plan = field(init=False)
    request: Request = field(init=False)

    def plan_for(self, plan: Plan) -> None:
        """Choose the request, or refuse one that no node could ever meet."""
        self.plan = plan
        processes = sum(fit.workers for fit in plan.fits.values())
        self.request = choose_request(plan.spec.resources, self.nodes, max(processes, 1))
        for fit in plan.fits.values():
            if fit.workers > self.slots:
                raise StudyError(f"{fit.name} asks for {fit.workers} workers; the cluster can hold {self.slots}.")
        live = nodes.live_nodes()
        growth = f", growing to {describe(self.nodes)}" if len(self.nodes) > len(live) else ""
        self.tell(resources=describe(live) + growth)

    @property
    def slots(self) -> int:
        """How many worker processes can run at once."""
        return sum(self.request.slots(node) for node in self.nodes)

    def config_for(self, fits: Sequence[Fit], lanes: int | None = None, room: int = 1) -> dict[str, Any]:
        """The config of a trial that does `fits`. With `room` it reserves that many times its cores."""
        request = self.request
        return {
            "store": self.store.root,
            "fits": json.dumps([asdict(fit) for fit in fits]),  # As text, since Tune copies a config many times.
            "threads": request.threads,
            "cpus": min(request.threads * room, max(node.cpus for node in self.nodes)),
            "gpu": request.gpu,
            "lanes": lanes or request.lanes,
            "by_memory": request.lanes is None,
            "workers": fits[0].workers,
            "scratch": str(self.scratch),
        }

    def tune(self, searcher: Searcher, scheduler: TrialScheduler | None = None) -> None:
        """Until `searcher` is finished. Twice the slots are kept pending, for reuse and for the autoscaler."""
        tune.Tuner(
            tune.with_resources(train_fits, _resources),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=scheduler,
                num_samples=-1,
                max_concurrent_trials=2 * self.slots,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=str(self.scratch / "tune"), verbose=0, callbacks=[_Refusals(self.tell)]
            ),
        ).fit()


def _resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    """A data-parallel trial only waits for its workers; holding a core, it could starve them for ever."""
    own = {"CPU": config["cpus"], "GPU": int(config["gpu"])}
    return tune.PlacementGroupFactory([own if config["workers"] == 1 else _ON_HEAD])


class _Refusals(tune.Callback):
    """A worker that finds the whole run impossible, as on a full disk, ends it."""

    def __init__(self, tell: Callable[..., None]) -> None:
        self._tell = tell

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        if "refusal" in trial.last_result:
            self._tell(refusal=trial.last_result["refusal"])
