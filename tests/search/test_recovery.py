"""A search whose proposals fail, or whose database is lost."""

import contextlib
import json
import shutil
import sqlite3
from types import SimpleNamespace

import optuna
import pytest

from study import Study, StudyError
from study.analysis.results import collect_results
from study.runner import search_phase
from study.search.cell_search import cell_searches, plan_study
from study.search.journal import Journal
from study.search.proposer import Proposer
from study.store.sources import record_source
from study.worker.train import train_fits
from tests.support import train_here, write_study

LR = {"low": 1e-4, "high": 1e-1, "log": True}


def load(tmp_path, images, trials=3, **keys):
    params = {"method": "tests.worker.faulty:Faulty", "image_size": 8, "epochs": 2}
    space = {"lr": LR, "batch_size": {"low": 4, "high": 8}, "flip": [True, False]}
    search = {"space": space, "trials": trials, "confirm": 1}
    file = tmp_path / "hunt.yaml"
    file.write_text(json.dumps({"data": str(images), "repeats": 1, "params": params, "search": search, **keys}))
    study = Study.load(file, out=tmp_path / "runs")
    record_source(study.output.files, study.name, study.name, file)
    return study


def search_here(planner):
    """What the driver does, without Ray. Returns the proposals."""
    proposer, proposals = Proposer(planner, cell_searches(planner)), []
    for proposal in iter(proposer.ask, None):
        train_fits(planner.folder.output.store, [proposal.fit], "cpu", threads=1)
        proposer.tell(proposal)
        proposals.append(proposal)
    proposer.conclude()
    return proposals


def run_phase_here(planner, monkeypatch, search=search_here):
    """The command's part of a search. Returns what it said."""
    said = []
    monkeypatch.setattr(search_phase, "_prepare", lambda planned, _: planned)
    monkeypatch.setattr(search_phase, "_search", lambda *_: search(planner))
    search_phase.run_search_phase(plan_study(planner), SimpleNamespace(display=SimpleNamespace(say=said.append)))
    return said


@pytest.mark.slow
def test_failed_proposals_are_retried_and_until_then_their_cell_has_no_result(tmp_path, images, monkeypatch):
    study = load(tmp_path, images, grid={"arm": {"a": {}, "b": {"needs": str(tmp_path / "needed")}}})
    said = run_phase_here(study.planner(), monkeypatch)
    assert said == ["b: 3 of 3 proposals failed, and the next run tries them again."]
    before = Journal.load(study.folder).attempts

    (tmp_path / "needed").touch()  # Its first proposal would now train, and must still not pass for a tuned one.
    results = train_here(study)
    confirmed = results.trials.query("phase == 'confirm'").set_index("cell_name")
    assert confirmed["status"].to_dict() == {"a · candidate=1": "finished", "b · not tuned": "failed"}
    assert not results.complete

    assert run_phase_here(study.planner(), monkeypatch) == []
    after = Journal.load(study.folder).attempts
    assert {a.id: a.params for a in after} == {a.id: a.params for a in before}
    assert {(a.status, a.error) for a in after} == {("finished", None)}
    assert train_here(study).complete


def test_a_cell_that_stands_in_for_an_unfinished_search_has_no_result(tmp_path, images, monkeypatch):
    study = load(tmp_path, images)
    with pytest.raises(StudyError, match="ended before"):
        run_phase_here(study.planner(), monkeypatch, search=lambda _: None)
    assert train_here(study).trials["status"].tolist() == ["pending"]


def test_a_change_of_the_data_during_a_search_does_not_reach_it(tmp_path, images, monkeypatch):
    data = shutil.copytree(images, tmp_path / "data")
    planner = load(tmp_path, data).planner()
    shutil.rmtree(data)
    run_phase_here(planner, monkeypatch)
    planned = plan_study(planner)
    planned.save()
    (trial,) = collect_results(planned.folder, planned.plan).planned.itertuples()
    best = max(Journal.load(planned.folder).attempts, key=lambda attempt: attempt.value)
    assert (trial.status, trial.lr) == ("finished", best.params["lr"])


@pytest.fixture(scope="module")
def searched(tmp_path_factory, images):
    """A folder in which a search of two trials has ended."""
    home = tmp_path_factory.mktemp("searched")
    with pytest.MonkeyPatch.context() as monkeypatch:
        run_phase_here(load(home, images, trials=2).planner(), monkeypatch)
    return home


@pytest.fixture
def home(searched, tmp_path):
    return shutil.copytree(searched, tmp_path / "copy")


def stored_trials(study):
    storage = f"sqlite:///{study.folder.path}/optuna.db"
    return [(t.params, t.value) for t in optuna.load_study(study_name=None, storage=storage).trials]


def journalled_trials(study):
    return [(attempt.params, attempt.value) for attempt in Journal.load(study.folder).attempts]


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["cut", "zeroed", "deleted"])
@pytest.mark.parametrize("trials", [2, 3])
def test_a_damaged_database_is_rebuilt_from_the_journal(home, images, monkeypatch, damage, trials):
    study = load(home, images, trials)
    before, path = Journal.load(study.folder).attempts, study.folder.path / "optuna.db"
    data = path.read_bytes()
    path.unlink()
    if damage != "deleted":
        path.write_bytes(data[:10_000] + (bytes(len(data) - 10_000) if damage == "zeroed" else b""))
    run_phase_here(study.planner(), monkeypatch)
    assert Journal.load(study.folder).attempts[:2] == before
    assert before[0].curve and "completed_rung_0" in before[0].optuna
    assert stored_trials(study) == journalled_trials(study) and len(stored_trials(study)) == trials


def test_the_database_is_never_opened_where_it_lies_so_a_lock_holds_nothing_up(home, images, monkeypatch):
    study, opened, connect = load(home, images), [], sqlite3.connect
    with contextlib.closing(connect(study.folder.path / "optuna.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        with monkeypatch.context() as patch:
            for module in (sqlite3, sqlite3.dbapi2):
                patch.setattr(module, "connect", lambda path, **keys: opened.append(path) or connect(path, **keys))
            run_phase_here(study.planner(), patch)
    assert opened and not any(str(home) in str(path) for path in opened)
    assert stored_trials(study) == journalled_trials(study) and len(stored_trials(study)) == 3


@pytest.mark.slow
def test_a_lost_journal_is_written_again_from_the_database(home, images):
    study = load(home, images, trials=2)
    before = Journal.load(study.folder).attempts
    (study.folder.path / "search.json").unlink()
    assert search_here(study.planner()) == []
    assert Journal.load(study.folder).attempts == before


@pytest.mark.slow
def test_a_search_goes_on_after_one_with_other_settings(home, images):
    folder = load(home, images).folder
    before = Journal.load(folder).attempts
    (folder.path / "optuna.db").unlink()
    assert len(search_here(load(home, images, trials=1, seed=1).planner())) == 1
    assert [proposal.trial.number for proposal in search_here(load(home, images).planner())] == [2]
    assert Journal.load(folder).attempts[:2] == before


@pytest.mark.parametrize("space", [{}, {"lr": LR}])
def test_a_search_over_a_parameter_without_effect_is_refused(tmp_path, images, space):
    search = {"space": space | {"focal_gamma": {"low": 1, "high": 3}}}
    with pytest.raises(StudyError, match="focal_gamma has none"):
        Study.load(write_study(tmp_path / "s.yaml", images, search=search))


def test_set_may_narrow_a_search_while_something_is_left_to_search(tmp_path):
    search = {"space": {"lr": LR, "lambda_rec": LR}}
    file = tmp_path / "s.yaml"
    file.write_text(json.dumps({"data": "x", "grid": {"method": ["classifier", "auxcnn"]}, "search": search}))
    assert len(Study.load(file, overrides={"method": "classifier"}).points) == 1
    with pytest.raises(StudyError, match="lambda_rec has none"):
        Study.load(file, overrides={"method": "classifier", "lr": 0.1})
    with pytest.raises(StudyError, match="focal_gamma has none"):
        Study.load(file, overrides={"search.space.focal_gamma": LR})


def test_a_space_too_large_to_prepare_is_refused(tmp_path):
    space = {"image_size": list(range(16, 500)), "lr": [1 / n for n in range(1, 500)]}
    (tmp_path / "s.yaml").write_text(
        json.dumps({"data": "x", "params": {"method": "classifier"}, "search": {"space": space}})
    )
    with pytest.raises(StudyError, match="fewer choices"):
        Study.load(tmp_path / "s.yaml")
