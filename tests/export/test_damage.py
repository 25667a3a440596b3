"""A model that has changed since its export is refused, as are files that it would misread."""

import json
import random
import shutil

import numpy as np
import pytest
from PIL import Image
from pydicom.dataset import Dataset
from pydicom.uid import CTImageStorage

from study import Model, Study, StudyError, export_model
from study.cli.scoring import show_outcome
from study.export.manifest import check_files, read_manifest
from study.tracking.pyfunc import _load_pyfunc
from tests.support import train_here


@pytest.fixture
def copy(model, tmp_path):
    return shutil.copytree(model, tmp_path / "model")


def edit_manifest(folder, as_format_1=False, **changes):
    document = json.loads((folder / "model.json").read_text()) | changes
    if as_format_1:
        document = {k: v for k, v in document.items() if k not in ("checksum", "checksums", "hounsfield")}
        document["format"] = 1
    (folder / "model.json").write_text(json.dumps(document))


@pytest.mark.parametrize("name", ["repeat-0.safetensors", "repeat-0.notes.safetensors", "model.json"])
def test_a_flipped_bit_is_refused_unless_it_changes_nothing(copy, name):
    rng, whole, manifest = random.Random(0), (copy / name).read_bytes(), read_manifest(copy)
    for _ in range(300 if name == "model.json" else 3):
        data = bytearray(whole)
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        (copy / name).write_bytes(data)
        try:
            check_files(copy, found := read_manifest(copy))
        except StudyError:
            continue
        assert (name, found) == ("model.json", manifest)


@pytest.mark.parametrize("changes", [{"classes": ["spot", "clear"]}, {"positive": 0}, {"format": 1}, {"checksums": {}}])
def test_an_edited_manifest_is_refused(copy, changes):
    edit_manifest(copy, **changes)
    with pytest.raises(StudyError, match="checksum"):
        Model.load(copy)


def test_an_edited_model_can_be_exported_again(results, copy):
    edit_manifest(copy, classes=["spot", "clear"])
    export_model(results, copy, overwrite=True)
    assert Model.load(copy).manifest.classes == ("clear", "spot")


def test_a_manifest_may_be_saved_with_other_spacing_and_its_card_edited(copy):
    edit_manifest(copy)
    (copy / "model_card.md").write_text("Our notes")
    Model.load(copy)


@pytest.mark.parametrize(
    "changes",
    [
        {"members": []},
        {"positive": 5},
        {"positive": None},
        {"labels": {"unknown": 1}},
        {"classes": ["a", "a"]},
        {"channels": 0},
        {"code": {"net": "../net.py"}},
        {"code": {"net": "net.py"}},
        {"params": {"image_size": 16.5}},
    ],
)
def test_an_impossible_manifest_without_checksums_is_refused(copy, changes):
    edit_manifest(copy, as_format_1=True, **changes)
    with pytest.raises(StudyError, match="damaged"):
        Model.load(copy)


def test_any_error_of_the_method_while_predicting_is_one_sentence(model, images, monkeypatch):
    loaded = Model.load(model)
    monkeypatch.setattr("trainables.classifier.Classifier.decide", classmethod(lambda *_: 1 / 0))
    with pytest.raises(StudyError, match=r"failed on these images \(ZeroDivisionError"):
        loaded.predict(images / "spot/spot-000.png")


def write_ct(path, stored):
    scan = Dataset()
    scan.SOPClassUID = CTImageStorage
    scan.set_pixel_data(stored, "MONOCHROME2", 16)
    scan.RescaleSlope, scan.RescaleIntercept = 1, -1024
    path.parent.mkdir(parents=True, exist_ok=True)
    scan.save_as(path, enforce_file_format=True)


def lung_window_model(home, data):
    params = {"method": "tests.worker.faulty:Faulty", "image_size": 8, "epochs": 1, "window": "lung"}
    (home / "ct.yaml").write_text(json.dumps({"data": str(data), "repeats": 1, "params": params}))
    export_model(train_here(Study.load(home / "ct.yaml", out=home / "runs")), home / "model")
    return Model.load(home / "model")


def test_a_ct_model_refuses_other_units_unless_they_are_said_to_be_windowed(tmp_path):
    slices = np.random.default_rng(0).integers(0, 1500, (20, 32, 32), np.uint16)
    for number, stored in enumerate(slices):
        write_ct(tmp_path / "ct" / ("sick", "well")[number % 2] / f"{number}.dcm", stored)
    model, new = lung_window_model(tmp_path, tmp_path / "ct"), tmp_path / "new"
    write_ct(new / "scan.dcm", slices[0])
    Image.fromarray(slices[0]).save(new / "stored.png")
    Image.fromarray((((slices[0] - 24.0) / 1400).clip(0, 1) * 255).round().astype(np.uint8)).save(new / "window.png")

    skipped = model.predict(new).skipped
    assert list(skipped) == ["stored.png", "window.png"] and "--windowed" in skipped["stored.png"]
    scores = model.predict(new, windowed=True).table.set_index("image")["score_sick"]
    assert scores["window.png"] == pytest.approx(scores["scan.dcm"], abs=0.01)
    logged = _load_pyfunc(model.folder).predict({"image": [new / "window.png"]}, {"windowed": True})
    assert logged["score_sick"].item() == pytest.approx(scores["window.png"], abs=1e-5)


@pytest.mark.parametrize(("positive", "cause"), [(1, "no negative image"), (None, "no positive class")])
def test_a_model_without_a_threshold_says_why(copy, images, positive, cause):
    edit_manifest(copy, as_format_1=True, positive=positive, members=[{"trial": "t", "repeat": 0, "threshold": None}])
    with pytest.raises(StudyError, match=cause):
        Model.load(copy).predict(images, at_threshold=True)


def test_a_window_that_training_never_applied_refuses_nothing(tmp_path, images):
    assert not lung_window_model(tmp_path, images).predict(images).skipped


def test_every_file_of_a_folder_is_scored_or_counted(model, images, tmp_path, capsys):
    (tmp_path / "masks").mkdir()
    for name in ("patient.png", "patient_mask.png", "masks/a.png", ".hidden.png", "notes.pdf"):
        shutil.copy(images / "spot/spot-000.png", tmp_path / name)
    (tmp_path / "scan.raw").write_text("?")
    predictions = Model.load(model).predict(tmp_path)
    assert (len(predictions.rows), sum(predictions.left_out.values())) == (1, 5)
    show_outcome(predictions, tmp_path / "out.csv", as_json=True)
    printed = capsys.readouterr()
    assert "left out: 5 (masks: 2" in printed.err and json.loads(printed.out)["left_out"]["masks"] == 2
