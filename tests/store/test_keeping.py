"""No run, report or clean overwrites results, data or a user's files."""

import os
import re
import shutil
import sys
import threading

import pandas as pd
import pytest

from study import Study
from study.cli.commands import clean as clean_command
from study.errors import StudyError
from study.plan.plan import Plan
from study.report.write import rebuild_results
from study.runner.clean import clean
from study.runner.status import status_of
from study.search.journal import Journal
from study.store.output import Output
from study.store.result_files import earlier_runs
from tests.store.local_runs import contents, write_small_study
from tests.support import write_class_folders

pytestmark = pytest.mark.usefixtures("quick")


@pytest.fixture
def run(tmp_path, images):
    """Runs one small study into tmp_path/runs, with these overrides."""
    file = write_small_study(tmp_path / "s.yaml", images)
    return lambda data=None, **overrides: Study.load(file, data, tmp_path / "runs", overrides).run(quiet=True)


def test_two_files_of_one_name_are_two_studies_even_after_a_copy(tmp_path):
    project = tmp_path / "project"
    for name, classes in {"lung": ("clear", "covid"), "skin": ("benign", "melanoma")}.items():
        write_class_folders(project / name / "scans", classes, per_class=12, size=16)
        write_small_study(project / name / "study.yaml", "./scans")
    lung, skin = (Study.load(project / name / "study.yaml", out=project / "runs") for name in ("lung", "skin"))
    lung.run(quiet=True)
    with pytest.raises(StudyError, match="came from another file"):
        lung.output.existing(str(skin.file))
    assert skin.run(quiet=True).folder.name == "skin-study"
    for home in (project, shutil.copytree(project, tmp_path / "copy")):
        output = Output.at(home / "runs")
        found = [Plan.load(output.existing(str(home / name / "study.yaml"))) for name in ("lung", "skin")]
        assert [plan.data.classes[1] for plan in found] == ["covid", "melanoma"]
        assert clean(output, dry_run=True) == []

    moved = (project / "skin").rename(tmp_path / "elsewhere") / "study.yaml"
    assert Study.load(moved, out=project / "runs").folder.name == "skin-study"


def test_other_settings_keep_the_earlier_results_and_their_fits(run):
    first = run()
    folder, before = first.folder, contents(first.folder.path)
    (folder.path / "notes.md").write_text("mine")
    run(epochs=2)
    assert contents(folder.path / "earlier/1") == before | {"notes.md": b"mine"}
    assert (folder.path / "notes.md").exists() and clean(folder.output, dry_run=False) == []
    run(), run(epochs=2)
    assert [path.name for path in earlier_runs(folder.path)] == ["1", "2"]
    clean(folder.output, dry_run=False, drop_earlier=True)
    assert not (folder.path / "earlier").exists() and folder.output.store.keys("records").isdisjoint(first.plan.fits)


def test_clean_keeps_the_proposals_of_an_earlier_search(run):
    search = {"search": {"space": {"lr": {"low": 1e-4, "high": 1e-1}}, "trials": 2, "confirm": 1, "stop_early": False}}
    run(**search)
    output = run(epochs=2, **search).folder.output
    assert not [entry for entry in clean(output, dry_run=False) if entry.kind == "records"]
    clean(output, dry_run=False, drop_earlier=True)
    assert len(output.store.keys("records")) == 2


def test_a_search_in_two_parts_proposes_what_one_in_one_part_does(run, tmp_path):
    def proposals(trials):
        folder = run(search={"space": {"lr": {"low": 1e-4, "high": 1e-1}}, "trials": trials, "confirm": 1}).folder
        return [attempt.params for attempt in Journal.load(folder).attempts]

    whole = proposals(2)
    shutil.rmtree(tmp_path / "runs/s")
    assert proposals(1) == whole[:1] and proposals(2) == whole and whole[0] != whole[1]


def test_adding_trials_keeps_no_copy_but_another_analysis_does(run):
    folder = run().folder
    run(repeats=2, lr=[0.001, 0.01], description="More")
    assert not (folder.path / "earlier").exists()
    run(repeats=2, lr=[0.001, 0.01], **{"analysis.specificity": 0.5})
    assert len(earlier_runs(folder.path)) == 1


def test_clean_asks_and_without_a_terminal_needs_yes(run, monkeypatch, capsys):
    run()
    output = run(epochs=2).folder.output
    with pytest.raises(StudyError, match="add --yes"):
        clean_command.command(output.location, drop_earlier=True)
    assert "s/earlier/1" in capsys.readouterr().out
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("typer.confirm", lambda *_, **__: sys.exit("no"))
    with pytest.raises(SystemExit):
        clean_command.command(output.location, drop_earlier=True)
    clean_command.command(output.location, yes=True)
    assert len(output.store.keys("records")) == 2
    clean_command.command(output.location, yes=True, drop_earlier=True)
    assert len(output.store.keys("records")) == 1


def test_clean_waits_for_a_run_that_has_no_plan_yet(run, monkeypatch):
    output = run().folder.output
    waiting, plan = threading.Event(), Study.planner
    cleaner = threading.Thread(target=clean, args=(output, False), kwargs={"on_wait": waiting.set})

    def decode_then_clean(study):
        planner = plan(study)
        cleaner.start()
        assert waiting.wait(60)
        return planner

    monkeypatch.setattr(Study, "planner", decode_then_clean)
    assert run(image_size=8).complete
    cleaner.join()
    assert len(list(output.store.pixel_cache.glob("*.npy"))) == 2


@pytest.mark.parametrize("out", ["mine", "mine/clear", "."])
def test_results_never_land_in_the_data(tmp_path, out):
    data = write_class_folders(tmp_path / "mine", per_class=2)
    study, before = Study.load(write_small_study(tmp_path / "mine.yaml", data), out=tmp_path / out), contents(data)
    with pytest.raises(StudyError, match="--out"):
        study.run(quiet=True)
    assert contents(data) == before and not list(data.rglob(".*"))


def test_a_slurm_jobs_log_does_not_make_its_folder_a_users(run, tmp_path):
    (tmp_path / "runs/s").mkdir(parents=True)
    (tmp_path / "runs/s/slurm-12.log").touch()
    assert run().complete


def test_status_gives_the_hardware_that_the_run_could_use(finished):
    status = status_of(Output.at(finished.out).existing("spots"))
    assert re.search(f"Training on 1 node: {status.cpus} CPUs? and {status.gpus} GPU", finished.stdout)


def test_a_users_own_index_is_left(run, tmp_path):
    (tmp_path / "runs/other").mkdir(parents=True)
    for name in ("index.html", "other/overview.json"):
        (tmp_path / "runs" / name).write_text("mine")
    run()
    assert (tmp_path / "runs/index.html").read_text() == "mine"
    assert "s/report.html" in (tmp_path / "runs/studies.html").read_text()


def test_a_report_leaves_the_tables_when_what_they_rest_on_is_lost(run):
    folder = run().folder
    before = contents(folder.path)
    shutil.rmtree(folder.output.path / "store")
    with pytest.raises(StudyError, match="left as they are"):
        rebuild_results(folder)
    assert contents(folder.path) == before
    os.truncate(folder.path / "images.parquet", 100)
    with pytest.raises(StudyError, match=r"images\.parquet .* is missing or damaged"):
        rebuild_results(folder)
    assert run().complete and len(pd.read_parquet(folder.path / "images.parquet")) == 48


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data[:-500] + bytes(500)])
def test_a_fit_with_damaged_weights_is_not_finished_and_is_trained_again(run, tmp_path, damage):
    folder = run().folder
    [weights] = (folder.output.path / "store/weights").iterdir()
    whole = weights.read_bytes()
    weights.write_bytes(damage(whole))
    planned = Study.load(tmp_path / "s.yaml", out=tmp_path / "runs").prepare()
    assert planned.counts(planned.watcher()).cached == 0
    assert (status_of(folder).state, status_of(folder).trials["finished"]) == ("incomplete", 0)
    assert run().complete and folder.output.store.read("weights", weights.stem)


def test_a_new_output_folder_is_its_owners_alone_and_an_existing_one_keeps_its_mode(tmp_path, images):
    file = write_small_study(tmp_path / "s.yaml", images)
    (tmp_path / "team").mkdir()
    (tmp_path / "team").chmod(0o770)
    for out, mode in {"new/runs": 0o700, "team": 0o770}.items():
        Study.load(file, out=tmp_path / out).prepare()
        assert (tmp_path / out).stat().st_mode & 0o777 == mode
