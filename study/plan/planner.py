"""Joins a study's cells to its data. The result is its trials, and the fits behind them with their keys."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from study.base.hashing import digest
from study.base.source_code import training_code
from study.config.grid import GridPoint
from study.config.metric_names import PATIENT_METRICS, by_image
from study.config.params import Common, Settings
from study.config.pretraining import ancestors, pretraining_of
from study.config.sections import PretrainingSpec, StudySpec
from study.data.dataset import Dataset
from study.data.splits import Split, make_split
from study.data.splits.findings import split_findings
from study.data.splits.groups import Groups
from study.data.summary import Finding
from study.errors import StudyError, require_known
from study.plan.cohort import Cohort
from study.plan.exported_start import ExportedStart, exported_start
from study.plan.fit import Fit, recipe_of
from study.plan.plan import Cell, Plan, Trial
from study.plan.rosters import Roster
from study.plan.split_checks import require_metric
from study.plan.weights import PretrainedWeights, find_weights
from study.store.npz import Arrays
from study.store.output import StudyFolder
from trainables import Task, Training
from trainables.engine.samplers import check_sampler
from trainables.engine.schedule import Schedule
from trainables.metrics import metric_names
from trainables.view import View


@dataclass
class Planner:
    """Makes plans for one study. Wherever `pretraining` is None below, the study's own data is meant.

    Attributes:
        points: The cells of the grid.
        datasets: The study's own data under None, and each pretraining's under its name.
        home: The folder of the study file.
        precision: What `precision: auto` stands for.
        cohorts: The external cohorts, by name.
        splits: The study's splits that were drawn so far, by protocol and repeat.
        weights: The pretrained weights that the plans so far need, by key.
    """

    spec: StudySpec
    points: list[GridPoint]
    datasets: dict[str | None, Dataset]
    folder: StudyFolder
    home: Path
    synthetic: bool
    precision: str
    cohorts: dict[str, Dataset] = field(default_factory=dict)
    splits: dict[tuple[str, int], Split] = field(default_factory=dict)
    weights: dict[str, PretrainedWeights] = field(default_factory=dict)
    _stored_splits: dict[tuple, tuple[str, Split]] = field(default_factory=dict)
    _split_findings: dict[str, list[Finding]] = field(default_factory=dict)
    _stored_rosters: set[str] = field(default_factory=set)
    _exported: dict[str, ExportedStart | None] = field(default_factory=dict)

    def plan(self, points: Iterable[GridPoint], repeats: int | None = None) -> Plan:
        repeats = repeats or self.spec.repeats * (self.spec.split.folds or 1)
        cells: dict[str, Cell] = {}
        trials: list[Trial] = []
        fits: dict[str, Fit] = {}
        exported: dict[str, ExportedStart] = {}
        views: dict[str, View] = {}
        for point in points:
            settings = point.settings.with_precision(self.precision)
            keys = [self._add_fit(fits, settings, n, f"{point.name} · repeat {n}") for n in range(repeats)]
            exported |= self._checked_exports(settings, repeats)
            views |= dict.fromkeys(keys, settings.config.view())
            cell = Cell(digest(point.axes, settings.params, keys[0])[:10], point.name, point.axes, settings.params)
            cells[cell.id] = cell
            trials += [Trial(f"{cell.id}-{n}-{digest(key)[:4]}", cell.id, n, key) for n, key in enumerate(keys)]
        data = self.datasets[None].summary
        protocols = dict.fromkeys(cell.params["protocol"] for cell in cells.values())
        findings = dict.fromkeys(finding for protocol in protocols for finding in self._split_findings[protocol])
        return Plan(
            name=self.folder.name,
            spec=self.spec,
            synthetic=self.synthetic,
            imports=str(self.home),
            data=replace(data, findings=(*data.findings, *findings)),
            cells=cells,
            trials=trials,
            fits=fits,
            precision=self.precision,
            unchecked_weights=[name for name, start in exported.items() if not start.is_checked],
            cohorts={name: self._cohort(dataset, views) for name, dataset in self.cohorts.items()},
        )

    def _cohort(self, dataset: Dataset, views: dict[str, View]) -> Cohort:
        """`views` has each fit's. The labels are put in the store."""
        labels = self._store_split(dataset, sets={})
        return Cohort(dataset.summary, labels, {fit: dataset.pixels[view].key for fit, view in views.items()})

    def _store_split(self, dataset: Dataset, sets: Arrays) -> str:
        """Store the dataset's labels with the cases of each of `sets`, and return their key."""
        arrays = {"labels": dataset.labels, "offsets": dataset.offsets, **sets}
        key, store = digest(*arrays.values()), self.folder.output.store
        if store.read("splits", key) is None:
            store.write("splits", key, {}, arrays)
        return key

    def with_precision(self, precision: str) -> "Planner":
        return replace(self, precision=precision)

    def _add_fit(
        self, fits: dict[str, Fit], settings: Settings, repeat: int, name: str, pretraining: str | None = None
    ) -> str:
        """Add the fit to `fits`, after any pretraining that it awaits, and return its key."""
        method, config = settings.method, settings.config
        dataset = self.datasets[pretraining]
        data = dataset.summary
        select = self._section(pretraining).select
        by_patient = PATIENT_METRICS if pretraining is None else ()
        require_known(select, [*metric_names(data.classes), *by_patient], "select must be a metric")
        select = by_image(select)
        pixels = dataset.pixels[config.view()]
        if dataset.survey and pixels.key not in self._stored_rosters:
            Roster.of(dataset).save(self.folder.output.store, pixels.key)
            self._stored_rosters.add(pixels.key)
        task = Task(data.classes, pixels.channels, data.positive, data.multilabel)
        split_key, split = self._split(pretraining, settings.common, repeat)
        try:
            cases = int(method.learns_from(config, task, dataset.labels[split.train]).sum())
            steps = Schedule.of(config, cases).steps
            if isinstance(config, Training):
                check_sampler(config, task)
        except ValueError as error:
            raise StudyError(f"For {name}, {error}.") from None
        start, awaits = self._pretrained_weights(fits, settings)
        recipe: dict[str, Any] = {
            "method": f"{method.__module__}:{method.__qualname__}",
            "params": settings.training,
            "task": {key: value for key, value in dataclasses.asdict(task).items() if key != "start"},
            "pixels": pixels.key,
            "split": split_key,
            "seed": self.spec.seed + repeat,
        }
        code = training_code(method)
        recipe_hash = digest(recipe, select if method.selects_epoch else None, start and recipe_of(start))
        key = f"{recipe_hash}-{digest(code, start)[:12]}"
        work = config.work() * (steps * config.images_per_step() + len(dataset.labels))
        if key not in fits:
            fits[key] = Fit(
                key,
                name,
                **recipe,
                select=select,
                start=start,
                awaits=awaits,
                code=code,
                steps=steps,
                work=work,
                workers=settings.common.workers,
                explains=repeat == 0 and pretraining is None,
            )
        return key

    def _section(self, pretraining: str | None) -> StudySpec | PretrainingSpec:
        return self.spec if pretraining is None else self.spec.pretraining[pretraining]

    def _split(self, pretraining: str | None, common: Common, repeat: int) -> tuple[str, Split]:
        """The split and its key. It is put in the store, for the workers."""
        identity = (pretraining, common.protocol, common.train_fraction, repeat)
        if identity not in self._stored_splits:
            dataset = self.datasets[pretraining]
            split = self._whole_split(pretraining, common.protocol, repeat)
            split = split.with_train_fraction(common.train_fraction, dataset, self.spec.seed + repeat)
            self._stored_splits[identity] = self._store_split(dataset, vars(split)), split
        return self._stored_splits[identity]

    def _whole_split(self, pretraining: str | None, protocol: str, repeat: int) -> Split:
        """The split before any `train_fraction`."""
        dataset, section = self.datasets[pretraining], self._section(pretraining)
        try:
            split = make_split(dataset, section.split, protocol, self.spec.seed, repeat, bool(self.spec.search))
            # A site may have one class only. Its predictions are pooled with the other sites'.
            is_tested = pretraining is None and not section.split.leave_one_site_out
            require_metric(dataset, split, by_image(section.select), is_tested)
        except StudyError as error:
            if pretraining is None:
                raise
            raise StudyError(f"In pretraining.{pretraining}: {error}") from None
        if pretraining is None:
            self.splits[protocol, repeat] = split
            if protocol not in self._split_findings:
                self._split_findings[protocol] = list(split_findings(dataset, section.split, protocol, split))
        return split

    def _pretrained_weights(self, fits: dict[str, Fit], settings: Settings) -> tuple[str | None, bool]:
        """Their key, and whether they come from another fit."""
        backbone = settings.backbone
        if backbone is None or backbone.weights == "none":
            return None, False
        if backbone.weights in self.spec.pretraining:
            own = pretraining_of(settings, self.spec).with_precision(self.precision)
            name = f"pretraining {backbone.name} on {backbone.weights}"
            return self._add_fit(fits, own, 0, name, backbone.weights), True
        weights = find_weights(backbone, settings.config.image_size, self.home, self.spec.pretraining)
        self.weights[weights.key] = weights
        if weights.file and backbone.weights not in self._exported:
            self._exported[backbone.weights] = exported_start(weights.file, self.datasets[None], self.folder.output)
            for name, cohort in self.cohorts.items():
                if (start := exported_start(weights.file, cohort, self.folder.output)) and len(start.seen):
                    raise StudyError(
                        f"weights must not have seen an external cohort, and {backbone.weights!r} was trained or "
                        f"validated on {len(start.seen):,} images of {name}, or on their patients."
                    )
        return weights.key, False

    def _checked_exports(self, settings: Settings, repeats: int) -> dict[str, ExportedStart]:
        """The exported model that the cell starts from, if any, by name. One that has seen a test set is refused."""
        first = [settings, *(parent for _, parent in ancestors(settings, self.spec))][-1]
        if first.backbone is None or (start := self._exported.get(first.backbone.weights)) is None:
            return {}
        protocol = settings.common.protocol
        groups = Groups(self.datasets[None], protocol)
        for repeat in range(repeats):
            start.require_unseen(first.backbone.weights, groups, self.splits[protocol, repeat].test, repeat)
        return {first.backbone.weights: start}
