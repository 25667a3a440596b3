"""Notes and registered models are data. All else in MLflow is made again, with the same ids."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from importlib.resources import files

import pytest
from mlflow import MlflowClient

from study import Study
from study.errors import StudyError
from study.store.output import Output, sqlite_uri
from study.tracking import rows, sqlite_files
from study.tracking.database import open_database
from study.tracking.mirror_client import mirroring
from study.tracking.shared_files import is_mirrored
from tests.execution.harness import assert_mirrored, mlflow_runs
from tests.store.local_runs import contents, write_small_study
from tests.tracking.support import NOTE, annotate, assert_annotated, mirror_here

slow = pytest.mark.slow


def copy_of(out, to):
    return Output.at(shutil.copytree(out, to)).existing("spots")


@pytest.fixture(scope="module")
def annotated(finished, tmp_path_factory):
    folder = copy_of(finished.out, tmp_path_factory.mktemp("annotated") / "runs")
    annotate(folder)
    return folder


@pytest.fixture
def folder(annotated, tmp_path):
    return copy_of(annotated.output.path, tmp_path / "my runs?%20")


def run_ids(folder):
    return {run.data.tags["medsweep.id"]: run.info.run_id for run in mlflow_runs(folder.path)[1]}


def test_a_copy_keeps_its_models_and_notes_and_leaves_the_original_alone(annotated, folder):
    before = contents(annotated.output.path)
    (folder.path / "summary.csv").write_text("changed")
    (folder.path / "comparisons.csv").unlink()
    mirror_here(folder)
    assert_annotated(folder)
    assert not list(folder.output.artifacts.rglob("comparisons.csv"))
    assert contents(annotated.output.path) == before
    folder.output.path.rename(folder.output.path.with_name("moved"))
    assert not is_mirrored(Output.at(folder.output.path.with_name("moved")).existing("spots"))


def delete_both(database):
    database.unlink()
    shutil.rmtree(database.with_name("mlflow-artifacts"))


def delete_artifacts(database):
    shutil.rmtree(database.with_name("mlflow-artifacts"))


def truncate(database):
    os.truncate(database, 5000)


def cut_a_write_short(database):
    database.write_bytes(bytes(100) + database.read_bytes()[100:])


def let_mlflow_start_afresh(database):
    database.unlink()
    MlflowClient(sqlite_uri(database)).search_experiments()


def delete_the_experiment(database):
    client = MlflowClient(sqlite_uri(database))
    client.delete_experiment(client.get_experiment_by_name("spots").experiment_id)


def upgrade_mlflow(database):
    """The database is as an MLflow of five migrations ago would have it, and has no backup."""
    import sqlalchemy
    from alembic import command
    from alembic.script import ScriptDirectory
    from mlflow.store.db import utils

    newer = database.rename(database.with_name("newer.db"))
    utils.InitialBase.metadata.create_all(sqlalchemy.create_engine(sqlite_uri(database)))
    revision = list(ScriptDirectory(str(files("mlflow.store") / "db_migrations")).walk_revisions())[5].revision
    command.upgrade(utils._get_alembic_config(sqlite_uri(database)), revision)
    rows.add_rows(database, newer)
    (database.parent / "store/mlflow/backup.db").unlink()


def downgrade_mlflow(database):
    with rows.opened(database) as connection:
        connection.execute("UPDATE alembic_version SET version_num = 'f00000000000'")
        connection.execute("ALTER TABLE runs ADD COLUMN unknown TEXT")
    (database.parent / "store/mlflow/backup.db").unlink()


@pytest.mark.parametrize(
    ("fault", "kept"),
    [
        (delete_both, None),
        (truncate, "damaged"),
        pytest.param(delete_artifacts, None, marks=slow),
        pytest.param(cut_a_write_short, "damaged", marks=slow),
        pytest.param(delete_the_experiment, None, marks=slow),
        pytest.param(let_mlflow_start_afresh, "old", marks=slow),
        pytest.param(upgrade_mlflow, "old", marks=slow),
        pytest.param(downgrade_mlflow, "old", marks=slow),
    ],
)
def test_no_fault_loses_a_note_a_model_or_a_run_id(folder, fault, kept):
    mirror_here(folder)
    ids = run_ids(folder)
    assert is_mirrored(folder)
    fault(folder.output.database)
    assert not is_mirrored(folder)
    mirror_here(folder)
    assert_annotated(folder)
    assert_mirrored(folder.path, epochs=12)
    assert run_ids(folder) == ids
    assert [path.suffix[1:] for path in folder.output.path.glob("mlflow.db.*")] == ([kept] if kept else [])


@slow
def test_with_nothing_left_the_runs_get_the_same_ids_and_a_damaged_database_still_gives_its_notes(folder):
    ids, database = run_ids(folder), folder.output.database
    with rows.opened(database) as connection:
        [(page, size)] = connection.execute(
            "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = 'metrics'"
        )
    with database.open("r+b") as file:
        os.pwrite(file.fileno(), bytes(size), (page - 1) * size)
    for lost in ("store/mlflow/backup.db", "spots/mlflow.json"):
        (folder.output.path / lost).unlink()
    mirror_here(folder)
    assert run_ids(folder) == ids
    assert_annotated(folder)
    assert_mirrored(folder.path, epochs=12)


def test_two_copies_and_a_users_open_client_all_keep_what_they_write(folder):
    first, second, *_ = folder.mlflow_runs().values()
    opened = []
    sys.addaudithook(lambda event, arguments: event == "sqlite3.connect" and opened.append(str(arguments[0])))
    users = MlflowClient(folder.output.tracking_uri)
    users.get_run(first)
    opened.clear()
    with open_database(folder.output) as job, open_database(folder.output) as ui:
        in_job, in_ui = MlflowClient(job.uri), MlflowClient(ui.uri)
        in_job.set_terminated(first, "FAILED")
        in_ui.update_run(first, name="renamed")
        in_ui.delete_tag(second, NOTE)
        users.set_tag(first, NOTE, "written meanwhile")
        ui.sync(), job.sync(), ui.sync()
        users.set_tag(second, "later", "yes")
        ui.sync(), job.sync()
        for client in (users, in_job, in_ui):
            run, tags = client.get_run(first), client.get_run(second).data.tags
            assert (run.info.status, run.info.run_name, run.data.tags[NOTE]) == (
                "FAILED",
                "renamed",
                "written meanwhile",
            )
            assert NOTE not in tags and tags["later"] == "yes"
    assert opened and not [path for path in opened if str(folder.output.path.parent) in path]


@contextlib.contextmanager
def in_transaction(database):
    """Another process has emptied a table, and is killed before it commits."""
    script = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('PRAGMA cache_size=1'); "
    script += "c.execute('DELETE FROM metrics WHERE 1'); c.execute('DELETE FROM tags WHERE 1'); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", script, database], **pipes) as holder:
        holder.stdout.readline()
        yield
        holder.kill()


@slow
def test_a_locked_database_is_given_up_on_and_a_killed_writers_changes_are_undone(folder, monkeypatch):
    monkeypatch.setattr(sqlite_files, "_PATIENCE_SECONDS", 0)
    warnings = []
    with in_transaction(folder.output.database):
        with pytest.raises(StudyError, match=r"keeps .* locked"), open_database(folder.output):
            pass
        with mirroring(folder, warnings.append, live=False):
            pass
    assert "MLflow is behind" in warnings[0]
    assert (folder.path / "mlflow.log").read_text().count("Traceback") <= 2
    mirror_here(folder)
    assert_annotated(folder)
    assert_mirrored(folder.path, epochs=12)


@slow
@pytest.mark.usefixtures("quick")
def test_in_a_bucket_notes_and_models_outlive_their_machine(bucket, images, tmp_path, monkeypatch):
    file, out = write_small_study(tmp_path / "s.yaml", images), f"s3://{bucket.name}/runs"

    def on(machine):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / machine))
        folder = Study.load(file, out=out).run(quiet=True).folder
        mirror_here(folder)
        return folder

    lost, second = on("lost"), on("second")
    annotate(lost)
    shutil.rmtree(tmp_path / "lost")
    assert_annotated(on("second"))
    assert_annotated(on("third"))
    with contextlib.closing(sqlite3.connect(second.output.database)) as connection:
        assert connection.execute("SELECT count(*) FROM metrics WHERE key = 'curve/epoch'").fetchone() == (1,)


def test_a_killed_process_leaves_no_copy_for_long(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with open_database(folder.output):
        [alive] = tmp_path.glob("medsweep-*")
        shutil.copytree(alive, f"{alive}-killed")
        with open_database(folder.output):
            pass
        assert list(tmp_path.glob("medsweep-*")) == [alive]


def test_a_tracking_uri_that_names_our_own_database_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///runs/mlflow.db")
    assert Output.at("runs").database == tmp_path / "runs/mlflow.db"
    assert Output.at("other").database is None
