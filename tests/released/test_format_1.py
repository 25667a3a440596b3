"""What users stored with format 1 opens whole. write_archive.py tells how the archive was made."""

import shutil
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest

from study import Model, Study, export_model
from study.analysis.results import collect_results
from study.plan.plan import Plan
from study.report.write import rebuild_results
from study.runner.clean import clean
from study.runner.status import status_of
from study.store.output import Output
from tests.support import cli

ARMS = ["pretrained", "acgan", "bigan", "forest"]


@pytest.fixture
def home(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    return tmp_path


def assert_same_predictions(found, file):
    expected = pd.read_csv(file)
    assert len(expected) == 40
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("name", ["grid", "search"])
def test_a_report_gives_the_same_predictions_and_scores(home, name):
    folder = Output.at(home / "runs").existing(name)
    tables = ("predictions", "trials", "summary", "comparisons")
    before = {table: pd.read_parquet(folder.path / f"{table}.parquet") for table in tables}
    for table in tables:
        (folder.path / f"{table}.parquet").unlink()
    assert status_of(folder).state == "complete"
    assert rebuild_results(folder).complete and (folder.path / "report.html").exists()
    after = {table: pd.read_parquet(folder.path / f"{table}.parquet") for table in tables}

    np.testing.assert_allclose(*(np.stack(found["predictions"].pop("scores")) for found in (after, before)), atol=1e-12)
    kept = {
        "predictions": "^(trial|split|image|label|predicted)$",
        "trials": "^(trial|status|lr|best_epoch|val_.*|test_.*)$",
        "summary": "^(cell|n|.*_mean|.*_sd)$",
        "comparisons": "^(cell|baseline_cell|difference)$",
    }
    for table, pattern in kept.items():
        expected = before[table].filter(regex=pattern)
        pd.testing.assert_frame_equal(after[table][expected.columns], expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", [*ARMS, "search"])
def test_an_exported_model_predicts_as_it_did(home, name):
    assert_same_predictions(
        Model.load(home / "models" / name).predict(home / "images").table, home / f"models/{name}.csv"
    )


def test_an_exported_model_with_code_of_its_own_predicts_as_it_did(home):
    process = cli("predict", "models/own", "images", "--to", "scores.csv", cwd=home)
    assert process.returncode == 0, process.stderr
    assert_same_predictions(pd.read_csv(home / "scores.csv"), home / "models/own.csv")


@pytest.mark.parametrize("name", [*ARMS, "search"])
def test_a_stored_fit_is_exported_with_the_same_predictions(home, name):
    output = Output.at(home / "runs")
    clean(output, dry_run=False)
    folder = output.existing("search" if name == "search" else "grid")
    results = collect_results(folder, Plan.load(folder))
    export_model(results, home / "new", None if name == "search" else f"arm={name}", ensemble=name == "acgan")
    assert_same_predictions(Model.load(home / "new").predict(home / "images").table, home / f"models/{name}.csv")


@pytest.mark.slow
def test_a_search_runs_again_beside_its_earlier_trials(home):
    results = Study.load(home / "search.yaml", out=home / "runs").run(quiet=True)
    assert results.complete and (results.trials["phase"] == "search").sum() == 4
    studies = optuna.get_all_study_summaries(f"sqlite:///{home}/runs/search/optuna.db")
    assert [study.n_trials for study in studies] == [4, 4]
