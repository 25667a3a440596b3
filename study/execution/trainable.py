"""The functions that Ray Tune runs on a worker. PyTorch is loaded there, and not in the driver."""

import json
from collections.abc import Callable

import ray
from ray import tune

from study.base.interpreter import collect_garbage_rarely
from study.errors import StudyError
from study.execution.nodes import not_shared, sees_store
from study.execution.trial_config import TrialConfig, worker_device
from study.plan.cohort import Evaluation
from study.plan.fit import Fit
from study.store.entries import Store

_checked_stores: set[str] = set()


def train_pack(config: TrialConfig) -> dict[str, str] | None:
    return _on_this_node(config, _train)


def evaluate_pack(config: TrialConfig) -> dict[str, str] | None:
    return _on_this_node(config, _evaluate)


def _train(config: TrialConfig, store: Store, fits: list[Fit]) -> None:
    from study.worker.train import train_fits
    from study.worker.watchdog import process_watchdog

    if config["workers"] > 1:
        from study.execution.data_parallel import train_in_parallel

        train_in_parallel(config, fits[0])
        return
    on_round = tune.report if config["reports_rounds"] else None
    device = worker_device(config["gpu"])
    threads, lanes = config["threads"], config["lanes"]
    train_fits(store, fits, device, threads, on_round, lanes, config["by_memory"], process_watchdog())


def _evaluate(config: TrialConfig, store: Store, fits: list[Fit]) -> None:
    from study.worker.evaluate import evaluate

    for fit, pixels in zip(fits, json.loads(config["pixels"]), strict=True):
        evaluate(store, Evaluation(fit, pixels), worker_device(config["gpu"]), config["threads"])


def _on_this_node(config: TrialConfig, work: Callable[[TrialConfig, Store, list[Fit]], None]) -> dict[str, str] | None:
    """Returns a `refusal` to end the run, or a `setback` to have the work tried again.

    After an exception Tune discards this process, and CUDA's state with it.
    """
    collect_garbage_rarely()
    from study.worker.failures import cause_of, is_disk_full

    store = Store(config["store"])
    fits = [Fit(**fields) for fields in json.loads(config["fits"])]
    node = ray.util.get_node_ip_address()
    is_unchecked = not store.files.is_remote and store.location not in _checked_stores
    if is_unchecked and not sees_store(store.location, fits[0].split):
        return {"refusal": not_shared(store, node)}
    _checked_stores.add(store.location)
    try:
        work(config, store, fits)
    except StudyError as error:
        return {"refusal": str(error)}
    except OSError as error:
        if not is_disk_full(error):  # The store cannot be written from here, so the driver records the cause.
            return {"setback": f"on {node}, {cause_of(error)}"}
        remedy = "Free some space (`study clean` may); the same command then goes on from here"
        return {"refusal": f"The disk is full on {node}, writing to {store.location}. {remedy}."}
    return None
