import sys

import pytest

from study import Study, export_model
from tests.support import train_here, write_study


@pytest.fixture(scope="session")
def results(images, tmp_path_factory):
    """Two cells of three repeats; the first cell's rate is too small to learn with."""
    home = tmp_path_factory.mktemp("exported")
    data, grid = {"name": str(images), "positive": "spot"}, {"lr": [1e-9, 1e-3]}
    file = write_study(home / "spots.yaml", data, {"epochs": 6}, repeats=3, grid=grid)
    return train_here(Study.load(file, out=home / "runs"))


@pytest.fixture(scope="session")
def model(results, tmp_path_factory):
    """The default export of `results`. Copy it before changing anything."""
    folder = tmp_path_factory.mktemp("models") / "model"
    export_model(results, folder)
    return folder


@pytest.fixture
def own_imports(monkeypatch):
    """Forgets the modules named own_… and the import paths that a test adds."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]
