"""The whole product through its command line. `make test-gpu` runs this on a GPU, and `make test-slow` on the CPU."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

from study import Study
from study.analysis.results import collect_results
from study.plan.plan import Plan
from study.store.output import Output
from study.worker.in_process import ensure_fit
from tests.execution.harness import STEPS, Bench, assert_same_predictions, mlflow_runs
from tests.export.support import assert_reproduces, stored_test
from tests.support import cli, write_study
from tests.trainables.test_methods import TINY
from trainables.registry import METHODS


@pytest.fixture(params=[pytest.param("cpu", marks=pytest.mark.slow), pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def resources(device):
    return {} if device == "cuda" else {"cpus": 1, "gpus": 0}


def succeed(*arguments, cwd, env=None):
    process = cli(*arguments, cwd=cwd, env=env)
    logs = "".join(log.read_text()[-3000:] for log in cwd.glob("runs/*/*.log"))
    assert process.returncode == 0, process.stdout + process.stderr + logs


def results_of(file, device):
    """The results of a study whose every trial was trained on `device`."""
    folder = Output.at(file.parent / "runs").existing(file.stem)
    results = collect_results(folder, Plan.load(folder))
    assert {result.record.runtime["device"] for result in results.by_trial.values()} == {device}
    return results


def test_every_method_trains_through_tune_into_mlflow_and_is_exported(device, images, tmp_path):
    arms = {name: {"method": name, **TINY[name]} for name in METHODS}
    data, file = {"name": str(images), "positive": "spot"}, tmp_path / "all.yaml"
    write_study(file, data, grid={"arm": arms}, repeats=1, resources=resources(device))
    succeed("run", file, "--set", "params={}", cwd=tmp_path)
    results = results_of(file, device)

    trials = [run for run in mlflow_runs(results.folder.path)[1] if run.data.tags["medsweep.level"] == "trial"]
    assert sorted(run.data.params["method"] for run in trials) == sorted(METHODS)
    assert {(run.info.status, run.data.tags["device"]) for run in trials} == {("FINISHED", device)}
    assert results.trials.set_index("method").loc[["classifier", "auxcnn"], "test_auc"].min() > 0.9
    if device == "cuda":
        spans = [(r.record.began, r.record.began + r.record.seconds) for r in results.by_trial.values()]
        most_at_once = max(sum(began <= time < ended for began, ended in spans) for time, _ in spans)
        assert most_at_once > min(torch.cuda.device_count(), len(spans) - 1)

    succeed("export", "all", "--cell", "auxcnn", "--to", "model", cwd=tmp_path)
    succeed("predict", "model", images, "--to", "scores.csv", cwd=tmp_path)
    [trial] = results.trials.query("method == 'auxcnn'")["trial"]
    assert_reproduces(pd.read_csv(tmp_path / "scores.csv"), stored_test(results, trial))


def test_a_search_finds_a_rate_that_learns(device, images, tmp_path):
    search = {"space": {"lr": {"low": 1e-5, "high": 1e-2, "log": True}}, "trials": 4, "confirm": 1}
    file = write_study(tmp_path / "hunt.yaml", images, search=search, select="auc", resources=resources(device))
    succeed("run", file, cwd=tmp_path)
    trials = results_of(file, device).trials
    assert trials["phase"].value_counts().to_dict() == {"search": 4, "confirm": 2}
    assert trials["test_auc"].min() > 0.9


def test_a_killed_run_resumes_to_the_same_predictions(device, images, tmp_path):
    bench = Bench(tmp_path, images, resources=resources(device))
    (bench.probe / "slow").touch()
    with bench.started() as run:
        bench.during(run, lambda: len(bench.saved_steps()) == 2, "a checkpoint of each fit")
    (bench.probe / "slow").unlink()
    bench.run()
    results = results_of(bench.file, device)
    assert all(0 < result.record.resumed_at < STEPS for result in results.by_trial.values())

    planned = Study.load(bench.file, out=tmp_path / "undisturbed").prepare()
    planned.save()
    for key in planned.plan.fits:
        ensure_fit(planned, key, device, threads=1)
    assert_same_predictions(results.predictions, collect_results(planned.folder, planned.plan).predictions)


def test_fits_that_run_out_of_memory_together_are_retried_and_finish(device, images, tmp_path):
    shutil.copy(Path(__file__).with_name("greedy.py"), tmp_path)
    repeats = 4 * torch.cuda.device_count() if device == "cuda" else 1
    params = {"method": "greedy:Greedy"}
    file = write_study(tmp_path / "hog.yaml", images, params, repeats=repeats, resources=resources(device))
    succeed("run", file, cwd=tmp_path, env={"RAN_OUT": str(tmp_path / "ran-out")})
    assert (tmp_path / "ran-out").exists()
    assert results_of(file, device).complete
