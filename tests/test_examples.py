"""Each example, run from a copy outside the checkout."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys

import pandas as pd
import pytest

from tests.support import ROOT, cli


def run_script(name, images, home):
    command = [sys.executable, shutil.copytree(ROOT / "examples", home / "mine", dirs_exist_ok=True) / name, images]
    variables = {**os.environ, "PYTHONPATH": str(ROOT)}
    process = subprocess.run(command, cwd=home, env=variables, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def test_the_manual_shows_the_example_method_as_it_is():
    assert (ROOT / "examples/mixup.py").read_text() in (ROOT / "docs/extending.md").read_text()


@pytest.mark.slow
def test_a_study_in_python_leaves_ray_and_mlflow_as_they_were(images, tmp_path):
    assert "score_spot" in run_script("notebook.py", images, tmp_path)
    trials = pd.read_parquet(tmp_path / "runs/mixup_study/trials.parquet")
    assert trials["status"].tolist() == ["finished"] * 4
    assert trials["test_accuracy"].mean() > 0.9
    assert len(pd.read_parquet(tmp_path / "runs/mixup_study/comparisons.parquet")) > 0
    with sqlite3.connect(tmp_path / "mine.db") as database:
        mine = "select key, status from runs join metrics using (run_uuid) where name = 'my analysis'"
        assert database.execute(mine).fetchall() == [("trials", "FINISHED")]

    counts = json.loads(
        cli("run", "mine/mixup_study.yaml", "--data", images, "--dry-run", "--json", cwd=tmp_path).stdout
    )
    assert (counts["fits"], counts["cached"]) == (6, 4)


@pytest.mark.slow
def test_a_users_own_tuner_leaves_fits_that_a_study_reuses(images, tmp_path):
    assert "Validation chose lr" in run_script("own_tuner.py", os.path.relpath(images, tmp_path), tmp_path)
    settings = [part for setting in ("lr=1e-4,3e-3", "alpha=0.4", "epochs=8") for part in ("--set", setting)]
    process = cli("run", "mine/mixup_study.yaml", "--data", images, *settings, "--dry-run", "--json", cwd=tmp_path)
    counts = json.loads(process.stdout)
    assert (counts["fits"], counts["cached"]) == (6, 2)
