"""Trains fits on this node: reads each from the store, runs the training loop, and writes the result back."""

import contextlib
import math
import time
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice

import torch

from study.base.exits import exit_as_error
from study.base.hashing import digest
from study.plan.fit import Fit
from study.store.entries import Store
from study.store.filesystem import Unreachable
from study.store.records import Checkpoint, Progress, Record
from study.worker.explained_mistakes import explain_mistakes
from study.worker.failures import cause_of, is_disk_full, is_out_of_memory, needs_new_process
from study.worker.job import job_for
from study.worker.memory import MemoryBudget
from study.worker.provenance import provenance
from study.worker.watchdog import Watch, Watchdog, watching
from trainables.engine.lanes import default_lanes, run_in_lanes
from trainables.engine.loop import Job, Outcome, Run
from trainables.engine.runtime import Runtime, choose_runtime
from trainables.method import Arrays

_CHECKPOINT_OVERHEAD = 0.03
_GUESSED_BYTES_PER_SECOND = 500e6
# By then a fit has its optimiser's state and its CUDA graph.
_STEPS_TO_MEASURE = 5

OnRound = Callable[[dict[str, float]], None]


def train_fits(
    store: Store,
    fits: Sequence[Fit],
    device: str,
    threads: int,
    on_round: OnRound | None = None,
    lanes: int | None = None,
    by_memory: bool = True,
    watchdog: Watchdog | None = None,
) -> None:
    """Train `fits`, up to `lanes` at once. With `by_memory`, a GPU runs fewer if its memory is short.

    A fit that fails is recorded with its cause, and the others go on. A fault of the process or the storage, such as
    running out of memory, is raised instead: a new process can then go on from the checkpoints.
    """
    memory = MemoryBudget.of_gpu() if device == "cuda" and by_memory else MemoryBudget()
    worker = Worker(store, device, threads, on_round, memory, watchdog=watchdog)
    run_in_lanes(map(worker.attempt, fits), device, lanes or default_lanes(device))


@dataclass
class Worker:
    """`attempt` and `train` pause after each step. Of the workers of a data-parallel fit, only one `writes`."""

    store: Store
    device: str
    threads: int
    on_round: OnRound | None = None
    memory: MemoryBudget = field(default_factory=MemoryBudget)
    start_run: Callable[[Job, Runtime], Run] = Run
    writes: bool = True
    watchdog: Watchdog | None = None

    def attempt(self, fit: Fit) -> Iterator[None]:
        """Wait for memory, train the fit, and record any failure."""
        try:
            while not self.memory.has_room():
                yield
            if not self._done_elsewhere(fit):
                steps = self.train(fit)
                with self.memory.measuring(fit.key):
                    list(islice(steps, _STEPS_TO_MEASURE))
                yield from steps
        except Exception as error:
            traceback.print_exc()
            if is_disk_full(error) or isinstance(error, Unreachable):
                raise
            if needs_new_process(error):
                self.store.update_progress(fit.key, setback=cause_of(error), out_of_memory=is_out_of_memory(error))
                raise
            self.store.update_progress(fit.key, error=cause_of(error))
        finally:
            self.memory.fits.pop(fit.key, None)
        if self.device == "cuda":
            torch.cuda.empty_cache()  # Memory is cached by stream, where the other fits could not use it.

    def train(self, fit: Fit) -> Iterator[None]:
        with watching(self.watchdog, self.store, fit.key) as watch:
            trained = yield from self._train(fit, watch)
        if trained and self.writes and not self._done_elsewhere(fit):
            self._save(fit, *trained)

    def _train(self, fit: Fit, watch: Watch) -> Generator[None, None, tuple[Outcome, Arrays, Progress] | None]:
        """Returns its outcome, saliency maps and progress, or None if another process finishes the fit first."""
        store = self.store
        began = time.time()
        if self.writes:
            store.update_progress(fit.key, began=began)  # If the process dies, this shows which fits were running.
        with exit_as_error():
            run, seconds_before = self._start_or_resume(fit)
        began -= seconds_before
        resumed_at = saved_at = run.position.step

        def progress() -> Progress:
            return Progress(
                history=run.position.history,
                done=run.position.step / max(run.schedule.steps, 1),
                began=began,
                seconds=time.time() - began,
                resumed_at=resumed_at,
                saved_at=saved_at,
                runtime=asdict(run.runtime),
                provenance=provenance(self.device),
            )

        # Until a checkpoint has been timed: weights, two moments and the best weights, at four bytes each.
        save_seconds = 16 * sum(weight.numel() for weight in run.method.parameters()) / _GUESSED_BYTES_PER_SECOND
        last_save = time.monotonic()
        last_progress = -math.inf
        rounds = len(run.position.history)
        for _ in _without_exit(watch.steps(run)):
            now = time.monotonic()
            # A write holds up all the concurrent fits, so with more of them each writes less often.
            concurrent = max(len(self.memory.fits), 1)
            if self.writes and now - last_save > max(concurrent * save_seconds / _CHECKPOINT_OVERHEAD, 1):
                position, arrays = run.state()
                store.save(fit.key, Checkpoint(**vars(progress()), position=position, arrays=arrays))
                del arrays
                saved_at = run.position.step
                last_save = time.monotonic()
                save_seconds = last_save - now
                last_progress = -math.inf
            if self.writes and now - last_progress > (5 * concurrent if store.files.is_remote else 1):
                if self.start_run is Run and self._done_elsewhere(fit):
                    return None
                with contextlib.suppress(Unreachable):
                    store.save(fit.key, progress())
                last_progress = now
            if self.on_round and len(run.position.history) > rounds:
                rounds += 1
                self.on_round(run.position.history[-1])
            yield

        watch.allow_while_working(run)
        with exit_as_error():
            outcome = run.finish()
            saliency = explain_mistakes(run, outcome) if fit.explains and self.writes else {}
        return outcome, saliency, progress()

    def _start_or_resume(self, fit: Fit) -> tuple[Run, float]:
        """The run, and the seconds that it has trained before. The number of threads affects rounding, so it stays."""
        job = job_for(self.store, fit)
        saved = self.store.checkpoint(fit.key)
        threads = saved.runtime["threads"] if saved and saved.runtime["device"] == self.device else self.threads
        run = self.start_run(job, choose_runtime(job.config, self.device, threads))
        if saved is None:
            return run, 0
        run.restore(saved.position, saved.arrays)
        return run, saved.seconds

    def _save(self, fit: Fit, outcome: Outcome, saliency: Arrays, progress: Progress) -> None:
        """The record comes last, since it marks the fit as finished."""
        stamp = digest(*outcome.outputs.values())
        weights_bytes = self.store.write("weights", fit.key, {"stamp": stamp}, outcome.weights)
        if outcome.pictures:
            self.store.write("pictures", fit.key, {}, outcome.pictures)
        if saliency:
            self.store.write("saliency", fit.key, {"stamp": stamp}, saliency)
        record = Record(
            **vars(progress),
            fit=asdict(fit),
            epoch=outcome.epoch,
            parameters=outcome.parameters,
            score_seconds=outcome.score_seconds,
            stamp=stamp,
            weights_bytes=weights_bytes,
            outputs=outcome.outputs,
            notes=outcome.notes,
        )
        self.store.save(fit.key, record)
        self.store.drop_unfinished(fit.key)

    def _done_elsewhere(self, fit: Fit) -> bool:
        """Two studies can need the same fit. The record of the first to finish it is kept."""
        if self.store.record(fit.key) is None:
            return False
        self.store.drop_unfinished(fit.key)
        return True


def _without_exit(steps: Iterator[None]) -> Iterator[None]:
    """This covers the steps alone: between them, Tune stops a trial by raising `SystemExit` from `on_round`."""
    with exit_as_error():
        yield from steps
