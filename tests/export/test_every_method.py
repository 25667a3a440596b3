import shutil

import pytest
from safetensors.numpy import load_file

from study import Model, Study, export_model
from tests.export.support import assert_reproduces, stored_test
from tests.support import real_data, train_here, write_class_folders, write_study
from tests.trainables.test_methods import TINY
from trainables.registry import METHODS, load_method


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Its parts have sizes that no layer has, so that an array with a value per image stands out."""
    return write_class_folders(tmp_path_factory.mktemp("data") / "spots", per_class=57)


@pytest.mark.parametrize("name", METHODS)
def test_reproduces_the_stored_predictions_without_the_store(name, data, tmp_path):
    short = {"steps": 4} if hasattr(load_method(name).Config, "steps") else {}
    keys = {"repeats": 1, "split": {"test_per_class": 11, "val": 0.2}}
    file = tmp_path / "one.yaml"
    write_study(file, {"name": str(data), "positive": "spot"}, **keys)
    results = train_here(
        Study.load(file, out=tmp_path / "runs", overrides={"params": {"method": name, **TINY[name], **short}})
    )
    manifest = export_model(results, tmp_path / "model")
    stored, splits = stored_test(results, manifest.members[0].trial), results.splits
    shutil.rmtree(tmp_path / "runs")

    assert_reproduces(Model.load(tmp_path / "model").predict(data).table, stored)

    assert sorted(path.name for path in (tmp_path / "model").iterdir()) == sorted(manifest.files())
    for path in (tmp_path / "model").iterdir():
        assert not any(text.encode() in path.read_bytes() for text in ("spot-0", "clear-0", str(data.parent)))
    training = splits[splits["split"] == "train"]
    sizes = {len(splits), len(training), *training["label"].value_counts(), len(stored)}
    for path in (tmp_path / "model").glob("*.safetensors"):
        assert not [key for key, array in load_file(path).items() if sizes & set(array.shape[:1])]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "view"), [("lidc", {"window": "lung", "filter": "wiener"}), ("covid_ct", {})])
def test_reproduces_the_stored_predictions_on_public_data(name, view, tmp_path):
    """DICOM in Hounsfield units; and a label table over a mixture of grey, colour and misnamed files."""
    file = write_study(
        tmp_path / "real.yaml", real_data(name), {"epochs": 1, "protocol": "by_image", **view}, repeats=1
    )
    results = train_here(Study.load(file, out=tmp_path / "runs"))
    manifest = export_model(results, tmp_path / "model")
    predictions = Model.load(tmp_path / "model").predict(real_data(name))
    assert_reproduces(predictions.table, stored_test(results, manifest.members[0].trial))
    assert predictions.labelled.sum() == results.plan.data.images
    card = (tmp_path / "model/model_card.md").read_text()
    assert "LEAKY" in card
    assert not [image for image in predictions.table["image"] if image.rpartition("/")[2] in card]
