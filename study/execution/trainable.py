"""The one Ray Tune trainable. PyTorch loads in the workers that run it, not in the driver."""

import json
from typing import Any

import ray
from ray import tune

from study.collector import collect_rarely
from study.execution.nodes import not_shared, sees_store
from study.fit import Fit
from study.store import Store

_seen: set[str] = set()


def train_fits(config: dict[str, Any]) -> dict[str, str] | None:
    """`Cluster.config_for` makes the config. After an error Tune gives up this process, and CUDA's state with it."""
    collect_rarely()
    from study.worker import cause_of, do_fits, is_disk_full

    store, fits = Store(config["store"]), [Fit(**fit) for fit in json.loads(config["fits"])]
    if not store.is_remote and store.root not in _seen and not sees_store(store.root, fits[0].split):
        return {"refusal": not_shared(store, ray.util.get_node_ip_address())}
    _seen.add(store.root)
    try:
        if config["workers"] > 1:
            from study.execution.parallel import train_in_parallel

            train_in_parallel(config, fits[0])
        else:
            on_round = tune.report if config.get("report") else None
            do_fits(store, fits, config["threads"], on_round, device_of(config), config["lanes"], config["by_memory"])
    except OSError as error:
        if not is_disk_full(error):  # The store cannot be written from here, so the driver notes the cause.
            return {"setback": f"on {ray.util.get_node_ip_address()}, {cause_of(error)}"}
        remedy = "Free some space (`study clean` may); the same command then goes on from here"
        return {"refusal": f"The disk is full on {ray.util.get_node_ip_address()}, writing to {store.root}. {remedy}."}
    return None


def device_of(config: dict[str, Any]) -> str:
    """A GPU that Ray did not assign is someone else's."""
    import torch

    return "cuda" if config["gpu"] and torch.cuda.is_available() else "cpu"
