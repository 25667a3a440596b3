"""`weights` from an exported model must not have seen the study's test set."""

import shutil

import pandas as pd
import pytest
from safetensors.torch import save_file

from study import Study, StudyError, export_model
from study.analysis.caveats import marks
from study.runner.clean import clean
from study.store.output import Output
from tests.support import train_here, write_class_folders, write_study
from trainables.networks import pretrained
from trainables.networks.backbones import create_network

WEIGHTS = "model/repeat-0.safetensors"
SEEN = "must not have seen the test set.*of the .* test images of repeat"


def write_scans(root, seed, ids="MRN-70{:03}"):
    """24 patients with two images each."""
    files = sorted(write_class_folders(root, size=16, seed=seed).glob("*/*.png"))
    rows = [(file.relative_to(root), file.parent.name, ids.format(n // 2)) for n, file in enumerate(files)]
    pd.DataFrame(rows, columns=["image", "label", "patient"]).to_csv(root / "labels.csv", index=False)
    return root


def train_and_export(home, name, data, params=None, **keys):
    file = write_study(home / f"{name}.yaml", data, {"epochs": 1} | (params or {}), repeats=1, **keys)
    export_model(train_here(Study.load(file, out=home / "runs")), home / name)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    home = tmp_path_factory.mktemp("exported")
    train_and_export(home, "model", write_scans(home / "scans", seed=0))
    clean(Output.at(home / "runs"), dry_run=False)
    return home


@pytest.fixture
def home(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "home")


def caveats_of(home, data="scans", weights=WEIGHTS, out="runs", **keys):
    """The marks of a new study, which sees its images at another size than the model did."""
    file = write_study(home / "next.yaml", home / data, {"weights": weights, "image_size": 24}, **keys)
    plan = Study.load(file, out=home / out).prepare().plan
    return marks(plan, plan.cells.values())


def test_a_model_may_start_a_study_only_on_the_test_set_that_it_had(home):
    assert caveats_of(home, repeats=1) == ""
    with pytest.raises(StudyError, match=f"{SEEN} 1"):
        caveats_of(home, repeats=2)


@pytest.mark.parametrize("lost", ["model/model.json", "runs/model/plan.json"])
def test_its_fit_is_found_by_its_weights(home, lost):
    (home / lost).unlink()
    with pytest.raises(StudyError, match=SEEN):
        caveats_of(home, seed=5)


def test_its_fit_is_found_by_name_when_the_store_has_lost_the_weights(home):
    shutil.rmtree(home / "runs/store/weights")
    with pytest.raises(StudyError, match=SEEN):
        caveats_of(home, seed=5)


@pytest.mark.parametrize(("seed", "ids"), [(0, "other-{}"), (1, "mrn 70{:03}")], ids=["pictures", "patients"])
def test_another_dataset_is_refused_if_it_has_the_same(home, seed, ids):
    write_scans(home / "more", seed, ids)
    (home / "more/labels.csv").write_text("".join((home / "more/labels.csv").read_text().splitlines(True)[:-2]))
    with pytest.raises(StudyError, match=SEEN):
        caveats_of(home, "more")


def test_other_patients_get_no_caveat_unless_the_fit_is_elsewhere(home):
    write_scans(home / "more", 1, "other-{}")
    assert caveats_of(home, "more") == ""
    assert caveats_of(home, "more", out="elsewhere") == "overlap not checked"


def test_published_weights_get_no_caveat(home):
    save_file(create_network("resnet12", 3, 16)[0].state_dict(), home / "start.safetensors")
    assert caveats_of(home, weights="start.safetensors") == ""


def test_a_pretraining_passes_on_what_its_start_has_seen(home):
    other = {"data": str(write_scans(home / "more", 1, "other-{}")), "params": {"weights": WEIGHTS}}
    with pytest.raises(StudyError, match=SEEN):
        caveats_of(home, weights="other", pretraining={"other": other})
    assert caveats_of(home, weights="other", out="elsewhere", pretraining={"other": other}) == "overlap not checked"


@pytest.mark.slow
def test_what_a_model_saw_in_its_own_pretraining_counts(home):
    pretraining = {"scans": {"data": str(home / "scans"), "params": {"weights": "none", "epochs": 1}}}
    data = write_scans(home / "more", 1, "other-{}")
    train_and_export(home, "second", data, {"weights": "scans"}, pretraining=pretraining)
    with pytest.raises(StudyError, match=SEEN):
        caveats_of(home, weights="second/repeat-0.safetensors")


@pytest.mark.slow
@pytest.mark.parametrize(("start", "expected"), [(WEIGHTS, "overlap not checked"), ("imagenet", "")])
def test_a_model_is_not_taken_for_checked_if_it_started_from_a_file(home, monkeypatch, start, expected):
    monkeypatch.setattr(pretrained, "imagenet_weights", lambda _: pretrained.file_weights(home / WEIGHTS))
    train_and_export(home, "second", write_scans(home / "more", 1, "other-{}"), {"weights": start})
    assert caveats_of(home, weights="second/repeat-0.safetensors") == expected


@pytest.mark.slow
def test_datasets_that_both_count_their_patients_from_one_share_none(tmp_path):
    train_and_export(tmp_path, "model", write_scans(tmp_path / "scans", 0, "{}"))
    write_scans(tmp_path / "more", 1, "{}")
    assert caveats_of(tmp_path, "more") == ""


def test_weights_that_have_seen_an_external_cohort_are_refused(home):
    other, external = write_scans(home / "other", seed=1, ids="B-90{:03}"), {"seen": str(home / "scans")}
    file = write_study(home / "next.yaml", other, {"weights": WEIGHTS}, external=external)
    with pytest.raises(StudyError, match="must not have seen an external cohort"):
        Study.load(file, out=home / "runs").prepare()
