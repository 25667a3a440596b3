"""Reads from the store what the training loop needs for a fit."""

import functools

import torch

from study.base.source_code import training_code
from study.plan.fit import Fit
from study.store.cache import Cache
from study.store.entries import Store
from study.worker.feature_cache import cached_features
from trainables import Method, Task
from trainables.engine.loop import Job
from trainables.networks.pretrained import backbone_of
from trainables.registry import load_method


def method_of(fit: Fit) -> type[Method]:
    method = load_method(fit.method)
    if training_code(method) != fit.code:
        raise RuntimeError("this node's training code differs from the code that the run was planned with")
    return method


def job_for(store: Store, fit: Fit) -> Job:
    method = method_of(fit)
    start = None
    if fit.start:
        weights = store.require("weights", fit.start).arrays
        start = backbone_of({name: torch.from_numpy(value) for name, value in weights.items()})
    split = store.require("splits", fit.split).arrays
    return Job(
        method=method,
        config=method.Config.from_params(fit.params),
        task=Task(**fit.task, start=start),
        data=fit.case_pixels(store),
        labels=split["labels"],
        train=split["train"],
        val=split["val"],
        test=split["test"],
        seed=fit.seed,
        select=fit.select,
        feature_cache=functools.partial(cached_features, Cache(store.pixel_cache), fit.code),
    )
