"""Does fits on this node: from the store, through the loop, back into the store. Knows nothing of Ray."""

import contextlib
import errno
import functools
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch

from study.analysis.metrics import METRICS, compute_metrics
from study.data.cache import Cache
from study.digest import digest
from study.features import pooled
from study.fit import Fit
from study.progress import note_progress, record_failure
from study.provenance import provenance
from study.remote import Unreachable
from study.sources import training_code
from study.store import Entry, Kind, Store
from trainables import Config, Task
from trainables.lanes import default_lanes, run_in_lanes
from trainables.loop import Job, Outcome, Run
from trainables.networks.pretrained import backbone_of
from trainables.registry import load_method
from trainables.runtime import Runtime, choose_runtime

_CHECKPOINT_OVERHEAD = 0.03
_GUESSED_BYTES_A_SECOND = 500e6
_USABLE_MEMORY = 0.85

OnRound = Callable[[dict[str, float]], None]


def do_fits(
    store: Store,
    fits: Sequence[Fit],
    threads: int,
    on_round: OnRound | None = None,
    device: str | None = None,
    lanes: int | None = None,
    by_memory: bool = True,
) -> None:
    """Train `fits`, up to `lanes` at once: by default `default_lanes`, or fewer if a GPU's memory is short.

    One that fails is recorded with its cause, and the others go on. A fault of the process or the storage, such as
    a lack of memory, is no fit's failure: it is raised, and a fresh process can go on from the checkpoints.
    """
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    memory = _USABLE_MEMORY * torch.cuda.mem_get_info()[1] if device == "cuda" and by_memory else np.inf
    worker = Worker(store, device, threads, on_round, memory)
    run_in_lanes(map(worker.attempt, fits), device, lanes or default_lanes(device))


def estimated_memory(config: Config) -> float:
    """Bytes of a GPU for one fit: weights, optimiser state and scoring, and activations that grow with the work."""
    return 1.2e9 + 12e6 * config.work() * getattr(config, "batch_size", 8)


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch's CPU allocator, cuBLAS and cuDNN say so only in the text of a RuntimeError."""
    signs = ("out of memory", "can't allocate memory", "ALLOC_FAILED", "ALLOCATION_FAILED")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


def cause_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


@dataclass
class Worker:
    """`live` has the estimated memory of each fit in progress. Of a data-parallel fit's workers only one `writes`."""

    store: Store
    device: str
    threads: int
    on_round: OnRound | None = None
    memory: float = np.inf
    start_run: Callable[[Job, Runtime], Run] = Run
    writes: bool = True
    live: dict[str, float] = field(default_factory=dict)

    def attempt(self, fit: Fit) -> Iterator[None]:
        try:
            needed = estimated_memory(load_method(fit.method).Config(**fit.params))
            while self.live and sum(self.live.values()) + needed > self.memory:
                yield
            self.live[fit.key] = needed
            if not self._done_elsewhere(fit):
                yield from self.train(fit)
        except Exception as error:
            traceback.print_exc()
            if is_disk_full(error) or isinstance(error, Unreachable):
                raise
            # After a CUDA error every later call in the process fails too, whichever fit makes it.
            if is_out_of_memory(error) or isinstance(error, torch.AcceleratorError) or "CUDA error" in str(error):
                note_progress(self.store, fit.key, setback=cause_of(error), out_of_memory=is_out_of_memory(error))
                raise
            record_failure(self.store, fit.key, cause_of(error))
        finally:
            self.live.pop(fit.key, None)
        if self.device == "cuda":
            torch.cuda.empty_cache()  # Memory is cached by stream, where the other lanes could not use it.

    def train(self, fit: Fit) -> Iterator[None]:
        store, began = self.store, time.time()
        if self.writes:
            note_progress(store, fit.key, began=began)  # If the process dies, this shows who was at work.
        job = job_for(store, fit)
        runtime = choose_runtime(job.config, self.device, self.threads)
        saved = store.read("checkpoints", fit.key)
        if saved:
            before = Runtime(**saved.facts["runtime"])
            runtime = before if before.device == self.device else replace(runtime, precision=before.precision)
            began -= saved.facts["seconds"]
        run = self.start_run(job, runtime)
        if saved:
            run.restore(saved.facts["position"], saved.arrays)
            del saved
        resumed_at = saved_at = run.position.step

        def facts() -> dict[str, Any]:
            return {
                "history": run.position.history,
                "done": run.position.step / max(run.schedule.steps, 1),
                "began": began,
                "seconds": time.time() - began,
                "resumed_at": resumed_at,
                "saved_at": saved_at,
                "runtime": asdict(runtime),
                "provenance": provenance(self.device),
            }

        # Weights, two moments and the best weights, at four bytes each, until a save has been timed.
        save_seconds = 16 * sum(weight.numel() for weight in run.method.parameters()) / _GUESSED_BYTES_A_SECOND
        last_save, last_progress, rounds = time.monotonic(), -np.inf, len(run.position.history)
        for _ in run.steps():
            # A write holds up every lane, so each lane's turn comes less often.
            now, company = time.monotonic(), max(len(self.live), 1)
            if self.writes and now - last_save > max(company * save_seconds / _CHECKPOINT_OVERHEAD, 1):
                position, arrays = run.state()
                store.write("checkpoints", fit.key, {**facts(), "position": position}, arrays)
                del arrays
                last_save, last_progress, saved_at = time.monotonic(), -np.inf, run.position.step
                save_seconds = last_save - now
            if self.writes and now - last_progress > (5 * company if store.is_remote else 1):
                if self.start_run is Run and self._done_elsewhere(fit):
                    return
                with contextlib.suppress(Unreachable):
                    store.write("progress", fit.key, facts(), {})
                last_progress = now
            if self.on_round and len(run.position.history) > rounds:
                rounds += 1
                self.on_round(run.position.history[-1])
            yield

        outcome = run.finish()
        if self.writes and not self._done_elsewhere(fit):
            self._save(fit, outcome, facts())

    def _save(self, fit: Fit, outcome: Outcome, facts: dict[str, Any]) -> None:
        store, stamp = self.store, digest(*outcome.outputs.values())
        size = store.write("weights", fit.key, {"stamp": stamp}, outcome.weights)
        if outcome.pictures:
            store.write("pictures", fit.key, {}, outcome.pictures)
        facts |= {"fit": asdict(fit), "stamp": stamp, "weights_bytes": size}
        facts |= {"epoch": outcome.epoch, "parameters": outcome.parameters, "score_seconds": outcome.score_seconds}
        notes = {f"notes/{name}": value for name, value in outcome.notes.items()}
        store.write("records", fit.key, facts, {**outcome.outputs, **notes})
        self._tidy(fit)

    def _done_elsewhere(self, fit: Fit) -> bool:
        """Two studies can hold the same fit. The first to finish it is the one whose record stays."""
        if self.store.read("records", fit.key) is None:
            return False
        self._tidy(fit)
        return True

    def _tidy(self, fit: Fit) -> None:
        self.store.delete("checkpoints", fit.key)
        self.store.delete("progress", fit.key)


def job_for(store: Store, fit: Fit) -> Job:
    method = load_method(fit.method)
    if training_code(method) != fit.code:
        raise RuntimeError("this node's training code differs from the code that the run was planned with")
    start = None
    if fit.start:
        weights = require(store, "weights", fit.start).arrays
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
        **require(store, "splits", fit.split).arrays,
        seed=fit.seed,
        measure=measure,
        select=fit.select,
        pool=functools.partial(pooled, Cache(store.pixel_cache), fit.code),
    )


def require(store: Store, kind: Kind, key: str) -> Entry:
    if (entry := store.read(kind, key)) is None:
        raise FileNotFoundError(f"the store's {kind}/{key} is missing or damaged")
    return entry
