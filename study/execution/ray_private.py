"""Every use of something that Ray does not document. Check each against Ray's source before raising Ray's version.

Ray is imported inside the functions, because it reads some of the variables below when it is first imported.
"""

import functools
import json
import secrets
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

HEAD_RESOURCE = "node:__internal_head__"
"""A resource that only the head node has."""

CLUSTER_LAUNCHER = (sys.executable, "-u", "-m", "ray.scripts.scripts")
"""The `ray` command of this Python environment, which need not be on the PATH."""

LOOPBACK_ONLY = ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")


def private_ray_variables() -> dict[str, str]:
    """The environment of a Ray that listens on loopback, and answers only to a token of its own."""
    interfaces = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "NCCL_SOCKET_IFNAME": "lo"}
    return own_ray_variables() | dict([LOOPBACK_ONLY]) | interfaces


def own_ray_variables() -> dict[str, str]:
    """The environment of any Ray that a run starts for itself, on one machine or on several."""
    return {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_enable_metrics_collection": "0",
        # By default the fits would yield the processor to everything else, the MLflow mirror included.
        "RAY_worker_niceness": "0",
        # Tune's actors have an environment of their own, so workers that are started ahead would go unused.
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
    }


def init_minimal_ray(temp_dir: Path, cpus: int, gpus: int) -> None:
    """Start a Ray on this machine without the parts that Tune does not need. Ray has no settings for these."""
    import ray
    from ray._private import utils
    from ray._private.node import Node

    with ExitStack() as stack:
        # The API server probes cloud metadata addresses, even with the dashboard off.
        stack.enter_context(_replaced(Node, "start_api_server", _do_nothing))
        # The autoscaler and the agent's plug-ins each cost seconds of processor time.
        stack.enter_context(_replaced(Node, "start_monitor", _do_nothing))
        stack.enter_context(_replaced(utils, "get_dashboard_dependency_error", ImportError))
        ray.init(address="local", num_cpus=cpus, num_gpus=gpus, include_dashboard=False, _temp_dir=str(temp_dir))


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _do_nothing(*_: object, **__: object) -> None:
    pass


def launch_config() -> dict[str, Any] | None:
    """The completed cluster file, which `ray up` leaves on the head."""
    path = Path.home() / "ray_bootstrap_config.yaml"
    return yaml.safe_load(path.read_bytes()) if path.exists() else None


def autoscaler_groups() -> list[tuple[Mapping[str, float], int]]:
    """The resources and the largest number of each kind of node that the autoscaler reports. -1 means no limit."""
    from ray._private.state import state

    config = state.get_cluster_config()
    return [(group.resources, group.max_count) for group in config.node_group_configs] if config else []


@dataclass(frozen=True)
class Launches:
    """What the autoscaler is doing about new nodes. `refused` has the cloud's reason for each type that it refused."""

    starting: int = 0
    failed: int = 0
    refused: dict[str, str] = field(default_factory=dict)


def autoscaler_launches() -> Launches:
    """From the status that the autoscaler of `ray up` publishes, and `ray status` prints."""
    from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
    from ray.experimental.internal_kv import _internal_kv_get

    status = json.loads(_internal_kv_get(DEBUG_AUTOSCALING_STATUS) or "{}")
    if not (report := status.get("autoscaler_report")):
        return Launches()
    records = report["node_availability_summary"]["node_availabilities"]
    reasons = {name: record["unavailable_node_information"] for name, record in records.items()}
    return Launches(
        starting=len(report["pending_nodes"]) + sum(report["pending_launches"].values()),
        failed=len(report["failed_nodes"]),
        refused={name: "{category}: {description}".format(**reason) for name, reason in reasons.items() if reason},
    )


def first_available_node_type(
    node_resources: dict, resources: list, node_type: str, *, node_availability_summary: Any
) -> tuple | None:
    """Ranks node types for the autoscaler; cluster.yaml names this function. Ray's own ranking never falls back.

    Types are tried in the order of their names. One that the cloud has refused lately comes after all the others.
    """
    from ray.autoscaler._private.resource_demand_scheduler import _default_utilization_scorer

    usual = _default_utilization_scorer(
        node_resources, resources, node_type, node_availability_summary=node_availability_summary
    )
    if usual is None:  # The type cannot run what is asked for.
        return None
    record = node_availability_summary.node_availabilities.get(node_type)
    refused_at = record.last_checked_timestamp if record and not record.is_available else 0
    return -refused_at, usual, [-ord(letter) for letter in node_type]


@functools.cache
def torch_config_without_rendezvous() -> Any:
    """A `TorchConfig` class whose workers must join their process group by themselves."""
    from ray.train.torch import TorchConfig
    from ray.train.torch.config import _TorchBackend

    class Backend(_TorchBackend):
        on_start = _do_nothing

    class Config(TorchConfig):
        @property
        def backend_cls(self) -> type:
            return Backend

    return Config
