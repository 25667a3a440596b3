"""A user's own method, exported."""

import shutil
import sys

import pandas as pd
import pytest

from study import Model, Study, StudyError, export_model
from study.analysis.results import collect_results
from study.base import source_code
from tests.export.support import assert_reproduces, stored_test
from tests.support import ROOT, cli, train_here, write_study

pytestmark = pytest.mark.usefixtures("own_imports")

NOTED = """
import numpy as np
from own_lab.mixup import Mixup

class Noted(Mixup):
    def notes(self):
        return {"shift": np.array([0.0, 1.0]), "by_image": np.arange(31.0)}

    @classmethod
    def decide(cls, config, task, outputs, notes):
        return super().decide(config, task, outputs + notes["shift"], notes)

class Declared(Noted):
    @classmethod
    def exported_notes(cls, config, notes):
        return {"shift": notes["shift"]}
"""


def train(home, images, method):
    (home / "own_lab").mkdir(parents=True)
    (home / "own_lab/__init__.py").write_text("import own_settings\n")
    (home / "own_settings.py").write_text("")
    (home / "own_noted.py").write_text(NOTED)
    shutil.copy(ROOT / "examples/mixup.py", home / "own_lab")
    file, params = write_study(home / "mine.yaml", images, repeats=1), {"method": method, "image_size": 16, "epochs": 2}
    return train_here(Study.load(file, out=home / "runs", overrides={"params": params}))


def edit_and_forget(path, old, new):
    """As if the file were edited and a new process began."""
    path.write_text(path.read_text().replace(old, new))
    del sys.modules["own_lab.mixup"]
    for cached in vars(source_code).values():
        getattr(cached, "cache_clear", lambda: None)()


@pytest.mark.slow
def test_a_new_process_needs_only_the_folder_and_starts_no_ray(images, tmp_path):
    results = train(tmp_path / "lab", images, "own_noted:Declared")
    manifest = export_model(results, tmp_path / "model")
    stored = stored_test(results, manifest.members[0].trial)
    shutil.rmtree(tmp_path / "lab")
    process = cli("predict", "model", images, "--to", "out.csv", cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert process.returncode == 0, process.stderr[-2000:]
    assert_reproduces(pd.read_csv(tmp_path / "out.csv"), stored)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "own_settings" in imported
    assert not {"ray", "mlflow"} & imported
    assert b"by_image" not in (tmp_path / "model/repeat-0.notes.safetensors").read_bytes()
    assert "runs that code" in (tmp_path / "model/model_card.md").read_text()


def test_edited_code_is_refused_before_it_runs(images, tmp_path):
    export_model(train(tmp_path / "lab", images, "own_noted:Declared"), tmp_path / "model")
    (tmp_path / "model/code/own_settings.py").write_text("raise SystemExit")
    with pytest.raises(StudyError, match=r"own_settings\.py is damaged or was edited"):
        Model.load(tmp_path / "model")


def test_notes_leave_only_when_the_method_declares_them(images, tmp_path):
    with pytest.raises(StudyError, match="exported_notes"):
        export_model(train(tmp_path, images, "own_noted:Noted"), tmp_path / "model")
    assert not list(tmp_path.glob("*model*"))


def test_an_edit_after_training_counts_only_if_it_changes_the_scores(images, tmp_path):
    results, file = train(tmp_path, images, "own_lab.mixup:Mixup"), tmp_path / "own_lab/mixup.py"
    edit_and_forget(file, '{"class": loss}', '{"blended": loss}')
    export_model(collect_results(results.folder, results.plan), tmp_path / "model")

    edit_and_forget(file, "return self.net(images)", "return -self.net(images)")
    with pytest.raises(StudyError, match="has changed since"):
        export_model(collect_results(results.folder, results.plan), tmp_path / "other")
    with pytest.raises(StudyError, match=r"another version of own_lab\.mixup"):
        Model.load(tmp_path / "model")
