"""The package as users get it: a wheel, away from the checkout."""

import ast
import os
import site
import subprocess
import sys
import tomllib
import venv
from importlib.metadata import packages_distributions
from pathlib import Path

import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT, write_study

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_import_is_a_declared_dependency():
    declared = {canonicalize_name(Requirement(line).name) for line in PROJECT["project"]["dependencies"]}
    providers = packages_distributions()
    undeclared = {
        (module, str(path.relative_to(ROOT)))
        for package in PACKAGES
        for path in (ROOT / package).rglob("*.py")
        for module in set(imported_modules(path)) - {*PACKAGES, *sys.stdlib_module_names}
        if not declared & set(map(canonicalize_name, providers.get(module, [])))
    }
    assert not undeclared


@pytest.mark.slow
def test_the_wheel_runs_a_study_exports_and_predicts(tmp_path, images):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command):
        process = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", ROOT)
    (wheel,) = tmp_path.glob("dist/*.whl")
    venv.create(tmp_path / "env")
    python, study = tmp_path / "env/bin/python", tmp_path / "env/bin/study"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel)
    # This lends the libraries, PyTorch's gigabytes among them, but not the .pth file that leads to the checkout.
    (installed,) = tmp_path.glob("env/lib/*/site-packages")
    (installed / "libraries.pth").write_text("\n".join(site.getsitepackages()))

    assert str(ROOT) not in run(python, "-c", "import sys; print(*sys.path, sep='\\n')").splitlines()
    assert Path(run(python, "-c", "import study; print(study.__file__)").strip()).is_relative_to(installed)
    sources = {path.relative_to(ROOT) for package in PACKAGES for path in (ROOT / package).rglob("*.*")}
    assert not [path for path in sources if "__pycache__" not in path.parts and not (installed / path).exists()]
    assert list(installed.glob("medsweep-*/licenses/LICENSE"))

    assert "description:" in run(study, "show", "covidx_depth_sweep")
    write_study(tmp_path / "mine.yaml", images, repeats=1)
    run(python, "-m", "study.run", "mine.yaml")
    trials = pd.read_parquet(tmp_path / "runs/mine/trials.parquet")
    assert trials["status"].tolist() == ["finished"]
    assert trials["mlflow_run_id"].notna().all()
    assert (tmp_path / "runs/mine/report.html").exists()

    run(study, "export", "mine", "--to", "model")
    run(study, "predict", "model", images, "--to", "scores.csv")
    predicted = pd.read_csv(tmp_path / "scores.csv", index_col="image")["predicted"]
    stored = pd.read_parquet(tmp_path / "runs/mine/predictions.parquet")
    assert predicted[stored["image"]].tolist() == stored["predicted"].tolist()
