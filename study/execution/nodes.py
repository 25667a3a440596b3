"""Asks Ray which nodes there are, and which its autoscaler may add."""

from collections.abc import Mapping

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from study.errors import StudyError
from study.execution.ray_private import autoscaler_groups, launch_config
from study.execution.resources import Node
from study.store.entries import Store

_PROBE_SECONDS = 60
_UNLIMITED = 100


def live_nodes() -> list[Node]:
    return [_node(node["Resources"]) for node in ray.nodes() if node["Alive"]]


def possible_nodes() -> list[Node]:
    """The nodes of the cluster at its largest."""
    if launched := launch_config():
        kinds = launched["available_node_types"].values()
        counts = [(_node(kind.get("resources", {})), kind.get("max_workers", 0)) for kind in kinds]
    else:
        counts = [(_node(resources), most if most >= 0 else _UNLIMITED) for resources, most in autoscaler_groups()]
    live = live_nodes()
    added = [node for node, most in counts if node.cpus for _ in range(min(most, _UNLIMITED) - live.count(node))]
    if launched:  # The head is one of the live nodes, and the others count towards the cluster's own limit.
        added = added[: max(launched.get("max_workers", len(added)) - (len(live) - 1), 0)]
    return live + added


def missing_lab_machines() -> int:
    """How many of the machines that `ray up` was given by address have not joined."""
    launched = launch_config()
    if not launched or launched["provider"]["type"] != "local":
        return 0
    expected = 1 + sum(kind.get("min_workers", 0) for kind in launched["available_node_types"].values())
    return max(expected - len({node["NodeManagerAddress"] for node in ray.nodes()}), 0)


def check_shared(store: Store, split: str) -> None:
    """Refuse a store that some node does not see. A node that joins later makes the same check before it trains."""
    here = ray.get_runtime_context().get_node_id()
    probe = ray.remote(num_cpus=0)(sees_store)
    asked = {
        probe.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)).remote(
            store.location, split
        ): node["NodeManagerAddress"]
        for node in ray.nodes()
        if node["Alive"] and node["NodeID"] != here and node["Resources"].get("CPU")
    }
    for answer in ray.wait(list(asked), num_returns=len(asked), timeout=_PROBE_SECONDS)[0]:
        if not ray.get(answer):
            raise StudyError(not_shared(store, asked[answer]))


def sees_store(location: str, split: str) -> bool:
    try:
        return split in Store(location).keys("splits")
    except (OSError, StudyError):
        return False


def not_shared(store: Store, node: str) -> str:
    if store.files.is_remote:
        return f"Node {node} cannot read {store.location}; give every node access to the bucket."
    remedy = "give --out an s3:// address, or a folder that all nodes mount at the same path"
    return f"Every node must see the store, and {node} does not see {store.location}; {remedy}."


def _node(resources: Mapping[str, float]) -> Node:
    return Node(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)))
