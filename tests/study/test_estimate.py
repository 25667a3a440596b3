import json

import pytest

from study import Study
from study.console.display import least_cpu_days
from study.estimate import estimate
from tests.support import cli, train_here, write_study


def test_a_dry_run_counts_estimates_and_trains_nothing(images, tmp_path):
    file = write_study(tmp_path / "dry.yaml", images, grid={"method": ["classifier", "random_forest"]})
    command = ["run", file, "--out", tmp_path / "runs", "--dry-run"]
    counts = json.loads(cli(*command, "--json").stdout)
    assert [counts[name] for name in ("cells", "trials", "fits", "cached")] == [2, 4, 4, 0]
    process = cli(*command)
    assert "Estimate: 0:0" in process.stdout, process.stderr
    assert not list(tmp_path.glob("runs/store/records/*"))


def test_the_estimate_grows_with_the_budget_and_covers_the_disk_used(images, tmp_path):
    file = write_study(tmp_path / "dry.yaml", images, repeats=1)
    short, long = (Study.load(file, out=tmp_path, overrides={"epochs": epochs}) for epochs in (1, 10**8))
    store = short.folder.output.store
    few, many = (list(study.prepare().plan.fits.values()) for study in (short, long))
    assert estimate(long.prepare(), many).seconds > 100 * (cost := estimate(short.prepare(), few)).seconds
    assert least_cpu_days(few) < 1 < least_cpu_days(many)
    train_here(short)
    assert sum(store.sizes("weights").values()) == pytest.approx(cost.disk_bytes, rel=0.1)


def test_the_estimate_counts_a_searchs_trials_and_candidates(images, tmp_path):
    search = {"space": {"lr": {"low": 1e-4, "high": 1e-2}}, "trials": 10, "confirm": 3}
    plain, searched = (
        Study.load(write_study(tmp_path / "dry.yaml", images, **keys), out=tmp_path).prepare()
        for keys in ({}, {"search": search})
    )
    two, more = (estimate(prepared, list(prepared.plan.fits.values())).disk_bytes for prepared in (plain, searched))
    assert more / two == (10 + 3) / 2
