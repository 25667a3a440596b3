import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import typer
from PIL import Image
from pydicom.dataset import Dataset
from pydicom.uid import SecondaryCaptureImageStorage
from safetensors.numpy import load_file, save_file
from sklearn.metrics import accuracy_score, roc_auc_score

from study import Model, Study, StudyError, export_model
from study.cli.commands import predict
from study.export.images import find_images
from tests.export.support import assert_reproduces, stored_test
from tests.support import train_here, write_class_folders, write_study


def scores(predictions):
    return predictions.table.filter(like="score_").to_numpy()


def run_predict(*arguments, **options):
    with pytest.raises(typer.Exit) as ended:
        predict.command(*arguments, **options)
    return ended.value.exit_code


def test_the_command_writes_the_stored_predictions(results, model, images, tmp_path, capsys):
    assert run_predict(model, [images], tmp_path / "out.csv") == 0
    table = pd.read_csv(tmp_path / "out.csv")
    assert list(table) == ["image", "predicted", "score_clear", "score_spot", "calibrated_clear", "calibrated_spot"]
    assert len(table) == 48
    assert_reproduces(table, stored_test(results, Model.load(model).manifest.members[0].trial))
    assert "48 labelled images" in capsys.readouterr().out


def test_metrics_on_other_labelled_data_are_scikit_learns(model, tmp_path, capsys):
    other = write_class_folders(tmp_path / "other", ("clear", "unheard", "spot"), per_class=6, seed=5)
    for path in sorted((other / "spot").iterdir())[:2]:
        path.rename(other / "clear" / path.name)
    run_predict(model, [other], tmp_path / "out.csv", as_json=True)
    printed = capsys.readouterr()
    report, table = json.loads(printed.out), pd.read_csv(tmp_path / "out.csv")
    table = table.assign(label=table["image"].str.split("/").str[0]).query("label != 'unheard'")
    assert (report["images"], report["labelled"]) == (18, 12)
    assert report["metrics"]["accuracy"] == accuracy_score(table["label"], table["predicted"]) < 1
    assert report["metrics"]["auc"] == pytest.approx(roc_auc_score(table["label"] == "spot", table["score_spot"]))
    assert "6 images labelled unheard" in printed.err


def test_takes_files_and_folders_without_labels(model, images, tmp_path):
    loaded, file = Model.load(model), images / "spot/spot-000.png"
    shutil.copy(file, tmp_path / "=a.png")
    in_folder, alone, mixed = loaded.predict(tmp_path), loaded.predict(file), loaded.predict([file, tmp_path])
    assert in_folder.metrics == alone.metrics == {}
    assert in_folder.table["image"].tolist() == ["=a.png"]
    assert in_folder.csv().splitlines()[1].startswith("./=a.png,")
    assert mixed.table["image"].tolist() == [str(file), str(tmp_path / "=a.png")]
    np.testing.assert_allclose(scores(in_folder), scores(alone))


def test_dicom_and_colour_files_score_like_the_grey_picture(model, images, tmp_path):
    grey = np.array(Image.open(images / "spot/spot-000.png"))
    grey[0, :2] = 0, 255
    Image.fromarray(grey).save(tmp_path / "grey.png")
    tinted = np.dstack([grey] * 3)
    tinted[-1, -1] = 255, 0, 0
    Image.fromarray(tinted).save(tmp_path / "colour.png")
    dicom = Dataset()
    dicom.SOPClassUID = SecondaryCaptureImageStorage
    dicom.set_pixel_data(255 - grey, "MONOCHROME1", 8)
    dicom.save_as(tmp_path / "IM0001", enforce_file_format=True)
    Image.fromarray(255 - grey).save(tmp_path / "negative.png")
    found = np.diff(np.log(scores(Model.load(model).predict(tmp_path))))[:, 0]
    as_dicom, in_colour, plain, negative = found
    assert as_dicom == pytest.approx(plain, abs=1e-4)
    assert abs(in_colour - plain) < abs(negative - plain) / 10


def test_a_colour_model_takes_grey_files(images, tmp_path):
    colour = shutil.copytree(images, tmp_path / "colour")
    for path in colour.glob("*/*.png"):
        grey = np.asarray(Image.open(path))
        Image.fromarray(np.dstack([grey, grey, (grey * 0.7).astype(np.uint8)])).save(path)
    file = write_study(tmp_path / "colour.yaml", colour, repeats=1)
    assert export_model(train_here(Study.load(file, out=tmp_path / "runs")), tmp_path / "model").channels == 3
    assert Model.load(tmp_path / "model").predict(images).metrics["auc"] > 0.9


def test_a_label_table_may_spell_otherwise_and_leave_images_out(model, images, tmp_path):
    for name in ("clear-000", "clear-001", "spot-000", "spot-001"):
        shutil.copy(images / name[:-4] / f"{name}.png", tmp_path)
    (tmp_path / "labels.csv").write_text("image,label\nclear-000.png,CLEAR\nspot-000.png,Spot\nspot-001.png,\n")
    loaded = Model.load(model)
    whole, listed = loaded.predict(tmp_path), loaded.predict(tmp_path / "labels.csv")
    assert whole.rows["label"].tolist() == ["clear", "", "spot", ""]
    assert listed.table["image"].tolist() == ["clear-000.png", "spot-000.png", "spot-001.png"]
    assert whole.metrics["auc"] == listed.metrics["auc"] == 1
    assert "blank label" in whole.remarks[0]


def test_a_multilabel_archive_gives_the_stored_predictions(tmp_path):
    rng, arrays = np.random.default_rng(0), {}
    for side in ("train", "val", "test"):
        arrays[f"{side}_images"] = rng.integers(0, 256, (16, 16, 16), np.uint8)
        arrays[f"{side}_labels"] = rng.integers(0, 2, (16, 3), np.uint8)
    np.savez(tmp_path / "findings.npz", **arrays)
    file = write_study(tmp_path / "several.yaml", tmp_path / "findings.npz", {"epochs": 2}, repeats=1, split="official")
    results = train_here(Study.load(file, out=tmp_path / "runs"))
    manifest = export_model(results, tmp_path / "model")
    predictions = Model.load(tmp_path / "model").predict(tmp_path / "findings.npz")
    assert manifest.multilabel
    assert predictions.labelled.all()
    assert_reproduces(predictions.table, stored_test(results, manifest.members[0].trial))


def test_an_unreadable_file_costs_no_other_its_row(model, images, tmp_path, capsys):
    folder = shutil.copytree(images / "spot", tmp_path / "new")
    (folder / "spot-003.png").write_bytes(b"not a picture")
    assert run_predict(model, [folder], tmp_path / "out.csv") == 1
    assert "spot-003.png" in capsys.readouterr().out
    whole = Model.load(model).predict(images / "spot").table.drop(3).reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), whole, atol=1e-5)


def test_refuses_places_without_images(model, tmp_path):
    loaded = Model.load(model)
    with pytest.raises(StudyError, match="no image"):
        loaded.predict(tmp_path)
    with pytest.raises(StudyError, match="does not"):
        loaded.predict(tmp_path / "absent")
    with pytest.raises(StudyError, match=r"no model\.json"):
        Model.load(tmp_path)


def test_replaces_earlier_predictions_but_no_other_file(model, images, tmp_path):
    assert [run_predict(model, [images], tmp_path / "out.csv") for _ in range(2)] == [0, 0]
    (tmp_path / "labels.csv").write_text("image,label\n")
    with pytest.raises(StudyError, match="something else"):
        predict.command(model, [images], tmp_path / "labels.csv")
    assert (tmp_path / "labels.csv").read_text() == "image,label\n"


def test_an_ensemble_averages_and_votes_at_its_thresholds(results, images, tmp_path):
    members = []
    for repeat in range(3):
        manifest = export_model(results, tmp_path / str(repeat), cell="lr=1e-9", repeat=repeat)
        member = Model.load(tmp_path / str(repeat)).predict(images, at_threshold=True)
        above = member.table["score_spot"] > manifest.members[0].threshold
        assert (member.table["predicted"] == "spot").equals(above)
        members.append((scores(member), above))
    export_model(results, tmp_path / "all", cell="lr=1e-9", ensemble=True)
    ensemble, (each, votes) = Model.load(tmp_path / "all"), zip(*members, strict=True)
    plain = ensemble.predict(images)
    np.testing.assert_allclose(scores(plain), np.mean(each, axis=0))
    assert (plain.table["predicted"] == "spot").tolist() == (scores(plain)[:, 1] > 0.5).tolist()
    called = ensemble.predict(images, at_threshold=True).table["predicted"] == "spot"
    assert called.tolist() == (np.sum(votes, axis=0) >= 2).tolist()


@pytest.mark.parametrize("damage", ["cut", "changed"])
def test_refuses_damaged_weights(model, tmp_path, damage):
    path = shutil.copytree(model, tmp_path / "model") / "repeat-0.safetensors"
    if damage == "cut":
        path.write_bytes(path.read_bytes()[:-100])
    else:
        weights = {name: value.copy() for name, value in load_file(path).items()}
        save_file(weights | {"head.weight": -weights["head.weight"]}, path)
    with pytest.raises(StudyError, match="damaged"):
        Model.load(path.parent)


def test_leaves_the_callers_random_state_alone(model, images):
    before = torch.get_rng_state()
    Model.load(model).predict(images)
    assert torch.equal(before, torch.get_rng_state())


def test_a_row_whose_file_is_missing_is_named_and_fails_the_command(model, tmp_path):
    root = write_class_folders(tmp_path / "other", per_class=1)
    (root / "labels.csv").write_text("image,label\nclear/clear-000.png,clear\nspot/spot-000.png,spot\ngone.png,spot")
    assert list(Model.load(model).predict(root).skipped) == ["gone.png"]
    assert run_predict(model, [root], tmp_path / "out.csv") == 1


def test_the_studys_label_file_and_column_are_used_where_its_other_columns_are_lacking(model, tmp_path):
    root = write_class_folders(tmp_path / "other", per_class=1)
    (root / "mine.csv").write_text("image,grade,label\nclear/clear-000.png,clear,spot\nspot/spot-000.png,spot,clear")
    (root / "old.csv").write_text("image,grade\nclear/clear-000.png,spot")
    labels = {"table": "mine.csv", "columns": {"label": "grade", "patient": "ward"}}
    manifest = Model.load(model).manifest.model_copy(update={"labels": labels})
    assert find_images(root, manifest).rows["label"].tolist() == ["clear", "spot"]


def test_a_rare_class_of_the_model_is_no_slip(model, tmp_path):
    root = write_class_folders(tmp_path / "other", ("normal", "abnormal"), per_class=6)
    for path in sorted((root / "abnormal").iterdir())[1:]:
        path.unlink()
    manifest = Model.load(model).manifest.model_copy(update={"classes": ("abnormal", "normal")})
    assert find_images(root, manifest).rows["label"].tolist() == ["abnormal"] + ["normal"] * 6
