"""The papers' studies: their grids, the work that they share, and their starting weights."""

import pytest
import timm

from study import Study
from study.config.catalog import shipped_studies
from study.config.study_file import read_spec
from study.errors import StudyError
from tests.support import train_here, write_class_folders, write_study

FIGURE_STUDIES = [
    f"covidx_{name}" for name in ("imbalance", "ablation", "depth_sweep", "image_size", "train_fraction", "pretraining")
]
OTHER_CELLS = {
    "covidx_lambda_sweep": 27,
    "opscc_comparison": 6,
    "ultrasound_acgan": 10,
    "covid_ct_loss_distance": 16,
    "covid_ct_baselines": 7,
    "lidc_optimizer": 6,
    "covidx_transfer": 54,
    "covidx_sampler_fraction": 10,
}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("papers")


def full_plan(name, images, out, **overrides):
    """The study's real grid, on a few small files."""
    small = {"data.positive": "spot", "split": {"test": 0.2}, "select": "accuracy"}
    return Study.load(name, images, out, small | overrides).prepare().plan


def test_the_six_auxcnn_figures_have_64_cells_and_40_fits(images, out):
    specs = [read_spec(shipped_studies()[name]) for name in FIGURE_STUDIES]
    assert all((s.data, s.split, s.select) == (specs[0].data, specs[0].split, specs[0].select) for s in specs)
    plans = [full_plan(name, images, out, repeats=1) for name in FIGURE_STUDIES]
    assert sum(len(plan.cells) for plan in plans) == 64
    assert len({key for plan in plans for key in plan.fits}) == 40


def test_four_distances_share_a_fit(images, out):
    plan = full_plan("covid_ct_loss_distance", images, out, repeats=2)
    assert (len(plan.trials), len(plan.fits)) == (2 * 16, 2 * 4)


def test_pretraining_runs_once_a_backbone(images, out):
    elsewhere = {"pretraining.chestxray14.data": str(out / "other"), "image_size": 32, "repeats": 2}
    write_class_folders(out / "other", seed=1)
    plan = full_plan("covidx_transfer", images, out, **elsewhere)
    awaiting = [fit for fit in plan.fits.values() if fit.awaits]
    assert (len(plan.fits), len(awaiting), len({fit.start for fit in awaiting})) == (2 * 54 + 9, 2 * 27, 9)
    assert all(plan.fits[fit.start].params["backbone"] == fit.params["backbone"] for fit in awaiting)


@pytest.mark.parametrize(("name", "cells"), OTHER_CELLS.items())
def test_a_study_has_the_papers_cells(name, cells, images, out):
    points = Study.load(name, images, out).points
    assert len(points) == cells
    for point in points:
        point.settings.config.check()


@pytest.mark.parametrize("name", [*FIGURE_STUDIES, *OTHER_CELLS])
def test_a_demo_keeps_each_axis_and_downloads_nothing(name, out):
    demo = Study.load(name, out=out, demo=True)
    assert list(demo.spec.grid) == list(read_spec(demo.file).grid)
    assert all(len(axis) >= 2 for axis in demo.spec.grid.values())
    assert demo.prepare().planner.weights == {}


def test_a_frozen_backbone_is_its_pretrainings(images, tmp_path):
    write_class_folders(tmp_path / "other", seed=1)
    pretraining = {"other": {"data": str(tmp_path / "other"), "params": {"weights": "none", "epochs": 1}}}
    params = {"method": "transfer", "weights": "other", "epochs": 1}
    file = write_study(tmp_path / "study.yaml", images, params, pretraining=pretraining, repeats=1)
    results = train_here(Study.load(file, out=tmp_path))
    parent, child = (results.folder.output.store.read("weights", key).arrays for key in results.plan.fits)
    backbone = [name for name in parent if name.startswith("backbone.")]
    assert backbone and all((parent[name] == child[name]).all() for name in backbone)


@pytest.mark.parametrize(
    ("backbone", "cause"), [("resnet18", "could not be downloaded"), ("resnet12", "no ImageNet weights")]
)
def test_weights_that_cannot_be_had_are_an_error_before_training(backbone, cause, images, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise OSError("no route to the hub")

    monkeypatch.setattr(timm, "create_model", offline)
    file = write_study(tmp_path / "study.yaml", images, {"backbone": backbone, "weights": "imagenet"})
    with pytest.raises(StudyError, match=f"Before training.*{cause}"):
        train_here(Study.load(file, out=tmp_path))
