"""The one training loop. It advances a step at a time, so its caller decides when to save or to switch fits."""

import math
import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainables.config import Config, Training
from trainables.convolutions import use_quick_convolutions
from trainables.dropout import use_quick_dropout
from trainables.feed import Feed, Pool, alone
from trainables.graphs import GraphedStep
from trainables.method import Arrays, Method, Task
from trainables.runtime import Runtime
from trainables.samplers import draw_epoch
from trainables.schedule import Schedule

_PICTURES = 8


class Diverged(ArithmeticError):
    """A loss or an output stopped being a number."""


@dataclass(frozen=True)
class Job:
    """Everything that decides a fit. `train`, `val` and `test` are rows of `pixels` and `labels`.

    `measure(labels, scores, predicted)` gives the metrics, of which the highest `select` picks the epoch.
    """

    method: type[Method]
    config: Config
    task: Task
    pixels: np.ndarray
    pixels_key: Hashable
    labels: np.ndarray
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    seed: int
    measure: Callable[[np.ndarray, np.ndarray, np.ndarray], dict[str, float]]
    select: str
    pool: Pool = alone


@dataclass
class Position:
    """How far a fit has come. `history` has a row a round."""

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
    """One fit in progress: exhaust `steps()`, then call `finish()`. `state()` is whole between any two steps."""

    def __init__(self, job: Job, runtime: Runtime) -> None:
        self.job, self.runtime, self.position = job, runtime, Position()
        torch.set_num_threads(runtime.threads)
        torch.backends.cudnn.deterministic = True
        self._random = _default_generator(runtime.device)
        self._random.manual_seed(job.seed)
        with torch.device(runtime.device):
            self.method = job.method(job.config, job.task)
        self.method.to(memory_format=runtime.memory_format)
        if runtime.device == "cpu":
            use_quick_dropout(self.method)
            if runtime.channels_last:
                use_quick_convolutions(self.method)
        self.feed = Feed(job.pixels, job.pixels_key, self.method, runtime, job.pool)
        # Seeded anew, so that methods of unequal size still draw the same augmentations.
        self._random.manual_seed(job.seed + 2**32)

        self._train = job.train[job.method.learns_from(job.config, job.task, job.labels[job.train])]
        self.schedule = Schedule.of(job.config, len(self._train))
        self._labels = self._upload(job.labels).to(torch.float32 if job.task.multilabel else torch.int64)
        self._val = self._upload(job.val)
        self._loss_sums: dict[str, Tensor] = {}
        self._best: dict[str, Tensor] = {}
        self._graphed = GraphedStep() if runtime.graphs and job.method.capturable else None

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
            if self._graphed:
                names = self._graphed(self._step, taken, labels, method.phase)
            else:
                names = self._step(taken, labels)
            for name in names:
                position.loss_counts[name] = position.loss_counts.get(name, 0) + 1
            position.step += 1
            if self.schedule.ends_round(position.step):
                self._end_round()
                method.train()
            yield

    def draw_batches(self, epoch: int) -> list[Tensor]:
        """The rows of each batch. They depend on the seed and the epoch alone, so a fit resumes anywhere."""
        job = self.job
        assert isinstance(job.config, Training)
        rng = np.random.default_rng([job.seed, epoch])
        order = draw_epoch(job.config, job.task, job.labels[self._train], rng)
        return list(self._upload(self._train[order]).split(job.config.batch_size))

    def _step(self, taken: Tensor, labels: Tensor) -> tuple[str, ...]:
        inputs = self.feed.prepare(taken)
        with self.runtime.autocast():
            losses = self.method.step(inputs, labels)
        for name, loss in losses.items():
            if name not in self._loss_sums:
                self._loss_sums[name] = torch.zeros((), device=self.runtime.device)
            self._loss_sums[name].add_(loss.detach())
        return tuple(losses)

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
            decided = job.method.decide(job.config, job.task, outputs.numpy(), self.method.notes())
            metrics = job.measure(job.labels[job.val], *decided)
            row |= {f"val_{name}": value for name, value in metrics.items() if math.isfinite(value)}
            if self._improves(row):
                position.best_round = len(position.history)
                self._best = {name: value.clone() for name, value in self.method.weights().items()}
                self._best["/outputs"] = outputs
        position.history.append(row)

    def _improves(self, row: dict[str, float]) -> bool:
        """The first of equal scores stays. While the score is undefined, the latest round leads."""
        key, best = f"val_{self.job.select}", self.position.best_round
        leader = None if best is None else self.position.history[best].get(key)
        return leader is None or row.get(key, -math.inf) > leader

    def _stalled(self) -> bool:
        patience, best = getattr(self.job.config, "patience", None), self.position.best_round
        return patience is not None and best is not None and len(self.position.history) - best > patience

    @torch.no_grad()
    def _score(self, rows: Tensor) -> Tensor:
        """Always float32: bf16 would round scores into ties, and differently on each machine."""
        self.method.eval()
        outputs = torch.cat([self.method.score(inputs) for inputs, _ in self.feed.plain(rows)]).float().cpu()
        if not outputs.isfinite().all():
            raise Diverged(f"the outputs hold NaN or infinity after step {self.position.step}")
        return outputs

    # The stored outputs are free of a GPU's TF32 rounding, so that a CPU reproduces them.
    @torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
    def finish(self) -> Outcome:
        job, method, position = self.job, self.method, self.position
        method.eval()
        with torch.no_grad():
            pictures = method.pictures(self.feed.images(self._val[:: max(len(job.val) // _PICTURES, 1)][:_PICTURES]))
            best = dict(self._best)
            val_outputs = best.pop("/outputs", None)
            if best:
                method.load_weights(best)
            train = self._upload(self._train)
            method.finish(lambda: ((inputs, self._labels[rows]) for inputs, rows in self.feed.plain(train)))
        if val_outputs is None or type(method).finish is not Method.finish:
            val_outputs = self._score(self._val)
        chosen = position.step if position.best_round is None else position.history[position.best_round]["step"]
        began = time.perf_counter()
        test_outputs = self._score(self._upload(job.test))
        score_seconds = (time.perf_counter() - began) / len(job.test)
        return Outcome(
            epoch=self.schedule.epoch_of(int(chosen)),
            outputs=_arrays({"val": val_outputs, "test": test_outputs}),
            notes=method.notes(),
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
            "losses": self._loss_sums,
            "random": {self.runtime.device: self._random.get_state()},
            **{f"optimizer{i}": optimizer.state() for i, optimizer in enumerate(self.method.optimizers)},
        }
        tensors = {f"{part}:{name}": value for part, values in parts.items() for name, value in values.items()}
        return asdict(self.position), _arrays(tensors)

    def restore(self, position: dict[str, Any], arrays: Arrays) -> None:
        def part(name: str) -> dict[str, Tensor]:
            prefix = f"{name}:"
            return {k.removeprefix(prefix): torch.from_numpy(v) for k, v in arrays.items() if k.startswith(prefix)}

        self.position = Position(**position)
        self.method.load_state_dict(part("method"))
        self._best = part("best")
        self._loss_sums = {name: value.to(self.runtime.device) for name, value in part("losses").items()}
        for index, optimizer in enumerate(self.method.optimizers):
            optimizer.restore(part(f"optimizer{index}"))
        # A fit that moves between a CPU and a GPU cannot take its random stream along.
        if (random := part("random").get(self.runtime.device)) is not None:
            self._random.set_state(random)

    def _upload(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array).to(self.runtime.device, non_blocking=True)


def _default_generator(device: str) -> torch.Generator:
    if device == "cpu":
        return torch.default_generator
    index = torch.cuda.current_device()
    return torch.cuda.default_generators[index]


def _arrays(tensors: dict[str, Tensor]) -> Arrays:
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
