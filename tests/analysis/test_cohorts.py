import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from sklearn.metrics import roc_auc_score

from study import Model, Study, StudyError, export_model
from study.data.patients.overlap import same_patients
from study.runner.clean import clean
from study.runner.status import status_of
from tests.support import cli, train_here, write_class_folders, write_study


def with_table(root, patients):
    files = sorted(root.glob("*/*.png"))
    rows = [f"{file.relative_to(root)},{file.parent.name},{patients(n)}" for n, file in enumerate(files)]
    (root / "labels.csv").write_text("\n".join(["image,label,patient", *rows]))
    return root


def study_of(home, images, cohort, **keys):
    data, external = {"name": str(images), "positive": "spot"}, {"abroad": {"name": str(cohort)} | keys}
    file = write_study(home / "spots.yaml", data, {"epochs": 2}, external=external, select="auc")
    return Study.load(file, out=home / "runs")


@pytest.fixture
def abroad(tmp_path):
    return write_class_folders(tmp_path / "abroad", per_class=12, size=40, seed=1)


def test_a_cohort_gets_the_scores_of_the_exported_model_at_the_validation_threshold(tmp_path, images, abroad):
    (abroad / "spot").rename(abroad / "Spot")
    mislabelled = (abroad / "Spot/spot-000.png").rename(abroad / "clear/odd.png")
    ImageOps.colorize(Image.open(mislabelled), "navy", "white").save(mislabelled)
    study = study_of(tmp_path, images, abroad)
    results = train_here(study)
    assert results.complete

    predicted = results.predictions.query("split == 'abroad'")
    aucs, sensitivities = [], []
    for trial, own in predicted.groupby("trial"):
        truth, scores = (own["label"] == "spot").to_numpy(), np.stack(own["scores"])[:, 1]
        aucs.append(roc_auc_score(truth, scores))
        sensitivities.append((scores[truth] > results.by_trial[trial].threshold).mean())
    table = pd.read_parquet(results.folder.path / "evaluation.parquet").query("cohort == 'abroad' and subgroup == ''")
    scores = table[table["cell_name"] != "majority class"].set_index("metric")
    assert scores.loc["auc", "value"] == pytest.approx(np.mean(aucs))
    assert scores.loc["threshold_sensitivity", "value"] == pytest.approx(np.mean(sensitivities))
    assert scores.loc["auc", "low"] < scores.loc["auc", "value"] < 1 and set(table["cases"]) == {24}
    assert "abroad" in (results.folder.path / "external.tex").read_text()

    export_model(results, tmp_path / "model")
    model = Model.load(tmp_path / "model")
    own = predicted[predicted["trial"] == model.manifest.members[0].trial]
    exported = model.predict([abroad / name for name in own["image"]]).scores
    np.testing.assert_array_equal(exported[:, 1].argsort(), np.stack(own["scores"])[:, 1].argsort())
    assert not clean(study.output, dry_run=True)


@pytest.mark.parametrize(("shared_ids", "left_out"), [(False, 2), (True, 5)])
def test_copies_are_left_out_and_plain_ids_count_only_if_shared(tmp_path, images, abroad, shared_ids, left_out):
    home = with_table(shutil.copytree(images, tmp_path / "home"), lambda n: f"MRN{7000 + n}")
    shutil.copy(images / "spot/spot-003.png", abroad / "spot/zz-same.png")
    ImageOps.mirror(Image.open(images / "spot/spot-004.png")).save(abroad / "spot/zz-mirrored.png")
    with_table(abroad, lambda n: f"mrn-{7045 + n}")
    cohort = study_of(tmp_path, home, abroad, shared_ids=shared_ids).prepare().plan.cohorts["abroad"].data
    assert (cohort.findings[0].count, cohort.images) == (left_out, 26 - left_out)


def test_other_classes_and_the_studys_own_data_are_refused(tmp_path, images, abroad):
    with pytest.raises(StudyError, match=r"external\.abroad.*not external"):
        study_of(tmp_path, images, images).prepare()
    (abroad / "spot").rename(abroad / "lesion")
    with pytest.raises(StudyError, match=r"must be the study's \(clear, spot\), not clear, lesion"):
        study_of(tmp_path, images, abroad).prepare()
    assert study_of(tmp_path, images, abroad, rename={"lesion": "spot"}).prepare().plan.cohorts


def test_a_cohort_that_cannot_be_scored_has_no_score_and_is_tried_again(tmp_path, images, abroad, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr("trainables.engine.trained.TrainedNetwork.outputs", lambda *_: 1 / 0)
        results = train_here(study_of(tmp_path, images, abroad))
    assert not results.complete and set(results.evaluation["cohort"]) == {"test"}
    assert status_of(results.folder).state == "incomplete"
    assert "ZeroDivisionError" in (results.folder.path / "failures.md").read_text()
    assert train_here(study_of(tmp_path, images, abroad)).complete
    assert not (results.folder.path / "earlier").exists()

    (abroad / "spot/spot-000.png").rename(abroad / "clear/relabelled.png")
    train_here(study_of(tmp_path, images, abroad))
    assert (results.folder.path / "earlier/1/external.tex").exists()


def test_dicom_ids_of_one_issuer_are_the_same_patients_however_plain():
    def ids(issuer, content):
        columns = {"patient": None, "study": None, "series": None, "issuer": issuer, "content": content}
        return pd.DataFrame({"header": [f"BRCA-{n:04}" for n in range(1, 51)], **columns}, dtype="str")

    same, by_chance = same_patients(ids("here", "a"), ids("here", "b"))
    assert same.all() and not by_chance.any()
    same, by_chance = same_patients(ids(None, "a"), ids(None, "b"))
    assert by_chance.all() and not same.any()


@pytest.mark.slow
def test_adding_a_cohort_scores_it_through_tune_and_trains_nothing(finished, tmp_path, abroad):
    out = shutil.copytree(finished.out, tmp_path / "runs")
    records = {path: path.read_bytes() for path in out.glob("store/records/*")}
    process = cli("run", finished.file, "--out", out, "--set", f"external.abroad={abroad}")
    assert process.returncode == 0, process.stdout + process.stderr
    assert "On the external cohort abroad" in process.stdout
    assert {path: path.read_bytes() for path in out.glob("store/records/*")} == records
    table = pd.read_parquet(out / "spots/evaluation.parquet").query("cohort == 'abroad' and metric == 'auc'")
    assert sorted(table["value"] > 0.9) == [False, True, True]
