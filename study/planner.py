"""Joins a study's cells to its data: trials, and the content-addressed fits behind them."""

import copy
import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from study.analysis.metrics import metric_names
from study.data.dataset import Dataset
from study.data.spec import SplitSpec
from study.data.splits import Split, make_split
from study.digest import digest
from study.errors import StudyError, require_known
from study.fit import Fit, recipe_of
from study.grid import Point
from study.params import Common, Resolved, find_method
from study.plan import Cell, Plan, Trial
from study.pretraining import pretraining_of
from study.sources import training_code
from study.spec import StudySpec
from study.starts import Download, find_download
from study.store import Store
from trainables import Task, Training
from trainables.samplers import check_sampler
from trainables.schedule import Schedule


@dataclass(frozen=True)
class _Setting:
    """The data that a fit meets, and the metric that picks its epoch."""

    dataset: Dataset
    split: SplitSpec
    select: str


class Planner:
    """`datasets` has the study's own data under None and each pretraining's under its name."""

    def __init__(self, spec: StudySpec, datasets: dict[str | None, Dataset], store: Store, folder: Path) -> None:
        self.spec, self.datasets, self.store, self.folder = spec, datasets, store, folder
        self.fits: dict[str, Fit] = {}
        self.downloads: dict[str, Download] = {}
        self.splits: dict[tuple[str, int], Split] = {}
        self._stored: dict[tuple, tuple[str, Split]] = {}
        self._main = _Setting(datasets[None], spec.split, spec.select)

    def fresh(self) -> "Planner":
        """A planner with no fits yet, which shares this one's splits."""
        other = copy.copy(self)
        other.fits = {}
        return other

    def plan(self, name: str, points: Iterable[Point], synthetic: bool, repeats: int | None = None) -> Plan:
        repeats = repeats or self.spec.repeats * (self.spec.split.folds or 1)
        cells, trials = {}, []
        for point in points:
            fits = [self.fit(point.resolved, repeat, f"{point.name} · repeat {repeat}") for repeat in range(repeats)]
            params = point.resolved.params
            cell = Cell(digest(point.axes, params, fits[0].key)[:10], point.name, point.axes, params)
            cells[cell.id] = cell
            for repeat, fit in enumerate(fits):
                trials.append(Trial(f"{cell.id}-{repeat}-{digest(fit.key)[:4]}", cell.id, repeat, fit.key))
        return Plan(
            name=name,
            spec=self.spec,
            synthetic=synthetic,
            imports=str(self.folder),
            data=self._main.dataset.summary,
            cells=cells,
            trials=trials,
            fits=self.fits,
        )

    def fit(self, resolved: Resolved, repeat: int, name: str, setting: _Setting | None = None) -> Fit:
        setting = setting or self._main
        method, config, data = find_method(resolved.common.method), resolved.config, setting.dataset.summary
        require_known(setting.select, metric_names(data.classes), "select must be a metric")
        pixels = setting.dataset.pixels[config.view()]
        task = Task(data.classes, pixels.channels, data.positive, data.multilabel)
        split_key, split = self._split(setting, resolved.common, repeat)
        try:
            images = int(method.learns_from(config, task, setting.dataset.labels[split.train]).sum())
            steps = Schedule.of(config, images).steps
            if isinstance(config, Training):
                check_sampler(config, task)
        except ValueError as error:
            raise StudyError(f"For {name}, {error}.") from None
        start, awaits = self._start(resolved)
        recipe: dict[str, Any] = {
            "method": f"{method.__module__}:{method.__qualname__}",
            "params": resolved.training,
            "task": {key: value for key, value in dataclasses.asdict(task).items() if key != "start"},
            "pixels": pixels.key,
            "split": split_key,
            "seed": self.spec.seed + repeat,
        }
        code = training_code(method)
        select = setting.select if method.selects_epoch else None
        key = f"{digest(recipe, select, start and recipe_of(start))}-{digest(code, start)[:12]}"
        work = config.work() * (steps * getattr(config, "batch_size", 0) + len(setting.dataset.labels))
        fit = Fit(
            key,
            name,
            **recipe,
            select=setting.select,
            start=start,
            awaits=awaits,
            code=code,
            steps=steps,
            work=work,
            workers=resolved.common.workers,
        )
        return self.fits.setdefault(key, fit)

    def _split(self, setting: _Setting, common: Common, repeat: int) -> tuple[str, Split]:
        dataset, protocol, fraction = setting.dataset, common.protocol, common.train_fraction
        identity = (id(dataset), protocol, fraction, repeat)
        if identity not in self._stored:
            split = make_split(
                dataset, setting.split, protocol, self.spec.seed, repeat, fixed_test=bool(self.spec.search)
            )
            if setting is self._main:
                self.splits[protocol, repeat] = split
            split = split.with_train_fraction(fraction, dataset, self.spec.seed + repeat)
            arrays: dict[str, np.ndarray] = {"labels": dataset.labels, **vars(split)}
            key = digest(*arrays.values())
            if self.store.read("splits", key) is None:
                self.store.write("splits", key, {}, arrays)
            self._stored[identity] = key, split
        return self._stored[identity]

    def _start(self, resolved: Resolved) -> tuple[str | None, bool]:
        weights = resolved.start
        if weights == "none":
            return None, False
        if weights in self.spec.pretraining:
            pretraining = self.spec.pretraining[weights]
            setting = _Setting(self.datasets[weights], pretraining.split, pretraining.select)
            name = f"pretraining {resolved.params['backbone']} on {weights}"
            return self.fit(pretraining_of(resolved, self.spec), 0, name, setting).key, True
        download = find_download(weights, resolved.params["backbone"], self.folder, self.spec.pretraining)
        self.downloads[download.key] = download
        return download.key, False
