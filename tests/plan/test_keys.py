"""A fit is reused exactly when nothing that decides it has changed."""

import os
import shutil

import pytest
from PIL import Image
from safetensors.torch import save_file

from study import Study, StudyError
from study.plan import planned
from tests.support import train_here, write_study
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


def test_auto_precision_has_the_key_of_what_it_stands_for(keys, monkeypatch):
    for precision, other in [("fp32", "bf16"), ("bf16", "fp32")]:
        monkeypatch.setattr(planned, "local_precision", lambda _, precision=precision: precision)
        assert keys() == keys(precision=precision)
        assert keys().isdisjoint(keys(precision=other))


def test_cells_that_are_added_on_other_hardware_get_the_precision_of_the_first_run(images, tmp_path, monkeypatch):
    file = write_study(tmp_path / "spots.yaml", images, {"epochs": 1}, repeats=1)
    monkeypatch.setattr(planned, "local_precision", lambda _: "fp32")
    [first] = train_here(Study.load(file, out=tmp_path / "runs")).plan.fits
    monkeypatch.setattr(planned, "local_precision", lambda _: "bf16")
    results = train_here(Study.load(file, out=tmp_path / "runs", overrides={"lr": [1e-3, 1e-4]}))
    assert first in results.plan.fits and results.plan.precision == "fp32"
    assert [result.record.runtime["precision"] for result in results.by_trial.values()] == ["fp32", "fp32"]
    assert Study.load(file, out=tmp_path / "elsewhere").prepare().plan.precision == "bf16"
