"""The one training loop. It advances a step at a time, so its caller decides when to save or to switch fits."""

import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainables.config import Config, Training
from trainables.engine.cases import CasePixels
from trainables.engine.checks import checked_decisions, checked_rows
from trainables.engine.cpu_convolutions import use_quick_convolutions
from trainables.engine.cpu_dropout import use_quick_dropout
from trainables.engine.feed import FeatureCache, Feed, no_cache, scoring_batch
from trainables.engine.graphs import GraphedStep
from trainables.engine.lr_schedule import cosine_shares
from trainables.engine.randomness import RandomStreams
from trainables.engine.runtime import Runtime, full_float32
from trainables.engine.samplers import draw_epoch
from trainables.engine.schedule import Schedule
from trainables.engine.weight_average import WeightAverage
from trainables.method import Arrays, Method, Task
from trainables.metrics import METRICS, compute_metrics
from trainables.prefixes import under_prefix, with_prefix

_PICTURES = 8


class Diverged(ArithmeticError):
    """A loss or an output stopped being a number."""


@dataclass(frozen=True)
class Job:
    """Everything that decides a fit.

    `labels` has a row per case, and `train`, `val` and `test` are case indices. The epoch with the highest validation
    value of the metric `select` is kept.
    """

    method: type[Method]
    config: Config
    task: Task
    data: CasePixels
    labels: np.ndarray
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    seed: int
    select: str
    feature_cache: FeatureCache = no_cache


@dataclass
class Position:
    """How far a fit has come. `history` has a row per validation round."""

    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    best_round: int | None = None
    loss_counts: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    """The chosen epoch's weights and its outputs on `val` and `test`. Pictures are uint8, of the last step."""

    epoch: int
    outputs: Arrays
    notes: Arrays
    pictures: Arrays
    weights: Arrays
    parameters: int
    score_seconds: float


class Run:
    """One fit in progress: iterate `steps()` to its end, then call `finish()`. Save `state()` between any two steps."""

    def __init__(self, job: Job, runtime: Runtime) -> None:
        self.job = job
        self.runtime = runtime
        self.position = Position()
        torch.set_num_threads(runtime.threads)
        torch.backends.cudnn.deterministic = True
        with RandomStreams(runtime.device, job.seed).active():
            self.method = _build(job, runtime)
            self.feed = Feed(job.data, self.method, runtime, job.feature_cache)
        # Training has streams of its own, so that methods of unequal size still draw the same augmentations.
        self._random = RandomStreams(runtime.device, job.seed + 2**32)

        self._train = job.train[job.method.learns_from(job.config, job.task, job.labels[job.train])]
        self.schedule = Schedule.of(job.config, len(self._train))
        self._labels = self._upload(job.labels).to(torch.float32 if job.task.multilabel else torch.int64)
        self._val = self._upload(job.val)
        self.method.start(self._labels[self._upload(self._train)])
        training = job.config if isinstance(job.config, Training) else Training()
        self._average = WeightAverage(self.method, training.ema)
        self._lr_share = cosine_shares(training, self.schedule.steps) if training.schedule == "cosine" else None
        self._loss_sums: dict[str, Tensor] = {}
        self._best: dict[str, Tensor] = {}
        self._graphed = GraphedStep(self._random) if runtime.graphs and job.method.capturable else None

    def steps(self) -> Iterator[None]:
        """Train, pausing after each step. Nothing waits for the device before a round's end."""
        position, method = self.position, self.method
        batches: list[Tensor] = []
        method.train()
        while position.step < self.schedule.steps and not self._stalled():
            epoch, offset = divmod(position.step, self.schedule.epoch_steps)
            if offset == 0 or not batches:
                batches = self.draw_batches(epoch)
            taken, labels = self.feed.take(batches[offset]), self._labels[batches[offset]]
            method.phase = method.phase_at(position.step, self.schedule.steps)
            if self._lr_share:
                for optimizer in method.optimizers:
                    optimizer.set_lr_share(self._lr_share(position.step))
            if self._graphed:
                names = self._graphed(self._step, taken, labels, method.phase)
            else:
                with self._random.active():
                    names = self._step(taken, labels)
            for name in names:
                position.loss_counts[name] = position.loss_counts.get(name, 0) + 1
            self._average.update(position.step)
            position.step += 1
            if self.schedule.ends_round(position.step):
                with self._random.active(), self._average.applied():
                    self._end_round()
                method.train()
            yield

    def draw_batches(self, epoch: int) -> list[Tensor]:
        """The cases of each batch. They depend on the seed and the epoch alone, so a fit resumes anywhere."""
        job = self.job
        assert isinstance(job.config, Training)
        rng = np.random.default_rng([job.seed, epoch])
        order = draw_epoch(job.config, job.task, job.labels[self._train], rng)
        return list(self._upload(self._train[order]).split(job.config.batch_size))

    def _step(self, taken: Tensor, labels: Tensor) -> tuple[str, ...]:
        inputs = self.feed.prepare(taken)
        with self.runtime.autocast():
            losses = self._learn(inputs, labels)
        for name, loss in losses.items():
            if name not in self._loss_sums:
                self._loss_sums[name] = torch.zeros((), device=self.runtime.device)
            self._loss_sums[name].add_(loss.detach())
        return tuple(losses)

    def _learn(self, inputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return self.method.step(inputs, labels)

    def _end_round(self) -> None:
        job, position = self.job, self.position
        row: dict[str, float] = {"epoch": self.schedule.epoch_of(position.step), "step": position.step}
        for name, count in position.loss_counts.items():
            row[f"loss_{name}"] = self._loss_sums[name].item() / count
            self._loss_sums[name].zero_()
            if not math.isfinite(row[f"loss_{name}"]):
                raise Diverged(f"the {name} loss is {row[f'loss_{name}']} in epoch {row['epoch']}")
        position.loss_counts.clear()
        if job.method.selects_epoch:
            outputs = self._score(self._val)
            metrics = self.measure(outputs.numpy())
            row |= {f"val_{name}": value for name, value in metrics.items() if math.isfinite(value)}
            if self._improves(row):
                position.best_round = len(position.history)
                self._best = {name: value.clone() for name, value in self.method.weights().items()}
                self._best["/outputs"] = outputs
        position.history.append(row)

    def measure(self, outputs: np.ndarray) -> dict[str, float]:
        """The validation metrics that the history keeps."""
        job = self.job
        scores, predicted = checked_decisions(job.method, job.config, job.task, outputs, self.method.notes())
        metrics = compute_metrics(job.labels[job.val], scores, predicted, job.task.classes, job.task.positive)
        return {name: metrics[name] for name in (*METRICS, job.select)}

    def _improves(self, row: dict[str, float]) -> bool:
        """Of equal scores the first is kept. While the score is undefined, the latest round is."""
        key, best = f"val_{self.job.select}", self.position.best_round
        leader = None if best is None else self.position.history[best].get(key)
        return leader is None or row.get(key, -math.inf) > leader

    def _stalled(self) -> bool:
        config, best = self.job.config, self.position.best_round
        if not isinstance(config, Training) or config.patience is None or best is None:
            return False
        return len(self.position.history) - best > config.patience

    @torch.no_grad()
    def _score(self, cases: Tensor, is_final: bool = False) -> Tensor:
        """Always in float32: bf16 would round scores into ties, and differently on each machine."""
        method = self.method.eval()
        if is_final and method.test_flips():
            batches = cases.split(scoring_batch(self.job.config.image_size, self.runtime.device))
            rows = [checked_rows(method.final_outputs(self.feed.images(batch)), len(batch)) for batch in batches]
        else:
            rows = [checked_rows(method.score(inputs), len(batch)) for inputs, batch in self.feed.unaugmented(cases)]
        outputs = torch.cat(rows).float().cpu()
        if not outputs.isfinite().all():
            raise Diverged(f"the outputs hold NaN or infinity after step {self.position.step}")
        return outputs

    def finish(self) -> Outcome:
        """Go back to the chosen epoch, and score the validation and test cases with it."""
        with self._random.active(), full_float32():
            return self._finish()

    def _finish(self) -> Outcome:
        job, method, position = self.job, self.method, self.position
        method.eval()
        self._average.apply()
        with torch.no_grad():
            pictures = method.pictures(self.feed.images(self._val[:: max(len(job.val) // _PICTURES, 1)][:_PICTURES]))
            best = dict(self._best)
            val_outputs = best.pop("/outputs", None)
            if best:
                method.load_weights(best)
            train = self._upload(self._train)
            method.finish(lambda: ((inputs, self._labels[cases]) for inputs, cases in self.feed.unaugmented(train)))
        # On a GPU the rounds were scored with TF32, which is quicker but too coarse to store.
        has_changed = type(method).finish is not Method.finish or method.test_flips()
        if val_outputs is None or has_changed or self.runtime.device == "cuda":
            val_outputs = self._score(self._val, is_final=True)
        chosen = position.step if position.best_round is None else position.history[position.best_round]["step"]
        began = time.perf_counter()
        test_outputs = self._score(self._upload(job.test), is_final=True)
        score_seconds = (time.perf_counter() - began) / len(job.test)
        outputs = _arrays({"val": val_outputs, "test": test_outputs})
        notes = method.notes()
        for part in outputs.values():
            checked_decisions(job.method, job.config, job.task, part, notes)
        return Outcome(
            epoch=self.schedule.epoch_of(int(chosen)),
            outputs=outputs,
            notes=notes,
            pictures=_arrays({name: ((x.clamp(-1, 1) + 1) * 127.5).round().byte() for name, x in pictures.items()}),
            weights=_arrays(method.weights()),
            parameters=sum(weight.numel() for weight in method.kept_parameters()),
            score_seconds=score_seconds,
        )

    def state(self) -> tuple[dict[str, Any], Arrays]:
        """All that `restore` needs to go on bit for bit. On a CPU the arrays are live: save them at once."""
        parts = {
            "method": self.method.state_dict(),
            "best": self._best,
            "average": self._average.values,
            "losses": self._loss_sums,
            "random": self._random.state(),
            **{f"optimizer{i}": optimizer.state() for i, optimizer in enumerate(self.method.optimizers)},
        }
        tensors: dict[str, Tensor] = {}
        for part, values in parts.items():
            tensors |= with_prefix(f"{part}:", values)
        return asdict(self.position), _arrays(tensors)

    def restore(self, position: dict[str, Any], arrays: Arrays) -> None:
        def part(name: str) -> dict[str, Tensor]:
            return {key: torch.from_numpy(value) for key, value in under_prefix(f"{name}:", arrays).items()}

        self.position = Position(**position)
        self.method.load_state_dict(part("method"))
        self._best = part("best")
        self._average.restore(part("average"))
        self._loss_sums = {name: value.to(self.runtime.device) for name, value in part("losses").items()}
        for index, optimizer in enumerate(self.method.optimizers):
            optimizer.restore(part(f"optimizer{index}"))
        self._random.restore(part("random"))

    def _upload(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array).to(self.runtime.device, non_blocking=True)


def _build(job: Job, runtime: Runtime) -> Method:
    with torch.device(runtime.device):
        method = job.method(job.config, job.task)
    method.to(memory_format=runtime.memory_format)
    if runtime.precision == "fp16":
        for optimizer in method.optimizers:
            optimizer.scale_losses()
    if runtime.device == "cpu":
        use_quick_dropout(method)
        if runtime.channels_last:
            use_quick_convolutions(method)
    return method


def _arrays(tensors: dict[str, Tensor]) -> Arrays:
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
