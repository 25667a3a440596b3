"""Several people's studies on one real MLflow server."""

import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from mlflow import MlflowClient

from study import Study
from study.base.processes import kill_tree
from study.store.output import Output
from tests.execution.harness import answers, free_port, mlflow_runs, wait_for
from tests.store.local_runs import write_small_study
from tests.tracking.support import NOTE, mirror_here

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick")]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    port = free_port()
    options = f"--backend-store-uri sqlite:///server.db --workers 1 --host 127.0.0.1 --port {port}".split()
    light = {**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    command = [sys.executable, "-m", "mlflow", "server", *options]
    server = subprocess.Popen(command, cwd=tmp_path_factory.mktemp("server"), env=light)
    try:
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/health"), "MLflow")
        yield f"http://127.0.0.1:{port}"
    finally:
        kill_tree(server)


@pytest.fixture
def run(tmp_path, images):
    def run(out, name="s", **overrides):
        file = write_small_study(tmp_path / f"{name}.yaml", images, description="Ours")
        folder = Study.load(file, out=tmp_path / out, overrides=overrides).run(quiet=True).folder
        mirror_here(folder)
        return folder

    return run


def test_two_people_and_a_copied_folder_leave_each_others_runs_alone(address, run, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "/Shared/lung team")
    client = MlflowClient(address)

    def everything():
        experiment = client.get_experiment_by_name("/Shared/lung team").experiment_id
        return {run.info.run_id: run.to_dictionary() for run in client.search_runs([experiment])}

    first = run("ann")
    client.update_run(*first.mlflow_runs().values(), "RUNNING")
    before = everything()
    shutil.copytree(tmp_path / "ann", tmp_path / "copy")
    run("bob", epochs=2), run("copy", epochs=3), run("ann", name="other")
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME")
    run("bob", epochs=2)
    after = everything()
    assert len(after) == 4 * len(before) == 12 and before.items() <= after.items()
    summary = client.download_artifacts(first.mlflow_ids()["study_run"], "summary.csv", str(tmp_path))
    pd.testing.assert_frame_equal(pd.read_csv(summary), pd.read_csv(first.path / "summary.csv"))
    assert client.get_experiment_by_name("s") is None


def test_two_folders_on_one_database_keep_their_own_files(run, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/team.db")
    run("ann"), run("bob")
    assert [len(list(Output.at(tmp_path / name).artifacts.rglob("summary.csv"))) for name in ("ann", "bob")] == [1, 1]


@pytest.mark.parametrize("is_served", [True, False])
def test_what_a_rerun_withdraws_leaves_mlflow_and_notes_stay(is_served, run, request, monkeypatch):
    uri = request.getfixturevalue("address") if is_served else None
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri or "")
    folder = run("runs", repeats=2, lr=[0.001, 0.01])
    for old in mlflow_runs(folder.path, uri)[1]:
        MlflowClient(folder.output.tracking_uri).set_tag(old.info.run_id, NOTE, "mine")
    run("runs", repeats=1, lr=[0.001, 0.01], description="Changed", **{"analysis.specificity": 0.5})
    (folder.path / "summary.tex").unlink()
    mirror_here(folder)

    client, runs = mlflow_runs(folder.path, uri)
    runs = {run.info.run_id: run for run in runs if "medsweep.level" in run.data.tags}
    assert len(runs) == 7 and {(run.data.tags[NOTE], run.info.status) for run in runs.values()} == {
        ("mine", "FINISHED")
    }
    for trial in folder.mlflow_runs().values():
        cell = runs[runs[trial].data.tags["mlflow.parentRunId"]]
        assert cell.data.metrics["n"] == 1 and cell.data.params and "test_auc" in runs[trial].data.metrics
        assert not [name for name in cell.data.metrics if name.endswith("_sd")]
    files = {file.path for file in client.list_artifacts(folder.mlflow_ids()["study_run"])}
    assert "summary.csv" in files and "summary.tex" not in files
