"""Scores further images with a finished fit, and writes the outputs to the store."""

import traceback

import numpy as np
import torch

from study.base.exits import exit_as_error
from study.plan.cohort import Evaluation
from study.store.entries import Store
from study.store.filesystem import Unreachable
from study.worker.failures import cause_of, is_disk_full, needs_new_process
from study.worker.job import method_of
from trainables import Task
from trainables.engine.feed import scoring_batch
from trainables.engine.trained import TrainedNetwork


def evaluate(store: Store, job: Evaluation, device: str, threads: int) -> None:
    """A failure of the method is stored with its cause. One of the process or the storage is raised."""
    torch.set_num_threads(threads)
    try:
        weights = store.require("weights", job.fit.key)
        with exit_as_error():
            outputs = _outputs(job, weights.arrays, store.pixels(job.pixels), device)
    except Exception as error:
        traceback.print_exc()
        store.fail_evaluation(job.fit.key, job.key, cause_of(error))
        if is_disk_full(error) or isinstance(error, Unreachable) or needs_new_process(error):
            raise
    else:
        store.write("evaluations", job.key, {"stamp": weights.metadata["stamp"]}, {"outputs": outputs})


def _outputs(job: Evaluation, weights: dict[str, np.ndarray], pixels: np.ndarray, device: str) -> np.ndarray:
    method = method_of(job.fit)
    network = TrainedNetwork(method, method.Config.from_params(job.fit.params), Task(**job.fit.task), weights)
    network.move(device)
    size = scoring_batch(pixels.shape[-1], device)
    return np.concatenate([network.outputs(pixels[start : start + size]) for start in range(0, len(pixels), size)])
