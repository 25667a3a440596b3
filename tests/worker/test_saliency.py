from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from study import Model, Study, StudyError, export_model
from study.worker.saliency import saliency_maps
from tests.support import train_here, write_class_folders, write_study
from tests.trainables.test_methods import TINY
from tests.trainables.toy import toy_job, train
from trainables import Task
from trainables.registry import load_method


def built(name, **params):
    method = load_method(name)
    torch.manual_seed(0)
    return method(method.Config(**params), Task(("a", "b"), channels=1, positive=1)).eval()


def test_the_map_lies_on_the_corner_that_decides_the_class():
    job = toy_job("classifier", backbone="resnet12", weights="none", image_size=64, epochs=3, flip=False, rotation=0)
    pixels = np.random.default_rng(0).integers(0, 100, job.data.pixels.shape, np.uint8)
    pixels[job.labels == 1, :, 4:24, 40:60] += 150
    run, _ = train(replace(job, data=replace(job.data, pixels=pixels, key="corner")))
    spotted = torch.tensor(job.test[job.labels[job.test] == 1])
    maps = saliency_maps(run.method, run.feed.images(spotted), np.ones(len(spotted), int))
    side = maps.shape[1] // 2
    quarters = maps.reshape(-1, 2, side, 2, side).sum((2, 4)).reshape(-1, 4)
    assert (quarters.argmax(1) == 1).all()


@pytest.mark.parametrize(
    ("backbone", "size", "side"),
    [("test_vit", 96, 6), ("test_convnext", 128, 4), ("swin_tiny_patch4_window7_224", 224, 7)],
)
def test_transformers_and_frozen_backbones_have_maps_too(backbone, size, side):
    method = built("transfer", backbone=backbone, weights="none", image_size=size, frozen=True)
    maps = saliency_maps(method, torch.randn(2, 1, size, size), np.array([0, 1]))
    assert maps.shape == (2, side, side) and maps.min() >= 0 and maps.max() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("name", ["random_forest", "autoencoder"])
def test_a_method_without_logits_of_a_grid_has_no_map(name):
    run, _ = train(toy_job(name, **TINY[name] | ({"steps": 1} if name == "autoencoder" else {})))
    assert saliency_maps(run.method, run.feed.images(torch.arange(2)), np.array([0, 1])) is None


def test_the_gallery_and_predict_show_maps_and_the_report_has_none(tmp_path):
    images = write_class_folders(tmp_path / "spots")
    file = write_study(tmp_path / "poor.yaml", images, {"epochs": 1, "lr": 1e-9, "image_size": 32}, repeats=1)
    results = train_here(Study.load(file, out=tmp_path / "runs"))
    mistakes = results.predictions.query("split == 'test' and label != predicted")
    gallery = (results.folder.path / "gallery.html").read_text()
    assert gallery.count('<img alt="Where it looked') == len(mistakes) > 0
    assert "data:image/png" not in (results.folder.path / "report.html").read_text()

    export_model(results, tmp_path / "model")
    model, twins = Model.load(tmp_path / "model"), [images / "spot/spot-000.png", tmp_path / "spot-000.png"]
    twins[1].write_bytes((images / "clear/clear-000.png").read_bytes())
    (tmp_path / "broken.png").write_text("no image")
    explained = model.predict([tmp_path / "broken.png", *twins], saliency=tmp_path / "maps")
    np.testing.assert_array_equal(explained.scores, model.predict(twins).scores)
    assert sorted(path.name for path in (tmp_path / "maps").iterdir()) == ["1-spot-000.png", "2-spot-000.png"]
    assert Image.open(tmp_path / "maps/1-spot-000.png").size == (224, 224)
    for folder, cause in [(tmp_path / "maps", "new or empty"), (images / "maps", "taken for data")]:
        with pytest.raises(StudyError, match=cause):
            model.predict(images, saliency=folder)
