import json
import re

import pytest

from study import Study
from study.execution.resources import least_cpu_days
from study.runner import estimate as estimates
from study.runner.estimate import estimate
from tests.support import cli, train_here, write_study


def test_a_dry_run_counts_estimates_and_trains_nothing(images, tmp_path):
    grid = {"method": ["classifier", "random_forest"]}
    file = write_study(tmp_path / "dry.yaml", images, {"epochs": 10**6}, grid=grid)
    command = ["run", file, "--out", tmp_path / "runs", "--dry-run"]
    counts = json.loads(cli(*command, "--json").stdout)
    assert [counts[name] for name in ("cells", "trials", "fits", "cached")] == [2, 4, 4, 0]
    process = cli(*command)
    found = re.search(r"Estimate: (?:(\d+) days?, )?(\d+):\d\d:\d\d, (\S+) GB of memory, (\S+) GB", process.stdout)
    assert found, process.stdout + process.stderr
    days, hours, memory, disk = (float(part or 0) for part in found.groups())
    assert 24 * days + hours >= 1  # No processor takes a fit's four million steps in less.
    assert memory > 1 and disk == 0.01
    assert not list(tmp_path.glob("runs/store/records/*"))


def test_the_estimate_grows_with_the_budget_and_covers_the_disk_used(images, tmp_path):
    file = write_study(tmp_path / "dry.yaml", images, repeats=1)
    short, long = (Study.load(file, out=tmp_path, overrides={"epochs": epochs}) for epochs in (1, 10**8))
    few, many = (list(study.prepare().plan.fits.values()) for study in (short, long))
    assert estimate(long.prepare()).seconds > 100 * (cost := estimate(short.prepare())).seconds
    assert least_cpu_days(few, cpus=2) < 1 < least_cpu_days(many, cpus=2)
    train_here(short)
    assert sum(short.folder.output.store.sizes("weights").values()) == pytest.approx(cost.disk_bytes, rel=0.1)


def test_the_estimate_is_the_time_of_the_busiest_worker(images, tmp_path, monkeypatch):
    costs = [estimates.Cost(seconds, memory=0, disk=0) for seconds in (100, 60, 50)]
    monkeypatch.setattr(estimates, "_here", lambda *_: estimates._Timed("two cores", "cpu", 2, costs))
    planned = Study.load(write_study(tmp_path / "dry.yaml", images, repeats=3), out=tmp_path).prepare()
    assert estimate(planned).seconds == estimates._START_SECONDS + 60 + 50


def test_the_estimate_counts_a_searchs_trials_and_candidates(images, tmp_path):
    search = {"space": {"lr": {"low": 1e-4, "high": 1e-2}}, "trials": 10, "confirm": 3}
    plain, searched = (
        Study.load(write_study(tmp_path / "dry.yaml", images, **keys), out=tmp_path).prepare()
        for keys in ({}, {"search": search})
    )
    assert estimate(searched).disk_bytes / estimate(plain).disk_bytes == (10 + 3) / 2
