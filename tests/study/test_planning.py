"""A fit is reused exactly when nothing that decides it has changed."""

import os
import shutil

import pytest
from PIL import Image
from safetensors.torch import save_file

from study import Study, StudyError
from study.sources import _read, code_digest
from tests.support import write_study
from trainables.networks.backbones import create_network


@pytest.fixture
def keys(images, tmp_path):
    data = shutil.copytree(images, tmp_path / "spots")
    file = write_study(tmp_path / "spots.yaml", data)

    def plan_keys(**overrides):
        return set(Study.load(file, out=tmp_path / "runs", overrides=overrides).prepare().plan.fits)

    plan_keys.data = data
    return plan_keys


@pytest.mark.parametrize(
    "change",
    [
        {"lr": 0.01},
        {"epochs": 2},
        {"image_size": 24},
        {"seed": 7},
        {"select": "auc"},
        {"split.val": 0.4},
        {"train_fraction": 0.5},
        {"precision": "fp32"},
    ],
    ids=str,
)
def test_whatever_decides_a_fit_changes_its_key(keys, change):
    assert keys().isdisjoint(keys(**change))


@pytest.mark.parametrize(
    "change", [{"lr": 0.001}, {"rotation": 10}, {"focal_gamma": 3}, {"description": "other"}], ids=str
)
def test_a_default_or_an_idle_parameter_changes_no_key(keys, change):
    assert keys() == keys(**change)


def test_a_larger_grid_adds_only_the_new_fits(keys):
    small, large = keys(), keys(repeats=3, method=["classifier", "auxcnn"], lambda_rec=[0.1, 0.2])
    assert small < large
    assert len(large) == 3 * (1 + 2)


def test_moved_data_keeps_its_fits(keys, tmp_path):
    assert keys() == keys(data=str(shutil.copytree(keys.data, tmp_path / "elsewhere")))


def test_changed_pixels_are_noticed_even_under_the_old_date(keys):
    before, path = keys(), next(keys.data.glob("spot/*"))
    status = path.stat()
    Image.open(path).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert before.isdisjoint(keys())


def test_a_changed_label_is_noticed(keys):
    before, path = keys(), min(keys.data.glob("spot/*"))
    path.rename(keys.data / "clear" / path.name)  # It stays at the same place in the order of images.
    assert before.isdisjoint(keys())


def test_changed_starting_weights_are_noticed(keys, tmp_path):
    found = []
    for _ in range(2):
        save_file(create_network("resnet12", 3, 16)[0].state_dict(), tmp_path / "start.safetensors")
        found.append(keys(weights="start.safetensors"))
    assert found[0].isdisjoint(found[1])


def test_an_unknown_metric_is_refused(keys):
    with pytest.raises(StudyError, match=r"not 'acuracy'; did you mean 'accuracy'\?"):
        keys(select="acuracy")


def test_code_counts_through_imports_but_comments_and_docstrings_do_not(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_method").mkdir()
    (tmp_path / "own_method" / "__init__.py").write_text("def step():\n    from . import parts\n")
    (tmp_path / "own_method" / "parts.py").write_text("import numpy\nimport own_helper\n")

    def digest_with(helper):
        (tmp_path / "own_helper.py").write_text(helper)
        _read.cache_clear()
        code_digest.cache_clear()
        return code_digest("own_method")

    plain = digest_with("def scale(x):\n    return 2 * x\n")
    assert plain == digest_with('"""Helps."""\n\n\ndef scale(x):\n    """Doubles."""\n    return (2*x)  # Twice.\n')
    assert plain != digest_with("def scale(x):\n    return 3 * x\n")
