import shutil
import subprocess
import sys

import pandas as pd
import pytest

from study import Study
from study.cli.commands import export
from study.export.manifest import read_manifest
from study.tracking.mirror_client import mirroring
from tests.export.support import assert_reproduces
from tests.support import train_here, write_study

pytestmark = pytest.mark.slow

LOAD = """
import sys
import mlflow
import pandas as pd

mlflow.set_tracking_uri(sys.argv[1])
version = mlflow.MlflowClient().get_model_version("spots", 2)
model = mlflow.pyfunc.load_model("models:/spots/2")
model.predict(pd.DataFrame({"image": sys.argv[2:]})).to_csv("out.csv", index=False)
print(version.run_id, sys.modules["study"].__file__, sys.modules["trainables"].__file__, sep="\\n")
"""


def test_a_registered_model_loads_in_a_fresh_process(images, tmp_path, monkeypatch, capsys):
    from study.tracking.pyfunc_logging import log_model

    out, file = tmp_path / "runs", write_study(tmp_path / "spots.yaml", images, {"epochs": 2}, repeats=1)
    folder = train_here(Study.load(file, out=out)).folder
    file.unlink()
    monkeypatch.chdir(tmp_path)
    export.command("spots", tmp_path / "model", register="spots")
    assert "models:/spots/1" in capsys.readouterr().out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "runs"]
    with mirroring(folder, pytest.fail, live=False):
        pass
    (tmp_path / "model/patients.csv").write_text("private")
    assert log_model(folder, tmp_path / "model", "spots") == "models:/spots/2"
    assert len(list(out.rglob("model_card.md"))) == 2
    assert not list(out.rglob("patients.csv"))

    trial = read_manifest(tmp_path / "model").members[0].trial
    shutil.rmtree(tmp_path / "model")
    shutil.rmtree(out / "store")
    stored = pd.read_parquet(out / "spots/predictions.parquet").query("trial == @trial and split == 'test'")
    paths = [str(images / name) for name in [*stored["image"][::-1], stored["image"].iloc[0]]]
    command = [sys.executable, "-c", LOAD, f"sqlite:///{out / 'mlflow.db'}", *paths]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr

    table = pd.read_csv(tmp_path / "out.csv")
    assert table["image"].tolist() == paths
    assert_reproduces(table[:-1].assign(image=stored["image"].tolist()[::-1]), stored.set_index("image"))
    run_id, *sources = process.stdout.splitlines()[-3:]
    assert run_id == folder.mlflow_runs()[trial]
    assert all("/code/" in source for source in sources)
