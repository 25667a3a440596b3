"""A planned study, and what has to happen before any of its fits is trained, wherever that will be."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from study.base.atomic import replacing
from study.config.checks import check_metrics
from study.config.grid import GridPoint, check_size
from study.config.params import find_method
from study.config.sections import StudySpec
from study.data.subgroups import with_subgroup_columns
from study.errors import StudyError
from study.plan.datasets import load_cohorts, load_datasets
from study.plan.design import with_default_design
from study.plan.fit import recipe_of
from study.plan.plan import Plan
from study.plan.planner import Planner
from study.plan.precision import local_precision, recorded_precision
from study.plan.split_checks import require_patients
from study.store.output import StudyFolder
from study.store.watcher import Watcher
from trainables import Task
from trainables.engine.parallel import check_parallel


def make_planner(
    spec: StudySpec,
    points: list[GridPoint],
    data: str | Path | None,
    home: Path,
    folder: StudyFolder,
    demo: bool = False,
    also: Iterable[GridPoint] = (),
) -> Planner:
    """Reads the data, with the preprocessing of `points` and of `also`. `home` is the folder of the study file."""
    settings = [point.settings for point in (*points, *also)]
    datasets = load_datasets(spec, settings, data, home, folder.output.store, demo)
    cohorts = {} if demo else load_cohorts(spec, datasets, home, folder.output.store)
    datasets[None], *external = with_subgroup_columns(spec, [datasets[None], *cohorts.values()], demo)
    check_metrics(spec, datasets[None].summary.classes)
    require_patients(spec, datasets[None])
    spec = with_default_design(spec, datasets[None])
    check_size(spec)
    precision = recorded_precision(folder) or local_precision(spec.resources)
    return Planner(spec, points, datasets, folder, home, demo, precision, dict(zip(cohorts, external, strict=True)))


@dataclass(frozen=True)
class Counts:
    """`stale` counts the missing fits that the store has from other training code."""

    cells: int
    trials: int
    fits: int
    cached: int
    stale: int


@dataclass(frozen=True)
class PlannedStudy:
    plan: Plan
    planner: Planner

    @property
    def folder(self) -> StudyFolder:
        return self.planner.folder

    def watcher(self) -> Watcher:
        watcher = Watcher(self.folder.output.store, self.plan.fits)
        watcher.poll()
        return watcher

    def counts(self, watcher: Watcher) -> Counts:
        plan, missing = self.plan, watcher.unfinished()
        others = {recipe_of(key) for key in self.folder.output.store.keys("records") - set(plan.fits)}
        stale = sum(recipe_of(key) in others for key in missing)
        return Counts(len(plan.cells), len(plan.trials), len(plan.fits), len(plan.fits) - len(missing), stale)

    def save(self) -> None:
        """Make this the plan that other commands read. The cases and the splits are saved with it."""
        cases = self.planner.datasets[None].cases
        parts = [
            cases.iloc[rows][["image", "group", "label"]].assign(repeat=repeat, split=part, protocol=protocol)
            for (protocol, repeat), split in self.planner.splits.items()
            for part, rows in vars(split).items()
        ]
        splits = pd.concat(parts)[["repeat", "image", "group", "label", "split", "protocol"]]
        tables = {"images": cases, "splits": splits}
        if cohorts := self.planner.cohorts:
            tables["cohorts"] = pd.concat([dataset.cases.assign(cohort=name) for name, dataset in cohorts.items()])
        for name, table in tables.items():
            with replacing(self.folder.path / f"{name}.parquet") as draft:
                table.to_parquet(draft, index=False)
        self.plan.save(self.folder)

    def check(self, keys: Iterable[str]) -> None:
        """Refuse now whatever would fail these fits later."""
        fits = (self.plan.fits[key] for key in keys)
        for fit in {(fit.method, repr(fit.params), fit.workers): fit for fit in fits}.values():
            method = find_method(fit.method)
            try:
                config = method.Config.from_params(fit.params)
                config.check()
                if fit.workers > 1:
                    check_parallel(method(config, Task(**fit.task)), fit.workers)
            except ValueError as error:
                raise StudyError(f"For {fit.name}, {error}{'' if str(error).endswith('?') else '.'}") from None

    def make_ready(self, keys: list[str], say: Callable[[str], None] = lambda text: None) -> None:
        """Check these fits, and put all that they need into the store. Those that failed before are tried again."""
        store = self.folder.output.store
        self.check(keys)
        fits = [self.plan.fits[key] for key in keys]
        for key in {fit.start for fit in fits} & self.planner.weights.keys():
            self.planner.weights[str(key)].fetch(store, say)
        store.share_pixels({fit.pixels for fit in fits})
        for key in store.keys("progress") & set(keys):
            store.delete("progress", key)
