import importlib

import pytest

from study.base import source_code
from study.base.source_code import code_digest, import_from, source_files, training_code
from trainables.registry import METHODS, load_method


@pytest.fixture
def digest_of(tmp_path, monkeypatch):
    """Writes files, and gives the fingerprint of the module own_method.net."""
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_method").mkdir()
    (tmp_path / "own_method/__init__.py").touch()

    def write(**files):
        for name, text in files.items():
            (tmp_path / f"{name.replace('__in__', '/')}.py").write_text(text)
        source_code._read.cache_clear()
        code_digest.cache_clear()
        return code_digest("own_method.net")

    return write


@pytest.mark.parametrize(
    "net",
    [
        "import own_helper",
        "def step():\n    from . import parts",
        "import importlib\nimportlib.import_module('own_helper')",
    ],
)
def test_code_counts_through_imports_but_comments_and_docstrings_do_not(digest_of, net):
    others = {"own_method__in__net": net, "own_method__in__parts": "import numpy\nimport own_helper"}
    plain = digest_of(own_helper="def scale(x):\n    return 2 * x\n", **others)
    assert plain == digest_of(own_helper='"""Helps."""\n\ndef scale(x):\n    "Doubles."\n    return (2*x)  # Twice.\n')
    for other in ("3", "2.0", "'2'", "None"):
        assert plain != digest_of(own_helper=f"def scale(x):\n    return {other} * x\n")


def test_a_modules_package_counts_too(digest_of):
    assert digest_of(own_method__in__net="") != digest_of(own_method__in____init__="SCALE = 2")


def test_the_fingerprint_is_the_same_in_every_python_version(digest_of):
    code = "class A:\n    def f(self, x: int = 0) -> str:\n        return f\"{x:.2f} {self.row[f'loss_{x}']!r}\"\n"
    assert digest_of(own_method__in__net=code) == "e5f4122795c9e35385da"


@pytest.mark.parametrize("name", METHODS)
def test_a_fits_key_covers_the_whole_engine_and_nothing_of_the_platform(name, monkeypatch):
    monkeypatch.setattr(source_code, "code_digest", lambda *modules: source_files(*modules))
    hashed = training_code(load_method(name))
    engine = {path for path in hashed["trainables.engine"].parent.glob("*.py") if path.name != "trained.py"}
    assert engine <= set(hashed.values()) and "trainables.metrics" in hashed
    assert {module.partition(".")[0] for module in hashed} == {"trainables"}


@pytest.mark.parametrize("module", ["twin_net", "twin_package.net", "twin_folder.net"])
def test_each_folder_gets_its_own_module_of_a_name(tmp_path, monkeypatch, module):
    for number in (1, 2):
        file = tmp_path / f"v{number}" / f"{module.replace('.', '/')}.py"
        file.parent.mkdir(parents=True)
        file.write_text(f"from twin_helper import WIDTH\nDEPTH = {number}")
        (tmp_path / f"v{number}/twin_helper.py").write_text(f"WIDTH = {number}")
        (tmp_path / f"v{number}/yaml.py").write_text("raise SystemExit")
        if "package" in module:
            file.with_name("__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path / "v1")  # As the working directory is.
    seen = []
    for number in (2, 1, 2, 1):
        import_from(tmp_path / f"v{number}")
        seen.append((loaded := importlib.import_module(module), code_digest(module)))
        assert (number, number) == (loaded.WIDTH, loaded.DEPTH)
        assert source_files(module)[module].is_relative_to(tmp_path / f"v{number}")
        assert importlib.import_module("yaml").safe_load
    assert seen[:2] == seen[2:] and seen[0][1] != seen[1][1]
