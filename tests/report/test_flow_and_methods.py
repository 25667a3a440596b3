import pandas as pd
import pytest

from study import Study
from study.report.flow_table import flow_table
from study.report.methods import methods
from tests.analysis.invented import TWO_METHODS, invent
from tests.data.files import write_files, write_images
from tests.support import train_here, write_study


def test_every_file_is_accounted_for(tmp_path):
    """Patient 0 has images at both sites, so those at the training site go unused."""
    names = [f"{n}.png" for n in range(70)]
    root = write_images(tmp_path / "data", [*names, "masks/0.png", "masks/1.png"])
    (root / "59.png").write_text("not a picture")
    labels = ["ab"[n // 2 % 2] if n < 60 else "c" for n in range(65)]
    rows = [f"{n}.png,{label},p{n // 2},{'north' if 0 < n < 44 else 'south'}" for n, label in enumerate(labels)]
    write_files(root, [], {"labels.csv": ["image,label,patient,site", *rows]})
    data = {"name": str(root), "ignore": ["c"], "skip_faults": True}
    file = write_study(tmp_path / "flow.yaml", data, {"epochs": 1}, split={"hold_out": "south"}, repeats=1)
    results = train_here(Study.load(file, out=tmp_path / "runs"))

    flow = pd.read_csv(results.folder.path / "flow.csv").set_index("step")
    assert flow["images"].to_dict() == {
        "files found": 72,
        "left out: masks, hidden files or not images": 2,
        "left out: not in the label table": 5,
        "left out: of an ignored class": 5,
        "left out: faulty files or rows": 1,
        "included": 59,
        "class a": 30,
        "class b": 29,
    }
    assert flow.loc["included", ["patients", "test images", "test patients", "unused images"]].tolist() == [
        30,
        16,
        9,
        1,
    ]
    splits = results.splits.merge(results.cases[["image", "patient"]])
    for (part, label), own in splits.groupby(["split", "label"]):
        title = {"train": "training", "val": "validation"}.get(part, part)
        found = flow.loc[f"class {label}", [f"{title} images", f"{title} patients"]]
        assert found.tolist() == [len(own), own["patient"].nunique()]
    text = (results.folder.path / "methods.md").read_text()
    for part in (
        "59 images of 30 patients",
        "13 files were left out",
        "from south were held out",
        "held fixed",
        "torch 2",
    ):
        assert part in text


def test_multi_label_images_count_under_each_finding(tmp_path):
    results = invent(tmp_path, data={"classes": ("a", "ab", "c"), "positive": None, "multilabel": True})
    images = {row[0]: int(row[1]) for row in flow_table(results).rows}
    assert {name: images[f"class {name}"] for name in results.plan.data.classes} == results.plan.data.counts
    assert images["class No Finding"] == (results.cases["label"] == "No Finding").sum() > 0


@pytest.mark.parametrize(
    ("keys", "said", "unsaid"),
    [
        (
            {"split": {"folds": 3}, "repeats": 2, "analysis": {"sensitivity": 0.95}, **TWO_METHODS},
            ["3-fold", "repeated 2 times", "method auxcnn", "sensitivity of at least 0.95", "tested in pairs"],
            ["did not finish", "Holm", "Subgroups"],
        ),
        (
            {"split": "official", "data": {"published": True, "positive": None}, "params": {"lr": 0.00123456}},
            ["publisher's split", "lr 0.00123456", "means over the repeats"],
            ["no group was divided", "threshold", "baseline", "We compared"],
        ),
    ],
)
def test_the_methods_tell_what_ran_and_nothing_else(tmp_path, keys, said, unsaid):
    text = methods(invent(tmp_path, lambda cell, *_: 1 + (cell.name == "auxcnn"), **keys))
    assert [part for part in said if part not in text] == [part for part in unsaid if part in text] == []


def test_the_methods_count_trials_that_did_not_finish(tmp_path):
    assert "Of the 3 planned trials, 1 did not" in methods(invent(tmp_path / "a", lambda _, n, __: n or "failed"))
    assert methods(invent(tmp_path / "b", lambda *_: "pending")) == ""
