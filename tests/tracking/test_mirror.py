import shutil

import pandas as pd
import pytest

from study import Study
from study.runner import session
from study.store.output import Output
from study.tracking import mirror_client
from study.tracking.runs import KnownRun
from tests.execution.harness import mlflow_runs
from tests.tracking.support import mirror_here


@pytest.fixture(scope="module")
def mirrored(finished):
    client, runs = mlflow_runs(finished.folder)
    levels = {level: {} for level in ("study", "cell", "trial")}
    for run in runs:
        levels[run.data.tags["medsweep.level"]][run.info.run_id] = run
    return client, levels


def test_runs_are_nested_study_cell_trial_with_readable_names(mirrored):
    _, levels = mirrored
    [study] = levels["study"]
    assert {run.data.tags["mlflow.parentRunId"] for run in levels["cell"].values()} == {study}
    names = {
        (levels["cell"][run.data.tags["mlflow.parentRunId"]].info.run_name, run.info.run_name)
        for run in levels["trial"].values()
    }
    assert names == {(method, f"{method} · repeat {n}") for method in ("classifier", "auxcnn") for n in (0, 1)}


def test_a_trial_has_its_parameters_curves_metrics_and_provenance(mirrored, finished):
    client, levels = mirrored
    for row in pd.read_parquet(finished.folder / "trials.parquet").itertuples():
        run = levels["trial"][row.mlflow_run_id]
        assert (run.data.params["method"], run.data.metrics["test_auc"]) == (row.method, row.test_auc)
        assert {"data.fingerprint", "version.code", "version.torch", "hardware", "precision"} <= run.data.tags.keys()
        curve = client.get_metric_history(run.info.run_id, "curve/val_accuracy")
        assert sorted(point.step for point in curve) == list(range(1, row.epochs + 1))


def test_cells_carry_the_summary_and_the_study_its_tables(mirrored, finished):
    client, levels = mirrored
    metrics = {run.data.tags["medsweep.id"]: run.data.metrics for run in levels["cell"].values()}
    for row in pd.read_parquet(finished.folder / "summary.parquet").itertuples():
        found = metrics[row.cell]
        assert (found["n"], found["test_f1_mean"], found["test_f1_sd"]) == (2, row.test_f1_mean, row.test_f1_sd)
        assert (found["test_f1_low"], found["test_f1_high"]) == (row.test_f1_low, row.test_f1_high)
    assert {"summary.csv", "summary.tex", "evaluation.csv"} <= {
        file.path for file in client.list_artifacts(*levels["study"])
    }


def test_mlflow_gets_no_pixels_file_names_or_patient_ids_by_default(finished):
    cases = pd.read_parquet(finished.folder / "images.parquet")
    assert cases["patient"].nunique() == 24
    names = {*cases["image"].str.rpartition("/")[2], *cases["patient"]}
    files = [path for path in (finished.out / "mlflow-artifacts").rglob("*") if path.is_file()]
    assert files and not [file for file in files if file.suffix == ".png"]
    for content in (file.read_bytes() for file in [finished.out / "mlflow.db", *files]):
        assert not [name for name in names if name.encode() in content]


def test_a_finished_study_runs_again_without_ray_or_mlflow(finished, tmp_path, monkeypatch):
    out = shutil.copytree(finished.out, tmp_path / "runs")
    mirror_here(Output.at(out).existing("spots"))
    monkeypatch.setattr(mirror_client, "Child", lambda *_: pytest.fail("the mirror was started"))
    monkeypatch.setattr(session, "start_driver", lambda *_: pytest.fail("Ray was started"))
    assert Study.load(finished.file, out=out).run(quiet=True).trials["mlflow_run_id"].notna().all()


def test_curves_of_an_attempt_that_went_otherwise_are_noticed():
    run = KnownRun("", "RUNNING", {}, {"curve/epoch": 2, "curve/loss": 0.5})
    first = {"epoch": 1, "loss": 0.9}
    assert not run.contradicts([first, {"epoch": 2, "loss": 0.5}], is_whole=True)
    assert not run.contradicts([first], is_whole=False)
    assert run.contradicts([first], is_whole=True)
    assert run.contradicts([first, {"epoch": 2, "loss": 0.6}], is_whole=False)
