"""A seeded, stateful property test: whatever a user does in whatever order, no fit is lost and no table is wrong.

MEDSWEEP_SEEDS=40 pytest tests/store/test_random_use.py
"""

import os
import random
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

from study import Model, Study, export_model
from study.analysis.results import collect_results
from study.plan.plan import Plan
from study.report.write import rebuild_results
from study.runner.clean import clean
from study.runner.status import status_of
from study.store.output import Output
from study.store.result_files import earlier_runs
from study.tracking.database import open_database
from tests.export.support import assert_reproduces
from tests.store.local_runs import contents, killed_after, write_small_study
from tests.support import write_class_folders
from tests.tracking.support import NOTE, mirror_here

pytestmark = [pytest.mark.usefixtures("quick"), pytest.mark.filterwarnings("ignore:(?s).*local_runs.Killed")]

SEEDS = int(os.environ.get("MEDSWEEP_SEEDS", "0"))
CLASSES = {"lung": ("clear", "covid"), "skin": ("benign", "melanoma")}
SEARCH = {"space": {"lr": {"low": 1e-4, "high": 1e-1}}, "trials": 2, "confirm": 1, "stop_early": False}
FILES = [{}, {"grid": {"lr": [0.01, 0.1]}}, {"analysis": {"specificity": 0.5}}, {"search": SEARCH}]
OVERRIDES = [{}, {}, {"epochs": 2}, {"repeats": 2}]
TABLES = ("summary", "predictions", "splits")


def read_tables(folder):
    """Those that exist, less the columns that hold times."""
    paths = {name: folder / f"{name}.parquet" for name in TABLES}
    return {name: pd.read_parquet(path).filter(regex="^(?!.*seconds)") for name, path in paths.items() if path.exists()}


def is_same(found, expected):
    """Whether each table that was found equals the expected one."""
    return all(
        table.to_json(double_precision=15) == expected[name].to_json(double_precision=15)
        for name, table in found.items()
    )


class User:
    """Has lung/study.yaml and skin/study.yaml, and remembers what their output folder must hold."""

    def __init__(self, seed, home, bucket, monkeypatch):
        self.random, self.home, self.bucket, self.monkeypatch = random.Random(seed), home, bucket, monkeypatch
        self.out = f"s3://{bucket.name}/runs" if bucket else str(home / "runs")
        self.versions = dict.fromkeys(CLASSES, (0, 0))
        self.fresh = {}
        self.fits, self.seen = set(), set()
        self.finished = {name: [] for name in CLASSES}
        self.latest = {}
        self.originals = {}
        self.noted = {}
        for name in CLASSES:
            self._write(name)

    def run(self, name):
        overrides = self.random.choice(OVERRIDES)
        expected = self._fresh(name, overrides)
        before = self._records()
        results = Study.load(self._file(name), out=self.out, overrides=overrides).run(quiet=True)
        found = read_tables(results.folder.path)
        assert results.complete and len(found) == len(TABLES) and is_same(found, expected)
        assert before.items() <= self._records().items(), "a finished fit was trained again"
        self.latest[name] = expected
        self.finished[name].append(expected)

    def kill(self, name):
        overrides = self.random.choice(OVERRIDES)
        self._fresh(name, overrides)
        study = Study.load(self._file(name), out=self.out, overrides=overrides)
        with killed_after(self.random.randrange(180 if self.bucket else 120)):  # A run makes about as many.
            study.run(quiet=True)
        self.latest.pop(name, None)

    def edit(self, name):
        """The study file, or its images."""
        _, images = self.versions[name]
        self.versions[name] = (self.random.randrange(len(FILES)), 1 - images if self.random.random() < 0.3 else images)
        self._write(name)

    def clean(self, _):
        if not self._output.studies():
            return
        if drop_earlier := self.random.random() < 0.3:
            self.fits &= self._current_fits()
            self.finished = {name: [self.latest[name]] if name in self.latest else [] for name in CLASSES}
        with killed_after(self.random.choice([self.random.randrange(10), 10**6])):
            clean(self._output, dry_run=False, drop_earlier=drop_earlier)

    def move(self, _):
        """To another machine, or to another folder, which is the same one or a copy."""
        place = self.home / f"place-{self.random.getrandbits(32)}"
        if self.bucket:
            self.monkeypatch.setenv("XDG_CACHE_HOME", str(self.home / f"machine-{self.random.randrange(3)}"))
            for beat in self.bucket.objects.all():  # Those of killed runs, which expire after two minutes.
                if "/.heartbeats/" in beat.key or "/.in-use/" in beat.key:
                    beat.delete()
        elif Path(self.out).exists():
            if self.random.random() < 0.5:
                self.originals[Path(self.out)] = contents(Path(self.out))
                shutil.copytree(self.out, place)
            else:
                shutil.move(self.out, place)
            self.out = str(place)

    def report(self, name):
        if name in self.latest:
            folder = self._output.existing(str(self._file(name)))
            with killed_after(self.random.randrange(30)):
                rebuild_results(folder)
            rebuild_results(folder)
            folder.publish()

    def export(self, name):
        if name in self.latest:
            folder = self._output.existing(str(self._file(name)))
            results = collect_results(folder, Plan.load(folder))
            manifest = export_model(results, self.home / "model", overwrite=True)
            stored = self.latest[name]["predictions"].query(
                f"trial == {manifest.members[0].trial!r} and split == 'test'"
            )
            table = Model.load(self.home / "model").predict(self.home / name / "scans").table
            assert tuple(manifest.classes) == CLASSES[name]
            assert_reproduces(table, stored.set_index("image").loc[lambda rows: rows.index.isin(table["image"])])

    def browse(self, name):
        """MLflow has the latest trials under the ids that it first gave them, and the notes written on them."""
        if name in self.latest:
            folder = self._output.existing(str(self._file(name)))
            mirror_here(folder)
            with open_database(folder.output) as database, database.changing():
                client = MlflowClient(database.uri)
                assert folder.mlflow_runs().keys() == set(self.latest[name]["predictions"]["trial"])
                for trial, run in folder.mlflow_runs().items():
                    assert self.noted.get((name, trial), run) == run
                    assert (NOTE in client.get_run(run).data.tags) == ((name, trial) in self.noted)
                    client.set_tag(run, NOTE, "seen")
                    self.noted[name, trial] = run

    def check(self):
        store = self._output.store
        records = {key: store.record(key) for key in store.keys("records")}
        whole = store.with_weights(records)
        assert self.fits <= whole, "a finished fit is lost"
        self.fits |= whole - self.seen
        self.seen = whole
        for name in CLASSES:
            self._check_tables(name)
        assert all(contents(folder) == before for folder, before in self.originals.items())

    def _check_tables(self, name):
        folder = self._output.folder_for("study", self._file(name))
        folder.fetch()
        known = [tables for (study, *_), tables in self.fresh.items() if study == name]
        runs = [read_tables(path) for path in (folder.path, *earlier_runs(folder.path))]
        if name in self.latest:
            assert len(runs[0]) == len(TABLES) and is_same(runs[0], self.latest[name])
            assert status_of(folder).state == "complete"
        for tables in runs:
            assert not tables or any(is_same(tables, expected) for expected in known), "two runs are mixed"
        shown = {row for tables in runs if "predictions" in tables for row in _rows(tables)}
        assert all(_rows(tables) <= shown for tables in self.finished[name]), "an earlier run's results are lost"

    @property
    def _output(self):
        return Output.at(self.out)

    def _file(self, name):
        return self.home / name / "study.yaml"

    def _write(self, name):
        file, images = self.versions[name]
        shutil.rmtree(self.home / name / "scans", ignore_errors=True)
        write_class_folders(self.home / name / "scans", CLASSES[name], per_class=10, size=16)
        if images:
            min((self.home / name / "scans").glob("*/*.png")).unlink()
        write_small_study(self._file(name), "./scans", **FILES[file])

    def _fresh(self, name, overrides):
        """The tables of the same run in an empty folder."""
        key = (name, self.versions[name], str(overrides))
        if key not in self.fresh:
            study = Study.load(self._file(name), out=self.home / f"fresh-{len(self.fresh)}", overrides=overrides)
            self.fresh[key] = read_tables(study.run(quiet=True).folder.path)
        return self.fresh[key]

    def _records(self):
        return {key: self._output.store.record(key).began for key in self.fits}

    def _current_fits(self):
        folders = [self._output.existing(name) for name in self._output.studies()]
        return {key for folder in folders for key in Plan.load(folder).fits}


def _rows(tables):
    predictions = tables["predictions"]
    return set(zip(predictions["image"], map(np.ndarray.tobytes, predictions["scores"]), strict=True))


@pytest.mark.parametrize("seed", range(SEEDS or 1))
@pytest.mark.parametrize("place", ["disk", pytest.param("s3", marks=pytest.mark.slow)])
def test_no_order_of_commands_loses_a_fit_or_changes_a_table(place, seed, tmp_path, request, monkeypatch):
    user = User(seed, tmp_path, request.getfixturevalue("bucket") if place == "s3" else None, monkeypatch)
    actions = [user.run, user.kill, user.edit, user.clean, user.move, user.report, user.export]
    steps = actions + user.random.choices([*actions, user.browse], [5, 5, 3, 2, 3, 1, 1, 4], k=20 if SEEDS else 0)
    user.random.shuffle(steps)
    for action in (user.run, *steps, user.run):
        name = user.random.choices(list(CLASSES), [3, 1])[0]
        print(action.__name__, name, user.versions[name])
        action(name)
        user.check()
