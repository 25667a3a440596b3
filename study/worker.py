"""Does fits on this node: from the store, through the loop, back into the store. Knows nothing of Ray."""

import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace

import numpy as np
import torch

from study.analysis.metrics import METRICS, compute_metrics
from study.fit import Fit
from study.progress import record_failure
from study.provenance import provenance
from study.sources import training_code
from study.store import Entry, Kind, Store
from trainables import Task
from trainables.lanes import run_in_lanes
from trainables.loop import Job, Run
from trainables.networks.pretrained import backbone_of
from trainables.registry import load_method
from trainables.runtime import Runtime, choose_runtime

_CHECKPOINT_OVERHEAD = 0.03
_GUESSED_BYTES_A_SECOND = 500e6
_PROGRESS_SECONDS = 1.0

OnRound = Callable[[dict[str, float]], None]


def do_fits(store: Store, fits: Sequence[Fit], threads: int, on_round: OnRound | None = None) -> None:
    """Train `fits` side by side. One that fails is recorded with its cause, and the others go on."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    run_in_lanes((_recording_failure(store, fit, device, threads, on_round) for fit in fits), device, len(fits))


def _recording_failure(store: Store, fit: Fit, device: str, threads: int, on_round: OnRound | None) -> Iterator[None]:
    try:
        yield from _train(store, fit, device, threads, on_round)
    except Exception as error:
        traceback.print_exc()
        record_failure(store, fit.key, f"{type(error).__name__}: {error}")


def _train(store: Store, fit: Fit, device: str, threads: int, on_round: OnRound | None) -> Iterator[None]:
    began = time.time()
    job = _job(store, fit)
    runtime = choose_runtime(job.config, device, threads)
    saved = store.read("checkpoints", fit.key)
    if saved:
        before = Runtime(**saved.facts["runtime"])
        runtime = before if before.device == device else replace(runtime, precision=before.precision)
        began -= saved.facts["seconds"]
    run = Run(job, runtime)
    if saved:
        run.restore(saved.facts["position"], saved.arrays)
        del saved

    def facts() -> dict:
        return {
            "history": run.position.history,
            "done": run.position.step / max(run.schedule.steps, 1),
            "began": began,
            "seconds": time.time() - began,
            "runtime": asdict(runtime),
            "provenance": provenance(device),
        }

    # Weights, two moments and the best weights, at four bytes each, until a save has been timed.
    save_seconds = 16 * sum(weight.numel() for weight in run.method.parameters()) / _GUESSED_BYTES_A_SECOND
    last_save, last_progress, rounds = time.monotonic(), -np.inf, len(run.position.history)
    for _ in run.steps():
        now = time.monotonic()
        if now - last_progress > _PROGRESS_SECONDS:
            store.write("progress", fit.key, facts(), {})
            last_progress = now
        if now - last_save > max(save_seconds / _CHECKPOINT_OVERHEAD, 1):
            position, arrays = run.state()
            store.write("checkpoints", fit.key, {**facts(), "position": position}, arrays)
            last_save = time.monotonic()
            save_seconds = last_save - now
        if on_round and len(run.position.history) > rounds:
            rounds += 1
            on_round(run.position.history[-1])
        yield

    outcome = run.finish()
    store.write("weights", fit.key, {}, outcome.weights)
    if outcome.pictures:
        store.write("pictures", fit.key, {}, outcome.pictures)
    record = {**facts(), "fit": asdict(fit), "epoch": outcome.epoch, "parameters": outcome.parameters}
    notes = {f"notes/{name}": value for name, value in outcome.notes.items()}
    store.write("records", fit.key, record, {**outcome.outputs, **notes})
    store.delete("checkpoints", fit.key)
    store.delete("progress", fit.key)


def _job(store: Store, fit: Fit) -> Job:
    method = load_method(fit.method)
    if training_code(method) != fit.code:
        raise RuntimeError("this node's training code differs from the code that the run was planned with")
    start = None
    if fit.start:
        weights = _require(store, "weights", fit.start).arrays
        start = backbone_of({name: torch.from_numpy(value) for name, value in weights.items()})
    task = Task(**{**fit.task, "classes": tuple(fit.task["classes"])}, start=start)

    def measure(labels: np.ndarray, scores: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
        metrics = compute_metrics(labels, scores, predicted, task.classes, task.positive)
        return {name: metrics[name] for name in (*METRICS, fit.select)}

    return Job(
        method=method,
        config=method.Config(**fit.params),
        task=task,
        pixels=store.pixels(fit.pixels),
        pixels_key=fit.pixels,
        **_require(store, "splits", fit.split).arrays,
        seed=fit.seed,
        measure=measure,
        select=fit.select,
    )


def _require(store: Store, kind: Kind, key: str) -> Entry:
    if (entry := store.read(kind, key)) is None:
        raise FileNotFoundError(f"the store's {kind}/{key} is missing or damaged")
    return entry
