import json
import subprocess

import optuna
import pandas as pd
import pytest
from mlflow import MlflowClient

from study import Study, StudyError
from study.analysis.clinical import patient_codes
from study.analysis.trials import TrialReader
from study.runner.clean import clean
from study.runner.status import status_of
from study.search.cell_search import candidates, cell_searches, is_complete
from study.search.journal import Journal
from study.search.proposer import Proposer
from study.search.space import propose
from study.worker.train import train_fits
from tests.execution.harness import wait_for
from tests.support import cli, study_command, write_study

LR = {"low": 1e-7, "high": 1e-2, "log": True}


def load(tmp_path, images, space, **keys):
    file = write_study(tmp_path / "hunt.yaml", images, search={"space": space, "trials": 8, "confirm": 2}, **keys)
    return Study.load(file, out=tmp_path / "runs")


def open_proposer(study):
    planner = study.planner()
    study.folder.path.mkdir(exist_ok=True)
    arms = cell_searches(planner)
    return Proposer(planner, arms), arms


@pytest.mark.parametrize(
    ("method", "loss", "expected"),
    [
        ("classifier", "ce", {"loss"}),
        ("classifier", "focal", {"loss", "focal_gamma"}),
        ("auxcnn", "ce", {"loss", "lambda_rec"}),
    ],
)
def test_only_parameters_with_an_effect_are_proposed(tmp_path, images, method, loss, expected):
    space = {"focal_gamma": {"low": 1, "high": 2}, "lambda_rec": {"low": 0, "high": 1}, "loss": ["ce", "focal"]}
    study = load(tmp_path, images, space, grid={"method": ["classifier", "auxcnn"]})
    (arm,) = (point for point in study.points if point.name == method)
    assert set(propose(arm, study.spec, lambda name, *_: loss if name == "loss" else 1)) == expected


@pytest.mark.parametrize(
    ("space", "keys", "sentence"),
    [
        ({"lr": {"low": 0, "high": 1, "log": True}}, {}, "low must be above 0 on a log scale"),
        ({"lr": {"low": 1, "hihg": 2}}, {}, "did you mean 'high'"),
        ({"beta1": {"low": 0, "high": 2}}, {}, "beta1 must be at least 0 and below 1, not 2"),
        ({"lrr": LR}, {}, "did you mean 'lr'"),
        ({"epochs": [1, 2]}, {}, "epochs must be searched, or be under params or grid, not both"),
        ({"lr": LR}, {"split": {"folds": 3}}, "holds one test set fixed"),
    ],
)
def test_a_wrong_space_is_refused_before_training(tmp_path, images, space, keys, sentence):
    with pytest.raises(StudyError, match=sentence):
        load(tmp_path, images, space, **keys).prepare()


def test_arms_get_equal_budgets_and_an_open_trial_is_resumed(tmp_path, images):
    study = load(tmp_path, images, {"lr": LR, "batch_size": {"low": 2, "high": 9}}, grid={"loss": ["ce", "focal"]})
    proposer, arms = open_proposer(study)
    first = [proposer.ask() for _ in range(3)]
    proposer, _ = open_proposer(study)
    again = list(iter(proposer.ask, None))
    assert {p.fit.key for p in again[:3]} == {p.fit.key for p in first}
    assert [p.trial.number for p in again[:3]] == [0, 1, 0]
    assert len({p.fit.key for p in again}) == 16
    assert [sum(p.search == arm for p in again) for arm in arms] == [8, 8]
    assert all(type(p.fit.params["batch_size"]) is int for p in again)
    assert not is_complete(arms, Journal.load(study.folder))


def test_a_weak_trial_is_stopped_and_is_no_candidate(tmp_path, images):
    study = load(tmp_path, images, {"lr": LR})
    proposer, arms = open_proposer(study)
    strong, weak = proposer.ask(), proposer.ask()
    row = {"epoch": 2, "step": strong.fit.steps // 6}
    assert not proposer.observe(strong, row | {"val_accuracy": 0.9})
    assert proposer.observe(weak, row | {"val_accuracy": 0.5})
    proposer.tell(weak)
    journal = Journal.load(study.folder)
    assert [attempt.status for attempt in journal.attempts] == ["running", "stopped"]
    train_fits(study.folder.output.store, [strong.fit], "cpu", threads=1)
    proposer.tell(strong)
    journal = Journal.load(study.folder)
    (candidate,) = candidates(arms, journal, study.planner())
    assert candidate.settings.config.lr == strong.fit.params["lr"]
    assert journal.attempts[0].steps == strong.fit.steps  # Read from the record, as for any cached fit.


def test_proposals_are_ranked_by_patient_if_the_study_selects_so(tmp_path, images):
    data = {"name": str(images), "patient_pattern": r"(\w+/\D*\d*)\d\.png"}
    study = load(tmp_path, data, {"lr": LR}, select="patient_mcc")
    proposer, _ = open_proposer(study)
    proposal = proposer.ask()
    train_fits(study.folder.output.store, [proposal.fit], "cpu", threads=1)
    proposer.tell(proposal)
    patients = patient_codes(study.planner().datasets[None].cases["patient"])
    result = TrialReader(study.folder.output.store, proposal.plan, patients).read_fit(proposal.plan.trials[0])
    assert Journal.load(study.folder).attempts[0].value == result.metrics["val_patient_mcc"]


def test_an_arm_with_nothing_to_search_is_its_own_candidate(tmp_path, images):
    study = load(tmp_path, images, {"lambda_rec": [0.1, 0.2]}, grid={"method": ["classifier", "auxcnn"]})
    _, arms = open_proposer(study)
    assert [arm.budget for arm in arms] == [0, 8]
    assert [point.axes for point in candidates(arms[:1], Journal(), study.planner())] == [
        {"method": "classifier", "candidate": 1}
    ]


@pytest.mark.slow
def test_a_search_runs_confirms_and_extends(tmp_path, images):
    study = load(tmp_path, images, {"lr": LR}, select="auc")
    folder, command = study.folder.path, ["run", study.file, "--out", tmp_path / "runs"]
    assert (process := cli(*command)).returncode == 0, process.stdout + process.stderr
    before = pd.read_parquet(folder / "search.parquet")
    plan, more = (folder / "plan.json").read_bytes(), [*command, "--set", "search.trials=14"]
    with subprocess.Popen(study_command(*more), stdout=subprocess.DEVNULL) as interrupted:
        wait_for(lambda: study.folder.is_searching, "the search")
        interrupted.terminate()
    assert (folder / "plan.json").read_bytes() == plan
    assert "Searching: 8 trials have ended" in "\n".join(status_of(study.folder).lines())
    assert not [entry for entry in clean(study.folder.output, dry_run=True) if entry.kind == "records"]
    assert (process := cli(*more)).returncode == 0, process.stdout + process.stderr
    assert status_of(study.folder).state == "complete"
    search = pd.read_parquet(folder / "search.parquet")
    pd.testing.assert_frame_equal(search[:8], before, check_dtype=False)
    assert search["lr"].nunique() == 14
    assert set(search["status"]) == {"finished", "stopped"}
    stopped, finished = (search[search["status"] == status] for status in ("stopped", "finished"))
    assert stopped["steps_trained"].max() < finished["steps_trained"].min()

    trials = pd.read_parquet(folder / "trials.parquet")
    confirmed = trials[trials["phase"] == "confirm"]
    assert set(confirmed["lr"]) == set(finished.sort_values("val_auc", ascending=False, kind="stable")["lr"][:2])
    assert len(confirmed) == 4
    assert trials[trials["phase"] == "search"]["test_auc"].isna().all()
    splits = pd.read_parquet(folder / "splits.parquet")
    assert splits[splits["split"] == "test"].groupby("repeat")["image"].agg(frozenset).nunique() == 1

    store, attempts = study.folder.output.store, Journal.load(study.folder).attempts
    assert store.keys("records").isdisjoint(attempt.fit for attempt in attempts if attempt.status == "stopped")
    states = [t.state.name for t in optuna.load_study(study_name=None, storage=f"sqlite:///{folder}/optuna.db").trials]
    assert states.count("PRUNED") == len(stopped)
    experiment = json.loads((folder / "mlflow.json").read_text())["experiment"]
    runs = MlflowClient(study.folder.output.tracking_uri).search_runs([experiment], "tags.medsweep.level = 'search'")
    assert sorted(run.info.status for run in runs) == ["FINISHED"] * len(finished) + ["KILLED"] * len(stopped)


def test_a_damaged_journal_is_named_and_stops_cleaning(tmp_path, images):
    study = load(tmp_path, images, {"lr": LR})
    study.prepare().save()
    (study.folder.path / "search.json").write_text("{")
    with pytest.raises(StudyError, match=r"search\.json is damaged"):
        clean(study.folder.output, dry_run=False)
