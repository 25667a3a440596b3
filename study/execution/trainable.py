"""The function that Ray Tune runs on a worker. PyTorch is loaded there, and not in the driver."""

import json

import ray
from ray import tune

from study.base.interpreter import collect_garbage_rarely
from study.errors import StudyError
from study.execution.nodes import not_shared, sees_store
from study.execution.trial_config import TrialConfig, worker_device
from study.plan.fit import Fit
from study.store.entries import Store

_checked_stores: set[str] = set()


def train_pack(config: TrialConfig) -> dict[str, str] | None:
    """Train a pack of fits. It returns a `refusal` to end the run, or a `setback` to have the fits tried again.

    After an exception Tune discards this process, and CUDA's state with it.
    """
    collect_garbage_rarely()
    from study.worker.failures import cause_of, is_disk_full
    from study.worker.train import train_fits
    from study.worker.watchdog import process_watchdog

    store = Store(config["store"])
    fits = [Fit(**fields) for fields in json.loads(config["fits"])]
    node = ray.util.get_node_ip_address()
    is_unchecked = not store.files.is_remote and store.location not in _checked_stores
    if is_unchecked and not sees_store(store.location, fits[0].split):
        return {"refusal": not_shared(store, node)}
    _checked_stores.add(store.location)
    try:
        if config["workers"] > 1:
            from study.execution.data_parallel import train_in_parallel

            train_in_parallel(config, fits[0])
        else:
            on_round = tune.report if config["reports_rounds"] else None
            device = worker_device(config["gpu"])
            threads, lanes = config["threads"], config["lanes"]
            train_fits(store, fits, device, threads, on_round, lanes, config["by_memory"], process_watchdog())
    except StudyError as error:
        return {"refusal": str(error)}
    except OSError as error:
        if not is_disk_full(error):  # The store cannot be written from here, so the driver records the cause.
            return {"setback": f"on {node}, {cause_of(error)}"}
        remedy = "Free some space (`study clean` may); the same command then goes on from here"
        return {"refusal": f"The disk is full on {node}, writing to {store.location}. {remedy}."}
    return None
