"""The package as users get it: a wheel, away from the checkout."""

import ast
import functools
import os
import re
import site
import subprocess
import sys
import tomllib
import venv
from importlib.metadata import metadata, packages_distributions, version
from pathlib import Path

import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.support import ROOT, write_study

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]


def product_files():
    return [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]


packages_distributions = functools.cache(packages_distributions)


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_the_dependencies_are_exactly_what_the_product_imports():
    declared = {canonicalize_name(Requirement(line).name) for line in PROJECT["project"]["dependencies"]}
    modules = {module for path in product_files() for module in imported_modules(path)}
    providers = {
        module: set(map(canonicalize_name, packages_distributions().get(module, [])))
        for module in modules - {*PACKAGES, *sys.stdlib_module_names}
    }
    assert not [module for module, names in providers.items() if not names & declared]
    assert not declared - set().union(*providers.values())


def test_the_default_install_has_nothing_under_the_gpl():
    waiting, seen = list(map(Requirement, PROJECT["project"]["dependencies"])), {}
    while waiting:
        need = waiting.pop()
        if (key := (canonicalize_name(need.name), frozenset(need.extras))) not in seen:
            seen[key] = about = metadata(need.name)
            for other in map(Requirement, about.get_all("Requires-Dist") or []):
                if not other.marker or any(other.marker.evaluate({"extra": x}) for x in need.extras | {""}):
                    waiting.append(other)
    for (name, _), about in seen.items():
        licences = [about.get("License-Expression", ""), about.get("License", "").partition("\n")[0]]
        licences += [line for line in about.get_all("Classifier") or [] if line.startswith("License")]
        assert not re.search(r"(?<!L)GPL", " ".join(licences)), name


def test_ray_and_mlflow_are_capped_at_the_minor_version_that_is_tested():
    needs = {need.name: need.specifier for need in map(Requirement, PROJECT["project"]["dependencies"])}
    for name in ("ray", "mlflow"):
        major, minor = Version(version(name)).release[:2]
        assert version(name) in needs[name] and f"{major}.{minor + 1}" not in needs[name]


def test_rays_internals_are_used_in_one_file_and_no_mock_in_any():
    private = r"ray[\w.]*\._|\._private|_Torch|_temp_dir|__internal|ray\.scripts|ray_bootstrap|RAY_[a-z]|_OSX_"
    assert [path.name for path in product_files() if re.search(private, path.read_text())] == ["ray_private.py"]
    assert not [path for path in product_files() if "unittest" in imported_modules(path)]


def test_native_windows_gets_one_sentence():
    script = "import signal, sys; import study.__main__ as m; sys.platform = 'win32'; del signal.SIGHUP; m.main()"
    process = subprocess.run([sys.executable, "-c", script, "list"], cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 2
    assert process.stderr == "Error: medsweep runs on Linux and macOS. On Windows, install it inside WSL.\n"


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
