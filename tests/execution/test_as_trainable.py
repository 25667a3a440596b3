import json
import os
import subprocess
import sys

import pytest

from study import StudyError, as_trainable
from study.runner.clean import clean
from study.store.output import Output
from tests.support import ROOT
from trainables.classifier import Classifier

# In a process of its own, since Ray takes its loopback settings from the environment as it is imported.
TUNE = """
import json, sys
from pathlib import Path
from local_ray import local_ray
import study

def tuned(space, **options):
    trainable = study.as_trainable("mixup:Mixup", data=sys.argv[1], image_size=16, epochs=4)
    config = tune.TuneConfig(metric="val_auc", mode="max", reuse_actors=True, max_concurrent_trials=1, **options)
    place = tune.RunConfig(storage_path=str(Path("tune").absolute()), verbose=0)
    grid = tune.Tuner(trainable, param_space=space, tune_config=config, run_config=place).fit()
    return [str(r.error) if r.error else json.loads(r.metrics_dataframe.to_json(orient="records")) for r in grid]

with local_ray():
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler

    found = tuned({"lr": tune.grid_search([1e-3, 1e-3, 1e30])}, scheduler=ASHAScheduler(max_t=4, grace_period=4))
    found += tuned({"lr": 2e-3}, scheduler=ASHAScheduler(max_t=2, grace_period=2))
Path("found.json").write_text(json.dumps(found))
"""


@pytest.mark.slow
def test_reports_rounds_caches_fails_and_stops(images, tmp_path):
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "examples")])}
    command = [sys.executable, "-c", TUNE, images]
    process = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    trained, cached, diverged, stopped = json.loads((tmp_path / "found.json").read_text())

    assert [row["epoch"] for row in trained] == [1, 2, 3, 4]
    assert (trained[-1]["cached"], cached[-1]["cached"]) == (False, True)
    for name in ("loss_class", "val_auc", "test_accuracy", "best_epoch"):
        assert [row[name] for row in cached] == [row[name] for row in trained]
    assert trained[-1]["val_accuracy"] == max(row["val_accuracy"] for row in trained)
    assert "Diverged" in diverged
    assert [row["epoch"] for row in stopped] == [1, 2]
    clean(Output.at(tmp_path / "runs"), dry_run=False)
    assert len(list(tmp_path.glob("runs/store/records/*"))) == 1


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({}, "needs data"),
        ({"data": "x", "epocs": 2}, "did you mean 'epochs'"),
        ({"data": "x", "lr": [0.1, 0.2]}, "grid_search"),
        ({"data": "x", "repeat": -1}, "from 0"),
    ],
)
def test_refuses_a_wrong_config(config, message):
    with pytest.raises(StudyError, match=message):
        as_trainable(Classifier)(config)


def test_refuses_a_method_that_workers_cannot_import():
    class Local(Classifier):
        pass

    with pytest.raises(StudyError, match="top-level class"):
        as_trainable(Local)
